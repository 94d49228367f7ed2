// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns recordings into one [`Profile`].
//!
//! A first pass over the packets (`survey`) gathers the descriptions, wherever they are, and
//! notes the order of each stream. A second (`replay`) decodes the samples, unwinds their stacks
//! (`unwind`), names each address once (`places`) and counts equal samples together (`tally`).
//!
//! Snapshots of physical memory are sessions apart, which [`memory`] reads.

pub mod books;
pub mod calls;
mod catalog;
pub mod counter;
pub mod event;
mod file_format;
mod filter;
mod input;
pub mod instruction;
mod ledger;
pub mod live;
pub mod memory;
mod order;
pub mod pack;
mod places;
pub mod profile;
pub mod recover;
mod replay;
mod survey;
pub mod table;
mod tally;
mod text;
pub mod timeline;
mod unwind;
mod window;

use std::io;

use rprof_symbols::Library;
use rprof_wire::{events::Event, packet};

pub use file_format::FileFormat;
pub use filter::Filter;
pub use input::Input;
pub use instruction::Addresses;
pub use profile::Profile;
pub use text::text;

/// What goes into a profile.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which samples.
    pub filter: Filter,
    /// Leave out the frames of inlined functions.
    pub no_inlined: bool,
    /// Tell a function's source lines apart.
    pub lines: bool,
    /// Tell these functions' instructions apart.
    pub addresses: Addresses,
    /// Keep the time of each sample, and each reading of a counter.
    pub timeline: bool,
    /// The event whose samples the profile has, if not the recording's first.
    pub event: Option<Event>,
    /// Keep the samples of the other events too. The tree then has nodes that only they use.
    pub all_events: bool,
}

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error("cannot read {name}: {cause}")]
    Read { name: String, cause: io::Error },
    #[error("{0} is not a recording: it is empty")]
    Empty(String),
    #[error("{name} is not a recording: {cause}")]
    NotARecording { name: String, cause: packet::Error },
    #[error("{0} is {1}")]
    WrongFormat(String, FileFormat),
    #[error("{0} changed while it was being read: try again")]
    Changed(String),
    #[error(
        "{0} has no snapshot of memory: record with --maps SECONDS, or save /proc/profile/maps"
    )]
    NoSnapshot(String),
    #[error("the snapshot in {0} lacks a usable first packet: take another")]
    HeadlessSnapshot(String),
    #[error("{name} has no snapshot in the range of --time: the last is at {last_seconds:.1} s")]
    NoSnapshotInRange { name: String, last_seconds: f64 },
    #[error("the recording has no {kind} {names}: `rprof report --by {kind}` lists those it has")]
    NoFilterMatch { kind: &'static str, names: String },
    #[error("the recording has no event {0}: it has {1}")]
    NoEvent(Event, String),
    #[error(
        "{0} holds no rprof samples: was the module loaded with flight=1, and is all memory there?"
    )]
    NoPackets(String),
    #[error("{0} holds no packet of session {1}")]
    NoSession(String, u32),
    #[error("{0} is an incomplete or corrupt dump, and its readable pages hold no rprof samples")]
    NoPacketsInPartialDump(String),
    #[error("cannot read the kdump file {0}: {1}")]
    InvalidKdump(String, &'static str),
}

/// Makes one profile of all the `inputs`, as if they were one file.
pub fn analyse(
    inputs: &[Input<'_>],
    library: &Library,
    options: &Options,
) -> Result<Profile, Error> {
    let mut survey = survey::Survey::of(inputs, library)?;
    let dumps = calls::dumps::take(&mut survey);
    let catalogs = survey.catalogs.values();
    let catalogs = catalogs.chain(dumps.iter().map(|dump| &dump.catalog));
    let filter_warnings = options.filter.check_names(catalogs)?;
    let profile = replay::replay(inputs, survey, library, options)?;
    let mut profile = calls::add(profile, &dumps, library, options);
    profile.warnings.extend(filter_warnings);
    Ok(profile)
}
