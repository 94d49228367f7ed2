// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the file that lists a fleet's boards, as people type it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rprof_analysis::text;
use rprof_link::address::HostPort;
use rprof_link::key::Key;

use crate::remote;

const MAX_FILE_SIZE: u64 = 16 << 20;
const MAX_BOARDS: usize = 2000;
/// A name is also a folder's.
const MAX_NAME: usize = 255;
/// Pyroscope takes 30, and one of those says what kind of profile it is.
const MAX_LABELS: usize = 29;
const MAX_LABEL_NAME: usize = 1024;
const MAX_LABEL_VALUE: usize = 2048;

/// One line of the file.
pub(super) struct Board {
    /// What its folder, its label and messages call it.
    pub(super) name: String,
    /// A name is looked up only when it is needed, as it may come and go.
    pub(super) address: HostPort,
    pub(super) key: Key,
    /// These include `board` and `service_name`.
    pub(super) labels: BTreeMap<String, String>,
}

/// Reads at least one board. Those that name no key get the `common_key`.
pub(super) fn read(path: &Path, common_key: impl Fn() -> Result<Key>) -> Result<Vec<Board>> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_SIZE,
        "{name} has over 16 MiB, which no list of boards needs"
    );
    // A byte order mark selects UTF-16. Invalid bytes become U+FFFD, which only a comment may have.
    let (contents, ..) = encoding_rs::UTF_8.decode(&bytes);

    // It may come from a pipe, which can be read only once.
    let mut common = None;
    let mut key = |file: Option<String>| match (file, &common) {
        (Some(file), _) => remote::key(Some(&path.with_file_name("").join(file))),
        (None, Some(key)) => Ok(Key::clone(key)),
        (None, None) => Ok(common.insert(common_key()?).clone()),
    };
    let (mut boards, mut seen) = (Vec::new(), HashMap::new());
    let lines = contents.lines().flat_map(|line| line.split('\r'));
    for (number, line) in (1..).zip(lines) {
        let board = parse(line, &mut key).with_context(|| format!("{name}, line {number}"))?;
        let Some(board) = board else { continue };
        for (what, value) in [
            ("address", &board.address.to_string()),
            ("name", &board.name),
        ] {
            if let Some(earlier) = seen.insert((what, value.to_lowercase()), number) {
                bail!("{name}, line {number}: line {earlier} has the {what} {value} already");
            }
        }
        boards.push(board);
        ensure!(
            boards.len() <= MAX_BOARDS,
            "{name} has over {MAX_BOARDS} boards: share them among several collectors"
        );
    }
    ensure!(
        !boards.is_empty(),
        "{name} has no boards: give each a line, such as `192.0.2.7 name=gateway`"
    );
    Ok(boards)
}

fn parse(line: &str, key: impl FnOnce(Option<String>) -> Result<Key>) -> Result<Option<Board>> {
    let line = line.replace(|it: char| it.is_whitespace() || it == '\u{feff}', " ");
    let words = shlex::split(&line).context("a quotation mark is not closed")?;
    let Some((host, rest)) = words.split_first() else {
        return Ok(None);
    };
    ensure!(
        !words
            .iter()
            .any(|word| word.contains(['\0', char::REPLACEMENT_CHARACTER])),
        "the text is not UTF-8: save the file as UTF-8"
    );
    let address = HostPort::parse_remote(host).with_context(|| {
        let host = text(host.as_bytes());
        format!("\"{host}\" is not an address (a line starts with HOST or HOST:PORT)")
    })?;

    let mut labels = fields(rest)?;
    for (name, value) in &labels {
        check_punctuation(name, value, &line)?;
    }
    let key_file = labels.remove("key-file");
    let name = labels.remove("name").unwrap_or_else(|| host.to_lowercase());
    ensure!(
        name.len() <= MAX_NAME && !name.starts_with('.') && !name.contains('/'),
        "a name has at most {MAX_NAME} bytes, no slash, and no dot at its start"
    );
    for (label, value) in &labels {
        check_label(label, value)?;
    }
    labels.insert("board".into(), name.clone());
    labels
        .entry("service_name".into())
        .or_insert("rprof".into());
    ensure!(
        labels.len() <= MAX_LABELS,
        "Pyroscope takes {MAX_LABELS} labels at most, with board and service_name"
    );
    Ok(Some(Board {
        key: key(key_file)?,
        name,
        address,
        labels,
    }))
}

/// Rejects an unquoted `value` that has absorbed a separator or a typographic quotation mark.
fn check_punctuation(name: &str, value: &str, line: &str) -> Result<()> {
    let quoted = |quote| format!("{value}{quote}");
    if line.contains(&quoted('"')) || line.contains(&quoted('\'')) {
        return Ok(());
    }
    let after_separator = value.split_once([',', ';']).map(|(_, rest)| rest);
    ensure!(
        !value.ends_with([',', ';']) && !after_separator.is_some_and(|rest| rest.contains('=')),
        "the value of {name} includes a comma or semicolon: \
         separate words with spaces only, or put the value in quotes"
    );
    ensure!(
        !value.starts_with(['“', '”', '„', '‘', '’']),
        "the value of {name} has a typographic quotation mark: use \" or '"
    );
    Ok(())
}

/// The `NAME=VALUE` pairs in `words`, with or without spaces around each `=`.
fn fields(words: &[String]) -> Result<BTreeMap<String, String>> {
    let (mut fields, mut words) = (BTreeMap::new(), words.iter().peekable());
    while let Some(word) = words.next() {
        let mut field = word.clone();
        field.extend(words.next_if(|next| next.starts_with('=')).cloned());
        if field.find('=').is_some_and(|at| at + 1 == field.len()) {
            field.extend(words.next_if(|next| !next.contains('=')).cloned());
        }
        // The word is not repeated, as it may be a key.
        let (name, value) = field.split_once('=').context(
            "after the address, each word is NAME=VALUE: put a value with spaces in quotes",
        )?;
        let name = match text(name.to_lowercase().as_bytes()) {
            name if name == "key_file" || name == "keyfile" => "key-file".into(),
            name => name,
        };
        let value = value.trim();
        ensure!(!value.is_empty(), "{name} has no value");
        ensure!(
            text(value.as_bytes()) == value,
            "the value of {name} has a control character"
        );
        ensure!(!fields.contains_key(&name), "{name} is given twice");
        fields.insert(name, value.into());
    }
    Ok(fields)
}

fn check_label(name: &str, value: &str) -> Result<()> {
    ensure!(name != "board", "the label board is set with name=NAME");
    ensure!(
        name != "key",
        "a label called key would be sent to the server: name a key with key-file=FILE"
    );
    let is_valid = name.starts_with(|it: char| it.is_ascii_alphabetic())
        && name
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '_')
        && name.len() <= MAX_LABEL_NAME;
    ensure!(
        is_valid,
        "\"{name}\" cannot name a label: use a letter, then letters, digits and _"
    );
    ensure!(
        value.len() <= MAX_LABEL_VALUE,
        "the value of {name} has over {MAX_LABEL_VALUE} bytes"
    );
    Ok(())
}
