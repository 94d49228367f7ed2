// SPDX-License-Identifier: GPL-2.0

//! A misc device that only root can open.

use kernel::bindings::{self, file, inode, miscdevice};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::{container_of, types::Opaque};

use super::file::{Home, Operations, Table};

struct Inner<C> {
    device: Opaque<miscdevice>,
    context: C,
}

/// Goes away when it is dropped, which may sleep.
///
/// # Invariants
///
/// The device is registered.
pub(crate) struct Device<C>(Pin<KBox<Inner<C>>>);

// SAFETY: Any thread may deregister a device.
unsafe impl<C: Send> Send for Device<C> {}
// SAFETY: Nothing can be done through a shared reference.
unsafe impl<C> Sync for Device<C> {}

impl<C> Home<C> for Device<C> {
    unsafe fn context<'a>(_inode: *mut inode, file: *mut file) -> &'a C {
        // SAFETY: `misc_open` puts the device in `private_data`, and calls `open` under the lock
        // that deregistering takes.
        unsafe {
            let device = Opaque::cast_from((*file).private_data.cast::<miscdevice>());
            &(*container_of!(device, Inner<C>, device)).context
        }
    }
}

impl<C> Device<C> {
    /// Registers `/dev/<name>`. Context: may sleep.
    pub(crate) fn new<T: Operations<Context = C>>(name: &'static CStr, context: C) -> Result<Self> {
        let device = Opaque::new(miscdevice {
            minor: bindings::MISC_DYNAMIC_MINOR as c_int,
            name: name.as_char_ptr(),
            fops: const { &Table::<T, Self>::OPERATIONS },
            mode: 0o600,
            ..pin_init::zeroed()
        });
        let inner = KBox::pin(Inner { device, context }, GFP_KERNEL)?;
        // SAFETY: The device is pinned, what it points to is static, and `drop` deregisters it.
        to_result(unsafe { bindings::misc_register(inner.device.get()) })?;
        // INVARIANT: Registered just above.
        Ok(Self(inner))
    }
}

impl<C> Drop for Device<C> {
    fn drop(&mut self) {
        // SAFETY: The device is registered, by the invariant.
        unsafe { bindings::misc_deregister(self.0.device.get()) };
    }
}
