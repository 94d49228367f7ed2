// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions of the C library that this library interposes. On success each makes only the
//! system calls that the original does.

use core::ffi::{c_int, c_void};
use core::mem;

use crate::{code, process, shared, syscall, tls};

/// Completes the recording first. This is how most children of a fork end.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    process::handle_exit();
    syscall::exit_group(status)
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

/// The C library's own ends the parent without calling [`_exit`].
#[unsafe(no_mangle)]
extern "C" fn daemon(keeps_directory: c_int, keeps_descriptors: c_int) -> c_int {
    // SAFETY: The paths are strings, and the caller asks for these descriptors to be replaced.
    unsafe {
        match libc::fork() {
            ..0 => return -1,
            0 => {}
            1.. => _exit(0),
        }
        if libc::setsid() < 0 {
            return -1;
        }
        if keeps_directory == 0 {
            libc::chdir(c"/".as_ptr());
        }
        if keeps_descriptors == 0 {
            let null_device = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            if null_device < 0 {
                return -1;
            }
            for descriptor in 0..=libc::STDERR_FILENO {
                libc::dup2(null_device, descriptor);
            }
            if null_device > libc::STDERR_FILENO {
                libc::close(null_device);
            }
        }
    }
    0
}

/// Retires the edges of unloaded code, since another library may be loaded at the same address.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    type Close = unsafe extern "C" fn(*mut c_void) -> c_int;
    // SAFETY: The symbol has this type, or is null in a static program. The handle is the caller's
    // to close.
    let status = unsafe {
        let symbol = libc::dlsym(libc::RTLD_NEXT, c"dlclose".as_ptr());
        mem::transmute::<*mut c_void, Option<Close>>(symbol).map_or(0, |close| close(library))
    };
    if code::invalidate_unloaded_segments() {
        process::visit_threads(|thread| thread.retire(|address| !code::is_loaded(address)));
    }
    status
}

/// The kernel compares the whole address space with `RLIMIT_MEMLOCK`, so this gives up the shared
/// memory's reservation if that is in the way.
#[unsafe(no_mangle)]
extern "C" fn mlockall(flags: c_int) -> c_int {
    // SAFETY: The call takes no pointer.
    let lock_memory = || unsafe { libc::syscall(libc::SYS_mlockall, flags) } == 0;
    let is_locked = lock_memory()
        || (syscall::get_errno() == libc::ENOMEM
            && tls::are_hooks_enabled()
            && shared::try_without_reservation(lock_memory));
    if is_locked { 0 } else { -1 }
}

/// Remembers the thread's signal stack, so that the hooks need not ask the kernel for it.
#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: The pointers are the caller's. `new` is read only after the kernel has accepted it.
    unsafe {
        let status = libc::syscall(libc::SYS_sigaltstack, new, old) as c_int;
        if status == 0 && !new.is_null() {
            let stack = new.read();
            let is_disabled = stack.ss_flags & libc::SS_DISABLE != 0;
            let size = if is_disabled { 0 } else { stack.ss_size };
            tls::get_locals().set_signal_stack(stack.ss_sp.addr(), size);
        }
        status
    }
}
