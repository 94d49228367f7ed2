// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the flame graph and the tables keep in view.

use std::iter;

use crate::page::Page;
use crate::{PLAIN, record_runs};

const CLASS: &str = "vision::pipeline::detail::StreamingFrameProcessor<std::vector<unsigned char, \
                     std::allocator<unsigned char> >, vision::DefaultPolicy>";
const METHODS: [&str; 4] = [
    "decodeHeader",
    "decodePayload",
    "operator<<",
    "resize<float>",
];

fn record_functions(names: &[String]) -> Vec<u8> {
    let stacks = Vec::from_iter(
        names
            .iter()
            .map(|name| [b"main".as_slice(), name.as_bytes()]),
    );
    let runs = Vec::from_iter(
        stacks
            .iter()
            .map(|stack| (&b"app"[..], 11, &stack[..], 100)),
    );
    record_runs(&runs)
}

fn record_methods() -> Vec<u8> {
    record_functions(&METHODS.map(|method| format!("{CLASS}::{method}")))
}

/// The characters of each function name in `table` that are not clipped.
fn get_visible_names(page: &mut Page, table: &str) -> Vec<String> {
    let script = format!(
        "[...document.querySelectorAll('{table} td:nth-last-child(2)')].map(cell => {{
            const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
            let visible = '';
            for (let node; node = walker.nextNode(); ) {{
                const limit = Math.min(innerWidth, ...[cell, node.parentNode].map(box => box.getBoundingClientRect().right));
                for (let index = 0; index < node.length; index++) {{
                    const range = new Range();
                    range.setStart(node, index);
                    range.setEnd(node, index + 1);
                    if (range.getBoundingClientRect().right <= limit + 0.5) visible += node.data[index];
                }}
            }}
            return visible;
        }})"
    );
    serde_json::from_value(page.browser.evaluate(&script)).unwrap()
}

#[test]
fn tables_keep_method_names_at_every_width() {
    let mut page = Page::of(&record_methods());
    page.tab("Functions");
    page.click("#function-list td", "main");
    for width in [1366, 900, 390] {
        page.set_width(width);
        for table in ["#function-list", "#callees"] {
            let names = get_visible_names(&mut page, table);
            for (index, method) in METHODS.iter().enumerate() {
                let name = &names[index];
                let is_readable =
                    name.contains(method.trim_end_matches("<float>")) && name.contains("::Stream");
                assert!(is_readable, "{name} in {table} at {width}");
            }
        }
        let overflow = "document.documentElement.scrollWidth > innerWidth";
        assert_eq!(page.browser.evaluate(overflow), false, "at {width}");
    }
}

#[test]
fn the_flame_graph_keeps_method_names() {
    let mut page = Page::of(&record_methods());
    for width in [1366, 900] {
        page.set_width(width);
        let labels = page.capture_flame_labels();
        for (index, method) in METHODS.iter().enumerate() {
            let label = &labels[3 + index];
            assert!(
                label.ends_with(method.trim_end_matches("<float>")),
                "{label} at {width}"
            );
        }
    }
}

#[test]
fn the_base_name_is_found_in_each_language() {
    let cases = [
        ("ns::Map<a::B, c::D>::find<e::F>(g::H) const", "::find"),
        ("ns::Pointer<a::B>::operator->", "::operator->"),
        (
            "ns::run::{lambda(a::B)#1}::operator()",
            "::run::{lambda(a::B)#1}::operator()",
        ),
        ("(anonymous namespace)::parse", "::parse"),
        (
            "<a::B<fn() -> u8> as c::D>::poll::{closure#0}",
            "::poll::{closure#0}",
        ),
        ("core::ptr::drop_in_place::<a::B>", "::drop_in_place::"),
        ("example.com/router.(*Tree).find", ".find"),
        ("libsqlite3.so.0+0x1d460", "+0x1d460"),
    ];
    let mut page = Page::of(&record_functions(&cases.map(|(name, _)| name.into())));
    page.tab("Functions");
    assert_eq!(
        page.texts("#function-list .base"),
        cases.map(|(_, base)| base)
    );
}

#[test]
fn inverting_keeps_the_zoomed_stacks() {
    let mut page = Page::of(&record_runs(PLAIN));
    page.zoom(0.9, 1);
    let zoomed_labels = page.capture_flame_labels();
    page.click("#inverted", "");
    assert_eq!(
        page.flame(0.5, 0),
        ["stacks through web", "1,200 samples, 30.0%"]
    );
    assert_eq!(page.flame(0.1, 1)[..2], ["walk", "800 samples, 20.0%"]);
    page.click("#inverted", "");
    assert_eq!(page.capture_flame_labels(), zoomed_labels);
}

#[test]
fn an_inverted_zoom_restricts_the_upright_graph() {
    let mut page = Page::of(&record_runs(PLAIN));
    page.click("#inverted", "");
    page.zoom(0.8, 1);
    page.click("#inverted", "");
    assert_eq!(
        page.capture_flame_labels(),
        ["stacks that end in walk", "web", "root", "walk"]
    );
    page.click("#unzoom", "");
    assert_eq!(page.flame(0.5, 0), ["all", "4,000 samples, 100.0%"]);
}

#[test]
fn a_match_below_the_viewport_is_scrolled_into_view() {
    let stack = Vec::from_iter(iter::repeat_n(&b"recurse"[..], 90).chain([&b"target"[..]]));
    let mut page = Page::of(&record_runs(&[(b"db", 11, &stack, 10)]));
    assert!(!page.capture_flame_labels().contains(&"target".into()));
    page.search("target");
    assert!(page.capture_flame_labels().contains(&"target".into()));
}

#[test]
fn enter_zooms_to_a_match_that_is_too_narrow_to_draw() {
    let runs: &crate::Runs<'_> = &[(b"db", 11, &[b"common"], 4000), (b"db", 11, &[b"rare"], 1)];
    let mut page = Page::of(&record_runs(runs));
    page.search("rare");
    page.key("Enter");
    assert_eq!(page.capture_flame_labels(), ["all", "db", "rare"]);
}
