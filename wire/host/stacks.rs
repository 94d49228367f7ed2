// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rebuilds each sample's stack from its bytes and the earlier stacks of its group.

mod shadow;

use self::shadow::Shadow;
use crate::bytes::{Malformed, Reader, unzigzag};
use crate::config::MAX_DEPTH;
use crate::sample::{Head, Mode, Shape};
use crate::stack::{DICTIONARY_SIZE, MAX_SHADOWS, MAX_WORDS, PREFIX_NODE};
use crate::stack::{chain_flag, value_kind, words_flag};

type Dictionary = crate::stack::Dictionary<Box<[u64; DICTIONARY_SIZE]>>;

/// A chain holds the PC and the link register besides its return addresses.
const MAX_FRAMES: usize = MAX_DEPTH as usize + 2;

/// A sample's stack.
#[derive(Clone, Copy, Debug)]
pub enum Stack<'a> {
    /// None was asked for.
    NotRequested,
    /// The board left it out, to stay within its budget or for want of room.
    Dropped,
    /// It depends on a packet that did not arrive.
    Lost,
    /// It is here.
    Taken {
        /// The kernel's frames, unless the sample is a user sample.
        kernel: Option<Chain<'a>>,
        /// The user's frames, unless the thread has none that are its own.
        user: Option<User<'a>>,
    },
}

/// The user's side of a stack.
#[derive(Clone, Copy, Debug)]
pub enum User<'a> {
    /// What the frame pointers led to.
    Chain(Chain<'a>),
    /// What an unwinder needs.
    Words(Words<'a>),
}

/// Frames that the board found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chain<'a> {
    /// The instruction that was interrupted, or that user code resumes at.
    pub pc: u64,
    /// The link register on arm64, or the code address on top of the stack on x86-64. It is the
    /// return address only if the function at `pc` has not set up a frame.
    pub link: Option<u64>,
    /// Return addresses, innermost first. The byte before each is in its caller.
    pub callers: &'a [u64],
    /// The walk ended on something other than the mark of a stack's end.
    pub cut: bool,
    /// That was the board's limit on the work of one interrupt. `pc` is zero if it is unknown.
    pub is_partial: bool,
}

/// The registers and stack words that point to code, or up the stack. All others are unknown.
///
/// Code addresses are free of pointer authentication.
#[derive(Clone, Copy, Debug)]
pub struct Words<'a> {
    /// The instruction that was interrupted, or that user code resumes at; zero if unknown.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer.
    pub fp: Option<u64>,
    /// The link register.
    pub lr: Option<u64>,
    /// The stack goes on above [`Words::top`].
    pub cut: bool,
    /// The board's limit on the work of one interrupt may have left words unknown.
    pub is_partial: bool,
    /// Where the words end that hold for this sample.
    verified_end: u64,
    /// It also holds words below the stack pointer, which are stale.
    shadow: &'a Shadow,
}

impl Words<'_> {
    /// Where the words end.
    #[inline]
    pub fn top(&self) -> u64 {
        self.shadow.top
    }

    /// The word at `address`, if it is known.
    #[inline]
    pub fn read(&self, address: u64) -> Option<u64> {
        let below = self
            .top()
            .checked_sub(address)
            .filter(|below| below % 8 == 0 && (self.sp..self.verified_end).contains(&address))?;
        self.shadow.get((below as usize / 8).checked_sub(1)?)
    }

    /// The words that are known, from the top down.
    pub fn values(&self) -> impl Iterator<Item = u64> + '_ {
        self.shadow.values((self.top() - self.sp) as usize / 8)
    }

    /// At least as many as there are [`Words::values`], without counting them.
    #[inline]
    pub fn most_values(&self) -> usize {
        self.shadow.known()
    }
}

#[derive(Clone, Copy)]
struct Node {
    parent: usize,
    address: u64,
}

/// What one group's stacks have said so far.
pub(super) struct Group {
    tree: Vec<Node>,
    kernel_frames: Vec<u64>,
    user_frames: Vec<u64>,
    /// Made when it is first needed, as a stream may be only a name.
    dictionary: Option<Dictionary>,
    shadows: Vec<Shadow>,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            tree: vec![Node {
                parent: 0,
                address: 0,
            }],
            kernel_frames: Vec::new(),
            user_frames: Vec::new(),
            dictionary: None,
            shadows: Vec::new(),
        }
    }
}

impl Group {
    pub(super) fn clear(&mut self) {
        self.tree.truncate(1);
        self.dictionary = None;
        self.shadows.clear();
    }

    pub(super) fn read(
        &mut self,
        head: &Head,
        shape: Shape,
        bytes: &[u8],
    ) -> Result<Stack<'_>, Malformed> {
        let from = &mut Reader::new(bytes);
        let user_pc = (head.mode == Mode::User).then_some(head.pc);
        let kernel = match user_pc {
            Some(_) => None,
            None => Some(read_chain(
                from,
                Some(head.pc),
                &mut self.tree,
                &mut self.kernel_frames,
            )?),
        };
        let user = match shape {
            Shape::Absent | Shape::Kernel => None,
            Shape::Chain => Some(User::Chain(read_chain(
                from,
                user_pc,
                &mut self.tree,
                &mut self.user_frames,
            )?)),
            Shape::Words => Some(User::Words(read_words(
                from,
                user_pc,
                &mut self.shadows,
                (self.dictionary)
                    .get_or_insert_with(|| Dictionary::new(Box::new([0; DICTIONARY_SIZE]))),
            )?)),
        };
        Ok(Stack::Taken { kernel, user })
    }
}

/// Reads a chain. Without a `pc`, its innermost frame is one.
fn read_chain<'a>(
    from: &mut Reader<'_>,
    pc: Option<u64>,
    tree: &mut Vec<Node>,
    frames: &'a mut Vec<u64>,
) -> Result<Chain<'a>, Malformed> {
    let (mut first, mut node): (u64, usize) = (from.number()?, from.small()?);
    let mut prefix_flags = 0;
    if node == PREFIX_NODE as usize {
        prefix_flags = first << chain_flag::BITS;
        (first, node) = (from.number()?, from.small()?);
    }
    let mut address = tree.get(node).ok_or(Malformed)?.address;
    for _ in 0..first >> chain_flag::BITS {
        address = unzigzag(address, from.number()?);
        tree.push(Node {
            parent: node,
            address,
        });
        node = tree.len() - 1;
    }
    frames.clear();
    while node != 0 && prefix_flags & chain_flag::OUTER_ONLY == 0 {
        if frames.len() == MAX_FRAMES {
            return Err(Malformed);
        }
        frames.push(tree[node].address);
        node = tree[node].parent;
    }
    let mut frames = frames.iter();
    let pc = pc.or_else(|| frames.next().copied()).unwrap_or(0);
    let link = if first & chain_flag::LINK != 0 {
        frames.next().copied()
    } else {
        None
    };
    Ok(Chain {
        pc,
        link,
        callers: frames.as_slice(),
        cut: first & chain_flag::CUT != 0 || prefix_flags != 0,
        is_partial: prefix_flags != 0,
    })
}

fn read_words<'a>(
    from: &mut Reader<'_>,
    pc: Option<u64>,
    shadows: &'a mut Vec<Shadow>,
    dictionary: &mut Dictionary,
) -> Result<Words<'a>, Malformed> {
    let first = from.number()?;
    let index = usize::try_from(first >> words_flag::BITS).map_err(|_| Malformed)?;
    if (shadows.len()..MAX_SHADOWS).contains(&index) {
        shadows.resize(index + 1, Shadow::default());
    }
    let shadow = shadows.get_mut(index).ok_or(Malformed)?;
    if first & words_flag::RESET != 0 {
        shadow.reset(from.number()?);
    }
    let depth: usize = from
        .small()
        .ok()
        .filter(|&depth| depth <= MAX_WORDS)
        .ok_or(Malformed)?;
    let sp = shadow.top.checked_sub(8 * depth as u64).ok_or(Malformed)?;

    let mut register = || Ok(read_value(from, dictionary)?.1.ok_or(Malformed)?.at(sp));
    let pc = pc.map_or_else(&mut register, Ok)?;
    let (lr, fp) = (register()?, register()?);
    let (mut below_top, mut verified_end) = (depth, None);
    while !from.is_empty() {
        let (skipped, value) = read_value(from, dictionary)?;
        let Some(value) = value else {
            let unverified_count = below_top.checked_sub(skipped).ok_or(Malformed)?;
            verified_end = Some(shadow.top - 8 * unverified_count as u64);
            break;
        };
        below_top = below_top
            .checked_sub(skipped.saturating_add(1))
            .ok_or(Malformed)?;
        let place = shadow.top - 8 * (below_top as u64 + 1);
        shadow.set(below_top, value.at(place));
    }
    let known = |value: u64| Some(value).filter(|&value| value != 0);
    let cut = first & words_flag::CUT != 0;
    Ok(Words {
        pc,
        sp,
        fp: known(fp),
        lr: known(lr),
        cut,
        is_partial: verified_end.is_some(),
        verified_end: verified_end.unwrap_or(shadow.top),
        shadow,
    })
}

enum Value {
    Absolute(u64),
    WordsUp(u64),
}

impl Value {
    fn at(self, place: u64) -> u64 {
        match self {
            Self::Absolute(value) => value,
            Self::WordsUp(distance) => place.wrapping_add(distance << 3),
        }
    }
}

/// Reads the number of unchanged words, and the value after them unless it is [`value_kind::PARTIAL`].
#[inline]
fn read_value(
    from: &mut Reader<'_>,
    dictionary: &mut Dictionary,
) -> Result<(usize, Option<Value>), Malformed> {
    let first: usize = from.small()?;
    let value = match first as u64 % (1 << value_kind::BITS) {
        value_kind::OTHER => Value::Absolute(0),
        value_kind::STACK => Value::WordsUp(from.number()?),
        value_kind::CODE => Value::Absolute(dictionary.learn(from.number()?)),
        value_kind::PARTIAL => return Ok((first >> value_kind::BITS, None)),
        kind => {
            let quarter = kind.checked_sub(value_kind::KNOWN).ok_or(Malformed)? as usize;
            let index = (quarter << 8) | usize::from(from.byte()?);
            Value::Absolute(dictionary.known(index).ok_or(Malformed)?)
        }
    };
    Ok((first >> value_kind::BITS, Some(value)))
}
