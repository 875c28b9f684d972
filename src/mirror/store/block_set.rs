//! A set of blocks, with lookup by ID, by content and by a dense block number.

use std::hash::BuildHasher;
use std::ops::Index;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::delta::known_blocks::{BlockLookup, KnownBlocks, WeakSum48};
use crate::mirror::format::block::{
    Block, BlockDescription, DeltaInfo, MIN_SEARCHABLE_LEN, PREFIX_LEN, WeakSum,
};
use crate::mirror::format::codec::{BlockId, Codec, ContentKind};

/// Blocks, numbered in insertion order.
#[derive(Default)]
pub(crate) struct BlockSet {
    blocks: Vec<Block>,
    numbers_by_id: HashTable<u32>,
    /// The number and description of each delta block, sorted by number.
    deltas: Vec<(u32, DeltaInfo)>,
    /// Indices into `deltas`. Several may have one content ID.
    deltas_by_content: HashTable<u32>,
}

/// A pack header can contain arbitrary IDs, so the table's hash function has a random seed.
fn hash_id(id: &BlockId) -> u64 {
    static STATE: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    STATE.hash_one(id)
}

impl BlockSet {
    /// Tries to reserve memory for `max_count` blocks, and table slots for `expected_count`.
    pub(super) fn with_capacity(max_count: usize, expected_count: usize) -> Self {
        let mut set = Self::default();
        let _ = set.blocks.try_reserve(max_count);
        let _ = set
            .numbers_by_id
            .try_reserve(expected_count, |_| unreachable!("the table is empty"));
        set
    }

    pub(crate) fn len(&self) -> usize {
        self.blocks.len()
    }

    pub(crate) fn find_number(&self, id: &BlockId) -> Option<u32> {
        self.numbers_by_id
            .find(hash_id(id), |&number| self[number].id == *id)
            .copied()
    }

    /// The blocks that produce the content `id`: the one that stores it, and then the deltas.
    pub(crate) fn find_content(&self, id: &BlockId) -> impl Iterator<Item = u32> {
        let deltas = self
            .deltas_by_content
            .iter_hash(hash_id(id))
            .map(|&delta_index| &self.deltas[delta_index as usize])
            .filter(move |(_, delta)| delta.content_id == *id);
        let number = self.find_number(id);
        number.into_iter().chain(deltas.map(|&(number, _)| number))
    }

    /// Returns `None` unless the block `number` is a delta.
    pub(crate) fn get_delta(&self, number: u32) -> Option<&DeltaInfo> {
        let position = self
            .deltas
            .binary_search_by_key(&number, |&(number, _)| number);
        Some(&self.deltas[position.ok()?].1)
    }

    /// The number and the description of each delta block.
    pub(crate) fn deltas(&self) -> impl Iterator<Item = (u32, &DeltaInfo)> {
        self.deltas.iter().map(|(number, delta)| (*number, delta))
    }

    pub(crate) fn get_description(&self, number: u32) -> BlockDescription {
        BlockDescription {
            block: self[number],
            delta: self.get_delta(number).copied(),
        }
    }

    /// The ID of the content that the block `number` produces.
    pub(crate) fn get_content_id(&self, number: u32) -> &BlockId {
        self.get_delta(number)
            .map_or(&self[number].id, |delta| &delta.content_id)
    }

    pub(crate) fn get_content_len(&self, number: u32) -> u32 {
        self.get_delta(number)
            .map_or(self[number].len, |delta| delta.content_len)
    }

    /// Returns the number of the block, which is inserted unless the set has its ID.
    pub(crate) fn find_or_insert(&mut self, description: BlockDescription) -> u32 {
        let BlockDescription { block, delta } = description;
        if let Some(number) = self.find_number(&block.id) {
            return number;
        }
        let number = self.blocks.len() as u32;
        self.blocks.push(block);
        self.numbers_by_id
            .insert_unique(hash_id(&block.id), number, |&number| {
                hash_id(&self.blocks[number as usize].id)
            });
        if let Some(delta) = delta {
            let delta_index = self.deltas.len() as u32;
            self.deltas.push((number, delta));
            self.deltas_by_content.insert_unique(
                hash_id(&delta.content_id),
                delta_index,
                |&delta_index| hash_id(&self.deltas[delta_index as usize].1.content_id),
            );
        }
        number
    }

    /// Builds a matcher that finds the blocks of `kind` among `numbers` at any offset of a file, as
    /// far as they have weak sums. It prefers the earlier numbers.
    pub(crate) fn build_matcher<'a>(
        &'a self,
        codec: &'a Codec,
        kind: ContentKind,
        numbers: impl Iterator<Item = u32> + Clone + Sync,
    ) -> BlockMatcher<'a> {
        let mut matcher = KnownBlocks::new(ContentLookup {
            blocks: self,
            codec,
            kind,
        });
        let numbers = numbers.filter(|&number| self[number].kind == kind);
        let has_prefix_sum = |&number: &u32| matches!(self[number].weak_sum, WeakSum::Prefix(_));
        let has_whole_sum = |&number: &u32| matches!(self[number].weak_sum, WeakSum::Whole(_));
        matcher.add_blocks(PREFIX_LEN, numbers.clone().filter(has_prefix_sum));
        matcher.add_blocks(MIN_SEARCHABLE_LEN, numbers.filter(has_whole_sum));
        matcher
    }
}

impl Index<u32> for BlockSet {
    type Output = Block;

    fn index(&self, number: u32) -> &Block {
        &self.blocks[number as usize]
    }
}

pub(crate) type BlockMatcher<'a> = KnownBlocks<ContentLookup<'a>>;

pub(crate) struct ContentLookup<'a> {
    blocks: &'a BlockSet,
    codec: &'a Codec,
    kind: ContentKind,
}

impl BlockLookup for ContentLookup<'_> {
    fn weak_sum(&self, number: u32) -> WeakSum48 {
        match self.blocks[number].weak_sum {
            WeakSum::Prefix(sum) | WeakSum::Whole(sum) => sum,
            WeakSum::None => unreachable!("block {number} has no weak sum, so it is not indexed"),
        }
    }

    fn content_len(&self, number: u32) -> usize {
        self.blocks.get_content_len(number) as usize
    }

    fn find_block(&self, content: &[u8]) -> Option<u32> {
        let id = self.codec.compute_id(self.kind, content);
        let mut numbers = self.blocks.find_content(&id);
        numbers.find(|&number| self.content_len(number) == content.len())
    }
}
