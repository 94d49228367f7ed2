// SPDX-License-Identifier: MIT OR Apache-2.0

//! What each part of the page does, on recordings whose every count is known.

use rprof_tests::Board;
use rprof_wire::description::{Counter, Description};
use rprof_wire::maps::Kind;
use rprof_wire::sample::Reading;
use serde_json::json;

use crate::built::Memory;
use crate::page::Page;
use crate::{PLAIN, SECOND, in_turn};

#[test]
fn the_flame_graph_and_the_table_answer_the_reader() {
    let (mut session, end) = in_turn(b"board", PLAIN);
    let mut page = Page::of(&session.packets(end, true));
    assert_eq!(page.flame(0.1, 1), ["db", "2,800 samples, 70.0%"]);
    let hash = ["hash", "1,200 samples, 30.0%", "[kernel]"];
    assert_eq!(page.flame(0.1, 3), hash);
    assert!(page.flame(0.1, 4).is_empty());

    page.zoom(0.9, 1);
    assert_eq!(page.flame(0.1, 3)[..2], ["send", "400 samples, 10.0%"]);
    page.drag(0.0, 0.5);
    assert_eq!(page.flame(0.9, 1)[0], "db", "the zoom has no samples left");
    page.click("#chips button", "×");
    page.click("#unzoom", "");
    assert_eq!(page.flame(0.1, 3), hash);

    page.search("WAL");
    assert_eq!(page.text("#found"), "Found in 2,400 samples, 60.0%");
    let [walk, other_walk, send] = [0.5, 0.9, 0.75].map(|share| page.paint(share, 3));
    assert!(walk == other_walk && walk != send, "{walk} {send}");

    page.click("#inverted", "");
    assert_eq!(page.flame(0.1, 1)[..2], ["hash", "2,800 samples, 70.0%"]);
    assert_eq!(page.flame(0.1, 2)[..2], ["walk", "1,600 samples, 40.0%"]);
    assert_eq!(page.flame(0.5, 3)[..2], ["db", "1,200 samples, 30.0%"]);
    page.zoom(0.8, 1);
    page.click("#inspect", "");
    assert_eq!(page.text("#calls h2"), "walk");
    assert_eq!(page.get_column("#function-list", 4), ["walk"]);

    page.search(" ");
    for (heading, names) in [
        ("Total", ["root", "hash", "walk", "send"]),
        ("Total", ["send", "walk", "hash", "root"]),
        ("Function", ["hash", "root", "send", "walk"]),
        ("Self", ["hash", "walk", "send", "root"]),
    ] {
        page.click("#function-list th button", heading);
        assert_eq!(page.get_column("#function-list", 4), names);
    }

    let paper = "getComputedStyle(document.body).backgroundColor";
    let (light, box_in_light) = (page.browser.evaluate(paper), page.paint(0.5, 0));
    let features = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    page.browser.call("Emulation.setEmulatedMedia", features);
    page.browser.open(&page.folder.path("run.html"));
    assert_ne!(page.browser.evaluate(paper), light);
    assert_ne!(page.paint(0.5, 0), box_in_light);
    page.click("#theme", "");
    assert_eq!(page.browser.evaluate(paper), light);
}

#[test]
fn the_timeline_shows_threads_counters_and_memory() {
    let (mut session, end) = in_turn(b"board", PLAIN);
    session.describe(Description::Counter(Counter {
        id: 1,
        name: b"queue",
    }));
    let mut snapshots = Vec::new();
    for second in 0..4 {
        session.reading(Reading {
            time: second * SECOND,
            counter: 1,
            value: 1000 * second as i64 - 1000,
        });
        let leaked = 256 * (second + 1);
        let memory = Memory::default().slab(1, leaked);
        let packets = (memory.then(Kind::Free, 4096 - leaked)).packets(second as u32);
        snapshots.push(packets.concat());
    }
    let samples = session.packets(end, true);
    // The first snapshot is taken before sampling starts.
    snapshots.insert(1, samples.clone());
    let mut page = Page::of(&snapshots.concat());

    assert_eq!(
        page.texts(".lane button")[..3],
        ["CPU 0100%", "Memory", "db 1140%"]
    );
    assert_eq!(page.lane("CPU 0", 0.5)[1], "100.0% kernel");
    assert_eq!(page.lane("db 12", 0.5)[1], "100.0% kernel");
    assert_eq!(page.lane("db 12", 0.8)[1], "no samples");
    let queue = page.lane("queue", 0.6);
    assert_eq!(queue[1..], ["1,000", "The lane runs from -1,000 to 2,000"]);
    assert_eq!(page.lane("Memory", 0.3)[1..], ["14 MiB free", "2 MiB slab"]);

    page.tab("Memory");
    assert_eq!(page.text("#moment-name"), "Snapshot 4 of 4, at 3 s");
    let leak = ["leaky", "4 MiB", "25.0%", "+3 MiB"];
    assert_eq!(page.rows("#memory-tables")[2], leak);
    page.drag(0.3, 0.6);
    let free = ["free", "12 MiB", "75.0%", "-2 MiB"];
    assert_eq!(page.rows("#memory-tables")[0], free);
    page.key("Escape");
    page.click("#moment", "");
    assert!(page.text("#moment-name").starts_with("Snapshot 3 of 4"));

    page.show(&samples);
    page.tab("Memory");
    assert!(page.text("#memory").contains("Record with --maps"));

    page.show(&in_turn(b"board", &[]).0.packets(0, true));
    assert_eq!(page.text("#flame-hint"), "There are no samples here.");
    page.drag(0.2, 0.4);
    for tab in ["Functions", "Memory", "Books"] {
        page.tab(tab);
    }
    assert_eq!(page.text("#chosen"), "0 samples");
}

#[test]
fn hostile_names_stay_text() {
    let (names, texts): (Vec<&[u8]>, Vec<_>) = [
        (&b"</script><img src=x>"[..], "</script><img src=x>"),
        (b"<!--<script>", "<!--<script>"),
        (b"__proto__", "__proto__"),
        (b"a;b &amp; \"'${c}\\", "a;b &amp; \"'${c}\\"),
        (b"two\nlines\x1b[2J", r"two\nlines\u{1b}[2J"),
        ("größe\u{2028}".as_bytes(), r"größe\u{2028}"),
    ]
    .into_iter()
    .unzip();
    let (mut session, end) = in_turn(names[0], &[(b"<!--\xff", 11, &names, 2000)]);
    session.describe(Description::Counter(Counter {
        id: 1,
        name: names[0],
    }));
    let (time, counter, value) = (0, 1, i64::MIN);
    session.reading(Reading {
        time,
        counter,
        value,
    });
    let memory = Memory::default().slab(2, 16).packets(2).concat();
    let mut page = Page::of(&[session.packets(end, true), memory].concat());

    assert!(page.text("h1").contains(texts[0]));
    assert_eq!(page.flame(0.5, 1)[0], r"<!--\xff");
    for (row, text) in (2..).zip(&texts) {
        assert_eq!(page.flame(0.5, row)[..2], [text, "2,000 samples, 100.0%"]);
    }
    assert!(page.lane(texts[0], 0.5)[0].starts_with(texts[0]));
    page.tab("Functions");
    let (mut listed, mut expected) = (page.get_column("#function-list", 4), texts.clone());
    listed.sort();
    expected.sort();
    assert_eq!(listed, expected);
    page.tab("Memory");
    assert_eq!(page.rows("#memory-tables")[1][0], r"<b>&\u{1b}[2J\n");
    page.tab("Books");
    assert!(page.text("#books").contains(texts[0]));
    assert_eq!(page.browser.evaluate("document.images.length"), 0);
}

#[test]
fn options_of_the_text_report_are_refused() {
    let folder = Board::new("arm64");
    for option in ["--json", "--top=3", "--by=line"] {
        let mut command = folder.rprof(&["report", "-", "--html", option]);
        let output = command.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.contains("cannot be used with"), "{message}");
    }
}
