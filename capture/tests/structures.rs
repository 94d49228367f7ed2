// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ring, the map of ranges, the catalog and the regions of memory, each against a simple model.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fastrand::Rng;
use rprof_capture::range_map::RangeMap;
use rprof_capture::regions::{Class, RegionList};
use rprof_capture::{PAGE, catalog::Catalog, ring::Cursors};
use rprof_wire::description::{Description, File};
use rprof_wire::maps::Kind;
use rprof_wire::packet::{Header, Packet, flag};

#[test]
fn the_ring_hands_every_value_over_once_and_in_order() {
    let (cursors, slots) = (Cursors::new(5), [const { AtomicU32::new(0) }; 5]);
    fn patiently(mut attempt: impl FnMut() -> Option<usize>) -> usize {
        std::iter::repeat_with(|| attempt().ok_or_else(std::thread::yield_now))
            .find_map(Result::ok)
            .unwrap()
    }
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..5000).fold(0, |head, value| {
                slots[head].store(value, Relaxed);
                patiently(|| cursors.publish())
            })
        });
        for value in 0..5000 {
            assert_eq!(slots[patiently(|| cursors.oldest())].load(Relaxed), value);
            cursors.release();
        }
    });
    assert_eq!((cursors.unread(), cursors.oldest()), (0, None));
}

#[test]
fn the_range_map_finds_what_a_list_does() {
    const CAPACITY: usize = 200;
    let (mut random, mut map) = (Rng::with_seed(1), RangeMap::<CAPACITY>::new().unwrap());
    let mut list: Vec<(Range<u64>, u64)> = Vec::new();
    let address = |random: &mut Rng| (random.u64(..4) << 40) + random.u64(..1 << 28);
    for round in 1..=1500 {
        let start = address(&mut random) & !0xfff;
        let new = start..start + (4096 << random.u8(..12));
        let overlaps = (list.iter()).any(|(old, _)| old.start < new.end && new.start < old.end);
        let is_inserted = map.insert(new.clone(), round).is_some();
        assert_eq!(is_inserted, !overlaps && list.len() < CAPACITY);
        list.extend(is_inserted.then(|| (new.clone(), round)));
        if round % 500 == 0 {
            map.clear();
            list.clear();
        }
        let edges = [new.start.wrapping_sub(1), new.start, new.end - 1, new.end];
        for word in edges.into_iter().chain([address(&mut random)]) {
            let found = map.find(word).map(|entry| (entry.range(), entry.value));
            let expected = list.iter().find(|(range, _)| range.contains(&word));
            assert_eq!(found.as_ref(), expected);
        }
    }
}

fn drain(catalog: &mut Catalog) -> Vec<(u64, bool)> {
    let mut files = Vec::new();
    let mut take = |bytes: &[u8]| {
        let packet = Packet::parse(bytes)?;
        let mut records = packet.records();
        while let Some(Description::File(file)) = Description::read(&mut records)? {
            files.push((file.id, packet.header.has(flag::REPEAT)));
        }
        Ok::<_, rprof_wire::packet::Error>(())
    };
    while catalog.read(&mut take).transpose().unwrap().is_some() {}
    files
}

fn file(id: u64, length: usize) -> Description<'static> {
    Description::File(File {
        id,
        path: &[b'x'; 1024][..length],
        ..File::default()
    })
}

#[test]
fn the_catalog_delivers_all_that_it_accepts() {
    for repeat in [false, true] {
        let (mut random, mut catalog) = (
            Rng::with_seed(2),
            Catalog::new(vec![0; 3 * PAGE], Header::default(), repeat),
        );
        let (mut accepted, mut read) = (Vec::new(), Vec::new());
        for id in 0..5000 {
            accepted.extend(
                catalog
                    .add(&file(id, random.usize(..=1024) >> random.u8(..4)))
                    .then_some(id),
            );
            match random.u8(..50) {
                0..=5 => catalog.publish(),
                6 | 7 => {
                    catalog.allow_echo();
                    catalog.earn(random.usize(..50_000));
                    read.extend(drain(&mut catalog));
                }
                _ => {}
            }
        }
        read.extend(drain(&mut catalog));
        assert!(catalog.finish());
        read.extend(drain(&mut catalog));
        let (repeats, firsts): (Vec<_>, Vec<_>) = read.into_iter().partition(|&(_, repeat)| repeat);
        assert_eq!(
            firsts.into_iter().map(|(id, _)| id).collect::<Vec<_>>(),
            accepted
        );
        assert!(accepted.len() < 5000 && (catalog.round() > 10) == repeat);
        assert_eq!(repeats.is_empty(), !repeat);
    }
}

#[test]
fn the_catalog_echoes_and_then_goes_round() {
    let mut catalog = Catalog::new(vec![0; 4 * PAGE], Header::default(), true);
    assert!((0..6).all(|id| catalog.add(&file(id, 600))));
    catalog.publish();
    assert_eq!(
        drain(&mut catalog),
        (0..6).map(|id| (id, false)).collect::<Vec<_>>()
    );
    catalog.allow_echo();
    assert_eq!(
        drain(&mut catalog),
        (0..6).map(|id| (id, true)).collect::<Vec<_>>()
    );
    assert_eq!(drain(&mut catalog), []);
    catalog.earn(16 * 4000);
    assert_eq!(
        drain(&mut catalog)
            .into_iter()
            .collect::<BTreeSet<_>>()
            .len(),
        6
    );
}

#[test]
fn regions_show_each_group_of_pages_as_its_latest_kind() {
    let mut random = Rng::with_seed(4);
    for capacity in [16, 17, 100, 1000, 10_000] {
        let (mut list, start) = (RegionList::new(capacity).unwrap(), random.u64(..1 << 40));
        let mut pages = Vec::new();
        list.restart(start);
        for _ in 0..3000 {
            let class = Class::new(
                Kind::ALL[random.usize(..11) >> random.u8(..3)],
                random.usize(..3),
            );
            pages.extend(vec![class; 1 + (random.usize(..200) >> random.u8(..8))]);
            list.push(start + pages.len() as u64, class);
        }
        let size = 1 << list.coarseness();
        assert_eq!(size == 1, capacity == 10_000);
        let pages: Vec<_> = (start..).zip(pages).collect();
        let groups = pages.chunk_by(|a, b| a.0 / size == b.0 / size);
        let expected = groups.map(|group| {
            (
                group[0].0 / size,
                group.iter().map(|page| page.1).max().unwrap(),
            )
        });
        let shown = (0..list.count()).flat_map(|index| {
            let (start, region) = list.get(index).unwrap();
            assert!(region.pages > 0 && start % size == 0);
            let class = Class::new(region.kind, region.detail.into());
            (start / size..(start + region.pages) / size).map(move |group| (group, class))
        });
        assert!(shown.eq(expected), "{capacity}");
    }
}
