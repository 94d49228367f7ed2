// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Says why a configuration's words were refused.

use core::{fmt, ops::RangeInclusive};

use super::super::{cpus, events::MAX_EVENTS};

/// A word that was refused, and why. It prints as one line, whatever the word holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error<'a> {
    pub(super) key: &'a str,
    pub(super) value: &'a str,
    pub(super) expected: Expected,
}

impl Error<'_> {
    pub(super) fn of_agreement(reason: &'static str) -> Self {
        Self {
            key: "",
            value: "",
            expected: Expected::Agreement(reason),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Expected {
    Equals,
    Key,
    Number(RangeInclusive<u32>),
    Choice(&'static str),
    Cpus,
    Events,
    /// Words that are each right, but not together.
    Agreement(&'static str),
}

/// The start of a word, with control characters escaped.
struct Excerpt<'a>(&'a str);

impl fmt::Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .chars()
            .take(32)
            .try_for_each(|c| write!(f, "{}", c.escape_debug()))
    }
}

impl fmt::Display for Error<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, value) = (Excerpt(self.key), Excerpt(self.value));
        match &self.expected {
            Expected::Equals => write!(f, "'{key}' is not a key=value word"),
            Expected::Key => write!(
                f,
                "unknown key '{key}': /proc/profile/config lists the keys"
            ),
            Expected::Number(range) => {
                let (low, high) = (range.start(), range.end());
                write!(
                    f,
                    "{key} must be a whole number from {low} to {high}, not '{value}'"
                )
            }
            Expected::Choice(hint) => write!(f, "{key} must be {hint}, not '{value}'"),
            Expected::Events => write!(
                f,
                "{key} must be up to {MAX_EVENTS} different events, such as cycles, \
                 page-faults:u or r01c4, not '{value}': /proc/profile/events lists the names"
            ),
            Expected::Agreement(reason) => f.write_str(reason),
            Expected::Cpus => {
                let limit = cpus::MAX_LISTED;
                write!(
                    f,
                    "{key} must be all or a list like 0,2-3 (below {limit}), not '{value}'"
                )
            }
        }
    }
}

impl core::error::Error for Error<'_> {}
