// SPDX-License-Identifier: MIT OR Apache-2.0

//! The host's end of the link, with calls that block.

mod suspension;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::{io, thread, time::Duration};

use quinn::{
    ClientConfig, Connection, ConnectionError, Endpoint, ReadError, RecvStream, SendStream,
    TokioRuntime, TransportErrorCode,
};
use rprof_wire::{books::Books, config::Config};
use tokio::runtime::{Builder, Handle};
use tokio::{sync::oneshot, task::JoinSet, time::timeout};

use crate::key::Key;
use crate::message::{Reply, Request, not_understood};
use crate::transport::{self, IDLE_TIMEOUT};
use suspension::SuspensionDetector;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// How long a goodbye may take to leave.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(50);
/// Far more than a module's largest map of memory takes.
const MAX_SNAPSHOT: u64 = 256 << 20;

/// Why the link did not deliver. Text from the board has its control characters escaped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing answered.
    #[error("the board is unreachable: no answer over UDP in {} s; check the address, and that `rprofd serve` runs there", CONNECT_TIMEOUT.as_secs())]
    Unreachable,
    /// The two ends have different keys.
    #[error("wrong key: copy the key file that `rprofd serve` uses on the board")]
    WrongKey,
    /// The board stopped answering.
    #[error("the link was lost: the board stopped answering")]
    Silent,
    /// This process was stopped, or its machine slept, for this long.
    #[error("the link was lost: rprof was suspended for about {} s, and a board waits only {} s", .0.as_secs(), IDLE_TIMEOUT.as_secs_f32())]
    Suspended(Duration),
    /// The board will not or cannot do what was asked, for this reason.
    #[error("on the board, {0}")]
    Refused(String),
    /// A background session did not start, because of the session that this describes.
    #[error("on the board, {0}")]
    Busy(String),
    /// The connection ended for another reason.
    #[error("the link was lost: {0}")]
    Lost(String),
    /// This machine's socket failed, or a message made no sense.
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    /// Replaces a connection failure with its cause, if that is a suspension of this process.
    fn attribute_to_suspension(self, detector: &SuspensionDetector) -> Self {
        match (&self, detector.find_recent_suspension()) {
            (Self::Silent | Self::Lost(_), Some(length)) => Self::Suspended(length),
            _ => self,
        }
    }
}

impl From<ConnectionError> for Error {
    fn from(error: ConnectionError) -> Self {
        match error {
            ConnectionError::TimedOut => Self::Silent,
            ConnectionError::ConnectionClosed(close)
                if close.error_code == TransportErrorCode::CONNECTION_REFUSED =>
            {
                Self::WrongKey
            }
            error => Self::Lost(printable(&error.to_string())),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(ReadError::ConnectionLost(cause)) => cause.clone().into(),
            _ => Self::Io(error),
        }
    }
}

fn printable(text: &str) -> String {
    let escape = |c: char| match c {
        '\'' | '"' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().take(400).map(escape).collect()
}

/// A connection to an agent. A thread keeps it alive while the caller does other things.
pub struct Client {
    runtime: Handle,
    endpoint: Endpoint,
    connection: Connection,
    suspension: SuspensionDetector,
    /// Ends the thread when dropped.
    _running: oneshot::Sender<()>,
}

impl Client {
    /// Connects to whichever of a board's addresses answers first.
    pub fn connect(addresses: &[SocketAddr], key: &Key) -> Result<Self, Error> {
        let driver = Builder::new_current_thread().enable_all().build()?;
        let runtime = driver.handle().clone();
        let (running, dropped) = oneshot::channel();
        thread::Builder::new().spawn(move || driver.block_on(dropped))?;

        let (endpoint, connection) = runtime.block_on(async {
            let first = timeout(CONNECT_TIMEOUT, dial_all(addresses, key)).await;
            first.unwrap_or(Err(Error::Unreachable))
        })?;
        let suspension = SuspensionDetector::default();
        runtime.spawn(suspension.clone().run());
        Ok(Self {
            suspension,
            runtime,
            endpoint,
            connection,
            _running: running,
        })
    }

    /// Starts a session. Other requests can be made while it runs.
    pub fn record(&self, config: &Config) -> Result<(Answer, Stopper), Error> {
        self.start(&Request::Record(config.to_string()))
    }

    /// Starts a session that gives way to any host's [`Client::record`]: see
    /// [`Answer::yielded_to`]. Fails with [`Error::Busy`] while another session runs.
    pub fn record_in_background(&self, config: &Config) -> Result<(Answer, Stopper), Error> {
        self.start(&Request::Background(config.to_string()))
    }

    fn start(&self, request: &Request) -> Result<(Answer, Stopper), Error> {
        let (mut answer, stream) = self.ask(request)?;
        match answer.next()? {
            Reply::Started => Ok((answer, Stopper(stream.into()))),
            _ => Err(not_understood().into()),
        }
    }

    /// Takes a snapshot of the board's physical memory, whoever is sampling it.
    pub fn snapshot(&self) -> Result<Vec<u8>, Error> {
        self.fetch(&Request::Maps, MAX_SNAPSHOT)
    }

    /// Fetches a file, a JIT map or a fact of at most `limit` bytes.
    pub fn fetch(&self, request: &Request, limit: u64) -> Result<Vec<u8>, Error> {
        let (mut answer, _) = self.ask(request)?;
        let mut contents = Vec::new();
        loop {
            match answer.read()? {
                [] => return Ok(contents),
                piece if (contents.len() + piece.len()) as u64 > limit => {
                    return Err(Error::Refused(format!("it has over {limit} bytes")));
                }
                piece => contents.extend_from_slice(piece),
            }
        }
    }

    fn ask(&self, request: &Request) -> Result<(Answer, SendStream), Error> {
        let result: Result<_, Error> = self.runtime.block_on(async {
            let (mut send, stream) = self.connection.open_bi().await?;
            request.write(&mut send).await?;
            let answer = Answer {
                runtime: self.runtime.clone(),
                suspension: self.suspension.clone(),
                stream,
                body: Vec::new(),
                books: None,
                yielded_to: None,
            };
            Ok((answer, send))
        });
        result.map_err(|error| error.attribute_to_suspension(&self.suspension))
    }
}

impl Drop for Client {
    /// Frees the profiler now, rather than when the board notices the silence.
    fn drop(&mut self) {
        self.connection.close(0u8.into(), b"");
        let goodbye = async { timeout(CLOSE_TIMEOUT, self.endpoint.wait_idle()).await };
        let _ = self.runtime.block_on(goodbye);
    }
}

async fn dial_all(addresses: &[SocketAddr], key: &Key) -> Result<(Endpoint, Connection), Error> {
    let config = transport::host(key);
    let dial = |&address| dial(address, config.clone());
    let mut attempts: JoinSet<_> = addresses.iter().map(dial).collect();
    let mut outcome = Err(Error::Unreachable);
    while let Some(attempt) = attempts.join_next().await {
        outcome = attempt.expect("dialling does not panic");
        // A socket that cannot be made says nothing of the other addresses.
        if !matches!(outcome, Err(Error::Io(_))) {
            break;
        }
    }
    outcome
}

async fn dial(address: SocketAddr, config: ClientConfig) -> Result<(Endpoint, Connection), Error> {
    let any: IpAddr = match address {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = transport::bind_receiver((any, 0).into())?;
    let endpoint = Endpoint::new(Default::default(), None, socket, Arc::new(TokioRuntime))?;
    // An address as the server's name keeps the name out of the handshake's clear text.
    let connecting = endpoint.connect_with(config, address, &address.ip().to_string());
    let connection = connecting.map_err(io::Error::other)?.await?;
    Ok((endpoint, connection))
}

/// The board's answer to one request.
pub struct Answer {
    runtime: Handle,
    suspension: SuspensionDetector,
    stream: RecvStream,
    body: Vec<u8>,
    books: Option<Books>,
    yielded_to: Option<String>,
}

impl Answer {
    /// Waits for the next bytes. There are none at the end.
    pub fn read(&mut self) -> Result<&[u8], Error> {
        loop {
            match self.next()? {
                Reply::Data(_) => return Ok(&self.body),
                Reply::Books(books) => self.books = Some(books),
                Reply::Done => return Ok(&[]),
                Reply::Yielded(host) => {
                    self.yielded_to = Some(printable(host));
                    return Ok(&[]);
                }
                _ => return Err(not_understood().into()),
            }
        }
    }

    /// The books of a session that has ended.
    pub fn books(&self) -> Option<&Books> {
        self.books.as_ref()
    }

    /// The address of the host for which a background session was ended, if it was.
    pub fn yielded_to(&self) -> Option<&str> {
        self.yielded_to.as_deref()
    }

    fn next(&mut self) -> Result<Reply<'_>, Error> {
        let reply = Reply::read(&mut self.stream, &mut self.body);
        let reply = self.runtime.block_on(reply).map_err(Error::from);
        match reply.map_err(|error| error.attribute_to_suspension(&self.suspension))? {
            Reply::Failed(reason) => Err(Error::Refused(printable(reason))),
            Reply::Busy(reason) => Err(Error::Busy(printable(reason))),
            reply => Ok(reply),
        }
    }
}

/// Stops a session from any thread. So does dropping it.
pub struct Stopper(Mutex<SendStream>);

impl Stopper {
    /// Asks the board to stop sampling and send what is left.
    pub fn stop(&self) {
        if let Ok(mut stream) = self.0.lock() {
            let _ = stream.finish();
        }
    }
}
