// SPDX-License-Identifier: MIT OR Apache-2.0

//! The customary places of files in a tree, and how to reach them without leaving it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::identity::as_path;

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// Where a copy of the board's file may be: at its own path, or loose in a folder that was named.
pub(super) fn of_file(path: &Path, is_named: bool) -> Vec<PathBuf> {
    let loose = path.file_name().filter(|_| is_named).map(PathBuf::from);
    [path.into()].into_iter().chain(loose).collect()
}

/// Its places in `.build-id` folders.
pub(super) fn of_build_id(build_id: &[u8]) -> Vec<PathBuf> {
    let Some((first, rest)) = build_id.split_at_checked(1) else {
        return Vec::new();
    };
    let stem = format!(".build-id/{}/{}", hex::encode(first), hex::encode(rest));
    let in_folder = |folder| ["", ".debug"].map(|end| format!("{folder}/{stem}{end}").into());
    ["", DEBUG_ROOT].into_iter().flat_map(in_folder).collect()
}

/// Where GDB, Yocto and distributions keep its debug file, which it may have given a name.
pub(super) fn of_debug_file(path: &Path, link: Option<&[u8]>) -> Vec<PathBuf> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Vec::new();
    };
    let name = link.map_or(name.as_ref(), as_path);
    let mirror = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
    let beside = (name != path.file_name().map_or(name, Path::new)).then(|| folder.into());
    let folders = beside.into_iter().chain([folder.join(".debug"), mirror]);
    folders.map(|folder| folder.join(name)).collect()
}

/// What `path` would lead to if `root` were `/`, if anything: no link or `..` leads out of it.
pub(crate) fn in_root(root: &Path, path: &Path) -> Option<PathBuf> {
    const MAX_LINKS: usize = 40;
    let reversed = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut inside, mut ahead, mut links) = (PathBuf::new(), reversed(path), 0);
    while let Some(part) = ahead.pop() {
        match part.as_encoded_bytes() {
            b"/" => inside.clear(),
            b"." => {}
            b".." => drop(inside.pop()),
            _ => {
                let next = root.join(&inside).join(&part);
                if next.symlink_metadata().ok()?.is_symlink() {
                    links = Some(links + 1).filter(|&links| links <= MAX_LINKS)?;
                    ahead.extend(reversed(&next.read_link().ok()?));
                } else {
                    inside.push(part);
                }
            }
        }
    }
    Some(root.join(inside))
}
