// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns a linker's name into the one that a programmer would say.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

/// Back references let a short mangled name stand for an enormous one.
const MAX_LENGTH: usize = 16 << 10;

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_LENGTH {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// A Rust name without its hash, a C++ name without its parameters, and any other as it is.
pub fn demangle(name: &[u8]) -> String {
    let text = String::from_utf8_lossy(name);
    let plain = is_mangled(name).then(|| rust(&text).or_else(|| cpp(name)));
    plain.flatten().unwrap_or_else(|| text.into_owned())
}

pub(crate) fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z") || name.starts_with(b"_R")
}

fn rust(name: &str) -> Option<String> {
    let mut out = Bounded::default();
    write!(out, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    Some(out.0)
}

fn cpp(name: &[u8]) -> Option<String> {
    let mut out = Bounded::default();
    let options = DemangleOptions::new().no_params().no_return_type();
    // The parser stops at some of the signatures that GCC writes, but by then it has the name.
    let (symbol, _) = Symbol::with_tail(name).ok()?;
    symbol.structured_demangle(&mut out, &options).ok()?;
    Some(out.0)
}
