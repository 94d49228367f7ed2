// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds out which object file an address is in, with no lock and no system call.
//!
//! In a recording each file has a range of addresses to itself, wherever and however often it was
//! loaded.

mod loader;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use self::loader::LoadedObject;
pub(crate) use self::loader::is_loaded;
use crate::build_id;
use crate::shared::{Link, ListNode, Shareable, get_header};
use crate::wire::description::{MAX_STRING, file};

/// A file's range has two to this power addresses.
pub(crate) const RANGE_BITS: u32 = 32;
/// The address of code that is in no known file.
const UNKNOWN_ADDRESS: u64 = 1;

/// Segments beyond the capacity are looked up again for each new edge.
static SEGMENT_CACHE: [CachedSegment; 1024] = [const { CachedSegment::new() }; 1024];
static CACHED_SEGMENT_COUNT: AtomicUsize = AtomicUsize::new(0);

/// A byte string of at most `N` bytes.
#[repr(C)]
pub(crate) struct InlineBytes<const N: usize> {
    length: usize,
    bytes: [u8; N],
}

impl<const N: usize> InlineBytes<N> {
    /// Copies the last `N` bytes of `source`.
    pub(crate) fn new(source: &[u8]) -> Self {
        let length = source.len().min(N);
        let mut bytes = [0; N];
        bytes[..length].copy_from_slice(&source[source.len() - length..]);
        Self { length, bytes }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }
}

/// A file in which a function was called, by any of the processes that share the memory.
#[repr(C)]
pub(crate) struct ObjectFile {
    next: Link<Self>,
    pub(crate) id: u64,
    /// The sum of its segments' sizes, which distinguishes versions that have no build ID.
    loaded_size: u64,
    pub(crate) build_id: InlineBytes<{ build_id::MAX_LENGTH }>,
    /// As the dynamic loader has it: it may be relative, and is empty for the executable.
    pub(crate) name: InlineBytes<MAX_STRING>,
}

// SAFETY: It has only an atomic and constant integers.
unsafe impl Shareable for ObjectFile {}

impl ListNode for ObjectFile {
    fn get_next(&self) -> &Link<Self> {
        &self.next
    }
}

/// A segment of this process. Only `is_valid` changes after it has first been set.
struct CachedSegment {
    is_valid: AtomicBool,
    start: AtomicUsize,
    size: AtomicUsize,
    /// The address of `start` in the recording.
    recorded_start: AtomicU64,
}

impl CachedSegment {
    const fn new() -> Self {
        Self {
            is_valid: AtomicBool::new(false),
            start: AtomicUsize::new(0),
            size: AtomicUsize::new(0),
            recorded_start: AtomicU64::new(0),
        }
    }

    fn translate(&self, address: usize) -> Option<u64> {
        self.is_valid.load(Acquire).then_some(())?;
        let offset = address.wrapping_sub(self.start.load(Relaxed));
        (offset < self.size.load(Relaxed))
            .then(|| self.recorded_start.load(Relaxed) + offset as u64)
    }
}

fn iter_cached_segments() -> impl Iterator<Item = &'static CachedSegment> {
    SEGMENT_CACHE
        .iter()
        .take(CACHED_SEGMENT_COUNT.load(Relaxed))
}

/// Returns the recording's address for code at `address`, which is on the calling thread's stack.
pub(crate) fn locate(address: usize) -> u64 {
    let cached = iter_cached_segments().find_map(|segment| segment.translate(address));
    (cached.or_else(|| locate_uncached(address))).unwrap_or(UNKNOWN_ADDRESS)
}

/// Invalidates the cached segments that have been unloaded. Returns whether any may have been.
pub(crate) fn invalidate_unloaded_segments() -> bool {
    let mut has_unloaded = CACHED_SEGMENT_COUNT.load(Relaxed) > SEGMENT_CACHE.len();
    for segment in iter_cached_segments() {
        if segment.is_valid.load(Acquire) && !is_loaded(segment.start.load(Relaxed)) {
            segment.is_valid.store(false, Relaxed);
            has_unloaded = true;
        }
    }
    has_unloaded
}

#[inline(never)]
fn locate_uncached(address: usize) -> Option<u64> {
    // SAFETY: Code that is on the stack stays loaded.
    let object = unsafe { LoadedObject::find(address) }?;
    let (range, file_offset) = object.find_segment(address)?;
    let recorded_start = (intern_object_file(&object)?.id << RANGE_BITS) + file_offset;
    let is_same = |segment: &&CachedSegment| {
        segment.recorded_start.load(Acquire) == recorded_start
            && segment.start.load(Relaxed) == range.start
    };
    let segment = iter_cached_segments().find(is_same);
    let add_segment = || SEGMENT_CACHE.get(CACHED_SEGMENT_COUNT.fetch_add(1, Relaxed));
    if let Some(segment) = segment.or_else(add_segment) {
        segment.start.store(range.start, Relaxed);
        segment.size.store(range.len(), Relaxed);
        segment.recorded_start.store(recorded_start, Release);
        segment.is_valid.store(true, Release);
    }
    Some(recorded_start + (address - range.start) as u64)
}

fn intern_object_file(object: &LoadedObject) -> Option<&'static ObjectFile> {
    let header = get_header();
    let mut notes = [0; 1024];
    // It is read from memory, since the file may have been replaced.
    let build_id = build_id::find(&mut notes, |offset, buffer| object.read_at(offset, buffer));
    let build_id = build_id.unwrap_or_default();
    let name = &object.name[object.name.len().saturating_sub(MAX_STRING)..];
    let loaded_size = object.get_loaded_size();
    let existing = header.object_files.iter().find(|file| {
        file.loaded_size == loaded_size
            && file.build_id.as_bytes() == build_id
            && file.name.as_bytes() == name
    });
    existing.or_else(|| {
        let file = &*header.arena.store(ObjectFile {
            next: Link::default(),
            id: file::FIRST + header.object_file_count.fetch_add(1, Relaxed),
            loaded_size,
            build_id: InlineBytes::new(build_id),
            name: InlineBytes::new(name),
        })?;
        header.object_files.push(file);
        Some(file)
    })
}
