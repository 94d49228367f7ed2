// SPDX-License-Identifier: MIT OR Apache-2.0

//! The books in reports: every tick is accounted for, whatever befell the recording.

use std::fs;

use rprof_tests::fixture::SharedRecordings;
use rprof_tests::{Board, on_both_arches, run};
use rprof_wire::packet::{self, Packet, flag};
use rprof_wire::scan::Scanner;
use serde_json::Value;

on_both_arches!(
    a_periodic_load_gets_its_share_at_every_phase,
    softirq_work_on_an_idle_cpu_is_work,
);

/// Declares `$test::{fp,full}::{arm64,x86_64}` for each function that alters a recording.
macro_rules! on_each_recording {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            fn fp(arch: &'static str) {
                super::check_recording(arch, "fp", super::$test);
            }

            fn full(arch: &'static str) {
                super::check_recording(arch, "full", super::$test);
            }

            rprof_tests::on_both_arches!(fp, full);
        }
    )*};
}

on_each_recording!(
    disorder_costs_nothing,
    a_lost_packet_costs_at_most_its_group,
    a_cut_leaves_an_unknown_tail,
    without_descriptions_nothing_is_guessed,
    nonsense_with_right_checksums_is_survived,
);

const STEPS: [(&str, &str); 2] = [
    (
        "workers",
        "for stacks in fp full; do
            rprofd record -o $stacks.rprof -F 10000 --stacks $stacks -a -- sh -c 'workers; workers; workers'
        done",
    ),
    // The sleep lets the kernel's deferred boot work end.
    (
        "periodic",
        "sleep 5
        for phase in 0 250 500 750; do
            rprofd record -o $phase.rprof -F 1000 -- periodic 500 $phase
        done",
    ),
];

static RECORDINGS: SharedRecordings = SharedRecordings::new(|arch| {
    let board = Board::new(arch);
    board.run_steps(&["--icount"], "", &STEPS);
    board
});

fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("{value} is no count"))
}

fn sum(rows: &Value, field: &str) -> u64 {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| number(&row[field]))
        .sum()
}

fn total(report: &Value, function: &str) -> u64 {
    let functions = report["functions"].as_array().unwrap().iter();
    functions
        .filter(|row| row["name"] == function)
        .map(|row| number(&row["total"]))
        .sum()
}

/// The report on some bytes, checked for what holds of every recording.
#[track_caller]
fn balanced(board: &Board, bytes: &[u8]) -> Value {
    fs::write(board.path("altered.rprof"), bytes).unwrap();
    let report = board.report("altered.rprof");
    let cpus = report["cpus"].as_array().unwrap().iter();
    for books in cpus.chain([&report]).map(|account| &account["samples"]) {
        let outcomes = ["recorded", "filtered", "missed", "throttled", "lost"];
        assert_eq!(
            number(&books["due"]),
            outcomes
                .iter()
                .map(|name| number(&books[name]))
                .sum::<u64>()
        );
    }
    let recorded = number(&report["samples"]["recorded"]);
    assert_eq!(sum(&report["functions"], "self"), recorded);
    assert_eq!(sum(&report["processes"], "samples"), recorded);
    assert_eq!(
        number(&report["stacks"]["complete"]) + number(&report["stacks"]["truncated"]),
        recorded
    );
    let folded =
        run(&mut board.rprof_with_symbols(&["export", "altered.rprof", "--format", "folded"]));
    let counts = folded
        .lines()
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(counts.sum::<u64>(), recorded);
    report
}

fn join<'a>(packets: impl IntoIterator<Item = &'a Packet<'a>>) -> Vec<u8> {
    packets
        .into_iter()
        .flat_map(|packet| packet.bytes)
        .copied()
        .collect()
}

/// Calls `check` with the packets of the recording in the stack mode `mode`, and their report.
fn check_recording(arch: &'static str, mode: &str, check: fn(&Board, &[Packet<'_>], &Value)) {
    let board = RECORDINGS.get(arch).copy_step("workers");
    let bytes = fs::read(board.path(format!("{mode}.rprof"))).unwrap();
    let packets: Vec<_> = Scanner::new(&bytes).map(Result::unwrap).collect();
    let whole = balanced(&board, &bytes);
    assert_eq!(whole["tail_known"], true);
    assert_eq!(whole["cpus"][0]["lost_on_link"], 0);
    check(&board, &packets, &whole);
}

fn disorder_costs_nothing(board: &Board, packets: &[Packet<'_>], whole: &Value) {
    let once = packets
        .iter()
        .filter(|packet| !packet.header.has(flag::REPEAT));
    let mut shuffled: Vec<_> = once.clone().chain(once.clone()).collect();
    fastrand::Rng::with_seed(7).shuffle(&mut shuffled);
    let report = balanced(board, &join(shuffled));
    for part in ["samples", "stacks", "functions", "threads"] {
        assert_eq!(report[part], whole[part], "{part}");
    }
    let from_board = once.filter(|packet| packet.header.stream != rprof_wire::outcome::STREAM);
    assert_eq!(report["packets"]["duplicate"], from_board.count());
    assert_eq!(report["packets"]["missing"], 0);
    assert!(number(&report["packets"]["reordered"]) > 0);
}

fn a_lost_packet_costs_at_most_its_group(board: &Board, packets: &[Packet<'_>], whole: &Value) {
    let samples: Vec<_> = packets
        .iter()
        .filter(|packet| packet.header.cpu().is_some())
        .collect();
    let groups: Vec<_> = samples
        .chunk_by(|_, next| next.header.group_index != 0)
        .collect();
    assert!(groups.len() >= 3, "only {} groups", groups.len());
    let (group, victim) = (groups[1], groups[1][0]);
    let without = |gone: &[&Packet<'_>]| {
        let kept = |packet: &&Packet<'_>| gone.iter().all(|gone| gone.header != packet.header);
        balanced(board, &join(packets.iter().filter(kept)))
    };
    let (report, without_group) = (without(&[victim]), without(group));

    let lost = number(&whole["samples"]["recorded"]) - number(&report["samples"]["recorded"]);
    assert!(lost > 0);
    assert_eq!(report["samples"]["due"], whole["samples"]["due"]);
    assert_eq!(report["cpus"][0]["lost_on_link"], lost);
    assert_eq!(report["packets"]["missing"], 1);
    assert_eq!(
        report["stacks"]["complete"],
        without_group["stacks"]["complete"]
    );
    let causes = without_group["stacks"]["causes"].as_array().unwrap();
    assert!(
        causes.iter().all(|cause| cause["cause"] != "lost"),
        "{causes:?}"
    );

    // One wrong bit costs the same.
    let mut bytes = join(packets);
    let at = bytes
        .windows(victim.bytes.len())
        .position(|window| window == victim.bytes)
        .unwrap();
    bytes[at + victim.bytes.len() / 2] ^= 4;
    let damaged = balanced(board, &bytes);
    assert_eq!(damaged["functions"], report["functions"]);
    assert_eq!(damaged["packets"]["damaged_bytes"], victim.bytes.len());
    assert!(
        damaged["notes"]
            .to_string()
            .contains("is damaged in 1 place"),
        "{}",
        damaged["notes"]
    );
}

fn a_cut_leaves_an_unknown_tail(board: &Board, packets: &[Packet<'_>], whole: &Value) {
    let (half, rest) = packets.split_at(packets.len() / 2);
    let cut = balanced(board, &[&join(half), &rest[0].bytes[..20]].concat());
    assert_eq!(cut["functions"], balanced(board, &join(half))["functions"]);
    assert!(
        (1..number(&whole["samples"]["recorded"])).contains(&number(&cut["samples"]["recorded"]))
    );
    assert_eq!(cut["tail_known"], false);
    let notes = cut["notes"].to_string();
    assert!(
        notes.contains("is cut off") && notes.contains("unknown"),
        "{notes}"
    );
}

fn without_descriptions_nothing_is_guessed(board: &Board, packets: &[Packet<'_>], whole: &Value) {
    let report = balanced(
        board,
        &join(
            packets
                .iter()
                .filter(|packet| packet.header.cpu().is_some()),
        ),
    );
    assert_eq!(report["samples"], whole["samples"]);
    for function in report["functions"].as_array().unwrap() {
        assert!(
            function["name"]
                .as_str()
                .unwrap()
                .starts_with("[undescribed"),
            "{function}"
        );
    }
    assert!(
        report["notes"]
            .to_string()
            .contains("descriptions are missing")
    );
}

fn nonsense_with_right_checksums_is_survived(board: &Board, packets: &[Packet<'_>], _: &Value) {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..12 {
        let mut bytes = Vec::new();
        for whole in packets {
            let mut altered = whole.bytes.to_vec();
            if random.u8(..4) == 0 {
                altered[random.usize(packet::HEADER_SIZE - 1..whole.bytes.len())] = random.u8(..);
                packet::seal(&mut altered, 0);
            }
            bytes.extend(altered);
        }
        fs::write(board.path("nonsense.rprof"), bytes).unwrap();
        let report = board.report("nonsense.rprof");
        assert_eq!(
            report["samples"]["recorded"],
            sum(&report["functions"], "self")
        );
    }
}

fn a_periodic_load_gets_its_share_at_every_phase(arch: &'static str) {
    let board = RECORDINGS.get(arch).copy_step("periodic");
    for phase in [0, 250, 500, 750] {
        let report = board.report(&format!("{phase}.rprof"));
        let (short, long) = (total(&report, "short_part"), total(&report, "long_part"));
        // Five standard deviations either way. Sampling in step would give none or all.
        assert!(
            (55..=145).contains(&short),
            "phase {phase}: {short} to {long}"
        );
        assert!(
            (480..=520).contains(&(short + long)),
            "phase {phase}: {short} and {long}"
        );
    }
}

fn softirq_work_on_an_idle_cpu_is_work(arch: &'static str) {
    let board = Board::new(arch);
    // CPU 0 sends to the guest's own loopback, whose receiving is steered to CPU 1.
    let script = "ip link set lo up
        echo 2 >/sys/class/net/lo/queues/rx-0/rps_cpus
        taskset 1 rprofd record -o run.rprof -a -F 2000 -- \
            socat -u -b 64 /dev/zero,readbytes=64000 UDP-SENDTO:127.0.0.1:9";
    run(&mut board.boot(&["--cpus", "2", "--slowdown", "3"], script));
    let report = |mode: &str| -> Value {
        let arguments = [
            "report",
            "run.rprof",
            "--json",
            "--cpu",
            "1",
            "--mode",
            mode,
        ];
        serde_json::from_str(&run(&mut board.rprof_with_symbols(&arguments))).unwrap()
    };
    let (work, idle) = (report("softirq"), report("idle"));
    assert!(total(&work, "net_rx_action") >= 5, "{work:#}");
    assert_eq!(work["processes"][0]["name"], "[softirq]");
    assert_eq!(total(&work, "do_idle"), 0, "{work:#}");
    assert!(total(&idle, "do_idle") > 0, "{idle:#}");
    assert_eq!(total(&idle, "net_rx_action"), 0, "{idle:#}");
}
