// SPDX-License-Identifier: MIT OR Apache-2.0

//! A user-space sample for a simulated board, so that the collector needs a file to name it.

use rprof_wire::books::Books;
use rprof_wire::description::{Cpu, Description, File, Mapping, Thread, file};
use rprof_wire::packet::{Header, flag};
use rprof_wire::sample::{Cursor, Head, Mode, Shape, write_books};

use crate::synthetic::{Synthetic, packet};

const LOAD_ADDRESS: u64 = 0x10_0000;

/// The file `/usr/bin/app`, which a process named `app` runs.
#[derive(Clone, Debug)]
pub struct Program {
    /// Its build ID.
    pub build_id: Vec<u8>,
    /// Its size in bytes.
    pub size: u64,
    /// The file offset of the sampled instruction.
    pub sample_offset: u64,
}

impl Program {
    /// Describes the program in `session`, and returns the whole stream of the extra CPU `cpu`.
    pub(super) fn add_sample(&self, session: &mut Synthetic, session_id: u32, cpu: u16) -> Vec<u8> {
        session.describe(Description::Cpu(Cpu { cpu }));
        session.describe(Description::File(File {
            id: file::FIRST,
            size: self.size,
            build_id: &self.build_id,
            path: b"/usr/bin/app",
        }));
        session.describe(Description::Mapping(Mapping {
            cpu,
            space: 1,
            start: LOAD_ADDRESS,
            length: self.size,
            offset: 0,
            file: file::FIRST,
        }));
        session.describe(Description::Thread(Thread {
            cpu,
            id: 1,
            pid: 20,
            tid: 20,
            space: 1,
            name: b"app",
            process_name: b"app",
            ..Default::default()
        }));
        let header = Header {
            flags: flag::LAST,
            stream: cpu,
            session: session_id,
            ..Header::default()
        };
        let head = Head {
            time: 0,
            thread: 1,
            mode: Mode::User,
            pc: LOAD_ADDRESS + self.sample_offset,
        };
        let stats = Books {
            due: 1,
            recorded: 1,
            ..Books::default()
        };
        packet(header, |out| {
            Cursor::default().write_head(out, &head, Shape::Absent);
            write_books(out, 0, &stats);
        })
    }
}
