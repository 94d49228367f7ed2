// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names for code that a process compiled itself.

use rprof_symbols::{Library, Process, Sources, Warning};

use crate::fixture::Folder;

const CONTAINED: Process = Process {
    session: 1,
    pid: 700,
    inner_pid: 7,
    start: 5,
};

fn name(library: &Library, process: &Process, address: u64) -> Option<String> {
    Some(library.jit_function(process, address)?.name.to_string())
}

#[test]
fn maps_are_read_as_compilers_write_them() {
    let library = Library::new(Sources::default());
    let map = b"1000 100 freed\r\n\n0x2000  0X1F py::f:/a b.py \r\nnonsense\n1080 100 reused\n\
        ffffffffffffffff ff edge\n3000 0 empty\n4000 1";
    library.add_jit_map(&CONTAINED, map);
    for (address, expected) in [
        (0x1000, None),
        (0x1080, Some("reused")),
        (0x201e, Some("py::f:/a b.py")),
        (0x201f, None),
        (0x3000, None),
        (0x4000, None),
    ] {
        assert_eq!(name(&library, &CONTAINED, address).as_deref(), expected);
    }
    let next_with_that_pid = Process {
        start: 6,
        ..CONTAINED
    };
    assert_eq!(name(&library, &next_with_that_pid, 0x1080), None);
}

#[test]
fn maps_in_trees_are_used_unless_they_disagree() {
    let folder = Folder::new("x86_64");
    folder.sh("mkdir -p one/tmp two/tmp
        echo 1000 10 first >one/tmp/perf-7.map; echo 1000 10 second >two/tmp/perf-7.map");
    for tree in ["one", "one/tmp", "one/tmp/perf-7.map"] {
        assert_eq!(
            name(&folder.library(&[tree]), &CONTAINED, 0x1000).unwrap(),
            "first"
        );
    }
    let library = folder.library(&["one", "two"]);
    assert_eq!(name(&library, &CONTAINED, 0x1000), None);
    assert_eq!(library.warnings(), [Warning::AmbiguousJit(700)]);
}
