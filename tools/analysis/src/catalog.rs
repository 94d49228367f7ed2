// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps one session's descriptions, to look up what a sample's numbers stand for.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rprof_symbols::{Identity, KERNEL_ANCHOR, Library, demangle};
use rprof_wire::bytes::Malformed;
use rprof_wire::config::Config;
use rprof_wire::description::{self, Description, Mapping};
use rprof_wire::outcome::Outcome;
use rprof_wire::packet::Packet;

use crate::books::{Board, Settings};
use crate::profile::{Process, Thread};
use crate::text;

/// Version 0.1.0 of the module finds 238 mappings of code, and describes those that samples hit.
/// An address space in which samples hit this many has probably had more.
const MANY_MAPPINGS: usize = 128;
/// How many nanoseconds before its session a recorder may have forked its command.
const MAX_START_UP_NS: u64 = 1_000_000_000;

/// A thread as one CPU saw it for a while.
pub(crate) struct Task {
    pub(crate) thread: Thread,
    pub(crate) inner_pid: u32,
    pub(crate) space: u64,
    pub(crate) kernel_generation: u32,
    pub(crate) flags: u8,
}

impl Task {
    /// Whether the thread had been reaped, so that its record has its own name and start time in
    /// place of its process's.
    fn lacks_process(&self) -> bool {
        let Thread { process, tid, .. } = &self.thread;
        self.inner_pid == 0 && *tid != process.pid && process.start != 0
    }
}

/// A kernel function.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Symbol {
    pub(crate) start: u64,
    length: u64,
    pub(crate) name: String,
    pub(crate) module: String,
}

/// One copy of each distinct [`Symbol`], which the sessions of one boot share.
#[derive(Default)]
pub(crate) struct SymbolPool(HashSet<Arc<Symbol>>);

impl SymbolPool {
    fn intern(&mut self, symbol: Symbol) -> Arc<Symbol> {
        self.0.get(&symbol).cloned().unwrap_or_else(|| {
            let symbol = Arc::new(symbol);
            self.0.insert(symbol.clone());
            symbol
        })
    }
}

/// A session's descriptions. The order in which they are added does not matter.
#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) session: u32,
    pub(crate) board: Option<Board>,
    pub(crate) settings: BTreeMap<u64, Settings>,
    pub(crate) cpus: Vec<u16>,
    pub(crate) tasks: HashMap<(u16, u64), Task>,
    pub(crate) files: HashMap<u64, Identity>,
    pub(crate) counters: HashMap<u32, String>,
    /// The run-time address of [`KERNEL_ANCHOR`].
    pub(crate) kernel_anchor: Option<u64>,
    /// When a flight recorder first started its descriptions afresh, as far as they go back.
    pub(crate) restart: Option<u64>,
    /// What the recorder says that the session has covered. Version 0.1.0 and `cat` say nothing.
    pub(crate) outcome: Option<Outcome>,
    /// The highest record id of each process, with the name in that record, by pid and start time.
    process_names: BTreeMap<(u32, u64), (u64, String)>,
    mappings: BTreeMap<(u16, u64, u64), Mapping>,
    symbols: BTreeMap<(u32, u64), Arc<Symbol>>,
}

impl Catalog {
    pub(crate) fn new(session: u32) -> Self {
        Self {
            session,
            ..Self::default()
        }
    }

    /// Adds a packet of descriptions. The contents of files go to the `library`.
    pub(crate) fn add(
        &mut self,
        packet: &Packet<'_>,
        library: &Library,
        symbol_pool: &mut SymbolPool,
    ) -> Result<(), Malformed> {
        let mut records = packet.records();
        while let Some(description) = Description::read(&mut records)? {
            match description {
                Description::Counter(counter) => {
                    self.counters.insert(counter.id, text(counter.name));
                }
                Description::Session(session) => {
                    self.board = Some(Board {
                        name: text(session.host_name),
                        machine: session.machine,
                        release: text(session.release),
                        start: session.realtime_start,
                        monotonic_start: session.monotonic_start,
                    });
                }
                Description::Settings(settings) => {
                    let words = text(settings.words.trim_ascii());
                    self.settings.insert(settings.time, Settings::new(words));
                }
                Description::Restart(restart) => _ = self.restart.get_or_insert(restart.time),
                Description::Cpu(cpu) => self.cpus.push(cpu.cpu),
                Description::Thread(thread) => self.add_thread(&thread),
                Description::Mapping(mapping) => {
                    let key = (mapping.cpu, mapping.space, mapping.start);
                    // A file that is unlinked or touched gets a new id, but the mapping is the same.
                    self.mappings.entry(key).or_insert(mapping);
                }
                Description::File(file) => {
                    // A file on a slow file system is also described without its build ID.
                    if !file.build_id.is_empty() || !self.files.contains_key(&file.id) {
                        self.files.insert(file.id, Identity::from(&file));
                    }
                }
                Description::Symbol(symbol) => {
                    if symbol.name == KERNEL_ANCHOR.as_bytes() && symbol.module.is_empty() {
                        self.kernel_anchor = Some(symbol.start);
                    }
                    let described = Symbol {
                        start: symbol.start,
                        length: symbol.length,
                        name: text(demangle(symbol.name).as_bytes()),
                        module: text(symbol.module),
                    };
                    self.symbols.insert(
                        (symbol.generation, symbol.start),
                        symbol_pool.intern(described),
                    );
                }
                Description::Contents(contents) => library.absorb_contents(self.session, &contents),
            }
        }
        Ok(())
    }

    fn add_thread(&mut self, record: &description::Thread<'_>) {
        let (key, task) = ((record.cpu, record.id), task(record));
        if !task.lacks_process() {
            let Process { pid, start, name } = task.thread.process.clone();
            let latest = self.process_names.entry((pid, start)).or_default();
            *latest = std::mem::take(latest).max((record.id, name));
        }
        self.tasks.insert(key, task);
    }

    /// Returns the thread of `task`, with its process also if its own record lacks that.
    pub(crate) fn resolve_thread(&self, task: &Task) -> Thread {
        let mut thread = task.thread.clone();
        if task.lacks_process() {
            let process = &mut thread.process;
            let earlier = (process.pid, 0)..=(process.pid, process.start);
            (process.start, process.name) = match self.process_names.range(earlier).next_back() {
                Some((&(_, start), (_, name))) => (start, name.clone()),
                None => (0, "[unknown]".into()),
            };
        }
        thread
    }

    /// Whether the session covers one run of a command, from its start until it exited.
    pub(crate) fn is_complete_run(&self) -> bool {
        if let Some(outcome) = self.outcome {
            return outcome == Outcome::CompleteRun;
        }
        // Without an outcome: a session of one process tree that is no older than the session.
        let earliest_start = self.process_names.keys().map(|&(_, start)| start).min();
        let starts = self.board.as_ref().zip(earliest_start);
        self.config().pid != 0
            && starts.is_some_and(|(board, process_start)| {
                board.monotonic_start.saturating_sub(process_start) < MAX_START_UP_NS
            })
    }

    /// Whether the session may be of version 0.1.0, with more code in `space` than that finds.
    pub(crate) fn may_exceed_mapping_limit(&self, cpu: u16, space: u64) -> bool {
        let mut mappings = self
            .mappings
            .range((cpu, space, 0)..=(cpu, space, u64::MAX));
        self.outcome.is_none() && mappings.nth(MANY_MAPPINGS).is_some()
    }

    /// What the session started with, or else the defaults.
    pub(crate) fn config(&self) -> Config {
        let first = self.settings.values().next();
        first.and_then(|it| it.config).unwrap_or_default()
    }

    /// The mapping that held `address` in one generation of an address space.
    pub(crate) fn mapping(&self, cpu: u16, space: u64, address: u64) -> Option<&Mapping> {
        let mut below = self.mappings.range((cpu, space, 0)..=(cpu, space, address));
        let (_, mapping) = below.next_back()?;
        (address - mapping.start < mapping.length).then_some(mapping)
    }

    /// The kernel function that held `address` in one generation of the kernel's modules.
    pub(crate) fn symbol(&self, generation: u32, address: u64) -> Option<&Symbol> {
        [0, generation].into_iter().find_map(|generation| {
            let mut below = self.symbols.range((generation, 0)..=(generation, address));
            let (_, symbol) = below.next_back()?;
            (address - symbol.start < symbol.length).then_some(&**symbol)
        })
    }
}

fn task(thread: &description::Thread<'_>) -> Task {
    Task {
        thread: Thread {
            process: Process {
                pid: thread.pid,
                start: thread.process_start,
                name: text(thread.process_name),
            },
            tid: thread.tid,
            name: text(thread.name),
        },
        inner_pid: thread.inner_pid,
        space: thread.space,
        kernel_generation: thread.kernel_generation,
        flags: thread.flags,
    }
}
