// SPDX-License-Identifier: MIT OR Apache-2.0

//! Where in a function's machine code a frame is, and the file that holds that code.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

/// The functions whose instructions a profile tells apart.
#[derive(Clone, Debug, Default)]
pub enum Addresses {
    /// None, which keeps the profile smallest.
    #[default]
    None,
    /// Those whose name has this in it, in either case, and the code that they are inlined into.
    Matching(String),
    /// All.
    All,
}

/// An address in a function. A caller's lies within its call, not always at the first byte.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// As it was linked, if there is a `file`. If not, the run-time address of kernel or generated
    /// code, and the offset in its file of any other.
    pub address: u64,
    /// Where the function that was compiled starts, in the terms of `address`.
    pub start: Option<u64>,
    /// What is known of its file, if anything is.
    pub file: Option<File>,
}

/// One of the board's files. It equals only itself.
#[derive(Clone)]
pub struct File(pub(crate) Arc<rprof_symbols::Object>);

impl Deref for File {
    type Target = rprof_symbols::Object;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for File {}

impl Hash for File {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "File({:p})", self.0)
    }
}
