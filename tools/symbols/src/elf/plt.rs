// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the stubs in procedure linkage tables, and whom each one calls.
//!
//! Linkers order and size their stubs in many ways, but each stub jumps through a slot of the
//! global offset table, and the relocation of that slot names the target.

use std::collections::HashMap;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Rela64, Sym64};

use super::{Elf, array};
use crate::intervals::span;

/// What a stub leads to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    /// The symbol whose name is at this offset in the file.
    Named(usize),
    /// Whatever the resolver at this address chooses.
    Resolved(u64),
}

/// A stub's place in its section, and the address of its slot.
type Stub = (Range<usize>, u64);

impl Elf {
    pub(crate) fn stubs(&self) -> Vec<(Range<u64>, Target)> {
        let (decode, indirect): (fn(_, _) -> _, _) = match elf::Machine(self.headers.machine) {
            elf::EM_X86_64 => (x86_64_stubs, elf::R_X86_64_IRELATIVE),
            elf::EM_AARCH64 => (arm64_stubs, elf::R_AARCH64_IRELATIVE),
            _ => return Vec::new(),
        };
        let mut by_slot = HashMap::new();
        for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
            let Some(crate::unwind::Section { address, bytes }) = self.loaded(name) else {
                continue;
            };
            for (place, slot) in decode(address, bytes) {
                let start = address.wrapping_add(place.start as u64);
                by_slot.insert(slot, span(start, place.len() as u64));
            }
        }

        let mut stubs = Vec::new();
        for table in [".rela.plt", ".rela.iplt", ".rela.dyn"].map(|name| self.section(name)) {
            let Some(table) = table.filter(|_| !by_slot.is_empty()) else {
                continue;
            };
            for relocation in array::<Rela64<LE>>(self.raw(table).unwrap_or_default()) {
                let Some(range) = by_slot.remove(&relocation.r_offset.get(LE)) else {
                    continue;
                };
                let target = match relocation.r_type(LE, false) == indirect {
                    true => Some(Target::Resolved(relocation.r_addend.get(LE) as u64)),
                    false => self.import(relocation.r_sym(LE, false)),
                };
                stubs.extend(target.map(|target| (range, target)));
            }
        }
        stubs
    }

    fn import(&self, index: u32) -> Option<Target> {
        let table = self.section(".dynsym")?;
        let symbol = array::<Sym64<LE>>(self.raw(table).ok()?).get(index as usize)?;
        let name = self.name_offset(table, symbol.st_name.get(LE)).ok()?;
        Some(Target::Named(name))
    }
}

/// Stubs are `[endbr64] [bnd] jmp *slot(%rip)`, and take 8 or 16 bytes.
fn x86_64_stubs(address: u64, code: &[u8]) -> Vec<Stub> {
    let slot = |start: usize| {
        let rest = code.get(start..)?;
        let rest = rest.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(rest);
        let rest = rest.strip_prefix(b"\xf2").unwrap_or(rest);
        let (step, rest) = rest.strip_prefix(b"\xff\x25")?.split_first_chunk()?;
        let next = address.wrapping_add((code.len() - rest.len()) as u64);
        Some(next.wrapping_add_signed(i32::from_le_bytes(*step).into()))
    };
    let is_short = code
        .get(..8)
        .is_some_and(|first| first.starts_with(b"\xff\x25") && first.ends_with(b"\x66\x90"));
    let size = if is_short { 8 } else { 16 };
    let stub = |start| Some((start..start + size, slot(start)?));
    (0..code.len()).step_by(size).filter_map(stub).collect()
}

/// Stubs are `[bti c]; adrp x16, page; ldr x17, [x16, offset]; add …; [autia1716]; br x17`.
fn arm64_stubs(address: u64, code: &[u8]) -> Vec<Stub> {
    const BTI_C: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;
    let word = |at: usize| Some(u32::from_le_bytes(*code.get(at..)?.first_chunk()?));
    let stub = |at: usize| {
        let adrp = word(at).filter(|word| word & 0x9f00_001f == 0x9000_0010)?;
        let ldr = word(at + 4).filter(|word| word & 0xffc0_03ff == 0xf940_0211)?;
        let branch = [at + 12, at + 16]
            .into_iter()
            .find(|&at| word(at) == Some(BR_X17))?;
        let (high, low) = ((adrp << 8) as i32 >> 13, (adrp >> 29) as i32 & 3);
        let pages = high * 4 + low;
        let page = address.wrapping_add(at as u64) & !0xfff;
        let offset = (i64::from(pages) << 12) + i64::from((ldr >> 10) & 0xfff) * 8;
        let landing = at.checked_sub(4).filter(|&at| word(at) == Some(BTI_C));
        Some((
            landing.unwrap_or(at)..branch + 4,
            page.wrapping_add_signed(offset),
        ))
    };
    (0..code.len()).step_by(4).filter_map(stub).collect()
}
