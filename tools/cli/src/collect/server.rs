// SPDX-License-Identifier: MIT OR Apache-2.0

//! Speaks to Pyroscope's push interface: its address, its credentials, and what its answers mean.

use std::io::Read;
use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result, bail, ensure};
use rprof_analysis::text;
use rprof_http::ureq::http::HeaderValue;
use rprof_http::ureq::{self, SendBody};
use rprof_http::{self as http, Credentials, Proxies, Proxy, Url};

use super::pusher::MAX_THREAD_COUNT;
use crate::reading::warn;

const PROCEDURE: &str = "/push.v1.PusherService/Push";
const TIMEOUT: Duration = Duration::from_secs(20);
/// How much of the server's reason is passed on.
const MAX_REASON: u64 = 400;

/// Why a profile was not taken.
pub(super) enum Failure {
    /// It never will be.
    Refused(String),
    /// It may be later.
    Delayed {
        reason: String,
        /// The minimum delay that the server requested.
        retry_after: Duration,
        /// Whether the server may have stored the profile anyway, so that a retry duplicates it.
        may_be_stored: bool,
    },
}

pub(super) struct Server {
    base: String,
    proxy: Option<Proxy>,
    /// Whether the proxy sees the requests and can answer them, which TLS prevents.
    is_forwarded: bool,
    tenant: Option<HeaderValue>,
    authorization: Option<HeaderValue>,
    client: ureq::Agent,
}

impl Server {
    /// The server at `url`, with the credentials that the environment has.
    pub(super) fn new(url: &str, tenant: Option<&str>) -> Result<Self> {
        // No message repeats the address before it is known to hold no password.
        let base = url.trim().trim_end_matches('/');
        let base = [PROCEDURE, "/ingest"]
            .iter()
            .fold(base, |it, end| it.trim_end_matches(end));
        ensure!(
            !base.contains('@'),
            "every user of this machine can see a password in --push: \
             set RPROF_PUSH_USER and RPROF_PUSH_PASSWORD instead"
        );

        let url = Url::parse(base).and_then(|(url, _)| url.require_http());
        let url = url.ok().filter(|_| base.contains("://"));
        let url =
            url.context("--push takes the server's address, such as http://pyroscope:4040")?;

        let proxy = Proxies::from_variables(|name| env::var(name).ok()).select(&url)?;
        let authorization = authorization()?;
        let stays_local = url.is_loopback() && proxy.is_none();
        if authorization.is_some() && url.scheme() == "http" && !stays_local {
            warn(&format!(
                "{base} is not https, so its credentials travel in the clear"
            ));
        }
        let tenant = tenant.map(|tenant| HeaderValue::from_str(tenant.trim()));
        // A redirection would take the profiles to a server that nobody named.
        let config = http::config().max_redirects(0).http_status_as_error(false);
        let config = config.timeout_global(Some(TIMEOUT));
        let config = config.proxy(proxy.as_ref().map(Proxy::to_config));
        Ok(Self {
            base: base.into(),
            is_forwarded: proxy.is_some() && url.scheme() == "http",
            proxy,
            tenant: tenant
                .transpose()
                .context("--tenant is not one line of text")?,
            authorization,
            client: http::client(
                config
                    .max_idle_connections(MAX_THREAD_COUNT)
                    .max_idle_connections_per_host(MAX_THREAD_COUNT),
            ),
        })
    }

    /// A spool of its own for each server, tenant and list of boards.
    pub(super) fn default_spool(&self, boards: &Path) -> Result<PathBuf> {
        let states = rprof_symbols::user_folder("XDG_STATE_HOME", ".local/state");
        let states = states.context("there is no home folder for a spool: give --spool DIR")?;
        let purpose = format!("{:?}", (&self.base, &self.tenant, path::absolute(boards)?));
        let sum = crc32fast::hash(purpose.as_bytes());
        Ok(states.join(format!("rprof/spool/{sum:08x}")))
    }

    /// Sends one request of [`rprof_views::pyroscope`].
    pub(super) fn push(&self, body: &[u8]) -> Result<(), Failure> {
        let mut request = (self.client.post(format!("{}{PROCEDURE}", self.base)))
            .content_type("application/proto")
            .header("Content-Length", body.len())
            .header("Connect-Protocol-Version", "1");
        for (name, value) in [
            ("X-Scope-OrgID", &self.tenant),
            ("Authorization", &self.authorization),
        ] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        // The body is read only once a connection exists, and a partial one cannot be stored.
        let mut unsent = body;
        let answer = request.send(SendBody::from_reader(&mut unsent));
        let mut answer = answer.map_err(|error| Failure::Delayed {
            reason: format!("{self}: {error}"),
            retry_after: Duration::ZERO,
            may_be_stored: unsent.is_empty(),
        })?;

        let mut reason = Vec::new();
        let body = answer.body_mut().as_reader();
        // The status says enough without it.
        body.take(MAX_REASON).read_to_end(&mut reason).ok();
        let header = |name| answer.headers().get(name)?.to_str().ok();
        let is = |kind| header("Content-Type").is_some_and(|it| it.starts_with(kind));
        let status = answer.status();
        let is_from_proxy = self.is_forwarded && !is("application/json");
        let advice = match status.as_u16() {
            200 if is("application/proto") => return Ok(()),
            400 if is("application/json") => "",
            // A page that asks for a login is a success too, but keeps nothing.
            200..=400 | 404 | 405 | 415 => " (is this Pyroscope's address?)",
            407 => " (check the proxy's user name and password)",
            403 if is_from_proxy => " (if the proxy refused, add the server to no_proxy)",
            401 | 403 => " (check --tenant, and RPROF_PUSH_USER and _PASSWORD, or _TOKEN)",
            _ => "",
        };
        let mut message = format!("{self} answers {status}{advice}");
        // A proxy's error page may quote the request's headers, which hold its credentials.
        if !is_from_proxy {
            message = format!("{message}: {}", text(reason.trim_ascii()));
        }
        let seconds = header("Retry-After").and_then(|it| it.trim().parse().ok());
        Err(match status.as_u16() {
            // Pyroscope gives its verdicts in JSON. Any other server's say nothing of the profile.
            400 | 422 if is("application/json") => Failure::Refused(message),
            413 => Failure::Refused(message),
            code => Failure::Delayed {
                reason: message,
                retry_after: Duration::from_secs(seconds.unwrap_or(0)),
                // 408 and 499 report a request that timed out or was cancelled.
                may_be_stored: matches!(code, 408 | 499..),
            },
        })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.base)?;
        match &self.proxy {
            Some(proxy) => write!(f, " via {proxy}"),
            None => Ok(()),
        }
    }
}

fn authorization() -> Result<Option<HeaderValue>> {
    let [user, password, token] = ["USER", "PASSWORD", "TOKEN"].map(|name| {
        let value = env::var(format!("RPROF_PUSH_{name}")).unwrap_or_default();
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    });
    let value = match (user, password, token) {
        (None, None, None) => return Ok(None),
        (None, None, Some(token)) => format!("Bearer {token}"),
        (Some(user), Some(password), None) => {
            return Ok(Some(Credentials::new(user, password).to_header_value()));
        }
        _ => bail!("set both RPROF_PUSH_USER and RPROF_PUSH_PASSWORD, or only RPROF_PUSH_TOKEN"),
    };
    let value = HeaderValue::from_str(&value);
    Ok(Some(
        value.context("RPROF_PUSH_TOKEN is not one line of text")?,
    ))
}
