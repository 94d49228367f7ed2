// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof maps`: where physical memory went, from a recording, a board or this machine.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, ensure};
use rprof_analysis::Input;
use rprof_analysis::memory::{self, want::want};
use rprof_board::maps;
use rprof_views::memory::{json, picture, report, sentences};

use crate::output::{check_not_recording, write_view};
use crate::reading::{parse_time_range, warn};
use crate::remote::Remote;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof maps --board board --key-file board.key --want 4M
  rprof maps run.rprof --time -8
  rprof maps run.rprof -o memory.svg")]
pub(crate) struct Arguments {
    /// A recording with snapshots; - is standard input [default: a snapshot of this machine]
    #[arg(conflicts_with = "board")]
    file: Option<PathBuf>,
    #[command(flatten)]
    remote: Remote,
    /// Only the snapshots in these seconds after the file's first, such as 1.5-4, 10- or -2
    #[arg(long, value_name = "FROM-TO", requires = "file", conflicts_with = "board", allow_hyphen_values = true, value_parser = parse_time_range)]
    time: Option<Range<u64>>,
    /// Say whether this much contiguous physical memory, such as 4M, is free, and if not, what pins
    /// it; malloc needs none
    #[arg(long, value_name = "SIZE", value_parser = size)]
    want: Option<u64>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Draw the map into this file; - is standard output
    #[arg(short, long, value_name = "PICTURE.svg", conflicts_with = "json")]
    output: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let output = arguments.output.as_deref();
    check_not_recording(output, arguments.file.as_slice())?;
    let extension = output.and_then(Path::extension);
    ensure!(
        extension.is_none_or(|extension| extension.eq_ignore_ascii_case("svg")),
        "-o draws an SVG picture: give it a name that ends in .svg"
    );

    // The module's file has no length, and can be read only once.
    let file = (arguments.file.as_deref()).filter(|&file| file != Path::new(maps::PATH));
    let history = match (file, arguments.remote.board()?) {
        (Some(file), _) => {
            let time = arguments.time.clone().unwrap_or(0..u64::MAX);
            memory::read_range(&Input::open(file)?, &time)?
        }
        (None, Some(board)) => {
            let packets = board.connect()?.snapshot().context(board.name)?;
            memory::read(&Input::from_bytes(&packets))?
        }
        (None, None) => {
            let packets = maps::snapshot().context("with no FILE or --board, on this machine")?;
            memory::read(&Input::from_bytes(&packets))?
        }
    };
    let answer = arguments.want.map(|bytes| want(&history.last, bytes));
    let answer = answer.as_ref();

    if !arguments.json && output.is_none() {
        let coloured = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        return write_view(None, |out| report::write(out, &history, answer, coloured));
    }
    sentences::notes(&history)
        .iter()
        .for_each(|note| warn(note));
    write_view(output, |out| match arguments.json {
        true => json::write(out, &history, answer),
        false => picture::write(out, &history, answer),
    })
}

/// Memory is counted in powers of two, so 4 MB is 4 MiB.
pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    let size = parse_size::Config::new()
        .with_binary()
        .parse_size(text.trim());
    (size.ok().filter(|&bytes| bytes > 0)).ok_or("expected a size above zero, such as 4M or 512K")
}
