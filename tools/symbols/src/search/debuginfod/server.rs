// SPDX-License-Identifier: MIT OR Apache-2.0

//! One entry of `DEBUGINFOD_URLS`: what it is asked for, and when it is asked again.

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rprof_http::{Url, UrlError};

use super::transfer::{Failure, HttpServer, open_file};
use super::{Outcome, Settings};
use crate::problem::{Shown, Warnings};
use crate::search::cache::{Cache, Kind};
use crate::{Missing, Warning, lock};

/// How long a server that could not be reached is skipped.
const SUSPENSION: Duration = Duration::from_secs(60);

/// It displays without credentials.
pub(super) struct Server {
    location: Location,
    suspended_at: Mutex<Option<Instant>>,
}

#[derive(PartialEq)]
enum Location {
    Http(Box<HttpServer>),
    Directory(PathBuf),
}

/// Parses the value of `DEBUGINFOD_URLS`, without duplicates.
///
/// `ima:` policy tags are skipped, as by an elfutils that was built without IMA verification.
pub(super) fn parse_list(urls: &str, warnings: &Warnings) -> Vec<Server> {
    let mut servers: Vec<Server> = Vec::new();
    let entries = (1..).zip(urls.split_whitespace());
    for (entry_number, entry) in entries.filter(|(_, entry)| !is_policy_tag(entry)) {
        match parse_location(entry) {
            Ok(location) if servers.iter().any(|server| server.location == location) => {}
            Ok(location) => servers.push(Server {
                location,
                suspended_at: Mutex::default(),
            }),
            Err(error) => warnings.add(Warning::Variable {
                variable: "DEBUGINFOD_URLS",
                cause: format!("entry {entry_number} is skipped: {error}"),
            }),
        }
    }
    servers
}

fn is_policy_tag(entry: &str) -> bool {
    entry.starts_with("ima:")
}

fn parse_location(entry: &str) -> Result<Location, UrlError> {
    if let Some(path) = rprof_http::parse_file_url(entry) {
        return Ok(Location::Directory(path));
    }
    let (url, credentials) = Url::parse(entry)?;
    let server = HttpServer::new(url.require_http()?, credentials);
    Ok(Location::Http(server.into()))
}

impl Server {
    /// Downloads a file into `cache`. An error describes a failure of the server.
    pub(super) fn download(
        &self,
        build_id: &[u8],
        kind: Kind,
        settings: &Settings,
        cache: &Cache,
    ) -> Result<Outcome, String> {
        let path = format!("/buildid/{}/{}", hex::encode(build_id), kind.name());
        let url = format!("{self}{path}");
        let is_suspended = lock(&self.suspended_at).is_some_and(|at| at.elapsed() < SUSPENSION);
        if is_suspended || cache.has_recent_miss(build_id, &url) {
            return Ok(Err(Missing::NotFound));
        }
        let log = |message: &dyn fmt::Display| {
            if settings.is_verbose {
                let url = Shown(Path::new(&url));
                writeln!(io::stderr(), "rprof: debuginfod: {url}: {message}").ok();
            }
        };
        let mut retries_left = settings.retry_limit;
        loop {
            log(&"requesting");
            let body = match &self.location {
                Location::Http(server) => server.request(&path, settings),
                Location::Directory(directory) => open_file(&directory.join(&path[1..]), settings),
            };
            let received = body.and_then(|mut body| {
                let file = cache.receive(build_id, kind, url.as_ref(), &mut body);
                file.map_err(|error| Failure::from_body_error(error, settings))
            });
            let failure = match received {
                Ok(file) => {
                    log(&"received");
                    return Ok(file.map(Arc::new));
                }
                Err(failure) => failure,
            };
            log(&failure);
            match failure {
                Failure::NotFound => {
                    if matches!(self.location, Location::Http(_)) {
                        cache.record_miss(build_id, &url);
                    }
                    return Ok(Err(Missing::NotFound));
                }
                Failure::Transient(_) | Failure::Unreachable(_) if retries_left > 0 => {
                    retries_left -= 1;
                }
                Failure::Unreachable(_) | Failure::Timeout => {
                    *lock(&self.suspended_at) = Some(Instant::now());
                    return Err(failure.to_string());
                }
                Failure::Transient(cause) | Failure::Permanent(cause) => return Err(cause),
            }
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Location::Http(server) => server.url.fmt(f),
            Location::Directory(path) => write!(f, "file://{}", path.display()),
        }
    }
}
