// SPDX-License-Identifier: MIT OR Apache-2.0

//! Walks the user's trees for ELF files: at most once, and only as far as a search needs.

use std::collections::{HashSet, VecDeque};
use std::fs::{DirEntry, ReadDir};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::in_root;
use crate::elf::{Damage, Elf};
use crate::lock;

/// Most of a build tree, and never a program: not worth opening.
const SOURCES_AND_PARTS: [&str; 40] = [
    "S", "a", "am", "c", "cc", "cmake", "cmd", "cpp", "d", "dts", "dtsi", "dwo", "go", "gz", "h",
    "hpp", "html", "in", "js", "json", "ko", "la", "lo", "m4", "md", "mk", "o", "patch", "pm",
    "png", "po", "py", "pyc", "rlib", "rmeta", "rs", "rst", "txt", "xml", "yaml",
];

/// An ELF file in a tree.
pub(super) struct Entry {
    path: PathBuf,
    pub build_id: Vec<u8>,
}

impl Entry {
    pub(super) fn is_called(&self, name: &[u8]) -> bool {
        let folder = self.path.as_os_str().as_bytes().strip_suffix(name);
        folder.is_some_and(|folder| folder.is_empty() || folder.ends_with(b"/"))
    }
}

/// A path to look at, and the tree that it is in.
type Place = (PathBuf, Arc<Path>);

/// Its clones share what it has found.
#[derive(Clone)]
pub(crate) struct Walk(Arc<Mutex<Progress>>);

struct Progress {
    seen: Vec<Entry>,
    /// Breadth first, as what is near the top is more often meant.
    waiting: VecDeque<Place>,
    listing: Option<(ReadDir, Arc<Path>)>,
    folders: HashSet<(u64, u64)>,
}

impl Walk {
    pub(super) fn new(trees: &[PathBuf]) -> Self {
        let progress = Progress {
            seen: Vec::new(),
            waiting: trees
                .iter()
                .map(|it| (it.clone(), it.as_path().into()))
                .collect(),
            listing: None,
            folders: HashSet::new(),
        };
        Self(Arc::new(progress.into()))
    }

    /// The paths of the files that `fits` accepts.
    pub(super) fn matching(&self, fits: impl Fn(&Entry) -> bool) -> impl Iterator<Item = PathBuf> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let mut progress = lock(&self.0);
            loop {
                while next == progress.seen.len() {
                    progress.step()?;
                }
                let entry = &progress.seen[next];
                next += 1;
                if fits(entry) {
                    return Some(entry.path.clone());
                }
            }
        })
    }
}

impl Progress {
    /// Looks at one more path, unless the walk is over.
    fn step(&mut self) -> Option<()> {
        match &mut self.listing {
            Some((listing, tree)) => match (listing.next(), tree.clone()) {
                (Some(Ok(entry)), tree) => self.visit(&entry, tree),
                _ => self.listing = None,
            },
            None => {
                let (path, tree) = self.waiting.pop_front()?;
                match path.metadata() {
                    Ok(folder) if folder.is_dir() => {
                        if self.folders.insert((folder.dev(), folder.ino()))
                            && !is_kernel_state(&path)
                        {
                            self.listing = path.read_dir().ok().map(|listing| (listing, tree));
                        }
                    }
                    _ => self.probe(path),
                }
            }
        }
        Some(())
    }

    fn visit(&mut self, entry: &DirEntry, tree: Arc<Path>) {
        let Ok(kind) = entry.file_type() else { return };
        let path = entry.path();
        if kind.is_dir() {
            if entry.file_name() != ".git" {
                self.waiting.push_back((path, tree));
            }
        } else if kind.is_symlink() {
            self.follow(path, tree);
        } else if kind.is_file() && may_be_program(&path) {
            self.probe(path);
        }
    }

    /// A link that makes sense inside its tree leads to what the walk reaches anyway. Any other is
    /// followed to a file; but to a folder only from the top, where people gather trees with links.
    /// Deeper down it may be part of some root file system, and lead to all of this machine's.
    fn follow(&mut self, path: PathBuf, tree: Arc<Path>) {
        let Ok(inside) = path.strip_prefix(&tree) else {
            return;
        };
        if in_root(&tree, inside).is_some() {
            return;
        }
        if path.parent() == Some(&tree) && path.is_dir() {
            self.waiting.push_back((path, tree));
        } else if may_be_program(&path) {
            self.probe(path);
        }
    }

    fn probe(&mut self, path: PathBuf) {
        let build_id = match Elf::open(&path) {
            Ok(file) => file.headers.build_id,
            Err(Damage::Foreign | Damage::Io(_)) => return,
            Err(_) => Vec::new(),
        };
        self.seen.push(Entry { path, build_id });
    }
}

fn may_be_program(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    !SOURCES_AND_PARTS.iter().any(|known| ending == *known)
}

/// Whether a folder is in `/proc` or `/sys`, where reading a file can block or have effects.
fn is_kernel_state(folder: &Path) -> bool {
    const SYSFS_MAGIC: rustix::fs::FsWord = 0x6265_6572;
    let system = rustix::fs::statfs(folder);
    system.is_ok_and(|it| [rustix::fs::PROC_SUPER_MAGIC, SYSFS_MAGIC].contains(&it.f_type))
}
