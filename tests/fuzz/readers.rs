// SPDX-License-Identifier: MIT OR Apache-2.0

//! Does with a recording all that `rprof` can, and checks what must hold however bad it is.

use std::io::{self, Write};

use fastrand::Rng;
use rprof_analysis::memory::{self, want::want};
use rprof_analysis::{Addresses, Input, Options, Profile, analyse, pack};
use rprof_symbols::{Library, Sources};
use rprof_views::html::{self, Film};
use rprof_views::report::{self, Group, Layout};
use rprof_views::{callgrind, firefox, flame, folded, json, memory as maps, pprof, speedscope};

/// Chooses options by the input alone, so that a saved input fails again.
fn chooser(bytes: &[u8]) -> Rng {
    Rng::with_seed(bytes.iter().map(|&byte| u64::from(byte)).sum())
}

/// What a view writes, which must be text that cannot steer a terminal.
#[track_caller]
fn shown(view: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    view(&mut bytes).unwrap();
    let text = String::from_utf8(bytes).unwrap();
    let steers = |c: &char| c.is_control() && !matches!(c, '\n' | '\t');
    assert_eq!(text.chars().find(steers), None);
    text
}

#[track_caller]
fn parsed(view: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> serde_json::Value {
    serde_json::from_str(&shown(view)).unwrap()
}

/// Every way out of a profile. Add each new one.
const VIEWS: [fn(&Profile); 9] = [
    text_report,
    |profile| {
        let report = parsed(|out| json::write(out, profile, true));
        assert_eq!(report["samples"]["recorded"], profile.books().recorded);
    },
    |profile| {
        let lines = shown(|out| folded::write(out, profile));
        let count = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
        let sum = lines.lines().map(count).fold(0, u64::saturating_add);
        assert_eq!(sum, profile.books().recorded);
    },
    |profile| drawn(profile, || drop(shown(|out| flame::write(out, profile)))),
    |profile| drawn(profile, || drop(parsed(|out| firefox::write(out, profile)))),
    |profile| {
        drawn(profile, || {
            drop(parsed(|out| speedscope::write(out, profile)))
        })
    },
    |profile| drop(shown(|out| html::write(out, profile, &Film::default()))),
    |profile| drop(shown(|out| callgrind::write(out, profile))),
    |profile| pprof::write(&mut io::sink(), profile).unwrap(),
];

/// `rprof` refuses to draw nothing.
fn drawn(profile: &Profile, draw: impl FnOnce()) {
    if !profile.samples.is_empty() {
        draw();
    }
}

/// Shows a recording in one view or packs it, and says whether no flaw was noticed.
pub(crate) fn any_view(bytes: &[u8]) -> bool {
    let mut random = chooser(bytes);
    let options = Options {
        no_inlined: random.u8(..4) == 0,
        lines: random.bool(),
        addresses: [Addresses::None, Addresses::All][random.usize(..2)].clone(),
        timeline: true,
        all_events: random.bool(),
        ..Options::default()
    };
    let view = VIEWS.get(random.usize(..VIEWS.len() + 2));
    read(bytes, &options, view.copied().as_slice(), view.is_none())
}

/// The same for all views, and packing too.
pub(crate) fn every_view(bytes: &[u8]) -> bool {
    let options = Options {
        timeline: true,
        ..Options::default()
    };
    read(bytes, &options, &VIEWS, true)
}

fn read(bytes: &[u8], options: &Options, views: &[fn(&Profile)], packs: bool) -> bool {
    let inputs = [Input::from_bytes(bytes)];
    let library = Library::for_packing(Sources::default());
    let Ok(profile) = analyse(&inputs, &library, options) else {
        return false;
    };
    let counts = profile.samples.iter().map(|&(_, count)| count);
    assert_eq!(
        counts.fold(0, u64::saturating_add),
        profile.books().recorded
    );
    views.iter().for_each(|view| view(&profile));
    if packs {
        pack::needs(&inputs[0], &Library::new(Sources::default())).unwrap();
        pack::copy_without_tables(&inputs[0], &mut library.pack()).unwrap();
    }
    profile.damage.is_empty() && profile.warnings.is_empty() && profile.packets().malformed == 0
}

fn text_report(profile: &Profile) {
    use Group::*;
    let tables = [Function, Line, File, Program, Process, Thread, Cpu];
    let mut layout = Layout {
        tables: tables.map(|group| (group, 20)).into(),
        by_total: profile.samples.len().is_multiple_of(2),
        by_count: None,
        calls: report::find_functions(profile, "a"),
        counters: true,
        limit: 5,
    };
    layout.calls.truncate(layout.limit);
    shown(|out| report::write(out, profile, &layout));
}

/// Shows a snapshot of memory in one view, and says whether no flaw was noticed.
pub(crate) fn snapshot(bytes: &[u8]) -> bool {
    let Ok(history) = memory::read(&Input::from_bytes(bytes)) else {
        return false;
    };
    let mut random = chooser(bytes);
    let size = [4 << 20, 1 << random.u8(..64), u64::MAX][random.usize(..3)];
    let answer = want(&history.last, size);
    match random.u8(..4) {
        0 => {
            let film = Film::read(&[Input::from_bytes(bytes)], &Profile::default()).unwrap();
            shown(|out| html::write(out, &Profile::default(), &film));
        }
        1 => drop(shown(|out| {
            maps::report::write(out, &history, Some(&answer), false)
        })),
        2 => drop(shown(|out| {
            maps::picture::write(out, &history, Some(&answer))
        })),
        _ => {
            let map = parsed(|out| maps::json::write(out, &history, Some(&answer)));
            assert_eq!(map["complete"], history.last.is_whole());
        }
    }
    history.last.is_whole()
}
