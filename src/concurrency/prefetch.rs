//! Software prefetching, which overlaps the latencies of cache misses.

use std::hash::{BuildHasher, Hash};

use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;

/// The length in bytes of a cache line on most processors.
pub const CACHE_LINE_LEN: usize = 64;
/// A map with up to this many keys fits in the CPU cache.
pub const MAX_CACHED_KEYS: usize = 4096;
/// The maximum `level_count` of [`visit_prefetched`]. A constant lets its loop be unrolled.
const MAX_LEVEL_COUNT: usize = 3;
/// The number of indices by which each level is ahead of the next.
const LEVEL_DISTANCE: usize = 14;

/// Starts to load `value`, which should be small, into the cache.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<i8>();
    let len = size_of_val(value);
    // For a sized value, this loop is unrolled. An iterator chain would not be.
    for line in 0..(len.saturating_sub(align_of_val(value))).div_ceil(CACHE_LINE_LEN) + 1 {
        let _address = start.wrapping_add((line * CACHE_LINE_LEN).min(len.saturating_sub(1)));
        // SAFETY: every x86-64 CPU has SSE, and the hint neither reads nor faults.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address)
        };
    }
}

/// Calls `visit` with each index below `len`. Some time before that, it calls `prefetch_level` with
/// that index and each level below `level_count` in turn. Each level can follow one more pointer.
#[inline(always)]
pub fn visit_prefetched<C: ?Sized>(
    context: &mut C,
    len: usize,
    level_count: usize,
    prefetch_level: impl Fn(&C, usize, usize),
    mut visit: impl FnMut(&mut C, usize),
) {
    debug_assert!(level_count <= MAX_LEVEL_COUNT);
    for level in 0..level_count {
        for index in 0..len.min((level_count - level) * LEVEL_DISTANCE) {
            prefetch_level(context, index, level);
        }
    }
    for index in 0..len {
        for level in 0..MAX_LEVEL_COUNT {
            if level < level_count {
                let later_index = index + (level_count - level) * LEVEL_DISTANCE;
                if later_index < len {
                    prefetch_level(context, later_index, level);
                }
            }
        }
        visit(context, index);
    }
}

/// Prefetches the first entry of `map` that matches the hash of each of `keys`, and returns the
/// values of those entries. Returns nothing if `map` is small enough to stay in the cache.
#[inline]
pub fn prefetch_entries<K: Hash, V>(
    map: &IndexMap<K, V, impl BuildHasher>,
    keys: impl Iterator<Item = K>,
) -> Vec<&V> {
    if map.len() <= MAX_CACHED_KEYS {
        return Vec::new();
    }
    let hashes: Vec<u64> = keys.map(|key| map.hasher().hash_one(key)).collect();
    // Comparing the key would stall on the cache miss that this is meant to hide.
    let find_entry = |hash| map.raw_entry_v1().from_hash(hash, |_| true);
    let entries = hashes.into_iter().filter_map(find_entry);
    let values = entries.map(|(key, value)| {
        prefetch(key);
        prefetch(value);
        value
    });
    values.collect()
}
