// SPDX-License-Identifier: MIT OR Apache-2.0

//! The exact call counts of instrumented programs, as a part of a profile.

pub(crate) mod dumps;
mod naming;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rprof_symbols::Library;
use rprof_wire::books::Books;
use rprof_wire::calls::TICK;
use rprof_wire::sample::Mode;

use self::dumps::Dump;
use crate::books::{Account, Board, Session, Settings};
use crate::places::Places;
use crate::profile::{Ending, Frame, Function, Node, Process, Sample, Thread};
use crate::table::Id;
use crate::{Options, Profile, text};

/// What `librprof_calls` counted. Times are in ticks of [`TICK`] nanoseconds.
#[derive(Debug, Default)]
pub struct Calls {
    /// The dumps that the counts come from. If there are none, nothing was counted.
    pub runs: Vec<Run>,
    /// The counts. Several may have the same thread, caller and callee.
    pub arcs: Vec<Arc>,
    /// Nothing else was recorded, so the profile's samples are these ticks, without stacks.
    pub are_the_samples: bool,
    /// The filter chose CPUs, modes or times, which counts do not have.
    pub escape_filter: bool,
}

/// One dump of one process.
#[derive(Clone, Debug)]
pub struct Run {
    /// Where the process ran, unless that description is missing.
    pub board: Option<Board>,
    /// The process, unless it has no thread that is described.
    pub process: Option<Process>,
    /// For how many nanoseconds it had been counting.
    pub duration: u64,
    /// Whether it was exiting. If not, it may have made more calls.
    pub exited: bool,
    /// Whether all of the dump could be read.
    pub is_whole: bool,
    /// Calls that it had no memory to count.
    pub uncounted: u64,
    /// Its CPU time. `recorded` is the arcs' own; `filtered` was outside them, or in a thread that
    /// was not asked for; `missed` was not sampled.
    pub books: Books,
}

/// Calls from one function to another in one thread.
#[derive(Clone, Copy, Debug)]
pub struct Arc {
    /// Who made them.
    pub thread: Id<Thread>,
    /// The nearest instrumented function under the callee, if there is one.
    pub caller: Option<End>,
    /// The function that was called.
    pub callee: End,
    /// How many.
    pub calls: u64,
    /// Ticks in which the callee was running.
    pub own: u64,
    /// Ticks in which this was the outermost call of the callee on the stack.
    pub total: u64,
}

/// A function at one end of an arc.
#[derive(Clone, Copy, Debug)]
pub struct End {
    /// Its name.
    pub function: Id<Function>,
    /// Where it was linked, if its file was found.
    pub address: Option<u64>,
}

impl Calls {
    /// The sum of all runs' books.
    pub fn books(&self) -> Books {
        let mut sum = Books::default();
        self.runs.iter().for_each(|run| sum.add(&run.books));
        sum
    }
}

/// Adds the counts in `dumps` to a profile of all else that was recorded.
pub(crate) fn add(
    profile: Profile,
    dumps: &[Dump],
    library: &Library,
    options: &Options,
) -> Profile {
    if dumps.is_empty() {
        return profile;
    }
    let mut places = Places::new(library, options);
    places.profile = profile;
    for dump in dumps {
        naming::name(dump, &options.filter, &mut places);
    }
    let mut profile = places.profile;
    let warnings = library.warnings().into_iter();
    profile.warnings = warnings.map(|it| text(it.to_string().as_bytes())).collect();
    profile.calls.escape_filter = options.filter.chooses_ticks();
    if profile.sessions.is_empty() {
        make_samples(&mut profile, dumps);
    }
    profile
}

/// Makes a session of each dump and a sample of each tick, so that every view can show them.
fn make_samples(profile: &mut Profile, dumps: &[Dump]) {
    let calls = &mut profile.calls;
    calls.are_the_samples = true;
    let sessions = dumps.iter().zip(&calls.runs).map(|(dump, run)| Session {
        id: dump.catalog.session,
        board: run.board.clone(),
        settings: vec![Settings::new(format!("rate={}", 1_000_000_000 / TICK))],
        duration: run.duration,
        is_complete_run: run.exited,
        cpus: vec![Account {
            books: run.books,
            packets: dump.order.packets(),
            ended: true,
            ..Account::default()
        }],
        descriptions: dump.descriptions,
        ..Session::default()
    });
    profile.sessions = sessions.collect();

    let mut samples = IndexMap::<_, u64, RandomState>::default();
    for arc in calls.arcs.iter().filter(|arc| arc.own > 0) {
        let frame = profile.frames.intern(Frame {
            function: arc.callee.function,
            inlined: false,
            line: None,
            instruction: None,
        });
        let sample = Sample {
            stack: profile.nodes.intern(Node {
                caller: None,
                frame,
            }),
            ending: Ending::NotRequested,
            responsible_object: None,
            thread: arc.thread,
            cpu: 0,
            mode: Mode::User,
        };
        *samples.entry(sample).or_default() += arc.own;
    }
    profile.samples = samples.into_iter().collect();
}
