// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof pack` makes a recording that reads the same anywhere, hostile names and all.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use rprof_tests::{Board, checkout, on_both_arches, run};
use serde_json::Value;

use crate::{copy_step, rows};

on_both_arches!(
    packed_full_stacks_read_the_same,
    packed_fp_stacks_read_the_same,
    packing_again_adds_symbols,
    packing_loses_no_data,
    hostile_names_stay_text,
);

const HOSTILE: &[u8] = b"a;b c</script>\n\x1b[2J\xff";

const VIEWS: [&[&str]; 4] = [
    &["report"],
    &["report", "--json", "--by", "line"],
    &["export", "--format", "folded"],
    &["export", "--format", "svg"],
];

pub(crate) const STEPS: &[(&str, &str)] = &[
    (
        "hostile-names",
        "cp /share/hostile/* /tmp; record hostile.rprof /tmp/x* 60",
    ),
    (
        "full",
        r#"record run.rprof sh -ec 'shapes_tables; shapes_debug; shapes_bare; shapes_static
            sqlite3 :memory: "with recursive n(i) as (select 1 union all select i + 1 from n limit 50000)
                select count(distinct hex(i)) from n"'"#,
    ),
    (
        "fp",
        "rprofd record -o run.rprof --stacks fp -- sh -ec 'shapes_fp; shapes_bare'",
    ),
];

/// An `objcopy` command whose input is one of the guest's programs.
fn make_objcopy_command(arch: &str, program: &str) -> Command {
    let mut command = Command::new(format!(
        "{}-linux-gnu-objcopy",
        arch.replace("arm64", "aarch64")
    ));
    command.arg(checkout("build").join(arch).join("programs").join(program));
    command
}

/// Writes a program with control characters in its name and in a symbol to the directory `hostile`.
pub(crate) fn write_hostile_program(board: &Board, arch: &str) {
    fs::create_dir(board.path("hostile")).unwrap();
    run(make_objcopy_command(arch, "twin_a")
        .arg(
            board
                .path("hostile")
                .join(OsStr::from_bytes(b"x;\n\x1b\xff <b>")),
        )
        .args(["-g", "--redefine-sym"])
        .arg(OsStr::from_bytes(&[b"spin_a=", HOSTILE].concat())));
}

fn packed_full_stacks_read_the_same(arch: &'static str) {
    check_packing_changes_no_view(&copy_step(arch, "full"), "run.rprof");
}

fn packed_fp_stacks_read_the_same(arch: &'static str) {
    check_packing_changes_no_view(&copy_step(arch, "fp"), "run.rprof");
}

fn view(command: &mut Command, recording: &str) -> String {
    run(command.arg(recording))
}

fn check_packing_changes_no_view(board: &Board, recording: &str) {
    run(&mut board.rprof_with_symbols(&["pack", recording, "-o", "packed.rprof"]));
    for arguments in VIEWS {
        let expected = view(&mut board.rprof_with_symbols(arguments), recording);
        assert!(
            view(&mut board.rprof(arguments), "packed.rprof") == expected,
            "{recording}: {arguments:?}"
        );
    }
    assert!(view(&mut board.rprof(VIEWS[2]), "packed.rprof").contains(";main;mid;leaf "));
    // Packing again, with nothing at hand, keeps every byte.
    let packed = fs::read(board.path("packed.rprof")).unwrap();
    run(&mut board.rprof(&["pack", "packed.rprof"]));
    assert!(fs::read(board.path("packed.rprof")).unwrap() == packed);
}

fn packing_again_adds_symbols(arch: &'static str) {
    let board = &copy_step(arch, "full");
    fs::create_dir(board.path("stripped")).unwrap();
    run(make_objcopy_command(arch, "shapes_tables")
        .arg(board.path("stripped/shapes"))
        .arg("-S"));
    let output = board
        .rprof(&[
            "pack",
            "run.rprof",
            "--symbols",
            "stripped",
            "-o",
            "poor.rprof",
        ])
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && said.contains("no symbols for") && said.contains("shapes_debug"),
        "{said}"
    );
    let folded = ["export", "--format", "folded", "--process", "shapes_tables"];
    let poor = view(&mut board.rprof(&folded), "poor.rprof");
    // Whole frames are compared, because kernel functions such as `split_huge_leaf` keep their names.
    let has_leaf = poor.split([';', ' ']).any(|frame| frame == "leaf");
    assert!(poor.contains("shapes_tables+0x") && !has_leaf, "{poor}");

    let best = view(&mut board.rprof_with_symbols(&folded), "run.rprof");
    assert_eq!(
        view(&mut board.rprof_with_symbols(&folded), "poor.rprof"),
        best
    );
    run(&mut board.rprof_with_symbols(&["pack", "poor.rprof"]));
    assert_eq!(view(&mut board.rprof(&folded), "poor.rprof"), best);
}

fn packing_loses_no_data(arch: &'static str) {
    let board = &copy_step(arch, "full");
    let whole = fs::read(board.path("run.rprof")).unwrap();
    let cut = &whole[..whole.len() - 5];
    fs::write(board.path("cut.rprof"), cut).unwrap();
    let mut pack = board.rprof_with_symbols(&["pack", "-"]);
    let packed = pack
        .stdin(File::open(board.path("cut.rprof")).unwrap())
        .output()
        .unwrap()
        .stdout;
    assert!(packed.len() > cut.len() && packed.ends_with(cut));

    fs::write(board.path("notes.txt"), "no recording").unwrap();
    for arguments in [
        &["pack", "notes.txt", "-o", "run.rprof"][..],
        &["pack", "run.rprof", "--symbols", "absent"],
        &["pack", "run.rprof", "-o", "/dev/full"],
    ] {
        let output = board.rprof(arguments).output().unwrap();
        assert!(!output.status.success(), "{arguments:?}");
        assert!(fs::read(board.path("run.rprof")).unwrap() == whole);
    }
}

fn hostile_names_stay_text(arch: &'static str) {
    let board = &copy_step(arch, "hostile-names");
    write_hostile_program(board, arch);
    let plain = view(
        board.rprof_with_symbols(VIEWS[2]).arg("--no-inline"),
        "hostile.rprof",
    );
    let mut pack = board.rprof(&["pack", "hostile.rprof", "--symbols", "hostile"]);
    run(pack
        .arg("--symbols")
        .arg(checkout("build").join(arch).join("rootfs")));
    for arguments in VIEWS {
        let text = view(&mut board.rprof(arguments), "hostile.rprof");
        assert!(text.contains("b c") && !text.contains('\x1b'), "{text}");
    }
    assert!(!view(&mut board.rprof(VIEWS[3]), "hostile.rprof").contains("c</script>"));

    let shape = |folded: &str| {
        let line = |line: &str| {
            (
                line.split(';').count(),
                line.rsplit(' ').next().unwrap().to_owned(),
            )
        };
        let mut lines: Vec<_> = folded.lines().map(line).collect();
        lines.sort();
        lines
    };
    assert_eq!(
        shape(&view(
            board.rprof(VIEWS[2]).arg("--no-inline"),
            "hostile.rprof"
        )),
        shape(&plain)
    );
    let report: Value =
        serde_json::from_str(&view(&mut board.rprof(VIEWS[1]), "hostile.rprof")).unwrap();
    let name = "a;b c</script>\\n\\u{1b}[2J\u{fffd}";
    assert!(
        rows(&report, "functions").any(|row| row["name"] == name),
        "{report}"
    );
}
