// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reduces a DWARF expression in an unwind table to a [`Value`], so that no sample has to run it.
//!
//! This covers what toolchains write for PLT stubs, signal frames and realigned stacks, and what
//! OpenSSL's assembly does.

use gimli::{Operation, OperationIter, Register, X86_64};
use rprof_symbols::Slice;

use super::rule::{Base, Value};

#[derive(Clone, Copy)]
enum Term {
    Number(i64),
    Value(Value),
}

/// The value of an expression at the instruction `pc`, unless it is too involved.
pub(super) fn reduce(
    mut operations: OperationIter<Slice<'_>>,
    pc: u64,
    base: impl Fn(Register) -> Base,
) -> Option<Value> {
    use Term::Number;

    // A register's rule starts with this on the stack, and the CFA's own never reaches down to it.
    let mut stack = vec![Term::Value(Value::sum(Base::Cfa, 0))];
    while let Some(operation) = operations.next().ok()? {
        let term = match operation {
            Operation::UnsignedConstant { value } => Number(value as i64),
            Operation::SignedConstant { value } => Number(value),
            // A PLT's rule looks at the low bits, which are the same wherever the file is mapped.
            Operation::RegisterOffset {
                register: X86_64::RA,
                offset,
                ..
            } => Number((pc as i64).wrapping_add(offset)),
            Operation::RegisterOffset {
                register, offset, ..
            } => Term::Value(Value::sum(base(register), offset)),
            Operation::PlusConstant { value } => add(stack.pop()?, value as i64)?,
            Operation::Deref { size: 8, .. } => match stack.pop()? {
                Term::Value(address) => Term::Value(load(address)?),
                Number(_) => return None,
            },
            _ => {
                let (right, left) = (stack.pop()?, stack.pop()?);
                match (operation, left, right) {
                    (Operation::Plus, term, Number(n)) | (Operation::Plus, Number(n), term) => {
                        add(term, n)?
                    }
                    (Operation::Minus, term, Number(n)) => add(term, n.checked_neg()?)?,
                    (Operation::And, Number(a), Number(b)) => Number(a & b),
                    (Operation::Ge, Number(a), Number(b)) => Number((a >= b).into()),
                    (Operation::Shl, Number(a), Number(b)) => {
                        Number(a.checked_shl(b.try_into().ok()?)?)
                    }
                    _ => return None,
                }
            }
        };
        stack.push(term);
    }
    match stack.pop()? {
        Term::Value(value) => Some(value),
        Number(_) => None,
    }
}

/// The word at `address`.
pub(super) fn load(address: Value) -> Option<Value> {
    (!address.load).then(|| Value::word(address.base, address.offset.into()))
}

fn add(term: Term, number: i64) -> Option<Term> {
    Some(match term {
        Term::Number(other) => Term::Number(other.wrapping_add(number)),
        Term::Value(value) if value.load => Term::Value(Value {
            then: value.then.checked_add(number.try_into().ok()?)?,
            ..value
        }),
        Term::Value(value) => Term::Value(Value::sum(
            value.base,
            number.checked_add(value.offset.into())?,
        )),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reduced(bytes: &[u8], pc: u64) -> Option<Value> {
        let encoding = gimli::Encoding {
            address_size: 8,
            format: gimli::Format::Dwarf32,
            version: 1,
        };
        let program = gimli::Expression(Slice::new(bytes, gimli::LittleEndian));
        reduce(program.operations(encoding), pc, |_| Base::Sp)
    }

    #[test]
    fn a_plt_stub_has_pushed_a_word_from_its_twelfth_byte() {
        let plt = [0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22];
        assert_eq!(reduced(&plt, 0x1036), Some(Value::sum(Base::Sp, 8)));
        assert_eq!(reduced(&plt, 0x103b), Some(Value::sum(Base::Sp, 16)));
    }

    #[test]
    fn one_load_is_followed_and_two_are_not() {
        let saved = Value {
            then: 8,
            ..Value::word(Base::Sp, 40)
        };
        assert_eq!(reduced(&[0x77, 40, 0x06, 0x23, 8], 0), Some(saved));
        assert_eq!(reduced(&[0x77, 40, 0x06, 0x06], 0), None);
    }
}
