// SPDX-License-Identifier: MIT OR Apache-2.0

//! The profile: the one model that every view and export reads.
//!
//! Its size follows the number of distinct stacks, not of samples. Every string in it has been
//! through [`text`](crate::text), so it is one line that is safe to print.

use std::collections::BTreeMap;
use std::iter;

use rprof_wire::books::Books;
use rprof_wire::sample::Mode;

use crate::Filter;
use crate::books::{Account, Damage, Packets, Session};
use crate::calls::Calls;
use crate::event::Event;
use crate::instruction::Instruction;
use crate::table::{Id, Table};
use crate::timeline::Lane;

/// The function name of generated code that no JIT map covers.
pub const ANONYMOUS_CODE: &str = "[anonymous code]";
/// The function name that stands for the missed ticks which have no other.
pub const UNATTRIBUTED: &str = "[filtered or unknown]";

/// Samples, named and counted.
#[derive(Debug, Default)]
pub struct Profile {
    /// The sessions that it was made from, in the order that they first appear.
    pub sessions: Vec<Session>,
    /// The filter that selected its samples.
    pub filter: Filter,
    /// Whether the inputs also hold snapshots of memory.
    pub has_snapshots: bool,
    /// The inputs that are damaged.
    pub damage: Vec<Damage>,
    /// What went wrong in finding and reading the board's files.
    pub warnings: Vec<String>,
    /// The objects of which no usable copy was found, so that their code has no names, and why.
    pub unavailable: BTreeMap<Id<Object>, String>,
    /// The samples, of which there are [`Profile::books`]`.recorded`.
    pub samples: Vec<(Sample, u64)>,
    /// What the board sampled on. Empty if that was only ever the timer.
    pub events: Vec<Event>,
    /// The index of the one that the samples and the books are of.
    pub shown_event: usize,
    /// When the samples were taken, by session and then by CPU, if that was asked for.
    pub timeline: Vec<Lane>,
    /// Missed ticks, by the place that turned interrupts on again, most first. They sum to
    /// the books' total, with [`UNATTRIBUTED`] for those that are filtered out or have no place.
    pub missed: Vec<(Id<Function>, u64)>,
    /// The exact counts of instrumented programs, if there are any.
    pub calls: Calls,
    /// The tree of all stacks. A node comes after its caller.
    pub nodes: Table<Node>,
    /// What nodes refer to.
    pub frames: Table<Frame>,
    /// What frames refer to.
    pub functions: Table<Function>,
    /// What functions refer to.
    pub objects: Table<Object>,
    /// The paths of source files.
    pub sources: Table<String>,
    /// The addresses that were told apart.
    pub instructions: Table<Instruction>,
    /// What samples refer to.
    pub threads: Table<Thread>,
}

/// All that is kept of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sample {
    /// The innermost frame of its stack.
    pub stack: Id<Node>,
    /// Whether the stack is all there.
    pub ending: Ending,
    /// The file that caused the stack's truncation, if one did.
    pub responsible_object: Option<Id<Object>>,
    /// Who ran. Idle time and softirqs belong to `[idle]` and `[softirq]`.
    pub thread: Id<Thread>,
    /// Where.
    pub cpu: u16,
    /// In which mode.
    pub mode: Mode,
}

/// How a stack ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// The recording has no stacks, so there is only the interrupted function.
    NotRequested,
    /// At the entry of its thread or softirq.
    Complete,
    /// Earlier.
    Truncated(Cause),
}

/// Why a stack is truncated. "The code" is in its [`Sample::responsible_object`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    /// The board left the stack out, to stay within its budget or for want of room.
    Dropped,
    /// A packet that the stack depends on is missing.
    Lost,
    /// The thread, or the mapping that holds the code, was never described.
    Undescribed,
    /// The stack is deeper than the board was set to follow.
    TooDeep,
    /// The board reached its limit on the work of one interrupt before it had read the stack.
    WorkLimit,
    /// The process has more mappings of code than version 0.1.0 of the module could find.
    MappingLimit,
    /// The code's file was not found.
    FileMissing,
    /// The code's debug file was found, but not the binary that has its unwind tables.
    BinaryMissing,
    /// The code is generated, and no JIT map covers it.
    JitMapMissing,
    /// The code has neither an unwind table nor a frame pointer.
    NoTable,
    /// The board followed frame pointers, and the code keeps none.
    NoFramePointer,
    /// A signal handler's frame pointer does not lead to the code that it interrupted.
    Signal,
    /// The code's unwind table leads to a word or register that holds no return address.
    Unreadable,
    /// The kernel's own stack could not be followed to its end.
    Kernel,
    /// The thread runs 32-bit code.
    Bits32,
}

/// A frame and its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// The rest of the stack.
    pub caller: Option<Id<Node>>,
    /// The innermost frame.
    pub frame: Id<Frame>,
}

/// A function on a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The function.
    pub function: Id<Function>,
    /// The compiler put its code into its caller's.
    pub inlined: bool,
    /// The source file and line, if they were asked for and are known.
    pub line: Option<(Id<String>, u32)>,
    /// The address, if it was asked for. Inlined frames share their caller's.
    pub instruction: Option<Id<Instruction>>,
}

/// All code of one name in one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its demangled name; `file+0xoffset` without a symbol; the reason in brackets without a file.
    pub name: String,
    /// Where it is.
    pub object: Id<Object>,
}

impl Function {
    /// Whether its name is only an offset in its `object`.
    pub fn is_an_offset(&self, object: &Object) -> bool {
        let offset = self.name.strip_prefix(&object.name);
        offset.is_some_and(|it| it.starts_with("+0x"))
    }
}

/// A program, a library, the kernel or one of its modules.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    /// The last part of its path, or a name in brackets if it has no path.
    pub name: String,
    /// Its path on the board, or else its name.
    pub path: String,
    /// Its GNU build ID, if it has one.
    pub build_id: Vec<u8>,
}

impl Object {
    pub(crate) fn without_path(name: &str) -> Self {
        Self {
            name: name.into(),
            path: name.into(),
            build_id: Vec::new(),
        }
    }

    /// Whether it is the kernel or one of its modules.
    pub fn is_kernel(&self) -> bool {
        self.path.starts_with('[') && !matches!(&*self.path, "[unknown]" | "[vdso]" | "[anonymous]")
    }
}

/// A thread under one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    /// Its process.
    pub process: Process,
    /// Its id.
    pub tid: u32,
    /// Its name.
    pub name: String,
}

/// A process under one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    /// Its id. Zero for `[idle]`, `[softirq]` and `[unknown]`.
    pub pid: u32,
    /// When it started, which tells apart two of one id.
    pub start: u64,
    /// Its name.
    pub name: String,
}

impl Profile {
    /// The outermost node of each node's stack.
    pub fn outermost(&self) -> Vec<Id<Node>> {
        let mut outermost = Vec::with_capacity(self.nodes.count());
        for (id, node) in self.nodes.iter() {
            outermost.push(node.caller.map_or(id, |caller| outermost[caller.index()]));
        }
        outermost
    }

    /// The event that the samples are of, unless they measure time.
    pub fn counted_event(&self) -> Option<&Event> {
        let shown = self.events.get(self.shown_event);
        shown.filter(|it| !it.event.is_clock())
    }

    /// The account of each CPU in each session.
    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.sessions.iter().flat_map(|session| &session.cpus)
    }

    /// The sum of all CPUs' books.
    pub fn books(&self) -> Books {
        let mut sum = Books::default();
        self.accounts().for_each(|account| sum.add(&account.books));
        sum
    }

    /// Returns the nanoseconds of all sessions that the filter's time range selects.
    pub fn get_selected_duration(&self) -> u64 {
        let durations = self
            .sessions
            .iter()
            .map(|session| match self.calls.are_the_samples {
                // Call counts have no times to select by.
                true => session.duration,
                false => self.filter.clip_duration(session.duration),
            });
        durations.fold(0, u64::saturating_add)
    }

    /// Adds the row that makes [`Profile::missed`] sum to the books' total.
    pub(crate) fn add_unattributed_missed(&mut self) {
        let attributed = self.missed.iter().map(|&(_, count)| count);
        let remainder = attributed.fold(self.books().missed, u64::saturating_sub);
        if remainder == 0 || self.counted_event().is_some() {
            return;
        }
        let object = self.objects.intern(Object::without_path("[unknown]"));
        let name = UNATTRIBUTED.into();
        let function = self.functions.intern(Function { name, object });
        let index = self
            .missed
            .partition_point(|&(_, count)| count >= remainder);
        self.missed.insert(index, (function, remainder));
    }

    /// What became of all packets.
    pub fn packets(&self) -> Packets {
        let descriptions = self.sessions.iter().map(|session| session.descriptions);
        let samples = self.accounts().map(|account| account.packets);
        samples.chain(descriptions).sum()
    }

    /// The frames of a stack, innermost first.
    pub fn stack(&self, node: Id<Node>) -> impl Iterator<Item = &Frame> {
        iter::successors(Some(node), |&node| self.nodes[node].caller)
            .map(|node| &self.frames[self.nodes[node].frame])
    }

    /// The function whose machine code a stack was running, whatever was inlined into it.
    pub fn running(&self, node: Id<Node>) -> Id<Function> {
        let frame = self.stack(node).find(|frame| !frame.inlined);
        frame.expect("inlined frames have a caller").function
    }
}
