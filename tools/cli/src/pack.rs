// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof pack`: embeds in a recording the symbols and unwind tables that its samples need.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rprof_analysis::{Input, pack};
use rprof_symbols::{Library, Sources};

use crate::output::{Content, Output, starts_with_packet};
use crate::reading::warn;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof pack run.rprof --symbols rootfs --symbols build
  rprof pack run.rprof --symbols rootfs -o shared.rprof")]
pub(crate) struct Arguments {
    /// The recording; - is standard input
    file: PathBuf,
    /// A tree of the board's binaries or debug files (repeatable)
    #[arg(long, value_name = "DIR")]
    symbols: Vec<PathBuf>,
    /// Where the packed recording goes; - is standard output [default: FILE itself]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let library = Library::for_packing(Sources::from_env(arguments.symbols.clone())?);
    let recording = Input::open(&arguments.file)?;
    let tables = tables(&recording, &library)?;
    let path = arguments.output.as_ref().unwrap_or(&arguments.file);
    check_replaceable(path)?;
    let output = Output::open(path, Content::Recording)?;
    let message = format!(
        "packed {} bytes of symbols into {}",
        tables.len(),
        output.get_name()
    );
    output.write(|out| {
        // The tables go first, so that a recording that was cut off still ends where it was cut.
        out.write_all(&tables)?;
        pack::copy_without_tables(&recording, out)
    })?;
    warn(&message);
    Ok(())
}

/// Refuses a file that holds anything but a recording. An archive, for example, can be read as the
/// recording inside it, but packing would corrupt it.
fn check_replaceable(path: &Path) -> Result<()> {
    let has_contents = path != Path::new("-")
        && (path.metadata()).is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
    ensure!(
        !has_contents || starts_with_packet(path),
        "{} does not start as a recording does, so it is not replaced: name a new file with -o",
        path.display()
    );
    Ok(())
}

/// The packets to add to a recording. Warns of each file that they have to do without.
pub(crate) fn tables(recording: &Input<'_>, library: &Library) -> Result<Vec<u8>> {
    let pack::Tables { packets, not_found } = pack::tables(recording, library)?;
    for warning in library.warnings() {
        warn(&warning.to_string());
    }
    if !not_found.is_empty() {
        warn(&format!(
            "no symbols for {}; add them with `rprof pack FILE --symbols DIR`",
            not_found.join(", ")
        ));
    }
    Ok(packets)
}
