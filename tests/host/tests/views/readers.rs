// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads each export back: with its own tool if Debian has that, and else by its definition.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::{fs, iter};

use rprof_tests::{checkout, run};
use serde_json::Value;

use crate::{count, list, text};

/// All samples, and the self and total samples of each name.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub(crate) all: u64,
    pub(crate) names: BTreeMap<String, [u64; 2]>,
}

impl Totals {
    /// Adds a stack, innermost first.
    fn add(&mut self, stack: &[&str], count: u64) {
        self.all += count;
        self.names.entry(stack[0].into()).or_default()[0] += count;
        for &name in BTreeSet::from_iter(stack) {
            self.names.entry(name.into()).or_default()[1] += count;
        }
    }
}

/// The output of a third-party program, which must have no complaint.
pub(crate) fn peer(arguments: &[&str], file: &Path) -> String {
    let mut command = Command::new("sh");
    command.args(["-c", r#""$@" 2>&1"#, "sh"]);
    let output = run(command
        .arg(checkout("scripts/peer"))
        .args(arguments)
        .arg(file));
    assert!(!output.contains("WARNING"), "{output}");
    output
}

fn number(text: &str) -> u64 {
    let digits = text.replace(',', "");
    digits.parse().unwrap_or_else(|_| panic!("{text:?}"))
}

pub(crate) fn pprof(file: &Path) -> Totals {
    let top = peer(
        &["pprof", "-top", "-sample_index=0", "-nodefraction=0"],
        file,
    );
    let (heading, rows) = top.split_once("cum%\n").unwrap();
    let all = heading.rsplit_once(" of ").unwrap().1;
    let rows = rows.lines().map(|row| {
        let words: Vec<_> = row.split_whitespace().collect();
        let name = row.splitn(4, '%').last().unwrap().trim();
        let name = name.trim_end_matches(" (inline)").into();
        (name, [words[0], words[3]].map(number))
    });
    Totals {
        all: number(all.split(' ').next().unwrap()),
        names: rows.collect(),
    }
}

pub(crate) fn callgrind(file: &Path) -> Totals {
    let mut totals = Totals::default();
    for (column, option) in ["--inclusive=no", "--inclusive=yes"]
        .into_iter()
        .enumerate()
    {
        let options = ["--auto=no", "--show-percs=no", "--threshold=100", option];
        let shown = peer(&[&["callgrind_annotate"], &options[..]].concat(), file);
        let rows = shown.split_once("file:function\n").unwrap().1.lines();
        for (samples, rest) in rows.filter_map(|row| row.trim().split_once(' ')) {
            let (source, rest) = rest.trim().split_once(':').unwrap();
            if source != "[process]" && !matches!(samples, "." | "0") {
                let name = rest.rsplit_once(" [").unwrap().0;
                totals.names.entry(name.into()).or_default()[column] += number(samples);
            }
        }
    }
    totals.all = totals.names.values().map(|it| it[0]).sum();
    let stated = format!("\nsummary: {}\n", totals.all);
    assert!(fs::read_to_string(file).unwrap().contains(&stated));
    totals
}

pub(crate) fn load(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

fn at<'a>(column: &'a Value, index: &Value) -> &'a Value {
    &list(column)[count(index) as usize]
}

/// The stacks of a speedscope profile, innermost first, with their weights.
pub(crate) fn speedscope_stacks<'a>(file: &'a Value, profile: &Value) -> Vec<(Vec<&'a str>, u64)> {
    let (stacks, weights) = (list(&profile["samples"]), list(&profile["weights"]));
    assert_eq!(stacks.len(), weights.len());
    assert_eq!(profile["endValue"], weights.iter().map(count).sum::<u64>());
    let name = |frame| text(&at(&file["shared"]["frames"], frame)["name"]);
    let stacks = stacks
        .iter()
        .map(|it| list(it).iter().rev().map(name).collect());
    stacks.zip(weights.iter().map(count)).collect()
}

pub(crate) fn speedscope(file: &Path) -> Totals {
    let (file, mut totals) = (load(file), Totals::default());
    for profile in list(&file["profiles"]) {
        for (stack, weight) in speedscope_stacks(&file, profile) {
            totals.add(&stack, weight);
        }
    }
    totals
}

/// The stacks of a Firefox thread, innermost first.
pub(crate) fn firefox_stacks<'a>(file: &'a Value, thread: &Value) -> Vec<Vec<&'a str>> {
    let shared = &file["shared"];
    let stacks = list(&thread["samples"]["stack"]).iter().map(|leaf| {
        let rows = iter::successors(Some(leaf), |row| {
            let prefix = Some(at(&shared["stackTable"]["prefix"], row)).filter(|it| !it.is_null());
            prefix.inspect(|prefix| assert!(count(prefix) < count(row)))
        });
        let names = rows.map(|row| {
            let frame = at(&shared["stackTable"]["frame"], row);
            let function = at(&shared["frameTable"]["func"], frame);
            text(at(
                &shared["stringArray"],
                at(&shared["funcTable"]["name"], function),
            ))
        });
        names.collect()
    });
    stacks.collect()
}

pub(crate) fn firefox(file: &Path) -> Totals {
    let (file, mut totals) = (load(file), Totals::default());
    let shared = file["shared"].as_object().unwrap().values();
    let timed = list(&file["threads"]).iter().chain(list(&file["counters"]));
    for table in shared
        .chain(timed.map(|it| &it["samples"]))
        .filter_map(Value::as_object)
    {
        for column in table.values().filter_map(Value::as_array) {
            assert_eq!(table["length"], column.len());
        }
    }
    for thread in list(&file["threads"]) {
        let weights = list(&thread["samples"]["weight"]);
        for (stack, weight) in firefox_stacks(&file, thread).iter().zip(weights) {
            totals.add(stack, count(weight));
        }
    }
    totals
}

pub(crate) fn folded(file: &Path) -> Totals {
    let mut totals = Totals::default();
    for line in fs::read_to_string(file).unwrap().lines() {
        let (stack, samples) = line.rsplit_once(' ').unwrap();
        let frames: Vec<_> = stack.split_once(';').unwrap().1.rsplit(';').collect();
        totals.add(&frames, number(samples));
    }
    totals
}
