// SPDX-License-Identifier: MIT OR Apache-2.0

//! Explains why stacks are truncated, and how to get complete ones.

use rprof_analysis::Profile;
use rprof_analysis::profile::Cause;

use crate::summary::Truncation;

/// How to get names for generated code.
pub(crate) const JIT_MAP_REMEDY: &str = "Have the runtime write /tmp/perf-PID.map (python3 -X perf, \
    node --perf-basic-prof), and record with --board or put that file in a --symbols directory.";

/// Returns the cause of `truncation` and its remedy, as the end of a sentence.
pub fn explain_truncation(profile: &Profile, truncation: &Truncation) -> String {
    let file = truncation
        .object
        .map_or("", |object| &profile.objects[object].name);
    match truncation.cause {
        Cause::Dropped => "the board left them out to stay within its budget or its memory. \
                           Lower the rate, or raise budget or buffer_kb."
            .into(),
        Cause::Lost => "they depend on packets that are missing.".into(),
        Cause::Undescribed => "they lead to code whose mapping record is missing.".into(),
        Cause::TooDeep => "they go deeper than the board followed them. \
                           Raise stack_kb, or depth with --stacks fp."
            .into(),
        Cause::WorkLimit => "the board limits the work of one interrupt. It learns a deep or new \
                             stack, and the mappings that it passes through, over several samples, \
                             and follows about 1,000 frames at most."
            .into(),
        Cause::MappingLimit => "the process has hundreds of libraries, and version 0.1.0 of the \
                                module has a limit of 238 mappings of code. Upgrade the module."
            .into(),
        Cause::FileMissing => {
            format!("{file} was not found, so neither were its unwind tables. Pass --symbols DIR.")
        }
        Cause::BinaryMissing => format!(
            "the debug file of {file} was found, but the unwind tables are in the binary, which \
             was not. Pass {file} itself with --symbols too."
        ),
        Cause::JitMapMissing => format!(
            "they end in generated code that no JIT map covers. {JIT_MAP_REMEDY} \
             The code must also keep frame pointers."
        ),
        Cause::NoTable if file == "[anonymous]" => {
            "they end in generated code. Tell its compiler to keep frame pointers.".into()
        }
        Cause::NoTable => format!(
            "{file} has code with neither unwind tables nor frame pointers. Build it with \
             -fasynchronous-unwind-tables, or pass a debug file that has .debug_frame with --symbols."
        ),
        Cause::NoFramePointer => format!(
            "{file} keeps no frame pointers. Record with --stacks full, or build it with \
             -fno-omit-frame-pointer."
        ),
        Cause::Signal => "frame pointers do not lead out of a signal handler. \
                          Record with --stacks full, and build the handler with unwind tables."
            .into(),
        Cause::Unreadable => format!(
            "no return address is where the unwind table of {file} points. That happens on a \
             switched or damaged stack, and in code that finds its frame by an unusual register."
        ),
        Cause::Kernel => "the kernel's own stack could not be followed.".into(),
        Cause::Bits32 => "the stacks of 32-bit programs are not followed.".into(),
    }
}
