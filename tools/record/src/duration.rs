// SPDX-License-Identifier: MIT OR Apache-2.0

//! Parses every duration that is given on a command line.

use std::time::Duration;

/// Parses a number of seconds, or numbers with units such as `500ms` or `1m30s`, in any letter case.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim().to_ascii_lowercase();
    match text.strip_suffix('s').unwrap_or(&text).trim_end().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    }
}

/// The value parser of options that take a duration above zero.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text)
        .filter(|duration| !duration.is_zero())
        .ok_or(
            "expected a number of seconds above zero, or a time with units: 10, 0.5, 500ms or 2m",
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_units_are_accepted() {
        for (text, expected_ms) in [
            ("10", 10_000),
            (" 0.5\r", 500),
            ("1s", 1000),
            (".5 S", 500),
            ("500ms", 500),
            ("2M", 120_000),
            ("1.5 min", 90_000),
            ("1h30m", 5_400_000),
        ] {
            assert_eq!(
                seconds(text),
                Ok(Duration::from_millis(expected_ms)),
                "{text}"
            );
        }
    }

    #[test]
    fn other_values_are_rejected() {
        for text in [
            "", "s", "0", "0s", "-1", "-1s", "1ss", "1x", "1,5", "nan", "inf", "1e99",
        ] {
            assert!(seconds(text).is_err(), "{text}");
        }
    }
}
