// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof collect`: samples many boards without end, for Pyroscope or into a folder.
//!
//! A thread for each board (`sampler`) takes one short session after another. A few workers
//! (`naming`) turn each into files in a bounded `folder`. With `--push` that is the spool, which
//! `pusher` empties.

mod backoff;
mod boards;
mod copies;
mod folder;
mod ledger;
mod naming;
mod pusher;
mod resources;
mod sampler;
mod server;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rprof_record::seconds;
use rprof_symbols::Sources;
use rprof_wire::config::Config;

use crate::reading::warn;
use crate::{maps, remote};
use folder::Folder;
use ledger::Ledger;
use naming::{Naming, Product};
use sampler::Sampler;
use server::Server;

/// The millisecond in which a session starts names it, here and in Pyroscope.
const SHORTEST: Duration = Duration::from_millis(100);
/// The delay between the first connections to two boards. Thousands of simultaneous handshakes
/// would delay each other past their timeout.
const START_SPACING: Duration = Duration::from_millis(7);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof collect --boards boards.txt --key-file fleet.key --push http://pyroscope:4040
  rprof collect --boards boards.txt --key-file fleet.key --dir recordings --keep 10G

Each line of the boards file is HOST[:PORT] [name=NAME] [key-file=FILE] [LABEL=VALUE]...
The server's credentials are RPROF_PUSH_USER and RPROF_PUSH_PASSWORD, or RPROF_PUSH_TOKEN.")]
#[command(group = clap::ArgGroup::new("destination").required(true))]
pub(crate) struct Arguments {
    /// The boards, one on each line
    #[arg(long, value_name = "FILE")]
    boards: PathBuf,
    /// The key of the boards that name none [default: the value of RPROF_KEY]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,

    /// Push profiles to the Grafana Pyroscope server at this address
    #[arg(long, value_name = "URL", group = "destination")]
    push: Option<String>,
    /// The tenant to push as, if the server has several
    #[arg(long, value_name = "ID", conflicts_with = "dir")]
    tenant: Option<String>,
    /// Where profiles wait for the server [default: in ~/.local/state/rprof/spool]
    #[arg(long, value_name = "DIR", conflicts_with = "dir")]
    spool: Option<PathBuf>,
    /// Keep recordings in this folder, in a folder for each board
    #[arg(long, value_name = "DIR", group = "destination")]
    dir: Option<PathBuf>,
    /// The most that the folder or the spool holds. The oldest files make way
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = maps::size)]
    keep: u64,

    /// Samples a second on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value = "20")]
    rate: String,
    /// How much of the call stack to take
    #[arg(long, value_name = "none|fp|full", default_value = "full")]
    stacks: String,
    /// The length of each profile [default: 15 with --push, 60 with --dir]
    #[arg(long, value_name = "SECONDS", value_parser = interval)]
    interval: Option<Duration>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// A tree of the boards' binaries or debug files (repeatable)
    #[arg(long, value_name = "DIR")]
    symbols: Vec<PathBuf>,
}

impl Arguments {
    fn config(&self) -> Result<Config> {
        let mut config = Config::default();
        // Each wake-up of the reader costs the board, and the link loses nothing.
        let fixed = [("latency_ms", "1000"), ("repeat", "0")];
        for (key, value) in [[("rate", &*self.rate), ("stacks", &self.stacks)], fixed].concat() {
            config.set(key, value).map_err(|error| anyhow!("{error}"))?;
        }
        Ok(config)
    }

    /// What is made of each session, where it goes, and the server that it is for.
    fn destination(&self) -> Result<(Product, PathBuf, Option<Server>)> {
        let Some(url) = &self.push else {
            let folder = self.dir.clone().expect("there is a destination");
            return Ok((Product::Recordings, folder, None));
        };
        let server = Server::new(url, self.tenant.as_deref())?;
        let spool = self.spool.clone();
        let spool = spool.map_or_else(|| server.default_spool(&self.boards), Ok)?;
        Ok((Product::Pushes, spool, Some(server)))
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let key = || remote::key(arguments.key_file.as_deref());
    let boards = boards::read(&arguments.boards, key)?;
    let (config, sources) = (
        arguments.config()?,
        Sources::from_env(arguments.symbols.clone())?,
    );
    let (product, path, server) = arguments.destination()?;
    let folder = Folder::open(&path, product.extension(), arguments.keep)?;
    let interval = arguments.interval.unwrap_or(product.interval());
    resources::allow_many_connections();

    let (stop, stopped) = mpsc::channel();
    rprof_record::on_ending(arguments.duration, Box::new(move || _ = stop.send(())))?;
    announce(boards.len(), &config, server.as_ref(), &path);

    let (ledger, stopping) = (&Ledger::default(), &AtomicBool::new(false));
    let naming = Naming::new(product, sources, &folder, ledger);
    // With no room in it, workers that fall behind make sessions longer, and nothing piles up.
    let (finished, sessions) = mpsc::sync_channel(0);
    let sessions = Mutex::new(sessions);
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let pusher_count = pusher::choose_thread_count(boards.len(), interval);
        for server in server.iter().cycle().take(pusher_count) {
            scope.spawn(|| pusher::run(server, &folder, ledger));
        }
        let workers = (0..cores.clamp(4, 16)).map(|_| scope.spawn(|| naming.serve(&sessions)));
        let workers: Vec<_> = workers.collect();
        let samplers = boards.iter().zip(1..).map(|(board, place)| {
            let sampler = Sampler::new(board, &config, finished.clone(), stopping);
            // The boards' sessions then end in turn, not all at once.
            let first = SHORTEST.max(interval / boards.len() as u32 * place);
            let delay = (START_SPACING * (place - 1)).min(first - SHORTEST);
            scope.spawn(move || sampler.run(delay, first - delay, interval))
        });
        let samplers: Vec<_> = samplers.collect();
        drop(finished);

        stopped.recv().ok();
        stopping.store(true, Ordering::Relaxed);
        samplers.iter().for_each(|it| it.thread().unpark());
        let outcomes: Vec<_> = workers.into_iter().map(|it| it.join()).collect();
        folder.close();
        assert!(outcomes.iter().all(Result::is_ok), "a worker has failed");
    });
    Ok(ledger.conclude(&boards, server.map(|_| &folder)))
}

fn announce(boards: usize, config: &Config, server: Option<&Server>, folder: &Path) {
    let (rate, folder) = (config.rate, folder.display());
    let whither = match server {
        Some(server) => format!("for {server}, by way of {folder}"),
        None => format!("into {folder}"),
    };
    let boards = rprof_views::counted(boards as u64, "board");
    warn(&format!("sampling {boards} at {rate} Hz, {whither}"));
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = SHORTEST..=Duration::from_secs(3600);
    let interval = seconds(text).ok().filter(|it| allowed.contains(it));
    interval.ok_or("expected from 0.1 to 3600 seconds")
}
