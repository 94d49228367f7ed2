// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stream of descriptions: a ring that keeps packets after they are read, to send them again.
//!
//! For a lossy link, each packet is *echoed* once, a batch after it was first read. Then a
//! *carousel* goes round all that are kept, using a fixed share of the stream.
//!
//! The flight recorder's has no reader, and overwrites its oldest page.

use super::PAGE;
use crate::platform::PageBuffer;
use crate::wire::bytes::Writer;
use crate::wire::description::{Description, MAX_STRING};
use crate::wire::packet::{self, HEADER_SIZE, Header, MAX_SIZE, flag};

/// A packet starts only where its page has room for the longest description.
const MIN_ROOM: usize = HEADER_SIZE + MAX_STRING + 128;
/// The carousel sends one byte for this many bytes of samples.
const CAROUSEL_SHARE: usize = 16;

/// A place in the endless stream. The ring holds its latest pages.
type Position = u64;

/// Where the packet that follows `end` starts.
fn next_start(end: Position) -> Position {
    match room_in_page(end) {
        MIN_ROOM.. => end,
        room => end.wrapping_add(room as u64),
    }
}

fn room_in_page(position: Position) -> usize {
    PAGE.wrapping_sub(position as usize % PAGE)
}

/// Which cursor a packet is read at.
#[derive(Clone, Copy)]
enum Turn {
    First,
    Echo,
    Carousel,
}

/// The descriptions of a session.
pub struct Catalog {
    /// Whole pages.
    ring: PageBuffer,
    /// Of the open packet, or else of the next one.
    header: Header,
    /// Where that packet starts.
    write: Position,
    /// Its length, if it is open.
    open: Option<usize>,
    read: Position,
    repeat: bool,
    echo: Position,
    /// How far the echo may go.
    echo_end: Position,
    carousel: Position,
    /// The bytes of samples that the carousel has not yet answered.
    credit: usize,
}

impl Catalog {
    /// Starts a stream whose first packet will have `header`, in a ring of at least two pages.
    pub fn new(ring: PageBuffer, header: Header, repeat: bool) -> Self {
        Self {
            ring,
            header,
            write: 0,
            open: None,
            read: 0,
            repeat,
            echo: 0,
            echo_end: 0,
            carousel: 0,
            credit: 0,
        }
    }

    /// Moves on when what was added earlier should be added again, for those who will see only
    /// what the ring keeps: after each lap of it, or four times a lap if nobody reads it.
    pub fn round(&self) -> u64 {
        let length = match (self.header.has(flag::FLIGHT), self.repeat) {
            (true, _) => self.ring.len() / 4,
            (false, true) => self.ring.len(),
            (false, false) => 0,
        };
        self.write.checked_div(length as u64).unwrap_or(0)
    }

    /// The most bytes that it keeps.
    pub fn size(&self) -> usize {
        self.ring.len()
    }

    /// Shows `visit` each packet that is kept, oldest first, and the open one last.
    pub fn each_kept(&mut self, mut visit: impl FnMut(&[u8])) {
        let mut position = self.oldest();
        while position < self.write || (position == self.write && self.open.is_some()) {
            let Some(packet @ [_, ..]) = packet::trim(self.room_at(position)) else {
                return;
            };
            visit(packet);
            position = next_start(position.wrapping_add(packet.len() as u64));
        }
    }

    /// Whether the reader is needed soon.
    pub fn is_filling(&self) -> bool {
        self.write.wrapping_sub(self.read) >= self.ring.len() as u64 / 4
    }

    /// Whether anything has been added that has not been read.
    pub fn has_news(&self) -> bool {
        self.read < self.write || self.open.is_some()
    }

    /// Adds a description, unless the ring is full of unread ones.
    pub fn add(&mut self, description: &Description<'_>) -> bool {
        self.append(description) || {
            self.seal(0);
            self.start() && self.append(description)
        }
    }

    /// Ends the stream, unless the ring is full of unread descriptions.
    pub fn finish(&mut self) -> bool {
        let room = self.open.is_some() || self.start();
        self.seal(flag::LAST);
        self.echo_end = self.write;
        room
    }

    /// Makes all that was added readable.
    pub fn publish(&mut self) {
        self.seal(0);
    }

    /// Makes all that was read due for its echo.
    pub fn allow_echo(&mut self) {
        self.echo_end = self.echo_end.max(self.read);
    }

    /// Lets the carousel turn for samples that were read.
    pub fn earn(&mut self, bytes: usize) {
        self.credit = self.credit.saturating_add(bytes);
    }

    /// Offers `take` the next packet, if there is one, and moves on if `take` succeeds.
    pub fn read<E>(&mut self, take: impl FnOnce(&[u8]) -> Result<(), E>) -> Option<Result<(), E>> {
        let oldest = self.oldest();
        self.echo = self.echo.max(oldest);
        if !(oldest..self.echo).contains(&self.carousel) {
            self.carousel = oldest;
        }
        let (turn, position) = match self.repeat {
            _ if self.read < self.write => (Turn::First, self.read),
            true if self.echo < self.echo_end => (Turn::Echo, self.echo),
            true if self.carousel < self.echo => (Turn::Carousel, self.carousel),
            _ => return None,
        };
        let length = packet::trim(self.room_at(position))?.len();
        let price = match turn {
            Turn::Carousel => length.saturating_mul(CAROUSEL_SHARE),
            Turn::First | Turn::Echo => 0,
        };
        let credit = self.credit.checked_sub(price)?;
        let bytes = self.room_at(position).get_mut(..length)?;
        if !matches!(turn, Turn::First) {
            packet::seal(bytes, flag::REPEAT);
        }
        Some(take(bytes).map(|()| {
            self.credit = credit;
            *match turn {
                Turn::First => &mut self.read,
                Turn::Echo => &mut self.echo,
                Turn::Carousel => &mut self.carousel,
            } = next_start(position.wrapping_add(length as u64));
        }))
    }

    /// Where the oldest page starts that is safe from the writer.
    fn oldest(&self) -> Position {
        let end = match (self.open, room_in_page(self.write)) {
            (None, PAGE) => self.write,
            (_, room) => self.write.wrapping_add(room as u64),
        };
        end.saturating_sub(self.ring.len() as u64)
    }

    fn offset(&self, position: Position) -> usize {
        position.checked_rem(self.ring.len() as u64).unwrap_or(0) as usize
    }

    /// The room for the packet at `position`.
    fn room_at(&mut self, position: Position) -> &mut [u8] {
        let start = self.offset(position);
        let end = start.wrapping_add(room_in_page(position).min(MAX_SIZE));
        self.ring.get_mut(start..end).unwrap_or_default()
    }

    fn start(&mut self) -> bool {
        self.open = Some(HEADER_SIZE);
        if self.oldest() > self.read {
            self.open = None;
            return false;
        }
        if room_in_page(self.write) == PAGE {
            // In an image of memory, the remains of old packets would look like damage.
            let start = self.offset(self.write);
            let page = self.ring.get_mut(start..start.wrapping_add(PAGE));
            page.unwrap_or_default().fill(0);
        }
        let header = self.header;
        header.open(self.room_at(self.write));
        true
    }

    fn append(&mut self, description: &Description<'_>) -> bool {
        let Some(length) = self.open else {
            return false;
        };
        let room = self.room_at(self.write);
        let mut out = Writer::at(room, length);
        description.write(&mut out);
        let (fits, length) = (out.fits(), out.position());
        if fits {
            packet::set_length(room, length);
            self.open = Some(length);
        }
        fits
    }

    fn seal(&mut self, flags: u8) {
        if let Some(length) = self.open.take() {
            packet::seal(self.room_at(self.write), flags);
            self.write = next_start(self.write.wrapping_add(length as u64));
            self.header.sequence = self.header.sequence.wrapping_add(1);
            if self.header.has(flag::FLIGHT) {
                self.read = self.write;
            }
        }
    }
}
