//! Hash chains, which link each inserted position to the previous one with the same hash.

use std::cell::RefCell;
use std::ops::Range;

use super::model::{HashFunction, MAX_HASH_BITS};

/// Holds the window, and the positions that are inserted ahead of a search.
const RING_LEN: usize = 1 << 16;
const HEAD_COUNT: usize = 1 << MAX_HASH_BITS;

thread_local! {
    /// Allocating and clearing the tables would take longer than coding a small zip member.
    static SPARE_TABLES: RefCell<Vec<Tables>> = const { RefCell::new(Vec::new()) };
}

struct Tables {
    /// The last position with each hash, plus the bias that applied then.
    heads: Box<[u32; HEAD_COUNT]>,
    /// The distance to the previous position of the chain, saturated.
    links: Box<[u16; RING_LEN]>,
    /// The index of each position in its chain, plus an arbitrary constant for each chain.
    ordinals: Box<[u16; RING_LEN]>,
    /// A multiple of [`RING_LEN`] that no head exceeds.
    head_bound: u32,
}

impl Tables {
    fn new() -> Self {
        Self {
            heads: create_zeroed_array(),
            links: create_zeroed_array(),
            ordinals: create_zeroed_array(),
            head_bound: 0,
        }
    }
}

fn create_zeroed_array<T: Clone + Default + std::fmt::Debug, const N: usize>() -> Box<[T; N]> {
    vec![T::default(); N].try_into().expect("the length is N")
}

pub(super) struct Chains<'a> {
    text: &'a [u8],
    hash_function: HashFunction,
    hash_bits: u32,
    has_ordinals: bool,
    /// Puts the heads of earlier texts out of reach.
    bias: u32,
    tables: Tables,
}

impl<'a> Chains<'a> {
    /// `text` is shorter than 1 GiB.
    pub(super) fn new(
        text: &'a [u8],
        hash_function: HashFunction,
        hash_bits: usize,
        has_ordinals: bool,
    ) -> Self {
        let mut tables = SPARE_TABLES
            .with_borrow_mut(Vec::pop)
            .filter(|tables| tables.head_bound < u32::MAX / 2)
            .unwrap_or_else(Tables::new);
        let bias = tables.head_bound + RING_LEN as u32;
        tables.head_bound = bias + text.len().next_multiple_of(RING_LEN) as u32;
        // A search may start at position 0 even if the model does not insert it.
        tables.links[0] = u16::MAX;
        Self {
            text,
            hash_function,
            hash_bits: hash_bits as u32,
            has_ordinals,
            bias,
            tables,
        }
    }

    /// Keeps the tables for the next chains of this thread.
    pub(super) fn recycle(self) {
        SPARE_TABLES.with_borrow_mut(|spare| spare.push(self.tables));
    }

    /// Inserts the positions in `range`.
    pub(super) fn insert(&mut self, range: Range<usize>) {
        const MULTIPLIER: u32 = 0x1e35_a7bd;
        let bits = self.hash_bits;
        let shift = bits.div_ceil(3);
        let mask = (1 << bits) - 1;
        let multiply = |word: u32, multiplier| word.wrapping_mul(multiplier) >> (32 - bits);
        match self.hash_function {
            HashFunction::Shift => self.insert_with(range, |word| {
                let [first, second, third, _] = word.to_le_bytes().map(u32::from);
                ((first << shift ^ second) << shift ^ third) & mask
            }),
            HashFunction::Fold => {
                self.insert_with(range, |word| (word ^ (word & 0xff_ffff) >> 17) & mask);
            }
            HashFunction::MultiplyTriple => {
                self.insert_with(range, |word| multiply(word & 0xff_ffff, MULTIPLIER));
            }
            HashFunction::Multiply => self.insert_with(range, |word| multiply(word, MULTIPLIER)),
            HashFunction::MultiplyReversed => {
                self.insert_with(range, |word| multiply(word.swap_bytes(), MULTIPLIER));
            }
            HashFunction::GoldenRatio => {
                self.insert_with(range, |word| multiply(word, 0x9e37_79b1));
            }
            HashFunction::Chromium => self.insert_with(range, |word| {
                word.wrapping_add(1).wrapping_mul(66521) >> 16 & mask
            }),
        }
    }

    #[inline]
    fn insert_with(&mut self, range: Range<usize>, hash: impl Fn(u32) -> u32) {
        let bias = self.bias;
        let heads = &mut *self.tables.heads;
        let links = &mut *self.tables.links;
        let ordinals = &mut *self.tables.ordinals;
        let mut link = |position: usize, hash: u32| {
            let head = bias + position as u32;
            let previous = std::mem::replace(&mut heads[hash as usize % HEAD_COUNT], head);
            links[position % RING_LEN] = (head - previous).min(u16::MAX.into()) as u16;
            previous as usize
        };
        if self.has_ordinals {
            visit_hashes(self.text, range, hash, |position, hash| {
                let previous = link(position, hash);
                ordinals[position % RING_LEN] = ordinals[previous % RING_LEN].wrapping_add(1);
            });
        } else {
            visit_hashes(self.text, range, hash, |position, hash| {
                link(position, hash);
            });
        }
    }

    /// Returns the distance from `position` to the previous position of its chain, saturated.
    #[inline]
    pub(super) fn get_link(&self, position: usize) -> usize {
        self.tables.links[position % RING_LEN].into()
    }

    pub(super) fn has_ordinals(&self) -> bool {
        self.has_ordinals
    }

    /// Returns the number of links from `position` to `candidate`, which is in its chain. Requires
    /// ordinals.
    #[inline]
    pub(super) fn count_links(&self, position: usize, candidate: usize) -> usize {
        let ordinals = &self.tables.ordinals;
        (ordinals[position % RING_LEN].wrapping_sub(ordinals[candidate % RING_LEN])).into()
    }
}

/// Calls `visit` with each position of `range` and the `hash` of its word.
#[inline(always)]
fn visit_hashes(
    text: &[u8],
    range: Range<usize>,
    hash: impl Fn(u32) -> u32,
    mut visit: impl FnMut(usize, u32),
) {
    const GROUP_LEN: usize = 8;
    let mut start = range.start;
    // Without speculative store bypass, a load from `text` waits for the address of the previous
    // store to a head. Hashing a group first shares that wait.
    while start + GROUP_LEN <= range.end
        && let Some(bytes) = text[start..].first_chunk::<{ GROUP_LEN + 3 }>()
    {
        let hashes: [u32; GROUP_LEN] = std::array::from_fn(|index| hash(load_word(bytes, index)));
        for (index, hash) in hashes.into_iter().enumerate() {
            visit(start + index, hash);
        }
        start += GROUP_LEN;
    }
    for position in start..range.end {
        visit(position, hash(load_word(text, position)));
    }
}

/// Returns the little-endian word at `position`, with zeros past the end of `text`.
#[inline]
pub(super) fn load_word(text: &[u8], position: usize) -> u32 {
    match text.get(position..position + 4) {
        Some(bytes) => u32::from_le_bytes(bytes.try_into().expect("the length is 4")),
        None => load_partial_word(&text[position..]),
    }
}

#[cold]
fn load_partial_word(bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .rfold(0, |word, &byte| word << 8 | u32::from(byte))
}
