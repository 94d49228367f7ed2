// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof recover`: a recording from the memory of a board that has hung or panicked.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use rprof_analysis::Input;
use rprof_analysis::recover::{Findings, Recovery};

use crate::output::{Content, Output, is_same_file};
use crate::reading::warn;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof recover ram.bin -o last.rprof && rprof report last.rprof --symbols rootfs
  rprof recover /proc/vmcore -o last.rprof
  xz -dc dump.xz | rprof recover - -o last.rprof")]
pub(crate) struct Arguments {
    /// The board's memory, raw, as an ELF core or as a kdump file; - is standard input
    #[arg(value_name = "MEMORY_IMAGE")]
    image: PathBuf,
    /// Write the recording to FILE; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "recovered.rprof")]
    output: PathBuf,
    /// Recover this session [default: the flight recorder's latest]
    #[arg(long, value_name = "ID")]
    session: Option<u32>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    ensure!(
        !is_same_file(&arguments.image, &arguments.output),
        "{} is the image: choose another name for the output",
        arguments.output.display()
    );
    let image = Input::open(&arguments.image)?;
    let output = Output::open(&arguments.output, Content::Recording)?;
    let mut recovery = Recovery::find(&image, arguments.session)?;
    let name = output.get_name().to_owned();
    output.write(|out| recovery.write(out))?;
    let findings = &recovery.findings;
    warn(&format!("wrote {name}: {}", describe(findings)));
    if findings.is_partial_dump {
        let detail = match findings.unreadable_page_count {
            0 => String::new(),
            count => format!(" (unreadable pages: {count})"),
        };
        warn(&format!(
            "the dump is incomplete or corrupt{detail}, so samples may be missing"
        ));
    } else if findings.missing > 0 {
        warn(&format!(
            "the image lacks {} of the session's packets. If makedumpfile filtered it, use a \
             version that supports this kernel, or -d 1",
            findings.missing
        ));
    }
    Ok(())
}

fn describe(findings: &Findings) -> String {
    let Findings {
        session,
        recovered,
        open,
        damaged,
        stale,
        foreign,
        ..
    } = findings;
    let whose = match findings.is_flight {
        true => "the flight recorder's session",
        false => "what an ordinary recording had left in its rings, session",
    };
    let mut text = format!(
        "{recovered} packets ({open} still open) of {whose} {session}. \
         Left out: {damaged} damaged, {stale} stale, {foreign} of other sessions"
    );
    let others: Vec<_> = findings.others.iter().map(u32::to_string).collect();
    if !others.is_empty() {
        text += &format!(" (--session {})", others.join(" or "));
    }
    text
}
