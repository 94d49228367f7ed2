// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Descriptions: the records that say what a sample's numbers stand for.
//!
//! Names and paths are bytes as the board had them, so neither text nor harmless. A later
//! version may add fields at a record's end, and kinds of record.

use super::bytes::{Malformed, Reader, Writer};
use super::records::{Field, records};

/// The longest string in a description. With it, any description fits in a packet.
pub const MAX_STRING: usize = 1024;

/// The values of [`Session::machine`], which are ELF's.
pub mod machine {
    /// x86-64.
    pub const X86_64: u16 = 62;
    /// arm64.
    pub const ARM64: u16 = 183;
}

/// The values of [`Mapping::file`] that no [`File`] describes.
pub mod file {
    /// Memory with no file behind it, such as a JIT's.
    pub const ANONYMOUS: u64 = 0;
    /// The vdso, whose image follows as [`Contents`](super::Contents).
    pub const VDSO: u64 = 1;
    /// The vdso of a 32-bit process.
    pub const VDSO_32: u64 = 2;
    /// The kernel. No mapping names it, but a [`File`](super::File) may give its build ID.
    pub const KERNEL: u64 = 3;
    /// The lowest number that a file can have.
    pub const FIRST: u64 = 16;
}

/// The bits of [`Thread::flags`].
pub mod thread_flag {
    /// A kernel thread or an idle task.
    pub const KERNEL: u8 = 1 << 0;
    /// It runs 32-bit code.
    pub const BITS_32: u8 = 1 << 1;
}

records! {
    /// Any description.
    Description:

    /// The board and the moment that the session started, from which all other times count.
    0xa0 => Session<'a> {
        /// One of [`machine`].
        machine: u16,
        /// The size of a page.
        page_size: u32,
        /// The start by `CLOCK_MONOTONIC`, in nanoseconds.
        monotonic_start: u64,
        /// The start by `CLOCK_REALTIME`, in nanoseconds.
        realtime_start: u64,
        /// The kernel's release, as `uname -r` prints it.
        release: &'a [u8],
        /// The board's name.
        host_name: &'a [u8],
    }

    /// The configuration, when the session starts and whenever its rate changes.
    0xa1 => Settings<'a> {
        /// Since when it holds, in nanoseconds.
        time: u64,
        /// Its `key=value` words. A very long list of CPUs is cut.
        words: &'a [u8],
    }

    /// A CPU that has a stream in this session.
    0xa2 => Cpu {
        /// Its number.
        cpu: u16,
    }

    /// What was running when a CPU took some samples. Any change to it gets a new `id`.
    0xa3 => Thread<'a> {
        /// The CPU on which `id` and `space` mean something.
        cpu: u16,
        /// The number that samples name it by. Never zero, and never reused.
        id: u64,
        /// The process's id in the initial namespace.
        pid: u32,
        /// The thread's id in the initial namespace.
        tid: u32,
        /// The process's id in its own namespace.
        inner_pid: u32,
        /// When the process started, in `CLOCK_MONOTONIC` nanoseconds: tells apart two of one pid.
        process_start: u64,
        /// The generation of its address space; zero if it has none.
        space: u64,
        /// The generation of the kernel's modules.
        kernel_generation: u32,
        /// See [`thread_flag`].
        flags: u8,
        /// The thread's name.
        name: &'a [u8],
        /// The name of the process's first thread.
        process_name: &'a [u8],
    }

    /// Code in one generation of an address space. A generation's mappings never overlap.
    0xa4 => Mapping {
        /// The CPU on which `space` means something.
        cpu: u16,
        /// The generation.
        space: u64,
        /// The first address.
        start: u64,
        /// The number of bytes.
        length: u64,
        /// Where `start` is in the file.
        offset: u64,
        /// A [`File::id`], or one of [`file`].
        file: u64,
    }

    /// A file that is mapped as code.
    0xa5 => File<'a> {
        /// Stands for one version of one inode.
        id: u64,
        /// Its size in bytes.
        size: u64,
        /// Its GNU build ID; empty if it has none or could not be read.
        build_id: &'a [u8],
        /// Its path as `/proc/PID/maps` prints it, ` (deleted)` included. A long one loses its start.
        path: &'a [u8],
    }

    /// A kernel function that was hit.
    0xa6 => Symbol<'a> {
        /// The one [`Thread::kernel_generation`] that it holds for; zero if it holds for all.
        generation: u32,
        /// The first address.
        start: u64,
        /// The number of bytes.
        length: u64,
        /// The function's name.
        name: &'a [u8],
        /// The module's name; empty in the kernel proper.
        module: &'a [u8],
    }

    /// A piece of a file that only the board has.
    0xa7 => Contents<'a> {
        /// As [`Mapping::file`].
        file: u64,
        /// Where the piece is in the file.
        offset: u64,
        /// The piece. Pieces that are all zero are not sent.
        bytes: &'a [u8],
    }

    /// The name of a counter, whose readings are in the CPUs' streams.
    0xa8 => Counter<'a> {
        /// Never zero, and never reused while the module is loaded.
        id: u32,
        /// Its name.
        name: &'a [u8],
    }

    /// The flight recorder has started to describe everything afresh.
    0xa9 => Restart {
        /// Samples from this time on, in nanoseconds, need no description that came before.
        time: u64,
    }
}
