// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes numbers for people.

use num_format::{Locale, ToFormattedString};

/// `1,234`.
pub(crate) fn number(value: u64) -> String {
    value.to_formatted_string(&Locale::en)
}

/// `1 packet`, `2 packets`.
pub fn counted(value: u64, noun: &str) -> String {
    let ending = if value == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", number(value))
}

/// `12.3%`. Only nothing is `0.0%`, and only everything `100.0%`.
pub(crate) fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        percent if part > 0 && percent < 0.05 => "<0.1%".into(),
        percent if part < whole => format!("{:.1}%", percent.min(99.9)),
        percent => format!("{percent:.1}%"),
    }
}

/// The id of a process or a thread. No real one has the id zero.
pub(crate) fn id(id: u32) -> String {
    match id {
        0 => String::new(),
        id => id.to_string(),
    }
}

/// The id of a program's one process, or how many it has.
pub(crate) fn pids(pids: &[u32]) -> String {
    match pids {
        &[pid] => id(pid),
        all => format!("({} processes)", number(all.len() as u64)),
    }
}
