// SPDX-License-Identifier: MIT OR Apache-2.0

//! The course of a recording: start the source, run COMMAND, copy packets until the source ends.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;

use rprof_board::{Process, watchdog};
use rprof_wire::config::Config;
use rprof_wire::outcome::Outcome;
use rprof_wire::packet;

use crate::ending::{CaughtSignals, Ending};
use crate::progress::{Progress, size};
use crate::snapshots::Snapshots;
use crate::workload::{Held, Running};
use crate::{Camera, Options, Output, options};

/// Asks a source, from another thread, to yield what it has left and then end.
pub type Stop = Box<dyn Fn() + Send + Sync>;

/// Prints a line to standard error, after the name of the program.
pub type Warn = fn(&str);

/// Where packets come from.
pub trait Source {
    /// Whether it samples the machine that COMMAND runs on.
    fn is_local(&self) -> bool {
        false
    }

    /// Whether it only receives the packets of sessions that something else starts and stops.
    fn is_passive(&self) -> bool {
        false
    }

    /// Starts the flow of packets.
    fn start(&mut self, config: &Config) -> Result<Stop, Error>;

    /// What takes snapshots of the sampled machine's memory.
    fn camera(&self) -> Result<Camera, Error> {
        Err(Error::Setting("this route cannot take --maps".into()))
    }

    /// Waits for the next whole packets. There are none once it has ended.
    fn read(&mut self) -> Result<&[u8], Error>;

    /// The packets that are known to have been lost on the way so far.
    fn lost_packets(&self) -> u64 {
        0
    }

    /// Says in a few words what came, after the last read.
    fn finish(&mut self) -> Option<String>;
}

/// Why a recording failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An option's value is not valid.
    #[error("{0}")]
    Setting(String),
    /// This machine's module failed.
    #[error(transparent)]
    Board(#[from] rprof_board::Error),
    /// This machine's module gave no snapshot of memory.
    #[error(transparent)]
    Maps(#[from] rprof_board::maps::Error),
    /// Another source failed, for this reason.
    #[error("{0}")]
    Source(String),
    /// The source ended without a packet, and says this of what came.
    #[error("nothing was recorded: {0}")]
    Empty(String),
    /// The output failed.
    #[error("cannot write to {0}: {1}")]
    Output(PathBuf, io::Error),
    /// COMMAND could not be run.
    #[error("cannot run {0}: {1}")]
    Command(PathBuf, io::Error),
    /// A thread or a signal handler could not be set up.
    #[error("cannot watch for the end of the recording: {0}")]
    Watch(io::Error),
    /// It failed part way, and this file holds the part.
    #[error("{0}; what was recorded is in {1}")]
    Partial(Box<Error>, PathBuf),
}

impl Error {
    /// Returns the program's exit status. For a COMMAND that cannot run, it is that of a shell.
    pub fn get_exit_status(&self) -> u8 {
        match self {
            Self::Command(_, error) if error.kind() == io::ErrorKind::NotFound => 127,
            Self::Command(..) => 126,
            _ => 1,
        }
    }
}

/// A whole recording.
pub struct Recorded {
    /// COMMAND's exit status, or zero.
    pub status: u8,
    /// A sentence on what was written.
    pub summary: String,
    /// Whether it stopped early because the output is in RAM, so that nothing should be appended.
    pub is_memory_low: bool,
    ending: Arc<Ending>,
}

impl Recorded {
    /// Lets the next Ctrl-C or `SIGTERM` call `on_interrupt` and terminate the process.
    pub fn allow_interrupt(&self, on_interrupt: impl Fn() + Send + Sync + 'static) {
        self.ending.allow_interrupt(Box::new(on_interrupt));
    }
}

/// Records from `source` into `output` until it ends or `options` or a signal say to stop.
pub fn record(
    options: &Options,
    source: &mut (impl Source + ?Sized),
    output: &mut Output,
    warn: Warn,
) -> Result<Recorded, Error> {
    let mut config = options.sampling.config()?;
    let cannot_run = |error| Error::Command(options.command[0].clone().into(), error);

    let mut processes = Vec::new();
    if source.is_local() && config.pid != 0 {
        processes.push(Process::open(config.pid)?);
    }
    let mut held = None;
    if let [program, arguments @ ..] = &options.command[..] {
        let stdout_is_taken = options.output == Path::new("-");
        let child = Held::new(program, arguments, stdout_is_taken).map_err(cannot_run)?;
        processes.push(Process::open(child.pid)?);
        if source.is_local() && config.pid == 0 && !options.all {
            options::set(&mut config, "pid", &child.pid.to_string())?;
        }
        held = Some(child);
    }

    // The first and the last are taken outside the session, so its rings do not show as growth.
    let begin = |interval| Snapshots::begin(source.camera()?, interval);
    let mut snapshots = options.sampling.maps().map(begin).transpose()?;

    output.monitor_memory();
    let signals = CaughtSignals::register().map_err(Error::Watch)?;
    let ending = Ending::start(source.start(&config)?, signals).map_err(Error::Watch)?;
    // It outlasts the session, because COMMAND may be the task that starves this process.
    let watchdog = source.is_local().then(watchdog::Guard::acquire);
    if let Some(duration) = options.duration {
        ending.after(duration).map_err(Error::Watch)?;
        if let Some(watchdog) = &watchdog {
            watchdog.set_timeout(duration);
        }
    }
    for process in processes {
        ending.on_exit(process).map_err(Error::Watch)?;
    }
    let command = held.map(|held| held.release(warn));
    let mut command = command.transpose().map_err(cannot_run)?;

    // A line that is redrawn would garble COMMAND's output.
    let progress = command.is_none().then(Progress::new).flatten();
    let copied = copy(source, output, progress, snapshots.as_mut(), &ending, warn);
    ending.stop_source();
    let is_memory_low = copied.as_ref().is_ok_and(|copied| copied.is_memory_low);
    let is_complete_run =
        !is_memory_low && !ending.has_signal() && command.as_mut().is_some_and(Running::has_exited);
    let outcome = match is_complete_run {
        true => Outcome::CompleteRun,
        false => Outcome::Interval,
    };
    let concluded = copied.and_then(|copied| {
        let session_id = copied.session_id.filter(|_| !source.is_passive());
        let trailer = session_id.map_or(Vec::new(), |id| outcome.encode(id));
        conclude(source, output, snapshots.as_mut(), trailer)
    });
    let contents = match concluded {
        Err(error) if output.written() > 0 && !output.is_stream() => {
            return Err(Error::Partial(error.into(), output.path().into()));
        }
        contents => contents?,
    };

    let (path, size) = (output.path().display(), size(output.written()));
    let mut summary = match contents {
        Some(contents) => format!("wrote {path}: {contents} ({size})"),
        None => format!("wrote {path} ({size})"),
    };
    summary.extend(snapshots.as_ref().map(Snapshots::summary));
    // Stopping early is meant to protect COMMAND too, so it runs for as long as it would have.
    if is_memory_low && command.is_some() {
        ending.wait();
    }
    let status = command.map(Running::finish).transpose();
    Ok(Recorded {
        status: status.map_err(cannot_run)?.unwrap_or(0),
        summary,
        is_memory_low,
        ending,
    })
}

/// The result of [`copy`].
struct Copied {
    /// That of the first packet.
    session_id: Option<u32>,
    /// Whether it stopped the source because the output is in RAM.
    is_memory_low: bool,
}

/// Copies packets until the source ends. Snapshots have a thread of their own, since reads block.
fn copy(
    source: &mut (impl Source + ?Sized),
    output: &mut Output,
    mut progress: Option<Progress>,
    snapshots: Option<&mut Snapshots>,
    ending: &Ending,
    warn: Warn,
) -> Result<Copied, Error> {
    let path = output.path().to_owned();
    let cannot_write = |error| Error::Output(path.clone(), error);
    let output = Mutex::new(output);
    let lock = || output.lock().expect("writing does not panic");
    let low_memory = OnceLock::new();
    let mut session_id = None;
    let write = |packets: &[u8]| {
        let mut output = lock();
        output.write_all(packets)?;
        if low_memory.get().is_none() {
            if let Err(error) = output.check_memory() {
                low_memory.get_or_init(|| error);
                ending.stop_source();
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let (running, ended) = mpsc::channel();
        let repeating = snapshots.map(|snapshots| {
            thread::Builder::new().spawn_scoped(scope, move || snapshots.repeat(ended, write))
        });
        let repeating = repeating.transpose().map_err(Error::Watch)?;
        while let packets @ [_, ..] = source.read()? {
            session_id = session_id.or_else(|| packet::session_of(packets));
            write(packets).map_err(cannot_write)?;
            if let Some(progress) = &mut progress {
                progress.note(packets);
                progress.show(lock().written(), source.lost_packets());
            }
        }
        drop(running);
        let outcome = repeating.map(|thread| thread.join().expect("snapshots do not panic"));
        outcome.unwrap_or(Ok(())).map_err(cannot_write)
    })?;
    drop(progress);
    if let Some(cause) = low_memory.get() {
        let path = path.display();
        warn(&format!(
            "stopped recording to {path} early: {cause}; use -o with a file on a disk"
        ));
    }
    Ok(Copied {
        session_id,
        is_memory_low: low_memory.get().is_some(),
    })
}

/// Ends the session, and the file with `trailer`, and returns what the source says of it.
fn conclude(
    source: &mut (impl Source + ?Sized),
    output: &mut Output,
    snapshots: Option<&mut Snapshots>,
    mut trailer: Vec<u8>,
) -> Result<Option<String>, Error> {
    let contents = source.finish();
    if output.written() == 0 {
        return Err(Error::Empty(contents.unwrap_or_default()));
    }
    if let Some(snapshots) = snapshots {
        snapshots.take();
        trailer.extend(snapshots.packets());
    }
    match output.write_all(&trailer).and_then(|()| output.commit()) {
        Ok(()) => Ok(contents),
        Err(error) => Err(Error::Output(output.path().into(), error)),
    }
}
