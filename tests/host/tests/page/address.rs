// SPDX-License-Identifier: MIT OR Apache-2.0

//! The view's state is in the URL.

use serde_json::{Value, json};

use crate::page::Page;
use crate::{PLAIN, record_runs};

/// The visible text, the controls' values and the flame graph's labels.
fn capture_view(page: &mut Page) -> Value {
    let view = page.browser.evaluate(
        "[document.querySelector('#timeline').innerText, document.querySelector('main').innerText,
          time.value, search.value, inverted.checked, idle.checked]",
    );
    json!([view, page.capture_flame_labels()])
}

#[test]
fn a_reload_and_a_link_restore_the_view() {
    let mut page = Page::of(&record_runs(PLAIN));
    let initial_view = capture_view(&mut page);
    page.drag(0.1, 0.9);
    page.click("#zoom", "");
    page.click(".lane button", "db 11");
    page.zoom(0.5, 3);
    page.click("#inverted", "");
    page.zoom(0.5, 1);
    page.search("a&s=#% h");
    let view = capture_view(&mut page);
    assert_ne!(view, initial_view);
    page.browser.load_document("Page.reload", json!({}));
    assert_eq!(capture_view(&mut page), view);

    page.search("a");
    page.tab("Functions");
    page.click("#function-list th button", "Function");
    page.click("#function-list td", "walk");
    let view = page.get_string("document.body.innerText");
    let url = page.get_string("location.href");
    page.open_url(&url);
    assert_eq!(page.get_string("document.body.innerText"), view);
}

#[test]
fn back_and_forward_step_through_whole_actions() {
    let mut page = Page::of(&record_runs(PLAIN));
    let mut views = vec![capture_view(&mut page)];
    page.drag(0.1, 0.9);
    views.push(capture_view(&mut page));
    page.click("#inverted", "");
    views.push(capture_view(&mut page));
    page.search("w");
    page.type_text("alk");
    views.push(capture_view(&mut page));

    for (offset, index) in [(-1, 2), (-1, 1), (-1, 0), (3, 3)] {
        page.traverse_history(offset);
        assert_eq!(capture_view(&mut page), views[index], "view {index}");
    }
}

#[test]
fn the_controls_match_the_view_after_returning_from_another_document() {
    let mut page = Page::of(&record_runs(PLAIN));
    page.click("#inverted", "");
    let view = capture_view(&mut page);
    let history = page.browser.call("Page.getNavigationHistory", json!({}));
    let entry = history["entries"].as_array().unwrap().last().unwrap();
    page.browser
        .load_document("Page.navigate", json!({"url": "about:blank"}));
    page.browser.load_document(
        "Page.navigateToHistoryEntry",
        json!({"entryId": entry["id"]}),
    );
    assert_eq!(capture_view(&mut page), view);
}

#[test]
fn invalid_parameters_are_ignored() {
    let mut page = Page::of(&record_runs(PLAIN));
    let view = capture_view(&mut page);
    let url = page.get_string("location.href");
    page.open_url(&format!(
        "{url}#time=3-1&window=x&cpu=7&thread=99&tab=constructor&zoom=%.%&sort=__proto__\
         &function=0&snapshot=-1&event=x&recording=0"
    ));
    assert_eq!(capture_view(&mut page), view);
}

#[test]
fn a_time_range_can_be_typed() {
    let mut page = Page::of(&record_runs(PLAIN));
    for (text, expected) in [("1.5-2", "500"), (" 3 s - ", "1,000"), ("..0.25", "250")] {
        page.enter_time(text);
        assert_eq!(page.text("#chosen"), format!("{expected} of 4,000 samples"));
    }
    assert_eq!(page.get_string("location.hash"), "#time=0-0.25");
}

#[test]
fn an_invalid_time_range_is_explained() {
    let mut page = Page::of(&record_runs(PLAIN));
    for text in ["2-1", "9-10", "1,5-2", "soon-"] {
        page.enter_time(text);
        let message = page.get_string("time.validationMessage");
        assert!(message.contains("within 0-4"), "{text}: {message}");
        assert_eq!(page.text("#chosen"), "4,000 samples");
    }
}
