// SPDX-License-Identifier: MIT OR Apache-2.0

//! The screen of `rprof top`: what the user has chosen to see, and the lines that show it.

mod header;
mod line;
mod listing;
mod pages;
mod screen;
mod trends;

use rprof_analysis::Profile;
use rprof_analysis::memory::History;

pub use line::Line;
pub use trends::Trends;

use crate::notes::notes;
use crate::summary::Summary;
use crate::totals::Totals;
use header::Header;
use listing::{Entry, Listing, Subject};

/// What fills the screen below its header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Page {
    #[default]
    Functions,
    Processes,
    Threads,
    Counters,
    Memory,
    Books,
    Help,
}

impl Page {
    /// The pages that have a tab, in order.
    pub const TABS: [Self; 6] = [
        Self::Functions,
        Self::Processes,
        Self::Threads,
        Self::Counters,
        Self::Memory,
        Self::Books,
    ];

    /// Whether it is a table whose rows can be sorted, filtered and opened.
    pub fn is_table(self) -> bool {
        matches!(self, Self::Functions | Self::Processes | Self::Threads)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Sort {
    #[default]
    Own,
    Total,
    Name,
}

/// How the sampling stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// Samples are coming.
    Live,
    /// The user has stopped them.
    Paused,
    /// They should be coming, but are not, for this reason.
    Waiting(String),
    /// The process that was sampled has ended.
    Ended,
}

/// All that the screen shows besides the profile.
pub struct Scene<'a> {
    /// How the sampling stands.
    pub state: State,
    /// The counters' recent values.
    pub trends: &'a Trends,
    /// The latest map of memory, or why there is none.
    pub memory: Result<&'a History, &'a str>,
    /// What went wrong in fetching and reading the board's files.
    pub warnings: &'a [String],
    /// The answer to the last key, if it has one.
    pub message: &'a str,
}

/// One table or page that the user has opened.
#[derive(Default)]
struct Level {
    /// What was opened to get here.
    subject: Option<Subject>,
    filter: String,
    /// The row that the cursor follows as the order changes. Without one it stays at the top.
    chosen: Option<Entry>,
    /// The first row or line on the screen.
    scroll: usize,
}

/// The user's choices, and the figures that they call for.
#[derive(Default)]
pub struct View {
    /// Whether the profile is of all the time so far, rather than of the last seconds.
    pub all: bool,
    /// Whether keys go to the filter.
    pub typing: bool,
    page: Page,
    sort: Sort,
    level: Level,
    /// The levels that lead here, outermost first.
    trail: Vec<Level>,
    header: Header,
    listing: Listing,
    notes: Vec<String>,
    books: String,
    /// How many rows the last screen had room for.
    room: usize,
}

impl View {
    /// Takes the figures from `profile`. It is due after a change of that, the page or the level.
    pub fn update(&mut self, profile: &Profile) {
        let (summary, totals) = (Summary::of(profile), Totals::new(profile));
        self.header = Header::new(profile, &summary, &totals);
        self.notes = notes(profile, &summary, &totals);
        match self.page {
            Page::Books => self.books = pages::books(profile),
            page if page.is_table() => {
                let subjects: Vec<_> = self.subjects().collect();
                self.listing = Listing::new(profile, &totals, page, &subjects);
            }
            _ => {}
        }
    }

    /// The page that is shown.
    pub fn page(&self) -> Page {
        self.page
    }

    /// Shows a page from its top.
    pub fn turn_to(&mut self, page: Page) {
        (self.page, self.level, self.trail) = (page, Level::default(), Vec::new());
    }

    /// The text that rows must hold to be shown.
    pub fn filter(&mut self) -> &mut String {
        self.level.chosen = None;
        &mut self.level.filter
    }

    /// Orders the rows by the next column.
    pub fn sort_by_next(&mut self) {
        self.level.chosen = None;
        self.sort = match self.sort {
            Sort::Own if self.listing.has_totals => Sort::Total,
            Sort::Own | Sort::Total => Sort::Name,
            Sort::Name => Sort::Own,
        };
    }

    /// The rows in a screenful.
    pub fn screenful(&self) -> isize {
        self.room.max(1) as isize
    }

    /// Moves the cursor down, or scrolls a page that has none.
    pub fn step(&mut self, rows: isize) {
        if !self.page.is_table() {
            self.level.scroll = self.level.scroll.saturating_add_signed(rows);
            return;
        }
        let (shown, cursor) = self.rows();
        let cursor = cursor.saturating_add_signed(rows);
        let entry = shown.get(cursor).or(shown.last()).filter(|_| cursor > 0);
        self.level.chosen = entry.map(|&entry| entry.clone());
    }

    /// Opens the row under the cursor: a function's calls, or a process's or thread's functions.
    pub fn open(&mut self) {
        let (shown, cursor) = self.rows();
        if let Some(&entry) = shown.get(cursor).filter(|_| self.page.is_table()) {
            let inner = Level {
                subject: Some(entry.subject.clone()),
                ..Level::default()
            };
            self.trail.push(std::mem::replace(&mut self.level, inner));
        }
    }

    /// Undoes the filter, or else the last opening.
    pub fn back(&mut self) {
        if !self.level.filter.is_empty() {
            self.level.filter.clear();
        } else if let Some(outer) = self.trail.pop() {
            self.level = outer;
        } else if !self.page.is_table() {
            self.turn_to(Page::default());
        }
    }

    fn subjects(&self) -> impl Iterator<Item = &Subject> {
        let levels = self.trail.iter().chain([&self.level]);
        levels.filter_map(|level| level.subject.as_ref())
    }

    /// The table's rows as they are shown, and which of them has the cursor.
    fn rows(&self) -> (Vec<&Entry>, usize) {
        let rows = self.listing.rows(&self.level.filter, self.sort);
        let chosen = self.level.chosen.as_ref();
        let cursor = chosen.and_then(|chosen| rows.iter().position(|row| row.is(chosen)));
        (rows, cursor.unwrap_or(0))
    }
}
