// SPDX-License-Identifier: MIT OR Apache-2.0

//! A stand-in for Grafana Pyroscope on loopback, written from its documentation and its source.
//!
//! It takes `push.v1.PusherService/Push`, with the limits that the real one has by default. Like
//! its v2 storage, it answers a push only at the next segment flush, and keeps duplicates.
//! It also accepts requests in a proxy's form, for any host.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use flate2::read::GzDecoder;
use prost::Message;

/// The burst of its rate limiter, which no larger profile ever passes.
const MAX_BYTES: usize = 2 << 20;
const MAX_SAMPLES: usize = 16_000;
const MAX_LABELS: usize = 30;
const OLDEST: Duration = Duration::from_secs(3600);
const NEWEST: Duration = Duration::from_secs(600);
/// The default segment duration.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);

/// Declares the fields that are read of some messages.
macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = ($($how:tt)*)),* })*) => {$(
        #[derive(Message)]
        struct $name {
            $(#[prost($($how)*)] $field: $type),*
        }
    )*};
}

messages! {
    PushRequest { series: Vec<Series> = (message, repeated, tag = "1") }
    Series {
        labels: Vec<LabelPair> = (message, repeated, tag = "1"),
        samples: Vec<RawSample> = (message, repeated, tag = "2")
    }
    LabelPair { name: String = (string, tag = "1"), value: String = (string, tag = "2") }
    RawSample { profile: Vec<u8> = (bytes = "vec", tag = "1") }
    Profile {
        types: Vec<ValueType> = (message, repeated, tag = "1"),
        samples: Vec<Sample> = (message, repeated, tag = "2"),
        locations: Vec<Location> = (message, repeated, tag = "4"),
        functions: Vec<Function> = (message, repeated, tag = "5"),
        strings: Vec<String> = (string, repeated, tag = "6"),
        time: u64 = (uint64, tag = "9")
    }
    ValueType { name: u64 = (uint64, tag = "1"), unit: u64 = (uint64, tag = "2") }
    Sample {
        locations: Vec<u64> = (uint64, repeated, tag = "1"),
        values: Vec<u64> = (uint64, repeated, tag = "2"),
        labels: Vec<Vec<u8>> = (bytes = "vec", repeated, tag = "3")
    }
    Location { id: u64 = (uint64, tag = "1"), lines: Vec<Line> = (message, repeated, tag = "4") }
    Line { function: u64 = (uint64, tag = "1") }
    Function { id: u64 = (uint64, tag = "1"), name: u64 = (uint64, tag = "2") }
}

/// The labels of a series.
pub type Labels = BTreeMap<String, String>;

/// A profile that was taken.
#[derive(Debug)]
pub struct Taken {
    /// The sum of each kind of value, by `name:unit`.
    pub sums: BTreeMap<String, u64>,
    /// Its first stack: `outermost;…;leaf`.
    pub stack: String,
}

/// A failure that hides from the client that its push was stored.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The answer is 504.
    GatewayTimeout,
    /// The connection closes with no answer.
    Disconnect,
}

/// What the server does, and holds.
#[derive(Debug, Default)]
pub struct State {
    /// If set, the status with which every request is answered.
    pub status: Option<u16>,
    /// Whether its refusals are pages, as those of a web server are.
    pub is_foreign: bool,
    /// The headers that a request must have, as a proxy in front would check them.
    pub required: Vec<(&'static str, String)>,
    /// The faults with which the next stored pushes are answered, last first.
    pub faults_after_storing: Vec<Fault>,
    /// While set, stored pushes get no answer.
    pub is_flush_paused: bool,
    /// The connections that wait for a flush.
    pub waiting_push_count: usize,
    /// The requests so far.
    pub requests: u64,
    /// Every copy of each profile, by labels and millisecond.
    pub profiles: BTreeMap<(Labels, u64), Vec<Taken>>,
}

/// The server, which lasts as long as the process.
#[derive(Clone)]
pub struct Pyroscope {
    /// Its address.
    pub url: String,
    start: Instant,
    state: Arc<Mutex<State>>,
}

impl Pyroscope {
    /// Starts listening.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a socket");
        let server = Self {
            url: format!("http://{}", listener.local_addr().expect("an address")),
            start: Instant::now(),
            state: Arc::default(),
        };
        let listening = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (server, mut stream) = (listening.clone(), BufReader::new(stream));
                thread::spawn(move || while server.answer(&mut stream).is_some() {});
            }
        });
        server
    }

    /// Its state, to read or to change.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the server has not panicked")
    }

    /// The samples that it holds of one board.
    pub fn samples(&self, board: &str) -> u64 {
        let state = self.state();
        let profiles = (state.profiles.iter()).filter(|((labels, _), _)| labels["board"] == board);
        let copies = profiles.flat_map(|(_, copies)| copies);
        copies.map(|it| it.sums["samples:count"]).sum()
    }

    /// Blocks until the next flush. Returns `None` if the client disconnects first.
    fn wait_for_flush(&self, stream: &TcpStream) -> Option<()> {
        self.state().waiting_push_count += 1;
        let is_flushed = loop {
            let phase = self.start.elapsed().as_nanos() % FLUSH_INTERVAL.as_nanos();
            thread::sleep(FLUSH_INTERVAL - Duration::from_nanos_u128(phase));
            if !self.state().is_flush_paused {
                break true;
            }
            if !is_connected(stream) {
                break false;
            }
        };
        self.state().waiting_push_count -= 1;
        is_flushed.then_some(())
    }

    fn answer(&self, stream: &mut BufReader<TcpStream>) -> Option<()> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            (stream.read_until(b'\n', &mut head).ok()? > 0).then_some(())?;
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head).ok()?;
        let header = |name: &str| {
            let mut headers = request.headers.iter();
            std::str::from_utf8(headers.find(|it| it.name.eq_ignore_ascii_case(name))?.value).ok()
        };
        let mut body = vec![0; header("Content-Length")?.parse().ok()?];
        stream.read_exact(&mut body).ok()?;

        let mut state = self.state();
        state.requests += 1;
        let origin = format!("http://{}", header("Host")?);
        let path = request
            .path
            .map(|it| it.strip_prefix(&origin).unwrap_or(it));
        let is_push = (request.method, path, header("Content-Type"))
            == (
                Some("POST"),
                Some("/push.v1.PusherService/Push"),
                Some("application/proto"),
            );
        let is_allowed = (state.required.iter()).all(|(name, value)| header(name) == Some(value));
        let mut outcome = match state.status {
            Some(status) => Err((status, "as the test \x1b[2J asked")),
            None if !is_allowed => Err((401, "unauthenticated")),
            None if !is_push => Err((404, "not found")),
            None => take(&body, &mut state).map_err(|reason| (400, reason)),
        };
        let is_foreign = state.is_foreign;
        drop(state);
        if outcome.is_ok() {
            self.wait_for_flush(stream.get_ref())?;
            match self.state().faults_after_storing.pop() {
                Some(Fault::GatewayTimeout) => outcome = Err((504, "deadline exceeded")),
                Some(Fault::Disconnect) => return None,
                None => {}
            }
        }
        let (status, kind, body) = match outcome {
            Ok(()) => (200, "application/proto", String::new()),
            Err((status, reason)) if is_foreign => (status, "text/html", reason.into()),
            Err((status, reason)) => {
                let error = serde_json::json!({"code": "unknown", "message": reason});
                (status, "application/json", error.to_string())
            }
        };
        let length = body.len();
        let answer = format!(
            "HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        stream.get_mut().write_all(answer.as_bytes()).ok()
    }
}

fn is_connected(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).expect("the socket is open");
    let peeked = stream.peek(&mut [0]);
    stream.set_nonblocking(false).expect("the socket is open");
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn take(body: &[u8], state: &mut State) -> Result<(), &'static str> {
    let require = |condition: bool, reason| condition.then_some(()).ok_or(reason);
    for series in PushRequest::decode(body).or(Err("not a request"))?.series {
        let count = series.labels.len();
        let labels = Labels::from_iter(series.labels.into_iter().map(|it| (it.name, it.value)));
        require(count == labels.len() && count <= MAX_LABELS, "bad labels")?;
        require(labels.contains_key("__name__"), "invalid metric name")?;
        for sample in series.samples {
            let mut bytes = Vec::new();
            let unpacked = GzDecoder::new(&*sample.profile).read_to_end(&mut bytes);
            require(unpacked.or(Err("not gzip"))? <= MAX_BYTES, "too large")?;
            let profile = Profile::decode(&*bytes).or(Err("not a profile"))?;
            require(profile.samples.len() <= MAX_SAMPLES, "too many samples")?;
            let (time, now) = (
                UNIX_EPOCH + Duration::from_nanos(profile.time),
                SystemTime::now(),
            );
            require(
                (now - OLDEST..now + NEWEST).contains(&time),
                "outside the window",
            )?;
            // Each would make a series, and a fleet would then have too many.
            require(
                profile.samples.iter().all(|it| it.labels.is_empty()),
                "sample labels",
            )?;
            let taken = sum_up(&profile).ok_or("malformed profile")?;
            let key = (labels.clone(), profile.time / 1_000_000);
            state.profiles.entry(key).or_default().push(taken);
        }
    }
    Ok(())
}

fn sum_up(profile: &Profile) -> Option<Taken> {
    let string = |index: u64| profile.strings.get(index as usize).map(String::as_str);
    let sums = profile.types.iter().enumerate().map(|(column, kind)| {
        let values = profile.samples.iter().map(|it| it.values.get(column));
        let name = format!("{}:{}", string(kind.name)?, string(kind.unit)?);
        Some((name, values.sum::<Option<u64>>()?))
    });
    let mut names = Vec::new();
    for id in profile.samples.first()?.locations.iter().rev() {
        let location = profile.locations.iter().find(|it| it.id == *id)?;
        for line in location.lines.iter().rev() {
            let function = profile.functions.iter().find(|it| it.id == line.function)?;
            names.push(string(function.name)?);
        }
    }
    Some(Taken {
        sums: sums.collect::<Option<_>>()?,
        stack: names.join(";"),
    })
}
