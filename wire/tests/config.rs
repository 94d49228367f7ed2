// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Configuration words, as programs and people write them.

use rprof_wire::config::{Config, MAX_TEXT, Modes, Stacks};

fn parse(words: &str) -> Result<Config, String> {
    Config::default()
        .with(words)
        .map_err(|error| error.to_string())
}

#[test]
fn spelling_does_not_matter() {
    let clean = parse("rate=500 stacks=fp cpus=0,2-3 mode=user").unwrap();
    assert_eq!(
        (clean.rate, clean.stacks, clean.mode),
        (500, Stacks::FramePointers, Modes::User)
    );
    assert_eq!(clean.cpus.listed().collect::<Vec<_>>(), [0, 2, 3]);
    for typed in [
        "rate=500\r\nstacks=fp\r\ncpus=0,2-3\r\nmode=user\r\n",
        "\u{feff}\n\n  RATE = 500\tStacks=FP  cpus=0, 2,3 mode= User",
        "rate=1 rate=0500\u{a0}stacks=fp cpus=3,2,0,0 mode=user",
    ] {
        assert_eq!(parse(typed), Ok(clean), "{typed:?}");
    }
    assert_eq!(parse(" \r\n"), Ok(Config::default()));
}

#[test]
fn errors_name_the_word_on_one_line() {
    for (words, message) in [
        (
            "rate=0",
            "rate must be a whole number from 1 to 100000, not '0'",
        ),
        (
            "rate=1,000",
            "rate must be a whole number from 1 to 100000, not '1,000'",
        ),
        (
            "rate=",
            "rate must be a whole number from 1 to 100000, not ''",
        ),
        ("fast rate=5", "'fast' is not a key=value word"),
        ("=5", "'=5' is not a key=value word"),
        (
            "stacks=\x1b[2J",
            "stacks must be none, fp or full, not '\\u{1b}[2J'",
        ),
        (
            "cpus=3-1",
            "cpus must be all or a list like 0,2-3 (below 1024), not '3-1'",
        ),
        (
            "cpus=0-4000000000",
            "cpus must be all or a list like 0,2-3 (below 1024), not '0-4000000000'",
        ),
        (
            "hue=red",
            "unknown key 'hue': /proc/profile/config lists the keys",
        ),
    ] {
        assert_eq!(parse(words), Err(message.into()));
    }
}

#[test]
fn what_is_printed_reads_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for density in 1..=9 {
        let cpus = (0..1024)
            .filter(|_| random.u8(..10) < density)
            .map(|cpu: u32| cpu.to_string());
        let config = parse(&format!("cpus={}", cpus.collect::<Vec<_>>().join(","))).unwrap();
        assert_eq!(parse(&config.to_string()), Ok(config));
        assert!(config.to_string().len() < MAX_TEXT);
    }
}

#[test]
fn noise_is_refused_or_valid() {
    let pieces = [
        "rate", "cpus", "depth", "=", "=", " ", "\n", ",", "-", "0", "7", "é", "\u{2003}",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..50_000 {
        let words: String = (0..random.u8(..9))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        match parse(&words) {
            Ok(config) => assert_eq!(parse(&config.to_string()), Ok(config)),
            Err(message) => assert!(!message.contains('\n'), "{message}"),
        }
    }
}

#[test]
fn a_table_lowers_only_the_default_stacks() {
    assert_eq!(parse("table=on").unwrap().stacks, Stacks::None);
    let both = parse("TABLE = On stacks=fp rate=10000").unwrap();
    assert_eq!((both.stacks, both.table), (Stacks::FramePointers, 20_000));
    for words in ["table=7 stacks=full", "stacks=full table=7"] {
        assert!(parse(words).unwrap_err().contains("cannot count full"));
    }
    assert!(parse("table=262145").unwrap_err().contains("0 to 262144"));
}

#[test]
fn counts_go_to_events_in_turn() {
    let config = parse("event=CPU-Cycles:U, cpu-clock event=r01C4:k,faults count=5, 70").unwrap();
    let events = config.events().map(|(it, count)| format!("{it}/{count}"));
    let expected = ["cycles:u/5", "cpu-clock/1", "r01c4:k/70", "page-faults/70"];
    assert_eq!(events.collect::<Vec<_>>(), expected);
    assert_eq!(parse(&config.to_string()), Ok(config));
    assert_eq!(config.with("event=none count=auto"), Ok(Config::default()));
    assert!(parse("event=cycles count=1,2").unwrap().check().is_err());
    for words in [
        "event=cycles,cycles",
        "event=",
        "event=r",
        "event=cycles:x",
        "count=0",
    ] {
        assert!(parse(words).is_err(), "{words}");
    }
}
