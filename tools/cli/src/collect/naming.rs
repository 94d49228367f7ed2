// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names the samples of each session that has ended, and files the result.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{slice, thread};

use anyhow::{Context, Result};
use rprof_analysis::{Filter, Input, Options, Profile, analyse, pack};
use rprof_symbols::{Debuginfod, Library, Sources};
use rprof_views::pyroscope;
use rprof_wire::sample::Mode;

use super::copies::{Copies, Remembering};
use super::folder::Folder;
use super::ledger::Ledger;
use super::sampler::Session;
use crate::routes::files;

/// A library remembers every file, failure and JIT map, so the shared one is renewed this often.
const LIBRARY_LIFE: Duration = Duration::from_secs(60);
/// How long in each minute naming waits for debuginfod. Every board may need the same slow file.
const DEBUGINFOD_WAIT_LIMIT: Duration = Duration::from_secs(2);

/// What is made of a session.
#[derive(Clone, Copy)]
pub(super) enum Product {
    /// A recording that holds its own symbols.
    Recordings,
    /// Requests for Pyroscope.
    Pushes,
}

impl Product {
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Recordings => "rprof",
            Self::Pushes => "push",
        }
    }

    pub(super) fn interval(self) -> Duration {
        Duration::from_secs(match self {
            Self::Recordings => 60,
            Self::Pushes => 15,
        })
    }
}

pub(super) struct Naming<'a> {
    product: Product,
    sources: Sources,
    /// The boards of a fleet mostly run the same files.
    shared: Mutex<SharedLibrary>,
    copies: Copies,
    folder: &'a Folder,
    ledger: &'a Ledger,
}

struct SharedLibrary {
    library: Arc<Library>,
    created_at: Instant,
    /// The value of [`Debuginfod::get_late_file_count`] when `library` was created.
    late_file_count: u64,
}

impl SharedLibrary {
    fn new(sources: &Sources) -> Self {
        Self {
            late_file_count: sources.debuginfod.get_late_file_count(),
            library: Library::new(sources.clone()).into(),
            created_at: Instant::now(),
        }
    }
}

impl<'a> Naming<'a> {
    pub(super) fn new(
        product: Product,
        mut sources: Sources,
        folder: &'a Folder,
        ledger: &'a Ledger,
    ) -> Self {
        sources.debuginfod = match product {
            // Whoever reads a recording can ask the servers, and most are never read.
            Product::Recordings => Debuginfod::default(),
            Product::Pushes => sources.debuginfod.with_wait_limit(DEBUGINFOD_WAIT_LIMIT),
        };
        Self {
            shared: Mutex::new(SharedLibrary::new(&sources)),
            copies: Copies::default(),
            product,
            sources,
            folder,
            ledger,
        }
    }

    /// Works until there are no more sessions.
    pub(super) fn serve(&self, sessions: &Mutex<Receiver<Session<'_>>>) {
        let next = || sessions.lock().expect("waiting does not panic").recv();
        while let Ok(session) = next() {
            let board = &session.board.name;
            if let Err(error) = self.file(session) {
                (self.ledger).dropped(1, format!("{board}: {error:#}"));
            }
        }
    }

    fn file(&self, session: Session<'_>) -> Result<()> {
        let Session { board, start, .. } = session;
        let (mut library, input) = (self.library(), Input::from_bytes(&session.packets));
        let mut needs = pack::needs(&input, &library)?;
        // Without a build ID, two boards may mean different files by one path and size.
        let is_vague = needs.files.iter().any(|(_, it)| it.build_id.is_empty());
        if is_vague && matches!(self.product, Product::Pushes) {
            library = Library::new(self.sources.clone()).beside(&library).into();
            needs = pack::needs(&input, &library)?;
        }
        let source = Remembering {
            copies: &self.copies,
            board: &board.name,
            client: session.client,
            needs: &needs,
        };
        let failures = files::fetch(&source, &needs, &library, |_| {});
        // A goodbye takes some round trips, for which no other board should wait.
        let client = source.client;
        thread::Builder::new().spawn(move || drop(client)).ok();
        let profile = self.profile(&input, &library)?;
        self.ledger.sampled(board, &profile.books());
        for warning in failures.iter().chain(&profile.warnings) {
            self.ledger.warn_once(&board.name, warning);
        }

        let files = match self.product {
            Product::Recordings => vec![(start, [&*session.packets, &library.pack()].concat())],
            Product::Pushes => pyroscope::requests(&profile, &board.labels, start),
        };
        for (time, bytes) in files {
            let added = self.folder.add(&board.name, time, &bytes);
            let removed = added.with_context(|| format!("cannot write in {}", self.folder))?;
            if removed > 0 && matches!(self.product, Product::Pushes) {
                let reason = "the spool is full, so the oldest make way: raise --keep";
                self.ledger.dropped(removed, reason.into());
            }
        }
        Ok(())
    }

    fn profile(&self, input: &Input<'_>, library: &Library) -> Result<Profile> {
        // To Pyroscope, every sample is time that a CPU was in use.
        let modes = match self.product {
            Product::Recordings => Vec::new(),
            Product::Pushes => vec![Mode::User, Mode::Kernel, Mode::Softirq],
        };
        let options = Options {
            filter: Filter {
                modes,
                ..Filter::default()
            },
            ..Options::default()
        };
        Ok(analyse(slice::from_ref(input), library, &options)?)
    }

    fn library(&self) -> Arc<Library> {
        let sources = self.sources.clone();
        let mut shared = self.shared.lock().expect("renewing does not panic");
        let late_file_count = sources.debuginfod.get_late_file_count();
        if shared.created_at.elapsed() > LIBRARY_LIFE {
            *shared = SharedLibrary::new(&sources);
        } else if shared.late_file_count != late_file_count {
            // The old library remembers the downloaded file as missing.
            shared.library = Library::new(sources.clone()).beside(&shared.library).into();
            shared.late_file_count = late_file_count;
        }
        match self.product {
            Product::Pushes => shared.library.clone(),
            Product::Recordings => Library::for_packing(sources).beside(&shared.library).into(),
        }
    }
}
