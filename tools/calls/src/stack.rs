// SPDX-License-Identifier: MIT OR Apache-2.0

//! A thread's shadow stack: the instrumented functions that have started and not ended.
//!
//! It is a doubly linked list, so it grows without moving a frame that an interrupted hook refers
//! to. Only its thread changes it. The collector reads it meanwhile, and may see frames of different
//! moments.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicUsize, compiler_fence};
use core::{iter, ptr};

use crate::shared::arena::Arena;
use crate::shared::{Link, ListNode, Shareable};
use crate::thread::Edge;

/// Above every stack, yet far from overflowing when it is added to an address.
pub(crate) const BEYOND: usize = 1 << 62;

const FRAMES_PER_ALLOCATION: usize = 64;

/// A function that is running.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Frame {
    function: AtomicUsize,
    /// Its stack pointer when it started. If it is inlined, that of the frame under it.
    sp: AtomicUsize,
    edge: Link<Edge>,
    /// The frame of its caller. Null only in the root frame, which has no function.
    outer: Link<Self>,
    /// The storage for the frame of its callee, once that has been allocated.
    inner: Link<Self>,
}

// SAFETY: It has only atomics.
unsafe impl Shareable for Frame {}

impl ListNode for Frame {
    fn get_next(&self) -> &Link<Self> {
        &self.inner
    }
}

impl Frame {
    #[inline(always)]
    pub(crate) fn function(&self) -> usize {
        self.function.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn sp(&self) -> usize {
        self.sp.load(Relaxed)
    }

    /// How it was called. The root frame has none.
    pub(crate) fn edge(&self) -> Option<&'static Edge> {
        self.edge.get()
    }

    /// Allocates frames inside this one if there are none, unless there is no memory.
    pub(crate) fn reserve_inner(&self, arena: &Arena) -> Option<()> {
        if self.inner.get().is_none() {
            let frames = &*arena.allocate_array::<Self>(FRAMES_PER_ALLOCATION)?;
            frames[0].outer.set(Some(self));
            for pair in frames.windows(2) {
                pair[0].inner.set(Some(&pair[1]));
                pair[1].outer.set(Some(&pair[0]));
            }
            // It fails only if a signal handler has done the same.
            self.inner.replace(None, &frames[0]);
        }
        Some(())
    }
}

/// # Invariants
///
/// `top` is `root` or one of its `inner` frames.
#[repr(C)]
pub(crate) struct Stack {
    top: Link<Frame>,
    root: Link<Frame>,
}

impl Stack {
    pub(crate) fn new(arena: &Arena) -> Option<Self> {
        let root = &*arena.store(Frame::default())?;
        root.sp.store(BEYOND, Relaxed);
        Some(Self {
            top: Link::new(Some(root)),
            root: Link::new(Some(root)),
        })
    }

    /// The innermost frame. For the stack's own thread.
    #[inline(always)]
    pub(crate) fn top(&self) -> &'static Frame {
        // SAFETY: By the invariant.
        unsafe { self.top.get_trusted().unwrap_unchecked() }
    }

    /// Iterates from the innermost frame outwards, without the root.
    pub(crate) fn iter_outwards(&self) -> impl Iterator<Item = &'static Frame> + use<> {
        let frames = iter::successors(self.top.get(), |frame| frame.outer.get());
        frames.take_while(|frame| frame.outer.get().is_some())
    }

    /// Iterates from the outermost frame inwards, up to but without the root and `end`.
    pub(crate) fn iter_inwards(&self, end: &Frame) -> impl Iterator<Item = &'static Frame> {
        let frames = self.root.iter();
        frames
            .take_while(move |&frame| !ptr::eq(frame, end))
            .skip(1)
    }

    /// Returns the innermost frame, unless the stack is corrupt. For the collector.
    pub(crate) fn get_top_checked(&self) -> Option<&'static Frame> {
        self.top.get()
    }

    /// Returns the stack pointer of the outermost function, or 0 if the stack is empty.
    pub(crate) fn get_outermost_sp(&self) -> usize {
        let top = self.top();
        let outermost = self.iter_inwards(top).next().unwrap_or(top);
        outermost.outer.get().map_or(0, |_| outermost.sp())
    }

    /// Puts a frame inside `top`, unless none has been allocated.
    #[inline(always)]
    pub(crate) fn push(&self, top: &Frame, function: usize, sp: usize, edge: &Edge) -> Option<()> {
        let frame = top.inner.get_trusted()?;
        // Until `top` is stored, a signal handler takes the same frame. Its `sp` gives it away.
        loop {
            frame.sp.store(sp, Relaxed);
            compiler_fence(SeqCst);
            frame.function.store(function, Relaxed);
            frame.edge.set_relaxed(edge);
            compiler_fence(SeqCst);
            self.top.set_relaxed(frame);
            compiler_fence(SeqCst);
            if frame.sp() == sp {
                return Some(());
            }
        }
    }

    /// Drops `frame` and those inside it.
    ///
    /// # Safety
    ///
    /// `frame` belongs to this stack, and is not its root.
    #[inline(always)]
    pub(crate) unsafe fn pop(&self, frame: &Frame) {
        // SAFETY: Every frame but the root has an outer one.
        let outer = unsafe { frame.outer.get_trusted().unwrap_unchecked() };
        self.top.set_relaxed(outer);
    }

    /// Drops the frames inside `frame`, whose functions have ended without their exit hooks.
    pub(crate) fn abandon_inside(&self, frame: &Frame) {
        let frames = self.iter_outwards();
        (frames.take_while(|&inner| !ptr::eq(inner, frame))).for_each(mark_abandoned);
        self.top.set_relaxed(frame);
    }

    /// Like [`Self::abandon_inside`], but includes `frame` itself.
    pub(crate) fn abandon(&self, frame: &Frame) {
        if let Some(outer) = frame.outer.get() {
            self.abandon_inside(outer);
        }
    }
}

/// Records that the function of `frame` ends without its exit hook.
pub(crate) fn mark_abandoned(frame: &Frame) {
    let edge = frame.edge().filter(|edge| edge.is_inlined());
    if let Some(function) = edge.and_then(|edge| edge.callee.get()) {
        function.was_abandoned.store(1, Relaxed);
    }
}
