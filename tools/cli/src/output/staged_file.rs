// SPDX-License-Identifier: MIT OR Apache-2.0

//! Replaces a regular file only once its new contents are complete, and keeps its owner and mode.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustix::fs::{AtFlags, CWD, FallocateFlags, OFlags, XattrFlags};
use rustix::fs::{fallocate, fgetxattr, fsetxattr, linkat};
use rustix::io::Errno;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tempfile::{Builder, TempPath};

const TEMPORARY_PREFIX: &str = ".rprof-";
const ACL_ATTRIBUTE: &str = "system.posix_acl_access";
const MAX_ATTRIBUTE_SIZE: usize = 64 * 1024;

/// A temporary file that [`StagedFile::commit`] moves to `target`. Dropping it discards it.
pub(super) struct StagedFile {
    file: File,
    /// `None` for an `O_TMPFILE`, which the kernel removes however the process ends.
    temporary_path: Option<TempPath>,
    target: PathBuf,
    /// The file that is at `target` now, open for writing.
    existing: Option<File>,
}

impl StagedFile {
    /// `target` must be absolute. `new_mode`, less the umask, applies if there is no `existing` file.
    pub(super) fn create(
        target: PathBuf,
        existing: Option<File>,
        new_mode: u32,
    ) -> io::Result<Self> {
        let mode = if existing.is_some() { 0o600 } else { new_mode };
        let (file, temporary_path) = match create_temporary_file(get_directory(&target), mode) {
            // A writable file can be in a directory that is not writable.
            Err(error) if existing.is_some() && is_access_error(&error) => {
                (tempfile::tempfile()?, None)
            }
            result => result?,
        };
        Ok(Self {
            file,
            temporary_path,
            target,
            existing,
        })
    }

    pub(super) fn get_file(&self) -> &File {
        &self.file
    }

    /// Gives the target the staged contents.
    pub(super) fn commit(mut self) -> io::Result<()> {
        let Some(existing) = self.existing.take() else {
            return self.rename_to_target();
        };
        // Some file systems report a full disk only now.
        self.file.sync_data()?;
        match copy_attributes(&existing, &self.file).and_then(|()| self.rename_to_target()) {
            Err(error) if is_access_error(&error) => overwrite_file(&self.file, &existing),
            result => result,
        }
    }

    fn rename_to_target(&mut self) -> io::Result<()> {
        let path = match self.temporary_path.take() {
            Some(path) => path,
            // `linkat` cannot replace a file, so the link gets a temporary name first.
            None => {
                let source = format_descriptor_path(&self.file);
                let link =
                    |path: &Path| Ok(linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
                let mut builder = Builder::new();
                let builder = builder.prefix(TEMPORARY_PREFIX);
                let link = builder.make_in(get_directory(&self.target), link)?;
                link.into_temp_path()
            }
        };
        Ok(path.persist(&self.target)?)
    }
}

fn get_directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn format_descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Creates an unnamed file in `directory`, or a named one where `O_TMPFILE` or `/proc` is missing.
fn create_temporary_file(directory: &Path, mode: u32) -> io::Result<(File, Option<TempPath>)> {
    let mut options = File::options();
    options.read(true).write(true).mode(mode);
    options.custom_flags(OFlags::TMPFILE.bits().cast_signed());
    match options.open(directory) {
        Ok(file) if format_descriptor_path(&file).exists() => return Ok((file, None)),
        // The error of the second attempt would name the temporary file.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::PermissionDenied
            ) =>
        {
            return Err(error);
        }
        _ => {}
    }
    let (file, path) = Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(directory)?
        .into_parts();
    Ok((file, Some(path)))
}

/// Whether `error` means that the target cannot be replaced by a rename: it belongs to another user,
/// or to one outside this namespace, its directory is not writable, or it is a mount point.
fn is_access_error(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied
            | ErrorKind::InvalidInput
            | ErrorKind::Unsupported
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::CrossesDevices
            | ErrorKind::ResourceBusy
    )
}

/// Copies the owner, group, access control list and mode of `source` to `destination`.
fn copy_attributes(source: &File, destination: &File) -> io::Result<()> {
    let (expected, actual) = (source.metadata()?, destination.metadata()?);
    if (expected.uid(), expected.gid()) != (actual.uid(), actual.gid()) {
        fchown(destination, Some(expected.uid()), Some(expected.gid()))?;
    }
    let mut acl = vec![0; MAX_ATTRIBUTE_SIZE];
    if let Ok(size) = fgetxattr(source, ACL_ATTRIBUTE, &mut acl[..]) {
        fsetxattr(
            destination,
            ACL_ATTRIBUTE,
            &acl[..size],
            XattrFlags::empty(),
        )?;
    }
    if expected.mode() != actual.mode() {
        destination.set_permissions(expected.permissions())?;
    }
    Ok(())
}

/// Copies `source` over `destination`. That is not atomic, so it first reserves the disk space and
/// disables the termination signals for the remainder of the command.
fn overwrite_file(mut source: &File, mut destination: &File) -> io::Result<()> {
    let size = source.metadata()?.len();
    if let Err(error @ (Errno::NOSPC | Errno::DQUOT)) =
        fallocate(destination, FallocateFlags::KEEP_SIZE, 0, size)
    {
        return Err(error.into());
    }
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::new(AtomicBool::new(false)))?;
    }
    source.rewind()?;
    io::copy(&mut source, &mut destination)?;
    destination.set_len(size)
}
