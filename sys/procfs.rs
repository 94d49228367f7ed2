// SPDX-License-Identifier: GPL-2.0

//! A folder in `/proc` whose files all start from one context.

use core::ptr::{NonNull, null_mut};

use kernel::bindings::{self, file, inode};
use kernel::prelude::*;

use super::file::{Home, Operations, Table};
use super::shim;

/// Whether the kernel's own profiler, which `profile=` turns on, has `/proc/profile`.
pub(crate) fn profile_is_taken() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { shim::rp_proc_profile_is_taken() }
}

/// Goes away, with its files, when it is dropped. Context of its methods: may sleep.
///
/// # Invariants
///
/// `entry` is a folder in `/proc`. The data of each file in it points to `context`, and its
/// operations are one of `tables`, which come from `kmalloc`.
pub(crate) struct Folder<C> {
    entry: NonNull<c_void>,
    tables: KVec<*mut c_void>,
    context: KBox<C>,
}

// SAFETY: Any thread may remove proc files and free their tables.
unsafe impl<C: Send> Send for Folder<C> {}
// SAFETY: Nothing can be done through a shared reference.
unsafe impl<C> Sync for Folder<C> {}

impl<C> Home<C> for Folder<C> {
    unsafe fn context<'a>(inode: *mut inode, _file: *mut file) -> &'a C {
        // SAFETY: The data is a context by the invariant, and removing a file waits for `open`.
        unsafe { &*shim::rp_proc_data(inode).cast() }
    }
}

impl<C> Folder<C> {
    /// Makes an empty folder.
    pub(crate) fn new(name: &CStr, context: C) -> Result<Self> {
        let context = KBox::new(context, GFP_KERNEL)?;
        // SAFETY: The name is a string, which is copied.
        let entry = unsafe { shim::proc_mkdir(name.as_char_ptr(), null_mut()) };
        // INVARIANT: Made just above, with no files.
        Ok(Self {
            entry: NonNull::new(entry).ok_or(EEXIST)?,
            tables: KVec::new(),
            context,
        })
    }

    /// Adds a file.
    pub(crate) fn add<T: Operations<Context = C>>(&mut self, name: &CStr, mode: u16) -> Result {
        self.tables.push(null_mut(), GFP_KERNEL)?;
        let table = self.tables.last_mut().ok_or(ENOMEM)?;
        let (name, parent) = (name.as_char_ptr(), self.entry.as_ptr());
        let (operations, data) = (&Table::<T, Self>::OPERATIONS, &raw const *self.context);
        // SAFETY: The parent is valid, and `drop` removes the file before its table and data.
        let entry = unsafe {
            shim::rp_proc_create(
                name,
                mode,
                parent,
                operations,
                data.cast_mut().cast(),
                table,
            )
        };
        NonNull::new(entry).map(drop).ok_or(ENOMEM)
    }
}

impl<C> Drop for Folder<C> {
    fn drop(&mut self) {
        // SAFETY: The folder exists, by the invariant.
        unsafe { shim::proc_remove(self.entry.as_ptr()) };
        for &table in self.tables.iter() {
            // SAFETY: It is null or from `kmalloc`, and the file that used it is gone.
            unsafe { bindings::kfree(table) };
        }
    }
}
