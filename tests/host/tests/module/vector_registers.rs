// SPDX-License-Identifier: MIT OR Apache-2.0

//! Nothing that the module calls uses vector registers.

use std::fs;

use rprof_tests::{Board, on_both_arches, run};

on_both_arches!(recording_claims_no_vector_registers);

/// Traces the function that kernel code must call before it uses vector registers. The probe on
/// `d_path`, which the module does call, shows that the trace would reveal it as a caller.
fn recording_claims_no_vector_registers(arch: &'static str) {
    let claim_function = match arch {
        "arm64" => "kernel_neon_begin",
        _ => "kernel_fpu_begin_mask",
    };
    let script = format!(
        "tracing=/sys/kernel/tracing
        echo 'p:claim {claim_function}' >>$tracing/kprobe_events
        echo 'p:control d_path' >>$tracing/kprobe_events
        echo 1 >$tracing/options/stacktrace
        echo 1 >$tracing/events/kprobes/enable
        rprofd record -o timer.rprof -- faults 2000
        rprofd record -o faults.rprof -e page-faults -- faults 2000
        cat $tracing/trace >trace"
    );
    let board = Board::new(arch);
    run(&mut board.boot(&["--icount"], &script));

    let trace = fs::read_to_string(board.path("trace")).unwrap();
    let count_calls_from_module = |function: &str| {
        let stacks = trace.split("<stack trace>").skip(1);
        stacks
            // The frames that follow are those of the code that a softirq has interrupted.
            .filter_map(|stack| stack.split("=> handle_softirqs").next())
            .filter(|stack| stack.contains(&format!("=> {function}")))
            .filter(|stack| stack.contains("rust_profiler"))
            .count()
    };
    assert_ne!(count_calls_from_module("d_path"), 0, "{trace}");
    assert_eq!(count_calls_from_module(claim_function), 0, "{trace}");

    for recording in ["timer.rprof", "faults.rprof"] {
        let report = board.report(recording);
        assert_ne!(report["samples"]["recorded"], 0, "{report}");
        assert_eq!(report["packets"]["damaged_bytes"], 0, "{report}");
    }
}
