// SPDX-License-Identifier: MIT OR Apache-2.0

//! Builds snapshots with the format's own writers, and shows them to `rprof maps`.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

pub(crate) use rprof_tests::synthetic::{bytes, packet};
use rprof_tests::{Board, run};
use rprof_wire::maps::{self, Kind, Record, Region};
use rprof_wire::packet::{Header, flag, stream};
use serde_json::Value;

const ORDERS: usize = 11;
pub(crate) const CACHES: [&str; 3] = ["dentry", "leaky", "<b>&\x1b[2J\n"];

/// A board's memory: one zone, which starts at page zero.
#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) regions: Vec<Region>,
    pub(crate) cma: Option<maps::Cma>,
    pub(crate) coarseness: u8,
    pub(crate) free_blocks: [u64; ORDERS],
}

impl Memory {
    pub(crate) fn then(mut self, kind: Kind, pages: u64) -> Self {
        self.regions.push(Region {
            kind,
            detail: 0,
            pages,
        });
        self
    }

    pub(crate) fn slab(mut self, cache: u16, pages: u64) -> Self {
        self.regions.push(Region {
            kind: Kind::Slab,
            detail: cache,
            pages,
        });
        self
    }

    /// Its packets, each with one record, taken `session` seconds after boot.
    pub(crate) fn packets(&self, session: u32) -> Vec<Vec<u8>> {
        let blocks = bytes(|out| self.free_blocks.iter().for_each(|&count| out.number(count)));
        let mut records = vec![
            Record::Snapshot(maps::Snapshot {
                page_size: 4096,
                monotonic_time: u64::from(session) * 1_000_000_000,
                realtime: 0,
                coarseness: self.coarseness,
            }),
            Record::Zone(maps::Zone {
                pages: self.regions.iter().map(|region| region.pages).sum(),
                name: b"Normal",
                free_blocks: &blocks,
                ..Default::default()
            }),
        ];
        let (mut totals, mut caches) = (BTreeMap::new(), BTreeMap::new());
        let (mut lists, mut start) = (Vec::new(), 0);
        for region in &self.regions {
            if region.kind != Kind::Hole {
                *totals.entry(region.kind as u8).or_default() += region.pages;
            }
            if region.kind == Kind::Slab {
                *caches.entry(region.detail).or_default() += region.pages;
            }
            lists.push((start, bytes(|out| region.write(out))));
            start += region.pages;
        }
        for (kind, pages) in totals {
            records.push(Record::Total(maps::Total { kind, pages }));
        }
        for (index, pages) in caches {
            let name = CACHES[usize::from(index)].as_bytes();
            records.push(Record::Cache(maps::Cache { index, pages, name }));
        }
        records.extend(self.cma.map(Record::Cma));
        for &(start, ref list) in &lists {
            records.push(Record::Regions(maps::Regions { start, list }));
        }
        snapshot(session, &records)
    }

    pub(crate) fn saved(&self) -> Saved {
        Saved::new(&self.packets(1))
    }
}

pub(crate) fn snapshot(session: u32, records: &[Record<'_>]) -> Vec<Vec<u8>> {
    let packets = records.iter().enumerate().map(|(index, record)| {
        let header = Header {
            flags: if index + 1 == records.len() {
                flag::LAST
            } else {
                0
            },
            stream: stream::MAPS,
            session,
            sequence: index as u32,
            ..Header::default()
        };
        packet(header, |out| record.write(out))
    });
    packets.collect()
}

/// A folder with the recording `run.rprof`.
pub(crate) struct Saved(pub(crate) Board);

impl Saved {
    pub(crate) fn new(packets: &[Vec<u8>]) -> Self {
        let folder = Board::new("arm64");
        fs::write(folder.path("run.rprof"), packets.concat()).unwrap();
        Self(folder)
    }

    pub(crate) fn maps(&self, options: &[&str]) -> Command {
        let mut command = self.0.rprof(&["maps", "run.rprof"]);
        command
            .args(options)
            .env_remove("CLICOLOR_FORCE")
            .env_remove("NO_COLOR");
        command
    }

    #[track_caller]
    pub(crate) fn text(&self, options: &[&str]) -> String {
        run(&mut self.maps(options))
    }

    #[track_caller]
    pub(crate) fn json(&self, options: &[&str]) -> Value {
        serde_json::from_str(&run(self.maps(options).arg("--json"))).unwrap()
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
}
