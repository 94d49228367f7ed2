// SPDX-License-Identifier: MIT OR Apache-2.0

//! Selects the proxy for a URL from the environment, by curl's rules.

use std::fmt;
use std::net::IpAddr;

use ureq::ProxyProtocol;

use crate::{Url, UrlError};

const DEFAULT_HTTPS_PORT: u16 = 443;
/// curl's default for every other kind of proxy, including HTTP.
const DEFAULT_PORT: u16 = 1080;

/// A proxy variable is invalid. Like curl, the caller fails instead of connecting directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable} is not a valid proxy URL: {cause}")]
pub struct ProxyError {
    variable: &'static str,
    cause: UrlError,
}

/// A proxy. It displays as its address and the variable that set it, without credentials.
#[derive(Clone)]
pub struct Proxy {
    variable: &'static str,
    url: Url,
    config: ureq::Proxy,
}

impl Proxy {
    fn parse(variable: &'static str, text: &str) -> Result<Self, UrlError> {
        let (url, credentials) = Url::parse(text)?;
        let (protocol, default_port) = match url.scheme() {
            "https" => (ProxyProtocol::Https, DEFAULT_HTTPS_PORT),
            "socks" => (ProxyProtocol::Socks4, DEFAULT_PORT),
            scheme => (scheme.try_into().or(Err(UrlError::Scheme))?, DEFAULT_PORT),
        };
        let mut builder = ureq::Proxy::builder(protocol)
            .host(url.as_uri().host().unwrap_or_default())
            .port(url.as_uri().port_u16().unwrap_or(default_port));
        if let Some(credentials) = credentials {
            builder = builder
                .username(&String::from_utf8_lossy(&credentials.user.0))
                .password(&String::from_utf8_lossy(&credentials.password.0));
        }
        Ok(Self {
            variable,
            url,
            config: builder.build().or(Err(UrlError::Syntax))?,
        })
    }

    /// Returns the value for ureq's `proxy` setting.
    pub fn to_config(&self) -> ureq::Proxy {
        self.config.clone()
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "proxy {} ({})", self.url.format_origin(), self.variable)
    }
}

/// The values of the proxy variables. The default has none set.
#[derive(Clone, Default)]
pub struct Proxies {
    http: Option<Result<Proxy, ProxyError>>,
    https: Option<Result<Proxy, ProxyError>>,
    no_proxy: String,
}

impl Proxies {
    /// Reads the variables with `get_variable`. An empty one counts as unset.
    pub fn from_variables(get_variable: impl Fn(&str) -> Option<String>) -> Self {
        let find_first = |names: &[&'static str]| {
            let mut values = names
                .iter()
                .filter_map(|&name| Some((name, get_variable(name)?)));
            values.find(|(_, value)| !value.trim().is_empty())
        };
        let parse = |(variable, text): (_, String)| {
            Proxy::parse(variable, &text).map_err(|cause| ProxyError { variable, cause })
        };
        // curl ignores HTTP_PROXY, which a CGI request can set with a `Proxy` header.
        let http = find_first(&["http_proxy", "all_proxy", "ALL_PROXY"]);
        let https = find_first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]);
        Self {
            http: http.map(parse),
            https: https.map(parse),
            no_proxy: find_first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1,
        }
    }

    /// Returns the proxy for requests to `url`, or `None` for a direct connection.
    pub fn select(&self, url: &Url) -> Result<Option<Proxy>, ProxyError> {
        let mut patterns = self.no_proxy.split([',', ' ', '\t']);
        if self.no_proxy == "*" || patterns.any(|it| matches_host(it, url.get_bare_host())) {
            return Ok(None);
        }
        match url.scheme() {
            "https" => self.https.clone().transpose(),
            _ => self.http.clone().transpose(),
        }
    }
}

/// Whether one entry of `no_proxy` covers `host`. A name is not resolved to match an address.
fn matches_host(pattern: &str, host: &str) -> bool {
    if let Ok(ip) = host.parse() {
        return matches_network(pattern, ip).unwrap_or(false);
    }
    let domain = pattern.strip_prefix('.').unwrap_or(pattern);
    let [host, domain] = [host, domain].map(|name| name.trim_end_matches('.').to_lowercase());
    let subdomain = host.strip_suffix(&domain);
    !domain.is_empty() && subdomain.is_some_and(|it| it.is_empty() || it.ends_with('.'))
}

/// Returns `None` unless `pattern` is an address or a CIDR block of the same family as `ip`.
fn matches_network(pattern: &str, ip: IpAddr) -> Option<bool> {
    let (network, prefix_length) = match pattern.split_once('/') {
        Some((network, length)) => (network, Some(length.parse().ok()?)),
        None => (pattern, None),
    };
    let (common_bits, address_bits) = match (network.parse().ok()?, ip) {
        (IpAddr::V4(a), IpAddr::V4(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), IpAddr::V6(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    // curl reads `/0` as no prefix length.
    let prefix_length = prefix_length.filter(|&length| length > 0);
    Some(common_bits >= prefix_length.unwrap_or(address_bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select_proxy(variables: &[(&str, &str)], url: &str) -> Result<Option<Proxy>, ProxyError> {
        let proxies = Proxies::from_variables(|name| {
            let variable = variables.iter().find(|(key, _)| *key == name);
            variable.map(|(_, value)| value.to_string())
        });
        proxies.select(&Url::parse(url).unwrap().0)
    }

    #[test]
    fn the_scheme_selects_the_variable() {
        for (names, scheme, expected) in [
            ("HTTPS_PROXY https_proxy HTTP_PROXY", "http", None),
            ("http_proxy", "https", None),
            ("ALL_PROXY all_proxy http_proxy", "http", Some("http_proxy")),
            ("ALL_PROXY all_proxy", "http", Some("all_proxy")),
            ("ALL_PROXY", "https", Some("ALL_PROXY")),
            ("all_proxy HTTPS_PROXY", "https", Some("HTTPS_PROXY")),
            ("HTTPS_PROXY https_proxy", "https", Some("https_proxy")),
        ] {
            let variables = Vec::from_iter(names.split(' ').map(|name| (name, "proxy.test")));
            let proxy = select_proxy(&variables, &format!("{scheme}://localhost")).unwrap();
            assert_eq!(proxy.map(|it| it.variable), expected, "{names}");
        }
    }

    #[test]
    fn no_proxy_matches_domains_and_networks() {
        for (no_proxy, host, is_direct) in [
            ("*", "a.corp.test", true),
            ("other,*", "a.corp.test", false),
            ("corp.test", "a.corp.test", true),
            ("other, .CORP.test.", "corp.test", true),
            ("corp.test", "a.corp.test.", true),
            ("corp.test", "acorp.test", false),
            ("*.corp.test", "a.corp.test", false),
            ("corp.test:7", "corp.test:7", false),
            ("other,", "corp.test", false),
            ("127.0.0.1", "localhost", false),
            ("127.0.0.1", "127.0.0.1:7", true),
            ("0.0.1", "127.0.0.1", false),
            ("127.0.0.0/23", "127.0.1.1", true),
            ("127.0.0.0/24", "127.0.1.1", false),
            ("127.0.0.1/33", "127.0.0.1", false),
            ("0.0.0.0/0", "127.0.0.1", false),
            ("::1", "[::1]:7", true),
            ("fd00::/9", "[fd7f::1]", true),
            ("fd00::/9", "[fd80::1]", false),
        ] {
            let variables = [("http_proxy", "proxy.test"), ("NO_PROXY", no_proxy)];
            let proxy = select_proxy(&variables, host).unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{no_proxy} and {host}");
        }
    }

    #[test]
    fn a_proxy_has_curls_default_scheme_and_port() {
        for (text, protocol, port) in [
            ("proxy.test", ProxyProtocol::Http, 1080),
            ("https://proxy.test/", ProxyProtocol::Https, 443),
            ("socks5h://[::1]:7", ProxyProtocol::Socks5h, 7),
        ] {
            let config = Proxy::parse("all_proxy", text).unwrap().config;
            assert_eq!((config.protocol(), config.port()), (protocol, port));
        }
    }

    #[test]
    fn an_invalid_proxy_is_an_error_only_where_it_applies() {
        let variables = [("https_proxy", "ftp://me:s3cret@proxy.test")];
        assert!(select_proxy(&variables, "http://host").unwrap().is_none());
        assert_eq!(
            select_proxy(&variables, "https://host")
                .err()
                .unwrap()
                .to_string(),
            "https_proxy is not a valid proxy URL: its scheme is not supported"
        );
    }
}
