// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tries the module out: a snapshot of memory, and a short recording whose samples are named.

use std::time::Duration;

use anyhow::Result;
use rprof_analysis::{Input, Options, Profile, analyse, memory, pack};
use rprof_record::describe_books;
use rprof_symbols::{Library, Sources};
use rprof_views::memory::sentences;
use rprof_views::{notes::notes, summary::Summary, totals::Totals};
use rprof_wire::sample::Mode;

use super::patient::{Patient, Trial};
use super::{Chart, Finding, Grade};
use crate::routes::files;

const TIME: Duration = Duration::from_secs(1);
/// The most files that are listed for their lack of names.
const MOST_FILES: usize = 5;

pub(super) fn examine(patient: &Patient, sources: Sources, chart: &mut Chart) -> Result<()> {
    let snapshot = patient.snapshot();
    let history = snapshot.and_then(|packets| Ok(memory::read(&Input::from_bytes(&packets))?));
    let finding = match history {
        Ok(history) => Grade::Good.because(sentences::headline(&history.last)),
        Err(error) => Grade::Failure.because(format!("{error:#}")),
    };
    chart.add("memory", finding);

    let (recording, source) = match patient.try_recording(TIME) {
        Ok(Trial::Recorded(recording, source)) => (recording, source),
        Ok(Trial::Busy) => {
            let finding = Grade::Note.because("someone else is recording, and was left in peace");
            let remedy = "Run this again afterwards, to try sampling and symbols too.";
            chart.add("sampling", finding.mend(remedy));
            return Ok(());
        }
        Err(error) => {
            chart.add("sampling", Grade::Failure.because(format!("{error:#}")));
            return Ok(());
        }
    };
    let (input, library) = (Input::from_bytes(&recording), Library::new(sources));
    let needs = pack::needs(&input, &library)?;
    let failures = files::fetch(&*source, &needs, &library, |_| {});
    let profile = analyse(&[input], &library, &Options::default())?;

    let (summary, totals) = (Summary::of(&profile), Totals::new(&profile));
    let text = format!("{} in {} s", describe_books(&summary.books), TIME.as_secs());
    let finding = match summary.books.recorded {
        0 => Grade::Failure.because(text).mend("See what `dmesg` says."),
        _ => Grade::Good.because(format!("{text}; stacks {}", summary.stacks())),
    };
    chart.add("sampling", finding);
    // A few are the normal cost of interrupts.
    if summary.books.missed > summary.books.due / 20 {
        let finding = Grade::Warning.because("many ticks were missed").mend(
            "Interrupts are off for long, or the CPUs are virtual and their host is busy. \
             `rprof report` lists where.",
        );
        chart.add("sampling", finding);
    }
    for note in notes(&profile, &summary, &totals) {
        chart.add("sampling", Grade::Warning.because(note));
    }
    for warning in failures.iter().chain(&profile.warnings) {
        chart.add("symbols", Grade::Warning.because(warning));
    }
    chart.add("symbols", names(&profile, &totals));
    Ok(())
}

fn names(profile: &Profile, totals: &Totals<'_>) -> Finding {
    if !(profile.samples.iter()).any(|(sample, _)| sample.mode == Mode::User) {
        let finding = Grade::Note.because("no program ran, so there was nothing to name");
        return finding.mend("Run this again while the board is at work.");
    }
    let (mut unnamed, mut files) = (0, Vec::new());
    for row in totals.functions().iter().filter(|row| row.own > 0) {
        let function = &profile.functions[row.key];
        let object = &profile.objects[function.object];
        if function.is_an_offset(object) || function.name.starts_with('[') {
            unnamed += row.own;
            if !files.contains(&&*object.path) && files.len() < MOST_FILES {
                files.push(&*object.path);
            }
        }
    }
    let busy = Summary::of(profile).busy();
    let text = format!("{unnamed} of {busy} busy samples lack a function's name");
    match unnamed {
        0 => Grade::Good.because("every sample has its function's name"),
        _ if unnamed <= busy / 20 => Grade::Good.because(format!("only {text}")),
        _ => Grade::Warning
            .because(format!("{text}, in {}", files.join(", ")))
            .mend("Name unstripped copies or debug files with --symbols, or set DEBUGINFOD_URLS."),
    }
}
