// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof doctor`: checks all that a recording depends on, and says how to mend what fails.

mod kernel;
mod patient;
mod trial;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anstream::AutoStream;
use anstyle::AnsiColor;
use anyhow::Result;
use rprof_board::facts;
use rprof_link::client;
use rprof_symbols::Sources;

use crate::remote::{self, Board, Remote};
use patient::Patient;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof doctor --board board --key-file board.key --symbols rootfs
  rprof doctor")]
pub(crate) struct Arguments {
    #[command(flatten)]
    remote: Remote,
    /// A tree of the board's binaries or debug files (repeatable)
    #[arg(long, value_name = "DIR")]
    symbols: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Grade {
    Good,
    /// It could not be checked, or there is nothing to mend.
    Note,
    /// Recordings work, but are worse than they could be.
    Warning,
    Failure,
}

/// What one check found.
#[derive(Debug)]
struct Finding {
    grade: Grade,
    text: String,
    remedy: String,
}

impl Grade {
    fn because(self, text: impl Into<String>) -> Finding {
        Finding {
            grade: self,
            text: text.into(),
            remedy: String::new(),
        }
    }
}

impl Finding {
    fn mend(self, remedy: impl Into<String>) -> Self {
        let remedy = remedy.into();
        Self { remedy, ..self }
    }
}

/// Prints findings as they are made.
#[derive(Default)]
struct Chart {
    has_failure: bool,
}

impl Chart {
    fn add(&mut self, subject: &str, finding: Finding) {
        self.has_failure |= finding.grade == Grade::Failure;
        let (word, colour) = match finding.grade {
            Grade::Good => ("ok", AnsiColor::Green),
            Grade::Note => ("note", AnsiColor::Cyan),
            Grade::Warning => ("warn", AnsiColor::Yellow),
            Grade::Failure => ("FAIL", AnsiColor::Red),
        };
        let style = colour.on_default().bold();
        let mut text = format!("{style}{word:<4}{style:#}  {subject:<9} {}\n", finding.text);
        if !finding.remedy.is_empty() {
            text += &format!("{:16}-> {}\n", "", finding.remedy);
        }
        // The exit status has the verdict, whoever is still reading.
        let _ = AutoStream::auto(io::stdout()).write_all(text.as_bytes());
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let sources = Sources::from_env(arguments.symbols.clone())?;
    let mut chart = Chart::default();
    let patient = match arguments.remote.board() {
        Ok(Some(board)) => reach(&board, &mut chart),
        Ok(None) => {
            let text = format!("{VERSION}, checking this machine; --board checks a board");
            chart.add("rprof", Grade::Note.because(text));
            Some(Patient::ThisMachine)
        }
        Err(error) => {
            let subject = match remote::key(arguments.remote.key_file.as_deref()) {
                Ok(_) => "link",
                Err(_) => "key",
            };
            chart.add(subject, Grade::Failure.because(format!("{error:#}")));
            None
        }
    };
    if let Some(patient) = patient
        && let Err(error) = examine(&patient, sources, &mut chart)
    {
        let finding = Grade::Failure.because(format!("the checks broke off: {error:#}"));
        chart.add("rprof", finding);
    }
    Ok(u8::from(chart.has_failure).into())
}

fn reach(board: &Board, chart: &mut Chart) -> Option<Patient> {
    let (name, start) = (&board.name, Instant::now());
    let outcome = board.connect();
    let time = start.elapsed().as_millis();
    let answered = Grade::Good.because(format!("{name} answered in {time} ms"));
    let error = match outcome {
        Ok(client) => {
            chart.add("link", answered);
            chart.add("key", Grade::Good.because("both ends hold the same"));
            return Some(Patient::Board(client.into()));
        }
        Err(error) => error,
    };
    match error.downcast_ref() {
        Some(client::Error::WrongKey) => {
            chart.add("link", answered);
            let finding = Grade::Failure.because("the board has another key").mend(
                "Copy the file that `rprofd serve` uses, by default /etc/rprofd.key, \
                 and name it with --key-file.",
            );
            chart.add("key", finding);
        }
        Some(client::Error::Unreachable) => {
            let finding = Grade::Failure.because(format!("{name} does not answer"));
            let finding = finding.mend(
                "Check the address, that `rprofd serve` runs there, and that no firewall drops \
                 UDP to its port, by default 51080.",
            );
            chart.add("link", finding);
        }
        _ => chart.add("link", Grade::Failure.because(format!("{error:#}"))),
    }
    None
}

fn examine(patient: &Patient, sources: Sources, chart: &mut Chart) -> Result<()> {
    if let Patient::Board(_) = patient {
        let remedy = format!("Put rprofd {VERSION} on the board.");
        match patient.fact(facts::VERSION) {
            Ok(version) if version == VERSION => {
                let text = format!("rprof and rprofd are both {VERSION}");
                chart.add("versions", Grade::Good.because(text));
            }
            Ok(version) => {
                let text = format!("rprof is {VERSION}, but rprofd is {version}");
                chart.add("versions", Grade::Warning.because(text).mend(remedy));
            }
            Err(error) if matches!(error.downcast_ref(), Some(client::Error::Refused(_))) => {
                let finding = Grade::Failure.because("rprofd is too old to be checked");
                chart.add("versions", finding.mend(remedy));
                return Ok(());
            }
            Err(error) => return Err(error),
        }
    }
    if kernel::examine(patient, chart)? {
        trial::examine(patient, sources, chart)?;
    }
    Ok(())
}
