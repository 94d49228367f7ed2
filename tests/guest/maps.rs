// SPDX-License-Identifier: MIT OR Apache-2.0

//! Snapshots of physical memory, against the kernel's own accounts and amid change.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rprof_wire::bytes::Reader;
use rprof_wire::maps::{Kind, Record, Region};
use rprof_wire::packet::flag;
use rprof_wire::scan::Scanner;

use crate::module::*;
use crate::raw;

#[derive(Default)]
struct Snapshot {
    coarseness: u8,
    totals: BTreeMap<Kind, u64>,
    caches: HashMap<String, u64>,
    free_blocks: [u64; 11],
    cma: u64,
    /// Each with its first page.
    regions: Vec<(u64, Region)>,
}

impl Snapshot {
    fn take() -> Self {
        Self::read(&File::open(MAPS).unwrap())
    }

    fn read(file: &File) -> Self {
        let mut bytes = Vec::new();
        while read_into(file, &mut bytes).unwrap() > 0 {}
        Self::parse(&bytes)
    }

    /// Fails unless it is whole, and agrees with itself.
    fn parse(bytes: &[u8]) -> Self {
        let (mut it, packets) = (Self::default(), Scanner::new(bytes).map(Result::unwrap));
        for (sequence, packet) in packets.clone().enumerate() {
            assert_eq!(packet.header.sequence as usize, sequence);
            let mut records = packet.records();
            while let Some(record) = Record::read(&mut records).unwrap() {
                it.add(record);
            }
        }
        assert!(packets.last().unwrap().header.has(flag::LAST));
        assert!(
            it.regions
                .windows(2)
                .all(|pair| pair[0].0 + pair[0].1.pages == pair[1].0)
        );
        assert_eq!(it.caches.values().sum::<u64>(), it.totals[&Kind::Slab]);
        for (&kind, &total) in it.totals.iter().filter(|_| it.coarseness == 0) {
            assert_eq!(
                it.pages().filter(|&(_, other)| other == kind).count() as u64,
                total
            );
        }
        it
    }

    fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Snapshot(summary) => self.coarseness = summary.coarseness,
            Record::Zone(zone) => {
                let counts = &mut Reader::new(zone.free_blocks);
                self.free_blocks
                    .iter_mut()
                    .for_each(|blocks| *blocks += counts.number().unwrap());
            }
            Record::Total(total) => {
                _ = self
                    .totals
                    .insert(Kind::from_number(total.kind), total.pages)
            }
            Record::Cache(cache) => {
                *self
                    .caches
                    .entry(String::from_utf8_lossy(cache.name).into())
                    .or_default() += cache.pages;
            }
            Record::Cma(area) => self.cma += area.pages,
            Record::Regions(regions) => {
                let (mut start, mut list) = (regions.start, Reader::new(regions.list));
                while !list.is_empty() {
                    let region = Region::read(&mut list).unwrap();
                    self.regions.push((start, region));
                    start += region.pages;
                }
            }
        }
    }

    fn pages(&self) -> impl Iterator<Item = (u64, Kind)> + '_ {
        self.regions
            .iter()
            .flat_map(|&(start, it)| (start..start + it.pages).map(move |pfn| (pfn, it.kind)))
    }

    fn total(&self) -> u64 {
        self.totals.values().sum()
    }

    /// How many pages may differ from the kernel's accounts, which are read a moment later.
    fn tolerance(&self) -> u64 {
        self.total() / 200
    }

    #[track_caller]
    fn assert_near(&self, ours: u64, theirs: u64, what: &str) {
        assert!(
            ours.abs_diff(theirs) <= self.tolerance().min(64 + theirs / 10),
            "{what}: {ours} pages, not {theirs}"
        );
    }
}

/// The numbers on each line of a table in `/proc`, by the line's first word.
fn table(path: &str) -> Vec<(String, Vec<u64>)> {
    let row = |line: &str| {
        let mut words = line.split_whitespace();
        (
            words.next().unwrap().to_owned(),
            words.filter_map(|word| word.parse().ok()).collect(),
        )
    };
    fs::read_to_string(path).unwrap().lines().map(row).collect()
}

#[test]
fn totals_agree_with_the_kernels() {
    let _module = load();
    let huge = fs::write("/proc/sys/vm/nr_hugepages", "4").is_ok();
    let _anonymous = std::hint::black_box(vec![1u8; 24 << 20]);
    assert!(shell(
        "dd if=/dev/zero of=/tmp/shared bs=1M count=12; cat /proc/sys/vm/stat_refresh || true"
    ));
    let kinds: [(&[Kind], &[&str]); 6] = [
        (&[Kind::Free], &["MemFree"]),
        (&[Kind::Slab], &["Slab"]),
        (&[Kind::Anonymous], &["AnonPages"]),
        (&[Kind::Shared], &["Shmem"]),
        (&[Kind::File, Kind::Shared], &["Cached", "Buffers"]),
        (&[Kind::PageTable], &["PageTables"]),
    ];
    let accounts =
        || kinds.map(|(_, names)| names.iter().map(|name| meminfo(name)).sum::<u64>() / 4);
    let (before, file, after) = (accounts(), File::open(MAPS).unwrap(), accounts());
    let zones = table("/proc/buddyinfo");
    let it = Snapshot::read(&file);
    for ((ours, names), (before, after)) in kinds.into_iter().zip(before.into_iter().zip(after)) {
        let ours: u64 = ours.iter().map(|kind| it.totals[kind]).sum();
        // The board may have passed through any state between the two accounts.
        it.assert_near(
            ours,
            ours.clamp(before.min(after), before.max(after)),
            names[0],
        );
    }
    assert_eq!(it.totals[&Kind::Huge], if huge { 4 * 512 } else { 0 });
    assert_eq!(it.cma, meminfo("CmaTotal") / 4);

    for (order, &ours) in it.free_blocks.iter().enumerate() {
        let theirs: u64 = zones.iter().map(|(_, blocks)| blocks[order]).sum();
        assert!(
            (ours.abs_diff(theirs) << order) <= it.tolerance(),
            "order {order}"
        );
    }
    // A tiny slab allocator keeps no accounts of its caches.
    assert!(it.caches["shmem_inode_cache"] > 0);
    let slabs = fs::exists("/proc/slabinfo")
        .unwrap()
        .then(|| table("/proc/slabinfo"));
    for (name, numbers) in slabs.into_iter().flatten().skip(2) {
        let (ours, theirs) = (
            it.caches.get(&name).copied().unwrap_or(0),
            numbers[4] * numbers[9],
        );
        assert!(
            ours.abs_diff(theirs) <= 32 + theirs / 20,
            "{name}: {ours} pages, not {theirs}"
        );
    }
    assert!(shell(
        "rm /tmp/shared; echo 0 >/proc/sys/vm/nr_hugepages || true"
    ));
}

#[test]
fn pages_agree_with_kpageflags() {
    let _module = load();
    let (mut file, mut flags) = (File::open("/proc/kpageflags").unwrap(), Vec::new());
    let first = Snapshot::take().regions[0].0;
    flags.resize(8 * Snapshot::take().pages().count(), 1);
    let it = Snapshot::take();
    file.seek(SeekFrom::Start(8 * first)).unwrap();
    file.read_exact(&mut flags).unwrap();
    assert_eq!(it.coarseness, 0);

    let differs = |&((_, ours), flags): &((u64, Kind), &[u8])| {
        let has = |bit: u32| (u64::from_ne_bytes(flags.try_into().unwrap()) >> bit) & 1 != 0;
        let marks = [
            (20, Kind::Hole),
            (10, Kind::Free),
            (7, Kind::Slab),
            (26, Kind::PageTable),
            (12, Kind::Anonymous),
            (32, Kind::Reserved),
            (14, Kind::Shared),
            (5, Kind::File),
        ];
        match marks.into_iter().find(|&(bit, _)| has(bit)) {
            // The kernel drains the per-CPU lists periodically, thousands of pages at a time.
            Some((_, Kind::Free)) => !matches!(ours, Kind::Free | Kind::PerCpuFree),
            Some((_, theirs)) => ours != theirs,
            // It has no flag for large allocations from `kmalloc`.
            None => !matches!(ours, Kind::Other | Kind::PerCpuFree | Kind::Slab),
        }
    };
    let different = it.pages().zip(flags.chunks(8)).filter(differs).count() as u64;
    assert!(different <= it.tolerance(), "{different} pages differ");
}

#[test]
fn too_many_regions_make_a_coarser_map_with_the_same_totals() {
    let exact = (load(), Snapshot::take()).1;
    let _module = load_with("map_regions=64");
    let coarse = Snapshot::take();
    assert!(coarse.coarseness > 0 && coarse.regions.len() <= 64);
    assert_eq!(coarse.total(), exact.total());
    assert!(coarse.totals[&Kind::Slab].abs_diff(exact.totals[&Kind::Slab]) < 500);
    assert!(coarse.pages().count() >= exact.pages().count());
}

#[test]
fn awkward_reads_lose_and_reveal_nothing() {
    let _module = load();
    let mut file = File::open(MAPS).unwrap();
    assert_eq!(errno(file.read(&mut [0; 1439])), Some(libc::EINVAL));
    assert_eq!(
        errno(raw::read_faulting(&file, 10, 4096)),
        Some(libc::EFAULT)
    );
    assert_eq!(errno(file.seek(SeekFrom::End(4096))), Some(libc::ESPIPE));
    assert_eq!(
        errno(file.read_at(&mut [0; 4096], 1 << 20)),
        Some(libc::ESPIPE)
    );
    assert!(!shell("rmmod rust_profiler"));
    let mut bytes = raw::read_faulting(&file, 1500, 1 << 20).unwrap();
    while read_into(&file, &mut bytes).unwrap() > 0 {}
    assert_eq!(read_into(&file, &mut bytes).unwrap(), 0);
    Snapshot::parse(&bytes);
}

#[test]
fn snapshots_stay_whole_amid_allocation_dying_caches_and_hotplug() {
    let _module = load();
    let (_churn, done) = (insert("cache_churn"), AtomicBool::new(false));
    let all = Snapshot::take().total();
    // arm64 lets no memory that it booted with go offline.
    let last = "$(ls -d /sys/devices/system/memory/memory[0-9]* | sort | tail -n 3)";
    let hotplug = format!(
        "for it in {last}; do timeout 2 sh -c \"echo 0 >$it/online\"; grep -q 1 $it/online || break; done
        sleep 0.3; echo 1 >$it/online"
    );
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                std::hint::black_box(vec![1u8; 16 << 20]);
                shell(&hotplug);
            }
        });
        let take = || {
            (0..10)
                .map(|_| Snapshot::take().total())
                .collect::<Vec<_>>()
        };
        let totals = [scope.spawn(take), scope.spawn(take)].map(|it| it.join());
        done.store(true, Relaxed);
        for total in totals.into_iter().flat_map(Result::unwrap) {
            assert!(
                (all - (128 << 8)..=all).contains(&total),
                "{total} of {all}"
            );
        }
    });
}
