// SPDX-License-Identifier: MIT OR Apache-2.0

//! Lays annotations out for a terminal.

use std::io::{self, Write};

use rprof_analysis::Profile;

use super::code::Code;
use super::{Annotation, Count, Listing};
use crate::columns;
use crate::summary::{self, Summary};
use crate::wording::{counted, number, share};

/// The rows of the table of hottest lines.
const HOTTEST: usize = 8;

/// Writes the books, and then each annotation.
pub fn write(
    out: &mut dyn Write,
    profile: &Profile,
    annotations: &[Annotation<'_>],
) -> io::Result<()> {
    let summary = Summary::of(profile);
    summary::write_header(out, profile, &summary)?;
    for annotation in annotations {
        annotation.headline(out, summary.books.recorded)?;
        let hottest = annotation.hottest_table();
        let files = annotation.files.iter();
        let files = files.map(|file| annotation.source_table(file));
        let code = annotation.code.iter().map(|it| annotation.code_table(it));
        for table in [hottest].into_iter().chain(files).chain(code) {
            if table.len() > 1 {
                writeln!(out)?;
                columns::write(out, 4, &table)?;
            }
        }
        if !annotation.notes.is_empty() {
            writeln!(out, "\n{}", annotation.notes.join("\n"))?;
        }
    }
    Ok(())
}

type Table = Vec<Vec<String>>;

fn table(place: &str, title: String) -> Table {
    let headings = ["Self", "Total", "Samples", place, &title];
    vec![headings.map(String::from).into()]
}

/// A row without samples.
fn remark(place: &str, text: String) -> Vec<String> {
    ["", "", "", place, &text].map(String::from).into()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Annotation<'_> {
    fn headline(&self, out: &mut dyn Write, recorded: u64) -> io::Result<()> {
        let Count { own, total } = self.count;
        let inlined = match self.inlined {
            0 => String::new(),
            samples => format!(" and {} inlined elsewhere", share(samples, recorded)),
        };
        writeln!(
            out,
            "\n{} in {}: {} self{inlined}, {} total. Shares below are of its {}.",
            self.name,
            self.object,
            share(own, recorded),
            share(total, recorded),
            counted(total, "sample"),
        )
    }

    fn row(&self, Count { own, total }: Count, place: String, text: String) -> Vec<String> {
        let cell = |count, text| if count == 0 { String::new() } else { text };
        let of_all = |count| cell(count, share(count, self.count.total));
        let samples = cell(own, number(own));
        vec![of_all(own), of_all(total), samples, place, text]
    }

    fn hottest_table(&self) -> Table {
        let mut table = table("Line", "Hottest lines".into());
        table.extend(self.hottest.iter().take(HOTTEST).map(|hot| {
            let place = format!("{}:{}", file_name(hot.source), hot.line.line);
            let mut text = hot.line.text.as_deref().unwrap_or("").trim().to_owned();
            if hot.name != self.name {
                text = format!("{text}  (in {})", hot.name).trim_start().into();
            }
            self.row(hot.line.count, place, text)
        }));
        table
    }

    fn source_table(&self, file: &Listing<'_>) -> Table {
        let title = file.found.as_deref().or(file.source);
        let mut table = table("Line", title.unwrap_or("[no line]").into());
        if title.is_none() && self.files.len() == 1 {
            return table;
        }
        let mut last = None;
        for line in &file.lines {
            let is_apart = last.replace(line.line).is_some_and(|it| it + 1 < line.line);
            table.extend((is_apart && file.found.is_some()).then(|| remark("...", String::new())));
            let text = line.text.clone().unwrap_or_default();
            table.push(self.row(line.count, line.line.to_string(), text));
        }
        table
    }

    fn code_table(&self, code: &Code) -> Table {
        let name = code.name.as_deref().unwrap_or(self.name);
        let mut table = table("Address", format!("Instructions of {name}"));
        let (mut next, mut origin) = (0, None);
        for step in &code.instructions {
            if std::mem::replace(&mut next, step.index + 1) < step.index {
                table.push(remark("...", String::new()));
                origin = None;
            }
            if let Some(new) = step.origin.as_ref().filter(|&new| origin != Some(new)) {
                let text = new.text.as_deref().unwrap_or("").trim();
                let line = format!("{}:{}  {text}", file_name(&new.source), new.line);
                table.push(remark("", line));
                origin = Some(new);
            }
            let text = match &step.text {
                Some(text) => format!("    {text}"),
                None => format!("    +{:#x}", step.address.wrapping_sub(code.start)),
            };
            table.push(self.row(step.count, format!("{:x}", step.address), text));
        }
        table.extend((next < code.length).then(|| remark("...", String::new())));
        table
    }
}
