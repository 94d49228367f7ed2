// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof completions` and `rprof manual`: what shells and `man` need, made from the command line.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof completions bash >~/.local/share/bash-completion/completions/rprof
  rprof completions zsh --program rprofd >_rprofd")]
pub(crate) struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
    /// The program to complete
    #[arg(long, default_value = "rprof")]
    program: Program,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof manual ~/.local/share/man/man1")]
pub(crate) struct Manual {
    /// Where the pages go; made if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Only the pages of this program [default: both]
    #[arg(long)]
    program: Option<Program>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Program {
    Rprof,
    Rprofd,
}

impl Program {
    fn command(self) -> Command {
        match self {
            Self::Rprof => crate::Verb::command(),
            Self::Rprofd => rprof_record::agent::Verb::command(),
        }
    }
}

pub(crate) fn completions(arguments: &Completions) -> Result<()> {
    let mut command = arguments.program.command();
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    // It panics if a write fails.
    clap_complete::generate(arguments.shell, &mut command, name, &mut script);
    output::write_view(None, |out| out.write_all(&script))
}

pub(crate) fn pages(Manual { folder, program }: &Manual) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let programs = Program::value_variants().iter();
    for program in programs.filter(|&&it| program.is_none_or(|wanted| wanted == it)) {
        let mut root = program.command().disable_help_subcommand(true);
        root.build();
        for command in root.get_subcommands().chain([&root]) {
            let source = format!("{} {}", root.get_name(), env!("CARGO_PKG_VERSION"));
            let man = Man::new(command.clone()).source(source);
            let path = folder.join(man.get_filename());
            output::write_view(Some(&path), |out| page(out, &man, command))?;
        }
    }
    Ok(())
}

/// The library's own page would fill the examples into one paragraph.
fn page(out: &mut dyn Write, man: &Man, command: &Command) -> io::Result<()> {
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_description_section(out)?;
    man.render_options_section(out)?;
    if command.has_subcommands() {
        man.render_subcommands_section(out)?;
    }
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for example in examples(command) {
        roff.text([roman(example)]);
    }
    roff.control("fi", []).to_writer(out)
}

/// The indented lines that end a command's help.
fn examples(command: &Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string);
    let lines = help.iter().flat_map(|help| help.lines());
    let examples = lines.filter_map(|line| line.strip_prefix("  "));
    examples.map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_is_a_valid_command_line() {
        let mut checked = 0;
        for root in Program::value_variants().iter().map(|it| it.command()) {
            for example in root.get_subcommands().chain([&root]).flat_map(examples) {
                let words = example.split_whitespace();
                let words = words.skip_while(|&word| word != root.get_name());
                let words = words.take_while(|word| !word.starts_with(['|', '>', '#', '&']));
                if let Err(error) = root.clone().try_get_matches_from(words) {
                    panic!("{example}: {error}");
                }
                checked += 1;
            }
        }
        assert!(checked > 20, "{checked}");
    }
}
