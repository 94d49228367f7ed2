// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the formats of other profilers have in common: a heading, names and source lines.

use std::io::{self, BufWriter, Write};

use rprof_analysis::Profile;
use rprof_analysis::profile::{Ending, Frame, Sample};
use rprof_analysis::table::Id;
use serde::Serialize;

use crate::summary::{self, Summary};
use crate::unit::Unit;

/// The program that wrote a file.
pub(crate) const CREATOR: &str = concat!("rprof ", env!("CARGO_PKG_VERSION"));

/// What was recorded and what is missing, as labelled lines.
pub(crate) fn heading(profile: &Profile) -> Vec<(&'static str, String)> {
    let mut lines = summary::header(profile, &Summary::of(profile));
    lines.push(("Unit", Unit::of(profile).to_string()));
    lines
}

/// A name that no reader takes for a missing one.
pub(crate) fn visible(name: &str) -> &str {
    match name.trim() {
        "" => "[unnamed]",
        name => name,
    }
}

pub(crate) fn is_truncated(sample: &Sample) -> bool {
    matches!(sample.ending, Ending::Truncated(_))
}

/// The source file of each function that has one.
pub(crate) struct Homes(Vec<Option<Id<String>>>);

impl Homes {
    pub(crate) fn of(profile: &Profile) -> Self {
        let mut homes = vec![None; profile.functions.count()];
        for (_, frame) in profile.frames.iter().rev() {
            if let Some((source, _)) = frame.line {
                homes[frame.function.index()] = Some(source);
            }
        }
        Self(homes)
    }

    /// A frame's file and line. Code without a line is at line 0 of its function's file, or else
    /// readers would see two functions.
    pub(crate) fn place(&self, frame: &Frame) -> (Option<Id<String>>, u32) {
        match frame.line {
            Some((source, line)) => (Some(source), line),
            None => (self.0[frame.function.index()], 0),
        }
    }
}

/// Writes `value` on one line.
pub(crate) fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    // Most writes are a few bytes, and this buffer takes them without a dynamic call.
    let mut out = BufWriter::with_capacity(256 * 1024, out);
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}
