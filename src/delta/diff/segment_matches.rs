//! Completes the approximate matches in one segment of the new file.

use std::ops::Range;

use super::extend::ExtensionParams;
use super::input::DiffInput;
use super::old_blocks::{DIAGONAL_LOOKBACK, OldBlocks};
use crate::delta::matches::{Diagonal, Match, coalesce_matches, find_diagonal_before};
use crate::delta::ranges::find_gaps;

/// Takes the `known_matches` within `segment`, and searches the gaps for `final_blocks`.
pub(super) fn match_segment(
    input: DiffInput,
    segment: &Range<u64>,
    known_matches: &[Match],
    final_blocks: Option<&OldBlocks>,
) -> Vec<Match> {
    let find_diagonal = |offset| find_diagonal_before(known_matches, offset, DIAGONAL_LOOKBACK);
    let first = known_matches.partition_point(|matched| matched.end() <= segment.start);
    let mut matches: Vec<Match> = known_matches[first..]
        .iter()
        .take_while(|matched| matched.start < segment.end)
        .map(|matched| matched.clip_to(segment.clone()))
        .collect();
    if let Some(blocks) = final_blocks {
        for gap in find_gaps(segment.clone(), matches.iter().map(Match::range)) {
            blocks.search_gap(&gap, find_diagonal(gap.start), &mut matches);
        }
        coalesce_matches(&mut matches);
    }
    extend_matches(input, segment, find_diagonal(segment.start), &mut matches);
    matches
}

/// Extends each match into the adjacent gaps while most bytes are equal. The extension is
/// lenient, because no later round can match those bytes.
fn extend_matches(
    input: DiffInput,
    segment: &Range<u64>,
    previous_diagonal: Diagonal,
    matches: &mut Vec<Match>,
) {
    let extension = ExtensionParams {
        mismatch_penalty: 1,
        max_deficit: if input.is_native { 32 } else { 0 },
        scores_repeats: true,
    };
    let old_len = input.old.len() as u64;
    // With empty sentinel matches at both ends, the first and last gaps need no special case.
    let start = segment.start;
    let start_sentinel = Match {
        start,
        len: 0,
        old_offset: Some(previous_diagonal.to_old_offset(start).min(old_len)),
    };
    let end_sentinel = Match {
        start: segment.end,
        len: 0,
        // The files often have a common suffix.
        old_offset: (segment.end == input.new.len() as u64).then_some(old_len),
    };
    matches.insert(0, start_sentinel);
    matches.push(end_sentinel);
    for index in 1..matches.len() {
        let [.., previous, next] = &mut matches[..=index] else {
            continue;
        };
        let mut gap = input.get_new_bytes(&(previous.end()..next.start));
        if let Some(old_offset) = next.old_offset {
            let extra_len = extension.extend_backward(gap, &input.old[..old_offset as usize]);
            gap = &gap[..gap.len() - extra_len];
            let extra_len = extra_len as u64;
            *next = Match {
                start: next.start - extra_len,
                len: next.len + extra_len,
                old_offset: Some(old_offset - extra_len),
            };
        }
        if let Some(old_offset) = previous.old_offset {
            let old_end = (old_offset + previous.len) as usize;
            previous.len += extension.extend_forward(gap, &input.old[old_end..]) as u64;
        }
    }
    matches.retain(|matched| matched.len > 0);
    coalesce_matches(matches);
}
