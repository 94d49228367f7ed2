// SPDX-License-Identifier: GPL-2.0

//! The declarations of `shim/shim.h`, and of the few kernel functions that have no bindings.

// Kernel structures are passed only by pointer, and some hold empty ones.
#![allow(improper_ctypes)]

pub(super) mod module_symbols;
pub(super) mod perf;
pub(super) mod user_memory;

use kernel::bindings::{file, file_operations, inode, irq_work, pt_regs};
use kernel::bindings::{notifier_block, page, wait_queue_head, work_struct};
use kernel::prelude::*;

/// What tells one thread, running one program under one name, from any other.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Identity {
    pub(crate) start_time: u64,
    pub(crate) exec_id: u64,
    /// Stands for the address space; zero for a thread that runs no user code.
    pub(crate) mm: u64,
    pub(crate) name: [u64; 2],
    pub(crate) tid: u32,
    pub(crate) pid: u32,
}
static_assert!(size_of::<Identity>() == 48);

#[repr(C)]
pub(super) struct Interrupted {
    pub(super) thread: Identity,
    pub(super) regs: *mut pt_regs,
    pub(super) pc: u64,
    pub(super) mm_sequence: u32,
    pub(super) mode: u32,
}
static_assert!(size_of::<Interrupted>() == 72);

/// The process that a thread belongs to.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Process {
    pub(crate) start_time: u64,
    pub(crate) name: [u64; 2],
    /// Its id in its own namespace.
    pub(crate) inner_pid: u32,
    pub(crate) is_32_bit: u32,
}
static_assert!(size_of::<Process>() == 32);

/// A thread's registers in user mode.
#[repr(C)]
pub(crate) struct UserRegs {
    pub(crate) pc: u64,
    pub(crate) sp: u64,
    pub(crate) fp: u64,
    pub(crate) lr: u64,
    /// The register in which Go keeps the current goroutine.
    pub(crate) goroutine: u64,
    pub(crate) is_32_bit: u64,
}
static_assert!(size_of::<UserRegs>() == 48);

/// What takes the authentication code out of a pointer.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct PointerMasks {
    /// The bits of a user pointer to keep.
    pub(crate) user: u64,
    /// The bits of a kernel pointer to set.
    pub(crate) kernel: u64,
}
static_assert!(size_of::<PointerMasks>() == 16);

#[repr(C)]
pub(super) struct Inode {
    pub(super) device: u64,
    pub(super) number: u64,
    pub(super) generation: u64,
    pub(super) changed: u64,
    pub(super) modified: u64,
    pub(super) size: u64,
    pub(super) is_regular: u64,
}
static_assert!(size_of::<Inode>() == 56);

/// The interrupted kernel code's registers, and where its stacks lie.
#[repr(C)]
pub(crate) struct KernelRegs {
    pub(crate) sp: u64,
    pub(crate) fp: u64,
    pub(crate) lr: u64,
    pub(super) task_stack: u64,
    pub(super) irq_stack: u64,
    pub(super) stack_size: u64,
    /// Where the thread's kernel stack ends in the user's registers.
    pub(crate) user_regs: u64,
}
static_assert!(size_of::<KernelRegs>() == 56);

/// A frame that the kernel's own unwinder found.
#[cfg(CONFIG_X86_64)]
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct KernelStep {
    pub(crate) pc: u64,
    pub(crate) sp: u64,
    pub(crate) fp: u64,
    /// The word above the one that the frame pointer points to, if that is on a stack.
    pub(crate) beside_fp: u64,
    /// Not zero if `pc` is where the frame was interrupted, rather than a return address.
    pub(crate) interrupted: u64,
}
#[cfg(CONFIG_X86_64)]
static_assert!(size_of::<KernelStep>() == 40);

/// A zone of memory. Places are page frame numbers.
#[repr(C)]
pub(crate) struct Zone {
    pub(super) name: *const c_char,
    pub(crate) start: u64,
    pub(crate) pages: u64,
    pub(crate) node: u32,
    pub(super) orders: u32,
    /// The pages in its largest free block, leaving out those kept for CMA or for emergencies.
    pub(crate) largest_block: u64,
    pub(super) free_blocks: [u64; 16],
}
static_assert!(size_of::<Zone>() == 168);

/// The mark that the kernel has put on a page, where that matters.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
#[expect(dead_code)] // Only the shim makes them.
pub(crate) enum PageType {
    Untyped,
    Buddy,
    Offline,
    Table,
    Hugetlb,
    Slab,
    LargeKmalloc,
}

/// What a page's `struct page` said. Its fields need not have been true at one moment.
#[repr(C)]
pub(crate) struct Page {
    /// The address of its cache, if it is a slab.
    pub(crate) cache: u64,
    pub(crate) kind: PageType,
    /// Of the free block or compound page that it starts. It may be nonsense.
    pub(crate) order: u8,
    pub(crate) is_reserved: bool,
    pub(crate) is_swap_backed: bool,
    pub(crate) is_tail: bool,
    pub(crate) is_used: bool,
    pub(crate) is_anonymous: bool,
    pub(crate) has_mapping: bool,
}
static_assert!(size_of::<Page>() == 16);

extern "C" {
    pub(super) fn rp_zone_limit() -> u32;
    pub(super) fn rp_zone(index: u32, out: *mut Zone) -> bool;
    pub(super) fn rp_total_pages() -> u64;
    pub(super) fn rp_page_is_cma(pfn: u64) -> bool;
    pub(super) fn rp_online_page(pfn: u64) -> *mut page;
    pub(super) fn rp_page(first: *mut page, index: u64, out: *mut Page);
    pub(super) fn rp_known_cache() -> *const c_void;
    pub(super) fn rp_memory_notifier_register(block: *mut notifier_block) -> c_int;
    pub(super) fn rp_memory_notifier_unregister(block: *mut notifier_block);
    pub(super) fn rp_cond_resched();

    pub(super) fn rp_interrupted(out: *mut Interrupted) -> bool;
    pub(super) fn rp_stopped(regs: *mut pt_regs, out: *mut Interrupted);
    pub(super) fn rp_registers_digest(regs: *mut pt_regs) -> u64;
    pub(super) fn rp_resuming_regs() -> *mut pt_regs;
    pub(super) fn rp_pointer_masks(out: *mut PointerMasks);
    pub(super) fn rp_process(out: *mut Process);
    pub(super) fn rp_user_regs(regs: *mut pt_regs, out: *mut UserRegs) -> bool;
    pub(super) fn rp_inode(file: *mut file, out: *mut Inode);
    pub(super) fn rp_kernel_regs(regs: *mut pt_regs, out: *mut KernelRegs);
    #[cfg(CONFIG_X86_64)]
    pub(super) fn rp_kernel_steps(
        regs: *mut pt_regs,
        start: Option<&KernelStep>,
        out: *mut KernelStep,
        room: usize,
        ended: &mut bool,
    ) -> usize;

    pub(super) fn rp_proc_profile_is_taken() -> bool;
    pub(super) fn rp_proc_create(
        name: *const c_char,
        mode: u16,
        parent: *mut c_void,
        fops: &file_operations,
        data: *mut c_void,
        ops: &mut *mut c_void,
    ) -> *mut c_void;
    pub(super) fn rp_proc_data(inode: *mut inode) -> *mut c_void;
    pub(super) fn rp_queue_init(queue: *mut wait_queue_head);
    pub(super) fn rp_queue_wait(
        queue: *mut wait_queue_head,
        counter: *const u32,
        seen: u32,
    ) -> c_int;
    pub(super) fn rp_queue_wake(queue: *mut wait_queue_head);
    pub(super) fn rp_queue_detach_pollers(queue: *mut wait_queue_head);
    pub(super) fn rp_irq_work_init(work: *mut irq_work, run: unsafe extern "C" fn(*mut irq_work));
    pub(super) fn rp_irq_work_sync(work: *mut irq_work);
    pub(super) fn rp_has_panicked() -> bool;
    pub(super) fn rp_has_crc32c_instruction() -> bool;
    pub(super) fn rp_work_init(work: *mut work_struct, run: unsafe extern "C" fn(*mut work_struct));
    pub(super) fn rp_work_queue(work: *mut work_struct);
    pub(super) fn rp_cpu_present(cpu: c_uint) -> bool;
    pub(super) fn rp_cpu_active(cpu: c_uint) -> bool;
    pub(super) fn rp_migrate_disable();
    pub(super) fn rp_migrate_enable();
    pub(super) fn rp_file_path(file: *mut file, buffer: *mut u8, size: c_int) -> *const c_char;
    pub(super) fn rp_file_read_cached(
        file: *mut file,
        offset: u64,
        to: *mut c_void,
        size: usize,
    ) -> bool;
    pub(super) fn rp_file_read(
        file: *mut file,
        to: *mut c_void,
        size: usize,
        position: &mut i64,
    ) -> isize;
    pub(super) fn rp_file_put(file: *mut file);
    pub(super) fn rp_thread_run(
        run: unsafe extern "C" fn(*mut c_void) -> c_int,
        data: *mut c_void,
        name: *const c_char,
    ) -> c_int;
    pub(super) fn rp_find_process(pid: u32) -> u32;
    pub(super) fn rp_pid_limit() -> u32;
    pub(super) fn rp_for_each_process(
        visit: unsafe extern "C" fn(*mut c_void, u32, u32),
        data: *mut c_void,
    );
    pub(super) fn rp_fork_observers_lock();
    pub(super) fn rp_fork_observers_unlock();
    pub(super) fn rp_probes_synchronize();
    pub(super) fn rp_release() -> *const c_char;
    pub(super) fn rp_host_name() -> *const c_char;

    pub(super) fn crc32c(crc: u32, bytes: *const c_void, length: usize) -> u32;
    pub(super) fn proc_mkdir(name: *const c_char, parent: *mut c_void) -> *mut c_void;
    pub(super) fn proc_remove(entry: *mut c_void);
}

/// Returns what `fill` writes through the pointer that it is given.
///
/// # Safety
///
/// `fill` must initialise the whole `T`.
#[inline(always)]
pub(super) unsafe fn filled<T>(fill: impl FnOnce(*mut T)) -> T {
    let mut value = core::mem::MaybeUninit::uninit();
    fill(value.as_mut_ptr());
    // SAFETY: `fill` initialised it, by this function's contract.
    unsafe { value.assume_init() }
}
