// SPDX-License-Identifier: GPL-2.0

//! Turns the notes that ticks leave into descriptions, doing what an interrupt may not.

mod build_id_reader;

use core::fmt::Write;

use kernel::prelude::*;
use kernel::uaccess::UserSlice;

use self::build_id_reader::{BuildIdReader, find_build_id};
use super::kernel_names::{self, KernelNames};
use super::notes::Note;
use super::session::Session;
use crate::capture::{PAGE, build_id, catalog::Catalog, mix, place};
use crate::memory::counters;
use crate::platform::{Array, allocate_pages, array, gfp};
use crate::sys::board::{self, SYMBOL_TEXT};
use crate::sys::{mapped_file::MappedFile, user_memory::UserMemory};
use crate::wire::bytes::{Reader, Writer, until_nul};
use crate::wire::config::Config;
use crate::wire::description::{self as wire, Description, MAX_STRING, file};
use crate::wire::packet::{Header, stream};

const MAX_VDSO: u64 = 64 << 10;
/// How long one pass over the notes waits for I/O. A file whose build ID takes longer is described
/// without it, and again once the ID has been read.
const PASS_IO_TIMEOUT_NS: u64 = 50_000_000;

/// Context of its methods: may sleep.
pub(super) struct Describer {
    pub(super) catalog: Catalog,
    /// The descriptions that no note would bring back, as records.
    kept: KVVec<u8>,
    settings: (Config, u64),
    /// The files that have been described lately.
    files: Array<u64, 512>,
    build_ids: BuildIdReader,
    /// When the current pass stops waiting for build IDs.
    io_deadline: u64,
    kernel: KernelNames,
    vdso: KVVec<u8>,
    scratch: Array<u8, { 2 * PAGE }>,
    /// The catalog's round when everything was last described.
    round: u64,
    /// A description has found no room since then.
    overflowed: bool,
    finished: bool,
    /// The version of the counters' names that has been described.
    counters: Option<u32>,
}

impl Describer {
    /// Starts the descriptions of the `header`'s session. Context: the system call that starts it.
    #[inline(never)]
    pub(super) fn new(
        config: &Config,
        size: usize,
        header: Header,
        start: u64,
    ) -> Result<KBox<Self>> {
        let header = Header {
            stream: stream::DESCRIPTIONS,
            ..header
        };
        let ring = allocate_pages(size)?;
        let this = Self {
            catalog: Catalog::new(ring, header, config.repeat),
            kept: KVVec::new(),
            settings: (*config, 0),
            files: array(0)?,
            build_ids: BuildIdReader::new()?,
            io_deadline: 0,
            kernel: KernelNames::new()?,
            // Without it only the vdso's functions go unnamed.
            vdso: copy_vdso().unwrap_or_default(),
            scratch: array(0)?,
            round: 0,
            overflowed: false,
            finished: false,
            counters: None,
        };
        let mut this = KBox::new(this, gfp())?;
        this.keep(&Description::Session(wire::Session {
            machine: board::MACHINE,
            page_size: kernel::page::PAGE_SIZE.try_into()?,
            monotonic_start: start,
            realtime_start: board::wall_time().wrapping_sub(board::now().wrapping_sub(start)),
            release: board::release(),
            host_name: until_nul(&board::host_name()),
        }))?;
        this.announce(config, 0);
        this.identify_kernel()?;
        Ok(this)
    }

    /// Says which kernel this is and where it lies, so that a host can use its debug file.
    fn identify_kernel(&mut self) -> Result {
        let mut text = array::<u8, SYMBOL_TEXT>(0)?;
        // No exported symbol leads to the build ID. A board without sysfs goes without.
        let notes = MappedFile::open(c"/sys/kernel/notes");
        let length = notes.ok().and_then(|notes| notes.read(0, &mut *text));
        let length = length.unwrap_or(0);
        if let Ok(build_id) = build_id::in_notes(text.get(..length).ok_or(EIO)?, 4) {
            let (id, path) = (file::KERNEL, b"vmlinux");
            self.keep(&Description::File(wire::File {
                id,
                size: 0,
                build_id,
                path,
            }))?;
        }
        let start = board::landmark();
        // The want of a length tells the host that no names will follow.
        let landmark = kernel_names::look_up(start, &mut text).unwrap_or(wire::Symbol {
            generation: 0,
            start,
            length: 0,
            name: board::LANDMARK,
            module: b"",
        });
        self.keep(&Description::Symbol(landmark))
    }

    /// Adds a description that holds for the whole session.
    pub(super) fn keep(&mut self, description: &Description<'_>) -> Result {
        let mut out = Writer::at(&mut *self.scratch, 0);
        description.write(&mut out);
        let record = out.finish().ok_or(E2BIG)?;
        self.kept.extend_from_slice(record, gfp())?;
        self.overflowed |= !self.catalog.add(description);
        Ok(())
    }

    /// Says that `config` holds from `time` on.
    pub(super) fn announce(&mut self, config: &Config, time: u64) {
        self.settings = (*config, time);
        let (text, _) = self.scratch.split_at_mut(MAX_STRING);
        text.fill(0);
        // Only a very long list of CPUs can be cut, and each CPU is described by itself too.
        let _ = write!(Writer::at(text, 0), "{config}");
        let settings = wire::Settings {
            time,
            words: until_nul(text),
        };
        self.overflowed |= !self.catalog.add(&Description::Settings(settings));
    }

    /// Has everything described again, if some of it was dropped or is no longer being repeated.
    pub(super) fn recover(&mut self, session: &Session) {
        let (config, time) = self.settings;
        let lapped = self.catalog.round() > self.round;
        if !(lapped || self.overflowed) || self.catalog.is_filling() || self.finished {
            return;
        }
        (self.round, self.overflowed) = (self.catalog.round(), false);
        self.files.fill(0);
        self.counters = None;
        self.kernel.forget();
        session.epoch.advance();
        if session.is_flight {
            let time = board::now().wrapping_sub(session.start);
            self.catalog
                .add(&Description::Restart(wire::Restart { time }));
        }
        let mut kept = Reader::new(&self.kept);
        while let Ok(Some(description)) = Description::read(&mut kept) {
            self.overflowed |= !self.catalog.add(&description);
        }
        self.announce(&config, time);
    }

    /// Names the counters, if there are new ones.
    pub(super) fn name_counters(&mut self) {
        let version = Some(counters::version());
        if core::mem::replace(&mut self.counters, version) != version && !self.finished {
            counters::names(|it| self.overflowed |= !self.catalog.add(&Description::Counter(it)));
        }
    }

    /// Begins a pass over the notes, and describes the files whose build IDs have been read since
    /// the last one.
    pub(super) fn begin_pass(&mut self) {
        self.io_deadline = board::now().saturating_add(PASS_IO_TIMEOUT_NS);
        if !self.finished {
            self.describe_completed_files();
        }
    }

    fn describe_completed_files(&mut self) {
        self.build_ids
            .drain_completed(|file| self.catalog.add(&Description::File(file)));
    }

    /// Ends the descriptions, once there is room to. First waits, for a bounded time, for the build
    /// IDs that are still being read.
    pub(super) fn finish(&mut self) {
        if !self.finished {
            self.build_ids.wait_for_all();
            self.describe_completed_files();
            self.finished = self.catalog.finish();
        }
    }

    /// Describes what a tick met.
    pub(super) fn describe(&mut self, note: Note, session: &Session) {
        let added = match note {
            Note::Nothing | Note::Release { .. } => true,
            Note::Thread(thread) => thread.describe(|thread| self.catalog.add(&thread)),
            Note::Mapping(mapping, file) => {
                self.describe_file(mapping.file, file)
                    && self.catalog.add(&Description::Mapping(mapping))
            }
            Note::Kernel { address, epoch } => self
                .kernel
                .symbol(address, epoch, session)
                .is_none_or(|symbol| self.catalog.add(&Description::Symbol(symbol))),
        };
        self.overflowed |= !added;
    }

    fn describe_file(&mut self, id: u64, file: Option<MappedFile>) -> bool {
        let wanted = file.is_some() || id == file::VDSO;
        if !wanted || core::mem::replace(place(&mut self.files, mix(0, id)), id) == id {
            return true;
        }
        let Some(file) = file else {
            return self.describe_vdso();
        };
        let (path, buffer) = self.scratch.split_at_mut(PAGE);
        let path = file.path(path).unwrap_or_default();
        let cached_id = find_build_id(buffer, |offset, part| file.read_cached(offset, part));
        let description = wire::File {
            id,
            size: file.size(),
            build_id: cached_id.unwrap_or_default(),
            path: path.rchunks(MAX_STRING).next().unwrap_or_default(),
        };
        if cached_id.is_none()
            && self.build_ids.submit(&description, file).is_ok()
            && self.build_ids.wait_for_file(id, self.io_deadline)
        {
            self.describe_completed_files();
            return true;
        }
        self.catalog.add(&Description::File(description))
    }

    fn describe_vdso(&mut self) -> bool {
        let pieces = (0..MAX_VDSO)
            .step_by(MAX_STRING)
            .zip(self.vdso.chunks(MAX_STRING));
        pieces
            .filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0))
            .all(|(offset, bytes)| {
                let piece = wire::Contents {
                    file: file::VDSO,
                    offset,
                    bytes,
                };
                self.catalog.add(&Description::Contents(piece))
            })
    }
}

/// The 64-bit vdso, which the kernel shows a module only as it shows it to the caller.
fn copy_vdso() -> Option<KVVec<u8>> {
    let range = UserMemory::of_caller(|memory| memory.mapping_at(memory.layout().vdso))??.range;
    let size = range.end.wrapping_sub(range.start).min(MAX_VDSO) as usize;
    let mut image = KVVec::new();
    UserSlice::new(UserPtr::from_addr(range.start as usize), size)
        .read_all(&mut image, gfp())
        .ok()?;
    image.starts_with(b"\x7fELF\x02").then_some(image)
}
