// SPDX-License-Identifier: MIT OR Apache-2.0

//! A snapshot as JSON. `Documentation/memory.md` describes its fields.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rprof_analysis::memory::want::{Answer, Owner};
use rprof_analysis::memory::{History, Kind, Maximum, Peaks, Snapshot};
use serde_json::{Value, json};

use super::{kinds, look, sentences};

/// Writes everything but the map's regions.
pub fn write(
    out: &mut dyn Write,
    history: &History,
    answer: Option<&Answer<'_>>,
) -> io::Result<()> {
    let snapshot = &history.last;
    let zones = snapshot.zones.iter().map(|zone| {
        json!({
            "node": zone.node, "name": zone.name, "start": zone.range.start,
            "pages": zone.range.end - zone.range.start, "free_blocks": zone.free_blocks,
        })
    });
    let cma = snapshot.cma.iter();
    let cma = cma.map(|area| json!({"start": area.start, "pages": area.end - area.start}));
    let report = json!({
        "page_size": snapshot.page_size,
        "monotonic_ns": snapshot.monotonic_time,
        "realtime_ns": snapshot.realtime,
        "complete": snapshot.is_whole(),
        "resolution_pages": 1u64 << snapshot.coarseness,
        "total_pages": snapshot.pages(),
        "pages": pages(|kind| snapshot.total(kind) as i64),
        "kinds": Value::from_iter(kinds().map(|kind| (look(kind).key, snapshot.total(kind)))),
        "free_blocks": snapshot.free_blocks(),
        "fragmentation": snapshot.fragmentation(),
        "slab_caches": snapshot.slab_caches(),
        "zones": Value::from_iter(zones),
        "cma": Value::from_iter(cma),
        "snapshots": history.count,
        "growth": history.first.as_ref().map(|first| growth(first, snapshot)),
        "peak": history.peaks.as_ref().map(serialize_peaks),
        "want": answer.map(|answer| want(snapshot, answer)),
        "notes": sentences::notes(history),
    });
    crate::json::write_pretty(out, &report)
}

/// Counts by the seven broad kinds, in which the page cache holds shared memory as `Cached` does.
fn pages(count: impl Fn(Kind) -> i64) -> BTreeMap<&'static str, i64> {
    let mut pages = BTreeMap::new();
    for kind in kinds() {
        let broad = match kind {
            Kind::Shared => Kind::File,
            Kind::Huge | Kind::PerCpuFree => Kind::Other,
            kind => kind,
        };
        *pages.entry(look(broad).key).or_default() += count(kind);
    }
    pages
}

fn growth(first: &Snapshot, last: &Snapshot) -> Value {
    let growth = |kind| super::growth(first, last, kind);
    json!({
        "seconds": super::seconds_between(first, last),
        "pages": pages(growth),
        "kinds": Value::from_iter(kinds().map(|kind| (look(kind).key, growth(kind)))),
        "slab_caches": Value::from_iter(super::cache_growth(first, last)),
    })
}

fn serialize_peaks(peaks: &Peaks) -> Value {
    let serialize = |it: &Maximum| json!({"pages": it.pages, "seconds": it.time.as_secs_f64()});
    let kinds = kinds().map(|kind| (look(kind).key, serialize(&peaks.kinds[kind as usize])));
    let caches = peaks.slab_caches.iter();
    let caches = caches.map(|(name, maximum)| (name, serialize(maximum)));
    json!({
        "used": serialize(&peaks.used),
        "kinds": Value::from_iter(kinds),
        "slab_caches": Value::from_iter(caches),
    })
}

fn want(snapshot: &Snapshot, answer: &Answer<'_>) -> Value {
    let closest = answer.closest.iter().map(|candidate| {
        let pins = owners(&candidate.pins, "pages");
        json!({"start": candidate.range.start, "used": candidate.used, "pins": pins})
    });
    json!({
        "bytes": answer.bytes,
        "order": answer.order,
        "free": sentences::is_free(snapshot, answer),
        "blocks": answer.free,
        "blocks_in_cma": answer.in_cma,
        "above_largest_order": answer.above_largest_order,
        "closest": Value::from_iter(closest),
        "half_free": answer.half_free,
        "culprits": owners(&answer.culprits, "ranges"),
    })
}

fn owners(owners: &[(Owner<'_>, u64)], unit: &str) -> Value {
    Value::from_iter(owners.iter().map(|(owner, count)| {
        let kind = look(owner.kind).key;
        json!({"kind": kind, "cache": owner.cache, "movable": owner.is_movable(), unit: count})
    }))
}
