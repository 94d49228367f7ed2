// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `rprof` writes for `man` and for shells.

use std::{fs, process::Command};

use rprof_tests::{Board, run};

#[test]
fn both_programs_have_manual_pages_and_completions() {
    let folder = Board::new("arm64");
    run(&mut folder.rprof(&["manual", "man"]));
    for (page, option) in [("rprof-top", "interval"), ("rprofd-serve", "listen")] {
        let page = fs::read_to_string(folder.path(format!("man/{page}.1"))).unwrap();
        assert!(page.contains(option) && page.contains("EXAMPLES\n.nf\nrprof"));
    }
    for (program, typed, expected) in [("rprof", "doc", "doctor"), ("rprofd", "se", "serve")] {
        let script = run(&mut folder.rprof(&["completions", "bash", "--program", program]));
        fs::write(folder.path("script"), script).unwrap();
        let test = format!(
            ". ./script; COMP_WORDS=({program} {typed}) COMP_CWORD=1
             _{program} {program} {typed} {program}; echo ${{COMPREPLY[*]}}"
        );
        let mut bash = Command::new("bash");
        let said = run(bash.args(["-c", &test]).current_dir(folder.path(".")));
        assert_eq!(said.trim(), expected);
    }
}
