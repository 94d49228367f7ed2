// SPDX-License-Identifier: MIT OR Apache-2.0

//! What standard error shows of a recording, while it runs and when it has ended.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use rprof_wire::books::Books;
use rprof_wire::packet::Packet;
use rprof_wire::sample::{Cursor, Record};

const REDRAW: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";
/// A line that wrapped in a narrow terminal could not be erased.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// A line that is redrawn in place, and erased when this is dropped.
pub(crate) struct Progress {
    start: Instant,
    next: Duration,
    /// The latest books of each CPU.
    books: Vec<Books>,
}

impl Progress {
    /// Draws the line, if standard error is a terminal.
    pub(crate) fn new() -> Option<Self> {
        io::stderr().is_terminal().then(|| {
            draw("Recording. Ctrl-C stops.");
            Self {
                start: Instant::now(),
                next: Duration::ZERO,
                books: Vec::new(),
            }
        })
    }

    /// Takes note of the books that these packets end with.
    pub(crate) fn note(&mut self, mut packets: &[u8]) {
        while let Ok(packet) = Packet::parse(packets) {
            packets = &packets[packet.bytes.len()..];
            let Some(cpu) = packet.header.cpu().map(usize::from) else {
                continue;
            };
            if self.books.len() <= cpu {
                self.books.resize(cpu + 1, Books::default());
            }
            let (mut cursor, mut records) = (Cursor::default(), packet.records());
            while let Ok(Some(record)) = cursor.read(&mut records) {
                if let Record::Books { books, .. } = record {
                    self.books[cpu] = books;
                }
            }
        }
    }

    pub(crate) fn show(&mut self, bytes: u64, lost_packets: u64) {
        let elapsed = self.start.elapsed();
        if elapsed >= self.next {
            self.next = elapsed + REDRAW;
            let mut books = Books::default();
            self.books.iter().for_each(|cpu| books.add(cpu));
            draw(&line(elapsed, &books, bytes, lost_packets));
        }
    }
}

fn line(elapsed: Duration, books: &Books, bytes: u64, lost_packets: u64) -> String {
    let rate = books.recorded.saturating_mul(1000) / (elapsed.as_millis() as u64).max(1);
    let mut samples = describe_books(books);
    if lost_packets > 0 {
        samples += &format!(", {lost_packets} packets lost");
    } else if books.lost == 0 {
        samples += ", none lost";
    }
    let (seconds, size) = (elapsed.as_secs(), size(bytes));
    format!("Recording: {seconds} s, {rate}/s, {samples}, {size}. Ctrl-C stops.")
}

impl Drop for Progress {
    fn drop(&mut self) {
        draw("");
    }
}

fn draw(line: &str) {
    // A terminal that has gone must not end the recording.
    let text = format!("{ERASE_LINE}{WRAP_OFF}{line}{WRAP_ON}");
    let _ = io::stderr().write_all(text.as_bytes());
}

pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// The number of samples, and of the ticks that should have been samples too.
pub fn describe_books(books: &Books) -> String {
    let mut text = format!("{} samples", books.recorded);
    let absent = [
        (books.missed, "missed"),
        (books.throttled, "throttled"),
        (books.lost, "lost"),
    ];
    for (count, fate) in absent.into_iter().filter(|&(count, _)| count > 0) {
        text += &format!(", {count} {fate}");
    }
    text
}
