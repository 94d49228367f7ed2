// SPDX-License-Identifier: MIT OR Apache-2.0

//! A pack gives the answers that the files gave, and never a wrong one when it is damaged.

use gimli::{UnwindContext, UnwindSection};
use rprof_symbols::{
    Detail, Fde, FileOffset, Identity, Library, Missing, Object, Sources, Warning,
};
use rprof_wire::packet::{self, HEADER_SIZE, Packet};
use rprof_wire::scan::Scanner;

use crate::damage::mutate;
use crate::fixture::{Folder, assert_inlined, name};

/// All that a report can ask about an offset, each part of which may be missing.
fn answers(object: &Object, offset: FileOffset) -> [Option<String>; 4] {
    fn row<'a>(
        table: &impl UnwindSection<rprof_symbols::Slice<'a>>,
        bases: &gimli::BaseAddresses,
        entry: &gimli::FrameDescriptionEntry<rprof_symbols::Slice<'a>>,
        address: u64,
    ) -> Option<String> {
        let mut context = UnwindContext::new();
        let row = entry
            .unwind_info_for_address(table, bases, &mut context, address)
            .ok()?;
        let is_plain = matches!(row.cfa(), gimli::CfaRule::RegisterAndOffset { .. });
        Some(format!("{:?}", is_plain.then_some(row)))
    }
    let Some(address) = object.link_address(offset) else {
        return Default::default();
    };
    let frames = object.frames(address, Detail::Lines);
    [
        object
            .function(address)
            .filter(|it| it.name.is_some())
            .map(|it| format!("{it:?}")),
        frames
            .last()
            .filter(|it| it.name.is_some() && it.line.is_some())
            .map(|_| format!("{frames:?}")),
        object.code(address, 12).map(|code| format!("{code:?}")),
        object.fde(address).and_then(|fde| match fde {
            Fde::Eh(table, bases, entry) => row(&table, &bases, &entry, address.0),
            Fde::Debug(table, bases, entry) => row(&table, &bases, &entry, address.0),
        }),
    ]
}

fn ask(library: &Library, identity: &Identity, offsets: &[FileOffset]) -> Vec<Option<String>> {
    let object = library.object(identity).ok();
    let answer = |&offset| {
        object
            .as_ref()
            .map_or_else(Default::default, |it| answers(it, offset))
    };
    offsets.iter().flat_map(answer).collect()
}

fn offsets(folder: &Folder) -> Vec<FileOffset> {
    let labels = folder.labels("full").into_values();
    labels
        .flat_map(|label| [0, 8].map(|step| FileOffset(label.offset.0 + step)))
        .collect()
}

fn pack(folder: &Folder, trees: &[&str]) -> (Vec<u8>, Vec<Option<String>>) {
    let library = Library::for_packing(folder.sources(trees));
    let answers = ask(&library, &folder.identity("stripped"), &offsets(folder));
    (library.pack(), answers)
}

fn unpack(pack: &[u8], sources: Sources) -> Library {
    let library = Library::for_packing(sources);
    Scanner::new(pack)
        .flatten()
        .for_each(|packet| library.absorb(&packet));
    library
}

#[test]
fn a_pack_gives_the_same_answers_and_packs_the_same_again() {
    let only_debug_frame = "-fno-asynchronous-unwind-tables -fno-unwind-tables";
    let long_name = format!("-Dhidden={}", "long".repeat(900));
    for (arch, flags) in [("x86_64", &long_name[..]), ("aarch64", only_debug_frame)] {
        let folder = Folder::with_library(arch, flags);
        let (bytes, expected) = pack(&folder, &["full"]);
        assert!(expected.iter().flatten().count() > expected.len() / 2);
        // A stripped copy on the next machine takes nothing away.
        for trees in [&[][..], &["stripped"]] {
            let library = unpack(&bytes, folder.sources(trees));
            assert_eq!(
                ask(&library, &folder.identity("stripped"), &offsets(&folder)),
                expected
            );
            assert_eq!(library.warnings(), []);
            assert!(library.pack() == bytes);
        }
    }
}

#[test]
fn better_files_improve_a_pack() {
    for (flags, better) in [("", "debug"), ("-Wl,--build-id=none", "full")] {
        let folder = Folder::with_library("aarch64", flags);
        folder.sh(&format!(
            "cp stripped tree/libplain.so; install -D {better} better/libplain.so"
        ));
        let (labels, identity) = (folder.labels("full"), folder.identity("stripped"));
        let (bytes, _) = pack(&folder, &["tree"]);
        let object = |trees| {
            unpack(&bytes, folder.sources(trees))
                .object(&identity)
                .unwrap()
        };
        assert_eq!(name(&object(&[]), labels["hidden"]), None);
        let improved = object(&["better"]);
        assert_eq!(name(&improved, labels["hidden"]).unwrap(), "hidden");
        assert_eq!(name(&improved, labels["puts@plt"]).unwrap(), "puts@plt");
        assert_inlined(&improved, labels["host"]);
        assert!(improved.fde(labels["host"].address).is_some());
    }
}

#[test]
fn a_vmlinux_is_lined_up_with_the_kernel_that_ran() {
    const SLIDE: u64 = 0xffff_a000_1220_0000;
    let folder = Folder::with_library("aarch64", "-Dexported=schedule");
    let (labels, identity) = (folder.labels("full"), folder.identity("full"));
    let [anchor, host] = ["schedule", "host"].map(|name| labels[name].address.0 + SLIDE);
    let check = |library: &Library| {
        let (vmlinux, address) = library.kernel(&identity, anchor, host).unwrap();
        assert_eq!(address, labels["host"].address);
        assert_inlined(&vmlinux, labels["host"]);
    };
    let library = Library::for_packing(folder.sources(&["full"]));
    check(&library);
    check(&unpack(&library.pack(), Sources::default()));
}

#[test]
fn packs_of_two_builds_are_kept_apart() {
    for has_build_id in [true, false] {
        let flags = if has_build_id {
            ""
        } else {
            "-Wl,--build-id=none"
        };
        let builds = [3, 4].map(|variant| {
            let folder = Folder::with_library("x86_64", &format!("{flags} -DVARIANT={variant}"));
            folder.sh("cp stripped tree/libplain.so");
            (pack(&folder, &["tree"]), folder)
        });
        let both = [&builds[0].0.0[..], &builds[1].0.0].concat();
        let library = unpack(&both, Sources::default());
        for ((_, expected), folder) in &builds {
            let identity = folder.identity("stripped");
            match has_build_id {
                true => assert_eq!(ask(&library, &identity, &offsets(folder)), *expected),
                false => assert!(matches!(
                    library.object(&identity),
                    Err(Missing::Ambiguous { .. })
                )),
            }
        }
    }
}

#[test]
fn a_lost_packet_costs_answers_but_changes_none() {
    let folder = Folder::with_library("x86_64", &format!("-Dhidden={}", "long".repeat(900)));
    let (identity, offsets) = (folder.identity("stripped"), offsets(&folder));
    let (bytes, expected) = pack(&folder, &["full"]);
    let packets: Vec<_> = Scanner::new(&bytes).map(|it| it.unwrap().bytes).collect();
    assert!(packets.len() > 3);
    for lost in 0..packets.len() {
        let mut rest = packets.clone();
        rest.remove(lost);
        rest.reverse();
        let library = unpack(&rest.concat(), Sources::default());
        for (answer, expected) in ask(&library, &identity, &offsets).iter().zip(&expected) {
            assert!(answer.is_none() || answer == expected, "{answer:?}");
        }
        assert_eq!(library.warnings(), [Warning::IncompletePack]);
    }
}

#[test]
fn mutated_records_never_panic() {
    let folder = Folder::with_library("aarch64", "");
    let (identity, offsets) = (folder.identity("stripped"), offsets(&folder));
    let (bytes, expected) = pack(&folder, &["full"]);
    let mut changed = 0;
    for seed in 0..500 {
        let library = Library::for_packing(Sources::default());
        for packet in Scanner::new(&bytes) {
            let mut bytes = packet.unwrap().bytes.to_vec();
            mutate(
                &mut bytes[HEADER_SIZE..],
                &mut fastrand::Rng::with_seed(seed),
            );
            packet::seal(&mut bytes, 0);
            library.absorb(&Packet::parse(&bytes).unwrap());
        }
        changed += usize::from(ask(&library, &identity, &offsets) != expected);
        library.pack();
    }
    assert!(changed > 250, "{changed}");
}
