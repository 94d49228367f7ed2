// SPDX-License-Identifier: MIT OR Apache-2.0

//! The two ends of the agent's link, over loopback, with a stand-in for the module.

use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::{io, thread, time::Duration};

use rprof_link::client::{Client, Error};
use rprof_link::key::Key;
use rprof_link::message::{Reply, Request};
use rprof_link::server::{Caller, Replies, Server};
use rprof_wire::books::Books;
use rprof_wire::config::{Config, MAX_TEXT};

const PIECE: usize = 10_000;

/// A board that serves until the tests end.
struct Board {
    address: SocketAddr,
    key: Key,
    /// How many bytes of the endless session the link has accepted.
    sent: Arc<AtomicUsize>,
    /// Gets a message when a session is told to stop or loses its host.
    stops: mpsc::Receiver<()>,
}

impl Board {
    fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let key = Key::generate();
        let bind = async { Server::bind("127.0.0.1:0".parse().unwrap(), &key) };
        let mut server = runtime.block_on(bind).unwrap();
        let (stopped, stops) = mpsc::channel();
        let address = server.address().unwrap();
        let board = Self {
            address,
            key,
            sent: Arc::default(),
            stops,
        };
        let sent = board.sent.clone();
        let serve = async move {
            while let Some(caller) = server.accept().await {
                tokio::spawn(answer(caller, sent.clone(), stopped.clone()));
            }
        };
        thread::spawn(move || runtime.block_on(serve));
        board
    }

    fn connect(&self) -> Client {
        Client::connect(&[self.address], &self.key).unwrap()
    }
}

/// A session echoes its words. File N has N pieces, and with a rate of 1 a session has no end.
async fn answer(
    caller: Caller,
    sent: Arc<AtomicUsize>,
    stopped: mpsc::Sender<()>,
) -> io::Result<()> {
    let host = caller.authenticate().await?;
    while let Some((request, mut replies, mut enough)) = host.request().await {
        let mut reason = None;
        match request {
            Request::Record(words) if words.starts_with("rate=1 ") => {
                replies.send(Reply::Started).await?;
                tokio::spawn(send_endless_session(replies, sent.clone()));
                continue;
            }
            Request::Record(words) => {
                replies.send(Reply::Started).await?;
                replies.send(Reply::Data(words.as_bytes())).await?;
                enough.wait().await;
                let _ = stopped.send(());
                replies.send(Reply::Data(b"the tail")).await?;
                replies
                    .send(Reply::Books(Books {
                        due: 7,
                        ..Books::default()
                    }))
                    .await?;
            }
            Request::Background(words) if words.starts_with("rate=1 ") => {
                replies.end(Reply::Busy("it is busy")).await;
                continue;
            }
            Request::Background(_) => {
                replies.send(Reply::Started).await?;
                replies.send(Reply::Data(b"the tail")).await?;
                replies.end(Reply::Yielded("another\nhost")).await;
                continue;
            }
            Request::Fact(name) => replies.send(Reply::Data(name.as_bytes())).await?,
            Request::File(piece_count) => {
                for index in 0..piece_count {
                    replies.send(Reply::Data(&[index as u8; PIECE])).await?;
                }
            }
            Request::Maps => reason = Some("there is no module".into()),
            Request::JitMap { pid, start } => reason = Some(format!("{pid}\x1b[2J\n{start}")),
        }
        replies.finish(reason.as_deref()).await;
    }
    Ok(())
}

async fn send_endless_session(mut replies: Replies, sent: Arc<AtomicUsize>) -> io::Result<()> {
    for piece in 0..u64::MAX {
        replies.send(Reply::Data(&[piece as u8; PIECE])).await?;
        sent.fetch_add(PIECE, Relaxed);
    }
    Ok(())
}

fn pieces(count: u8) -> Vec<u8> {
    (0..count).flat_map(|piece| [piece; PIECE]).collect()
}

/// Passes datagrams between one host and the board, once the handshake is over with a fifth of
/// them lost and some doubled.
fn lossy_relay(board: SocketAddr) -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    thread::spawn(move || {
        let (mut random, mut datagram, mut host) = (fastrand::Rng::with_seed(1), [0; 2048], board);
        for index in 0..usize::MAX {
            let (length, from) = socket.recv_from(&mut datagram).unwrap();
            let to = if from == board { host } else { board };
            host = if from == board { host } else { from };
            let copies = if index < 10 {
                1
            } else {
                [0, 1, 1, 1, 2][random.usize(..5)]
            };
            for _ in 0..copies {
                socket.send_to(&datagram[..length], to).unwrap();
            }
        }
    });
    address
}

#[test]
fn a_stopped_session_delivers_its_tail_and_books() {
    let client = Board::start().connect();
    let config = Config::default().with("rate=250 cpus=1-2").unwrap();
    let (mut answer, stopper) = client.record(&config).unwrap();
    assert_eq!(answer.read().unwrap(), config.to_string().as_bytes());
    stopper.stop();
    assert_eq!(answer.read().unwrap(), b"the tail");
    assert_eq!(answer.read().unwrap(), b"");
    assert_eq!(answer.books().unwrap().due, 7);
    assert_eq!(
        client.fetch(&Request::File(3), u64::MAX).unwrap(),
        pieces(3)
    );
}

#[test]
fn a_background_session_hears_why_it_ended_or_never_began() {
    let client = Board::start().connect();
    let (mut answer, _stopper) = client.record_in_background(&Config::default()).unwrap();
    assert_eq!(answer.read().unwrap(), b"the tail");
    assert_eq!(answer.yielded_to(), None);
    assert_eq!(answer.read().unwrap(), b"");
    assert_eq!(answer.yielded_to(), Some(r"another\nhost"));

    let refusal = client.record_in_background(&Config::default().with("rate=1").unwrap());
    assert!(matches!(refusal, Err(Error::Busy(reason)) if reason == "it is busy"));
}

#[test]
fn a_host_that_leaves_stops_its_session() {
    let board = Board::start();
    let client = board.connect();
    let _session = client.record(&Config::default()).unwrap();
    assert!(board.stops.try_recv().is_err());
    drop(client);
    board.stops.recv_timeout(Duration::from_secs(10)).unwrap();
}

#[test]
fn strangers_are_refused_and_crowd_nobody_out() {
    let board = Board::start();
    for _ in 0..40 {
        let refusal = Client::connect(&[board.address], &Key::generate()).err();
        assert!(matches!(refusal, Some(Error::WrongKey)), "{refusal:?}");
    }
    assert_eq!(
        board.connect().fetch(&Request::File(1), u64::MAX).unwrap(),
        pieces(1)
    );
}

/// Has the board begin a handshake with 127.0.0.2 that never ends, as an overheard ticket allows.
fn leave_a_handshake_open(board: &Board) {
    let [front, back] = ["127.0.0.1:0", "127.0.0.2:0"].map(|at| UdpSocket::bind(at).unwrap());
    let (address, key) = (front.local_addr().unwrap(), board.key.clone());
    // Both ends retransmit to these ports until they time out, so no other socket may get them.
    let reserved_sockets = [&front, &back].map(|socket| socket.try_clone().unwrap());
    thread::spawn(move || {
        drop(Client::connect(&[address], &key));
        drop(reserved_sockets);
    });
    let mut datagram = [0; 2048];
    let (length, caller) = front.recv_from(&mut datagram).unwrap();
    let ticket = datagram[6..26].to_vec();
    back.send_to(&datagram[..length], board.address).unwrap();
    let retry = back.recv(&mut datagram).unwrap();
    front.send_to(&datagram[..retry], caller).unwrap();
    // The first datagram may come again before the answer to the Retry, which lacks the ticket.
    loop {
        let length = front.recv(&mut datagram).unwrap();
        if datagram[6..26] != ticket {
            back.send_to(&datagram[..length], board.address).unwrap();
            return;
        }
    }
}

#[test]
fn handshakes_that_never_end_crowd_nobody_out() {
    let board = Board::start();
    for _ in 0..40 {
        leave_a_handshake_open(&board);
    }
    assert_eq!(
        board.connect().fetch(&Request::File(1), u64::MAX).unwrap(),
        pieces(1)
    );
}

#[test]
fn a_request_that_is_too_long_is_refused_and_costs_no_other() {
    let client = Board::start().connect();
    let too_long = Request::Record("x".repeat(MAX_TEXT + 1));
    let refusal = client.fetch(&too_long, 1).unwrap_err().to_string();
    assert!(refusal.contains("not understood"), "{refusal}");
    assert_eq!(
        client.fetch(&Request::File(1), u64::MAX).unwrap(),
        pieces(1)
    );
}

#[test]
fn the_address_that_answers_is_used() {
    let (board, silent) = (Board::start(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let client = Client::connect(&[silent.local_addr().unwrap(), board.address], &board.key);
    assert_eq!(
        client.unwrap().fetch(&Request::File(1), u64::MAX).unwrap(),
        pieces(1)
    );
}

#[test]
fn a_lossy_link_loses_nothing() {
    let board = Board::start();
    let client = Client::connect(&[lossy_relay(board.address)], &board.key).unwrap();
    assert!(client.fetch(&Request::File(20), u64::MAX).unwrap() == pieces(20));
}

#[test]
fn a_stalled_host_holds_the_board_back() {
    let board = Board::start();
    let client = board.connect();
    let (mut answer, _stopper) = client
        .record(&Config::default().with("rate=1").unwrap())
        .unwrap();
    // The session's stream has priority over a file's, so a file of several send windows arrives
    // with no progress of the session only if flow control has blocked the session.
    let mut sent_before = 0;
    loop {
        assert!(client.fetch(&Request::File(200), u64::MAX).unwrap() == pieces(200));
        let sent = board.sent.load(Relaxed);
        assert!(
            (1..2 << 20).contains(&sent),
            "the link accepted {sent} bytes that the host did not read"
        );
        if sent == sent_before {
            break;
        }
        sent_before = sent;
    }
    for piece in 0..400 {
        assert!(answer.read().unwrap() == [piece as u8; PIECE]);
    }
}

#[test]
fn a_board_cannot_exceed_a_limit_or_write_to_the_terminal() {
    let client = Board::start().connect();
    let too_long = client.fetch(&Request::File(2), PIECE as u64).unwrap_err();
    assert!(
        too_long.to_string().contains("over 10000 bytes"),
        "{too_long}"
    );
    let refusal = client
        .fetch(
            &Request::JitMap {
                pid: 5,
                start: u64::MAX,
            },
            1,
        )
        .unwrap_err();
    assert_eq!(
        refusal.to_string(),
        format!("on the board, 5\\u{{1b}}[2J\\n{}", u64::MAX)
    );
}
