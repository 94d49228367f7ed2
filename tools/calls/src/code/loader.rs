// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the dynamic loader knows of a loaded object, through its async-signal-safe interface.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::{mem, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr};

/// The start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    load_bias: usize,
    name: *const c_char,
}

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    map_start: *const Elf64_Ehdr,
    map_end: *const c_void,
    link_map: *const LinkMap,
    eh_frame: *const c_void,
    reserved: [u64; 7],
}

fn find_object(address: usize) -> Option<FoundObject> {
    unsafe extern "C" {
        fn _dl_find_object(address: usize, result: *mut FoundObject) -> c_int;
    }
    // SAFETY: Zeros are valid, and the call only fills `result`.
    unsafe {
        let mut result = mem::zeroed();
        (_dl_find_object(address, &mut result) == 0).then_some(result)
    }
}

/// Whether `address` lies in any loaded object.
pub(crate) fn is_loaded(address: usize) -> bool {
    find_object(address).is_some()
}

pub(super) struct LoadedObject {
    /// Empty for an executable that `/proc/self/exe` names.
    pub(super) name: &'static [u8],
    load_bias: usize,
    program_headers: &'static [Elf64_Phdr],
}

impl LoadedObject {
    /// Returns the object that holds `address`.
    ///
    /// # Safety
    ///
    /// The object stays loaded while the result is in use.
    pub(super) unsafe fn find(address: usize) -> Option<Self> {
        let found = find_object(address)?;
        // SAFETY: The loader's pointers are valid while the object is loaded. It maps a library
        // contiguously from its ELF header on, and the auxiliary vector describes the executable.
        unsafe {
            let link_map = found.link_map.as_ref()?;
            let mut name = CStr::from_ptr(link_map.name).to_bytes();
            let program_headers: &[Elf64_Phdr];
            if name.is_empty() {
                let start = libc::getauxval(libc::AT_PHDR) as *const _;
                let count = libc::getauxval(libc::AT_PHNUM) as usize;
                program_headers = slice::from_raw_parts(start, count);
                // After `ld.so PROGRAM`, `/proc/self/exe` names the loader.
                let is_dynamic =
                    (program_headers.iter()).any(|header| header.p_type == libc::PT_INTERP);
                if is_dynamic && libc::getauxval(libc::AT_BASE) == 0 {
                    name = CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as _).to_bytes();
                }
            } else {
                let header = &*found.map_start;
                let offset = header.e_phoff as usize;
                let count = usize::from(header.e_phnum);
                // A tool such as patchelf may have moved them beyond the first page.
                let is_mapped = offset + count * size_of::<Elf64_Phdr>() <= 4096;
                if !header.e_ident.starts_with(b"\x7fELF") || !is_mapped {
                    return None;
                }
                let start = found.map_start.byte_add(offset).cast();
                program_headers = slice::from_raw_parts(start, count);
            }
            Some(Self {
                name,
                load_bias: link_map.load_bias,
                program_headers,
            })
        }
    }

    /// Returns the addresses and the file offset of the segment that holds `address`.
    pub(super) fn find_segment(&self, address: usize) -> Option<(Range<usize>, u64)> {
        (self.iter_segments()).find(|(range, _)| range.contains(&address))
    }

    pub(super) fn get_loaded_size(&self) -> u64 {
        let sizes = self.iter_segments().map(|(range, _)| range.len() as u64);
        sizes.sum()
    }

    /// Fills `buffer` from `file_offset` on, as far as that is loaded. Returns the byte count.
    pub(super) fn read_at(&self, file_offset: u64, buffer: &mut [u8]) -> usize {
        let bytes = self.iter_segments().find_map(|(range, segment_offset)| {
            let offset = file_offset.checked_sub(segment_offset)? as usize;
            let length = range
                .len()
                .checked_sub(offset)
                .filter(|&length| length > 0)?;
            // SAFETY: The range is a part of a loaded segment.
            Some(unsafe { slice::from_raw_parts((range.start + offset) as *const u8, length) })
        });
        let bytes = bytes.unwrap_or_default();
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        length
    }

    /// Iterates over the addresses and the file offset of each segment's file-backed part.
    fn iter_segments(&self) -> impl Iterator<Item = (Range<usize>, u64)> {
        let headers = self.program_headers.iter();
        let segments = headers.filter(|header| header.p_type == libc::PT_LOAD);
        segments.map(|header| {
            let start = self.load_bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_filesz as usize, header.p_offset)
        })
    }
}
