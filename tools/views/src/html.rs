// SPDX-License-Identifier: MIT OR Apache-2.0

//! The report as one page that needs no other file and no network.
//!
//! The page's own files are in `page/`, and `page/data.js` reads what is written here. No name
//! from a board goes into markup: all travel as JSON, and the script shows them as text.

mod books;
mod calls;
mod events;
mod numbers;
mod stacks;
mod times;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use rprof_analysis::Profile;
use serde::Serialize;
use serde_json::{Map, json};

pub use crate::memory::film::Film;

/// The name and the source of each of the page's modules.
macro_rules! modules {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../page/", $name, ".js")))),*]
    };
}

const MODULES: &[(&str, &str)] = &modules![
    "activity",
    "address",
    "books",
    "boxes",
    "calls",
    "controls",
    "data",
    "dom",
    "events",
    "filters",
    "flame",
    "focus",
    "functions",
    "lanes",
    "listing",
    "main",
    "memory",
    "names",
    "navigation",
    "range",
    "snapshots",
    "state",
    "threads",
    "timeline",
    "tooltip",
    "tree",
    "wording",
    "zoom",
];

#[derive(Serialize)]
struct Data<'a> {
    books: books::Books,
    calls: calls::Calls,
    events: Vec<events::Event<'a>>,
    stacks: stacks::Stacks<'a>,
    times: times::Times<'a>,
    memory: &'a Film,
}

/// Writes the page. `profile` has the timeline and the samples of all events.
pub fn write(out: &mut dyn Write, profile: &Profile, memory: &Film) -> io::Result<()> {
    // An import map lets modules that are in no file import one another.
    let imports = MODULES.iter().map(|(name, source)| {
        let source = BASE64_STANDARD.encode(source);
        let address = format!("data:text/javascript;charset=utf-8;base64,{source}");
        (format!("rprof/{name}"), address.into())
    });
    write!(
        out,
        "{}<style>\n{}</style>\n<script type=\"importmap\">{}</script>\n{}",
        include_str!("../page/head.html"),
        include_str!("../page/style.css"),
        json!({"imports": imports.collect::<Map<_, _>>()}),
        include_str!("../page/body.html"),
    )?;

    let events = events::list_events(profile);
    let data = Data {
        books: books::Books::of(profile),
        stacks: stacks::Stacks::of(profile, &events),
        times: times::Times::of(profile, &events),
        calls: calls::Calls::new(profile),
        events,
        memory,
    };
    // Without a `<`, nothing can end the element or open a comment in it.
    let data = serde_json::to_string(&data)?;
    write!(out, "<script id=\"data\" type=\"application/json\">")?;
    for (index, piece) in data.split('<').enumerate() {
        write!(out, "{}{piece}", if index > 0 { "\\u003c" } else { "" })?;
    }
    writeln!(
        out,
        "</script>\n<script type=\"module\">import 'rprof/main';</script>"
    )
}
