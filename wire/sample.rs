// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a CPU's packets tell: samples, and what goes with them.

mod coding;

pub use coding::*;

/// What a CPU was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Mode {
    /// Running a program's own code.
    User = 0,
    /// Running the kernel for a thread.
    Kernel = 1,
    /// Serving a software interrupt, whichever thread lent its time.
    Softirq = 2,
    /// Nothing.
    Idle = 3,
}

impl Mode {
    /// The mode in the low two bits of `bits`.
    #[inline(always)]
    pub fn from_bits(bits: u8) -> Self {
        match bits & 3 {
            0 => Self::User,
            1 => Self::Kernel,
            2 => Self::Softirq,
            _ => Self::Idle,
        }
    }
}

/// What a sample's stack holds, after the kernel's frames if it is not a user sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Shape {
    /// The sample has no stack.
    Absent = 0,
    /// Nothing more: no user code lies beneath.
    Kernel = 1,
    /// A chain of user frames.
    Chain = 2,
    /// Words of the user stack.
    Words = 3,
}

/// A sample without its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// Since the session started, in the packet's units.
    pub time: u64,
    /// A [`Thread::id`](super::description::Thread::id); zero if it could not be described.
    pub thread: u64,
    /// What the CPU was doing.
    pub mode: Mode,
    /// The interrupted instruction.
    pub pc: u64,
}

/// What a sample stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Worth {
    /// The place of its event among the session's.
    pub event: u8,
    /// How many ticks, or full counts of the event.
    pub weight: u64,
}

impl Worth {
    /// One tick of the first event, which is what each packet starts with.
    pub const ONE: Self = Self {
        event: 0,
        weight: 1,
    };
}

impl Default for Worth {
    fn default() -> Self {
        Self::ONE
    }
}

/// The value of a counter at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Since the session started.
    pub time: u64,
    /// A [`Counter::id`](super::description::Counter::id).
    pub counter: u32,
    /// Its value.
    pub value: i64,
}
