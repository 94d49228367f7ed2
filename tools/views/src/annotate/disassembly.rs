// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns arm64 and x86 machine code into text.

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter};
use rprof_wire::description::machine;
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

/// ELF's number for 32-bit x86.
const I386: u16 = 3;

/// The marks of branch protection, which the arm64 decoder knows only by number.
const HINTS: [(&str, &str); 6] = [
    ("hint #0x19", "paciasp"),
    ("hint #0x1d", "autiasp"),
    ("hint #0x20", "bti"),
    ("hint #0x22", "bti c"),
    ("hint #0x24", "bti j"),
    ("hint #0x26", "bti jc"),
];

pub(super) struct Decoded {
    pub(super) address: u64,
    pub(super) length: u64,
    pub(super) text: String,
    /// Where it branches to, if it says so itself.
    pub(super) target: Option<u64>,
}

/// The instructions of `code`, which is at `start`, unless its architecture is another.
pub(super) fn disassemble(machine: u16, start: u64, code: &[u8]) -> Option<Vec<Decoded>> {
    match machine {
        machine::X86_64 => Some(x86(64, start, code)),
        I386 => Some(x86(32, start, code)),
        machine::ARM64 => {
            let words = code.as_chunks().0.iter().zip(0..);
            let decode = |(word, index): (_, u64)| arm64(start.wrapping_add(4 * index), word);
            Some(words.map(decode).collect())
        }
        _ => None,
    }
}

fn x86(bits: u32, start: u64, code: &[u8]) -> Vec<Decoded> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    let decoder = Decoder::with_ip(bits, code, start, DecoderOptions::NONE);
    let instructions = decoder.into_iter().map(|instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        Decoded {
            address: instruction.ip(),
            length: instruction.len() as u64,
            text,
            target: Some(instruction.near_branch_target()).filter(|&target| target != 0),
        }
    });
    instructions.collect()
}

fn arm64(address: u64, word: &[u8; 4]) -> Decoded {
    let mut decoded = Decoded {
        address,
        length: 4,
        text: String::new(),
        target: None,
    };
    let instruction = InstDecoder::default().decode(&mut U8Reader::new(word));
    let Some(instruction) = instruction.ok().filter(|it| it.opcode != Opcode::Invalid) else {
        let word = u32::from_le_bytes(*word);
        decoded.text = format!(".inst {word:#010x}");
        return decoded;
    };
    decoded.text = instruction.to_string();
    if let Some(&(_, name)) = HINTS.iter().find(|(hint, _)| *hint == decoded.text) {
        decoded.text = name.into();
    }
    for operand in instruction.operands {
        if let Operand::PCOffset(offset) = operand {
            let is_page = instruction.opcode == Opcode::ADRP;
            let base = if is_page { address & !0xfff } else { address };
            let target = base.wrapping_add_signed(offset);
            decoded.text = (decoded.text).replace(&operand.to_string(), &format!("{target:#x}"));
            decoded.target = (!is_page).then_some(target);
        }
    }
    decoded
}

#[cfg(test)]
mod tests {
    #[test]
    fn arm64_has_absolute_targets_and_survives_unknown_words() {
        // The last is SVE's `ptrue p0.b`.
        let words = [
            0xd503_245f_u32,
            0xd503_233f,
            0xb000_0002,
            0x17ff_fffd,
            0x2518_e3e0,
        ];
        let code = words.map(u32::to_le_bytes).concat();
        let decoded = super::disassemble(super::machine::ARM64, 0x1230, &code).unwrap();
        let texts: Vec<_> = decoded.iter().map(|it| it.text.as_str()).collect();
        let expected = [
            "bti c",
            "paciasp",
            "adrp x2, 0x2000",
            "b 0x1230",
            ".inst 0x2518e3e0",
        ];
        assert_eq!(texts, expected);
    }
}
