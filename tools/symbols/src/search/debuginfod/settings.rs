// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the variables of elfutils' client, which debuginfod-client-config(7) describes.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use rprof_http::Proxies;
use rprof_http::ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::Warning;
use crate::problem::Warnings;

/// A server may have to unpack a large package first.
const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const DEFAULT_RETRY_LIMIT: u64 = 2;
/// Keeps an endless response from filling the disk. elfutils has no default limit.
const DEFAULT_MAX_SIZE: u64 = 8 << 30;

#[derive(Default)]
pub(super) struct Settings {
    /// The limit on the time until the first 100 KiB, and on each later read.
    pub timeout: Option<Duration>,
    /// The limit on the time for one whole transfer.
    pub max_time: Option<Duration>,
    pub max_size: u64,
    pub retry_limit: u64,
    /// Marked as sensitive, since they usually hold a token.
    pub headers: HeaderMap,
    pub cache_directory: Option<PathBuf>,
    pub is_verbose: bool,
    pub proxies: Proxies,
}

impl Settings {
    pub(super) fn from_variables(
        get_variable: impl Fn(&str) -> Option<String>,
        warnings: &Warnings,
    ) -> Self {
        let get_text = |name| get_variable(name).filter(|text| !text.trim().is_empty());
        // A negative number means the same as zero.
        let get_number = |variable, default| {
            let Some(text) = get_text(variable) else {
                return default;
            };
            let Ok(number) = text.trim().parse::<i64>() else {
                let cause = format!("expected an integer, not {text:?}");
                warnings.add(Warning::Variable { variable, cause });
                return default;
            };
            u64::try_from(number).unwrap_or(0)
        };
        let get_duration = |variable, default| {
            let seconds = get_number(variable, default).min(u32::MAX.into());
            (seconds > 0).then(|| Duration::from_secs(seconds))
        };
        let headers = get_text(HEADERS_FILE).map(|path| read_headers(&path, warnings));
        Self {
            timeout: get_duration("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS),
            max_time: get_duration("DEBUGINFOD_MAXTIME", 0),
            max_size: match get_number("DEBUGINFOD_MAXSIZE", DEFAULT_MAX_SIZE) {
                0 => i64::MAX.cast_unsigned(),
                size => size,
            },
            retry_limit: get_number("DEBUGINFOD_RETRY_LIMIT", DEFAULT_RETRY_LIMIT),
            headers: headers.unwrap_or_default(),
            cache_directory: get_text("DEBUGINFOD_CACHE_PATH").map(PathBuf::from),
            is_verbose: ["DEBUGINFOD_VERBOSE", "DEBUGINFOD_PROGRESS"]
                .iter()
                .any(|name| get_variable(name).is_some()),
            proxies: Proxies::from_variables(&get_variable),
        }
    }
}

const HEADERS_FILE: &str = "DEBUGINFOD_HEADERS_FILE";

/// Warnings quote neither a line nor `path`, which may be a header that was put there by mistake.
fn read_headers(path: &str, warnings: &Warnings) -> HeaderMap {
    let warn = |cause| {
        let variable = HEADERS_FILE;
        warnings.add(Warning::Variable { variable, cause });
    };
    let text = fs::read_to_string(path).map_err(|error| warn(format!("cannot read it: {error}")));
    let text = text.unwrap_or_default();
    let mut headers = HeaderMap::new();
    for (line_number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let is_added =
            parse_header(line).is_some_and(|(name, value)| headers.try_append(name, value).is_ok());
        if !is_added && !line.trim().is_empty() {
            warn(format!("line {line_number} is not `NAME: VALUE`"));
        }
    }
    headers
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    let mut value: HeaderValue = value.trim().parse().ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}
