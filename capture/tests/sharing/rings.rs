// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ring: its cursors against a queue, and its slots against data races.

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use loom::cell::UnsafeCell;

use crate::{checked, checker};

#[test]
fn the_ring_is_a_queue_however_often_its_cursors_wrap() {
    let mut random = Rng::with_seed(1);
    for size in [0, 1, 2, 3, 4, 7, 32, 33] {
        let cursors = rprof_capture::ring::Cursors::new(size);
        let (mut queue, mut head, mut wraps) = (VecDeque::new(), 0, 0);
        for step in 0..6000 {
            // Spells of each side being the faster keep the ring full, empty and in between.
            if random.u8(..4) < [1, 2, 3][step / 200 % 3] {
                // The flight recorder makes room by giving up the oldest.
                if step / 600 % 2 == 1 && queue.len() + 1 == size {
                    cursors.release();
                    queue.pop_front();
                }
                let has_room = queue.len() + 1 < size;
                let next = cursors.publish();
                assert_eq!(next, has_room.then(|| (head + 1) % size));
                if let Some(next) = next {
                    queue.push_back(std::mem::replace(&mut head, next));
                    wraps += usize::from(next == 0);
                }
            } else {
                cursors.release();
                queue.pop_front();
            }
            assert_eq!(cursors.oldest(), queue.front().copied());
            assert_eq!(cursors.unread(), queue.len());
            for newer in [0, random.usize(..=size), usize::MAX] {
                assert_eq!(
                    cursors.newest_but(newer),
                    queue.iter().nth_back(newer).copied()
                );
            }
            assert!(!queue.contains(&head), "both sides own slot {head}");
        }
        assert!(size < 2 || wraps > 10, "{wraps} wraps of {size} slots");
    }
}

#[allow(unsafe_code)]
fn swap(slot: &UnsafeCell<u32>, new: u32) -> u32 {
    // SAFETY: Loom panics before the closure runs if another thread could be at the slot.
    slot.with_mut(|old| unsafe { old.replace(new) })
}

/// As `sys/ring.rs` uses the cursors: slots are plain memory, which both sides write.
fn hand_over<const SLOTS: usize, const ATTEMPTS: u32>() {
    let slots = [(); SLOTS].map(|()| UnsafeCell::new(0));
    // Loom's `UnsafeCell` is not `Sync`, and its threads do not ask for that.
    #[allow(clippy::arc_with_non_send_sync)]
    let ring = Arc::new((checked::ring::Cursors::new(SLOTS), slots));

    let shared = Arc::clone(&ring);
    let producer = loom::thread::spawn(move || {
        let ((cursors, slots), mut head, mut published) = (&*shared, 0, 0);
        swap(&slots[head], 1);
        for _ in 0..ATTEMPTS {
            if let Some(next) = cursors.publish() {
                (head, published) = (next, published + 1);
                assert_eq!(swap(&slots[head], published + 1), 0, "it was unread");
            }
        }
        published
    });

    let ((cursors, slots), mut taken) = (&*ring, 0);
    let mut take = || {
        let oldest = cursors.oldest()?;
        taken += 1;
        assert_eq!(swap(&slots[oldest], 0), taken);
        cursors.release();
        Some(())
    };
    for _ in 1..ATTEMPTS {
        take();
    }
    let published = producer.join().unwrap();
    while take().is_some() {}
    assert_eq!(taken, published);
}

/// The consumer reads the newest slot, and releases the oldest.
fn look_ahead() {
    #[allow(clippy::arc_with_non_send_sync)]
    let ring = Arc::new((
        checked::ring::Cursors::new(3),
        [(); 3].map(|()| UnsafeCell::new(0)),
    ));
    let shared = Arc::clone(&ring);
    let producer = loom::thread::spawn(move || {
        let ((cursors, slots), mut head) = (&*shared, 0);
        for value in 1..=4 {
            swap(&slots[head], value);
            head = cursors.publish().unwrap_or(head);
        }
    });
    let (cursors, slots) = &*ring;
    for _ in 0..2 {
        if let Some(newest) = cursors.newest_but(0) {
            assert_ne!(swap(&slots[newest], 9), 0);
            cursors.release();
        }
    }
    producer.join().unwrap();
}

#[test]
fn no_slot_is_ever_shared_and_each_ordering_is_needed() {
    checker::check(3, hand_over::<2, 3>);
    checker::check(3, hand_over::<3, 3>);
    checker::check(3, look_ahead);
}
