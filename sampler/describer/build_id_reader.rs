// SPDX-License-Identifier: GPL-2.0

//! Reads the build IDs that are not in the page cache, in threads that a session can abandon.
//!
//! A read from a dead server, FUSE daemon or disk may never return. Each file system gets its own
//! thread, which lives while it has requests, so such a read delays only that file system's IDs.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::prelude::*;
use kernel::sync::{Arc, CondVar, CondVarTimeoutResult, Mutex, new_condvar, new_mutex};
use kernel::time::msecs_to_jiffies;

use crate::capture::{PAGE, build_id};
use crate::platform::{Array, array, gfp};
use crate::sys::{board, mapped_file::MappedFile, thread};
use crate::wire::description as wire;

/// The most files that one session keeps waiting for their IDs.
const MAX_REQUESTS: usize = 4096;
/// How long after its submission a request can still delay the end of the stream.
const REQUEST_TIMEOUT_NS: u64 = 3_000_000_000;
/// Blocked threads outlive their sessions, so one file system must not collect them all.
const MAX_THREADS_PER_DEVICE: usize = 4;

/// For each thread of any session, the device number of its file system. Zero marks a free slot.
static THREAD_SLOTS: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

/// One of [`THREAD_SLOTS`], which is freed when this is dropped.
struct ThreadSlot(&'static AtomicU64);

impl ThreadSlot {
    fn claim(device: u64) -> Option<Self> {
        let slots = THREAD_SLOTS.iter();
        let thread_count = slots.filter(|slot| slot.load(Relaxed) == device).count();
        if thread_count >= MAX_THREADS_PER_DEVICE {
            return None;
        }
        let mut slots = THREAD_SLOTS.iter();
        let slot = slots.find(|slot| slot.compare_exchange(0, device, Relaxed, Relaxed).is_ok());
        slot.map(Self)
    }
}

impl Drop for ThreadSlot {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

struct Request {
    file_id: u64,
    size: u64,
    path: KVec<u8>,
    device: u64,
    deadline: u64,
    /// Until a thread takes it.
    file: Option<MappedFile>,
    /// The result, which is empty if the file has no ID or could not be read.
    build_id: Option<KVec<u8>>,
}

impl Request {
    fn is_pending(&self) -> bool {
        self.build_id.is_none()
    }
}

/// A device has a thread exactly when it has a pending request.
#[pin_data]
struct Queue {
    /// The oldest first. No I/O is done under this lock.
    #[pin]
    requests: Mutex<KVVec<Request>>,
    #[pin]
    completed: CondVar,
}

/// One session's requests. Context of its methods: may sleep.
pub(super) struct BuildIdReader(Arc<Queue>);

impl BuildIdReader {
    pub(super) fn new() -> Result<Self> {
        let queue = pin_init!(Queue {
            requests <- new_mutex!(KVVec::new()),
            completed <- new_condvar!(),
        });
        Arc::pin_init(queue, gfp()).map(Self)
    }

    /// Starts reading the build ID of `file`, unless there is a request for it already.
    pub(super) fn submit(&self, description: &wire::File<'_>, file: MappedFile) -> Result {
        let mut requests = self.0.requests.lock();
        if requests.iter().any(|other| other.file_id == description.id) {
            return Ok(());
        }
        if requests.len() >= MAX_REQUESTS {
            return Err(ENOSPC);
        }
        let device = file.get_device();
        let mut path = KVec::new();
        path.extend_from_slice(description.path, gfp())?;
        requests.reserve(1, gfp())?;
        let has_thread = requests
            .iter()
            .any(|other| other.device == device && other.is_pending());
        if !has_thread {
            let worker = Worker {
                _slot: ThreadSlot::claim(device).ok_or(EBUSY)?,
                queue: self.0.clone(),
                device,
                buffer: array(0)?,
            };
            thread::spawn_detached(c"rprof_build_id", worker)?;
        }
        let request = Request {
            file_id: description.id,
            size: description.size,
            path,
            device,
            deadline: board::now().saturating_add(REQUEST_TIMEOUT_NS),
            file: Some(file),
            build_id: None,
        };
        requests.push_within_capacity(request).map_err(|_| ENOMEM)
    }

    /// Waits until the request for `file_id` completes, or until `deadline`. Returns whether it has
    /// found a build ID.
    pub(super) fn wait_for_file(&self, file_id: u64, deadline: u64) -> bool {
        self.wait_until(|request| {
            if request.file_id == file_id {
                deadline
            } else {
                0
            }
        });
        let requests = self.0.requests.lock();
        let request = requests.iter().find(|request| request.file_id == file_id);
        request.is_some_and(|request| request.build_id.as_ref().is_some_and(|id| !id.is_empty()))
    }

    /// Waits until every request has completed or timed out.
    pub(super) fn wait_for_all(&self) {
        self.wait_until(|request| request.deadline);
    }

    /// Waits until each request has completed or is past `get_deadline`, or a signal is pending.
    fn wait_until(&self, get_deadline: impl Fn(&Request) -> u64) {
        let mut requests = self.0.requests.lock();
        loop {
            let pending = requests.iter().filter(|request| request.is_pending());
            let deadline = pending.map(&get_deadline).max().unwrap_or(0);
            let timeout_ms = deadline.saturating_sub(board::now()) / 1_000_000;
            if timeout_ms == 0 {
                return;
            }
            let timeout = msecs_to_jiffies(timeout_ms.try_into().unwrap_or(u32::MAX));
            let result = self
                .0
                .completed
                .wait_interruptible_timeout(&mut requests, timeout);
            if matches!(result, CondVarTimeoutResult::Signal { .. }) {
                return;
            }
        }
    }

    /// Passes `add` each file whose build ID has been found, and removes the completed requests.
    /// One for which `add` returns false stays.
    pub(super) fn drain_completed(&self, mut add: impl FnMut(wire::File<'_>) -> bool) {
        let mut requests = self.0.requests.lock();
        requests.retain(|request| match request.build_id.as_deref() {
            None => true,
            Some([]) => false,
            Some(build_id) => !add(wire::File {
                id: request.file_id,
                size: request.size,
                build_id,
                path: &request.path,
            }),
        });
    }
}

impl Drop for BuildIdReader {
    /// Releases the files that are still queued. A thread that is reading ends after that read.
    fn drop(&mut self) {
        self.0.requests.lock().clear();
    }
}

/// Serves one queue's requests for one file system.
struct Worker {
    queue: Arc<Queue>,
    device: u64,
    buffer: Array<u8, PAGE>,
    _slot: ThreadSlot,
}

impl thread::Job for Worker {
    fn run(mut self) {
        let mut requests = self.queue.requests.lock();
        loop {
            let mut own = requests.iter_mut().filter(|it| it.device == self.device);
            let next = own.find_map(|request| Some((request.file_id, request.file.take()?)));
            let Some((file_id, file)) = next else { return };
            drop(requests);

            let found = find_build_id(&mut *self.buffer, |offset, part| file.read(offset, part));
            let mut build_id = KVec::new();
            // Without memory the file goes without its ID, as after an I/O error.
            let _ = build_id.extend_from_slice(found.unwrap_or_default(), gfp());
            drop(file);

            requests = self.queue.requests.lock();
            if let Some(request) = requests.iter_mut().find(|it| it.file_id == file_id) {
                request.build_id = Some(build_id);
            }
            self.queue.completed.notify_all();
        }
    }
}

/// Returns a file's build ID, which is empty if it has none, or `None` if any `read` fails.
pub(super) fn find_build_id(
    buffer: &mut [u8],
    mut read: impl FnMut(u64, &mut [u8]) -> Option<usize>,
) -> Option<&[u8]> {
    let mut has_failed = false;
    let build_id = build_id::find(buffer, |offset, part| {
        let length = read(offset, part);
        has_failed |= length.is_none();
        length.unwrap_or(0)
    });
    // After a failure, the ID that was found need not be the preferred one.
    (!has_failed).then(|| build_id.unwrap_or_default())
}
