// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof top`: a live view of a board.
//!
//! One thread (`feed`) keeps a session running and reads its packets. A second (`analyst`) makes a
//! profile of each interval. The main thread shows these, on a terminal or as plain text.

mod analyst;
mod feed;
mod history;
mod interactive;
mod plain;
mod terminal;

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use rprof_analysis::{Profile, memory};
use rprof_record::{Output, Sampling, get_stop_signals, seconds};
use rprof_symbols::Sources;
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;

use crate::reading::warn;
use crate::remote::Remote;
use analyst::Analyst;
use feed::{Control, Feed, Wish};

/// How long the board gets to hear that its session is over, if nothing of it is to be kept.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(mut_arg("table", |it| it.hide(true)))]
#[command(after_help = "Examples:
  rprof top --board board --key-file board.key
  rprof top --board board --key-file board.key -p 412 --symbols build
  rprof top --board board --key-file board.key -i 10 -d 600 -o run.rprof >top.log")]
pub(crate) struct Arguments {
    #[command(flatten)]
    remote: Remote,
    /// A tree of the board's binaries or debug files (repeatable)
    #[arg(long, value_name = "DIR")]
    symbols: Vec<PathBuf>,
    /// The time between updates, from 0.1 to 60
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = interval, allow_negative_numbers = true)]
    interval: Duration,
    /// Quit after this long [default: at q or Ctrl-C]
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    duration: Option<Duration>,
    /// Also write all samples to this recording
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The rows of each table when output is not a terminal; 0 for all
    #[arg(short = 'n', long, value_name = "ROWS", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    sampling: Sampling,
}

/// What the main thread is told.
enum Event {
    /// A session has started.
    Began,
    Interval(Box<Profile>),
    Snapshot(Result<Box<memory::History>, String>),
    /// The session has ended, and this is its recording.
    Ended(File),
    /// Why no samples are coming.
    Waiting(String),
    Warning(String),
    /// There will be no more sessions.
    Finished,
    Failed(anyhow::Error),
    Terminal(crossterm::event::Event),
    Quit,
    /// The terminal has closed.
    Hangup,
    /// Nothing has happened for a while.
    Quiet,
}

/// Where events are shown.
trait Display {
    /// Returns whether to go on.
    fn show(&mut self, event: Event) -> Result<bool>;

    /// Whether the session's last samples are worth any wait.
    fn is_saving(&self) -> bool {
        false
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let sources = Sources::from_env(arguments.symbols.clone())?;
    let mut config = arguments.sampling.config()?;
    ensure!(
        config.table == 0,
        "--table holds samples back for 10 s: leave it out, or use `rprof record`"
    );
    // An interval ends with a delivery, so deliveries must be the more frequent.
    config.latency_ms = (arguments.interval.as_millis() as u32 / 2).min(config.latency_ms);
    let path = arguments.output.as_deref();
    ensure!(
        path != Some(Path::new("-")),
        "standard output has the view: give -o a file's name"
    );
    let mut output = path.map(Output::create).transpose()?;

    let (control, news) = Feed::start(arguments.remote.board()?, config)?;
    let (sender, events) = mpsc::sync_channel(16);
    watch_for_the_end(arguments.duration, &sender)?;
    let analyst = Analyst {
        sources,
        interval: arguments.interval,
        latency: Duration::from_millis(config.latency_ms.into()),
        maps: arguments.sampling.maps(),
        control: control.clone(),
        events: sender.clone(),
    };
    thread::spawn(move || analyst.run(news));

    let is_dumb = env::var_os("TERM").is_some_and(|name| name == "dumb");
    let display: Result<Box<dyn Display>> = match io::stdout().is_terminal() && !is_dumb {
        true => interactive::Interactive::open(control.clone(), sender, arguments.interval)
            .map(|it| Box::new(it) as _),
        false => Ok(Box::new(plain::Plain::new(arguments.top))),
    };
    let shown = display.and_then(|display| show(display, &events, &control, output.as_mut()));
    if let Err(error) = shown {
        control.set(Wish::End);
        if let Some(output) = output.filter(|it| it.written() > 0) {
            warn(&format!(
                "what was recorded is in {}",
                output.path().display()
            ));
        }
        return Err(error);
    }
    if let Some(output) = &mut output {
        (output.commit()).with_context(|| format!("cannot write {}", output.path().display()))?;
        warn(&format!("wrote {}", output.path().display()));
    }
    Ok(())
}

/// Shows events until it is time to quit, and then those that are still on their way.
fn show(
    mut display: Box<dyn Display>,
    events: &Receiver<Event>,
    control: &Arc<Control>,
    mut output: Option<&mut Output>,
) -> Result<()> {
    let (mut quitting, mut finished) = (None::<Instant>, false);
    loop {
        let is_kept = output.is_some() || display.is_saving();
        if quitting.is_some_and(|at| finished || (!is_kept && at.elapsed() > FAREWELL)) {
            return Ok(());
        }
        let mut event = match events.recv_timeout(Duration::from_secs(1)) {
            Ok(Event::Failed(error)) => return Err(error),
            Ok(event) => event,
            Err(RecvTimeoutError::Timeout) => Event::Quiet,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        if let (Event::Ended(recording), Some(output)) = (&mut event, &mut output) {
            append(recording, output)?;
        }
        finished |= matches!(event, Event::Finished);
        let is_quit = matches!(event, Event::Quit);
        let is_hangup = matches!(event, Event::Hangup);
        if !display.show(event)? || is_quit || is_hangup {
            // Signals come in pairs from `timeout` and `sudo`.
            if is_quit && quitting.is_some_and(|at| at.elapsed() > FAREWELL) {
                bail!("interrupted before the last samples had come");
            }
            control.set(Wish::End);
            quitting.get_or_insert_with(Instant::now);
        }
    }
}

fn append(mut recording: &File, output: &mut Output) -> Result<()> {
    let copied = (recording.rewind()).and_then(|()| io::copy(&mut recording, output));
    copied.with_context(|| format!("cannot write {}", output.path().display()))?;
    Ok(())
}

fn watch_for_the_end(duration: Option<Duration>, events: &SyncSender<Event>) -> Result<()> {
    let (mut signals, sender) = (Signals::new(get_stop_signals())?, events.clone());
    thread::spawn(move || {
        // A closing terminal may send several SIGHUPs, and none asks to discard the last samples.
        let make_event = |signal| {
            if signal == SIGHUP {
                Event::Hangup
            } else {
                Event::Quit
            }
        };
        signals
            .forever()
            .all(|signal| sender.send(make_event(signal)).is_ok())
    });
    if let Some(duration) = duration {
        let sender = events.clone();
        thread::spawn(move || {
            thread::sleep(duration);
            sender.send(Event::Quit).ok();
        });
    }
    Ok(())
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(60);
    let interval = seconds(text).ok().filter(|it| allowed.contains(it));
    interval.ok_or("expected from 0.1 to 60 seconds")
}
