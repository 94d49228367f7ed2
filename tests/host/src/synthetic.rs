// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a board's packets without a board, in any number, from samples that the caller chooses.

use std::collections::{HashMap, HashSet};
use std::mem;

use rprof_wire::books::Books;
use rprof_wire::bytes::Writer;
use rprof_wire::description::{self as described, Description, machine};
use rprof_wire::packet::{self, HEADER_SIZE, Header, MAX_SIZE, flag, stream};
use rprof_wire::sample::{Cursor, Head, Mode, Reading, Shape, write_books, write_stack};
use rprof_wire::sample::{MAX_BOOKS, MAX_HEAD, MAX_PIECE_PREFIX};
use rprof_wire::stack::write_chain;

/// A sample in the kernel.
#[derive(Clone, Copy)]
pub struct Tick<'a> {
    /// Where.
    pub cpu: u16,
    /// Nanoseconds since the start. Each CPU's must rise.
    pub time: u64,
    /// The thread. Its process's id is this, rounded down to a multiple of ten.
    pub tid: u32,
    /// The name of both.
    pub name: &'a [u8],
    /// Any mode but [`Mode::User`].
    pub mode: Mode,
    /// The functions, outermost first.
    pub stack: &'a [&'a [u8]],
}

#[derive(Default)]
struct Stream {
    records: Vec<u8>,
    cursor: Cursor,
    sequence: u32,
    recorded: u64,
    missed: u64,
}

/// One session, which starts when its board does.
pub struct Synthetic {
    session: u32,
    cpus: Vec<Stream>,
    descriptions: u32,
    symbols: HashMap<Vec<u8>, u64>,
    threads: HashSet<(u16, u32)>,
    sealed: Vec<u8>,
}

impl Synthetic {
    /// Starts a session at `realtime_start`, in nanoseconds since 1970.
    pub fn new(session: u32, host_name: &[u8], cpus: u16, rate: u32, realtime_start: u64) -> Self {
        let mut this = Self {
            session,
            cpus: (0..cpus).map(|_| Stream::default()).collect(),
            descriptions: 0,
            symbols: HashMap::new(),
            threads: HashSet::new(),
            sealed: Vec::new(),
        };
        this.describe(Description::Session(described::Session {
            machine: machine::ARM64,
            release: b"7.3",
            host_name,
            realtime_start,
            ..Default::default()
        }));
        let words = format!("rate={rate}");
        let (time, words) = (0, words.as_bytes());
        this.describe(Description::Settings(described::Settings { time, words }));
        (0..cpus).for_each(|cpu| this.describe(Description::Cpu(described::Cpu { cpu })));
        this
    }

    /// Adds a description.
    pub fn describe(&mut self, description: Description<'_>) {
        let sequence = self.descriptions;
        self.descriptions += 1;
        let record = bytes(|out| description.write(out));
        self.seal(stream::DESCRIPTIONS, sequence, 0, &record);
    }

    /// Describes a thread, unless its CPU has described one of that `tid`.
    pub fn describe_thread(&mut self, thread: described::Thread<'_>) {
        if self.threads.insert((thread.cpu, thread.tid)) {
            self.describe(Description::Thread(thread));
        }
    }

    /// Counts a tick of `cpu` as missed, with no location.
    pub fn miss_tick(&mut self, cpu: u16) {
        self.cpus[usize::from(cpu)].missed += 1;
    }

    /// Adds a sample, and describes what is new in it.
    pub fn sample(&mut self, tick: Tick<'_>) {
        let Tick { cpu, tid, name, .. } = tick;
        self.describe_thread(described::Thread {
            cpu,
            id: tid.into(),
            pid: tid / 10 * 10,
            tid,
            name,
            process_name: name,
            ..Default::default()
        });
        let names = tick.stack.iter().rev();
        let frames: Vec<_> = names.map(|name| self.symbol(name) + 8).collect();
        let chain = bytes(|out| write_chain(out, 0, 0, 0, &frames[1..]));
        let head = Head {
            time: tick.time,
            thread: tid.into(),
            mode: tick.mode,
            pc: frames[0],
        };
        let stream = self.with_room(cpu, tick.time, chain.len());
        stream.recorded += 1;
        stream.records.extend(bytes(|out| {
            stream.cursor.write_head(out, &head, Shape::Kernel);
            write_stack(out, &chain);
        }));
    }

    /// Adds a reading of a counter.
    pub fn reading(&mut self, reading: Reading) {
        let stream = self.with_room(0, reading.time, 0);
        stream.records.extend(bytes(|out| reading.write(out)));
    }

    /// The packets since the last call. With `last`, they end the session.
    pub fn packets(&mut self, time: u64, last: bool) -> Vec<u8> {
        for cpu in 0..self.cpus.len() as u16 {
            self.close(cpu, time, if last { flag::LAST } else { 0 });
        }
        if last {
            self.seal(stream::DESCRIPTIONS, self.descriptions, flag::LAST, &[]);
        }
        mem::take(&mut self.sealed)
    }

    fn symbol(&mut self, name: &[u8]) -> u64 {
        if let Some(&start) = self.symbols.get(name) {
            return start;
        }
        let start = 0x100 * (1 + self.symbols.len() as u64);
        self.symbols.insert(name.into(), start);
        self.describe(Description::Symbol(described::Symbol {
            start,
            length: 0x100,
            name,
            ..Default::default()
        }));
        start
    }

    fn with_room(&mut self, cpu: u16, time: u64, stack: usize) -> &mut Stream {
        let needed = HEADER_SIZE + MAX_HEAD + MAX_PIECE_PREFIX + stack + MAX_BOOKS;
        if self.cpus[usize::from(cpu)].records.len() + needed > MAX_SIZE {
            self.close(cpu, time, 0);
        }
        &mut self.cpus[usize::from(cpu)]
    }

    fn close(&mut self, cpu: u16, time: u64, flags: u8) {
        let stream = &mut self.cpus[usize::from(cpu)];
        let books = Books {
            due: stream.recorded + stream.missed,
            missed: stream.missed,
            recorded: stream.recorded,
            ..Books::default()
        };
        let mut records = mem::take(&mut stream.records);
        records.extend(bytes(|out| write_books(out, time, &books)));
        let sequence = stream.sequence;
        (stream.sequence, stream.cursor) = (sequence + 1, Cursor::default());
        self.seal(cpu, sequence, flags, &records);
    }

    fn seal(&mut self, stream: u16, sequence: u32, flags: u8, records: &[u8]) {
        let header = Header {
            flags: flags | flag::STACKS,
            stream,
            session: self.session,
            sequence,
            ..Header::default()
        };
        self.sealed.extend(packet(header, |out| out.raw(records)));
    }
}

/// What `write` writes, which must fit in a packet.
pub fn bytes(write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut buffer = [0; MAX_SIZE];
    let mut out = Writer::at(&mut buffer, 0);
    write(&mut out);
    out.finish().expect("it fits in a packet").into()
}

/// A sealed packet of the records that `write` writes.
pub fn packet(header: Header, write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut packet = [vec![0; HEADER_SIZE], bytes(write)].concat();
    let length = packet.len();
    header.open(&mut packet);
    packet::set_length(&mut packet, length);
    packet::seal(&mut packet, 0);
    packet
}
