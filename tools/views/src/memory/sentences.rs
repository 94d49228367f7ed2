// SPDX-License-Identifier: MIT OR Apache-2.0

//! Says in words what a snapshot is, what it lacks, and whether a wanted block is free.

use rprof_analysis::memory::want::{Answer, Owner};
use rprof_analysis::memory::{History, Snapshot};

use super::{bytes, look, size};
use crate::wording::{counted, number};

/// One line on how much memory there is, and when it was mapped.
pub fn headline(snapshot: &Snapshot) -> String {
    format!(
        "{} in pages of {}, {:.1} s after boot",
        size(snapshot, snapshot.pages()),
        size(snapshot, 1),
        snapshot.monotonic_time as f64 / 1e9
    )
}

pub(super) fn fragmentation(snapshot: &Snapshot) -> Option<String> {
    let indexes = snapshot.fragmentation();
    let (index, block) = (indexes.last()?, size(snapshot, 1 << (indexes.len() - 1)));
    Some(format!(
        "{index:.3} (the unusable free space index: the share of free memory in blocks below {block})"
    ))
}

pub(super) fn coarseness(snapshot: &Snapshot) -> Option<String> {
    (snapshot.coarseness > 0).then(|| {
        format!(
            "The map is coarse: each {} shows as its least movable page. Totals are exact. \
             Raise the module's map_regions for more detail.",
            size(snapshot, 1 << snapshot.coarseness)
        )
    })
}

/// What keeps the map from being the whole truth. Most have nothing.
pub fn notes(history: &History) -> Vec<String> {
    let (snapshot, mut notes) = (&history.last, Vec::new());
    if !snapshot.is_whole() {
        let packets = snapshot.packets;
        let faults = [
            (packets.missing > 0)
                .then(|| format!("{} missing", counted(packets.missing, "packet"))),
            (packets.malformed > 0)
                .then(|| format!("{} malformed", counted(packets.malformed, "packet"))),
            (!snapshot.ended).then(|| "its end is missing".into()),
        ];
        let faults = Vec::from_iter(faults.into_iter().flatten()).join(", ");
        notes.push(format!(
            "This snapshot is INCOMPLETE ({faults}): any figure may be too low. Take another."
        ));
    }
    notes.extend(coarseness(snapshot));
    if history.passed_over > 0 {
        let later = counted(history.passed_over as u64, "later snapshot");
        notes.push(format!(
            "{later} lacked packets, and had to be passed over."
        ));
    }
    if history.damage.bytes > 0 {
        let (input, bytes) = (&history.damage.input, counted(history.damage.bytes, "byte"));
        notes.push(format!("{input} is damaged: {bytes} could not be used."));
    }
    notes
}

/// Whether a block is free, unless the snapshot cannot tell.
pub(super) fn is_free(snapshot: &Snapshot, answer: &Answer<'_>) -> Option<bool> {
    let is_hidden = answer.above_largest_order && answer.order < snapshot.coarseness;
    (answer.free > 0 || (snapshot.is_whole() && !is_hidden)).then_some(answer.free > 0)
}

/// The verdict, then what qualifies it.
pub(super) fn verdict(snapshot: &Snapshot, answer: &Answer<'_>) -> Vec<String> {
    let (wanted, order) = (bytes(answer.bytes.into()), answer.order);
    let block = format!(
        "aligned block of {} (order {order})",
        size(snapshot, 1 << order)
    );
    let zones = answer.zones.iter().take(8);
    let zones = zones.map(|(zone, blocks)| format!("{} in zone {}", number(*blocks), zone.name));
    let mut found = Vec::from_iter(zones).join(", ");
    if answer.zones.iter().take(8).map(|zone| zone.1).sum::<u64>() != answer.free {
        found = format!("{} in all", number(answer.free));
    }
    let free = size(snapshot, snapshot.total(super::Kind::Free));

    let mut lines = vec![match is_free(snapshot, answer) {
        None => format!("Want {wanted}: unknown. No free {block} shows, but the map lacks detail."),
        Some(false) => format!("Want {wanted}: no. No {block} is free, with {free} free in all."),
        Some(true) if answer.in_cma == Some(answer.free) => format!(
            "Want {wanted}: only in CMA, which ordinary kernel allocations cannot use. \
             An {block} is free there: {found}."
        ),
        Some(true) => format!("Want {wanted}: yes. An {block} is free: {found}."),
    }];
    lines.push(
        "This is about contiguous physical memory, as for a DMA buffer; malloc needs none.".into(),
    );
    match answer.in_cma {
        None => lines.push("The map is too coarse to tell whether they lie in CMA.".into()),
        Some(blocks) if (1..answer.free).contains(&blocks) => {
            lines.push(format!("CMA areas hold {} of them.", number(blocks)));
        }
        Some(_) => {}
    }
    if answer.above_largest_order {
        let largest = size(snapshot, 1 << (snapshot.free_blocks().len() - 1));
        lines.push(format!(
            "That exceeds the page allocator's largest order ({largest}): only CMA or \
             alloc_contig_pages can give it."
        ));
    }
    if answer.free == 0 && order < snapshot.coarseness {
        lines.push("The map is too coarse to show which ranges come closest.".into());
    } else if answer.free == 0 && answer.closest.is_empty() && snapshot.is_whole() {
        lines.push("No range of that size and alignment is all usable memory.".into());
    }
    if !answer.culprits.is_empty() {
        let culprits = answer.culprits.iter().take(3);
        let culprits =
            culprits.map(|(who, count)| format!("{} pins {}", owner(who), number(*count)));
        lines.push(format!(
            "Of {} at least half free, {}.",
            counted(answer.half_free, "aligned range"),
            Vec::from_iter(culprits).join("; ")
        ));
    }
    lines
}

pub(super) fn owner(owner: &Owner<'_>) -> String {
    match (owner.cache, look(owner.kind).label) {
        (Some(cache), _) => format!("slab {cache}"),
        (None, label) if owner.is_movable() => format!("{label} (movable)"),
        (None, label) => label.into(),
    }
}
