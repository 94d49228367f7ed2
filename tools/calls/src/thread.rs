// SPDX-License-Identifier: MIT OR Apache-2.0

//! One thread's counts, which it keeps without regard to any other.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use crate::hooks::Call;
use crate::shared::arena::Arena;
use crate::shared::registry::{LivenessLock, ProcessInfo};
use crate::shared::request::Request;
use crate::shared::{Link, Shareable};
use crate::stack::{BEYOND, Frame, Stack};
use crate::table::{self, Table};
use crate::{arch, code};

/// What tells one edge from another. These are the process's own addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Key {
    pub(crate) caller: usize,
    pub(crate) callee: usize,
    pub(crate) site: usize,
    pub(crate) hook: usize,
}

impl Key {
    #[inline(always)]
    pub(crate) fn of(top: &Frame, call: &Call) -> Self {
        Self {
            caller: top.function(),
            callee: call.function,
            site: call.site,
            hook: call.hook,
        }
    }

    #[inline(always)]
    pub(crate) fn hash(&self) -> usize {
        table::hash((self.hook << 12) ^ (self.site << 1).wrapping_add(self.caller))
    }
}

/// One way in which one function calls another. What the hooks need comes first.
#[repr(C)]
pub(crate) struct Edge {
    pub(crate) key: Key,
    /// See [`Edge::frame_size`].
    frame_size: AtomicUsize,
    pub(crate) calls: AtomicU64,
    /// Ticks in which the callee was running.
    pub(crate) own: AtomicU64,
    /// Ticks in which this was the outermost call of the callee.
    pub(crate) total: AtomicU64,
    pub(crate) caller: Link<Function>,
    pub(crate) callee: Link<Function>,
    /// The calling instruction, as the recording has it, if the caller is inlined. Else zero.
    pub(crate) site: u64,
}

// SAFETY: It has only atomics and constant integers.
unsafe impl Shareable for Edge {}

impl Edge {
    /// The stack that the callee takes, at least: none if it is inlined, and more than there is if
    /// the edge is retired.
    #[inline(always)]
    pub(crate) fn frame_size(&self) -> usize {
        self.frame_size.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn is_inlined(&self) -> bool {
        self.frame_size() == 0
    }
}

/// A function that a thread has called.
#[repr(C)]
pub(crate) struct Function {
    /// Its start, as the recording has it.
    pub(crate) address: u64,
    /// Nonzero if an inlined copy of it has ended without its exit hook. Nothing shows when that
    /// happens, so it may have been taken for the caller of what came next.
    pub(crate) was_abandoned: AtomicU32,
    /// The number of the last sample that found it on the stack.
    pub(crate) last_sample: AtomicU64,
}

// SAFETY: It has only atomics and a constant integer.
unsafe impl Shareable for Function {}

/// A frame by value, which can be pushed onto another thread's stack.
#[derive(Clone, Copy)]
pub(crate) struct FrameSnapshot {
    key: Key,
    sp: usize,
    frame_size: usize,
    callee_address: u64,
    site: u64,
}

impl FrameSnapshot {
    pub(crate) fn capture(frame: &Frame) -> Option<Self> {
        let edge = frame.edge()?;
        Some(Self {
            key: edge.key,
            sp: frame.sp(),
            frame_size: edge.frame_size(),
            callee_address: edge.callee.get()?.address,
            site: edge.site,
        })
    }
}

/// A thread's counts, and its channel to the collector. What the hooks need comes first.
#[repr(C, align(64))]
pub(crate) struct Thread {
    pub(crate) stack: Stack,
    /// What a call adds to its count: 1, or 0 while counting is stopped.
    pub(crate) step: AtomicU64,
    pub(crate) edges: Table<Edge>,
    functions: Table<Function>,
    /// The calls for which there was no memory.
    pub(crate) uncounted_calls: AtomicU64,
    /// Nonzero if counting has ever been stopped.
    pub(crate) was_stopped: AtomicU32,
    /// Nonzero if the collector last saw it with a real-time scheduling policy.
    pub(crate) is_realtime: AtomicU32,
    /// In the process's own PID namespace.
    pub(crate) tid: i32,
    pub(crate) process: ProcessInfo,
    pub(crate) liveness: LivenessLock,
    /// Has the collector update the process's own recording.
    pub(crate) save_request: Request,
    /// Has the collector reply with an encoded recording.
    pub(crate) export_request: Request,
    /// Holds all of the above.
    pub(crate) arena: Arena,
}

// SAFETY: It has only atomics, constant integers, and a mutex that is read atomically.
unsafe impl Shareable for Thread {}

impl Thread {
    /// Allocates a thread that does not count yet, unless there is no memory.
    pub(crate) fn create(process: ProcessInfo, tid: i32) -> Option<&'static Self> {
        let arena = Arena::default();
        let thread = arena.store(Self {
            stack: Stack::new(&arena)?,
            step: AtomicU64::new(0),
            edges: Table::new(&arena)?,
            functions: Table::new(&arena)?,
            uncounted_calls: AtomicU64::new(0),
            was_stopped: AtomicU32::new(0),
            is_realtime: AtomicU32::new(0),
            tid,
            process,
            liveness: LivenessLock::new(),
            save_request: Request::default(),
            export_request: Request::default(),
            arena: Arena::default(),
        })?;
        thread.arena = arena;
        Some(thread)
    }

    pub(crate) fn is_counting(&self) -> bool {
        self.step.load(Relaxed) != 0
    }

    pub(crate) fn set_counting(&self, is_counting: bool) {
        self.was_stopped.fetch_or((!is_counting).into(), Relaxed);
        self.step.store(is_counting.into(), Relaxed);
    }

    /// Counts a call from `top`, unless no frame has been allocated for it.
    #[inline(always)]
    pub(crate) fn enter(&self, top: &Frame, edge: &Edge, call: &Call) -> Option<()> {
        let sp = if edge.is_inlined() { top.sp() } else { call.sp };
        // The edge has the function too, but the next hook should not have to wait for the cache.
        self.stack.push(top, call.function, sp, edge)?;
        arch::add(&edge.calls, self.step.load(Relaxed));
        Some(())
    }

    /// Counts a call from the top frame, allocating its edge and its frame as needed.
    pub(crate) fn enter_anew(&self, call: &Call, frame_size: usize) -> Option<()> {
        let top = self.stack.top();
        let key = Key::of(top, call);
        let is_same = |edge: &Edge| edge.key == key && edge.frame_size() != BEYOND;
        let edge = self.edges.find(key.hash(), is_same).or_else(|| {
            let return_address = if frame_size == 0 { key.hook } else { key.site };
            let has_inlined_caller = top.edge().is_some_and(Edge::is_inlined);
            let site = has_inlined_caller.then(|| code::locate(return_address - 1));
            self.intern_edge(key, top, code::locate(key.callee), site.unwrap_or(0))
        })?;
        edge.frame_size.store(frame_size, Relaxed);
        top.reserve_inner(&self.arena)?;
        self.enter(top, edge, call)
    }

    /// Pushes a frame of the thread that this one was forked from, without counting a call.
    pub(crate) fn restore_frame(&self, frame: &FrameSnapshot) -> Option<()> {
        let top = self.stack.top();
        let edge = self.intern_edge(frame.key, top, frame.callee_address, frame.site)?;
        edge.frame_size.store(frame.frame_size, Relaxed);
        top.reserve_inner(&self.arena)?;
        self.stack.push(top, frame.key.callee, frame.sp, edge)
    }

    /// Keeps the edges of unloaded code from counting whatever is loaded in its place.
    pub(crate) fn retire(&self, is_unloaded: impl Fn(usize) -> bool) {
        for edge in self.edges.iter() {
            let Key { caller, callee, .. } = edge.key;
            if (caller != 0 && is_unloaded(caller)) || is_unloaded(callee) {
                edge.frame_size.store(BEYOND, Relaxed);
            }
        }
    }

    /// Finds or adds the edge from `top`. A library that is loaded again reuses its retired edges.
    fn intern_edge(
        &self,
        key: Key,
        top: &Frame,
        callee_address: u64,
        site: u64,
    ) -> Option<&'static Edge> {
        let caller = top.edge().and_then(|edge| edge.callee.get());
        let get_address = |function: Option<&Function>| function.map(|function| function.address);
        let existing = self.edges.find(key.hash(), |edge| {
            edge.key == key
                && get_address(edge.callee.get()) == Some(callee_address)
                && get_address(edge.caller.get()) == get_address(caller)
        });
        existing.or_else(|| {
            let edge = Edge {
                key,
                frame_size: AtomicUsize::new(BEYOND),
                calls: AtomicU64::new(0),
                own: AtomicU64::new(0),
                total: AtomicU64::new(0),
                caller: Link::new(caller),
                callee: Link::new(Some(self.intern_function(callee_address)?)),
                site,
            };
            self.edges.add(&self.arena, key.hash(), edge)
        })
    }

    fn intern_function(&self, address: u64) -> Option<&'static Function> {
        let hash = table::hash(address as usize);
        let existing = (self.functions).find(hash, |function| function.address == address);
        existing.or_else(|| {
            let function = Function {
                address,
                was_abandoned: AtomicU32::new(0),
                last_sample: AtomicU64::new(0),
            };
            self.functions.add(&self.arena, hash, function)
        })
    }
}
