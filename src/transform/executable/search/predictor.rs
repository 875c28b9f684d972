//! Computes the prediction for each pair of executables.

use std::ops::Range;

use super::alignment::align_bytes;
use super::change_runs::select_change_runs;
use super::image::Image;
use super::layout::Layout;
use super::pairing::pair_members;
use super::votes::estimate_shifts;
use crate::concurrency::{MAX_SINGLE_THREADED_BYTES, join_if_large, map_if_large};
use crate::transform::executable::encoding::{BYTES_PER_SHIFT_ENTRY, encode_prediction};
use crate::transform::executable::prediction::{Prediction, Predictions};
use crate::transform::executable::shift_map::ShiftMap;

/// From this level up, the alignment is refined by comparing the predicted executable.
const HIGH_COMPRESS_LEVEL: u8 = 10;
/// The approximate cost in the delta of a word that differs.
const BYTES_PER_CORRECTION: i64 = 2;

/// Pairs `old_members` with `new_members`, and returns the predictions that are likely to save more
/// bytes than they take. The members are sorted, disjoint ranges of `old` and `new`.
pub(crate) fn find_predictions(
    old: &[u8],
    old_members: &[Range<usize>],
    new: &[u8],
    new_members: &[Range<usize>],
    compress_level: u8,
) -> Predictions {
    let pass_count = if compress_level < HIGH_COMPRESS_LEVEL {
        1
    } else {
        3
    };
    let predict = |(old_member, new_member): (Range<usize>, Range<usize>)| {
        predict_executable(old, old_member, &new[new_member], pass_count)
    };
    // A large pair uses all threads by itself, so only one at a time takes memory.
    let (small_pairs, large_pairs): (Vec<_>, Vec<_>) =
        pair_members(old, old_members, new, new_members)
            .into_iter()
            .partition(|(old, new)| old.len().max(new.len()) as u64 <= MAX_SINGLE_THREADED_BYTES);
    let byte_count: usize = small_pairs.iter().map(|(old, _)| old.len()).sum();
    let mut executables: Vec<_> = map_if_large(byte_count as u64, small_pairs, predict)
        .into_iter()
        .chain(large_pairs.into_iter().map(predict))
        .flatten()
        .collect();
    executables.sort_by_key(|prediction| prediction.range.start);
    Predictions { executables }
}

/// Returns the prediction for the executable at `range` of `old_data`, if it is worthwhile.
fn predict_executable(
    old_data: &[u8],
    range: Range<usize>,
    new: &[u8],
    pass_count: usize,
) -> Option<Prediction> {
    let old = &old_data[range.clone()];
    let old_layout = Layout::parse(old)?;
    let new_layout =
        Layout::parse(new).filter(|layout| layout.architecture == old_layout.architecture)?;
    let ((old, old_masked), (new, new_masked)) = join_if_large(
        old.len() as u64,
        || Image::scan(old, old_layout),
        || Image::scan(new, new_layout),
    );
    let mut alignment = align_bytes(&old_masked, &new_masked);
    drop((old_masked, new_masked));
    let mut prediction = Prediction {
        range,
        space: old.layout.space.clone(),
        regions: old.layout.regions.clone(),
        change_runs: Vec::new(),
        shifts: Vec::new(),
    };
    let mut gain = 0;
    for pass in 0..pass_count {
        if pass > 0 {
            let mut predicted = old.bytes.to_vec();
            prediction.apply(&mut predicted);
            alignment = align_bytes(&predicted, new.bytes);
        }
        prediction.shifts = estimate_shifts(&old, &new, &alignment);
        prediction
            .shifts
            .truncate(old.bytes.len() / BYTES_PER_SHIFT_ENTRY as usize);
        let map = ShiftMap::new(&prediction.shifts);
        (prediction.change_runs, gain) = select_change_runs(&old, new.bytes, &alignment, &map);
    }
    let mut encoded = Vec::new();
    encode_prediction(&prediction, &mut encoded);
    (gain * BYTES_PER_CORRECTION > encoded.len() as i64).then_some(prediction)
}
