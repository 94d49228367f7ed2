// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tables that hold each distinct value once, and the typed numbers that stand for the values.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::Index;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The place of a `T` in its [`Table`].
///
/// It stores the index plus one, so that an `Option<Id<T>>` takes no more space.
pub struct Id<T>(NonZeroU32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    pub(crate) fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32), PhantomData)
    }

    /// Counts from zero, in the order that the values were first seen.
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

// Deriving these would ask the same of `T`.
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> PartialOrd for Id<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Id<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Debug for Id<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.index())
    }
}

/// Distinct values, in the order that they were first seen.
#[derive(Debug)]
pub struct Table<T> {
    values: Vec<T>,
    /// 32-bit indices of `values`. An `IndexSet` would spend 16 bytes on each index and hash.
    indices: HashTable<u32>,
    hasher: RandomState,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            indices: HashTable::new(),
            hasher: RandomState::default(),
        }
    }
}

impl<T: Hash + Eq> Table<T> {
    /// The number of `value`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, value: T) -> Id<T> {
        let hash = self.hasher.hash_one(&value);
        let is_equal = |&index: &u32| self.values[index as usize] == value;
        if let Some(&index) = self.indices.find(hash, is_equal) {
            return Id::at(index as usize);
        }
        if self.indices.len() == self.indices.capacity() {
            self.grow_indices();
        }
        self.values.push(value);
        self.insert_index(hash, self.values.len() - 1);
        Id::at(self.values.len() - 1)
    }

    /// Rebuilds `indices` at twice the capacity. Unlike the hash table's own resizing, this reads
    /// `values` sequentially and never holds two tables.
    #[cold]
    fn grow_indices(&mut self) {
        self.indices = HashTable::new();
        self.indices = HashTable::with_capacity((2 * self.values.len()).max(1));
        for index in 0..self.values.len() {
            self.insert_index(self.hasher.hash_one(&self.values[index]), index);
        }
    }

    #[inline]
    fn insert_index(&mut self, hash: u64, index: usize) {
        let rehash = |&index: &u32| self.hasher.hash_one(&self.values[index as usize]);
        self.indices.insert_unique(hash, index as u32, rehash);
    }

    /// How many values it has.
    pub fn count(&self) -> usize {
        self.values.len()
    }

    /// Every value, with its number.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Id<T>, &T)> + ExactSizeIterator {
        let values = self.values.iter().enumerate();
        values.map(|(index, value)| (Id::at(index), value))
    }
}

impl<T> Index<Id<T>> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id<T>) -> &T {
        &self.values[id.index()]
    }
}
