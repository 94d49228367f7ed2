// SPDX-License-Identifier: MIT OR Apache-2.0

//! A damaged file costs its own names and one warning.

use rprof_symbols::{Detail, Library, LinkAddress, Missing, Warning};

use crate::fixture::{Folder, assert_inlined, name};

/// Overwrites a few bytes, mostly with the values that break lengths and offsets.
pub(crate) fn mutate(bytes: &mut [u8], random: &mut fastrand::Rng) {
    for _ in 0..random.usize(1..6) {
        let start = random.usize(..bytes.len());
        let value = [0, 0xff, 0x7f, 0x80, random.u8(..)][random.usize(..5)];
        bytes[start..]
            .iter_mut()
            .take(1 << random.usize(..4))
            .for_each(|byte| *byte = value);
    }
}

#[test]
fn mutated_files_never_panic() {
    let small = "-Wl,-z,max-page-size=16,-z,common-page-size=16,-z,noseparate-code,-z,norelro";
    for (arch, flags, after) in [
        ("x86_64", "", ""),
        (
            "aarch64",
            "-gdwarf-4 -fno-asynchronous-unwind-tables -fno-unwind-tables",
            "",
        ),
        ("aarch64", "", "--compress-debug-sections=zstd"),
        ("x86_64", "", "--strip-section-headers"),
    ] {
        let folder = Folder::with_library(arch, &format!("{small} {flags}"));
        let (labels, identity) = (folder.labels("full"), folder.identity("full"));
        folder.sh(&format!("${{T}}objcopy {after} full"));
        let (whole, mut warned) = (folder.read("full"), 0);
        for seed in 0..1000 {
            let mut bytes = whole.clone();
            mutate(&mut bytes, &mut fastrand::Rng::with_seed(seed));
            std::fs::write(folder.path("tree/libplain.so"), bytes).unwrap();
            let library = Library::for_packing(folder.sources(&["tree"]));
            if let Ok(object) = library.object(&identity) {
                for label in labels.values() {
                    let address = object.link_address(label.offset).unwrap_or(label.address);
                    object.frames(LinkAddress(address.0.wrapping_add(4)), Detail::Lines);
                    object.code(address, 8);
                }
                library.pack();
            }
            let warnings = library.warnings();
            assert!(
                warnings.len() <= 1,
                "{arch} {after}, seed {seed}: {warnings:?}"
            );
            warned += warnings.len();
        }
        assert!(warned > 20, "only {warned} mutations were noticed");
    }
}

#[test]
fn damaged_dwarf_leaves_the_symbols() {
    let folder = Folder::with_library("x86_64", "");
    folder.sh("yes | head -c 400 >junk
        ${T}objcopy --update-section .debug_abbrev=junk full tree/libplain.so");
    let library = folder.library(&["tree"]);
    let object = library.object(&folder.identity("full")).unwrap();
    let labels = folder.labels("full");
    for function in ["host", "hidden"] {
        let frames = object.frames(labels[function].address, Detail::Lines);
        assert!(matches!(&frames[..], [only] if only.name.as_deref() == Some(function)));
    }
    assert!(matches!(
        library.warnings()[..],
        [Warning::File(Missing::Damaged { .. })]
    ));
}

#[test]
fn a_cut_file_gives_what_it_has_and_yields_to_a_whole_one() {
    let folder = Folder::with_library("x86_64", "");
    folder.sh("head -c -100 full >tree/libplain.so");
    let (labels, library) = (folder.labels("full"), folder.library(&["tree"]));
    let object = library.object(&folder.identity("full")).unwrap();
    assert_eq!(name(&object, labels["exported"]).unwrap(), "exported");
    assert!(matches!(
        library.warnings()[..],
        [Warning::File(Missing::Damaged { .. })]
    ));
    assert_inlined(&folder.object("full", &["tree", "full"]), labels["host"]);
}

#[test]
fn a_warning_is_one_harmless_line() {
    let folder = Folder::with_library("x86_64", "");
    let mut identity = folder.identity("full");
    identity.path = b"/a\n\x1b[2Jb".into();
    std::fs::write(folder.path("tree/a\n\x1b[2Jb"), "no program").unwrap();
    let message = folder
        .library(&["tree"])
        .object(&identity)
        .err()
        .unwrap()
        .to_string();
    assert!(message.contains(r"a\n\u{1b}[2Jb is damaged"), "{message}");
}
