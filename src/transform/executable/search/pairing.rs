//! Pairs old with new executables by content.
//!
//! The sketch of an executable is the set of the smallest hashes of its windows (bottom-k MinHash).
//! Pairs are selected greedily, in order of the hashes that their sketches share.

use crate::concurrency::map_if_large;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

const SKETCH_LEN: usize = 256;
/// A hash counts for at most this many old executables, which keeps the time linear.
const MAX_OWNER_COUNT: usize = 16;
/// The number of most similar old executables that are considered for each new one.
const CANDIDATE_COUNT: usize = 4;
/// The score of a hash that only one old executable has.
const UNIQUE_HASH_SCORE: usize = 1 << 10;
const MIN_SCORE: usize = 4 * UNIQUE_HASH_SCORE;

/// Returns pairs of an old and a new member, sorted by the old one. No member occurs twice.
pub(super) fn pair_members(
    old: &[u8],
    old_members: &[Range<usize>],
    new: &[u8],
    new_members: &[Range<usize>],
) -> Vec<(Range<usize>, Range<usize>)> {
    match (old_members, new_members) {
        ([], _) | (_, []) => return Vec::new(),
        ([old_member], [new_member]) => return vec![(old_member.clone(), new_member.clone())],
        _ => {}
    }
    let mut owners = Vec::new();
    for (old_index, sketch) in compute_sketches(old, old_members).into_iter().enumerate() {
        owners.extend(sketch.into_iter().map(|hash| (hash, old_index)));
    }
    owners.sort_unstable();
    let mut candidates = Vec::new();
    for (new_index, sketch) in compute_sketches(new, new_members).into_iter().enumerate() {
        let mut scores = BTreeMap::new();
        for hash in sketch {
            let start = owners.partition_point(|owner| owner.0 < hash);
            let count = owners[start..].partition_point(|owner| owner.0 == hash);
            for &(_, old_index) in &owners[start..start + count.min(MAX_OWNER_COUNT)] {
                *scores.entry(old_index).or_default() += UNIQUE_HASH_SCORE / count;
            }
        }
        let mut ranking: Vec<_> = scores
            .into_iter()
            .filter(|&(_, score): &(usize, usize)| score >= MIN_SCORE)
            .map(|(old_index, score)| (Reverse(score), old_index, new_index))
            .collect();
        ranking.sort_unstable();
        candidates.extend(ranking.into_iter().take(CANDIDATE_COUNT));
    }
    candidates.sort_unstable();
    let mut partners = vec![None; old_members.len()];
    let mut is_paired = vec![false; new_members.len()];
    for (_, old_index, new_index) in candidates {
        if partners[old_index].is_none() && !is_paired[new_index] {
            partners[old_index] = Some(new_members[new_index].clone());
            is_paired[new_index] = true;
        }
    }
    let pairs = old_members.iter().zip(partners);
    pairs
        .filter_map(|(member, partner)| Some((member.clone(), partner?)))
        .collect()
}

fn compute_sketches(bytes: &[u8], members: &[Range<usize>]) -> Vec<Vec<u64>> {
    let byte_count: usize = members.iter().map(Range::len).sum();
    map_if_large(byte_count as u64, members.to_vec(), |member| {
        compute_sketch(&bytes[member])
    })
}

fn compute_sketch(bytes: &[u8]) -> Vec<u64> {
    let compact = |hashes: &mut Vec<u64>| {
        hashes.sort_unstable();
        hashes.dedup();
        hashes.truncate(SKETCH_LEN);
    };
    let mut hashes = Vec::with_capacity(2 * SKETCH_LEN);
    let mut limit = u64::MAX;
    for &window in bytes.array_windows() {
        // The complement gives a window of zeros, the most common one, a large hash.
        let hash = !u64::from_le_bytes(window).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        if hash < limit {
            hashes.push(hash);
            if hashes.len() == 2 * SKETCH_LEN {
                compact(&mut hashes);
                limit = hashes.get(SKETCH_LEN - 1).copied().unwrap_or(limit);
            }
        }
    }
    compact(&mut hashes);
    hashes
}
