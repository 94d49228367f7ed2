// SPDX-License-Identifier: MIT OR Apache-2.0

//! Puts a function's samples beside its instructions, in each place that it was compiled.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use rprof_analysis::instruction::{File, Instruction};
use rprof_analysis::table::Table;
use rprof_analysis::text;
use rprof_symbols::{Detail, LinkAddress};
use serde::{Serialize, Serializer};

use super::disassembly::{Decoded, disassemble};
use super::{CONTEXT, Count, Sources, Subject, around};

/// A function of no more instructions fits on a screen.
const SHORT: usize = 32;

/// One compiled function: the one that is annotated, or one that it is inlined into.
#[derive(Serialize)]
pub(super) struct Code {
    pub(super) name: Option<String>,
    #[serde(serialize_with = "hexadecimal")]
    pub(super) start: u64,
    pub(super) instructions: Vec<Step>,
    /// How many it has, shown or not.
    #[serde(skip)]
    pub(super) length: usize,
}

#[derive(Serialize)]
pub(super) struct Step {
    #[serde(serialize_with = "hexadecimal")]
    pub(super) address: u64,
    #[serde(flatten)]
    pub(super) count: Count,
    pub(super) text: Option<String>,
    #[serde(flatten)]
    pub(super) origin: Option<Origin>,
    /// Its place among all instructions of the function.
    #[serde(skip)]
    pub(super) index: usize,
}

/// The innermost line that an instruction was compiled from.
#[derive(PartialEq, Serialize)]
pub(super) struct Origin {
    pub(super) source: String,
    pub(super) line: u32,
    #[serde(skip)]
    pub(super) text: Option<String>,
}

impl Code {
    pub(super) fn is_decoded(&self) -> bool {
        self.instructions.iter().all(|step| step.text.is_some())
    }
}

/// JSON's numbers cannot hold a kernel's addresses.
fn hexadecimal<S: Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{address:#x}"))
}

/// A compiled function, and its instructions by address. Without its code, they are just the
/// addresses that samples have.
struct Body<'a> {
    file: Option<&'a File>,
    start: u64,
    steps: BTreeMap<u64, Option<Decoded>>,
}

impl<'a> Body<'a> {
    fn new(file: Option<&'a File>, start: u64) -> Self {
        let decoded = file.and_then(|file| {
            let length = file.function(LinkAddress(start))?.length;
            let code = file.code(LinkAddress(start), length.try_into().ok()?)?;
            disassemble(file.machine(), start, code)
        });
        let steps = decoded.into_iter().flatten();
        Self {
            file,
            start,
            steps: steps.map(|step| (step.address, Some(step))).collect(),
        }
    }

    /// The start of the instruction that holds `address`.
    fn step(&mut self, address: u64) -> u64 {
        match self.steps.range(..=address).next_back() {
            Some((&start, Some(step))) if address - start < step.length => start,
            _ => {
                self.steps.insert(address, None);
                address
            }
        }
    }

    fn code(
        self,
        counts: &BTreeMap<u64, Count>,
        context: Option<usize>,
        sources: &mut Sources,
    ) -> Code {
        let steps: Vec<_> = self.steps.iter().collect();
        let marks = (0..steps.len()).filter(|&index| counts.contains_key(steps[index].0));
        let usual = if steps.len() > SHORT { CONTEXT } else { SHORT };
        let shown = around(marks, context.unwrap_or(usual), 0..steps.len()).into_iter();
        let instructions = shown.map(|index| {
            let (&address, decoded) = steps[index];
            Step {
                address,
                count: counts.get(&address).copied().unwrap_or_default(),
                text: decoded.as_ref().map(|decoded| self.text(decoded)),
                origin: self.origin(address, sources),
                index,
            }
        });
        Code {
            name: self.function(self.start).map(|(name, _)| name),
            start: self.start,
            instructions: instructions.collect(),
            length: steps.len(),
        }
    }

    /// The name and start of the function at `address`.
    fn function(&self, address: u64) -> Option<(String, u64)> {
        let function = self.file?.function(LinkAddress(address))?;
        Some((text(function.name?.as_bytes()), function.start.0))
    }

    fn text(&self, decoded: &Decoded) -> String {
        let target = decoded.target.and_then(|target| {
            let (name, start) = self.function(target)?;
            (start != self.start || target == start).then(|| match target.wrapping_sub(start) {
                0 => format!(" <{name}>"),
                offset => format!(" <{name}+{offset:#x}>"),
            })
        });
        decoded.text.clone() + &target.unwrap_or_default()
    }

    fn origin(&self, address: u64, sources: &mut Sources) -> Option<Origin> {
        let frames = self.file?.frames(LinkAddress(address), Detail::Lines);
        let frame = frames.first()?;
        let (source, line) = (text(frame.file.as_ref()?.as_bytes()), frame.line?);
        Some(Origin {
            text: sources.line(&source, line),
            source,
            line,
        })
    }
}

/// The listings, hottest first.
pub(super) fn of(
    subject: &Subject<'_>,
    context: Option<usize>,
    sources: &mut Sources,
) -> Vec<Code> {
    let profile = subject.profile;
    let (mut keys, mut bodies, mut steps) = (Table::default(), Vec::new(), HashMap::default());
    let frames = profile.frames.iter().map(|(_, frame)| frame);
    let frames = frames.filter(|frame| frame.function == subject.function);
    for id in frames.filter_map(|frame| frame.instruction) {
        let Instruction {
            address,
            start,
            file,
        } = &profile.instructions[id];
        let key = (file.as_ref(), start.unwrap_or(*address));
        let body = keys.intern(key).index();
        if body == bodies.len() {
            bodies.push(Body::new(key.0, key.1));
        }
        steps.insert(id, (body, bodies[body].step(*address)));
    }

    let mut counts = vec![BTreeMap::new(); bodies.len()];
    for (step, count) in subject.count(|frame| frame.instruction.map(|id| steps[&id])) {
        if let Some((body, address)) = step {
            counts[body].insert(address, count);
        }
    }
    let mut bodies: Vec<_> = bodies.into_iter().zip(counts).collect();
    bodies.retain(|(_, counts)| !counts.is_empty());
    bodies.sort_by_key(|(_, counts)| Reverse(counts.values().map(|it| it.total).sum::<u64>()));
    let bodies = bodies.into_iter();
    bodies
        .map(|(body, counts)| body.code(&counts, context, sources))
        .collect()
}
