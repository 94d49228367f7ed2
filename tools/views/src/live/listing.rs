// SPDX-License-Identifier: MIT OR Apache-2.0

//! The tables of functions, calls, processes and threads.

use std::cmp::Reverse;

use foldhash::HashMap;
use rprof_analysis::Profile;
use rprof_analysis::profile::{Function, Object, Thread};
use rprof_analysis::table::Id;
use rprof_wire::sample::Mode;

use super::line::{BAD, BOLD, DIM, Line, PLAIN, WARNING};
use super::{Page, Sort};
use crate::abbreviation::abbreviate;
use crate::totals::Totals;
use crate::wording::{self, number, share};

/// What a row stands for, in terms that hold from one profile to the next.
#[derive(Clone, PartialEq)]
pub(super) enum Subject {
    Function(String, Object),
    /// All processes of this name.
    Program(String),
    Thread(Thread),
}

impl Subject {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Function(name, _) | Self::Program(name) => name,
            Self::Thread(thread) => &thread.name,
        }
    }

    fn function(profile: &Profile, id: Id<Function>) -> Self {
        let function = &profile.functions[id];
        let object = profile.objects[function.object].clone();
        Self::Function(function.name.clone(), object)
    }

    fn admits(&self, thread: &Thread) -> bool {
        match self {
            Self::Function(..) => true,
            Self::Program(name) => thread.process.name == *name,
            Self::Thread(wanted) => thread == wanted,
        }
    }
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) subject: Subject,
    /// How it stands to the function that was opened, if one was.
    relation: &'static str,
    /// Its file, or its process.
    place: String,
    own: u64,
    total: u64,
    /// Whether its own samples are those of a CPU with nothing to do.
    is_idle: bool,
}

impl Entry {
    fn new(subject: Subject, place: String, own: u64, total: u64) -> Self {
        Self {
            subject,
            relation: "",
            place,
            own,
            total,
            is_idle: false,
        }
    }

    fn function(profile: &Profile, id: Id<Function>, own: u64, total: u64) -> Self {
        let place = profile.objects[profile.functions[id].object].name.clone();
        Self::new(Subject::function(profile, id), place, own, total)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.relation == other.relation && self.subject == other.subject
    }
}

#[derive(Default)]
pub(super) struct Listing {
    pub(super) has_totals: bool,
    /// What is known of the function that was opened.
    pub(super) caption: String,
    /// Of the share, the name and the place.
    headings: [&'static str; 3],
    entries: Vec<Entry>,
    /// The samples that make 100%.
    whole: u64,
}

impl Listing {
    /// The table of a `page` on which these `subjects` were opened in turn.
    pub(super) fn new(
        profile: &Profile,
        totals: &Totals<'_>,
        page: Page,
        subjects: &[&Subject],
    ) -> Self {
        match (page, subjects) {
            (Page::Processes, []) => Self::programs(profile, totals),
            (Page::Threads, []) => Self::threads(profile, totals),
            (Page::Processes | Page::Threads, [owner, rest @ ..]) => {
                let part =
                    Totals::weighing(profile, |it| owner.admits(&profile.threads[it.thread]));
                Self::new(profile, &part, Page::Functions, rest)
            }
            (_, []) => Self::functions(profile, totals),
            (_, [.., function]) => Self::calls(profile, totals, function),
        }
    }

    fn of(profile: &Profile, headings: [&'static str; 3], entries: Vec<Entry>) -> Self {
        Self {
            headings,
            entries,
            whole: profile.books().recorded,
            ..Self::default()
        }
    }

    fn functions(profile: &Profile, totals: &Totals<'_>) -> Self {
        let rows = totals.functions().into_iter();
        let idle = totals
            .by_sample(|sample| (sample.mode == Mode::Idle).then(|| profile.running(sample.stack)));
        let entries = rows.map(|row| Entry {
            is_idle: (idle.iter()).any(|it| it.key == Some(row.key) && it.own == row.own),
            ..Entry::function(profile, row.key, row.own, row.total)
        });
        Self {
            has_totals: true,
            ..Self::of(profile, ["Self", "Function", "File"], entries.collect())
        }
    }

    fn calls(profile: &Profile, totals: &Totals<'_>, subject: &Subject) -> Self {
        let mut listing = Self::of(profile, ["Share", "Function", "File"], Vec::new());
        let Some(row) = totals.functions().into_iter().find(|row| {
            profile.functions[row.key].name == subject.name()
                && Subject::function(profile, row.key) == *subject
        }) else {
            return listing;
        };
        let [own, total] = [row.own, row.total].map(|count| share(count, listing.whole));
        (listing.caption, listing.whole) = (format!("{own} self, {total} total"), row.total);
        for ((caller, callee), count) in totals.calls() {
            for (end, other, relation) in
                [(callee, caller, "called from"), (caller, callee, "calls")]
            {
                if end == row.key && count > 0 {
                    listing.entries.push(Entry {
                        relation,
                        ..Entry::function(profile, other, count, count)
                    });
                }
            }
        }
        listing
    }

    fn programs(profile: &Profile, totals: &Totals<'_>) -> Self {
        let mut pids = HashMap::<_, Vec<_>>::default();
        for row in totals.processes() {
            pids.entry(&row.key.name).or_default().push(row.key.pid);
        }
        let rows = totals.by_sample(|sample| &profile.threads[sample.thread].process.name);
        let entries = rows.into_iter().map(|row| {
            let place = wording::pids(&pids[row.key]);
            Entry::new(Subject::Program(row.key.clone()), place, row.own, row.total)
        });
        Self::of(profile, ["Share", "Process", "PID"], entries.collect())
    }

    fn threads(profile: &Profile, totals: &Totals<'_>) -> Self {
        let entries = totals.threads().into_iter().map(|row| {
            let place = match row.key.tid {
                0 => String::new(),
                tid => format!("{tid} in {}", row.key.process.name),
            };
            Entry::new(Subject::Thread(row.key.clone()), place, row.own, row.total)
        });
        Self::of(profile, ["Share", "Thread", "TID"], entries.collect())
    }

    /// The rows whose name or place holds `filter`, in any letter case.
    pub(super) fn rows(&self, filter: &str, sort: Sort) -> Vec<&Entry> {
        let filter = filter.trim().to_lowercase();
        let holds = |text: &str| filter.is_empty() || text.to_lowercase().contains(&filter);
        let mut rows: Vec<_> = self.entries.iter().collect();
        rows.retain(|row| holds(row.subject.name()) || holds(&row.place));
        match sort {
            Sort::Own => rows.sort_by_key(|row| (row.relation, Reverse(row.own))),
            Sort::Total => rows.sort_by_key(|row| (row.relation, Reverse(row.total))),
            Sort::Name => rows.sort_by_key(|&row| (row.relation, row.subject.name())),
        }
        rows
    }

    pub(super) fn heading(&self, sort: Sort, width: usize) -> Line {
        let sort = match sort {
            Sort::Total if !self.has_totals => Sort::Own,
            sort => sort,
        };
        let mark = |text: &str, by| format!("{}{text}", if sort == by { "▼" } else { "" });
        let [own, name, place] = self.headings;
        let own = Line::new(BOLD, format!("{:>7}", mark(own, Sort::Own)));
        let name = Line::new(BOLD, mark(name, Sort::Name));
        let figures = [mark("Total", Sort::Total), "Samples".into()];
        self.cells(own, figures, name, place, width).restyled(BOLD)
    }

    pub(super) fn line(&self, row: &Entry, width: usize) -> Line {
        let heat = match row.own as f64 / self.whole.max(1) as f64 {
            _ if row.is_idle || row.subject.name() == "[idle]" => DIM,
            0.2.. => BAD,
            0.05.. => WARNING,
            _ => PLAIN,
        };
        let own = Line::new(heat, format!("{:>7}", share(row.own, self.whole)));
        let name = match row.relation {
            "" => Line::default(),
            relation => Line::new(DIM, format!("{relation:<12}")),
        };
        let name = name.with(PLAIN, abbreviate(row.subject.name(), width / 2));
        let name = name.with(DIM, if row.is_idle { "  (idle)" } else { "" });
        let figures = [share(row.total, self.whole), number(row.own)];
        self.cells(own, figures, name, &row.place, width)
    }

    /// A narrow screen goes without the place, then the samples, then the total.
    fn cells(
        &self,
        mut line: Line,
        [total, samples]: [String; 2],
        name: Line,
        place: &str,
        width: usize,
    ) -> Line {
        if self.has_totals && width >= 36 {
            line = line.with(PLAIN, format!("{total:>8}"));
        }
        if width >= 50 {
            line = line.with(PLAIN, format!("{samples:>10}"));
        }
        line = line.with(PLAIN, "  ");
        let room = width.saturating_sub(line.width());
        if width < 70 {
            return line.then(name.fitted(room));
        }
        let place = Line::new(DIM, format!("  {place}")).fitted((room / 3).min(34));
        line.then(name.fitted(room - place.width())).then(place)
    }
}
