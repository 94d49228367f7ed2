// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the catalog serves and what it refuses, given descriptions of this machine's files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::{ffi::OsStrExt, fs::symlink};
use std::path::Path;
use std::process::{self, Command, Stdio};

use rprof_board::catalog::{Catalog, Refusal};
use rprof_wire::bytes::Writer;
use rprof_wire::description::{self, Description, Mapping, Thread, file};
use rprof_wire::packet::{self, HEADER_SIZE, Header, MAX_SIZE, stream};
use rustix::fs::{CWD, Mode, mkfifoat};

const PROGRAM: &[u8] = b"\x7fELF, then its build ID";

fn catalog(descriptions: &[Description<'_>]) -> Catalog {
    let mut bytes = [0; MAX_SIZE];
    let header = Header {
        stream: stream::DESCRIPTIONS,
        ..Header::default()
    };
    header.open(&mut bytes);
    let mut out = Writer::at(&mut bytes, HEADER_SIZE);
    descriptions
        .iter()
        .for_each(|description| description.write(&mut out));
    let length = out.position();
    packet::set_length(&mut bytes, length);
    packet::seal(&mut bytes, 0);
    let mut catalog = Catalog::default();
    catalog.note(&bytes[..length]);
    catalog
}

fn with_file(path: &Path, build_id: &[u8]) -> Catalog {
    let (size, path) = (PROGRAM.len() as u64, path.as_os_str().as_bytes());
    catalog(&[Description::File(description::File {
        id: 20,
        size,
        build_id,
        path,
    })])
}

fn contents(mut file: File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn only_the_file_that_was_described_is_served() {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] =
        ["program", "other"].map(|name| folder.path().canonicalize().unwrap().join(name));
    fs::write(&other, PROGRAM).unwrap();
    fs::write(&path, PROGRAM).unwrap();
    let catalog = with_file(&path, b"build ID");
    assert_eq!(contents(catalog.open_file(20).unwrap()), PROGRAM);
    assert!(matches!(catalog.open_file(21), Err(Refusal::NotCode)));

    let impostors: [&dyn Fn() -> io::Result<()>; 5] = [
        &|| symlink(&other, &path),
        &|| Ok(mkfifoat(CWD, &path, Mode::RWXU)?),
        &|| fs::write(&path, [PROGRAM, b"!"].concat()),
        &|| fs::write(&path, PROGRAM.to_ascii_uppercase()),
        &|| fs::write(&path, PROGRAM.to_ascii_lowercase()),
    ];
    for replace in impostors {
        fs::remove_file(&path).unwrap();
        replace().unwrap();
        assert!(matches!(catalog.open_file(20), Err(Refusal::Gone)));
        assert!(matches!(
            with_file(&path, b"build ID").open_file(20),
            Err(Refusal::Gone)
        ));
    }
}

#[test]
fn data_is_not_served_for_code_without_a_build_id() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, vec![b'x'; PROGRAM.len()]).unwrap();
    let outcome = with_file(&file.path().canonicalize().unwrap(), b"").open_file(20);
    assert!(matches!(outcome, Err(Refusal::Gone)));
}

#[test]
fn a_jit_map_outlives_its_process_and_must_be_a_plain_file() {
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let pid = child.id();
    let thread = |pid, space| {
        Description::Thread(Thread {
            pid,
            inner_pid: pid,
            process_start: 9,
            space,
            ..Thread::default()
        })
    };
    let generated = Mapping {
        space: 1,
        file: file::ANONYMOUS,
        ..Mapping::default()
    };
    let catalog = catalog(&[
        Description::Mapping(generated),
        thread(pid, 1),
        thread(process::id(), 2),
    ]);
    child.wait().unwrap();

    let open = || catalog.open_jit_map(pid, 9);
    assert!(open().unwrap().is_none());
    let map = tempfile::TempPath::try_from_path(format!("/tmp/perf-{pid}.map")).unwrap();
    fs::write(&map, "1000 10 hot\n").unwrap();
    assert_eq!(contents(open().unwrap().unwrap()), b"1000 10 hot\n");
    assert!(matches!(catalog.open_jit_map(pid, 8), Err(Refusal::NotJit)));
    assert!(matches!(
        catalog.open_jit_map(process::id(), 9),
        Err(Refusal::NotJit)
    ));

    let other = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let impostors: [&dyn Fn() -> io::Result<()>; 3] = [
        &|| symlink(&other, &map),
        &|| fs::hard_link(&other, &map),
        &|| Ok(mkfifoat(CWD, &*map, Mode::RWXU)?),
    ];
    for replace in impostors {
        fs::remove_file(&map).unwrap();
        replace().unwrap();
        assert!(matches!(open(), Err(Refusal::NotRegular)));
    }
}
