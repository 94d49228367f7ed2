// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The words of one stack, in memory that follows how many are known and not how deep it is.

/// How many words are kept together.
const BLOCK: usize = 128;

/// Words by their distance from the top, with zero for one that is unknown.
#[derive(Clone, Debug, Default)]
pub(super) struct Shadow {
    /// Where the words end.
    pub(super) top: u64,
    /// How many are not zero.
    known: usize,
    blocks: Vec<Option<Box<[u64; BLOCK]>>>,
}

impl Shadow {
    pub(super) fn reset(&mut self, top: u64) {
        (self.top, self.known) = (top, 0);
        self.blocks.clear();
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<u64> {
        let block = self.blocks.get(index / BLOCK)?.as_ref()?;
        Some(block[index % BLOCK]).filter(|&word| word != 0)
    }

    #[inline]
    pub(super) fn set(&mut self, index: usize, word: u64) {
        if self.blocks.len() <= index / BLOCK {
            self.blocks.resize(index / BLOCK + 1, None);
        }
        let block = self.blocks[index / BLOCK].get_or_insert_with(|| Box::new([0; BLOCK]));
        let old = std::mem::replace(&mut block[index % BLOCK], word);
        self.known = self.known + usize::from(word != 0) - usize::from(old != 0);
    }

    pub(super) fn known(&self) -> usize {
        self.known
    }

    /// Those of the first `depth` words that are known.
    pub(super) fn values(&self, depth: usize) -> impl Iterator<Item = u64> + '_ {
        let blocks = (0..depth).step_by(BLOCK).zip(&self.blocks);
        blocks
            .filter_map(move |(start, block)| Some(&block.as_ref()?[..BLOCK.min(depth - start)]))
            .flat_map(|words| words.iter().copied().filter(|&word| word != 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_an_array_does() {
        let (mut random, mut shadow) = (fastrand::Rng::with_seed(1), Shadow::default());
        for _ in 0..50 {
            let mut array = [0; 5 * BLOCK];
            shadow.reset(0);
            for _ in 0..1 << random.u8(..10) {
                let (index, word) = (random.usize(..array.len()), random.u64(..3));
                array[index] = word;
                shadow.set(index, word);
            }
            let known = |depth| array[..depth].iter().copied().filter(|&word| word != 0);
            let depth = random.usize(..=array.len());
            assert!(shadow.values(depth).eq(known(depth)));
            assert_eq!(shadow.known(), known(array.len()).count());
            assert!((0..array.len()).all(|index| shadow.get(index).unwrap_or(0) == array[index]));
        }
    }
}
