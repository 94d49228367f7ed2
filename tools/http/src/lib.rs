// SPDX-License-Identifier: MIT OR Apache-2.0

//! The host's HTTP client: [`ureq`], with this machine's authorities and a static binary's resolver.

mod proxy;
mod url;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ureq::config::{Config, ConfigBuilder};
use ureq::http::Uri;
use ureq::tls::{PemItem, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};

pub use proxy::{Proxies, Proxy, ProxyError};
pub use ureq;
pub use url::{Credentials, Url, UrlError, parse_file_url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Where Debian, Fedora, openSUSE and Alpine list the authorities that they trust.
const AUTHORITIES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The settings that every client starts from. They have no proxy: see [`Proxies::select`].
pub fn config() -> ConfigBuilder<AgentScope> {
    let named = std::env::var_os("SSL_CERT_FILE").into_iter();
    let bundle = named
        .chain(AUTHORITIES.map(Into::into))
        .find_map(|it| std::fs::read(it).ok());
    let bundle = bundle.unwrap_or_default();
    let authorities = parse_pem(&bundle).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    #[allow(
        deprecated,
        reason = "it lacks only post-quantum key exchange, and is built anyway"
    )]
    let ring = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(authorities.into())
        .unversioned_rustls_crypto_provider(Arc::new(ring));
    Config::builder()
        .proxy(None)
        .tls_config(tls.build())
        .user_agent(concat!("rprof/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_TIMEOUT))
}

/// A client with these settings.
pub fn client(config: ConfigBuilder<AgentScope>) -> ureq::Agent {
    ureq::Agent::with_parts(config.build(), DefaultConnector::new(), StaticResolver)
}

/// Looks up hosts in a way that is safe in a statically linked program.
#[derive(Debug)]
struct StaticResolver;

impl Resolver for StaticResolver {
    fn resolve(
        &self,
        uri: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let parts = uri.scheme().zip(uri.authority());
        let host = parts.and_then(|(scheme, host)| DefaultResolver::host_and_port(scheme, host));
        let host = host.ok_or(ureq::Error::HostNotFound)?;
        // A URL writes the zone of an IPv6 address as `%25eth0`.
        let host = host.replacen("%25", "%", 1);
        let mut found = self.empty();
        // ureq has room for no more.
        for address in rprof_link::address::remote(&host)
            .map_err(io::Error::other)?
            .into_iter()
            .take(16)
        {
            found.push(address);
        }
        Ok(found)
    }
}
