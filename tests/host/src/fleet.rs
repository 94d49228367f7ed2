// SPDX-License-Identifier: MIT OR Apache-2.0

//! Boards that are only an agent's end of the link, on loopback, and that count what they send.

pub mod program;
pub mod pyroscope;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{path::Path, thread};

use rprof_link::key::Key;
use rprof_link::message::{MAX_DATA, Reply, Request};
use rprof_link::server::{Caller, Enough, Replies, Server};
use rprof_wire::config::Config;
use rprof_wire::sample::Mode;
use tokio::runtime::{Builder, Handle};
use tokio::{sync::oneshot, time::sleep, time::timeout};

use crate::synthetic::{Synthetic, Tick};
use program::Program;

const CPUS: u16 = 4;
const FLUSH: Duration = Duration::from_secs(1);
/// One thread for all would starve beside a collector that has several for each board.
const BOARDS_PER_THREAD: usize = 20;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What a board does, and has done.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// Each CPU takes this many samples in a session besides those of its rate, each with a stack
    /// of its own.
    pub extra: u64,
    /// If set, the reason for which a session fails after its first packets.
    pub failure: Option<&'static str>,
    /// If set, each session has one more sample, in this program. The board cannot send its file.
    pub program: Option<Program>,
    /// While set, a request for a file gets no answer.
    pub is_file_transfer_paused: bool,
    /// The sessions that have started.
    pub sessions: u32,
    /// The samples that have been sent, apart from the idle ones.
    pub busy: u64,
    /// The idle ones.
    pub idle: u64,
    /// How long all its sessions have lasted.
    pub sampled: Duration,
    /// From the start of its first session to the end of its last.
    pub span: Duration,
    first: Option<Instant>,
}

/// One board.
#[derive(Clone)]
pub struct Simulated {
    /// Where its agent listens.
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

/// Boards that share a key, and the threads that run them until this is dropped.
pub struct Fleet {
    /// The boards.
    pub boards: Vec<Simulated>,
    _running: Vec<oneshot::Sender<()>>,
}

impl Fleet {
    /// Starts the boards, and writes their key to a new file.
    pub fn start(count: usize, key_file: &Path) -> Self {
        Self::start_at(Ipv4Addr::LOCALHOST.into(), count, key_file)
    }

    /// As [`Fleet::start`], with the boards listening on `ip`.
    pub fn start_at(ip: IpAddr, count: usize, key_file: &Path) -> Self {
        let key = Key::generate();
        key.write(key_file).expect("the key is written");
        let (mut boards, mut running) = (Vec::new(), Vec::new());
        while boards.len() < count {
            let driver = Builder::new_current_thread().enable_all().build();
            let driver = driver.expect("a runtime");
            let group_size = BOARDS_PER_THREAD.min(count - boards.len());
            boards.extend((0..group_size).map(|_| Simulated::start(driver.handle(), ip, &key)));
            let (sender, dropped) = oneshot::channel();
            running.push(sender);
            thread::spawn(move || driver.block_on(dropped));
        }
        Self {
            boards,
            _running: running,
        }
    }

    /// A file for `--boards`, in which they are called `b0`, `b1` and so on.
    pub fn listing(&self) -> String {
        let line = |(index, board): (_, &Simulated)| format!("{} name=b{index}\n", board.address);
        Vec::from_iter(self.boards.iter().enumerate().map(line)).concat()
    }
}

impl Simulated {
    /// Its state, to read or to change.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no board has panicked")
    }

    fn start(runtime: &Handle, ip: IpAddr, key: &Key) -> Self {
        let _inside = runtime.enter();
        let mut server = Server::bind((ip, 0).into(), key).expect("a socket");
        let board = Self {
            address: server.address().expect("an address"),
            state: Arc::default(),
        };
        let serving = board.clone();
        runtime.spawn(async move {
            while let Some(caller) = server.accept().await {
                tokio::spawn(serving.clone().serve(caller));
            }
        });
        board
    }

    async fn serve(self, caller: Caller) {
        let Ok(host) = caller.authenticate().await else {
            return;
        };
        while let Some((request, mut replies, enough)) = host.request().await {
            let failure = match request {
                Request::Background(words) => self.sample(&words, &mut replies, enough).await,
                Request::File(_) => {
                    while self.state().is_file_transfer_paused {
                        sleep(POLL_INTERVAL).await;
                    }
                    Some("the file is gone")
                }
                _ => Some("a collector asks only for sessions that give way"),
            };
            replies.finish(failure).await;
        }
    }

    /// Runs a session, on a clock that says 1970. Returns why it failed, if it did.
    async fn sample(
        &self,
        words: &str,
        replies: &mut Replies,
        mut enough: Enough,
    ) -> Option<&'static str> {
        let rate = Config::default().with(words).ok()?.rate;
        let (start, period) = (Instant::now(), 1_000_000_000 / u64::from(rate));
        let before = {
            let mut state = self.state();
            state.sessions += 1;
            state.first.get_or_insert(start);
            state.clone()
        };
        let id = (u32::from(self.address.port()) << 16) | before.sessions;
        let mut session = Synthetic::new(id, b"simulated", CPUS, rate, 0);
        replies.send(Reply::Started).await.ok()?;
        if let Some(program) = &before.program {
            let packet = program.add_sample(&mut session, id, CPUS);
            self.state().busy += 1;
            replies.send(Reply::Data(&packet)).await.ok()?;
        }

        let (mut done, mut is_last) = (0, false);
        while !is_last {
            is_last = before.failure.is_some() || timeout(FLUSH, enough.wait()).await.is_ok();
            let elapsed = start.elapsed();
            let due = 1 + before.extra + elapsed.as_nanos() as u64 / period;
            for slot in done..due {
                (0..CPUS).for_each(|cpu| self.tick(&mut session, cpu, slot, slot * period));
                // The same thread keeps every link alive.
                if slot % 64 == 63 {
                    tokio::task::yield_now().await;
                }
            }
            done = due;
            if is_last {
                let mut state = self.state();
                state.sampled += elapsed;
                state.span = start + elapsed - state.first?;
            }
            let packets = session.packets(due * period, is_last && before.failure.is_none());
            for piece in packets.chunks(MAX_DATA) {
                replies.send(Reply::Data(piece)).await.ok()?;
            }
        }
        before.failure
    }

    /// CPU 0 is idle. The others' stacks spell their tick's number, a frame to a digit.
    fn tick(&self, session: &mut Synthetic, cpu: u16, slot: u64, time: u64) {
        let digits = format!("{cpu}{slot:011}");
        let names = (digits.chars().enumerate()).map(|(depth, it)| format!("step_{depth}_{it}"));
        let names: Vec<_> = names.collect();
        session.sample(Tick {
            cpu,
            time,
            tid: 10,
            name: b"server",
            mode: if cpu == 0 { Mode::Idle } else { Mode::Kernel },
            stack: &Vec::from_iter(names.iter().map(String::as_bytes)),
        });
        match cpu {
            0 => self.state().idle += 1,
            _ => self.state().busy += 1,
        }
    }
}
