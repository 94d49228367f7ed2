// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The words of stacks.

use fastrand::Rng;
use rprof_capture::shadows::{Block, HeldWords, Owner, Registers, Shadows, Target, WatchedWord};
use rprof_capture::word_cache::{AddressMasks, Filter, WordCache};
use rprof_capture::work::{Postponed, WORK_LIMIT, WorkMeter, cost};
use rprof_wire::bytes::Writer;
use rprof_wire::sample::Shape;
use rprof_wire::stacks::{User, Words};

use crate::{CODE, UNLIMITED, decode, record};

const TOP: u64 = 0x7fff_0000_0000;

/// A thread's stack, from its top down.
struct Thread<'a> {
    words: &'a [u64],
    cache: &'a WordCache,
    work: &'a WorkMeter,
    /// What each look-up of a return address costs.
    lookup_cost: i32,
    /// How far it really lies from [`TOP`].
    shift: u64,
}

/// What `word` is in a stack that has been moved.
fn moved(word: u64, shift: u64) -> u64 {
    match (TOP - (1 << 20)..TOP + 4096).contains(&word) {
        true => word.wrapping_add(shift),
        false => word,
    }
}

fn word_at(words: &[u64], address: u64) -> u64 {
    words
        .get(((TOP - address) / 8 - 1) as usize)
        .copied()
        .unwrap_or(CODE.start)
}

impl Target for Thread<'_> {
    fn read(&mut self, address: u64, into: &mut [Block]) -> bool {
        assert_eq!(
            address / 4096,
            (address + size_of_val(into) as u64 - 1) / 4096
        );
        for (word, address) in into
            .as_flattened_mut()
            .iter_mut()
            .zip((address..).step_by(8))
        {
            *word = self.read_word(address);
        }
        true
    }

    fn verify(&mut self, words: &HeldWords<'_>) -> (usize, usize) {
        words.verify_with(|address| Some(self.read_word(address)))
    }

    fn count_unchanged(&mut self, top: u64, words: &[WatchedWord]) -> usize {
        let is_unchanged =
            |&&[distance, word]: &&WatchedWord| self.read_word(top - distance) == word;
        words.iter().take_while(is_unchanged).count()
    }

    fn filter(&self) -> Filter<'_> {
        let masks = AddressMasks::new(u64::MAX, 1 << 48);
        self.cache.make_filter(1, CODE.start, masks)
    }

    fn find_return_address(&mut self, word: u64, _: u64) -> Result<Option<u64>, Postponed> {
        match self.lookup_cost == 0 || self.work.try_charge(self.lookup_cost) {
            true => Ok(is_code(word).then_some(word)),
            false => Err(Postponed),
        }
    }
}

impl Thread<'_> {
    fn read_word(&self, address: u64) -> u64 {
        moved(word_at(self.words, address - self.shift), self.shift)
    }
}

fn is_code(word: u64) -> bool {
    CODE.contains(&word) && word % 4 == 0
}

/// Pushes words as calls would: data, return addresses, and pointers both ways.
fn call(stack: &mut Vec<u64>, count: usize, random: &mut Rng) {
    for _ in 0..count {
        let place = TOP - 8 * (stack.len() as u64 + 1);
        stack.push(match random.u8(..10) {
            0 | 1 => CODE.start + 52 * random.u64(..3000),
            2 => place + 8 * random.u64(..20),
            3 => place - random.u64(1..100),
            _ => random.u64(..) >> random.u8(..64),
        });
    }
}

/// A thread's id, and its stack from the top down.
type Sample = (u64, Vec<u64>);

/// Samples of stacks that keep changing.
fn make_samples() -> Vec<Sample> {
    let mut random = Rng::with_seed(2);
    // More threads than shadows, and some deeper than the limit.
    let mut common = Vec::new();
    call(&mut common, 90, &mut random);
    let mut threads = vec![common; 40];
    for (index, stack) in threads.iter_mut().enumerate() {
        call(stack, 10 + index * 70, &mut random);
    }
    let mut thread = 0;
    (0..3000)
        .map(|tick| {
            thread = if random.u8(..if tick < 500 { 2 } else { 100 }) == 0 {
                random.usize(..40)
            } else {
                thread
            };
            let (stack, count) = (
                &mut threads[thread],
                if random.u8(..40) == 0 { 90 } else { 12 },
            );
            stack.truncate(stack.len().saturating_sub(random.usize(..count)));
            call(stack, 1 + random.usize(..count - 1), &mut random);
            if random.u8(..30) == 0 {
                // Only a far outer caller changes.
                let caller = stack.iter_mut().find(|word| CODE.contains(word));
                caller.into_iter().for_each(|word| *word ^= 4);
            }
            (thread as u64 + 1, stack.clone())
        })
        .collect()
}

/// Encodes `samples`, and returns the packets. Each may cross `work_limit` by only a little.
fn encode(samples: &[Sample], limit_kb: usize, work_limit: i32, lookup_cost: i32) -> Vec<Vec<u8>> {
    let (mut shadows, cache) = (Shadows::new(limit_kb).unwrap(), WordCache::new().unwrap());
    let mut work = WorkMeter::default();
    record(
        samples.len() as u64,
        1000,
        Shape::Words,
        |time, new_group, out| {
            if new_group {
                shadows.clear(&work);
            }
            work.start_interrupt(work_limit);
            let (thread, words) = &samples[time as usize];
            let shift = thread << 23;
            let sp = TOP + shift - 8 * words.len() as u64;
            let registers = Registers {
                pc: None,
                sp,
                fp: sp + 8,
                lr: Some(CODE.start),
                stack_end: TOP + shift,
                is_partial: false,
            };
            let owner = Owner {
                thread: *thread,
                generation: thread % 2,
            };
            let mut target = Thread {
                words,
                cache: &cache,
                work: &work,
                lookup_cost,
                shift,
            };
            shadows
                .write(out, owner, &registers, &mut target, &work)
                .unwrap();
            assert!(work.remaining() > -5000, "{time}: {}", work.remaining());
        },
    )
}

/// Checks that every decoded word is true and may leave the board. Returns how many it lacks.
fn count_missing(decoded: &Words<'_>, words: &[u64], time: usize) -> usize {
    let sp = TOP - 8 * words.len() as u64;
    let shift = decoded.sp.wrapping_sub(sp);
    let top = decoded.top().wrapping_sub(shift);
    assert_eq!(
        (decoded.fp, decoded.lr),
        (Some(decoded.sp + 8), Some(CODE.start))
    );
    assert_eq!(decoded.cut, top < TOP);
    let is_missing = |&address: &u64| {
        let word = word_at(words, address);
        let may_leave = is_code(word) || ((address..=top).contains(&word) && word % 8 == 0);
        let (expected, actual) = (
            may_leave.then_some(moved(word, shift)),
            decoded.read(address.wrapping_add(shift)),
        );
        assert!(actual.is_none() || actual == expected, "{time} {address:x}");
        actual != expected
    };
    (sp..top).step_by(8).filter(is_missing).count()
}

#[test]
fn words_that_come_out_are_true_and_only_pointers_do() {
    const LIMIT_KB: u64 = 20;
    let (samples, mut inherited_count) = (make_samples(), 0);
    let packets = encode(&samples, LIMIT_KB as usize, UNLIMITED, 0);
    let counts = decode(&packets, |time, user| {
        let (User::Words(decoded), (thread, words)) = (user, &samples[time]) else {
            panic!()
        };
        let size = decoded.top() - decoded.sp;
        assert!(size <= 1024 * LIMIT_KB && (!decoded.cut || size > 900 * LIMIT_KB));
        assert_eq!(
            (count_missing(&decoded, words, time), decoded.is_partial),
            (0, false)
        );
        inherited_count += u32::from(decoded.sp + 8 * words.len() as u64 != TOP + (thread << 23));
    });
    assert_eq!(counts, [3000, 0, 0]);
    assert!(inherited_count > 20, "{inherited_count}");
}

#[test]
fn a_sample_that_lacks_words_is_partial_and_has_no_wrong_one() {
    let samples = make_samples();
    for (work_limit, lookup_cost) in [(WORK_LIMIT, 0), (WORK_LIMIT, 300), (15_000, 0), (2000, 100)]
    {
        let (mut partial_count, packets) = (0, encode(&samples, 20, work_limit, lookup_cost));
        let counts = decode(&packets, |time, user| {
            let User::Words(decoded) = user else { panic!() };
            let missing_count = count_missing(&decoded, &samples[time].1, time);
            assert!(
                missing_count == 0 || decoded.is_partial,
                "{work_limit}: {time}"
            );
            partial_count += usize::from(decoded.is_partial);
        });
        assert_eq!(counts, [3000, 0, 0]);
        assert!(partial_count > 0);
    }
}

#[test]
fn a_deep_stack_is_learned_and_stays_known() {
    // 1,500 return addresses, on both sides of 100 KiB of data.
    let frames = |count: u64| (0..count).flat_map(|index| [CODE.start + 4 * (index % 50), 1, 2]);
    let words: Vec<_> = (frames(700).chain([u64::MAX; 12_800]).chain(frames(800))).collect();
    let samples = vec![(1, words); 300];
    let mut last_partial = 0;
    decode(
        &encode(&samples, 256, WORK_LIMIT, cost::FRAME),
        |time, user| {
            let User::Words(decoded) = user else { panic!() };
            if count_missing(&decoded, &samples[time].1, time) > 0 {
                last_partial = time;
            }
        },
    );
    assert!((1..80).contains(&last_partial), "{last_partial}");
}

#[test]
fn a_stack_at_the_end_of_the_address_space_is_refused() {
    let (mut shadows, cache) = (Shadows::new(256).unwrap(), WordCache::new().unwrap());
    let (mut work, mut buffer) = (WorkMeter::default(), [0; 256]);
    work.start_interrupt(WORK_LIMIT);
    let sp = 0xffff_ffff_ffff_a068;
    let registers = Registers {
        pc: None,
        sp,
        fp: 0,
        lr: None,
        stack_end: sp + 8,
        is_partial: false,
    };
    let mut target = Thread {
        words: &[],
        cache: &cache,
        work: &work,
        lookup_cost: 0,
        shift: 0,
    };
    let (mut out, owner) = (Writer::at(&mut buffer, 0), Owner::default());
    let result = shadows.write(&mut out, owner, &registers, &mut target, &work);
    assert_eq!((result, out.position()), (None, 0));
}
