// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds source files, which are seldom where the compiler saw them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use rprof_analysis::text;
use unicode_width::UnicodeWidthStr;

/// Far more than any source file takes.
const LARGEST: u64 = 64 << 20;
const TAB: usize = 8;

/// Where to look.
#[derive(Clone, Debug)]
pub enum Place {
    /// A folder that holds the end of a path: the longest end that it has.
    Tree(PathBuf),
    /// What was in the first folder is now in the second.
    Moved(PathBuf, PathBuf),
}

/// Source files, each read once.
pub struct Sources {
    places: Vec<Place>,
    files: BTreeMap<String, Result<Source, String>>,
}

pub(super) struct Source {
    pub(super) path: String,
    bytes: Vec<u8>,
    /// Where each line starts, and where the last ends.
    starts: Vec<usize>,
    /// A line past its end that was asked for.
    beyond: Option<u32>,
}

impl Source {
    fn read(path: &Path) -> io::Result<Self> {
        let length = path.metadata()?.len();
        if length > LARGEST {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(length).read_to_end(&mut bytes)?;
        let mut starts = vec![0];
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            starts.push(starts[starts.len() - 1] + line.len());
        }
        Ok(Self {
            path: text(path.as_os_str().as_encoded_bytes()),
            bytes,
            starts,
            beyond: None,
        })
    }

    pub(super) fn length(&self) -> usize {
        self.starts.len() - 1
    }
}

impl Sources {
    /// Looks in `places`, in order, and then where the compiler saw a file.
    pub fn new(places: Vec<Place>) -> Self {
        Self {
            places,
            files: BTreeMap::new(),
        }
    }

    pub(super) fn find(&mut self, path: &str) -> Option<&mut Source> {
        if !self.files.contains_key(path) {
            let file = self.search(path);
            self.files.insert(path.into(), file);
        }
        self.files.get_mut(path)?.as_mut().ok()
    }

    /// One line of a file, safe to print.
    pub(super) fn line(&mut self, path: &str, number: u32) -> Option<String> {
        let source = self.find(path)?;
        let index = (number as usize).checked_sub(1)?;
        let Some(&[start, end]) = source.starts.get(index..index + 2) else {
            source.beyond = Some(number);
            return None;
        };
        let line = source.bytes[start..end].trim_ascii_end();
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let (mut shown, mut width) = (String::new(), 0);
        for (index, cell) in line.split(|&byte| byte == b'\t').map(text).enumerate() {
            let gap = if index == 0 { 0 } else { TAB - width % TAB };
            width += gap + cell.width();
            shown.extend([" ".repeat(gap), cell]);
        }
        Some(shown)
    }

    /// What was wrong with a file that has been asked for.
    pub(super) fn problem(&self, path: &str) -> Option<String> {
        match self.files.get(path)? {
            Ok(source) => source.beyond.map(|line| {
                let path = &source.path;
                format!("{path} has no line {line}, so it is not the version that was compiled.")
            }),
            Err(problem) => Some(problem.clone()),
        }
    }

    fn search(&self, path: &str) -> Result<Source, String> {
        let whole = tidy(Path::new(path));
        let mut candidates = Vec::new();
        for place in &self.places {
            match place {
                Place::Moved(from, to) => {
                    candidates.extend(whole.strip_prefix(tidy(from)).map(|rest| to.join(rest)));
                }
                Place::Tree(tree) => {
                    let is_name = |part: &Component<'_>| matches!(part, Component::Normal(_));
                    let names: Vec<_> = whole.components().filter(is_name).collect();
                    let ends = (0..names.len()).map(|start| PathBuf::from_iter(&names[start..]));
                    let files = ends.map(|end| tree.join(end));
                    candidates.extend(files.filter(|it| !is_namesake(it, Path::new(path))));
                }
            }
        }
        candidates.push(path.into());
        let Some(found) = candidates.iter().find(|candidate| candidate.is_file()) else {
            return Err(format!(
                "{path} was not found: pass --source DIR, or --source OLD=NEW."
            ));
        };
        Source::read(found).map_err(|cause| format!("Cannot read {path}: {cause}."))
    }
}

/// Whether both files exist and are no versions of each other, as two projects' `src/lib.rs` are not.
fn is_namesake(file: &Path, original: &Path) -> bool {
    let compare = || {
        let [file, original] = [Source::read(file).ok()?, Source::read(original).ok()?];
        let [lines, known] = [&file, &original].map(|it| {
            BTreeSet::from_iter(
                it.bytes
                    .split(|&byte| byte == b'\n')
                    .map(<[u8]>::trim_ascii),
            )
        });
        Some(2 * lines.intersection(&known).count() < lines.len().min(known.len()))
    };
    file.is_file() && original.is_file() && compare().unwrap_or(false)
}

/// A path without `.` and `..`, since the folder that a build ran in may not exist here.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            part => tidy.push(part),
        }
    }
    tidy
}

#[test]
fn a_tree_gives_another_version_of_a_file_but_no_namesake() {
    let folder = tempfile::tempdir().unwrap();
    let [original, older, other] = [
        ("original", "a\nb\nc\nd"),
        ("older", "a\nb\nc\nold"),
        ("other", "a\nx\ny\nz"),
    ]
    .map(|(name, text)| {
        let tree = folder.path().join(name);
        std::fs::create_dir(&tree).unwrap();
        std::fs::write(tree.join("lib.rs"), text).unwrap();
        tree
    });
    let path = original.join("lib.rs");
    let line = |tree| Sources::new(vec![Place::Tree(tree)]).line(path.to_str()?, 4);
    assert_eq!(line(older).unwrap(), "old");
    assert_eq!(line(other).unwrap(), "d");
}
