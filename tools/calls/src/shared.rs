// SPDX-License-Identifier: MIT OR Apache-2.0

//! The memory that a program and all its forks share with their collector.
//!
//! It is one memfd, mapped at the same address in every process. The mapping is longer than the
//! file, and the collector extends the file ahead of demand. So an allocation needs no system call,
//! and `mlockall` commits only what the file holds.
//!
//! The collector may be more privileged than the program, so it follows only validated pointers:
//! see [`Link::get`].

pub(crate) mod arena;
pub(crate) mod pool;
pub(crate) mod registry;
pub(crate) mod request;

use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use core::{iter, slice};

use rustix::fd::OwnedFd;
use rustix::fs::{self, FlockOperation, MemfdFlags};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use self::arena::Arena;
use self::pool::Pool;
use self::registry::Slot;
use crate::code::ObjectFile;

static BASE: AtomicPtr<Header> = AtomicPtr::new(ptr::null_mut());
static LENGTH: AtomicUsize = AtomicUsize::new(0);

/// A type that may be stored in shared memory.
///
/// # Safety
///
/// Every bit pattern is a valid value, and fields that change after publication are atomic.
pub(crate) unsafe trait Shareable: 'static {}

/// The start of the shared memory. Its initial value is all zeros.
#[repr(C)]
pub(crate) struct Header {
    pub(crate) pool: Pool,
    /// Holds slots and object files, which are never freed.
    pub(crate) arena: Arena,
    pub(crate) slots: Link<Slot>,
    pub(crate) object_files: Link<ObjectFile>,
    pub(crate) object_file_count: AtomicU64,
    pub(crate) process_count: AtomicU64,
    /// A robust futex that the collector owns, so the kernel sets `FUTEX_OWNER_DIED` when it ends.
    pub(crate) collector_futex: AtomicU32,
    /// The futex on which the collector sleeps between polls.
    pub(crate) wakeup_futex: AtomicU32,
    /// `CLOCK_BOOTTIME` at the collector's last poll, in nanoseconds.
    pub(crate) poll_time: AtomicU64,
}

/// Creates and maps the shared memory, with at most `max_length` bytes of address space.
///
/// The mapping holds an `flock`, which is released when the last process has ended or called `exec`.
pub(crate) fn create(max_length: usize) -> Result<OwnedFd, Errno> {
    let get_limit = |resource| getrlimit(resource).current.unwrap_or(u64::MAX) as usize;
    // Exceeding RLIMIT_FSIZE raises SIGXFSZ, also for a memfd.
    let length = max_length
        .min(get_limit(Resource::As) / 8)
        .min(get_limit(Resource::Fsize));
    if length < 4 * pool::MIN_CHUNK_SIZE {
        return Err(Errno::FBIG);
    }
    let file = fs::memfd_create(c"rprof-calls", MemfdFlags::CLOEXEC)?;
    let file_size = length.min(pool::HEADROOM);
    fs::ftruncate(&file, file_size as u64)?;
    fs::flock(&file, FlockOperation::LockShared)?;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: The kernel chooses the address, and the advice changes no contents.
    unsafe {
        let base = mm::mmap(ptr::null_mut(), length, access, MapFlags::SHARED, &file, 0)?;
        _ = mm::madvise(base, length, Advice::LinuxDontDump);
        BASE.store(base.cast(), Relaxed);
    }
    LENGTH.store(length, Relaxed);
    get_header().pool.initialize(file_size, length);
    Ok(file)
}

/// Maps the same memory from `file` instead, so that this process does not hold the `flock`.
pub(crate) fn remap(file: &OwnedFd) -> Result<(), Errno> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    let flags = MapFlags::SHARED | MapFlags::FIXED;
    let base = BASE.load(Relaxed).cast();
    // SAFETY: The new mapping has the same address, length and contents as the old one.
    unsafe { mm::mmap(base, get_length(), access, flags, file, 0) }.map(drop)
}

/// Runs `operation` with the address space beyond the file's end unmapped. If it returns true, the
/// memory stays that small; otherwise the mapping is restored if its addresses are still free.
pub(crate) fn try_without_reservation(operation: impl FnOnce() -> bool) -> bool {
    let pool = &get_header().pool;
    let (base, length) = (BASE.load(Relaxed).cast(), get_length());
    let max_size = pool.get_max_size();
    let new_length = pool.freeze_size().min(length);
    LENGTH.store(new_length, Relaxed);
    // SAFETY: No chunk lies beyond `new_length`, and the mapping does not move.
    let resize = |from, to| unsafe { mm::mremap(base, from, to, MremapFlags::empty()) }.is_ok();
    let is_shrunk = resize(length, new_length);
    let has_succeeded = is_shrunk && operation();
    if !has_succeeded && (!is_shrunk || resize(new_length, length)) {
        LENGTH.store(length, Relaxed);
        pool.set_max_size(max_size);
    }
    has_succeeded
}

/// Returns the header. Panics unless [`create`] has succeeded.
pub(crate) fn get_header() -> &'static Header {
    // SAFETY: The memory is never unmapped, and every bit pattern is a header.
    unsafe { BASE.load(Relaxed).as_ref() }.expect("the shared memory exists")
}

fn get_length() -> usize {
    LENGTH.load(Relaxed)
}

/// Returns the offset of `size` bytes at `start`, if they all lie in the shared memory.
fn get_offset(start: *const u8, size: usize) -> Option<usize> {
    let offset = start.addr().checked_sub(BASE.load(Relaxed).addr())?;
    (offset.checked_add(size)? <= get_length()).then_some(offset)
}

/// Returns `size` bytes at `start`, if they all lie in the shared memory.
fn get_bytes(start: *const u8, size: usize) -> Option<&'static [u8]> {
    // SAFETY: The range is mapped.
    get_offset(start, size).map(|_| unsafe { slice::from_raw_parts(start, size) })
}

/// A nullable pointer from one object in shared memory to another.
#[repr(transparent)]
pub(crate) struct Link<T>(AtomicPtr<T>);

impl<T> Default for Link<T> {
    fn default() -> Self {
        Self(AtomicPtr::default())
    }
}

impl<T: Shareable> Link<T> {
    pub(crate) fn new(target: Option<&T>) -> Self {
        Self(AtomicPtr::new(to_pointer(target)))
    }

    /// Returns the target, unless it is null, misaligned or outside the shared memory.
    pub(crate) fn get(&self) -> Option<&'static T> {
        let target = self.0.load(Acquire);
        get_offset(target.cast(), size_of::<T>()).filter(|_| target.is_aligned())?;
        // SAFETY: The range is mapped and aligned, and every bit pattern is a `T`.
        Some(unsafe { &*target })
    }

    /// Returns the target without validation or ordering: for the hooks, on their own thread's data.
    #[inline(always)]
    pub(crate) fn get_trusted(&self) -> Option<&'static T> {
        // SAFETY: Only references into the shared memory are stored, and a thread's objects are
        // freed only after it has ended.
        unsafe { self.0.load(Relaxed).as_ref() }
    }

    pub(crate) fn set(&self, target: Option<&T>) {
        self.0.store(to_pointer(target), Release);
    }

    /// Stores `target` without ordering.
    #[inline(always)]
    pub(crate) fn set_relaxed(&self, target: &T) {
        self.0.store(to_pointer(Some(target)), Relaxed);
    }

    /// Stores `target` if the link is still `current`, and returns whether it was.
    pub(crate) fn replace(&self, current: Option<&T>, target: &T) -> bool {
        let (current, target) = (to_pointer(current), to_pointer(Some(target)));
        let result = self.0.compare_exchange(current, target, AcqRel, Acquire);
        result.is_ok()
    }
}

fn to_pointer<T>(target: Option<&T>) -> *mut T {
    target.map_or(ptr::null_mut(), |target| ptr::from_ref(target).cast_mut())
}

/// An element of a singly linked list, whose head is a [`Link`].
pub(crate) trait ListNode: Shareable + Sized {
    fn get_next(&self) -> &Link<Self>;
}

impl<T: ListNode> Link<T> {
    /// Prepends `node` to the list. It is lock-free.
    pub(crate) fn push(&self, node: &T) {
        loop {
            let head = self.get_trusted();
            node.get_next().set(head);
            if self.replace(head, node) {
                return;
            }
        }
    }

    /// Iterates over the list. It terminates even if corruption has made a cycle.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        let nodes = iter::successors(self.get(), |node| node.get_next().get());
        nodes.take(get_length() / size_of::<T>())
    }
}
