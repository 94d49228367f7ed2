// SPDX-License-Identifier: MIT OR Apache-2.0

//! Brings a shadow stack back in line with the real one.
//!
//! `longjmp`, and an exception under clang, leave functions without calling their exit hooks. The
//! next hook finds their frames below the stack pointer of whichever function is still running.

use core::ops::Range;

use crate::hooks::Call;
use crate::stack::{Frame, Stack};
use crate::{arch, tls};

/// Drops the frames that cannot be under a function that starts. Returns the size of its frame,
/// which is zero if it is inlined.
pub(crate) fn before_entry(stack: &Stack, call: &Call) -> usize {
    let signal_stack = tls::get_locals().get_signal_stack();
    drop_below(stack, call.sp, &signal_stack);
    if continues_top_frame(stack, call) {
        return 0;
    }
    let frame_size = arch::frame_size(call, stack.get_outermost_sp());
    drop_below(stack, call.sp + frame_size, &signal_stack);
    frame_size
}

/// Drops the frame of a function that ends, and any above it.
pub(crate) fn exit(stack: &Stack, call: &Call) {
    let dropped = drop_below(stack, call.sp, &tls::get_locals().get_signal_stack());
    if call.hook == call.site && dropped == Some(call.function) {
        return;
    }
    // A coroutine's frames may have been dropped while another ran.
    if let Some(frame) = top_frame(stack).find(|frame| frame.function() == call.function) {
        stack.abandon_inside(frame);
        // SAFETY: `top_frame` yields frames of `stack` other than its root.
        unsafe { stack.pop(frame) };
    }
}

/// Whether `call` starts a function that is inlined into the real frame on top of the stack. If
/// that very copy is on the stack already, it was left by a jump, and is dropped.
fn continues_top_frame(stack: &Stack, call: &Call) -> bool {
    let shares_site = (stack.top().edge()).is_some_and(|edge| edge.key.site == call.site);
    if !shares_site || arch::is_entry(call) {
        return false;
    }
    let earlier = top_frame(stack).find_map(|frame| {
        let edge = frame.edge()?;
        (edge.key.hook == call.hook && edge.key.callee == call.function).then_some((frame, edge))
    });
    match earlier {
        // The compiler made a variant of the function, which has an address of its own.
        Some((_, edge)) if !edge.is_inlined() => return false,
        Some((frame, _)) => stack.abandon(frame),
        None => {}
    }
    true
}

/// The functions that share the real frame on top of the stack, innermost first.
fn top_frame(stack: &Stack) -> impl Iterator<Item = &'static Frame> + use<> {
    let sp = stack.top().sp();
    let frames = stack.iter_outwards();
    frames.take_while(move |frame| frame.sp() == sp)
}

/// Drops the frames that lie below `sp`, and returns the outermost one's function.
fn drop_below(stack: &Stack, sp: usize, signal_stack: &Range<usize>) -> Option<usize> {
    // Wherever the stack for signals lies, it is as if it were below the thread's own.
    let height = |sp: usize| (!signal_stack.contains(&sp), sp);
    let frames = stack.iter_outwards();
    let dead = frames.take_while(|frame| height(frame.sp()) < height(sp));
    let outermost = dead.last()?;
    let function = outermost.function();
    stack.abandon(outermost);
    Some(function)
}
