// SPDX-License-Identifier: MIT OR Apache-2.0

//! Encodes counts as a recording: a session of its own, with the descriptions that name them.

use super::object_files::FileResolver;
use super::procfs::Name;
use super::rows::Rows;
use crate::buffer::Buffer;
use crate::code::RANGE_BITS;
use crate::shared::registry::ProcessInfo;
use crate::wire::bytes::{Writer, until_nul};
use crate::wire::calls::{self, Clock, Dump, Record};
use crate::wire::description::{Description, Mapping, Session, Thread};
use crate::wire::packet::{self, HEADER_SIZE, Header, MAX_SIZE, flag, stream};
use crate::{arch, platform, table};

/// A copy of one process's counts at one moment.
pub(super) struct Snapshot {
    pub(super) process: ProcessInfo,
    /// Its PID in the collector's `/proc`, if it is known.
    pub(super) procfs_pid: Option<i32>,
    pub(super) name: Name,
    pub(super) rows: Rows,
    /// Nanoseconds since it began to count.
    pub(super) duration: u64,
    /// The process's CPU time that no thread in `rows` accounts for.
    pub(super) unattributed_ticks: u64,
    pub(super) uncounted_calls: u64,
    pub(super) has_all_threads: bool,
    pub(super) is_exiting: bool,
}

impl Snapshot {
    /// Returns the recording, unless there is no memory for it.
    pub(super) fn encode(&mut self, files: &mut FileResolver) -> Option<Buffer<u8>> {
        self.rows.merge();
        let mut run = [0; 12];
        let mut fields = Writer::at(&mut run, 0);
        fields.array(self.process.realtime_start.to_le_bytes());
        fields.array(self.process.pid.to_le_bytes());
        let mut packets = Packets {
            bytes: Buffer::new(),
            start: 0,
            header: Header {
                stream: stream::DESCRIPTIONS,
                session: platform::crc32c(&run) ^ table::hash(self.duration as usize) as u32,
                ..Header::default()
            },
        };
        self.add_metadata(files, &mut packets)?;
        packets.end_stream(stream::CALLS);

        let dump = Record::Dump(Dump {
            run: &run,
            time: self.duration,
            whole: self.has_all_threads.into(),
            last: self.is_exiting.into(),
            uncounted: self.uncounted_calls,
        });
        let unattributed = (self.unattributed_ticks > 0).then_some(Clock {
            thread: calls::NO_THREAD,
            due: self.unattributed_ticks,
            outside: 0,
        });
        let clocks = self.rows.headings.iter().map(|heading| heading.clock);
        let clocks = clocks.chain(unattributed).map(Record::Clock);
        let arcs = self.rows.arcs.iter().copied().map(Record::Arc);
        for record in [dump].into_iter().chain(clocks).chain(arcs) {
            packets.add(&|out| record.write(out))?;
        }
        packets.end_stream(stream::CALLS);
        Some(packets.bytes)
    }

    fn add_metadata(&self, files: &mut FileResolver, packets: &mut Packets) -> Option<()> {
        let mut add = |description: Description<'_>| packets.add(&|out| description.write(out));
        let system = rustix::system::uname();
        add(Description::Session(Session {
            machine: arch::MACHINE,
            // SAFETY: It has no preconditions.
            page_size: unsafe { libc::getauxval(libc::AT_PAGESZ) } as u32,
            monotonic_start: self.process.monotonic_start,
            realtime_start: self.process.realtime_start,
            release: system.release().to_bytes(),
            host_name: system.nodename().to_bytes(),
        }))?;
        let arcs = self.rows.arcs.iter();
        let addresses = arcs.flat_map(|arc| [arc.caller, arc.callee, arc.site]);
        for file in files.resolve(addresses, self.procfs_pid)? {
            add(Description::File(file))?;
            add(Description::Mapping(Mapping {
                cpu: calls::CPU,
                space: calls::SPACE,
                start: file.id << RANGE_BITS,
                length: 1 << RANGE_BITS,
                offset: 0,
                file: file.id,
            }))?;
        }
        self.rows.headings.iter().try_for_each(|heading| {
            add(Description::Thread(Thread {
                cpu: calls::CPU,
                id: heading.clock.thread,
                pid: self.process.pid as u32,
                tid: heading.tid as u32,
                inner_pid: self.process.pid as u32,
                process_start: self.process.monotonic_start,
                space: calls::SPACE,
                name: until_nul(&heading.name),
                process_name: until_nul(&self.name),
                ..Thread::default()
            }))
        })
    }
}

/// Sealed packets, and perhaps an open one.
struct Packets {
    bytes: Buffer<u8>,
    /// Where the open packet starts.
    start: usize,
    /// The open packet's header.
    header: Header,
}

impl Packets {
    fn add(&mut self, write: &dyn Fn(&mut Writer<'_>)) -> Option<()> {
        let mut measure = Writer::at(&mut [], 0);
        write(&mut measure);
        if self.bytes.len() - self.start + measure.position() > MAX_SIZE {
            self.seal(0);
        }
        if self.bytes.len() == self.start {
            self.bytes.extend(&[0; HEADER_SIZE])?;
            self.header.open(&mut self.bytes[self.start..]);
        }
        let end = self.bytes.len();
        self.bytes.extend(&[0; MAX_SIZE][..measure.position()])?;
        write(&mut Writer::at(&mut self.bytes, end));
        Some(())
    }

    /// Seals the stream's last packet. What is added later goes to `next`.
    fn end_stream(&mut self, next: u16) {
        self.seal(flag::LAST);
        (self.header.stream, self.header.sequence) = (next, 0);
    }

    fn seal(&mut self, flags: u8) {
        let open = &mut self.bytes[self.start..];
        packet::set_length(open, open.len());
        packet::seal(open, flags);
        self.start = self.bytes.len();
        self.header.sequence += 1;
    }
}
