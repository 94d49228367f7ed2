// SPDX-License-Identifier: MIT OR Apache-2.0

//! The file of boards, as people type it.

use std::fs;

use rprof_tests::background::Background;
use rprof_tests::fleet::{Fleet, pyroscope::Pyroscope};
use rprof_tests::output::assert_refused;
use rprof_tests::wait::wait_until;

use crate::{assert_says, collect, files, fleet, stop};

#[test]
fn an_untidy_file_means_what_a_tidy_one_does() {
    let ((folder, fleet), server) = (fleet(3), Pyroscope::start());
    let other = Fleet::start(2, &folder.path("other key"));
    let [one, two, three] = [0, 1, 2].map(|index| fleet.boards[index].address);
    let [four, stranger] = [0, 1].map(|index| other.boards[index].address);
    let port = three.port();
    let typed = format!(
        "\u{feff}# Ann's lab\r\n\r\n \t\r\n  {one}\u{a0}Name = gate \t Site= \"Hall 2\" # it's new\r\n\
         {two} rev =C#2 service_name=pump\r# old\r\
         LOCALHOST:{port}  \n\
         {stranger} name=stranger\n\
         {four} key_file='other key' name=four"
    );
    fs::write(folder.path("boards"), typed).unwrap();
    let collector = Background::spawn(&mut collect(&folder, &format!("--push {}", server.url)));

    let series = || {
        let state = server.state();
        let labels = state.profiles.keys().map(|(labels, _)| {
            let pairs = labels.iter().skip(1).map(|it| format!("{}={}", it.0, it.1));
            Vec::from_iter(pairs).join(",")
        });
        let mut labels: Vec<_> = labels.collect();
        labels.dedup();
        labels
    };
    wait_until("four boards", || series().len() == 4);
    let expected = [
        format!("board={two},rev=C#2,service_name=pump"),
        "board=four,service_name=rprof".into(),
        "board=gate,service_name=rprof,site=Hall 2".into(),
        format!("board=localhost:{port},service_name=rprof"),
    ];
    assert_eq!(series(), expected);
    let (succeeded, log) = stop(collector);
    assert!(!succeeded);
    assert_says(&log, "stranger: wrong key");
    assert_says(&log, "nothing came from stranger");
}

#[test]
fn utf16_and_latin1_comments_are_accepted() {
    let (directory, fleet) = fleet(1);
    let line = format!("{} name=\"Köln, a=b,\"\r\n", fleet.boards[0].address);
    let utf16 = Vec::from_iter(
        format!("\u{feff}{line}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    for contents in [utf16, [b"# K\xf6ln\n", line.as_bytes()].concat()] {
        fs::write(directory.path("boards"), contents).unwrap();
        let collector = Background::spawn(&mut collect(&directory, "--dir out"));
        wait_until("a recording", || {
            !files(&directory, "out/Köln, a=b,").is_empty()
        });
        stop(collector);
        fs::remove_dir_all(directory.path("out")).unwrap();
    }
}

#[test]
fn a_bad_line_is_named() {
    let (folder, fleet) = fleet(2);
    let [first, second] = [0, 1].map(|index| fleet.boards[index].address);
    let labels = Vec::from_iter((0..28).map(|index| format!("l{index}=x"))).join(" ");
    for (line, cause) in [
        ("127.0.0.300".into(), "is not an address"),
        ("localhost:65536".into(), "is not an address"),
        ("127.0.0.1:0".into(), "\"0\" is not a port"),
        ("fe80::1".into(), "as in fe80::1%eth0"),
        (format!("{second} name=a, site=b"), "a comma or semicolon"),
        (format!("{second} name=a;site=b"), "a comma or semicolon"),
        (format!("{second} site=“Hall”"), "typographic quotation"),
        (format!("{second},"), "is not an address"),
        (format!("name=x {second}"), "is not an address"),
        (format!("{second} gate"), "each word is NAME=VALUE"),
        (format!("{second} site=\"Hall 2"), "a quotation mark"),
        (format!("{second} site= rev=2"), "site has no value"),
        (format!("{second} a=1 A=2"), "a is given twice"),
        (format!("{second} __name__=x"), "\"__name__\" cannot name"),
        (format!("{second} a=\x1b[2J"), "control character"),
        (format!("{second} name=../up"), "no slash"),
        (format!("{second} key=0123"), "key-file=FILE"),
        (format!("{second} key-file=absent"), "cannot read the key"),
        (format!("{second} {labels}"), "29 labels at most"),
        (format!("{second} name=Gate"), "line 2 has the name"),
        (format!("{first} name=other"), "line 2 has the address"),
    ] {
        let typed = format!("# lab\r\n{first} name=gate\r\n\r\n{line}\r\n");
        fs::write(folder.path("boards"), typed).unwrap();
        let output = collect(&folder, "--dir out -d 0.1").output().unwrap();
        assert_refused(&output, "boards, line 4: ");
        assert_refused(&output, cause);
    }
    for (contents, cause) in [
        (&b"# none\n"[..], "has no boards"),
        (
            b"# lab\n127.0.0.1 site=K\xf6ln",
            "line 2: the text is not UTF-8",
        ),
    ] {
        fs::write(folder.path("boards"), contents).unwrap();
        assert_refused(&collect(&folder, "--dir out").output().unwrap(), cause);
    }
    assert!(!folder.path("out").exists());
}
