//! Estimates the shift map. Each pair of aligned references votes for the shifts of its target and
//! its origin, and the map is the sequence of entries with the most votes net of its own cost.

use super::alignment::AlignedRange;
use super::image::Image;
use crate::transform::executable::shift_map::ShiftEntry;

/// The score of a vote, and the cost of an entry in the same unit.
const VOTE_SCORE: i64 = 10;
const ENTRY_COST: i64 = 12;
/// Bounds the time per vote.
const MAX_PATH_COUNT: usize = 16;

/// An old address in the high half and its shift in the low half, so that votes sort quickly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Vote(u64);

impl Vote {
    fn new(old_address: u32, new_address: u32) -> Self {
        Self(u64::from(old_address) << 32 | u64::from(new_address.wrapping_sub(old_address)))
    }

    fn address(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn shift(self) -> u32 {
        self.0 as u32
    }
}

/// Returns the entries of the shift map, with positive and increasing starts.
pub(super) fn estimate_shifts(
    old: &Image,
    new: &Image,
    alignment: &[AlignedRange],
) -> Vec<ShiftEntry> {
    let mut votes = Vec::with_capacity(2 * new.references.len());
    let mut new_references = new.references.iter().peekable();
    for range in alignment {
        for reference in &old.references[old.find_references(range.old.clone())] {
            let index = range.get_new_offset(reference.index as usize) as u32;
            while new_references
                .next_if(|other| other.index < index)
                .is_some()
            {}
            if let Some(other) = new_references.peek()
                && other.index == index
                && other.field == reference.field
            {
                votes.extend([
                    Vote::new(reference.target, other.target),
                    Vote::new(reference.origin, other.origin),
                ]);
            }
        }
    }
    // Address 0, the origin of absolute references, never moves.
    votes.retain(|vote| vote.address() != 0);
    votes.sort_unstable();
    select_entries(&votes)
}

/// An entry that may be part of the map.
struct Candidate {
    /// The entry may start at any address after `previous_address`, up to `address`.
    previous_address: u32,
    address: u32,
    shift: u32,
    /// The index of the preceding candidate.
    previous: u32,
}

/// The best sequence of entries that ends with `shift`.
#[derive(Clone, Copy)]
struct Path {
    shift: u32,
    score: i64,
    last_candidate: u32,
}

/// Runs the Viterbi algorithm over the sorted `votes`, with one state for each shift.
fn select_entries(votes: &[Vote]) -> Vec<ShiftEntry> {
    let mut candidates = vec![Candidate {
        previous_address: 0,
        address: 0,
        shift: 0,
        previous: 0,
    }];
    let mut best = Path {
        shift: 0,
        score: 0,
        last_candidate: 0,
    };
    let mut paths = vec![best];
    let mut previous_address = 0;
    for group in votes.chunk_by(|a, b| a.address() == b.address()) {
        let address = group[0].address();
        let previous_best = best;
        for equal_votes in group.chunk_by(|a, b| a == b) {
            let shift = equal_votes[0].shift();
            let index = paths
                .iter()
                .position(|path| path.shift == shift)
                .unwrap_or_else(|| {
                    if paths.len() >= MAX_PATH_COUNT {
                        let worst = (0..paths.len()).min_by_key(|&index| paths[index].score);
                        paths.swap_remove(worst.unwrap_or(0));
                    }
                    paths.push(Path {
                        shift,
                        score: previous_best.score - ENTRY_COST,
                        last_candidate: candidates.len() as u32,
                    });
                    candidates.push(Candidate {
                        previous_address,
                        address,
                        shift,
                        previous: previous_best.last_candidate,
                    });
                    paths.len() - 1
                });
            let path = &mut paths[index];
            path.score += VOTE_SCORE * equal_votes.len() as i64;
            if path.score > best.score {
                best = *path;
            }
        }
        // A path that is further behind is no better than a new entry after the best path.
        paths.retain(|path| path.score > best.score - ENTRY_COST);
        previous_address = address;
    }
    trace_entries(&candidates, best.last_candidate)
}

/// Returns the entries for the sequence of `candidates` that ends at `last_candidate`.
fn trace_entries(candidates: &[Candidate], last_candidate: u32) -> Vec<ShiftEntry> {
    let mut selected = Vec::new();
    let mut index = last_candidate;
    while index != 0 {
        selected.push(&candidates[index as usize]);
        index = candidates[index as usize].previous;
    }
    let mut start = 0;
    let entries = selected.iter().rev().map(|candidate| {
        let min_distance = candidate.previous_address - start;
        let max_distance = candidate.address - start;
        // The distance with the most trailing zeros in its varint's first byte compresses best.
        let zero_bits = (min_distance ^ max_distance).ilog2().min(7);
        start += max_distance >> zero_bits << zero_bits;
        ShiftEntry {
            start,
            shift: candidate.shift,
        }
    });
    entries.collect()
}
