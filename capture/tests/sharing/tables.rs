// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The counting table against a map. It has no atomics: whole tables cross to the reader in a ring.

use std::collections::HashMap;

use fastrand::Rng;
use rprof_capture::table::{Chain, Key, Side, Stack, Table};
use rprof_wire::sample::Mode;
use rprof_wire::stack::chain_flag;

const CODE: u64 = 0x40_0000;
/// A user frame that is not admitted.
const WILD: u64 = CODE + 24;
const DEPTH: usize = 6;

/// The kernel's chain, and the user's.
type Frames = [Option<(Vec<u64>, u64)>; 2];

fn owned(stack: Stack<'_>) -> Frames {
    [stack.kernel, stack.user].map(|chain| chain.map(|(frames, flags)| (frames.into(), flags)))
}

fn borrowed(frames: &Frames) -> Stack<'_> {
    let [kernel, user]: [Option<Chain<'_>>; 2] =
        (frames.each_ref()).map(|chain| chain.as_ref().map(|(frames, flags)| (&**frames, *flags)));
    Stack { kernel, user }
}

/// Few values for each field, so that samples differ in only one.
fn sample(random: &mut Rng) -> (Key, Frames) {
    let key = Key {
        thread: random.u64(..2),
        pc: CODE + random.u64(..2),
        mode: Mode::from_bits(random.u8(..2)),
        event: [None, Some(0), Some(1)][random.usize(..3)],
    };
    let chain = |()| {
        let length = random.usize(..=DEPTH / 2) >> random.u8(..2);
        let frames = (0..length).map(|_| CODE + 8 * random.u64(..4)).collect();
        let flags = random.u64(..2);
        (random.u8(..4) > 0).then_some((frames, flags))
    };
    (key, [(); 2].map(chain))
}

/// What the table should keep of a stack.
fn admitted(mut stack: Frames) -> Frames {
    if let Some((frames, flags)) = &mut stack[1] {
        if let Some(wild) = frames.iter().position(|&frame| frame == WILD) {
            frames.truncate(wild);
            *flags |= chain_flag::CUT;
        }
    }
    stack
}

fn drain(table: &mut Table) -> Vec<(Key, u64, Option<Frames>)> {
    table.gather();
    let pop = || (table.pop()).map(|(key, count, stack)| (key, count, stack.map(owned)));
    let entries = std::iter::from_fn(pop).take(1 << 20).collect();
    table.clear();
    entries
}

#[test]
fn every_sample_is_counted_for_its_own_key_and_stack_or_as_overflow() {
    let mut random = Rng::with_seed(1);
    for size in [0, 1, 2, 7, 8, 9, 100, 1021] {
        let mut table = Table::new(size, Some(DEPTH), 1).unwrap();
        for kinds in [1, size / 2 + 1, size + 1, 3 * size + 5, size / 2 + 1] {
            let samples: Vec<_> = (0..kinds).map(|_| sample(&mut random)).collect();
            let (mut model, mut of_key) = (HashMap::<_, u64>::new(), HashMap::<_, u64>::new());
            let (mut counted, mut accounted) = ([0; 2], [0; 2]);
            for _ in 0..3 * kinds {
                let ((key, stack), weight) =
                    (random.choice(&samples).unwrap(), 1 << random.u8(..34));
                *model.entry((*key, admitted(stack.clone()))).or_default() += weight;
                *of_key.entry(*key).or_default() += weight;
                key.event
                    .inspect(|&event| counted[usize::from(event)] += weight);
                let admit = |side, frame| Ok(side == Side::Kernel || frame != WILD);
                if let Some(evicted) = table.count(key, weight, Some(&borrowed(stack)), admit) {
                    assert!(kinds > size, "{kinds} keys overflowed {size} entries");
                    accounted[usize::from(evicted.event)] += evicted.weight;
                }
            }

            // No count may exceed the model's, and together they must use all of it.
            for (key, count, stack) in drain(&mut table) {
                let take = |left: &mut u64| *left = left.checked_sub(count).unwrap();
                take(of_key.get_mut(&key).unwrap());
                match stack {
                    Some(stack) => take(model.get_mut(&(key, stack)).unwrap()),
                    None => assert!(kinds > size, "there was room for the stack"),
                }
                key.event
                    .inspect(|&event| accounted[usize::from(event)] += count);
            }
            assert_eq!(accounted, counted);
            assert!(kinds > size || model.values().all(|&left| left == 0));
        }
    }
}

#[test]
fn a_hot_key_that_comes_late_to_a_full_table_stays() {
    let (mut table, mut hot) = (Table::new(64, None, 1).unwrap(), 0);
    let key = |pc| Key {
        thread: 1,
        pc,
        mode: Mode::User,
        event: Some(0),
    };
    for pc in 1..5000 {
        table.count(&key(pc), 1, None, |_, _| Ok(true));
        if pc > 1000 && pc % 10 == 0 {
            table.count(&key(0), 1, None, |_, _| Ok(true));
            hot += 1;
        }
    }
    let entries = drain(&mut table);
    assert_eq!(entries.len(), 64);
    let (_, count, _) = entries.iter().find(|entry| entry.0 == key(0)).unwrap();
    assert!(*count > hot * 9 / 10, "{count} of {hot}");
}
