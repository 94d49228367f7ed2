// SPDX-License-Identifier: MIT OR Apache-2.0

//! Shortens C++ and Rust names for tables, by eliding what is in their innermost brackets.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

/// The width above which a table of text abbreviates a function's name.
pub(crate) const MAX_NAME_WIDTH: usize = 100;
/// No name that fits in a table has brackets nested more deeply.
const MAX_DEPTH: usize = 8;

/// Returns `name` with as few levels of brackets elided as make it fit `max_width`, or with all.
pub(crate) fn abbreviate(name: &str, max_width: usize) -> Cow<'_, str> {
    let mut abbreviated = Cow::Borrowed(name);
    // In `<T as Trait>::method` the first level holds the name itself.
    let min_depth = usize::from(name.starts_with('<'));
    for depth in (min_depth..MAX_DEPTH).rev() {
        if abbreviated.width() <= max_width {
            break;
        }
        abbreviated = elide_below(name, depth).into();
    }
    abbreviated
}

/// Replaces the contents of brackets that are inside `max_depth` others with an ellipsis.
fn elide_below(name: &str, max_depth: usize) -> String {
    let (mut elided, mut depth, mut rest) = (String::new(), 0_usize, name);
    while let Some(first) = rest.chars().next() {
        let (token, after) = rest.split_at(match rest.strip_prefix("operator") {
            Some(symbol) => rest.len() - symbol.trim_start_matches(['<', '>', '-', '=']).len(),
            None if rest.starts_with("->") || rest.starts_with("()") => 2,
            None => first.len_utf8(),
        });
        if matches!(token, ">" | ")") {
            depth = depth.saturating_sub(1);
        }
        if depth <= max_depth {
            elided.push_str(token);
        }
        if matches!(token, "<" | "(") {
            elided.extend((depth == max_depth).then_some('…'));
            depth += 1;
        }
        rest = after;
    }
    elided
}

#[test]
fn abbreviation_keeps_the_method_name() {
    let method = "std::map<std::pair<int, long>, char>::find(key const&)";
    for (name, max_width, expected) in [
        (method, 60, method),
        (method, 50, "std::map<std::pair<…>, char>::find(key const&)"),
        (method, 10, "std::map<…>::find(…)"),
        ("box<int>::operator<<(int)", 10, "box<…>::operator<<(…)"),
        ("box<int>::operator->()", 10, "box<…>::operator->()"),
        ("<Vec<u8> as Drop>::drop", 10, "<Vec<…> as Drop>::drop"),
        ("a_long_name_in_plain_c", 10, "a_long_name_in_plain_c"),
    ] {
        assert_eq!(abbreviate(name, max_width), expected);
    }
}
