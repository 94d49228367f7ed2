// SPDX-License-Identifier: MIT OR Apache-2.0

//! Builds files in a folder of their own, and asks binutils what is in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rprof_symbols::{Detail, FileOffset, Identity, Library, LinkAddress, Object, Sources};
use tempfile::TempDir;

pub(crate) const ARCHES: [&str; 2] = ["aarch64", "x86_64"];

pub(crate) struct Folder {
    folder: TempDir,
    arch: &'static str,
}

/// Where `objdump` says that a function is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    pub(crate) address: LinkAddress,
    pub(crate) offset: FileOffset,
}

impl Folder {
    pub(crate) fn new(arch: &'static str) -> Self {
        let folder = TempDir::new().unwrap();
        Self { folder, arch }
    }

    /// A folder with `full`, the `stripped` copy of it that the board runs, and its `debug` file.
    pub(crate) fn with_library(arch: &'static str, flags: &str) -> Self {
        let folder = Self::new(arch);
        folder.sh(&format!(
            "$CC -shared -fPIC {flags} $SOURCES/plain.c -o full
            ${{T}}strip full -o stripped
            ${{T}}objcopy --only-keep-debug full debug
            mkdir tree"
        ));
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Runs commands with the architecture's compilers in `$CC` and `$CLANG`, and its prefix in `$T`.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        let target = format!("{}-linux-gnu", self.arch);
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(self.folder.path())
            .env("T", format!("{target}-"))
            .env("CC", format!("{target}-gcc -O2 -g -fno-toplevel-reorder"))
            .env(
                "CLANG",
                format!("clang --target={target} -O2 -g -fuse-ld=lld -Wl,--build-id"),
            )
            .env(
                "SOURCES",
                Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs"),
            )
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}\n{errors}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    pub(crate) fn build_id(&self, file: &str) -> String {
        let script = format!("${{T}}readelf -n {file} | sed -n 's/.*Build ID: //p'");
        self.sh(&script).trim().into()
    }

    /// What a board would say of a file that it ran as `/usr/lib/libplain.so`.
    pub(crate) fn identity(&self, file: &str) -> Identity {
        let digits = self.build_id(file);
        let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
        Identity {
            build_id: (0..digits.len()).step_by(2).map(byte).collect(),
            size: self.path(file).metadata().unwrap().len(),
            path: b"/usr/lib/libplain.so".into(),
        }
    }

    pub(crate) fn labels(&self, file: &str) -> BTreeMap<String, Label> {
        let listing = self.sh(&format!("${{T}}objdump -dF {file} | grep '):$'"));
        let parse = |line: &str| {
            let (address, rest) = line.split_once(" <")?;
            let (name, offset) = rest.strip_suffix("):")?.split_once("> (File Offset: 0x")?;
            let label = Label {
                address: LinkAddress(u64::from_str_radix(address, 16).ok()?),
                offset: FileOffset(u64::from_str_radix(offset, 16).ok()?),
            };
            Some((name.into(), label))
        };
        listing.lines().filter_map(parse).collect()
    }

    pub(crate) fn sources(&self, trees: &[&str]) -> Sources {
        Sources {
            trees: trees.iter().map(|tree| self.path(tree)).collect(),
            ..Sources::default()
        }
    }

    pub(crate) fn library(&self, trees: &[&str]) -> Library {
        Library::new(self.sources(trees))
    }

    /// What `trees` tell of the file that `ran`, which must be found with no warning.
    #[track_caller]
    pub(crate) fn object(&self, ran: &str, trees: &[&str]) -> Arc<Object> {
        let library = self.library(trees);
        let object = library.object(&self.identity(ran)).unwrap();
        assert_eq!(library.warnings(), []);
        object
    }
}

/// The name of the function at a label's offset, which must lead to the label's address.
#[track_caller]
pub(crate) fn name(object: &Object, label: Label) -> Option<String> {
    assert_eq!(object.link_address(label.offset), Some(label.address));
    Some(object.function(label.address)?.name?.to_string())
}

/// Checks that `host` in `plain.c` starts with the frames that its comments mark.
#[track_caller]
pub(crate) fn assert_inlined(object: &Object, host: Label) {
    let source = include_str!("../programs/plain.c");
    let expected = ["inner", "outer", "host"].map(|name| {
        let line = source
            .lines()
            .position(|line| line.contains(&format!("/* in {name} */")));
        format!("{name} plain.c:{}", line.unwrap() + 1)
    });
    let show = |frame: rprof_symbols::Frame| {
        let (name, file) = (frame.name.unwrap(), frame.file.unwrap_or_default());
        let file = file.rsplit('/').next().unwrap();
        format!("{name} {file}:{}", frame.line.unwrap_or(0))
    };
    let frames = object.frames(host.address, Detail::Lines);
    assert_eq!(frames.into_iter().map(show).collect::<Vec<_>>(), expected);
}
