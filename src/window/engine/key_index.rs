//! Assigns consecutive indices to keys, so that their states can be stored in arrays.

use std::hash::BuildHasher;

use super::batch::{NO_KEY, Row};
use super::key::{Key, PackedText};
use crate::concurrency::{MAX_CACHED_KEYS, prefetch, visit_prefetched};
use crate::fs::advise_huge_pages;

const MIN_BUCKET_COUNT: usize = 32;
/// The number of keys whose buckets are prefetched together while the table is rebuilt.
const REBUILD_GROUP_LEN: usize = 16;
const BUCKET_CAPACITY: usize = 3;

/// Rows, with the index of each row's key.
#[derive(Clone, Copy)]
pub struct KeyedRows<'a> {
    pub(super) rows: &'a [Row<'a>],
    pub(super) key_indices: &'a [usize],
    /// Exceeds each of `key_indices`.
    pub(super) key_count: usize,
}

impl KeyedRows<'_> {
    /// Splits rows that are sorted by time into those up to `time` and the later ones.
    pub(super) fn split_after(self, time: i64) -> (Self, Self) {
        let len = self.rows.partition_point(|row| row.time() <= time);
        let (rows, later_rows) = self.rows.split_at(len);
        let (key_indices, later_key_indices) = self.key_indices.split_at(len);
        let later = Self {
            rows: later_rows,
            key_indices: later_key_indices,
            ..self
        };
        (
            Self {
                rows,
                key_indices,
                ..self
            },
            later,
        )
    }
}

/// A key's fingerprint, and the hash of that fingerprint.
type Probe = (PackedText, u64);

/// One cache line of entries.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Bucket {
    fingerprints: [PackedText; BUCKET_CAPACITY],
    /// Bits 0 to 31 of each key index.
    index_low_bits: [u32; BUCKET_CAPACITY],
    /// Bits 32 to 39, which suffice for more keys than fit in memory.
    index_high_bits: [u8; BUCKET_CAPACITY],
    len: u8,
}

impl Bucket {
    fn push_entry(&mut self, fingerprint: PackedText, key_index: usize) {
        let entry = usize::from(self.len);
        self.fingerprints[entry] = fingerprint;
        self.index_low_bits[entry] = key_index as u32;
        self.index_high_bits[entry] = (key_index as u64 >> 32) as u8;
        self.len += 1;
    }

    /// The first key index that has `fingerprint` and satisfies `is_match`.
    #[inline(always)]
    fn find_key(&self, fingerprint: PackedText, is_match: impl Fn(usize) -> bool) -> Option<usize> {
        // Which entry matches is unpredictable, so all are compared without a branch.
        let mut match_mask = 0_u32;
        for (entry, known) in self.fingerprints.iter().enumerate() {
            match_mask |= u32::from(known.to_bits() == fingerprint.to_bits()) << entry;
        }
        match_mask &= (1 << self.len) - 1;
        while match_mask != 0 {
            let entry = match_mask.trailing_zeros() as usize;
            let high_bits = u64::from(self.index_high_bits[entry]) << 32;
            let key_index = (high_bits | u64::from(self.index_low_bits[entry])) as usize;
            if is_match(key_index) {
                return Some(key_index);
            }
            match_mask &= match_mask - 1;
        }
        None
    }
}

/// A hash table in which a full bucket overflows into the next. Unlike in a library's table, the
/// address of a key's entry follows from its hash alone, so it can be prefetched without a load.
pub struct KeyIndex {
    /// At most half full.
    buckets: Vec<Bucket>,
    keys: Vec<Key>,
    hasher: foldhash::quality::RandomState,
    /// A reused buffer for the probe of each row.
    probes: Vec<Probe>,
    /// A reused buffer for [`KeyedRows::key_indices`].
    key_indices: Vec<usize>,
}

impl KeyIndex {
    pub(super) fn new() -> Self {
        let mut index = Self {
            buckets: Vec::new(),
            keys: Vec::new(),
            hasher: Default::default(),
            probes: Vec::new(),
            key_indices: Vec::new(),
        };
        index.rebuild_buckets();
        index
    }

    /// The keys, by index.
    #[inline]
    pub(super) fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// Looks up the key of each row, and appends the keys that are new.
    pub(super) fn index_rows<'a>(&'a mut self, rows: &'a [Row<'a>]) -> KeyedRows<'a> {
        let mut key_indices = std::mem::take(&mut self.key_indices);
        key_indices.clear();
        self.append_key_indices(rows, &mut key_indices);
        self.key_indices = key_indices;
        KeyedRows {
            rows,
            key_indices: &self.key_indices,
            key_count: self.keys.len(),
        }
    }

    fn append_key_indices(&mut self, rows: &[Row], key_indices: &mut Vec<usize>) {
        if rows.first().is_some_and(|row| !row.has_key_column()) {
            if self.keys.is_empty() {
                self.find_or_insert(NO_KEY, self.create_probe(NO_KEY));
            }
            key_indices.resize(rows.len(), 0);
            return;
        }
        let mut probes = std::mem::take(&mut self.probes);
        probes.resize(rows.len(), Probe::default());
        let mut has_long_keys = false;
        for (probe, row) in probes.iter_mut().zip(rows) {
            *probe = self.create_probe(row.key());
            has_long_keys |= probe.0.is_hash();
        }
        let level_count = match self.keys.len() {
            ..=MAX_CACHED_KEYS => 0,
            _ if has_long_keys => 3,
            _ => 2,
        };
        visit_prefetched(
            self,
            rows.len(),
            level_count,
            #[inline(always)]
            |table, index, level| table.prefetch_entry(probes[index], level),
            |table, index| {
                let probe = probes[index];
                key_indices.push(match table.find_key(probe, |_| true) {
                    Ok(key_index) if !probe.0.is_hash() => key_index,
                    _ => table.find_or_insert(rows[index].key(), probe),
                });
            },
        );
        self.probes = probes;
    }

    /// Removes the keys whose element of `is_retained` is false. The others keep their order.
    /// Returns the new index of each retained key, by its old index.
    pub(super) fn retain_keys(&mut self, is_retained: &[bool]) -> Vec<usize> {
        retain_elements(&mut self.keys, is_retained);
        self.rebuild_buckets();
        let new_indices = is_retained.iter().scan(0, |count, &is_retained| {
            Some(std::mem::replace(count, *count + usize::from(is_retained)))
        });
        new_indices.collect()
    }

    /// A short key is its own fingerprint. That of a long key is a hash, which may collide.
    #[inline(always)]
    fn create_probe(&self, text: &[u8]) -> Probe {
        let fingerprint = match PackedText::new(text) {
            Some(packed_text) => packed_text,
            None => PackedText::from_hash(self.hasher.hash_one(text)),
        };
        (fingerprint, self.hasher.hash_one(fingerprint.to_bits()))
    }

    #[inline(always)]
    fn select_bucket(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.buckets.len() as u128) >> 64) as usize
    }

    /// Level 0 is the bucket. Level 1 is its overflow bucket, or for a long key the entry of `keys`,
    /// and level 2 is the text of a long key.
    #[inline(always)]
    fn prefetch_entry(&self, probe: Probe, level: usize) {
        let index = self.select_bucket(probe.1);
        if level == 0 {
            prefetch(&self.buckets[index]);
        } else if !probe.0.is_hash() {
            let is_full = usize::from(self.buckets[index].len) == BUCKET_CAPACITY;
            prefetch(&self.buckets[(index + usize::from(is_full)).min(self.buckets.len() - 1)]);
        } else if let Ok(key_index) = self.find_key(probe, |_| true) {
            self.keys[key_index].prefetch_level(level - 1);
        }
    }

    /// Returns the first key index that has the fingerprint and satisfies `is_match`. The error is
    /// the index of the bucket in which to insert the key.
    #[inline(always)]
    fn find_key(
        &self,
        (fingerprint, hash): Probe,
        is_match: impl Fn(usize) -> bool,
    ) -> Result<usize, usize> {
        let mut bucket_index = self.select_bucket(hash);
        loop {
            let bucket = &self.buckets[bucket_index];
            if let Some(key_index) = bucket.find_key(fingerprint, &is_match) {
                return Ok(key_index);
            }
            if usize::from(bucket.len) < BUCKET_CAPACITY {
                return Err(bucket_index);
            }
            bucket_index += 1;
            if bucket_index == self.buckets.len() {
                bucket_index = 0;
            }
        }
    }

    #[inline(never)]
    fn find_or_insert(&mut self, text: &[u8], probe: Probe) -> usize {
        let is_match = |key_index: usize| self.keys[key_index].with_text(|known| known == text);
        self.find_key(probe, is_match)
            .unwrap_or_else(|bucket_index| {
                let key_index = self.keys.len();
                self.keys.push(Key::new(text));
                self.buckets[bucket_index].push_entry(probe.0, key_index);
                if 2 * self.keys.len() > BUCKET_CAPACITY * self.buckets.len() {
                    self.rebuild_buckets();
                }
                key_index
            })
    }

    fn rebuild_buckets(&mut self) {
        let bucket_count = (self.keys.len() / 4 * 5).max(MIN_BUCKET_COUNT);
        // Freeing the old table first lowers the peak memory.
        self.buckets = Vec::new();
        self.buckets.reserve_exact(bucket_count);
        advise_huge_pages(self.buckets.spare_capacity_mut());
        self.buckets.resize(bucket_count, Bucket::default());
        for (group_index, keys) in self.keys.chunks(REBUILD_GROUP_LEN).enumerate() {
            let mut probes = [Probe::default(); REBUILD_GROUP_LEN];
            for (probe, key) in probes.iter_mut().zip(keys) {
                *probe = key.with_text(|text| self.create_probe(text));
            }
            for &(_, hash) in &probes[..keys.len()] {
                prefetch(&self.buckets[self.select_bucket(hash)]);
            }
            let key_indices = group_index * REBUILD_GROUP_LEN..;
            for (&probe, key_index) in probes[..keys.len()].iter().zip(key_indices) {
                if let Err(bucket_index) = self.find_key(probe, |_| false) {
                    self.buckets[bucket_index].push_entry(probe.0, key_index);
                }
            }
        }
    }
}

/// Removes the `elements` whose element of `is_retained` is false, and frees most excess capacity.
pub(super) fn retain_elements<T>(elements: &mut Vec<T>, is_retained: &[bool]) {
    let mut flags = is_retained.iter();
    elements.retain(|_| flags.next() == Some(&true));
    if elements.capacity() > 8 * elements.len() + MAX_CACHED_KEYS {
        elements.shrink_to(4 * elements.len());
    }
}
