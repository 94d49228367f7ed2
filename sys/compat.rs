// SPDX-License-Identifier: GPL-2.0

//! What the `kernel` crate spells differently in the series that the module builds for, 7.2 and 7.3.

use core::{borrow::Borrow, mem::transmute};

use kernel::module_param::ModuleParamAccess;
use kernel::prelude::*;
use kernel::time::hrtimer::HrTimerRestart;
use kernel::{bindings, types::Opaque};

/// No data available.
pub(crate) const ENODATA: Error = error(bindings::ENODATA);
/// Operation not supported.
pub(crate) const EOPNOTSUPP: Error = error(bindings::EOPNOTSUPP);

const fn error(number: u32) -> Error {
    assert!(number != 0 && number <= bindings::MAX_ERRNO);
    // SAFETY: An `Error` is a wrapper of a negated error number, which this is by the assertion.
    unsafe { transmute::<i32, Error>(-(number as i32)) }
}

/// C's `enum hrtimer_restart`. kCFI hashes a `repr(C)` type by its name, which must therefore be
/// C's. The binding in 7.2 is a plain integer, and a callback that returns it fails the check.
#[repr(C)]
#[allow(non_camel_case_types)]
pub(super) enum hrtimer_restart {
    Restart = HrTimerRestart::Restart as isize,
}

type HrTimerCallback<R> = unsafe extern "C" fn(*mut bindings::hrtimer) -> R;

/// Converts `callback` to the pointer type of the bindings. The function keeps its kCFI hash.
pub(super) fn cast_hrtimer_callback(
    callback: HrTimerCallback<hrtimer_restart>,
) -> HrTimerCallback<bindings::hrtimer_restart> {
    // SAFETY: Both return types have the ABI of C's `enum hrtimer_restart`.
    unsafe { transmute(callback) }
}

/// C's `THIS_MODULE`.
pub(super) const fn this_module() -> *mut bindings::module {
    #[allow(improper_ctypes)] // Only its address is taken.
    extern "C" {
        static __this_module: Opaque<bindings::module>;
    }
    Opaque::cast_into(&raw const __this_module)
}

/// The value of one of the module's parameters.
pub(crate) fn parameter<T: Copy>(parameter: &ModuleParamAccess<T>) -> T {
    *Borrow::<T>::borrow(&parameter.value())
}

/// An argument that C declares as `int` in one series and as `bool` in the next.
pub(super) fn flag<T: From<bool>>(value: bool) -> T {
    value.into()
}
