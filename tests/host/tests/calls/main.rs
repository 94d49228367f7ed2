// SPDX-License-Identifier: MIT OR Apache-2.0

//! Call counts: programs in `programs/` are built with gcc and clang, run, and reported on.

mod arcs;
mod board;
mod isolation;
mod life;
mod peers;
mod views;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use rprof_tests::{Board, checkout, run};
use serde_json::Value;

const COMPILERS: [&str; 2] = ["gcc", "clang"];
const NATIVE: &str = match cfg!(target_arch = "aarch64") {
    true => "arm64",
    false => "x86_64",
};

/// Calls by `caller>callee`. A function with no instrumented caller has an empty one.
type Arcs = BTreeMap<String, u64>;

/// A folder to build and run in.
struct Bench {
    board: Board,
    arch: &'static str,
}

impl Bench {
    fn new(arch: &'static str) -> Self {
        let board = Board::new(arch);
        Self { board, arch }
    }

    /// Compiles an instrumented program without the library.
    fn compiler(&self, compiler: &str, source: &str, output: &str) -> Command {
        let target = format!("{}-linux-gnu", self.arch.replace("arm64", "aarch64"));
        let mut command = Command::new(match (compiler, source.ends_with(".cc")) {
            ("gcc", false) => format!("{target}-gcc"),
            ("gcc", true) => format!("{target}-g++"),
            (_, false) => "clang".into(),
            (_, true) => "clang++".into(),
        });
        command.args((compiler == "clang").then(|| format!("--target={target}")));
        command.args(["-O2", "-g", "-finstrument-functions", "-o", output]);
        command.arg("-I").arg(checkout("include"));
        command.arg(checkout("tests/host/tests/calls/programs").join(source));
        command.current_dir(self.board.path("."));
        command
    }

    fn library(&self, extension: &str) -> std::path::PathBuf {
        checkout(format!("build/{}/librprof_calls.{extension}", self.arch))
    }

    fn build(&self, compiler: &str, source: &str, output: &str, flags: &[&str]) {
        let mut command = self.compiler(compiler, source, output);
        run(command.args(flags).arg(self.library("a")));
    }

    /// A folder with `source` built as `program`, for this machine.
    fn with(compiler: &str, source: &str) -> Self {
        let bench = Self::new(NATIVE);
        bench.build(compiler, source, "program", &[]);
        bench
    }

    /// Runs a command in the folder, with a deadline, counting into `run.rprof`.
    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new("timeout");
        command.args(["-sKILL", "300"]).args(words);
        command.current_dir(self.board.path("."));
        command.env("RPROF_CALLS", "run.rprof");
        command
    }

    /// Runs `program`, which must say nothing on standard error, and reports on it.
    #[track_caller]
    fn count(&self, arguments: &[&str]) -> (String, Value) {
        let output = self.command(&["./program"]).args(arguments).output();
        let output = output.unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        (
            String::from_utf8(output.stdout).unwrap(),
            self.report(&["run.rprof"]),
        )
    }

    #[track_caller]
    fn text(&self, arguments: &[&str]) -> String {
        run(self.board.rprof(arguments).args(["--symbols", "."]))
    }

    #[track_caller]
    fn report(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[&["report", "--json"], arguments].concat())).unwrap()
    }

    /// The names of the recordings in the folder.
    fn recordings(&self) -> Vec<String> {
        let names = fs::read_dir(self.board.path(".")).unwrap();
        let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.ends_with(".rprof")).collect()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
fn function<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut functions = list(&report["functions"]).iter();
    let found = functions.find(|function| function["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

fn arcs(report: &Value) -> Arcs {
    let name = |function: &Value| function["name"].as_str().unwrap().to_owned();
    let calls = |function: &Value| function["calls"].as_u64().unwrap_or(0);
    let mut arcs = Arcs::new();
    for callee in list(&report["functions"]) {
        let callers = list(&callee["callers"]).iter();
        let mut callers: Vec<_> = callers.map(|it| (name(it), calls(it))).collect();
        let named: u64 = callers.iter().map(|caller| caller.1).sum();
        callers.push((String::new(), calls(callee) - named));
        for (caller, count) in callers.into_iter().filter(|caller| caller.1 > 0) {
            *arcs
                .entry(format!("{caller}>{}", name(callee)))
                .or_default() += count;
        }
    }
    arcs
}

/// The arcs that words like `caller>callee=3` stand for.
fn expected(words: &str) -> Arcs {
    let pairs = words
        .split_whitespace()
        .map(|word| word.split_once('=').unwrap());
    pairs
        .map(|(arc, calls)| (arc.into(), calls.parse().unwrap()))
        .collect()
}
