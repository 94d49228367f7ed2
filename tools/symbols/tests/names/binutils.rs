// SPDX-License-Identifier: MIT OR Apache-2.0

//! Inlined frames, files and lines in Debian's own binaries, against binutils' `addr2line`.

use rprof_symbols::{Detail, Frame, LinkAddress, demangle};

use crate::fixture::Folder;

#[test]
fn frames_agree_with_addr2line() {
    // Optimised C++ and Rust that come with the compilers, and with their DWARF.
    for (arch, command) in [
        (
            std::env::consts::ARCH,
            "cp -L $($CC -print-file-name=libubsan.so.1) real",
        ),
        (
            "aarch64",
            "echo 'fn main() {}' | /usr/bin/rustc --target aarch64-unknown-linux-gnu -Clinker=${T}gcc -o real -",
        ),
    ] {
        let folder = Folder::new(arch);
        folder.sh(command);
        let functions = folder.sh("${T}nm -S --defined-only real | grep -i '^[^ ]* [^ ]* t '");
        let mut random = fastrand::Rng::with_seed(1);
        let inside = |line: &str| {
            let [start, size] =
                [&line[..16], &line[17..33]].map(|it| u64::from_str_radix(it, 16).unwrap());
            format!("{:x} ", (start + random.u64(..size)) & !3)
        };
        let addresses: String = functions.lines().map(inside).collect();
        let answers = folder.sh(&format!("${{T}}addr2line -aife real {addresses}"));

        let object = folder.object("real", &["real"]);
        let (mut inlined, mut wrong) = (0, Vec::new());
        for answer in format!("\n{answers}").split("\n0x").skip(1) {
            let lines: Vec<_> = answer.lines().collect();
            let address = LinkAddress(u64::from_str_radix(lines[0], 16).unwrap());
            let ours = object.frames(address, Detail::Lines);
            inlined += ours.len() - 1;
            if !agrees(&ours, &lines[1..]) {
                wrong.push(format!("{answer}\n{ours:?}\n"));
            }
        }
        assert!(inlined > 500, "{inlined}");
        assert!(
            wrong.is_empty(),
            "{} differ:\n{}",
            wrong.len(),
            wrong[..wrong.len().min(6)].join("\n")
        );
    }
}

/// Compares frames with addr2line's lines: for each, a name and then a place.
fn agrees(ours: &[Frame], theirs: &[&str]) -> bool {
    let same = |(depth, (frame, theirs)): (usize, (&Frame, &[&str]))| {
        let place = theirs[1].split(" (discriminator").next().unwrap();
        let same_place = match frame.file.as_ref().zip(frame.line) {
            // Each unit that has a copy of a template spells the header's path in its own way.
            Some((file, line)) => plain(place) == plain(&format!("{file}:{line}")),
            None => place.ends_with(":?") || place.ends_with(":0"),
        };
        // The outermost may have aliases. binutils lends its name to an innermost C++ function that
        // has no mangled one.
        let name = Some(demangle(theirs[0].as_bytes()).into());
        let is_lent = depth == 0 && name == ours[ours.len() - 1].name;
        same_place && (frame.name == name || depth + 1 == ours.len() || is_lent)
    };
    ours.len() * 2 == theirs.len() && ours.iter().zip(theirs.chunks(2)).enumerate().all(same)
}

fn plain(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts
}
