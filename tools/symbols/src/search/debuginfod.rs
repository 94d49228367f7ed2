// SPDX-License-Identifier: MIT OR Apache-2.0

//! Asks debuginfod servers for files by build ID.

mod background;
mod server;
mod settings;
mod transfer;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::cache::{Cache, Kind};
use super::candidates::{Search, check_build_id};
use crate::elf::Elf;
use crate::problem::Warnings;
use crate::{Missing, Warning};
use background::Background;
use server::Server;
use settings::Settings;

/// The requested file, or why no server's copy can be used.
type Outcome = Result<Arc<Elf>, Missing>;

/// A client of debuginfod servers. The default has none.
///
/// Its clones share connections, downloads and the state of each server.
#[derive(Clone, Default)]
pub struct Debuginfod {
    client: Arc<Client>,
    background: Option<Arc<Background>>,
}

#[derive(Default)]
struct Client {
    servers: Vec<Server>,
    settings: Settings,
    warnings: Warnings,
}

impl Debuginfod {
    /// Reads the `DEBUGINFOD_*` and proxy variables with `get_variable`.
    pub fn from_variables(get_variable: impl Fn(&str) -> Option<String>) -> Self {
        let urls = get_variable("DEBUGINFOD_URLS").unwrap_or_default();
        let warnings = Warnings::default();
        let servers = server::parse_list(&urls, &warnings);
        let settings = if servers.is_empty() {
            Settings::default()
        } else {
            Settings::from_variables(get_variable, &warnings)
        };
        Self {
            client: Arc::new(Client {
                servers,
                settings,
                warnings,
            }),
            background: None,
        }
    }

    /// Makes searches wait for downloads at most `wait_limit` in each minute. After that they go
    /// without the file, whose download continues in the background.
    pub fn with_wait_limit(self, wait_limit: Duration) -> Self {
        Self {
            background: Some(Arc::new(Background::new(wait_limit))),
            ..self
        }
    }

    /// The number of files that have arrived after a search went without them.
    pub fn get_late_file_count(&self) -> u64 {
        self.background
            .as_ref()
            .map_or(0, |background| background.get_late_file_count())
    }

    pub(crate) fn get_warnings(&self) -> Vec<Warning> {
        self.client.warnings.all()
    }

    /// Returns the first server's copy that has `build_id`. It is stored in `cache_directory`,
    /// unless `DEBUGINFOD_CACHE_PATH` names another.
    pub(super) fn fetch(
        &self,
        build_id: &[u8],
        kind: Kind,
        cache_directory: Option<PathBuf>,
    ) -> Outcome {
        if build_id.is_empty() || self.client.servers.is_empty() {
            return Err(Missing::NotFound);
        }
        let directory = self.client.settings.cache_directory.clone();
        let cache = Cache::new(directory.or(cache_directory), self.client.warnings.clone());
        let check = |file: &Elf| check_build_id(file, build_id);
        let cached = cache.path(build_id, kind);
        let cached = cached.and_then(|path| Search::default().open(&path, false, check));
        if let Some(file) = cached.filter(|file| file.headers.damage.is_none()) {
            return Ok(file);
        }
        let Some(background) = &self.background else {
            return self.client.download(build_id, kind, &cache);
        };
        let (client, build_id) = (self.client.clone(), build_id.to_vec());
        background.run((build_id.clone(), kind), move || {
            client.download(&build_id, kind, &cache)
        })
    }
}

impl fmt::Debug for Debuginfod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let locations = self.client.servers.iter().map(Server::to_string);
        f.debug_list().entries(locations).finish()
    }
}

impl Client {
    fn download(&self, build_id: &[u8], kind: Kind, cache: &Cache) -> Outcome {
        let mut first_problem = Missing::NotFound;
        for server in &self.servers {
            match server.download(build_id, kind, &self.settings, cache) {
                Ok(Ok(file)) => return Ok(file),
                Ok(Err(problem)) if first_problem == Missing::NotFound => first_problem = problem,
                Ok(Err(_)) => {}
                Err(cause) => self.warnings.add(Warning::Server {
                    url: server.to_string(),
                    cause,
                }),
            }
        }
        Err(first_problem)
    }
}
