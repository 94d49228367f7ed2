// SPDX-License-Identifier: MIT OR Apache-2.0

//! The file that a recording goes to, which never costs an earlier recording unless all goes well.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::{fd::AsFd, unix::fs::OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::memory::{LowMemory, MemoryMonitor};

/// A recording being written. Nothing is buffered, so a run that is killed keeps what it had.
#[derive(Debug)]
pub struct Output {
    file: File,
    path: PathBuf,
    kind: Kind,
    written: u64,
    /// What went to a stream, if it is wanted again. Its failure does not end the recording.
    copy: Option<io::Result<File>>,
    memory: Option<MemoryMonitor>,
    copy_memory: Option<MemoryMonitor>,
}

#[derive(Debug, PartialEq)]
enum Kind {
    /// Standard output, a FIFO or a device.
    Stream,
    /// A file that this run made.
    New,
    /// A file that this run made, which takes the place of this one when it is whole.
    Replacing(PathBuf),
}

impl Output {
    /// Opens `path`, where `-` is standard output. A file is readable only by its owner.
    pub fn create(path: &Path) -> Result<Self, Error> {
        Self::open(path).map_err(|error| Error::Output(path.into(), error))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let (file, path, kind) = if path == Path::new("-") {
            let file = io::stdout().as_fd().try_clone_to_owned()?.into();
            (file, "standard output".into(), Kind::Stream)
        } else {
            open_file(path)?
        };
        if file.is_terminal() {
            return Err(io::Error::other("it is a terminal; name a file with -o"));
        }
        Ok(Self {
            memory: None,
            copy_memory: None,
            file,
            path,
            kind,
            written: 0,
            copy: None,
        })
    }

    /// Makes [`Output::read_back`] work for a stream too, through a temporary file.
    pub fn keep_readable(&mut self) {
        self.copy = self.is_stream().then(tempfile::tempfile);
    }

    /// Enables [`Output::check_memory`], relative to the memory that is available now.
    pub(crate) fn monitor_memory(&mut self) {
        self.memory = MemoryMonitor::for_file(&self.file);
        if let Some(Ok(copy)) = &self.copy {
            self.copy_memory = MemoryMonitor::for_file(copy);
        }
    }

    /// Fails if the output is in RAM and must not grow. A stream's copy is discarded instead.
    pub(crate) fn check_memory(&mut self) -> Result<(), LowMemory> {
        let check = |monitor: &mut MemoryMonitor| monitor.check(self.written);
        if let Some(Err(error)) = self.copy_memory.as_mut().map(check) {
            let message = format!("cannot keep a copy in TMPDIR: {error}");
            self.copy = Some(Err(io::Error::other(message)));
            self.copy_memory = None;
        }
        self.memory.as_mut().map_or(Ok(()), check)
    }

    /// A file that holds what has been written. A stream yields it once.
    pub fn read_back(&mut self) -> io::Result<File> {
        self.copy.take().unwrap_or_else(|| self.file.try_clone())
    }

    /// Where the bytes are now.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.kind == Kind::Stream
    }

    /// How many bytes it has taken.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Gives a whole recording the name that was asked for.
    pub fn commit(&mut self) -> io::Result<()> {
        if let Kind::Replacing(earlier) = &self.kind {
            // Some file systems report a full disk only now.
            self.file.sync_data()?;
            fs::rename(&self.path, earlier)?;
            self.path = earlier.clone();
            self.kind = Kind::New;
        }
        Ok(())
    }
}

fn open_file(path: &Path) -> io::Result<(File, PathBuf, Kind)> {
    match File::options().write(true).open(path) {
        Ok(file) if !file.metadata()?.is_file() => Ok((file, path.into(), Kind::Stream)),
        Ok(_) => {
            // A link stays a link: what it points to is replaced.
            let earlier = if path.is_symlink() {
                path.canonicalize()?
            } else {
                path.into()
            };
            let mut prefix = earlier.file_name().unwrap_or_default().to_owned();
            prefix.push(".");
            let (file, path) = tempfile::Builder::new()
                .prefix(&prefix)
                .suffix(".part")
                .tempfile_in(earlier.parent().unwrap_or(Path::new(".")))?
                .keep()?;
            Ok((file, path, Kind::Replacing(earlier)))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let mut options = File::options();
            let file = options
                .read(true)
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)?;
            Ok((file, path.into(), Kind::New))
        }
        Err(error) => Err(error),
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.written += count as u64;
        if let Some(Ok(copy)) = &mut self.copy {
            if let Err(error) = copy.write_all(&bytes[..count]) {
                self.copy = Some(Err(error));
            }
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.written == 0 && !self.is_stream() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
