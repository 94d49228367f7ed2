// SPDX-License-Identifier: GPL-2.0

//! Notes: what a tick has met for the first time, left for the describer.
//!
//! They have a ring of their own, so samples never crowd them out.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::rescue::Rescue;
use super::session::Shared;
use crate::capture::work::{Postponed, WorkMeter, cost};
use crate::capture::{PAGE, mix, place};
use crate::platform::{Array, array};
use crate::sys::interrupt::{Identity, Process};
use crate::sys::{mapped_file::MappedFile, ring::Producer, user_page::UserPage};
use crate::wire::bytes::until_nul;
use crate::wire::description::{self as wire, Description, Mapping, thread_flag};
use crate::wire::packet::Header;

/// Something that needs describing.
#[derive(Default)]
pub(super) enum Note {
    #[default]
    Nothing,
    Thread(Thread),
    /// With its file, unless this CPU has noted that before.
    Mapping(Mapping, Option<MappedFile>),
    Kernel {
        address: u64,
        epoch: u32,
    },
    /// A page whose last reference the worker is to drop.
    Release {
        _page: UserPage,
    },
}

/// A [`wire::Thread`] that owns its names.
pub(super) struct Thread {
    id: u64,
    space: u64,
    name: [u64; 2],
    process: Process,
    pid: u32,
    tid: u32,
    epoch: u32,
    cpu: u16,
}

impl Thread {
    /// Shows `add` the description.
    pub(super) fn describe<R>(&self, add: impl FnOnce(Description<'_>) -> R) -> R {
        let flags = match (self.space, self.process.is_32_bit) {
            (0, _) => thread_flag::KERNEL,
            (_, 0) => 0,
            (_, _) => thread_flag::BITS_32,
        };
        add(Description::Thread(wire::Thread {
            cpu: self.cpu,
            id: self.id,
            pid: self.pid,
            tid: self.tid,
            inner_pid: self.process.inner_pid,
            process_start: self.process.start_time,
            space: self.space,
            kernel_generation: self.epoch,
            flags,
            name: until_nul(self.name.as_bytes()),
            process_name: until_nul(self.process.name.as_bytes()),
        }))
    }
}

/// One CPU's notes. Context of its methods: a tick. Those that can find the ring full say so.
pub(super) struct Notes {
    ring: Producer<Note>,
    session: Arc<Shared>,
    cpu: u16,
    epoch: u32,
    files: Array<u64, 128>,
    /// Tags of some pages whose mappings have been noted, each in its generation.
    pages: Array<u32, 8192>,
    /// The worker is to be woken, once an interrupt has the work left for that.
    pub(super) needs_worker: bool,
    /// The flight recorder's.
    pub(super) rescue: Option<KBox<Rescue>>,
}

impl Notes {
    /// For the CPU whose packets start with `header`. Context: may sleep.
    pub(super) fn new(ring: Producer<Note>, session: Arc<Shared>, header: Header) -> Result<Self> {
        Ok(Self {
            ring,
            cpu: header.stream,
            epoch: session.epoch.current(),
            files: array(0)?,
            pages: array(0)?,
            needs_worker: false,
            rescue: session.is_flight.then(|| Rescue::new(header)).transpose()?,
            session,
        })
    }

    /// Calls the worker, where no reader would. Returns whether kernel code should be noted again,
    /// to be named on the spot.
    pub(super) fn call_the_roll(&mut self) -> bool {
        let unread = self.ring.unread();
        if unread > 0 {
            self.session.work_soon();
        }
        let rescue = self.rescue.as_mut();
        rescue.is_some_and(|rescue| rescue.call_the_roll(unread, &self.session))
    }

    /// Whether what has been noted must be noted again.
    #[inline(always)]
    pub(super) fn are_outdated(&self) -> bool {
        self.epoch != self.session.epoch.current()
    }

    /// Starts afresh in the session's current epoch.
    pub(super) fn forget(&mut self) {
        self.epoch = self.session.epoch.current();
        self.files.fill(0);
    }

    /// Has the kernel function at `address` named.
    #[inline(always)]
    pub(super) fn kernel_address(&mut self, address: u64, work: &WorkMeter) {
        if !self.session.named.has(address, self.epoch) {
            self.new_kernel_address(address, work);
        }
    }

    /// The same for the return address `frame`, if `work` allows. It rejects no frame.
    #[inline(always)]
    pub(super) fn accept_kernel_frame(
        &mut self,
        frame: u64,
        work: &WorkMeter,
    ) -> Result<bool, Postponed> {
        let address = frame.wrapping_sub(1);
        if !self.session.named.has(address, self.epoch) {
            if work.is_exhausted() {
                return Err(Postponed);
            }
            self.new_kernel_address(address, work);
        }
        Ok(true)
    }

    #[inline(never)]
    fn new_kernel_address(&mut self, address: u64, work: &WorkMeter) {
        let epoch = self.epoch;
        self.push(Note::Kernel { address, epoch }, work);
    }

    /// Has the worker drop `page`, unless the ring is full.
    #[cold]
    pub(super) fn request_release(&mut self, page: UserPage) -> Result<(), UserPage> {
        if self.ring.free() == 0 {
            return Err(page);
        }
        *self.ring.current() = Note::Release { _page: page };
        self.ring.publish();
        self.needs_worker = true;
        Ok(())
    }

    /// Notes that `id` stands for a thread in a generation of its address space.
    pub(super) fn thread(
        &mut self,
        id: u64,
        space: u64,
        who: &Identity,
        process: Process,
        work: &WorkMeter,
    ) -> bool {
        let (Identity { name, pid, tid, .. }, epoch, cpu) = (*who, self.epoch, self.cpu);
        self.push(
            Note::Thread(Thread {
                id,
                space,
                name,
                process,
                pid,
                tid,
                epoch,
                cpu,
            }),
            work,
        )
    }

    /// Notes a mapping, whose `cpu` need not be filled in.
    pub(super) fn mapping(
        &mut self,
        mapping: Mapping,
        file: Option<MappedFile>,
        work: &WorkMeter,
    ) -> bool {
        let hash = mix(0, mapping.file);
        let file = file.filter(|_| *place(&mut self.files, hash) != mapping.file);
        let is_new_file = file.is_some();
        let pushed = self.push(
            Note::Mapping(
                Mapping {
                    cpu: self.cpu,
                    ..mapping
                },
                file,
            ),
            work,
        );
        if pushed {
            self.remember_code(mapping.space, mapping.start);
        }
        if pushed && is_new_file {
            *place(&mut self.files, hash) = mapping.file;
            // The reference keeps the file's mount busy, and the file may soon be rewritten.
            self.needs_worker = true;
        }
        pushed
    }

    /// Remembers, perhaps not for long, that the mapping at `address` in `space` has been noted.
    pub(super) fn remember_code(&mut self, space: u64, address: u64) {
        let (place, tag) = self.page(space, address);
        *place = tag;
    }

    /// Whether that is remembered of its page.
    pub(super) fn has_code(&mut self, space: u64, address: u64) -> bool {
        let (place, tag) = self.page(space, address);
        *place == tag
    }

    fn page(&mut self, space: u64, address: u64) -> (&mut u32, u32) {
        let hash = mix(mix(0, space), address >> PAGE.ilog2());
        (place(&mut self.pages, hash), (hash >> 19) as u32 | 1)
    }

    fn push(&mut self, note: Note, work: &WorkMeter) -> bool {
        work.charge(cost::METADATA_REQUEST);
        // The flight recorder never knows how long the board has left.
        let is_urgent = self.rescue.is_some() && matches!(note, Note::Kernel { .. });
        if is_urgent || self.ring.is_filling() {
            self.needs_worker = true;
        }
        let room = self.ring.free() > 0;
        if let Some(rescue) = &mut self.rescue {
            rescue.describe(&note, room, &self.session, work);
        }
        if room {
            *self.ring.current() = note;
            self.ring.publish();
        }
        room || self.rescue.is_some()
    }
}
