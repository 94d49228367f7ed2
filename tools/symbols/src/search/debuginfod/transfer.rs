// SPDX-License-Identifier: MIT OR Apache-2.0

//! One attempt to read a file from a server, within the limits on time and size.

use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rprof_http::ureq::http::header::{AUTHORIZATION, LOCATION};
use rprof_http::ureq::http::{Response, StatusCode};
use rprof_http::ureq::{self, Timeout};
use rprof_http::{Credentials, Proxy, Url};

use super::Settings;
use crate::elf::open_regular;

const MAX_REDIRECTS: usize = 10;
/// The bytes that a server must send within `DEBUGINFOD_TIMEOUT`.
const INITIAL_BYTES: u64 = 100 << 10;

/// Why an attempt failed. No text names the file, so that a failing server gets one warning.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("not found")]
    NotFound,
    /// Affects this file, and a retry may succeed.
    #[error("{0}")]
    Transient(String),
    /// Affects this file, and a retry would fail too.
    #[error("{0}")]
    Permanent(String),
    /// No HTTP response arrived.
    #[error("{0}")]
    Unreachable(String),
    #[error("too little data within DEBUGINFOD_TIMEOUT")]
    Timeout,
}

impl Failure {
    /// Classifies an error from reading a [`Body`].
    pub(super) fn from_body_error(error: io::Error, settings: &Settings) -> Self {
        match error.downcast::<Self>() {
            Ok(failure) => failure,
            Err(error) => Self::from_transport_error(error.into(), settings, Self::Transient),
        }
    }

    fn from_transport_error(
        error: ureq::Error,
        settings: &Settings,
        wrap_other: impl FnOnce(String) -> Self,
    ) -> Self {
        match error {
            ureq::Error::Timeout(Timeout::Global) if settings.max_time.is_some() => {
                Self::Permanent("a transfer exceeded DEBUGINFOD_MAXTIME".into())
            }
            ureq::Error::Timeout(phase) if phase != Timeout::Connect => Self::Timeout,
            error => wrap_other(error.into_io().to_string()),
        }
    }

    fn from_size_limit(max_size: u64) -> Self {
        Self::Permanent(format!(
            "a file exceeds DEBUGINFOD_MAXSIZE, {max_size} bytes"
        ))
    }
}

pub(super) struct HttpServer {
    pub url: Url,
    credentials: Option<Credentials>,
    agent: OnceLock<ureq::Agent>,
}

impl PartialEq for HttpServer {
    fn eq(&self, other: &Self) -> bool {
        self.url.to_string() == other.url.to_string() && self.credentials == other.credentials
    }
}

impl HttpServer {
    pub(super) fn new(url: Url, credentials: Option<Credentials>) -> Self {
        Self {
            url,
            credentials,
            agent: OnceLock::new(),
        }
    }

    /// Requests `path`. Redirects are followed here, since each may need a different proxy.
    pub(super) fn request(&self, path: &str, settings: &Settings) -> Result<Body, Failure> {
        let start = Instant::now();
        let mut next_url = self.url.append_path(path);
        for _ in 0..=MAX_REDIRECTS {
            let url = next_url.map_err(|it| Failure::Permanent(format!("bad redirect: {it}")))?;
            let proxy = settings.proxies.select(&url);
            let proxy = proxy.map_err(|error| Failure::Unreachable(error.to_string()))?;
            let add_proxy = |cause| match &proxy {
                Some(proxy) => format!("{cause}, via {proxy}"),
                None => cause,
            };
            let response = self.send(&url, proxy.as_ref(), start, settings);
            let response = response.map_err(|error| {
                let wrap = |cause| Failure::Unreachable(add_proxy(cause));
                Failure::from_transport_error(error, settings, wrap)
            })?;
            let status = response.status();
            if let Some(location) = response.headers().get(LOCATION)
                && status.is_redirection()
            {
                next_url = url.resolve_redirect(&String::from_utf8_lossy(location.as_bytes()));
                continue;
            }
            let cause = add_proxy(format!("HTTP status {status}"));
            return match status {
                StatusCode::OK => {
                    let body = response.into_body();
                    Body::new(body.content_length(), body.into_reader(), start, settings)
                }
                StatusCode::NOT_FOUND => Err(Failure::NotFound),
                StatusCode::NOT_ACCEPTABLE => Err(Failure::from_size_limit(settings.max_size)),
                _ if status.is_server_error() => Err(Failure::Transient(cause)),
                _ => Err(Failure::Permanent(cause)),
            };
        }
        Err(Failure::Permanent("too many redirects".into()))
    }

    fn send(
        &self,
        url: &Url,
        proxy: Option<&Proxy>,
        start: Instant,
        settings: &Settings,
    ) -> Result<Response<ureq::Body>, ureq::Error> {
        let agent = self.agent.get_or_init(|| {
            let config = rprof_http::config().max_redirects(0);
            let config = config.http_status_as_error(false);
            rprof_http::client(config.timeout_per_read(settings.timeout))
        });
        let mut request = agent
            .get(url.as_uri())
            .header("X-DEBUGINFOD-MAXSIZE", settings.max_size);
        // A redirect to another origin gets no credentials.
        if let Some(headers) = request.headers_mut()
            && url.has_same_origin(&self.url)
        {
            let authorization = self.credentials.iter();
            headers.extend(authorization.map(|it| (AUTHORIZATION, it.to_header_value())));
            headers.extend(settings.headers.clone());
        }
        let time_left = settings
            .max_time
            .map(|it| it.saturating_sub(start.elapsed()));
        let config = request.config().proxy(proxy.map(Proxy::to_config));
        config.timeout_global(time_left).build().call()
    }
}

/// Opens a file below a `file://` URL.
pub(super) fn open_file(path: &Path, settings: &Settings) -> Result<Body, Failure> {
    match open_regular(path) {
        Ok(file) => Body::new(None, file, Instant::now(), settings),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Failure::NotFound),
        Err(error) => Err(Failure::Permanent(error.to_string())),
    }
}

/// A file's contents. A read fails with a [`Failure`] if they are too large or start too slowly.
pub(super) struct Body {
    reader: Box<dyn Read>,
    byte_count: u64,
    max_size: u64,
    start: Instant,
    timeout: Option<Duration>,
}

impl Body {
    fn new(
        declared_size: Option<u64>,
        reader: impl Read + 'static,
        start: Instant,
        settings: &Settings,
    ) -> Result<Self, Failure> {
        if declared_size.is_some_and(|size| size > settings.max_size) {
            return Err(Failure::from_size_limit(settings.max_size));
        }
        Ok(Self {
            reader: Box::new(reader),
            byte_count: 0,
            max_size: settings.max_size,
            start,
            timeout: settings.timeout,
        })
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.byte_count += length as u64;
        if self.byte_count > self.max_size {
            return Err(io::Error::other(Failure::from_size_limit(self.max_size)));
        }
        let is_starting = length > 0 && self.byte_count < INITIAL_BYTES;
        if is_starting && self.timeout.is_some_and(|it| self.start.elapsed() > it) {
            return Err(io::Error::other(Failure::Timeout));
        }
        Ok(length)
    }
}
