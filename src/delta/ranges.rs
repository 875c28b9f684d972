//! Set operations on sorted lists of ranges.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) fn sum_lengths(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// Appends `range`, and merges it with the last range if they touch or overlap. `range` must
/// neither start nor end before the last range. An empty `range` is ignored.
pub(crate) fn push_range(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        _ if range.is_empty() => {}
        Some(last) if last.end >= range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}

/// Returns `ranges` minus `excluded`. Both must be sorted by start; only `excluded` may overlap.
pub(crate) fn subtract_ranges(
    ranges: &[Range<u64>],
    excluded: impl IntoIterator<Item = Range<u64>>,
) -> Vec<Range<u64>> {
    let mut excluded = excluded.into_iter().peekable();
    let mut position = 0;
    let mut remaining = Vec::new();
    for range in ranges {
        position = range.start.max(position);
        while let Some(next) = excluded.next_if(|next| next.start < range.end) {
            push_range(&mut remaining, position..next.start);
            position = next.end.max(position);
        }
        push_range(&mut remaining, position..range.end);
    }
    remaining
}

/// Returns `range` minus `excluded`, which must be sorted by start.
pub(crate) fn find_gaps(
    range: Range<u64>,
    excluded: impl IntoIterator<Item = Range<u64>>,
) -> Vec<Range<u64>> {
    subtract_ranges(&[range], excluded)
}

/// Splits the concatenation of `ranges` into chunks of `chunk_len`, and returns every `stride`-th
/// chunk, starting with the first.
pub(crate) fn sample_ranges(ranges: &[Range<u64>], chunk_len: u64, stride: u64) -> Vec<Range<u64>> {
    let period = chunk_len * stride;
    let mut sample = Vec::new();
    // `start..end` is the position of `range` in the concatenation.
    let mut start = 0;
    for range in ranges {
        let end = start + range.end - range.start;
        let to_offset = |position: u64| position.clamp(start, end) - start + range.start;
        for chunk_start in (start - start % period..end).step_by(period as usize) {
            push_range(
                &mut sample,
                to_offset(chunk_start)..to_offset(chunk_start + chunk_len),
            );
        }
        start = end;
    }
    sample
}

/// Splits `range` into chunks of `chunk_len`. The last chunk may be shorter.
pub(crate) fn split_range(range: Range<u64>, chunk_len: u64) -> impl Iterator<Item = Range<u64>> {
    range
        .clone()
        .step_by(chunk_len as usize)
        .map(move |start| start..range.end.min(start + chunk_len))
}

/// Splits `ranges` into chunks of at most `batch_len`, and groups them into batches that each end
/// once their total length reaches `batch_len`.
pub(crate) fn batch_ranges(
    ranges: &[Range<u64>],
    batch_len: u64,
) -> impl Iterator<Item = Vec<Range<u64>>> {
    let mut chunks = ranges
        .iter()
        .flat_map(move |range| split_range(range.clone(), batch_len));
    std::iter::from_fn(move || {
        let mut batch = Vec::new();
        let mut total_len = 0;
        while total_len < batch_len
            && let Some(chunk) = chunks.next()
        {
            total_len += chunk.end - chunk.start;
            batch.push(chunk);
        }
        (!batch.is_empty()).then_some(batch)
    })
}

/// The wire encoding of a sorted list of ranges.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct EncodedRanges(Vec<EncodedRange>);

/// The order of the fields is part of the wire format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct EncodedRange {
    /// The distance from the end of the previous range, or from 0.
    gap: u64,
    len: u64,
}

impl EncodedRanges {
    pub(crate) fn new(ranges: &[Range<u64>]) -> Self {
        let mut previous_end = 0;
        let encoded = ranges.iter().map(|range| EncodedRange {
            gap: range.start - std::mem::replace(&mut previous_end, range.end),
            len: range.end - range.start,
        });
        Self(encoded.collect())
    }

    /// `numbers` must be in ascending order.
    pub(crate) fn from_numbers(numbers: impl Iterator<Item = u64>) -> Self {
        let mut ranges = Vec::new();
        for number in numbers {
            push_range(&mut ranges, number..number + 1);
        }
        Self::new(&ranges)
    }

    /// Decodes the ranges. Returns `None` if one ends after `max_end`, or if their total length
    /// exceeds `max_total_len`.
    pub(crate) fn decode(&self, max_end: u64, max_total_len: u64) -> Option<Vec<Range<u64>>> {
        let mut ranges = Vec::with_capacity(self.0.len());
        let mut end = 0_u64;
        for &EncodedRange { gap, len } in &self.0 {
            let start = end.checked_add(gap)?;
            end = start.checked_add(len).filter(|&end| end <= max_end)?;
            push_range(&mut ranges, start..end);
        }
        (sum_lengths(&ranges) <= max_total_len).then_some(ranges)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_points(ranges: &[Range<u64>]) -> Vec<u64> {
        ranges.iter().cloned().flatten().collect()
    }

    #[test]
    fn range_operations_match_point_sets() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let mut ranges = Vec::new();
            for point in (0..100).filter(|_| rng.u8(..4) > 0) {
                push_range(&mut ranges, point..point + 1);
            }
            let excluded: Vec<_> = (0..110)
                .step_by(rng.usize(1..20))
                .map(|start| start..start + rng.u64(..12))
                .collect();

            let mut expected = to_points(&ranges);
            expected.retain(|point| !excluded.iter().any(|range| range.contains(point)));
            assert_eq!(to_points(&subtract_ranges(&ranges, excluded)), expected);

            let chunk_len = rng.usize(1..9);
            let stride = rng.usize(1..5);
            let expected: Vec<u64> = to_points(&ranges)
                .chunks(chunk_len)
                .step_by(stride)
                .flatten()
                .copied()
                .collect();
            let sample = sample_ranges(&ranges, chunk_len as u64, stride as u64);
            assert_eq!(to_points(&sample), expected);

            let batched: Vec<_> = batch_ranges(&ranges, chunk_len as u64).flatten().collect();
            assert_eq!(to_points(&batched), to_points(&ranges));
        }
    }

    #[test]
    fn ranges_are_serialized_as_gap_and_length() {
        let bytes = postcard::to_vec(&EncodedRanges::new(&[3..5, 9..10])).unwrap();
        assert_eq!(bytes, [2, 3, 2, 4, 1]);
    }
}
