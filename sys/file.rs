// SPDX-License-Identifier: GPL-2.0

//! File operations from a safe trait, for `/proc` and `/dev` alike.
//!
//! The `kernel` crate has nothing for `/proc`, and its misc devices can neither poll nor tell
//! whether a read may block.

use core::marker::PhantomData;

use kernel::bindings::{self, file, file_operations, inode, loff_t};
use kernel::error::from_result;
use kernel::fs::file::flags::O_NONBLOCK;
use kernel::prelude::*;
use kernel::uaccess::{UserSlice, UserSliceReader, UserSliceWriter};

use super::{board, compat::this_module};

/// An open file, which keeps the module loaded. Only the privileged get to open one.
///
/// Context of its methods: a system call; several may run at once.
pub(crate) trait Operations: Send + Sync + Sized {
    /// What all opens of the file start from.
    type Context: Send + Sync;
    /// Whether the file is a stream, which has no position.
    const IS_STREAM: bool;

    /// Opens the file.
    fn open(context: &Self::Context) -> Result<Pin<KBox<Self>>>;

    /// Writes to `out` and returns how much. A stream's `position` means nothing.
    fn read(&self, out: &mut UserSliceWriter, position: &mut i64, may_block: bool)
    -> Result<usize>;

    /// Takes all of `input`, or fails.
    fn write(&self, _input: UserSliceReader) -> Result {
        Err(EINVAL)
    }

    /// Returns whether a read would not block.
    fn poll(&self, _poller: &Poller<'_>) -> bool {
        true
    }

    /// Carries out an ioctl.
    fn ioctl(&self, _command: u32, _argument: UserPtr) -> Result {
        Err(ENOTTY)
    }
}

/// Serves a read with the whole packets that `source` offers, for as long as they fit.
pub(crate) fn read_packets(
    out: &mut UserSliceWriter,
    source: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result) -> Result,
) -> Result<usize> {
    if out.len() < crate::wire::packet::MAX_SIZE {
        return Err(EINVAL);
    }
    let mut size = 0;
    match source(&mut |packet| out.write_slice(packet).map(|()| size += packet.len())) {
        Err(error) if size == 0 => Err(error),
        _ => Ok(size),
    }
}

/// A `poll`, `select` or `epoll` that is asking about a file.
///
/// # Invariants
///
/// For `'a`, the pointers are the arguments of a `poll` file operation.
pub(crate) struct Poller<'a> {
    file: *mut file,
    table: *mut bindings::poll_table,
    call: PhantomData<&'a ()>,
}

impl Poller<'_> {
    /// # Safety
    ///
    /// `queue` must be initialised, and be emptied by `wake_up_pollfree` before it is freed.
    pub(super) unsafe fn wait_on(&self, queue: *mut bindings::wait_queue_head) {
        // SAFETY: By the invariant, and this function's contract.
        unsafe { bindings::poll_wait(self.file, queue, self.table) };
    }
}

/// Where a kind of file keeps its [`Operations::Context`].
pub(super) trait Home<C> {
    /// # Safety
    ///
    /// Must be called from the `open` of a file of this kind, with its arguments.
    unsafe fn context<'a>(inode: *mut inode, file: *mut file) -> &'a C;
}

/// The C side of `T`, for files of the kind `H`.
///
/// Once `open` has succeeded, a file's `private_data` is a pinned `KBox<T>` until `release`.
pub(super) struct Table<T, H>(PhantomData<(T, H)>);

impl<T: Operations, H: Home<T::Context>> Table<T, H> {
    /// It lacks `read_iter`, so that `sendfile` and `splice` cannot tear packets or hold them back.
    pub(super) const OPERATIONS: file_operations = file_operations {
        owner: this_module(),
        open: Some(Self::open),
        release: Some(Self::release),
        read: Some(Self::read),
        write: Some(Self::write),
        llseek: if T::IS_STREAM {
            None
        } else {
            Some(bindings::default_llseek)
        },
        poll: Some(Self::poll),
        unlocked_ioctl: Some(Self::ioctl),
        #[cfg(CONFIG_COMPAT)]
        compat_ioctl: bindings::compat_ptr_ioctl,
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `file` must be open through this table, and stay so for `'a`.
    unsafe fn state<'a>(file: *mut file) -> &'a T {
        // SAFETY: `open` put a `T` there, and only `release` takes it away.
        unsafe { &*(*file).private_data.cast() }
    }

    /// # Safety
    ///
    /// Must be called by the VFS, as must the other operations.
    unsafe extern "C" fn open(inode: *mut inode, file: *mut file) -> c_int {
        from_result(|| {
            if !board::is_privileged() {
                return Err(EPERM);
            }
            // SAFETY: This is the `open` of a file of the kind `H`.
            let state = T::open(unsafe { H::context(inode, file) })?;
            // procfs does not do this, and without it `rmmod` would wait for a blocked reader.
            // SAFETY: The module is not freed while one of its operations runs.
            if !unsafe { bindings::try_module_get(this_module()) } {
                return Err(ENODEV);
            }
            // SAFETY: Nobody else has the file yet. The box stays where it is until `release`.
            unsafe {
                (*file).private_data = KBox::into_raw(Pin::into_inner_unchecked(state)).cast();
                if T::IS_STREAM {
                    bindings::stream_open(inode, file);
                }
            }
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// See [`Self::open`].
    unsafe extern "C" fn release(_inode: *mut inode, file: *mut file) -> c_int {
        // SAFETY: `open` put the box there and took the module. The code stays until this returns:
        // the VFS holds the module for a device, and removing a proc file waits for its release.
        unsafe {
            drop(KBox::<T>::from_raw((*file).private_data.cast()));
            bindings::module_put(this_module());
        }
        0
    }

    /// # Safety
    ///
    /// See [`Self::open`].
    unsafe extern "C" fn read(
        file: *mut file,
        to: *mut c_char,
        size: usize,
        at: *mut loff_t,
    ) -> isize {
        // SAFETY: The file is open, and the position is null or this call's own.
        let (state, flags, position) = unsafe {
            (
                Self::state(file),
                (&raw const (*file).f_flags).read_volatile(),
                at.as_mut(),
            )
        };
        let mut out = UserSlice::new(UserPtr::from_ptr(to.cast()), size).writer();
        let read = state.read(
            &mut out,
            position.unwrap_or(&mut 0),
            flags & O_NONBLOCK == 0,
        );
        // CAST: The VFS keeps sizes below 2 GiB.
        from_result(|| Ok(read? as isize))
    }

    /// # Safety
    ///
    /// See [`Self::open`].
    unsafe extern "C" fn write(
        file: *mut file,
        from: *const c_char,
        size: usize,
        _: *mut loff_t,
    ) -> isize {
        let input = UserSlice::new(UserPtr::from_ptr(from.cast_mut().cast()), size).reader();
        // SAFETY: The file is open.
        let written = unsafe { Self::state(file) }.write(input);
        // CAST: The VFS keeps sizes below 2 GiB.
        from_result(|| written.map(|()| size as isize))
    }

    /// # Safety
    ///
    /// See [`Self::open`].
    unsafe extern "C" fn poll(file: *mut file, table: *mut bindings::poll_table) -> c_uint {
        // SAFETY: The file is open.
        // INVARIANT: These are the arguments of `poll`.
        let ready = unsafe { Self::state(file) }.poll(&Poller {
            file,
            table,
            call: PhantomData,
        });
        let readable = if ready {
            bindings::POLLIN | bindings::POLLRDNORM
        } else {
            0
        };
        let writable = if T::IS_STREAM {
            0
        } else {
            bindings::POLLOUT | bindings::POLLWRNORM
        };
        readable | writable
    }

    /// # Safety
    ///
    /// See [`Self::open`].
    unsafe extern "C" fn ioctl(file: *mut file, command: c_uint, argument: c_ulong) -> c_long {
        // SAFETY: The file is open.
        let done = unsafe { Self::state(file) }.ioctl(command, UserPtr::from_addr(argument));
        from_result(|| done.map(|()| 0))
    }
}
