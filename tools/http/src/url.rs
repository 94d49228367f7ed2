// SPDX-License-Identifier: MIT OR Apache-2.0

//! URLs that are safe to display: parsing moves the user name and password into an opaque type.

use std::ffi::OsString;
use std::fmt;
use std::net::IpAddr;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderValue, Uri};

/// Why text is not a URL. No variant holds the text, which may contain a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    /// The scheme, host, port or path is invalid.
    #[error("expected SCHEME://[USER:PASSWORD@]HOST[:PORT][/PATH]")]
    Syntax,
    /// It is ambiguous where the password ends.
    #[error("it has an @ after a /, ? or #: percent-encode these in a password or path")]
    AmbiguousUserInfo,
    /// The caller cannot use the scheme.
    #[error("its scheme is not supported")]
    Scheme,
}

/// A user name and password. They leave this crate only as a sensitive header value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub(crate) user: Secret,
    pub(crate) password: Secret,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(pub(crate) Vec<u8>);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<redacted>")
    }
}

impl Credentials {
    /// Takes both values literally, without percent-decoding.
    pub fn new(user: impl Into<Vec<u8>>, password: impl Into<Vec<u8>>) -> Self {
        Self {
            user: Secret(user.into()),
            password: Secret(password.into()),
        }
    }

    fn from_user_info(user_info: &str) -> Self {
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let decode = |text| Vec::from_iter(percent_decode_str(text));
        Self::new(decode(user), decode(password))
    }

    /// Returns the value of an `Authorization` header for basic authentication.
    pub fn to_header_value(&self) -> HeaderValue {
        let encoded = BASE64_STANDARD.encode([&*self.user.0, b":", &self.password.0].concat());
        let mut value = HeaderValue::try_from(format!("Basic {encoded}")).expect("Base64 is ASCII");
        value.set_sensitive(true);
        value
    }
}

/// An absolute URL with no user name or password. It displays without its query.
#[derive(Clone, PartialEq, Eq)]
pub struct Url(Uri);

impl Url {
    /// Parses a base URL, which has no query or fragment. The default scheme is `http`.
    pub fn parse(text: &str) -> Result<(Self, Option<Credentials>), UrlError> {
        let text = text.trim();
        let (scheme, rest) = split_scheme(text).unwrap_or(("http", text));
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if path.contains('@') {
            return Err(UrlError::AmbiguousUserInfo);
        }
        if path.contains(['?', '#']) {
            return Err(UrlError::Syntax);
        }
        let (user_info, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let url = Self::from_absolute(&format!("{}://{host}{path}", scheme.to_lowercase()))?;
        let credentials = (!user_info.is_empty()).then(|| Credentials::from_user_info(user_info));
        Ok((url, credentials))
    }

    fn from_absolute(text: &str) -> Result<Self, UrlError> {
        let uri: Uri = text.parse().or(Err(UrlError::Syntax))?;
        let authority = uri.authority().ok_or(UrlError::Syntax)?;
        // `Uri` accepts any text as a port, such as the start of a password that contains a space.
        let is_valid = !authority.host().is_empty()
            && !authority.as_str().contains('@')
            && (authority.as_str() == authority.host() || authority.port().is_some());
        is_valid.then_some(Self(uri)).ok_or(UrlError::Syntax)
    }

    /// Returns this URL with `path`, which starts with a slash, appended to its own.
    pub fn append_path(&self, path: &str) -> Result<Self, UrlError> {
        Self::from_absolute(&format!("{self}{path}"))
    }

    /// Resolves the `Location` header of a redirect from this URL.
    pub fn resolve_redirect(&self, location: &str) -> Result<Self, UrlError> {
        let origin = self.format_origin();
        let url = Self::from_absolute(&if split_scheme(location).is_some() {
            location.into()
        } else if location.starts_with("//") {
            format!("{}:{location}", self.scheme())
        } else if location.starts_with('/') {
            format!("{origin}{location}")
        } else {
            let (directory, _) = self.0.path().rsplit_once('/').unwrap_or_default();
            format!("{origin}{directory}/{location}")
        })?;
        url.require_http()
    }

    /// Fails unless the scheme is `http` or `https`.
    pub fn require_http(self) -> Result<Self, UrlError> {
        let is_http = matches!(self.scheme(), "http" | "https");
        is_http.then_some(self).ok_or(UrlError::Scheme)
    }

    /// The scheme, in lower case.
    pub fn scheme(&self) -> &str {
        self.0.scheme_str().unwrap_or_default()
    }

    /// The URL as a request takes it.
    pub fn as_uri(&self) -> &Uri {
        &self.0
    }

    /// Whether `other` has the same scheme, host and port.
    pub fn has_same_origin(&self, other: &Self) -> bool {
        self.scheme() == other.scheme() && self.0.authority() == other.0.authority()
    }

    /// Whether the host is this machine.
    pub fn is_loopback(&self) -> bool {
        let host = self.get_bare_host();
        host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// The host, without the brackets and zone of an IPv6 address.
    pub(crate) fn get_bare_host(&self) -> &str {
        let host = self.0.host().unwrap_or_default().trim_matches(['[', ']']);
        host.split_once('%').map_or(host, |(address, _)| address)
    }

    pub(crate) fn format_origin(&self) -> String {
        let authority = self.0.authority().map_or("", |it| it.as_str());
        format!("{}://{authority}", self.scheme())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.0.path().trim_end_matches('/');
        write!(f, "{}{path}", self.format_origin())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Returns the path of a `file:///PATH` or `file://localhost/PATH` URL, and `None` for any other.
pub fn parse_file_url(text: &str) -> Option<PathBuf> {
    let (scheme, rest) = split_scheme(text)?;
    let path = rest.strip_prefix("localhost").unwrap_or(rest);
    (scheme.eq_ignore_ascii_case("file") && path.starts_with('/'))
        .then(|| OsString::from_vec(percent_decode_str(path).collect()).into())
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once("://")
        .filter(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_decoded_and_removed() {
        for (text, expected, password) in [
            ("HTTPS://me:s3cret@host/a/", "https://host/a", "s3cret"),
            ("me:s3cret%2F@host:7", "http://host:7", "s3cret/"),
            ("http://me:s3cret@:x@[::1]:7", "http://[::1]:7", "s3cret@:x"),
            ("http://me@host", "http://host", ""),
        ] {
            let parsed = Url::parse(text).unwrap();
            assert_eq!(parsed.0.to_string(), expected);
            assert_eq!(parsed.1, Some(Credentials::new("me", password)));
            assert!(!format!("{parsed:?} {}", parsed.0.as_uri()).contains("s3cret"));
        }
    }

    #[test]
    fn a_password_is_never_parsed_as_a_port_path_or_query() {
        for text in [
            "http://me:123/s3cret@host",
            "http://me:123#s3cret@host",
            "me:s3://cret@host",
            "http://me:s3cret",
            "http://host/?token=s3cret",
        ] {
            assert!(Url::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn redirects_resolve_against_the_request() {
        let (url, _) = Url::parse("https://host/a/b").unwrap();
        for (location, expected) in [
            ("http://other/c?d=e", Some("http://other/c?d=e")),
            ("//other/c", Some("https://other/c")),
            ("/c", Some("https://host/c")),
            ("c", Some("https://host/a/c")),
            ("ftp://other/c", None),
            ("http://me:s3cret@other/c", None),
        ] {
            let resolved = url.resolve_redirect(location).ok();
            assert_eq!(resolved.map(|url| url.0.to_string()).as_deref(), expected);
        }
    }
}
