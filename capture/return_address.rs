// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tells from the instructions around a code address whether it can be a return address.
//!
//! A number in a program's data may lie in the range of its code by chance, above all in a program
//! that is linked at a low address. Few such numbers also follow a call.

pub mod arm64;
pub mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use arm64 as native;
#[cfg(target_arch = "x86_64")]
pub use x86_64 as native;

/// The bytes before an address, which hold any call that returns to it.
pub type Preceding = [u8; 8];
/// The bytes from an address on.
pub type Following = [u8; 12];

/// What a word of a stack points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum WordKind {
    /// The end of a call, or the code that returns from a signal handler.
    ReturnAddress = 0,
    /// The code that a coroutine's first function returns to. Its stack ends there.
    CoroutineExit = 1,
    /// Other code, such as a function's start or a constant.
    OtherCode = 2,
    /// No code.
    Data = 3,
}

impl WordKind {
    /// Whether a function can return there.
    #[inline(always)]
    pub fn is_return_address(self) -> bool {
        matches!(self, Self::ReturnAddress | Self::CoroutineExit)
    }
}
