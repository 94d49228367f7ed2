// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof top` as a person uses it.

use rprof_tests::live::LiveBoard;
use rprof_tests::recording::{assert_drained, samples_in};
use rprof_tests::relay::{NetworkConditions, Relay};

use crate::tmux::Tmux;
use crate::{BOARD, GENTLE, figure, start_load};

rprof_tests::on_both_arches!(
    x86_64: #[ignore = "slow"];
    each_view_is_shown,
    a_saved_recording_matches_the_screen_after_a_restart,
    a_reset_discards_the_samples,
    no_color_turns_colour_off,
    record_shows_a_progress_line,
    filtering_finds_the_caller,
    escape_sequences_in_names_stay_text,
    any_terminal_size_works,
);

/// Starts the load, and `top` in the mode that shows all samples, so that no row disappears.
fn start_top(board: &LiveBoard) -> Tmux {
    start_load(board);
    let tmux = Tmux::start(&board.remote("top", GENTLE));
    tmux.wait_for("three_quarters");
    tmux.press("a", " All ");
    tmux.wait_for("one_quarter");
    tmux
}

/// Quits `top`, and checks that it restores the terminal.
fn quit_top(tmux: &Tmux) {
    let screen = tmux.press("q", "ended with 0");
    assert_eq!(screen.trim(), "ended with 0");
    assert_eq!(tmux.ask("display -p #{cursor_flag}#{wrap_flag}"), "11\n");
}

fn each_view_is_shown(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let tmux = start_top(board);
    for text in ["CPU 0", "free_memory_bytes", "▁"] {
        tmux.wait_for(text);
    }
    assert!(has_colour(&tmux));
    tmux.press("5", "Fragmentation");
    tmux.press("6", "due =");
    tmux.press("?", "Reset: forget");
    quit_top(&tmux);
}

fn a_saved_recording_matches_the_screen_after_a_restart(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let tmux = start_top(board);
    // The memory view takes the snapshot that the recording must hold.
    tmux.press("5", "Fragmentation");
    tmux.press("1", "three_quarters");
    restart_agent_and_module(board, &tmux);
    check_saved_recording(board, &tmux);
    quit_top(&tmux);
}

fn a_reset_discards_the_samples(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let tmux = start_top(board);
    tmux.press("Space", "paused");
    tmux.press("w", "Saved top.rprof");
    tmux.press("r", "No samples yet");
    tmux.press("Space", "three_quarters");
    tmux.press("w", "Saved top-2.rprof");
    assert_drained(&board.path("top-2.rprof"));
    quit_top(&tmux);
}

fn no_color_turns_colour_off(arch: &'static str) {
    let board = &BOARD.lock(arch);
    start_load(board);
    let tmux = Tmux::start(board.remote("top", GENTLE).env("NO_COLOR", "1"));
    tmux.wait_for("three_quarters");
    assert!(!has_colour(&tmux));
    tmux.press("5", "slab");
    assert!(!has_colour(&tmux));
    tmux.press("C-c", "ended with 0");
    board.wait_until_free();
}

fn record_shows_a_progress_line(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let tmux = Tmux::start(&board.record("-F 100 --stacks none -o shown.rprof"));
    let samples = |screen: &str| figure(screen.split_once("/s, ")?.1, 0);
    let screen = tmux.wait_until("samples", |screen| {
        screen.contains("none lost") && samples(screen) > Some(0)
    });
    let end = tmux.press("C-c", "rprof: wrote shown.rprof");
    assert!(!end.contains("Recording"), "{end}");
    assert!(board.report("shown.rprof")["samples"]["recorded"].as_u64() >= samples(&screen));
}

fn has_colour(tmux: &Tmux) -> bool {
    let screen = tmux.ask("capture-pane -p -e");
    let codes = screen.split("\x1b[").skip(1);
    let mut numbers = codes.flat_map(|code| code.split('m').next().unwrap().split(';'));
    numbers.any(|number| matches!(number.parse(), Ok(30..=38 | 40..=48)))
}

fn filtering_finds_the_caller(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let tmux = start_top(board);
    tmux.press("/ ONE_Q Enter", "clears “ONE_Q”");
    tmux.wait_until("only one_quarter", |screen| {
        screen.contains("one_quarter") && !screen.contains("three_quarters")
    });
    tmux.press("Enter", "called from main");
    tmux.press("Enter", "calls       three_quarters");
    tmux.press("Escape", "\n one_quarter ");
    tmux.press("1 s", "▼Total");
    tmux.press("s", "▼Function");
    tmux.press("s", "▼Self");
    quit_top(&tmux);
}

fn escape_sequences_in_names_stay_text(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let tmux = start_top(board);
    tmux.wait_for(r"\u{1b}]0;x\u{7}<b>;");
    tmux.press("2", "Process ");
    tmux.press("/ 2J Enter", "clears “2J”");
    tmux.wait_until("a row", |screen| {
        (screen.lines()).any(|line| line.contains(r"  a\u{1b}[2J\nb") && figure(line, 1).is_some())
    });
    tmux.press("Enter", "Function ");
    tmux.wait_until("its functions alone", |screen| {
        screen.contains("<b>;") && !screen.contains("three_quarters")
    });
    assert_ne!(tmux.ask("display -p #{pane_title}"), "x\n");
    quit_top(&tmux);
}

fn any_terminal_size_works(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let tmux = start_top(board);
    tmux.press("1 / three_q Enter", "clears “three_q”");
    for (width, height) in [(1, 1), (32, 9), (3, 2), (200, 60), (100, 30)] {
        tmux.ask(&format!("resize-window -x {width} -y {height}"));
        if width > 30 {
            tmux.wait_until("a whole screen", |screen| {
                let lines: Vec<_> = screen.lines().collect();
                screen.contains("three_quarters")
                    && lines[0].ends_with("live")
                    && lines[0].chars().count() == width - 1
                    && lines.get(height - 1).is_some_and(|it| it.ends_with("quit"))
            });
        }
    }
    quit_top(&tmux);
}

/// The agent and the module go, and come back knowing nothing.
fn restart_agent_and_module(board: &LiveBoard, tmux: &Tmux) {
    board.stop_agent();
    board.sh("rmmod rust_profiler");
    tmux.wait_for("trying again");
    board.sh("insmod /rust_profiler.ko");
    board.start_agent();
    tmux.wait_until("live", |screen| {
        screen.lines().next().unwrap().ends_with("live")
    });
}

/// The recording has just what the screen showed, and needs no other file.
fn check_saved_recording(board: &LiveBoard, tmux: &Tmux) {
    tmux.press("Space", "paused");
    tmux.press("1 / _quarter Enter", "clears “_quarter”");
    let screen = tmux.press("w", "Saved top.rprof");
    let mut command = board.rprof(&["report", "top.rprof", "--json"]);
    let json = rprof_tests::run(command.env("XDG_CACHE_HOME", board.path("empty-cache")));
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();
    let line = |text| screen.lines().find(|line| line.contains(text)).unwrap();
    let recorded = report["samples"]["recorded"].as_u64();
    assert_eq!(figure(line("Samples"), 1), recorded, "{screen}");
    for name in ["three_quarters", "one_quarter"] {
        assert_eq!(figure(line(name), 2), Some(samples_in(&report, name)));
    }
    rprof_tests::run(&mut board.rprof(&["maps", "top.rprof"]));
}

/// The whole board goes, without a word.
#[test]
#[ignore = "slow"]
fn top_outlives_a_reboot() {
    let board = LiveBoard::boot("arm64");
    board.start("split 1000");
    // Each boot has its own port, so the relay provides the fixed address.
    let relay = Relay::to(board.read_udp_address(), NetworkConditions::default());
    let mut top = board.rprof(&[
        "top",
        "--key-file",
        "key",
        "--board",
        &relay.address.to_string(),
    ]);
    let tmux = Tmux::start(top.args(GENTLE.split(' ')));
    tmux.wait_for("three_quarters");
    relay.state().conditions.down = true;
    let board = board.reboot(|| drop(tmux.wait_for("trying again")));
    relay.state().ends[1] = Some(board.read_udp_address());
    relay.state().conditions.down = false;
    board.start("generated");
    tmux.wait_for("[anonymous code]");
    tmux.press("w", "Saved top.rprof");
    let report = board.report("top.rprof");
    assert!(samples_in(&report, "three_quarters") > 0);
    assert!(samples_in(&report, "[anonymous code]") > 0);
    tmux.press("q", "ended with 0");
    board.shut_down();
}
