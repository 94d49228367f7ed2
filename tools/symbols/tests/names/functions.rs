// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which function an address is in, however the file was compiled, linked and stripped.

use rprof_symbols::{Detail, LinkAddress, demangle};

use crate::fixture::{ARCHES, Folder, assert_inlined, name};

const LAYOUTS: [&str; 9] = [
    "$CC -pie -fPIE -Wl,-z,max-page-size=4096",
    "$CC -no-pie -gdwarf-4 -Wl,-z,max-page-size=65536,-z,separate-code",
    "$CC -shared -fPIC -flto -fvisibility=protected -Wl,-Ttext-segment=0x7340000",
    "$CC -shared -fPIC -Wl,-z,max-page-size=65536,-z,noseparate-code",
    "$CC -static",
    "$CLANG -pie -fPIE -Wl,-z,max-page-size=4096",
    "$CLANG -no-pie -gdwarf-4 -Wl,-z,max-page-size=65536",
    "$CLANG -shared -fPIC -Wl,--image-base=0x7340000,-z,separate-code",
    "$CLANG -static",
];

#[test]
fn every_layout_gives_the_same_names() {
    for (arch, layout) in ARCHES
        .into_iter()
        .flat_map(|arch| LAYOUTS.map(|it| (arch, it)))
    {
        println!("{arch}: {layout}");
        let folder = Folder::new(arch);
        folder.sh(&format!(
            "{layout} $SOURCES/plain.c -o full
            ${{T}}objcopy --only-keep-debug full debug"
        ));
        let labels = folder.labels("full");
        for known in ["full", "debug"] {
            let object = folder.object("full", &[known]);
            for function in ["exported", "hidden", "main"] {
                assert_eq!(name(&object, labels[function]).unwrap(), function);
            }
            assert_inlined(&object, labels["host"]);
        }
        let object = folder.object("full", &["full"]);
        let entry = object.fde(labels["hidden"].address).unwrap();
        assert_eq!(entry.entry().initial_address(), labels["hidden"].address.0);
    }
}

#[test]
fn a_hidden_function_is_not_the_export_before_it() {
    // The second has no section headers, as after `sstrip`.
    for (arch, flags) in [("aarch64", ""), ("x86_64", "--strip-section-headers")] {
        let folder = Folder::with_library(arch, "");
        folder.sh(&format!("${{T}}strip {flags} full -o stripped"));
        let (labels, object) = (
            folder.labels("full"),
            folder.object("stripped", &["stripped"]),
        );
        let hidden = labels["hidden"].address;
        assert!(labels["exported"].address < hidden);
        assert_eq!(name(&object, labels["exported"]).unwrap(), "exported");
        for step in [0, 4, 12] {
            let function = object.function(LinkAddress(hidden.0 + step)).unwrap();
            assert_eq!((function.start, function.name), (hidden, None));
        }
    }
}

#[test]
fn code_with_no_symbol_and_no_table_is_in_no_function() {
    let folder = Folder::with_library("x86_64", "-fno-asynchronous-unwind-tables");
    let hidden = folder.labels("full")["hidden"].address;
    assert_eq!(
        folder.object("stripped", &["stripped"]).function(hidden),
        None
    );
}

#[test]
fn assembly_with_no_size_is_named_only_as_far_as_is_certain() {
    for arch in ARCHES {
        let folder = Folder::new(arch);
        folder.sh(
            "printf '%s\\n' '.globl typed, untyped' '.type typed, %function' typed: '.fill 16' \\
                loop: '.fill 16' untyped: '.fill 16' '.section .note.GNU-stack' >bare.s
            $CC -c bare.s -g0; $CC -shared -fPIC bare.o $SOURCES/plain.c -o full
            ${T}strip full -o stripped",
        );
        let labels = folder.labels("full");
        let names = |file| {
            let object = folder.object(file, &[file]);
            ["loop", "untyped", "host"]
                .map(|label| name(&object, labels[label]).unwrap_or_default())
        };
        assert_eq!(names("full"), ["typed", "untyped", "host"]);
        // Among exports alone, a hidden function may start anywhere.
        assert_eq!(names("stripped"), ["", "", "host"]);
    }
}

#[test]
fn the_public_alias_is_chosen() {
    let folder = Folder::with_library("aarch64", "");
    let label = folder.labels("full")["__internal_name"];
    for file in ["full", "stripped"] {
        assert_eq!(
            name(&folder.object(file, &[file]), label).unwrap(),
            "public_name"
        );
    }
}

#[test]
fn stubs_are_named_after_their_targets() {
    for (arch, command) in [
        ("x86_64", "$CC"),
        ("x86_64", "$CC -fcf-protection -Wl,-z,ibtplt,-z,now"),
        ("x86_64", "$CLANG"),
        ("aarch64", "$CC"),
        ("aarch64", "$CC -no-pie -Wl,-z,force-bti,-z,pac-plt"),
        ("aarch64", "$CLANG"),
    ] {
        let folder = Folder::new(arch);
        folder.sh(&format!("{command} -s $SOURCES/plain.c -o stripped"));
        let (labels, object) = (
            folder.labels("stripped"),
            folder.object("stripped", &["stripped"]),
        );
        assert!(labels.contains_key("puts@plt"), "{arch}: {command}");
        for (stub, &label) in labels.iter().filter(|(name, _)| name.ends_with("@plt")) {
            assert_eq!(
                name(&object, label).as_ref(),
                Some(stub),
                "{arch}: {command}"
            );
            let later = object.function(LinkAddress(label.address.0 + 4)).unwrap();
            assert_eq!(later.start, label.address);
        }
    }
}

#[test]
fn a_static_programs_stubs_are_named_after_what_they_resolve() {
    for arch in ARCHES {
        let folder = Folder::new(arch);
        let call = folder.sh("$CC -static $SOURCES/plain.c -o full
            ${T}objdump --disassemble=main full | grep -E '(call|bl)[[:space:]]' | tail -1");
        let target = call.split_whitespace().rev().nth(1).unwrap();
        let target = LinkAddress(u64::from_str_radix(target, 16).unwrap());
        let function = folder.object("full", &["full"]).function(target).unwrap();
        assert_eq!(function.name.as_deref(), Some("strlen@plt"), "{arch}");
    }
}

#[test]
fn mapping_symbols_are_never_shown() {
    let folder = Folder::with_library("aarch64", "");
    let marks = folder.sh(r"${T}nm --special-syms full | grep ' [$][xd]' | cut -c1-16");
    assert!(marks.lines().count() > 4);
    let object = folder.object("full", &["full"]);
    for mark in marks.lines() {
        let function = object.function(LinkAddress(u64::from_str_radix(mark, 16).unwrap()));
        assert!(
            !function
                .and_then(|it| it.name)
                .is_some_and(|name| name.starts_with('$'))
        );
    }
}

#[test]
fn a_discarded_function_lends_no_frames_or_lines() {
    for (arch, version) in [("aarch64", 4), ("x86_64", 5)] {
        let folder = Folder::new(arch);
        folder.sh(&format!(
            "$CC -gdwarf-{version} -ffunction-sections -Wl,--gc-sections $SOURCES/discarded.c -o full"
        ));
        let (labels, object) = (folder.labels("full"), folder.object("full", &["full"]));
        assert!(!labels.contains_key("discarded"));
        assert_inlined(&object, labels["host"]);
        let start = object.frames(labels["_start"].address, Detail::Lines);
        assert!(
            matches!(&start[..], [frame] if frame.file.is_none()),
            "{start:?}"
        );
    }
}

#[test]
fn methods_are_demangled_whether_or_not_they_are_inlined() {
    let folder = Folder::new("x86_64");
    folder.sh("$CC -shared -fPIC -fvisibility-inlines-hidden $SOURCES/classes.cc -o full");
    let total = folder.labels("full")["_ZN4shop4CartIiE5totalEi"].address;
    let frames = folder
        .object("full", &["full"])
        .frames(total, Detail::Names);
    let names: Vec<_> = frames
        .iter()
        .map(|frame| frame.name.as_deref().unwrap())
        .collect();
    assert_eq!(names, ["shop::Cart<int>::weigh", "shop::Cart<int>::total"]);
}

#[test]
fn names_are_demangled_or_left_alone() {
    for (mangled, plain) in [
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        (
            "_ZN4core3fmt5write17h0123456789abcdefE.llvm.123",
            "core::fmt::write",
        ),
        ("_RNvNtCs1234_6kernel4sync4lock", "kernel::sync::lock"),
        ("_Z3maxIiET_S0_S0_", "max<int>"),
        ("_ZN4shop3payEi.cold", "shop::pay"),
        (
            "_ZSt4swapIcENSt9enable_ifIXsrSt6__and_IJSt6__not_ISt15__is_tuple_likeIT_EESt21is_move_\
             constructibleIS4_ESt18is_move_assignableIS4_EEE5valueEvE4typeERS4_SE_",
            "std::swap<char>",
        ),
        ("_Zebra", "_Zebra"),
        ("i", "i"),
        ("Run", "Run"),
    ] {
        assert_eq!(demangle(mangled.as_bytes()), plain);
    }
}
