// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which files are used, wherever they lie, and which never are.

use rprof_symbols::{Identity, Library, Missing, Sources, Warning};

use crate::fixture::{Folder, assert_inlined, name};

#[test]
fn a_debug_file_is_found_anywhere_in_a_tree() {
    let folder = Folder::with_library("aarch64", "");
    let (labels, id) = (folder.labels("full"), folder.build_id("full"));
    for place in [
        "usr/lib/.debug/libplain.so",
        &format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]),
        "tmp/work/plain/1.0-r0/build/under another name",
    ] {
        folder.sh(&format!(
            "rm -r tree; install -D stripped tree/usr/lib/libplain.so; install -D debug 'tree/{place}'"
        ));
        let object = folder.object("stripped", &["tree"]);
        assert_eq!(name(&object, labels["hidden"]).unwrap(), "hidden");
        assert_inlined(&object, labels["host"]);
        assert!(object.fde(labels["host"].address).is_some());
    }
}

#[test]
fn compressed_sections_are_read() {
    let folder = Folder::with_library("x86_64", "");
    let host = folder.labels("full")["host"];
    for method in ["zlib", "zlib-gnu", "zstd"] {
        folder.sh(&format!(
            "${{T}}objcopy --compress-debug-sections={method} debug tree/debug"
        ));
        assert_ne!(folder.read("debug"), folder.read("tree/debug"));
        assert_inlined(&folder.object("stripped", &["stripped", "tree"]), host);
    }
}

#[test]
fn mini_debug_info_is_merged_with_the_exports() {
    let folder = Folder::with_library("x86_64", "");
    folder.sh("${T}objcopy -S -K hidden debug mini; xz mini
        ${T}objcopy --add-section .gnu_debugdata=mini.xz stripped");
    let (labels, object) = (
        folder.labels("full"),
        folder.object("stripped", &["stripped"]),
    );
    for function in ["hidden", "exported", "puts@plt"] {
        assert_eq!(name(&object, labels[function]).unwrap(), function);
    }
}

#[test]
fn a_debug_link_is_followed_only_to_the_right_file() {
    for flags in ["", "-Wl,--build-id=none"] {
        let folder = Folder::with_library("aarch64", flags);
        folder.sh(
            "cp debug plain.dbg; ${T}objcopy --add-gnu-debuglink=plain.dbg stripped
            install -D stripped tree/usr/lib/libplain.so",
        );
        let labels = folder.labels("full");
        let names = |object: &_| ["exported", "hidden"].map(|it| name(object, labels[it]));
        let exports = [Some("exported".into()), None];
        assert_eq!(names(&folder.object("stripped", &["tree"])), exports);

        folder.sh(&format!(
            "$CC -shared -fPIC -DVARIANT=4 {flags} $SOURCES/plain.c -o tree/usr/lib/plain.dbg"
        ));
        let library = folder.library(&["tree"]);
        assert_eq!(
            names(&library.object(&folder.identity("stripped")).unwrap()),
            exports
        );
        assert!(matches!(
            library.warnings()[..],
            [Warning::File(Missing::Mismatch { .. })]
        ));

        folder.sh("cp debug tree/usr/lib/plain.dbg");
        assert_inlined(&folder.object("stripped", &["tree"]), labels["host"]);
    }
}

#[test]
fn another_build_is_never_used_and_is_reported() {
    let folder = Folder::with_library("x86_64", "");
    folder.sh("$CC -shared -fPIC -s -DVARIANT=4 $SOURCES/plain.c -o other");
    assert_eq!(
        folder.identity("other").size,
        folder.identity("stripped").size
    );
    for place in ["usr/lib", "elsewhere"] {
        folder.sh(&format!(
            "rm -r tree; install -D other tree/{place}/libplain.so"
        ));
        let library = folder.library(&["tree"]);
        let missing = library.object(&folder.identity("stripped")).err().unwrap();
        for part in [
            "libplain.so",
            "build ID",
            &folder.build_id("other"),
            &folder.build_id("full"),
        ] {
            assert!(missing.to_string().contains(part), "{missing}");
        }
        assert_eq!(library.warnings(), [Warning::File(missing)]);
    }
}

#[test]
fn with_no_build_id_a_file_must_be_the_only_one_that_fits() {
    let folder = Folder::with_library("x86_64", "-Wl,--build-id=none");
    folder.sh(
        "$CC -shared -fPIC -DVARIANT=4 -Wl,--build-id=none $SOURCES/plain.c -o other
        ${T}strip other -o other.stripped
        install -D stripped root/usr/lib/libplain.so; install -D stripped one/libplain.so
        install -D other.stripped two/libplain.so
        install -D other tree/a/libplain.so; install -D full tree/a/b/libplain.so",
    );
    let (labels, identity) = (folder.labels("full"), folder.identity("stripped"));
    let find = |trees: &[&str]| folder.library(trees).object(&identity);
    for trees in [&["one"][..], &["one", "root"], &["two", "root"]] {
        let object = find(trees).unwrap();
        assert_eq!(
            object.code(labels["host"].address, 16),
            find(&["one"]).unwrap().code(labels["host"].address, 16)
        );
        assert_eq!(name(&object, labels["exported"]).unwrap(), "exported");
    }
    assert!(matches!(
        find(&["one", "two"]),
        Err(Missing::Ambiguous { .. })
    ));
    assert!(matches!(
        find(&["tree"]),
        Err(Missing::Mismatch { what: "size", .. })
    ));

    // An unstripped copy is known by its code.
    assert_eq!(
        name(&find(&["root", "tree"]).unwrap(), labels["hidden"]).unwrap(),
        "hidden"
    );
    folder.sh("rm -r tree/a/b");
    assert_eq!(
        name(&find(&["root", "tree"]).unwrap(), labels["hidden"]),
        None
    );
}

#[test]
fn with_no_build_id_a_replacement_of_the_same_size_names_nothing() {
    let [first, second] = [3, 4].map(|variant| {
        Folder::with_library(
            "x86_64",
            &format!("-Wl,--build-id=none -DVARIANT={variant}"),
        )
    });
    let (identity, library) = (first.identity("stripped"), first.library(&[]));
    let stored =
        [&first, &second, &first].map(|it| library.store(&identity, &it.read("stripped")).is_ok());
    assert_eq!(stored, [true, false, true]);
    assert!(matches!(
        library.object(&identity),
        Err(Missing::Ambiguous { .. })
    ));
}

#[test]
fn a_walk_survives_what_root_file_systems_hold() {
    let folder = Folder::with_library("x86_64", "");
    folder.sh(
        "install -D stripped tree/real/lib/libplain.so; install -D debug outside/debug
        cd tree; mkdir usr; ln -s /real/lib usr/lib; mkfifo libplain.so real/lib/pipe
        ln -s loop loop; ln -s .. real/up; ln -s / host; ln -s /dev/zero zero; ln -s /proc proc
        ln -s $PWD/../outside real/escape",
    );
    let hidden = folder.labels("full")["hidden"];
    assert_eq!(name(&folder.object("stripped", &["tree"]), hidden), None);
    folder.sh("ln -s ../outside tree/gathered");
    assert_eq!(
        name(&folder.object("stripped", &["tree"]), hidden).unwrap(),
        "hidden"
    );
}

#[test]
fn this_machines_file_is_used_only_if_its_build_id_proves_it() {
    for (flags, is_used) in [("", true), ("-Wl,--build-id=none", false)] {
        let folder = Folder::with_library("x86_64", flags);
        let identity = Identity {
            path: format!("{} (deleted)", folder.path("full").display()).into(),
            ..folder.identity("full")
        };
        let library = Library::new(Sources {
            this_machine: true,
            ..Sources::default()
        });
        assert_eq!(library.object(&identity).is_ok(), is_used);
    }
}

#[test]
fn the_cache_keeps_only_the_right_file_and_only_by_build_id() {
    let folder = Folder::with_library("x86_64", "");
    folder.sh("$CC -shared -fPIC -DVARIANT=4 $SOURCES/plain.c -o other");
    let library = || {
        Library::new(Sources {
            cache: Some(folder.path("tree/a/cache")),
            ..Sources::default()
        })
    };
    let identity = Identity {
        path: b"../../escaped".into(),
        ..folder.identity("stripped")
    };
    for wrong in [folder.read("other"), b"text".into()] {
        assert!(library().store(&identity, &wrong).is_err());
    }
    assert!(library().lacks(&identity));
    library()
        .store(&identity, &folder.read("stripped"))
        .unwrap();
    assert!(!library().lacks(&identity));
    let exported = folder.labels("full")["exported"];
    assert_eq!(
        name(&library().object(&identity).unwrap(), exported).unwrap(),
        "exported"
    );

    // The next build of a file with no build ID could pass for this one.
    let nameless = Identity {
        build_id: Vec::new(),
        ..identity
    };
    let this_run = library();
    this_run.store(&nameless, &folder.read("stripped")).unwrap();
    assert!(this_run.object(&nameless).is_ok() && library().object(&nameless).is_err());
    let expected = format!("tree/a/cache/{}/executable\n", folder.build_id("full"));
    assert_eq!(folder.sh("find tree -type f"), expected);
}
