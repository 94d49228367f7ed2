// SPDX-License-Identifier: MIT OR Apache-2.0

//! What runs on every entry and exit of an instrumented function.
//!
//! A hook takes no lock and makes no system call, and a signal handler may enter it again at any
//! instruction. The fast paths also make no call. Whatever they do not recognise goes to a slow path.

use core::arch::global_asm;
use core::slice;

use crate::thread::Key;
use crate::{arch, process, recovery, tls};

/// All that a hook is told.
pub(crate) struct Call {
    /// The function that starts or ends.
    pub(crate) function: usize,
    /// Where it returns to. If it is inlined, where the function that holds it returns to.
    pub(crate) site: usize,
    /// Its stack pointer.
    pub(crate) sp: usize,
    /// Where the hook returns to.
    pub(crate) hook: usize,
}

impl Call {
    /// The code from the function's start to the hook's return, if that could be a prologue.
    pub(crate) fn prologue(&self) -> &'static [u8] {
        match self.hook.wrapping_sub(self.function) {
            // SAFETY: Both ends are in code, and no page fits between them.
            length @ ..512 => unsafe { slice::from_raw_parts(self.function as *const u8, length) },
            _ => &[],
        }
    }
}

// The compilers pass only `function` and `site`.
global_asm!(
    ".macro rprof_calls_hook name, body",
    ".globl \\name",
    ".type \\name, @function",
    ".p2align 4",
    "\\name:",
    ".cfi_startproc",
    concat!(arch::pass_on!(), " \\body"),
    ".cfi_endproc",
    ".size \\name, . - \\name",
    ".endm",
    ".pushsection .text.rprof_calls_hooks, \"ax\"",
    "rprof_calls_hook __cyg_profile_func_enter, {enter}",
    "rprof_calls_hook __cyg_profile_func_exit, {exit}",
    ".popsection",
    enter = sym enter,
    exit = sym exit,
);

extern "C" fn enter(function: usize, site: usize, sp: usize, hook: usize) {
    if let Some(thread) = tls::get_current_thread() {
        let top = thread.stack.top();
        let call = Call {
            function,
            site,
            sp,
            hook,
        };
        let key = Key::of(top, &call);
        // If the new frame does not fit under the top one, a jump has left that behind.
        let edge = (thread.edges).find(key.hash(), |edge| {
            edge.key == key && sp + edge.frame_size() <= top.sp()
        });
        if let Some(()) = edge.and_then(|edge| thread.enter(top, edge, &call)) {
            return;
        }
    }
    enter_slowly(function, site, sp, hook);
}

extern "C" fn exit(function: usize, site: usize, sp: usize, hook: usize) {
    if let Some(thread) = tls::get_current_thread() {
        let top = thread.stack.top();
        // A function that jumps to the hook has given up its frame already.
        if top.function() == function && (top.sp() < sp) == (hook == site) {
            // SAFETY: The root frame has no function, so `top` is another.
            return unsafe { thread.stack.pop(top) };
        }
        exit_slowly(function, site, sp, hook);
    }
}

#[cold]
#[inline(never)]
extern "C" fn enter_slowly(function: usize, site: usize, sp: usize, hook: usize) {
    if !process::enable_hooks() {
        return;
    }
    let call = Call {
        function,
        site,
        sp,
        hook,
    };
    let counted = process::register_current_thread().and_then(|thread| {
        let frame_size = recovery::before_entry(&thread.stack, &call);
        thread.enter_anew(&call, frame_size)
    });
    if counted.is_none() {
        process::record_uncounted_call();
    }
    process::record_first_call();
}

#[cold]
#[inline(never)]
extern "C" fn exit_slowly(function: usize, site: usize, sp: usize, hook: usize) {
    let call = Call {
        function,
        site,
        sp,
        hook,
    };
    if let Some(thread) = tls::get_current_thread() {
        recovery::exit(&thread.stack, &call);
    }
}
