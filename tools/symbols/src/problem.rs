// SPDX-License-Identifier: MIT OR Apache-2.0

//! What can go wrong, in words for the user.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::lock;

/// Shows a path, which a board may have chosen, as harmless text.
pub(crate) struct Shown<'a>(pub &'a Path);

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string_lossy().chars().try_for_each(|character| {
            if character.is_control() {
                write!(f, "{}", character.escape_default())
            } else {
                f.write_char(character)
            }
        })
    }
}

/// Why nothing is known of a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Missing {
    /// No source has it.
    #[error("not found: name a tree that holds it with --symbols")]
    NotFound,
    /// The file that stands in its place is another build.
    #[error(
        "{} is not used: {what} mismatch ({found}, but the board ran {wanted}); \
         name the right build with --symbols",
        Shown(path)
    )]
    Mismatch {
        /// The file that was turned down.
        path: PathBuf,
        /// What differs: the build ID, the size or the checksum.
        what: &'static str,
        /// What that file has.
        found: String,
        /// What the board's has.
        wanted: String,
    },
    /// It has no build ID, and several different files fit.
    #[error(
        "{} and {} differ, and with no build ID it is ambiguous which one ran; \
         link with -Wl,--build-id, or name only the right tree with --symbols",
        Shown(one),
        Shown(other)
    )]
    Ambiguous {
        /// One that fits.
        one: PathBuf,
        /// Another that fits.
        other: PathBuf,
    },
    /// The file that stands in its place cannot be read.
    #[error(
        "{} is damaged or unreadable ({cause}), so names may be missing; supply a whole copy",
        Shown(path)
    )]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
}

impl Missing {
    pub(crate) fn damaged(path: &Path, cause: impl Display) -> Self {
        Self::Damaged {
            path: path.into(),
            cause: cause.to_string(),
        }
    }
}

/// Something that made names worse than they could be. It shows as one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    /// A file could not be used, in whole or in part.
    #[error(transparent)]
    File(Missing),
    /// Several JIT maps could be a process's, and they disagree.
    #[error(
        "the JIT maps for process {0} under --symbols disagree, so its code stays unnamed; name only the right tree"
    )]
    AmbiguousJit(u32),
    /// Some of the symbols that a recording carries are gone.
    #[error(
        "the symbols in the recording are incomplete; mend them with `rprof pack --symbols DIR`"
    )]
    IncompletePack,
    /// A debuginfod server failed.
    #[error(
        "debuginfod server {} failed ({cause}); check DEBUGINFOD_URLS",
        Shown(Path::new(url))
    )]
    Server {
        /// The server, without its credentials.
        url: String,
        /// How it failed.
        cause: String,
    },
    /// A `DEBUGINFOD_*` variable is invalid, and the invalid part is ignored.
    #[error("{variable}: {cause}")]
    Variable {
        /// Its name.
        variable: &'static str,
        /// What is wrong, without any text that could be a credential.
        cause: String,
    },
    /// A file could not be kept for next time.
    #[error(
        "cannot write to {} ({cause}); set XDG_CACHE_HOME to a writable folder",
        Shown(path)
    )]
    Cache {
        /// The cache.
        path: PathBuf,
        /// Why not.
        cause: String,
    },
}

/// Why a request was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A path given with `--symbols` cannot be read.
    #[error("cannot search {} for symbols", Shown(.0))]
    Tree(PathBuf, #[source] std::io::Error),
    /// Bytes are not the file that they were said to be.
    #[error(transparent)]
    Refused(#[from] Missing),
}

/// Gathers warnings, at most one about each file.
#[derive(Clone, Default)]
pub(crate) struct Warnings(Arc<Mutex<BTreeMap<PathBuf, Warning>>>);

impl Warnings {
    pub(crate) fn add(&self, warning: Warning) {
        let subject = match &warning {
            Warning::File(
                Missing::Mismatch { path, .. }
                | Missing::Ambiguous { one: path, .. }
                | Missing::Damaged { path, .. },
            )
            | Warning::Cache { path, .. } => path.clone(),
            Warning::File(Missing::NotFound) => return,
            other => other.to_string().into(),
        };
        lock(&self.0).entry(subject).or_insert(warning);
    }

    /// The value, or a warning that the file at `path` is damaged.
    pub(crate) fn check<T>(&self, path: &Path, result: Result<T, impl Display>) -> Option<T> {
        let warn = |cause| self.add(Warning::File(Missing::damaged(path, cause)));
        result.map_err(warn).ok()
    }

    pub(crate) fn all(&self) -> Vec<Warning> {
        lock(&self.0).values().cloned().collect()
    }
}
