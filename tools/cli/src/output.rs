// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes the output of every command that reads recordings, to a stream or atomically to a file.

mod staged_file;

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rprof_wire::packet::MAGIC;
use rustix::fs::{PROC_SUPER_MAGIC, statfs};
use rustix::io::Errno;

use self::staged_file::StagedFile;

const BUFFER_SIZE: usize = 64 * 1024;
/// The kernel's limit on the symbolic links in one path.
const MAX_SYMLINKS: usize = 40;

/// What an [`Output`] holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    /// A report or an export. A new file follows the umask, and a closed pipe is no error.
    View,
    /// A recording. A new file is private, and a terminal is refused.
    Recording,
}

enum Sink {
    /// An open descriptor, a FIFO or a device.
    Stream(File),
    File(StagedFile),
}

/// An open destination. A regular file does not change until [`Output::write`] succeeds.
pub(crate) struct Output {
    name: String,
    content: Content,
    sink: Sink,
}

impl Output {
    /// Opens `path`, where `-` is standard output.
    pub(crate) fn open(path: &Path, content: Content) -> Result<Self> {
        let (name, sink) = if path == Path::new("-") {
            let descriptor = io::stdout().as_fd().try_clone_to_owned();
            let sink = descriptor.map(|descriptor| Sink::Stream(descriptor.into()));
            ("standard output".into(), sink)
        } else {
            (path.display().to_string(), open_sink(path, content))
        };
        let sink = sink.with_context(|| format!("cannot write {name}"))?;
        let is_terminal = matches!(&sink, Sink::Stream(file) if file.is_terminal());
        ensure!(
            content == Content::View || !is_terminal,
            "cannot write {name}: it is a terminal; name a file with -o"
        );
        Ok(Self {
            name,
            content,
            sink,
        })
    }

    /// Returns the name of the destination, for messages.
    pub(crate) fn get_name(&self) -> &str {
        &self.name
    }

    /// Writes all that `generate` produces, and commits it.
    pub(crate) fn write(
        self,
        generate: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let write_to = |file: &File| {
            let mut writer = BufWriter::with_capacity(BUFFER_SIZE, file);
            generate(&mut writer)?;
            writer.flush()
        };
        let result = match self.sink {
            Sink::Stream(file) => write_to(&file),
            Sink::File(staged) => write_to(staged.get_file()).and_then(|()| staged.commit()),
        };
        match result {
            Err(error)
                if error.kind() == ErrorKind::BrokenPipe && self.content == Content::View =>
            {
                Ok(())
            }
            result => result.with_context(|| format!("cannot write {}", self.name)),
        }
    }
}

/// Writes a report or an export to `path`, or else to standard output.
pub(crate) fn write_view(
    path: Option<&Path>,
    generate: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    Output::open(path.unwrap_or(Path::new("-")), Content::View)?.write(generate)
}

fn open_sink(path: &Path, content: Content) -> io::Result<Sink> {
    let Some(target) = resolve_symlinks(path)? else {
        // Appending keeps what `>>` or an earlier command has put in the descriptor's file.
        return File::options().append(true).open(path).map(Sink::Stream);
    };
    // This also refuses a write-protected file, which a rename would replace.
    let existing = match File::options().write(true).open(&target) {
        Ok(file) if !file.metadata()?.is_file() => return Ok(Sink::Stream(file)),
        Ok(file) => Some(file),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let mode = match content {
        Content::View => 0o666,
        Content::Recording => 0o600,
    };
    StagedFile::create(target, existing, mode).map(Sink::File)
}

/// Follows `path` to a name that is no symbolic link, and need not exist. Returns `None` if it leads
/// to an open descriptor, as `/dev/stdout` does: a rename would detach that from its file.
fn resolve_symlinks(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_SYMLINKS {
        let Some(directory) = path.parent().filter(|_| path.is_symlink()) else {
            return Ok(Some(path));
        };
        if statfs(directory)?.f_type == PROC_SUPER_MAGIC {
            return Ok(None);
        }
        path = directory.join(path.read_link()?);
    }
    Err(Errno::LOOP.into())
}

/// Refuses an `output` for a view that is one of the `inputs`, or any other recording.
pub(crate) fn check_not_recording(output: Option<&Path>, inputs: &[PathBuf]) -> Result<()> {
    let Some(path) = output.filter(|path| path.is_file()) else {
        return Ok(());
    };
    if starts_with_packet(path) || inputs.iter().any(|input| is_same_file(input, path)) {
        bail!(
            "{} is a recording: choose another name for the output",
            path.display()
        );
    }
    Ok(())
}

/// Whether the regular file at `path` starts with a packet's magic number.
pub(crate) fn starts_with_packet(path: &Path) -> bool {
    let mut prefix = [0; MAGIC.len()];
    let result = File::open(path).and_then(|mut file| file.read_exact(&mut prefix));
    result.is_ok() && prefix == MAGIC
}

/// Whether both paths name one existing file.
pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    let inode = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    inode(one).is_some_and(|one| inode(other) == Some(one))
}
