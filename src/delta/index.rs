//! A static hash table that finds blocks by `key`, the low 32 bits of their weak sum.
//!
//! Each block has a slot with `hash`, a bijective scramble of its key. `slots` is sorted by `hash`.
//! The top `bucket_bits` bits of `hash` select a bucket, and `bucket_ends` delimits the buckets,
//! which are searched by bisection. The table is built by two passes of counting sort: first into
//! partitions that fit in the cache, then each partition into its buckets.

use std::cmp::Ordering;

use rayon::prelude::*;

use crate::hash::filter::Filter;

/// With fewer blocks, threads cost more time than they save.
const MIN_PARALLEL_BLOCKS: usize = 1 << 15;
/// The number of top bits of `hash` that select a partition.
const PARTITION_BITS: u32 = 8;

#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    hash: u32,
    pub(crate) block: u32,
}

pub(crate) struct BlockIndex {
    /// Passes every key in the index, and key 0, which is the key of a block of zeros.
    pub(crate) filter: Filter,
    slots: Vec<Slot>,
    /// The end of each bucket in `slots`.
    bucket_ends: Vec<u32>,
    bucket_bits: u32,
}

/// Distributes `key` evenly over the top bits. The multiplier is odd, so distinct keys have
/// distinct hashes.
fn hash_key(key: u32) -> u32 {
    key.wrapping_mul(0x2c1b_3c6d)
}

impl BlockIndex {
    /// Indexes `blocks`, which yields `block_count` pairs of key and block number. Blocks with
    /// equal keys are sorted stably by `compare_blocks`.
    pub(crate) fn new(
        block_count: usize,
        blocks: impl Iterator<Item = (u32, u32)> + Clone + Sync,
        compare_blocks: impl Fn(usize, usize) -> Ordering + Sync,
    ) -> Self {
        let is_parallel =
            block_count >= MIN_PARALLEL_BLOCKS && crate::concurrency::get_thread_count() > 1;
        let build_filter = || {
            let mut filter = Filter::with_capacity(block_count);
            // `for_each` is faster than `for` on the nested iterators that callers pass.
            blocks.clone().for_each(|(key, _)| filter.insert(key));
            filter.insert(0);
            filter
        };
        let bucket_bits = (block_count / 2).max(2).ilog2();
        let build_table = || {
            sort_slots(
                block_count,
                blocks.clone(),
                &compare_blocks,
                bucket_bits,
                is_parallel,
            )
        };
        let (filter, (slots, bucket_ends)) = if is_parallel {
            rayon::join(build_filter, build_table)
        } else {
            (build_filter(), build_table())
        };
        Self {
            filter,
            slots,
            bucket_ends,
            bucket_bits,
        }
    }

    /// Returns the slots of the blocks that have `key`.
    #[inline]
    pub(crate) fn get(&self, key: u32) -> &[Slot] {
        let hash = hash_key(key);
        let bucket = (hash >> (32 - self.bucket_bits)) as usize;
        let start = bucket
            .checked_sub(1)
            .map_or(0, |previous| self.bucket_ends[previous]);
        find_equal_range(
            &self.slots[start as usize..self.bucket_ends[bucket] as usize],
            |slot| slot.hash.cmp(&hash),
        )
    }
}

/// Returns the items of `sorted` for which `compare` returns `Equal`.
#[inline]
pub(crate) fn find_equal_range<T>(sorted: &[T], compare: impl Fn(&T) -> Ordering) -> &[T] {
    let rest = &sorted[sorted.partition_point(|item| compare(item).is_lt())..];
    &rest[..rest.partition_point(|item| compare(item).is_eq())]
}

/// The slots that share their top [`PARTITION_BITS`] bits, and the ends of their buckets.
struct Partition<'a> {
    /// The index of `slots[0]` in the whole table.
    start: u32,
    slots: &'a mut [Slot],
    bucket_ends: &'a mut [u32],
}

/// Returns the sorted slots and the end of each bucket.
fn sort_slots(
    block_count: usize,
    blocks: impl Iterator<Item = (u32, u32)> + Clone,
    compare_blocks: &(impl Fn(usize, usize) -> Ordering + Sync),
    bucket_bits: u32,
    is_parallel: bool,
) -> (Vec<Slot>, Vec<u32>) {
    let partition_bits = PARTITION_BITS.min(bucket_bits);
    let mut slots = vec![Slot::default(); block_count];
    let mut partition_ends = vec![0; 1 << partition_bits];
    let unsorted = blocks.map(|(key, block)| Slot {
        hash: hash_key(key),
        block,
    });
    distribute_slots(
        unsorted,
        32 - partition_bits,
        &mut slots,
        &mut partition_ends,
    );

    let mut bucket_ends = vec![0; 1 << bucket_bits];
    let mut remaining_slots = &mut slots[..];
    let mut start = 0;
    let mut partitions = Vec::new();
    for (end, bucket_ends) in partition_ends
        .into_iter()
        .zip(bucket_ends.chunks_mut(1 << (bucket_bits - partition_bits)))
    {
        let slots;
        (slots, remaining_slots) = remaining_slots.split_at_mut((end - start) as usize);
        partitions.push(Partition {
            start,
            slots,
            bucket_ends,
        });
        start = end;
    }
    let sort_partition = |partition: Partition| {
        let unsorted = partition.slots.to_vec();
        distribute_slots(
            unsorted.iter().copied(),
            32 - bucket_bits,
            partition.slots,
            partition.bucket_ends,
        );
        let mut bucket_start = 0;
        for bucket_end in partition.bucket_ends {
            partition.slots[bucket_start..*bucket_end as usize].sort_by(|a, b| {
                a.hash
                    .cmp(&b.hash)
                    .then_with(|| compare_blocks(a.block as usize, b.block as usize))
            });
            bucket_start = *bucket_end as usize;
            *bucket_end += partition.start;
        }
    };
    if is_parallel {
        partitions.into_par_iter().for_each(sort_partition);
    } else {
        for partition in partitions {
            sort_partition(partition);
        }
    }
    (slots, bucket_ends)
}

/// A stable counting sort of `slots` into `output`, with `bucket_ends.len()` buckets that are
/// selected by the bits of `hash` from `shift` up. `bucket_ends` must be zeroed, and receives the
/// end of each bucket.
fn distribute_slots(
    slots: impl Iterator<Item = Slot> + Clone,
    shift: u32,
    output: &mut [Slot],
    bucket_ends: &mut [u32],
) {
    let mask = bucket_ends.len() - 1;
    let get_bucket = |slot: Slot| (slot.hash >> shift) as usize & mask;
    slots
        .clone()
        .for_each(|slot| bucket_ends[get_bucket(slot)] += 1);
    let mut total = 0;
    for end in bucket_ends.iter_mut() {
        total += std::mem::replace(end, total);
    }
    for slot in slots {
        let next_index = &mut bucket_ends[get_bucket(slot)];
        output[*next_index as usize] = slot;
        *next_index += 1;
    }
}
