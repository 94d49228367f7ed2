// SPDX-License-Identifier: MIT OR Apache-2.0

//! Fuzzes configuration words, which the kernel parses with the same code.

use fastrand::Rng;
use rprof_wire::config::{Config, MAX_TEXT};

use crate::damage::{awkward, change};
use crate::driver::Target;

/// A few of the keys that a configuration prints, with their own values or others.
pub(crate) fn words(random: &mut Rng) -> Vec<u8> {
    const ODD: [&str; 14] = [
        "=",
        ",",
        "-",
        "+",
        ":",
        ", ",
        "\r\n",
        "\0",
        "\x1b",
        "é",
        "\u{2003}",
        "\u{feff}",
        "all",
        "\u{10ffff}",
    ];
    const EVENTS: [&str; 8] = ["cycles", "cpu-clock", "r1f", ":u", ":k", ",", ",", "10007"];
    let printed = Config::default().to_string();
    let defaults: Vec<_> = printed
        .split(' ')
        .filter_map(|it| it.split_once('='))
        .collect();
    let mut text = String::new();
    for _ in 0..random.u8(1..5) {
        let &(key, value) = random.choice(&defaults).unwrap();
        text += &format!("{key}=");
        let value = match random.u8(..8) {
            0 => awkward(value.parse().unwrap_or(1024), random).to_string(),
            1 => format!("{}-{},{}", random.u8(..), random.u32(..1100), random.u8(..)),
            2 => random.choice(ODD).unwrap().repeat(1 << random.u8(..8)),
            3 => random.choice(&defaults).unwrap().1.to_uppercase(),
            4 => (0..random.u8(1..7))
                .map(|_| random.choice(EVENTS).unwrap())
                .collect(),
            _ => value.into(),
        };
        text += &value;
        text += [" ", " ", "\n", random.choice(ODD).unwrap()][random.usize(..4)];
    }
    let mut bytes = text.into_bytes();
    while random.u8(..4) == 0 {
        change(&mut bytes, random);
    }
    bytes
}

/// What is taken prints words that mean the same. A refusal is one short line.
pub(crate) fn check(bytes: &[u8]) -> bool {
    let words = String::from_utf8_lossy(bytes);
    let outcome = Config::default().with(&words);
    match &outcome {
        Ok(config) => {
            let printed = config.to_string();
            assert!(printed.len() < MAX_TEXT);
            assert_eq!(Config::default().with(&printed), outcome);
        }
        Err(error) => {
            let message = error.to_string();
            assert!(!message.contains(char::is_control), "{message:?}");
            assert!(message.len() < 512, "{message}");
        }
    }
    outcome.is_ok()
}

#[test]
fn configuration_words() {
    let target = Target {
        name: "words",
        cases: 10_000,
        make: words,
        check,
    };
    target.fuzz();
}
