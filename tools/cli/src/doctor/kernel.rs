// SPDX-License-Identifier: MIT OR Apache-2.0

//! Judges the kernel, its options, the module and the PMU by what the machine says of them.

use std::io::Read;

use anyhow::Result;
use flate2::read::GzDecoder;
use rprof_analysis::text;
use rprof_board::facts;

use super::patient::{MAX_FACT, Patient};
use super::{Chart, Finding, Grade};

/// The oldest series that the module builds for.
const SERIES: (u32, u32) = (7, 2);
/// The options without which the module cannot be built or used.
const REQUIRED: [&str; 7] = [
    "RUST",
    "MODULES",
    "MODULE_UNLOAD",
    "PROC_FS",
    "HIGH_RES_TIMERS",
    "PER_VMA_LOCK",
    "CRC32",
];
/// The options that it does without, and what that costs.
const WANTED: [(&str, &str); 3] = [
    ("TRACEPOINTS", "only the whole system can be recorded"),
    (
        "KALLSYMS",
        "kernel code has names only from a vmlinux under --symbols",
    ),
    ("PERF_EVENTS", "-e is refused"),
];

/// Returns whether the module is loaded.
pub(super) fn examine(patient: &Patient, chart: &mut Chart) -> Result<bool> {
    let is_loaded = patient.fact(facts::MODULE)? == "live";
    let (release, machine) = (patient.fact(facts::RELEASE)?, patient.fact(facts::MACHINE)?);
    chart.add("kernel", kernel(&release, &machine, is_loaded));

    let findings = match read_options(patient) {
        Ok(listing) => options(&listing, is_loaded),
        Err(error) => vec![Grade::Note.because(format!("cannot be read: {error:#}"))],
    };
    for finding in findings {
        chart.add("options", finding);
    }

    // Only root may read some of these, and another check says so.
    let fact = |name| patient.fact(name).unwrap_or_default();
    let lockdown = fact(facts::LOCKDOWN);
    if lockdown.contains("[confidentiality]") {
        let finding = Grade::Failure.because("confidentiality mode forbids profiling");
        let remedy = "Boot with lockdown=integrity, or without lockdown.";
        chart.add("lockdown", finding.mend(remedy));
    }
    let needs_signing = lockdown.contains("[integrity]") || fact(facts::SIGNED_ONLY) == "Y";
    let is_displaced = fact(facts::BOOT_PROFILER) == "Y";
    chart.add("module", module(is_loaded, is_displaced, needs_signing));
    if is_loaded {
        let findings = match patient.bytes(facts::EVENTS) {
            Ok(listing) => events(&String::from_utf8_lossy(&listing)),
            Err(error) => vec![Grade::Note.because(format!("cannot be checked: {error:#}"))],
        };
        findings.into_iter().for_each(|it| chart.add("PMU", it));
    }
    Ok(is_loaded)
}

fn read_options(patient: &Patient) -> Result<String> {
    let (packed, mut listing) = (patient.bytes(facts::OPTIONS_GZIP)?, Vec::new());
    if packed.is_empty() {
        listing = patient.bytes(facts::OPTIONS)?;
    } else {
        (GzDecoder::new(&packed[..]).take(MAX_FACT as u64)).read_to_end(&mut listing)?;
    }
    Ok(String::from_utf8_lossy(&listing).into())
}

fn kernel(release: &str, machine: &str, is_loaded: bool) -> Finding {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    let mut number = || numbers.next()?.parse().ok();
    let (series, (major, minor)) = (number().zip(number()), SERIES);
    let text = format!("Linux {release} on {machine}");
    match series {
        _ if is_loaded => Grade::Good.because(text),
        _ if !matches!(machine, "aarch64" | "x86_64") => Grade::Failure
            .because(text)
            .mend("The module runs only on arm64 and x86-64."),
        Some(series) if series < SERIES => Grade::Failure
            .because(format!("{text} is too old"))
            .mend(format!("Boot Linux {major}.{minor} or later.")),
        _ => Grade::Good.because(text),
    }
}

fn options(listing: &str, is_loaded: bool) -> Vec<Finding> {
    if listing.is_empty() {
        let grade = if is_loaded {
            Grade::Note
        } else {
            Grade::Warning
        };
        let finding = grade.because("unknown: there is no /proc/config.gz or /boot/config-*");
        return vec![match is_loaded {
            true => finding,
            false => finding.mend(format!("Check for CONFIG_{}.", REQUIRED.join(", CONFIG_"))),
        }];
    }
    let lacks = |name: &str| {
        let key = format!("CONFIG_{name}=");
        !listing.lines().any(|line| line.starts_with(&key))
    };
    let mut findings = Vec::new();
    // A module that has loaded has what it needs.
    let missing = Vec::from_iter(
        REQUIRED
            .into_iter()
            .filter(|name| !is_loaded && lacks(name)),
    );
    if !missing.is_empty() {
        let names = format!("CONFIG_{}", missing.join(", CONFIG_"));
        let finding = Grade::Failure.because(format!("the kernel lacks {names}"));
        findings.push(finding.mend("Turn these on, and build the kernel again."));
    }
    for (name, cost) in WANTED.into_iter().filter(|(name, _)| lacks(name)) {
        let finding = Grade::Warning.because(format!("without CONFIG_{name}, {cost}"));
        findings.push(finding.mend("Turn it on, and build the kernel again."));
    }
    if findings.is_empty() {
        findings.push(Grade::Good.because("the kernel has all that the module uses"));
    }
    findings
}

fn module(is_loaded: bool, is_displaced: bool, needs_signing: bool) -> Finding {
    let absent = Grade::Failure.because("rust_profiler is not loaded");
    match (is_loaded, is_displaced, needs_signing) {
        (true, ..) => Grade::Good.because("rust_profiler is loaded"),
        (_, true, _) => absent.mend(
            "The kernel's own profiler has /proc/profile. Boot without profile=, \
             then run `insmod rust_profiler.ko`.",
        ),
        (.., true) => absent.mend(
            "This kernel loads only signed modules. Sign it with the kernel's scripts/sign-file, \
             then run `insmod rust_profiler.ko`.",
        ),
        _ => absent.mend("Run `insmod rust_profiler.ko` as root. If that fails, `dmesg` says why."),
    }
}

/// Judges the module's lines of `NAME STATE`.
fn events(listing: &str) -> Vec<Finding> {
    if listing.is_empty() {
        let finding = Grade::Note.because("this module is older, and has no hardware events");
        return vec![finding];
    }
    // A board with two kinds of core adds `cpus=LIST` where they differ.
    let names = |expected_state: &str| {
        let names = listing.lines().filter_map(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            match words[..] {
                [name, state] if state == expected_state => Some(name.to_owned()),
                [name, state, cpus] if state == expected_state => Some(format!("{name} ({cpus})")),
                _ => None,
            }
        });
        text(Vec::from_iter(names).join(", ").as_bytes())
    };
    let states = [
        ("interrupts", Grade::Good, "-e can sample", ""),
        (
            "counts",
            Grade::Warning,
            "the timer has to poll these, which raise no interrupt:",
            "For exact places, give the PMU its interrupt in the device tree.",
        ),
        ("busy", Grade::Note, "in use by someone else:", ""),
        (
            "absent",
            Grade::Note,
            "absent:",
            "Only -e needs them: CONFIG_PERF_EVENTS, and a CPU or hypervisor that offers them.",
        ),
    ];
    let findings = states
        .into_iter()
        .filter_map(|(state, grade, text, remedy)| {
            let names = Some(names(state)).filter(|names| !names.is_empty())?;
            Some(grade.because(format!("{text} {names}")).mend(remedy))
        });
    findings.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_compared_as_numbers() {
        let grade = |release| kernel(release, "aarch64", false).grade;
        assert_eq!(["7.3.8-rt", "7.10", "10.0"].map(grade), [Grade::Good; 3]);
        assert_eq!(["6.12.1", "7.1-rc1"].map(grade), [Grade::Failure; 2]);
    }

    #[test]
    fn each_missing_option_is_named() {
        let all = REQUIRED.into_iter().chain(WANTED.map(|(name, _)| name));
        let listing = (all.fold(String::new(), |listing, name| {
            listing + "CONFIG_" + name + "=y\n"
        }))
        .replace("CONFIG_RUST=y", "# CONFIG_RUST is not set")
        .replace("CONFIG_KALLSYMS=y", "CONFIG_RUST_IS_AVAILABLE=y");
        let [failure, warning] = &options(&listing, false)[..] else {
            panic!("not two findings");
        };
        assert_eq!(failure.text, "the kernel lacks CONFIG_RUST");
        assert!(warning.text.starts_with("without CONFIG_KALLSYMS"));
    }

    #[test]
    fn events_are_listed_by_state_and_stay_text() {
        let findings = events("cycles interrupts\na\x1b[2J counts\nb absent\nc interrupts\n");
        let [usable, mute, absent] = &findings[..] else {
            panic!("{findings:?}");
        };
        assert_eq!(usable.text, "-e can sample cycles, c");
        assert!(mute.text.ends_with(r": a\u{1b}[2J"));
        assert_eq!(absent.text, "absent: b");
    }
}
