// SPDX-License-Identifier: GPL-2.0

//! A kernel thread that nobody waits for, for work that may block for ever.
//!
//! It holds a reference to the module, so `rmmod` fails, rather than hangs, while it is blocked.

use kernel::bindings;
use kernel::error::to_result;
use kernel::prelude::*;

use super::{compat::this_module, platform, shim};

/// The work of a detached thread.
pub(crate) trait Job: Send + 'static {
    /// Context: may sleep.
    fn run(self);
}

/// Runs `job` in a new thread. Fails with `ENODEV` if the module is being unloaded.
/// Context: may sleep.
pub(crate) fn spawn_detached<T: Job>(name: &CStr, job: T) -> Result {
    let job = KBox::new(job, platform::gfp())?;
    // SAFETY: The module is not freed while its code runs.
    if !unsafe { bindings::try_module_get(this_module()) } {
        return Err(ENODEV);
    }
    let job = KBox::into_raw(job);
    // SAFETY: The thread takes over the box and the module reference. The name is copied.
    let status = unsafe { shim::rp_thread_run(run_job::<T>, job.cast(), name.as_char_ptr()) };
    // SAFETY: After a failure `run_job` never runs, so both are still this function's.
    to_result(status).inspect_err(|_| unsafe {
        drop(KBox::from_raw(job));
        bindings::module_put(this_module());
    })
}

/// # Safety
///
/// Must be the function of a kernel thread. `job` must be from a `KBox<T>`, which it owns along
/// with a reference to the module.
unsafe extern "C" fn run_job<T: Job>(job: *mut c_void) -> c_int {
    // SAFETY: By this function's contract.
    KBox::into_inner(unsafe { KBox::from_raw(job.cast::<T>()) }).run();
    // SAFETY: By this function's contract. It does not return into the module's code.
    unsafe { bindings::__module_put_and_kthread_exit(this_module(), 0) }
}
