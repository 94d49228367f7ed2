// SPDX-License-Identifier: GPL-2.0

//! Every counter: the two that are built in, and those of other modules. Context: any.

use kernel::page::PAGE_SIZE;

pub(crate) use crate::sys::counters::version;
use crate::sys::{counters, pages};
use crate::wire::bytes::until_nul;
use crate::wire::description::Counter;

const FREE: Counter<'_> = Counter {
    id: 1,
    name: b"free_memory_bytes",
};
const LARGEST: Counter<'_> = Counter {
    id: 2,
    name: b"largest_free_block_bytes",
};

/// The id and value of each.
pub(crate) fn values() -> impl Iterator<Item = (u32, i64)> {
    let (mut free, mut largest) = (0u64, 0);
    for zone in pages::zones() {
        for (order, &blocks) in zone.free_blocks().iter().enumerate() {
            let size = (PAGE_SIZE as u64) << order;
            free = free.saturating_add(blocks.saturating_mul(size));
        }
        largest = largest.max(zone.largest_block.saturating_mul(PAGE_SIZE as u64));
    }
    // CAST: No board has 2^63 bytes.
    [(FREE.id, free as i64), (LARGEST.id, largest as i64)]
        .into_iter()
        .chain(counters::values())
}

/// Shows `describe` the name of each, and of those removed lately.
pub(crate) fn names(mut describe: impl FnMut(Counter<'_>)) {
    describe(FREE);
    describe(LARGEST);
    for (id, name) in counters::names() {
        describe(Counter {
            id,
            name: until_nul(&name),
        });
    }
}
