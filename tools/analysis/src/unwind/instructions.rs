// SPDX-License-Identifier: MIT OR Apache-2.0

//! Recognises the few arm64 and x86-64 instructions that matter where there is no unwind table.

use memchr::memmem::rfind;
use memchr::memrchr;
use rprof_symbols::{LinkAddress, Object};

const X86_PUSH_RBP: u8 = 0x55;
const X86_MOV_RSP_RBP: [&[u8; 3]; 2] = [b"\x48\x89\xe5", b"\x48\x8b\xec"];
const X86_SUB_RSP: [&[u8; 3]; 2] = [b"\x48\x83\xec", b"\x48\x81\xec"];
/// The most bytes of other instructions that a compiler is taken to put between those that start a frame.
const X86_PUSH_TO_MOV: usize = 64;

/// The instruction before a would-be return address.
#[derive(Clone, Copy)]
pub(super) enum Call {
    To(u64),
    Indirect,
    None,
}

impl Call {
    pub(super) fn before(object: &Object, address: u64, arm64: bool) -> Self {
        let Some(code) = object.code(LinkAddress(address.saturating_sub(8)), 8) else {
            return Self::Indirect;
        };
        let last = instruction(&code[4..]);
        if arm64 {
            match last >> 26 {
                0b100101 => {
                    Self::To(address.wrapping_add_signed(i64::from((last << 6) as i32 >> 4) - 4))
                }
                0b110101 if last & 0xfeff_f000 == 0xd63f_0000 => Self::Indirect,
                _ => Self::None,
            }
        } else if code[3] == 0xe8 {
            Self::To(address.wrapping_add_signed((last as i32).into()))
        } else if code
            .windows(2)
            .any(|pair| pair[0] == 0xff && pair[1] & 0x38 == 0x10)
        {
            Self::Indirect
        } else {
            Self::None
        }
    }
}

fn instruction(bytes: &[u8]) -> u32 {
    bytes
        .first_chunk()
        .map_or(0, |word| u32::from_le_bytes(*word))
}

/// Where in `code` the frame pointer was last set, and where room was last made on the stack.
///
/// Both are the ends of instructions.
pub(super) fn last_stack_changes(code: &[u8], arm64: bool) -> (Option<usize>, Option<usize>) {
    if arm64 {
        let after = |test: fn(u32) -> bool| {
            let mut words = code.as_chunks().0.iter().copied().map(u32::from_le_bytes);
            words.rposition(test).map(|index| 4 * index + 4)
        };
        return (after(arm64_sets_frame_pointer), after(arm64_makes_room));
    }
    let last =
        |code, forms: [&[u8; 3]; 2]| forms.into_iter().filter_map(|it| rfind(code, it)).max();
    // A function without a frame may use `rbp` for the address of its lowest variable. It then makes room between
    // saving the register and setting it.
    let starts_frame = |&start: &usize| {
        let before = &code[start.saturating_sub(X86_PUSH_TO_MOV)..start];
        memrchr(X86_PUSH_RBP, before) > last(before, X86_SUB_RSP)
    };
    let set_up = last(code, X86_MOV_RSP_RBP).filter(starts_frame);
    let end = |start: usize| start + 3;
    (set_up.map(end), last(code, X86_SUB_RSP).map(end))
}

/// Whether `address` is at a `ret`, or first in its function: at `endbr64`, or first in its segment.
pub(super) fn is_x86_call_boundary(object: &Object, address: LinkAddress) -> bool {
    matches!(
        object.code(address, 4),
        Some([0xc3, ..] | [0xf3, 0x0f, 0x1e, 0xfa])
    ) || (object
        .code(LinkAddress(address.0.wrapping_sub(1)), 1)
        .is_none()
        && object.code(address, 1).is_some())
}

/// The function that x86-64's alignment padding at `address` runs into.
///
/// glibc's checking string functions fall through it into the plain ones, and no table covers it.
pub(super) fn after_padding(
    object: &Object,
    address: LinkAddress,
    arm64: bool,
) -> Option<LinkAddress> {
    let mut prefixed = object.code(address, 8).filter(|_| !arm64)?;
    while let [0x66 | 0x2e, rest @ ..] = prefixed {
        prefixed = rest;
    }
    if !prefixed.starts_with(&[0x0f, 0x1f]) {
        return None;
    }
    let end = LinkAddress((address.0 | 63).checked_add(1)?);
    let rest = object.code(address, (end.0 - address.0) as usize)?;
    let is_nop = |byte: &u8| b"\x00\x0f\x1f\x2e\x40\x44\x66\x80\x84\x90".contains(byte);
    let length = rest.iter().take_while(|byte| is_nop(byte)).count() as u64;
    Some(LinkAddress((address.0 + length) & !15)).filter(|&next| next > address)
}

/// `add x29, sp, #n`, of which `mov x29, sp` is one.
fn arm64_sets_frame_pointer(word: u32) -> bool {
    word & 0xffc0_03ff == 0x9100_03fd
}

fn arm64_makes_room(word: u32) -> bool {
    const FORMS: [(u32, u32); 4] = [
        (0xff80_03ff, 0xd100_03ff), // sub sp, sp, #n
        (0xffe0_03ff, 0xcb20_03ff), // sub sp, sp, xn
        (0x3bc0_03e0, 0x2980_03e0), // stp a, b, [sp, #n]!
        (0x3b20_0fe0, 0x3800_0fe0), // str a, [sp, #n]!
    ];
    FORMS.iter().any(|&(mask, form)| word & mask == form)
}

/// Whether `address` is in, or the byte before, `mov x8, #__NR_rt_sigreturn; svc #0`.
pub(super) fn is_arm64_signal_return(object: &Object, address: LinkAddress) -> bool {
    const TRAMPOLINE: &[u8] = b"\x68\x11\x80\xd2\x01\x00\x00\xd4";
    let next = address.0.saturating_add(1) & !3;
    let starts_at = |start| object.code(LinkAddress(start), TRAMPOLINE.len()) == Some(TRAMPOLINE);
    starts_at(next) || starts_at(next.wrapping_sub(4))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_starts_where_rbp_points_to_its_saved_self() {
        // push %rbp; xor %eax, %eax; mov %rsp, %rbp; sub $16, %rsp
        let framed = b"\x55\x31\xc0\x48\x89\xe5\x48\x83\xec\x10";
        assert_eq!(last_stack_changes(framed, false), (Some(6), Some(9)));
    }

    #[test]
    fn the_address_of_a_variable_in_rbp_is_no_frame() {
        // push %rbp; push %rbx; sub $24, %rsp; mov %rsp, %rbp
        let frameless = b"\x55\x53\x48\x83\xec\x18\x48\x89\xe5";
        assert_eq!(last_stack_changes(frameless, false), (None, Some(5)));
    }
}
