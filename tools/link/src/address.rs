// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns the addresses that people type into socket addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::{fmt, io};

use rustix::net::netdevice;

/// The agent's port, unless it is told another.
pub const DEFAULT_PORT: u16 = 51080;

/// Why text is not an address.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What follows the colon is not a port.
    #[error("{0:?} is not a port: expected a number from 1 to 65535")]
    Port(String),
    /// The text is neither an IP address nor a host name.
    #[error("{0:?} is neither an IP address nor a host name")]
    Syntax(String),
    /// The name has no address.
    #[error("cannot find a host named {0:?}")]
    Unknown(String),
    /// Names cannot be looked up here.
    #[error("cannot run getent to look up {0:?} ({1}): give a numeric address")]
    Lookup(String, io::Error),
    /// A link-local address has no zone.
    #[error("{0} is link-local: add the network interface that reaches it, as in {0}%eth0")]
    MissingZone(String),
    /// The zone names no network interface.
    #[error("cannot use the network interface {0:?}: {1}")]
    Interface(String, io::Error),
}

/// A parsed `HOST[%ZONE][:PORT]`. It displays in one canonical spelling.
///
/// Names of hosts and interfaces are resolved separately, since both may come and go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort {
    /// An IP address in canonical form, or a name in lower case.
    host: String,
    /// The name or index of the network interface, for a link-local address.
    zone: Option<String>,
    port: u16,
}

impl HostPort {
    /// Parses the address of a peer, whose port cannot be zero.
    pub fn parse_remote(text: &str) -> Result<Self, Error> {
        let address = Self::parse(text)?;
        if address.port == 0 {
            return Err(Error::Port("0".into()));
        }
        Ok(address)
    }

    fn parse(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let syntax_error = || Error::Syntax(text.into());
        let (scoped_host, port) = split_port(text).ok_or_else(syntax_error)?;
        let (host, zone) = match scoped_host.split_once('%') {
            Some((host, zone)) => (host, Some(zone)),
            None => (scoped_host, None),
        };
        if zone.is_some_and(|zone| zone.is_empty() || !zone.chars().all(is_name_character)) {
            return Err(syntax_error());
        }
        let host = match host.parse::<IpAddr>() {
            Ok(ip) if is_link_local(ip) && zone.is_none() => {
                return Err(Error::MissingZone(ip.to_string()));
            }
            Ok(ip) => ip.to_string(),
            Err(_) if is_host_name(host) => host.to_lowercase(),
            Err(_) => return Err(syntax_error()),
        };
        Ok(Self {
            host,
            zone: zone.map(String::from),
            port: port.map_or(Ok(DEFAULT_PORT), parse_port)?,
        })
    }

    /// Returns its socket addresses, of which there is at least one.
    pub fn resolve(&self) -> Result<Vec<SocketAddr>, Error> {
        let candidates = match self.host.parse() {
            Ok(ip) => vec![(ip, None)],
            Err(_) => look_up(&self.host)?,
        };
        let mut addresses = Vec::new();
        for (ip, resolver_zone) in candidates {
            match (ip, self.zone.as_ref().or(resolver_zone.as_ref())) {
                // The kernel reports a scope ID only for these, and QUIC compares addresses.
                (IpAddr::V6(ip), Some(zone)) if ip.is_unicast_link_local() => {
                    let scope_id = get_interface_index(zone)?;
                    addresses.push(SocketAddrV6::new(ip, self.port, 0, scope_id).into());
                }
                _ if is_link_local(ip) => {}
                _ => addresses.push(SocketAddr::new(ip, self.port)),
            }
        }
        if addresses.is_empty() {
            return Err(Error::MissingZone(self.host.clone()));
        }
        Ok(addresses)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, zone, port } = self;
        let zone = zone.as_ref().map(|zone| format!("%{zone}"));
        let zone = zone.unwrap_or_default();
        if host.contains(':') {
            write!(f, "[{host}{zone}]:{port}")
        } else {
            write!(f, "{host}{zone}:{port}")
        }
    }
}

/// The addresses of `HOST[%ZONE][:PORT]`, of which there is at least one.
pub fn remote(text: &str) -> Result<Vec<SocketAddr>, Error> {
    HostPort::parse_remote(text)?.resolve()
}

/// The address `[ADDR:]PORT` to listen on, which is loopback if only the port is given.
pub fn local(text: &str) -> Result<SocketAddr, Error> {
    if text.trim().bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok((Ipv4Addr::LOCALHOST, parse_port(text)?).into());
    }
    // Of a name such as `localhost`, senders mostly mean the IPv4 address.
    let addresses = HostPort::parse(text)?.resolve()?;
    let first = addresses.into_iter().min_by_key(SocketAddr::is_ipv6);
    first.ok_or_else(|| Error::Unknown(text.into()))
}

/// Splits `text` into the host with its zone, and the port. Returns `None` for misplaced brackets.
fn split_port(text: &str) -> Option<(&str, Option<&str>)> {
    if let Some(bracketed) = text.strip_prefix('[') {
        return match bracketed.split_once(']')? {
            (host, "") => Some((host, None)),
            (host, suffix) => Some((host, Some(suffix.strip_prefix(':')?))),
        };
    }
    // An interface name has no colon, so one after the zone starts the port.
    let has_port = match text.split_once('%') {
        Some((_, zone)) => zone.contains(':'),
        None => text.parse::<Ipv6Addr>().is_err(),
    };
    Some(match text.rsplit_once(':').filter(|_| has_port) {
        Some((host, port)) => (host, Some(port)),
        None => (text, None),
    })
}

fn parse_port(text: &str) -> Result<u16, Error> {
    text.trim().parse().map_err(|_| Error::Port(text.into()))
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "-._".contains(character)
}

/// Rejects a mistyped IPv4 address, and anything that `getent` would take for an option.
fn is_host_name(text: &str) -> bool {
    text.contains(char::is_alphabetic)
        && !text.starts_with(['-', '.'])
        && text.chars().all(is_name_character)
}

fn is_link_local(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

fn get_interface_index(zone: &str) -> Result<u32, Error> {
    let query = || {
        let socket = UnixDatagram::unbound()?;
        Ok(match zone.parse() {
            Ok(index) => netdevice::index_to_name(&socket, index).map(|_| index)?,
            Err(_) => netdevice::name_to_index(&socket, zone)?,
        })
    };
    query().map_err(|error| Error::Interface(zone.into(), error))
}

/// Returns the addresses of `host`, each with its zone if the resolver reports one.
///
/// Runs `getent`: in a static program, `getaddrinfo` would load another C library's NSS modules.
fn look_up(host: &str) -> Result<Vec<(IpAddr, Option<String>)>, Error> {
    // No `--`: musl's `getent` would look it up as a name.
    let output = Command::new("getent")
        .args(["ahosts", host])
        .output()
        .map_err(|error| Error::Lookup(host.into(), error))?;
    let parse_line = |line: &str| {
        let mut parts = line.split_whitespace().next()?.split('%');
        // glibc maps IPv4 addresses into IPv6 if this machine has no IPv4 address but loopback.
        let ip = parts.next()?.parse::<IpAddr>().ok()?.to_canonical();
        Some((ip, parts.next().map(String::from)))
    };
    let stdout = String::from_utf8_lossy(&output.stdout);
    let mut addresses: Vec<_> = stdout.lines().filter_map(parse_line).collect();
    addresses.dedup();
    if addresses.is_empty() {
        return Err(Error::Unknown(host.into()));
    }
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_board_has_the_default_port() {
        for (text, expected) in [
            ("127.0.0.2", "127.0.0.2:51080"),
            (" 127.0.0.2:7\r\n", "127.0.0.2:7"),
            ("::1", "[::1]:51080"),
            ("[::1]", "[::1]:51080"),
            ("[::1]:7", "[::1]:7"),
        ] {
            assert_eq!(remote(text).unwrap(), [expected.parse().unwrap()]);
        }
    }

    #[test]
    fn a_zone_becomes_the_scope_id_of_a_link_local_address() {
        for (text, expected) in [
            ("fe80::1%lo", "[fe80::1%1]:51080"),
            ("FE80::1%1", "[fe80::1%1]:51080"),
            ("[fe80::1%lo]", "[fe80::1%1]:51080"),
            ("[fe80::1%lo]:7", "[fe80::1%1]:7"),
            ("fe80::1%lo:7", "[fe80::1%1]:7"),
            ("::1%lo", "[::1]:51080"),
        ] {
            assert_eq!(remote(text).unwrap(), [expected.parse().unwrap()]);
        }
    }

    #[test]
    fn an_invalid_remote_address_is_explained() {
        for (text, expected) in [
            ("fe80::1", "as in fe80::1%eth0"),
            ("[fe80::1]:7", "as in fe80::1%eth0"),
            ("fe80::1%absent0", "network interface \"absent0\""),
            ("fe80::1%0", "network interface \"0\""),
            ("fe80::1%", "neither an IP address"),
            ("[::1", "neither an IP address"),
            ("--help", "neither an IP address"),
            ("127.0.0.300", "neither an IP address"),
            ("127.0.0.1:0", "is not a port"),
        ] {
            let message = remote(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    #[test]
    fn a_bare_port_is_on_loopback() {
        for (text, expected) in [
            ("7", "127.0.0.1:7"),
            ("0.0.0.0:7", "0.0.0.0:7"),
            ("0.0.0.0:0", "0.0.0.0:0"),
            ("localhost:7", "127.0.0.1:7"),
        ] {
            assert_eq!(local(text).unwrap(), expected.parse().unwrap());
        }
    }

    #[test]
    fn a_bad_port_is_named() {
        for text in ["65536", "", "127.0.0.1:x", "127.0.0.1:"] {
            assert!(matches!(local(text), Err(Error::Port(_))), "{text}");
        }
    }
}
