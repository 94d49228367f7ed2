// SPDX-License-Identifier: MIT OR Apache-2.0

//! Builds `samples/split.c`, and makes up a recording of it from what binutils say of its code.

use std::fs;
use std::process::Command;

use rprof_tests::synthetic::{bytes, packet};
use rprof_tests::{Board, checkout, run};
use rprof_wire::books::Books;
use rprof_wire::description::{Description, File, Mapping, Settings, Thread};
use rprof_wire::packet::{Header, flag, stream};
use rprof_wire::sample::{Cursor, Head, Mode, Shape, write_books, write_stack};
use rprof_wire::stack::{chain_flag, write_chain};

/// Where the compiler is told that the source is.
pub(crate) const SOURCE: &str = "/build/app/out/../src/split.c";

/// A program in `bin/`, with its source in `app/src/`.
pub(crate) struct Program {
    pub(crate) board: Board,
    arch: &'static str,
    build: u8,
}

impl Program {
    pub(crate) fn new(arch: &'static str) -> Self {
        let board = Board::new(arch);
        for folder in ["app/src", "app/out", "bin"] {
            fs::create_dir_all(board.path(folder)).unwrap();
        }
        fs::copy(checkout("samples/split.c"), board.path("app/src/split.c")).unwrap();
        let build = 0;
        let mut program = Self { board, arch, build };
        program.rebuild("split", &["-g"]);
        program
    }

    /// Builds it again, under this name and with a new build ID.
    pub(crate) fn rebuild(&mut self, name: &str, options: &[&str]) {
        self.build += 1;
        let folder = self.board.path("app").canonicalize().unwrap();
        let mut gcc = self.tool("gcc");
        gcc.args([
            "-O2",
            "-no-pie",
            "-fno-omit-frame-pointer",
            "../src/split.c",
            "-o",
        ]);
        gcc.arg(self.board.path("bin").join(name)).args(options);
        gcc.arg(format!("-ffile-prefix-map={}=/build/app", folder.display()));
        gcc.arg(format!(
            "-Wl,--build-id=0x{}",
            format!("{:02x}", self.build).repeat(20)
        ));
        run(gcc.current_dir(folder.join("out")).env_remove("PWD"));
    }

    pub(crate) fn tool(&self, name: &str) -> Command {
        let arch = self.arch.replace("arm64", "aarch64");
        let mut command = Command::new(format!("{arch}-linux-gnu-{name}"));
        command.current_dir(self.board.path("bin"));
        command
    }

    /// The address and text of each instruction of a function, by objdump.
    pub(crate) fn instructions(&self, function: &str) -> Vec<(u64, String)> {
        let which = format!("--disassemble={function}");
        let listing = run(self
            .tool("objdump")
            .args([&which, "--no-show-raw-insn", "split"]));
        let rows = listing.lines().filter_map(|line| line.split_once(":\t"));
        let address = |text: &str| u64::from_str_radix(text.trim(), 16).unwrap();
        rows.map(|(at, text)| (address(at), text.into())).collect()
    }

    /// The call in `main` of a function, and the address that it returns to.
    pub(crate) fn call(&self, function: &str) -> [u64; 2] {
        let (main, callee) = (self.instructions("main"), format!("<{function}>"));
        let call = main.iter().position(|it| it.1.ends_with(&callee)).unwrap();
        [main[call].0, main[call + 1].0]
    }

    /// Samples: n at the nth instruction of `three_quarters`, 4 at its call, and 7 in
    /// `one_quarter` whose stacks are truncated.
    pub(crate) fn samples(&self) -> Vec<Sample> {
        let ([call, back], [_, other]) = (self.call("three_quarters"), self.call("one_quarter"));
        let each = self.instructions("three_quarters").into_iter().zip(1..);
        let link = chain_flag::LINK;
        let mut all: Vec<_> = each.map(|(it, n)| (it.0, link, vec![back], n)).collect();
        let start = self.instructions("one_quarter")[0].0;
        all.push((start, link | chain_flag::CUT, vec![other], 7));
        all.push((call, 0, vec![], 4));
        all
    }

    /// Writes a recording of the latest build, which has this `name`.
    pub(crate) fn record(&self, file: &str, name: &str, samples: &[Sample]) {
        let header = |stream, sequence, flags| Header {
            stream,
            sequence,
            session: self.build.into(),
            flags: flags | flag::STACKS,
            ..Header::default()
        };
        let (path, build_id) = (format!("/bin/{name}"), [self.build; 20]);
        let descriptions = [
            Description::Settings(Settings {
                time: 0,
                words: b"rate=1000 stacks=fp",
            }),
            Description::Thread(Thread {
                id: 1,
                pid: 70,
                tid: 70,
                space: 1,
                name: name.as_bytes(),
                process_name: name.as_bytes(),
                ..Thread::default()
            }),
            Description::File(File {
                id: 16,
                size: fs::metadata(self.board.path(&path[1..])).unwrap().len(),
                build_id: &build_id,
                path: path.as_bytes(),
            }),
            Description::Mapping(Mapping {
                space: 1,
                start: 0x40_0000,
                length: 0x1_0000,
                file: 16,
                ..Mapping::default()
            }),
        ];
        let mut recording = packet(header(stream::DESCRIPTIONS, 0, flag::LAST), |out| {
            descriptions.iter().for_each(|it| it.write(out));
        });
        let mut books = Books::default();
        for (sequence, (pc, flags, callers, count)) in (0..).zip(samples) {
            let is_last = sequence as usize + 1 == samples.len();
            let header = header(0, sequence, if is_last { flag::LAST } else { 0 });
            recording.extend(packet(header, |out| {
                let mut cursor = Cursor::default();
                for _ in 0..*count {
                    (books.due, books.recorded) = (books.due + 1, books.recorded + 1);
                    let head = Head {
                        time: books.due * 1_000_000,
                        thread: 1,
                        mode: Mode::User,
                        pc: *pc,
                    };
                    cursor.write_head(out, &head, Shape::Chain);
                    write_stack(out, &bytes(|it| write_chain(it, *flags, 0, 0, callers)));
                }
                write_books(out, books.due * 1_000_000, &books);
            }));
        }
        fs::write(self.board.path(file), recording).unwrap();
    }
}

/// An address, the flags and frames of its chain of callers, and how many: at most 90.
pub(crate) type Sample = (u64, u64, Vec<u64>, u64);
