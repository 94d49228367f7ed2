// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes a file so that it is always whole, and keeps other processes from taking its name.

use core::ffi::CStr;
use core::{fmt, mem};

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{Resource, getrlimit};

use crate::buffer::Buffer;
use crate::syscall;

/// A recording shows where the code lies.
const MODE: Mode = Mode::from_raw_mode(0o600);

/// A path. It is kept off the stack, which may be a signal handler's small one.
pub(crate) struct Path {
    /// Empty, or ending with a NUL.
    bytes: Buffer<u8>,
    lacks_memory: bool,
}

impl Path {
    pub(crate) const EMPTY: Self = Self {
        bytes: Buffer::new(),
        lacks_memory: false,
    };

    pub(crate) fn bytes(&self) -> &[u8] {
        self.bytes.split_last().map_or(&[], |(_, bytes)| bytes)
    }

    pub(crate) fn get(&self) -> Result<&CStr, Errno> {
        let path = CStr::from_bytes_with_nul(&self.bytes).ok();
        path.filter(|_| !self.lacks_memory).ok_or(Errno::NOMEM)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes().is_empty()
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.bytes.truncate(self.bytes().len());
        self.lacks_memory |= self.bytes.extend(bytes).and(self.bytes.push(0)).is_none();
    }

    /// Adds the working directory and a slash, if it has a name.
    pub(crate) fn push_working_directory(&mut self) {
        let mut name = [0u8; libc::PATH_MAX as usize];
        // SAFETY: The call writes no more than the buffer holds.
        let length = unsafe { libc::syscall(libc::SYS_getcwd, name.as_mut_ptr(), name.len()) };
        if length > 0 && name[0] == b'/' {
            self.push(&name[..length as usize - 1]);
            self.push(b"/");
        }
    }

    /// Removes `suffix` and returns it, if the path ends so.
    pub(crate) fn take_suffix<'a>(&mut self, suffix: &'a str) -> &'a str {
        let Some(stem) = self.bytes().strip_suffix(suffix.as_bytes()) else {
            return "";
        };
        self.bytes.truncate(stem.len() + 1);
        self.push(b"");
        suffix
    }
}

impl fmt::Write for Path {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct WriteOptions {
    /// Whether a symbolic link is written through. If not, it is replaced.
    pub(crate) follows_symlink: bool,
    /// The process on whose behalf the file is locked, if it is.
    pub(crate) owner_pid: Option<i32>,
}

/// The lock of a process on its recording.
pub(crate) struct FileLock {
    _file: OwnedFd,
}

/// Another process has locked the file.
pub(crate) struct LockConflict {
    /// `None` if the lock changed hands meanwhile.
    pub(crate) owner_pid: Option<i32>,
}

impl FileLock {
    /// Creates and locks the file at `path`, as far as its permissions and file system allow.
    pub(crate) fn acquire(
        path: &CStr,
        options: WriteOptions,
    ) -> Result<Option<Self>, LockConflict> {
        let Ok(file) = open(path, OFlags::RDWR | OFlags::CREATE, options) else {
            return Ok(None);
        };
        let opened = fs::fstat(&file);
        let lock = Self::from_file(file, options)?;
        // Its owner may have replaced the file since it was opened.
        match (opened, fs::stat(path)) {
            (Ok(opened), Ok(named)) if opened.st_ino != named.st_ino => {
                Err(LockConflict { owner_pid: None })
            }
            _ => Ok(lock),
        }
    }

    /// Takes an OFD lock. Those have no PID, so the length of the locked range holds the owner's.
    fn from_file(file: OwnedFd, options: WriteOptions) -> Result<Option<Self>, LockConflict> {
        let Some(owner_pid) = options.owner_pid else {
            return Ok(None);
        };
        // SAFETY: Zeros are an `flock`, and the calls access only that.
        unsafe {
            let mut range: libc::flock = mem::zeroed();
            range.l_type = libc::F_WRLCK as _;
            range.l_len = owner_pid.into();
            if libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range) == 0 {
                return Ok(Some(Self { _file: file }));
            }
            let is_conflict = matches!(syscall::get_errno(), libc::EAGAIN | libc::EACCES);
            if !is_conflict || libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut range) != 0 {
                return Ok(None);
            }
            let is_locked = range.l_type != libc::F_UNLCK as _;
            let owner_pid = is_locked.then_some(range.l_len as i32);
            Err(LockConflict { owner_pid })
        }
    }
}

/// Makes `bytes` the contents of `path`. Returns the lock that `options` asks for, if that is a new
/// file.
pub(crate) fn write(
    path: &CStr,
    bytes: &[u8],
    options: WriteOptions,
) -> Result<Option<FileLock>, Errno> {
    // Exceeding the limit would raise SIGXFSZ.
    if (getrlimit(Resource::Fsize).current).is_some_and(|limit| bytes.len() as u64 > limit) {
        return Err(Errno::FBIG);
    }
    let is_replaceable = |status: fs::Stat| match FileType::from_raw_mode(status.st_mode) {
        FileType::Symlink => !options.follows_symlink,
        file_type => file_type.is_file(),
    };
    if fs::lstat(path).map_or(true, is_replaceable) {
        match replace(path, bytes, options) {
            // The file may be writable where its directory is not, or be a mount point.
            Err(Errno::ACCESS | Errno::PERM | Errno::ROFS | Errno::BUSY) => {}
            outcome => return outcome,
        }
    }
    let file = open(
        path,
        OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC,
        options,
    )?;
    write_all(&file, bytes).map(|()| None)
}

fn replace(path: &CStr, bytes: &[u8], options: WriteOptions) -> Result<Option<FileLock>, Errno> {
    let mut temporary_path = Path::EMPTY;
    temporary_path.push(path.to_bytes());
    temporary_path.push(b".part");
    let temporary_path = temporary_path.get()?;
    _ = fs::unlink(temporary_path);
    let file = open(
        temporary_path,
        OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
        options,
    )?;
    let result = write_all(&file, bytes).and_then(|()| {
        let lock = FileLock::from_file(file, options).ok().flatten();
        fs::rename(temporary_path, path).map(|()| lock)
    });
    result.inspect_err(|_| _ = fs::unlink(temporary_path))
}

fn open(path: &CStr, mut flags: OFlags, options: WriteOptions) -> Result<OwnedFd, Errno> {
    flags.set(OFlags::NOFOLLOW, !options.follows_symlink);
    fs::open(path, flags | OFlags::CLOEXEC | OFlags::NOCTTY, MODE)
}

fn write_all(file: &OwnedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        bytes = &bytes[io::retry_on_intr(|| io::write(file, bytes))?..];
    }
    Ok(())
}
