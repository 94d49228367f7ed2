// SPDX-License-Identifier: MIT OR Apache-2.0

//! Boils an unwind table down to a rule for each of its rows.

use gimli::{
    AArch64, BaseAddresses, CallFrameInstruction, CfaRule, FrameDescriptionEntry, Register,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow, Vendor, X86_64,
};
use rprof_symbols::{Fde, LinkAddress, Object, Slice};

use super::expression;
use super::rule::{Base, Recipe, Rule, Value};

/// What a function's table says as a whole, which no one row shows.
#[derive(Default)]
struct Traits {
    /// It declares the return address undefined, though perhaps not from its first instruction.
    is_entry: bool,
    /// It has an x86-64 epilogue.
    returns: bool,
    /// What it forgets to count in its frame. glibc's arm64 resolver leaves out the 16 bytes that
    /// the PLT pushed, and so places the return address above the frame.
    uncounted: i64,
}

impl Traits {
    fn of<'a>(
        section: &impl UnwindSection<Slice<'a>>,
        bases: &BaseAddresses,
        fde: &FrameDescriptionEntry<Slice<'a>>,
    ) -> Option<Self> {
        use CallFrameInstruction::{DefCfaOffset, OffsetExtendedSf, Undefined};

        let (mut traits, cie) = (Self::default(), fde.cie());
        for mut instructions in [
            cie.instructions(section, bases),
            fde.instructions(section, bases),
        ] {
            while let Some(instruction) = instructions.next().ok()? {
                match instruction {
                    Undefined { register } if register == cie.return_address_register() => {
                        traits.is_entry = true
                    }
                    DefCfaOffset { offset: 8 } => traits.returns = true,
                    OffsetExtendedSf {
                        register: AArch64::X30,
                        factored_offset,
                    } if factored_offset.checked_mul(cie.data_alignment_factor()) == Some(8) => {
                        traits.uncounted = 16
                    }
                    _ => {}
                }
            }
        }
        Some(traits)
    }
}

/// An address whose rule is wanted.
pub(super) struct Site<'a> {
    pub(super) object: &'a Object,
    pub(super) address: LinkAddress,
    pub(super) arm64: bool,
    pub(super) in_glibc: bool,
}

impl Site<'_> {
    /// Shows `add` the first address, last address and rule of each row of the function's table,
    /// up to any damage.
    pub(super) fn read(&self, add: impl FnMut(u64, u64, Rule)) {
        // Without this, the instruction that marks pointer authentication is an error.
        let vendor = if self.arm64 {
            Vendor::AArch64
        } else {
            Vendor::Default
        };
        match self.object.fde(self.address) {
            Some(Fde::Eh(mut section, bases, fde)) => {
                section.set_vendor(vendor);
                self.rows(&section, &bases, &fde, add);
            }
            Some(Fde::Debug(mut section, bases, fde)) => {
                section.set_vendor(vendor);
                self.rows(&section, &bases, &fde, add);
            }
            None => {}
        }
    }

    fn rows<'a>(
        &self,
        section: &impl UnwindSection<Slice<'a>>,
        bases: &BaseAddresses,
        fde: &FrameDescriptionEntry<Slice<'a>>,
        mut add: impl FnMut(u64, u64, Rule),
    ) -> Option<()> {
        let traits = Traits::of(section, bases, fde)?;
        let starts_threads = !fde.is_signal_trampoline() && self.starts_threads(traits.returns);
        let mut context = UnwindContext::new();
        let mut rows = fde.rows(section, bases, &mut context).ok()?;
        while let Some(row) = rows.next_row().ok()? {
            let (first, last) = match row.cfa() {
                // What an expression yields may depend on the address.
                CfaRule::Expression(_) if row.contains(self.address.0) => {
                    (self.address.0, self.address.0)
                }
                CfaRule::RegisterAndOffset { .. } if row.start_address() < row.end_address() => {
                    (row.start_address(), row.end_address() - 1)
                }
                _ => continue,
            };
            let link = row.register(fde.cie().return_address_register());
            let is_unsaved = matches!(link, None | Some(RegisterRule::Undefined));
            let rule = match traits.is_entry && is_unsaved {
                true => Rule::Entry,
                false => Rule::Table(Recipe {
                    starts_threads,
                    ..self.recipe(section, fde, row, &traits)
                }),
            };
            add(first, last, rule);
        }
        Some(())
    }

    fn recipe<'a>(
        &self,
        section: &impl UnwindSection<Slice<'a>>,
        fde: &FrameDescriptionEntry<Slice<'a>>,
        row: &UnwindTableRow<usize>,
        traits: &Traits,
    ) -> Recipe {
        let evaluate = |program: &UnwindExpression<usize>| {
            let (program, encoding) = (program.get(section).ok()?, fde.cie().encoding());
            expression::reduce(program.operations(encoding), self.address.0, |r| {
                self.base(r)
            })
        };
        let saved = |register| match row.register(register).unwrap_or(RegisterRule::SameValue) {
            RegisterRule::Undefined | RegisterRule::SameValue => Value::sum(self.base(register), 0),
            RegisterRule::Offset(offset) => {
                Value::word(Base::Cfa, offset.saturating_sub(traits.uncounted))
            }
            RegisterRule::ValOffset(offset) => Value::sum(Base::Cfa, offset),
            RegisterRule::Register(other) => Value::sum(self.base(other), 0),
            RegisterRule::Expression(program) => evaluate(&program)
                .and_then(expression::load)
                .unwrap_or(Value::UNKNOWN),
            RegisterRule::ValExpression(program) => evaluate(&program).unwrap_or(Value::UNKNOWN),
            _ => Value::UNKNOWN,
        };
        Recipe {
            cfa: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => Value::sum(
                    self.base(*register),
                    offset.saturating_add(traits.uncounted),
                ),
                CfaRule::Expression(program) => evaluate(program).unwrap_or(Value::UNKNOWN),
            },
            pc: saved(fde.cie().return_address_register()),
            fp: saved(if self.arm64 {
                AArch64::X29
            } else {
                X86_64::RBP
            }),
            // The call itself overwrote the caller's link register.
            spare: if self.arm64 {
                Value::UNKNOWN
            } else {
                saved(X86_64::RBX)
            },
            arm64: self.arm64,
            signal: fde.is_signal_trampoline(),
            starts_threads: false,
        }
    }

    fn base(&self, register: Register) -> Base {
        match (self.arm64, register) {
            (true, AArch64::SP) | (false, X86_64::RSP) => Base::Sp,
            (true, AArch64::X29) | (false, X86_64::RBP) => Base::Fp,
            (true, AArch64::X30) | (false, X86_64::RBX) => Base::Spare,
            _ => Base::Unknown,
        }
    }

    /// Recognises the two functions of glibc from which a program's own code is first called.
    ///
    /// On x86-64 they keep no frame pointer, so a chain ends there, and stripping takes their
    /// names. But of glibc's functions that call a program's, only three never return. The third
    /// runs the exit handlers, and `exit` follows it.
    fn starts_threads(&self, returns: bool) -> bool {
        let Some(function) = self.object.function(self.address) else {
            return false;
        };
        if let Some(name) = &function.name {
            return matches!(
                &**name,
                "__libc_start_main" | "__libc_start_call_main" | "start_thread"
            );
        }
        let precedes_exit = || {
            let end = function.start.0.saturating_add(function.length);
            let next = self
                .object
                .function(LinkAddress(end.saturating_add(15) & !15));
            next.and_then(|next| next.name).as_deref() == Some("exit")
        };
        self.in_glibc && !self.arm64 && !returns && !precedes_exit()
    }
}
