//! Selects the changes to skip: words that only resemble references are equal in both executables,
//! and rewriting them would cost bytes.

use super::alignment::AlignedRange;
use super::image::Image;
use crate::transform::executable::prediction::predict_word;
use crate::transform::executable::reference::read_word;
use crate::transform::executable::shift_map::ShiftMap;

/// The score of a corrected word, and the cost of a run in the same unit.
const CORRECTION_SCORE: i64 = 10;
const RUN_COST: i64 = 3;

/// Returns the runs of each region of `old`, and the net number of words that they correct.
pub(super) fn select_change_runs(
    old: &Image,
    new: &[u8],
    alignment: &[AlignedRange],
    map: &ShiftMap,
) -> (Vec<Vec<u32>>, i64) {
    let read_old = |index: u32| read_word(old.bytes, index as usize).unwrap_or(0);
    let predicted: Vec<u32> = old
        .references
        .iter()
        .map(|reference| predict_word(reference, read_old(reference.index), map))
        .collect();
    // For each reference, the number of words of `new` that its change corrects, less those that it spoils.
    let mut gains = vec![0_i8; predicted.len()];
    for range in alignment {
        for number in old.find_references(range.old.clone()) {
            let index = old.references[number].index;
            let new_word = read_word(new, range.get_new_offset(index as usize));
            let gain = i8::from(new_word == Some(predicted[number]))
                - i8::from(new_word == Some(read_old(index)));
            gains[number] = gains[number].saturating_add(gain);
        }
    }
    let mut total_gain = 0;
    let runs = old
        .layout
        .regions
        .iter()
        .map(|region| {
            let changes = old
                .find_references(region.range())
                .filter(|&number| predicted[number] != read_old(old.references[number].index));
            let (runs, gain) = split_into_runs(changes.map(|number| gains[number]));
            total_gain += gain;
            runs
        })
        .collect();
    (runs, total_gain)
}

/// Returns the alternating runs that maximize the sum of the `gains` in the runs that are made,
/// less the cost of the runs, and that sum.
fn split_into_runs(gains: impl Iterator<Item = i8>) -> (Vec<u32>, i64) {
    // The best scores of the sequences whose last change is made, and skipped.
    let mut scores = [0, -RUN_COST];
    // For each change and each of the two states, whether the best sequence starts a run there.
    let mut starts_run = Vec::new();
    for gain in gains {
        let switched = [scores[1] - RUN_COST, scores[0] - RUN_COST];
        starts_run.push([switched[0] > scores[0], switched[1] > scores[1]]);
        scores = [
            scores[0].max(switched[0]) + CORRECTION_SCORE * i64::from(gain),
            scores[1].max(switched[1]),
        ];
    }
    let mut is_skipping = scores[1] > scores[0];
    let mut boundaries = Vec::new();
    for (index, flags) in starts_run.iter().enumerate().rev() {
        if flags[usize::from(is_skipping)] {
            boundaries.push(index as u32);
            is_skipping = !is_skipping;
        }
    }
    if is_skipping {
        boundaries.push(0);
    }
    boundaries.push(0);
    let runs = boundaries
        .array_windows()
        .rev()
        .map(|[end, start]| end - start)
        .collect();
    (runs, scores[0].max(scores[1]) / CORRECTION_SCORE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn harmful_changes_are_skipped() {
        let find_runs = |gains: &[i8]| split_into_runs(gains.iter().copied()).0;
        assert_eq!(find_runs(&[1, 0, 1]), []);
        assert_eq!(find_runs(&[-1, -1]), [0]);
        assert_eq!(find_runs(&[-1, 1, 1]), [0, 1]);
        assert_eq!(find_runs(&[1, 1, -1, 0, -1, 1]), [2, 3]);
    }
}
