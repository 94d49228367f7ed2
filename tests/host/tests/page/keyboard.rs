// SPDX-License-Identifier: MIT OR Apache-2.0

//! Every action can be reached with the keyboard, and a redraw keeps the focus.

use crate::page::Page;
use crate::{PLAIN, record_runs};

/// Presses Tab until the focused element matches `selector`, at most `max_count` times.
#[track_caller]
fn tab_to(page: &mut Page, selector: &str, max_count: usize) {
    let is_reached = (0..max_count).any(|_| {
        page.key("Tab");
        is_focused(page, selector)
    });
    assert!(
        is_reached,
        "{selector} is not within {max_count} Tab presses"
    );
}

fn is_focused(page: &mut Page, selector: &str) -> bool {
    page.browser
        .evaluate(&format!("document.activeElement.matches('{selector}')"))
        == true
}

fn press_keys(page: &mut Page, keys: &[&str]) {
    keys.iter().for_each(|key| page.key(key));
}

fn get_focused_text(page: &mut Page) -> String {
    page.get_string("document.activeElement.textContent")
}

#[test]
fn the_flame_graph_has_a_cursor() {
    let mut page = Page::of(&record_runs(PLAIN));
    tab_to(&mut page, "#boxes", 10);
    press_keys(
        &mut page,
        &[
            "ArrowDown",
            "ArrowRight",
            "ArrowDown",
            "ArrowDown",
            "ArrowLeft",
        ],
    );
    assert_eq!(page.texts("#tip > *")[..2], ["send", "400 samples, 10.0%"]);
    page.key("Enter");
    assert_eq!(page.capture_flame_labels(), ["all", "web", "root", "send"]);
    page.key("ArrowUp");
    assert!(
        page.text("#flame-status")
            .starts_with("root, 1,200 samples")
    );
    page.key("Escape");
    assert!(page.capture_flame_labels().contains(&"db".into()));
}

#[test]
fn callers_are_two_tab_presses_from_any_row() {
    let names = Vec::from_iter((0..300).map(|index| format!("leaf_{index:03}")));
    let stacks = Vec::from_iter(
        names
            .iter()
            .map(|name| [b"root".as_slice(), name.as_bytes()]),
    );
    let runs = Vec::from_iter(stacks.iter().map(|stack| (&b"db"[..], 11, &stack[..], 1)));
    let mut page = Page::of(&record_runs(&runs));
    tab_to(&mut page, "[role=tab]", 10);
    press_keys(&mut page, &["ArrowRight", "Enter"]);
    tab_to(&mut page, "#function-list tr", 8);
    press_keys(&mut page, &["ArrowDown", "ArrowDown", "Enter"]);
    assert_eq!(page.text("#calls h2"), "leaf_002");
    tab_to(&mut page, "#callers tr", 2);
    page.key("Enter");
    assert_eq!(get_focused_text(&mut page), "root");
    tab_to(&mut page, "#callees tr", 1);
}

#[test]
fn sorting_keeps_the_focus() {
    let mut page = Page::of(&record_runs(PLAIN));
    page.tab("Functions");
    tab_to(&mut page, "th:nth-child(5) button", 6);
    press_keys(&mut page, &["Enter", "Enter"]);
    assert_eq!(
        page.get_column("#function-list", 4),
        ["walk", "send", "root", "hash"]
    );
    assert_eq!(get_focused_text(&mut page), "Function");
}

#[test]
fn filters_are_set_and_removed_without_losing_the_focus() {
    let mut page = Page::of(&record_runs(PLAIN));
    tab_to(&mut page, ".lane button", 5);
    press_keys(&mut page, &["End", "Enter"]);
    assert_eq!(page.text("#chips"), "web 21 ×");
    assert!(get_focused_text(&mut page).starts_with("web 21"));
    page.enter_time("3-");
    tab_to(&mut page, "#chips button", 1);
    page.key("Enter");
    assert_eq!(page.text("#chips"), "web 21 ×");
    assert!(is_focused(&mut page, "#time"));
}
