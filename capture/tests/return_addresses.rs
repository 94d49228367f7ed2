// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which code addresses count as return addresses, and where they show a stack in a heap to end.

use std::ops::Range;

use rprof_capture::heap_stack::{self, MAX_FRAME_SIZE, Memory, Registers};
use rprof_capture::return_address::WordKind::{
    self, CoroutineExit, Data, OtherCode, ReturnAddress,
};
use rprof_capture::return_address::{arm64, x86_64};
use rprof_capture::work::{Postponed, WORK_LIMIT, WorkMeter};

/// Classifies the address between two runs of bytes, which `int3` surrounds.
fn classify_x86_64(before: &[u8], after: &[u8]) -> WordKind {
    let code = [&[0xcc; 8], before, after, &[0xcc; 12]].concat();
    let (preceding, following) = code.split_at(8 + before.len());
    x86_64::classify(
        *preceding.last_chunk().unwrap(),
        *following.first_chunk().unwrap(),
    )
}

fn classify_arm64(previous: u32, following: [u32; 3]) -> WordKind {
    let following = following.map(u32::to_le_bytes).concat().try_into().unwrap();
    arm64::classify((u64::from(previous) << 32).to_le_bytes(), following)
}

#[test]
fn every_x86_64_call_is_recognised_at_its_end_only() {
    let calls: [&[u8]; 11] = [
        b"\xe8\x01\x02\x03\x00",         // call rel32
        b"\xff\xd0",                     // call *%rax
        b"\x41\xff\xd4",                 // call *%r12
        b"\xff\x10",                     // call *(%rax)
        b"\xff\x14\x24",                 // call *(%rsp)
        b"\xff\x50\x08",                 // call *8(%rax)
        b"\xff\x54\x24\x08",             // call *8(%rsp)
        b"\xff\x15\x01\x02\x03\x00",     // call *disp32(%rip)
        b"\xff\x90\x01\x02\x03\x00",     // call *disp32(%rax)
        b"\xff\x94\x24\x01\x02\x03\x00", // call *disp32(%rsp)
        b"\xff\x14\xc5\x01\x02\x03\x00", // call *disp32(,%rax,8)
    ];
    for call in calls {
        for length in 0..=call.len() {
            let (before, after) = call.split_at(length);
            let expected = if after.is_empty() {
                ReturnAddress
            } else {
                OtherCode
            };
            assert_eq!(classify_x86_64(before, after), expected, "{before:x?}");
        }
        assert_eq!(classify_x86_64(&[call, b"\xcc"].concat(), b""), OtherCode);
    }
    // jmp *%rax
    assert_eq!(classify_x86_64(b"\xff\xe0", b""), OtherCode);
}

#[test]
fn x86_64_code_that_is_returned_to_without_a_call_is_recognised() {
    let signal_return = b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
    assert_eq!(classify_x86_64(b"", signal_return), ReturnAddress);
    let start_context = b"\xf3\x0f\x1e\xfa\x48\x89\xdc\x48\x8b\x3c\x24";
    assert_eq!(classify_x86_64(b"", start_context), CoroutineExit);
    assert_eq!(classify_x86_64(b"", &start_context[4..]), CoroutineExit);
    assert_eq!(
        classify_x86_64(b"\x90", b"\xe8\x01\x02\x00\x00\x90"),
        CoroutineExit
    );
}

#[test]
fn arm64_calls_are_told_from_jumps() {
    // bl, blr, blraa, blraaz
    for call in [0x97ff_92ac, 0xd63f_0020, 0xd73f_0822, 0xd63f_083f] {
        assert_eq!(classify_arm64(call, [0; 3]), ReturnAddress, "{call:x}");
    }
    // b, br, ret, nop
    for other in [0x17ff_ff67, 0xd61f_0200, 0xd65f_03c0, 0xd503_201f] {
        assert_eq!(classify_arm64(other, [0; 3]), OtherCode, "{other:x}");
    }
}

#[test]
fn a_coroutine_s_exit_is_told_from_ordinary_arm64_code() {
    let start_context = [0xaa13_03e0, 0xb5ff_f5a0, 0x17ff_f27c];
    assert_eq!(classify_arm64(0xd63f_0280, start_context), CoroutineExit);
    assert_eq!(classify_arm64(0xd503_201f, start_context), CoroutineExit);
    assert_eq!(classify_arm64(0x97ff_92ac, start_context), ReturnAddress);
}

const HEAP: Range<u64> = 0x10_0000..0x20_0000;
const RETURN_ADDRESS: u64 = 1;
const EXIT_ADDRESS: u64 = 2;

/// The words of [`HEAP`] that are not zero, with their offsets.
struct Heap<'a>(&'a [(u64, u64)]);

impl Heap<'_> {
    fn read_word(&self, address: u64) -> u64 {
        let word = self.0.iter().find(|it| HEAP.start + it.0 == address);
        word.map_or(0, |it| it.1)
    }

    fn find_end_offset(&mut self, fp: u64) -> u64 {
        let (sp, goroutine, mut work) = (HEAP.start, 0, WorkMeter::default());
        work.start_interrupt(WORK_LIMIT);
        let registers = Registers { sp, fp, goroutine };
        heap_stack::find_last_frame_end(self, &registers, HEAP.end, &work).address - HEAP.start
    }
}

impl Memory for Heap<'_> {
    fn read_pair(&mut self, address: u64) -> Option<[u64; 2]> {
        Some([address, address + 8].map(|it| self.read_word(it)))
    }

    fn classify(&mut self, word: u64) -> Result<WordKind, Postponed> {
        Ok(match word {
            RETURN_ADDRESS => ReturnAddress,
            EXIT_ADDRESS => CoroutineExit,
            _ => Data,
        })
    }

    fn search_return_address(
        &mut self,
        range: Range<u64>,
    ) -> Result<Option<(u64, WordKind)>, Postponed> {
        let classify = |address| (address, self.classify(self.read_word(address)).unwrap());
        Ok(range.step_by(8).map(classify).find(|it| it.1 != Data))
    }
}

#[test]
fn a_heap_stack_ends_at_its_exit() {
    let mut heap = Heap(&[
        (8, RETURN_ADDRESS),
        (64, EXIT_ADDRESS),
        (72, RETURN_ADDRESS),
    ]);
    assert_eq!(heap.find_end_offset(0), 72);
}

#[test]
fn a_heap_stack_without_an_exit_ends_at_a_gap() {
    let last = 8 + MAX_FRAME_SIZE;
    let words = [8, last, last + 8 + MAX_FRAME_SIZE].map(|it| (it, RETURN_ADDRESS));
    assert_eq!(Heap(&words).find_end_offset(0), last + 8);
}

#[test]
fn frame_pointers_lead_past_a_large_frame() {
    let outer = 4 * MAX_FRAME_SIZE;
    let words = [
        (16, HEAP.start + outer),
        (24, RETURN_ADDRESS),
        (outer + 8, EXIT_ADDRESS),
    ];
    assert_eq!(Heap(&words).find_end_offset(HEAP.start + 16), outer + 16);
}

#[test]
fn a_goroutine_gives_the_end_of_only_its_own_stack() {
    let stack = HEAP.start + 4096..HEAP.start + 8192;
    let find_end = |sp| {
        let (fp, goroutine) = (0, HEAP.start);
        let mut heap = Heap(&[(0, stack.start), (8, stack.end)]);
        heap_stack::find_goroutine_end(&mut heap, &Registers { sp, fp, goroutine }, HEAP.end)
    };
    assert_eq!(find_end(stack.end - 64), Some(stack.end));
    assert_eq!(find_end(stack.start - 64), None);
}
