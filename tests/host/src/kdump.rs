// SPDX-License-Identifier: MIT OR Apache-2.0

//! Has QEMU convert raw memory to the kdump-compressed format.

use std::fs::{self, File};
use std::process::Command;

use crate::{Board, run};

/// Writes the raw memory in the file `image` to the file `dump` with zlib, both in the directory of
/// `board`. QEMU puts its device tree over the first MiB of the dump.
pub fn convert_to_kdump(board: &Board, image: &str, dump: &str, is_flattened: bool) {
    let metadata = board.path(image).metadata().expect("the image exists");
    let size = metadata.len();
    let options = if is_flattened { "-z" } else { "-z -R" };
    let script = board.path("monitor-commands");
    fs::write(
        &script,
        format!("dump-guest-memory {options} {dump}\nquit\n"),
    )
    .expect("the directory is writable");
    run(Command::new("qemu-system-aarch64")
        .args("-S -nodefaults -display none -monitor stdio".split(' '))
        .args(["-machine", "virt,memory-backend=ram", "-object"])
        .arg(format!(
            "memory-backend-file,id=ram,size={size},mem-path={image}"
        ))
        .args(["-m", &format!("{size}B")])
        .stdin(File::open(script).expect("the script exists"))
        .current_dir(board.path("")));
}
