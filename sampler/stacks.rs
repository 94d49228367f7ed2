// SPDX-License-Identifier: GPL-2.0

//! Takes a sample's stack: the kernel's frames, and the user's frames or words beneath them.

use core::mem::MaybeUninit;

use kernel::prelude::*;

use super::kernel_stack::KernelWalker;
use super::notes::Notes;
use super::overflows::Glimpse;
use super::page_reader::SampleContext;
use super::spaces::Space;
use super::tables::Counting;
use super::user_stack::{MAX_CHAIN_DEPTH, User, UserState};
use crate::capture::packer::{Packer, Slots};
use crate::capture::shadows::Shadows;
use crate::capture::table::{Chain, Key, Side, Stack};
use crate::capture::tree::Tree;
use crate::capture::work::{Postponed, WorkMeter, cost};
use crate::platform::{Array, Slice, array, gfp, slice};
use crate::sys::interrupt::{Interrupt, UserRegs};
use crate::wire::bytes::Writer;
use crate::wire::config::{Config, Stacks};
use crate::wire::sample::{Head, Mode, Shape};
use crate::wire::stack::MAX_SIZE;

/// More than the frames that a stack can have besides the user's return addresses.
pub(super) const KERNEL_FRAMES: usize = 200;

/// What a stack is taken from.
pub(super) struct Scene<'a> {
    pub(super) interrupt: &'a Interrupt,
    /// Has the kernel's frames, if they are not those of the code that is interrupted.
    pub(super) glimpse: Option<&'a Glimpse>,
    pub(super) space: Option<&'a mut Space>,
    pub(super) notes: &'a mut Notes,
    pub(super) work: &'a WorkMeter,
}

impl<'a> Scene<'a> {
    #[inline(always)]
    fn kernel_chain<'b>(&self, walker: &'b mut KernelWalker) -> Chain<'b>
    where
        'a: 'b,
    {
        let chain = match self.glimpse {
            Some(glimpse) => glimpse.chain(self.interrupt),
            None => walker.walk(
                &self.interrupt.kernel_stack(),
                self.interrupt.pc(),
                self.work,
            ),
        };
        self.work.charge_each(chain.0.len(), cost::SLOW_FRAME);
        chain
    }

    /// The user's side, if the thread has one.
    #[inline(always)]
    fn user<'b>(
        &'b mut self,
        storage: &'b mut MaybeUninit<UserRegs>,
        (thread, mode): (u64, Mode),
        state: &'b mut UserState,
    ) -> Option<User<'b>> {
        let (space, memory) = (self.space.as_mut()?, self.interrupt.user_memory()?);
        let regs = self.interrupt.user_regs(storage)?;
        Some(User {
            context: SampleContext {
                memory,
                notes: self.notes,
                work: self.work,
            },
            space,
            state,
            regs,
            thread,
            version: self.interrupt.mappings_version(),
            pc: (mode != Mode::User).then_some(regs.pc),
        })
    }
}

/// One CPU's means of finding frames.
pub(super) struct Walker {
    kernel: KernelWalker,
    user: UserState,
    /// The PC, the link and the return addresses of a user chain.
    frames: Slice<u64>,
}

impl Walker {
    /// Returns `None` if no stacks are asked for. Context: may sleep.
    pub(super) fn new(config: &Config) -> Result<Option<KBox<Self>>> {
        let depth = match config.stacks {
            Stacks::None => return Ok(None),
            Stacks::FramePointers => MAX_CHAIN_DEPTH.min(config.depth as usize),
            Stacks::Full => 0,
        };
        let walker = Self {
            kernel: KernelWalker::new()?,
            user: UserState::new()?,
            frames: slice(depth.saturating_add(2), |_| Ok(0))?,
        };
        Ok(Some(KBox::new(walker, gfp())?))
    }

    /// Writes the sample with its stack, to a packer that has been prepared. Context: a tick.
    #[inline(never)]
    pub(super) fn write(
        &mut self,
        coder: &mut Coder,
        packer: &mut Packer<impl Slots>,
        head: &Head,
        mut scene: Scene<'_>,
    ) {
        let work = scene.work;
        coder.follow(packer, work);
        let mut out = Writer::at(&mut *coder.encoded, 0);
        if head.mode != Mode::User {
            let chain = scene.kernel_chain(&mut self.kernel);
            let accept = |frame| scene.notes.accept_kernel_frame(frame, work);
            coder.tree.write(&mut out, 0, chain, work, accept);
        }

        let mut storage = MaybeUninit::uninit();
        let user = scene.user(&mut storage, (head.thread, head.mode), &mut self.user);
        let shape = user.map_or(Shape::Kernel, |mut user| {
            let shadows = coder.shadows.as_mut();
            if shadows.is_some_and(|it| user.write_words(&mut out, it).is_some()) {
                return Shape::Words;
            }
            let (chain, owner) = (user.walk_frames(&mut self.frames), user.space.generation);
            let accept = |frame| user.accept_frame(frame);
            coder.tree.write(&mut out, owner, chain, work, accept);
            Shape::Chain
        });
        self.user.finish_sample(scene.notes);

        let length = out.position();
        packer.sample_with_stack(head, shape, &*coder.encoded, length);
    }

    /// Counts the sample with its stack. Context: a tick.
    #[inline(never)]
    pub(super) fn count(
        &mut self,
        counting: &mut Counting,
        key: &Key,
        weight: u64,
        mut scene: Scene<'_>,
    ) {
        let (mut storage, work) = (MaybeUninit::uninit(), scene.work);
        let kernel = (key.mode != Mode::User).then(|| scene.kernel_chain(&mut self.kernel));
        match scene.user(&mut storage, (key.thread, key.mode), &mut self.user) {
            Some(mut user) => {
                let stack = Stack {
                    kernel,
                    user: Some(user.walk_storable_frames(&mut self.frames)),
                };
                counting.count(key, weight, Some(&stack), |side, frame| match side {
                    Side::Kernel => user.context.notes.accept_kernel_frame(frame, work),
                    Side::User if !work.try_charge(cost::STORED_FRAME) => Err(Postponed),
                    Side::User => user.accept_frame(frame),
                });
            }
            None => {
                let accept = |_, frame| scene.notes.accept_kernel_frame(frame, work);
                counting.count(key, weight, Some(&Stack { kernel, user: None }), accept);
            }
        }
        self.user.finish_sample(scene.notes);
    }
}

/// What the stacks of one stream's current group refer back to.
pub(super) struct Coder {
    group: Option<u32>,
    tree: Tree,
    shadows: Option<Shadows>,
    encoded: Array<u8, MAX_SIZE>,
}

impl Coder {
    /// Returns `None` if no stacks are asked for. Context: may sleep.
    pub(super) fn new(config: &Config) -> Result<Option<KBox<Self>>> {
        let shadows = match config.stacks {
            Stacks::None => return Ok(None),
            Stacks::FramePointers => None,
            Stacks::Full => Some(Shadows::new(config.stack_kb as usize)?),
        };
        let coder = Self {
            group: None,
            tree: Tree::new()?,
            shadows,
            encoded: array(0)?,
        };
        Ok(Some(KBox::new(coder, gfp())?))
    }

    /// Writes a sample whose frames have all been noted, to a packer that has been prepared.
    pub(super) fn write(
        &mut self,
        packer: &mut Packer<impl Slots>,
        head: &Head,
        stack: &Stack<'_>,
    ) {
        let mut work = WorkMeter::default();
        // This is no interrupt.
        work.start_interrupt(i32::MAX);
        self.follow(packer, &work);
        let mut out = Writer::at(&mut *self.encoded, 0);
        for chain in [stack.kernel, stack.user].into_iter().flatten() {
            self.tree.write(&mut out, 0, chain, &work, |_| Ok(true));
        }
        let (shape, length) = (
            stack.user.map_or(Shape::Kernel, |_| Shape::Chain),
            out.position(),
        );
        packer.sample_with_stack(head, shape, &*self.encoded, length);
    }

    #[inline(always)]
    fn follow(&mut self, packer: &Packer<impl Slots>, work: &WorkMeter) {
        if self.group != Some(packer.group()) {
            self.start_group(packer.group(), work);
        }
    }

    #[cold]
    fn start_group(&mut self, group: u32, work: &WorkMeter) {
        self.group = Some(group);
        self.tree.clear();
        if let Some(shadows) = &mut self.shadows {
            shadows.clear(work);
        }
    }
}
