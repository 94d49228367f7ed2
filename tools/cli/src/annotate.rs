// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof annotate`: a function's samples, beside its source lines and its instructions.

use std::path::{Path, PathBuf};
use std::slice;

use anyhow::{Result, bail, ensure};
use rprof_analysis::{Addresses, Options};
use rprof_views::annotate::{self, Annotation, Layout, Place, Sources};
use rprof_views::report::find_functions;

use crate::reading::{Choices, warn};

/// The most other matches that are named.
const OTHERS: usize = 5;
/// The most functions of one name, in different files, that are shown.
const MOST_NAMESAKES: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof annotate run.rprof parse_header --symbols build
  rprof annotate run.rprof memcpy --only instructions --all
  rprof annotate run.rprof main --source /usr/src/debug/app=$HOME/app")]
pub(crate) struct Arguments {
    /// The recording; - is standard input
    file: PathBuf,
    /// Its name, or part of it
    #[arg(value_parser = name)]
    function: String,
    /// A tree of source files, or where a folder of the build is now (repeatable)
    #[arg(long, value_name = "DIR|OLD=NEW")]
    source: Vec<String>,
    /// Show only this listing
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    only: Option<Only>,
    /// Show this many lines or instructions around those with samples [default: 3]
    #[arg(short = 'U', long, value_name = "ROWS")]
    context: Option<usize>,
    /// Show all of the function's instructions, and all of its source files
    #[arg(long, conflicts_with = "context")]
    all: bool,
    /// Print the listings as JSON, as -o NAME.json does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choices: Choices,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Only {
    Source,
    Instructions,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let name = &arguments.function;
    let places = arguments.source.iter().map(|text| place(text));
    let mut sources = Sources::new(places.collect::<Result<_>>()?);
    let options = Options {
        lines: true,
        addresses: Addresses::Matching(name.clone()),
        ..Options::default()
    };
    let files = slice::from_ref(&arguments.file);
    let profile = arguments.choices.profile(files, options)?;
    ensure!(
        !profile.calls.are_the_samples,
        "call counts have no lines or instructions: sample the program with `rprof record`"
    );
    let found = find_functions(&profile, name);
    let name_of = |id| profile.functions[id].name.as_str();
    let Some(hottest) = found.first().copied().map(name_of) else {
        bail!("no sample has a function like {name:?}: `rprof report --top 0` lists them all");
    };
    let (mut chosen, others): (Vec<_>, Vec<_>) =
        found.iter().partition(|&&id| name_of(id) == hottest);
    if !others.is_empty() {
        let names: Vec<_> = others.iter().take(OTHERS).map(|&id| name_of(id)).collect();
        let more = if others.len() > OTHERS { ", ..." } else { "" };
        let names = names.join(", ");
        warn(&format!("showing the hottest match, not {names}{more}"));
    }
    if chosen.len() > MOST_NAMESAKES {
        let count = chosen.len();
        warn(&format!(
            "showing the hottest {MOST_NAMESAKES} of {count} functions of this name: choose with -p"
        ));
        chosen.truncate(MOST_NAMESAKES);
    }

    let layout = Layout {
        context: arguments.all.then_some(usize::MAX).or(arguments.context),
        source: arguments.only != Some(Only::Instructions),
        instructions: arguments.only != Some(Only::Source),
    };
    let annotate = |function| Annotation::of(&profile, function, layout, &mut sources);
    let annotations: Vec<_> = chosen.into_iter().map(annotate).collect();
    let is_json = arguments.json || arguments.choices.get_output_extension() == "json";
    arguments.choices.write(|out| match is_json {
        true => annotate::write_json(out, &annotations),
        false => annotate::write(out, &profile, &annotations),
    })
}

fn name(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("expected a function's name"),
        name => Ok(name.into()),
    }
}

fn place(text: &str) -> Result<Place> {
    let moved = text.split_once('=').filter(|_| !Path::new(text).is_dir());
    let (old, new) = moved.map_or((None, text), |(old, new)| (Some(old.trim()), new.trim()));
    ensure!(Path::new(new).is_dir(), "--source: {new} is not a folder");
    Ok(match old {
        Some(old) => Place::Moved(old.into(), new.into()),
        None => Place::Tree(new.into()),
    })
}
