//! Runs the rounds of refinement on two files in memory.
//!
//! Each round indexes its old blocks and searches its ranges of the new file, both in parallel.
//! `block_len` is 2,048, then 128, then `min_block_len` bytes, or larger if the index would exceed
//! `max_blocks`. The final round is only indexed here; [`Comparison`] searches it. A round whose
//! matches would exceed `max_matches` becomes the final round.

use std::convert::Infallible;
use std::sync::Arc;

use super::comparison::Comparison;
use super::input::{DiffInput, SEGMENT_LEN};
use super::old_blocks::{DIAGONAL_LOOKBACK, OldBlocks, compute_key};
use crate::concurrency::{Queue, Workers};
use crate::delta::matches::{Match, find_diagonal_before};
use crate::delta::ranges::{batch_ranges, find_gaps, push_range};
use crate::delta::refine::{Refinement, RefinementParams, Round, RoundKind};

/// The memory use per block while an index is built.
const BYTES_PER_BLOCK: u64 = 20;
/// The memory use per recorded match, including the ranges that are derived from it.
const BYTES_PER_MATCH: u64 = 160;
/// Shorter blocks of zeros are not excluded from later rounds: they would fragment the ranges of
/// the old file more than they shorten them.
const MIN_EXCLUDED_BLOCK_LEN: u64 = 1024;

/// Refines until no further round is worthwhile. `on_progress` receives the number of bytes of both
/// files that the first round, which takes nearly all the time, has read.
pub(crate) fn compare_files<'env>(
    input: DiffInput<'env>,
    workers: &Workers<'_, 'env>,
    on_progress: &mut dyn FnMut(u64),
) -> Comparison<'env> {
    let old_len = input.old.len() as u64;
    let new_len = input.new.len() as u64;
    // These limits keep the heap, including compression, within 64 MiB plus 5% of `old_len`.
    let max_blocks = ((24 << 20) + old_len / 32) / BYTES_PER_BLOCK;
    let max_matches = (((12 << 20) + old_len / 64) / BYTES_PER_MATCH) as usize;
    let params = RefinementParams {
        first_block_len: 2048,
        // Block numbers must fit in a `u32`.
        last_block_len: (old_len >> 31).next_power_of_two().max(input.min_block_len),
        shrink_factor: 16,
        max_blocks,
        max_whole_file_blocks: 1 << 16,
        // A block costs only CPU time, so almost any saving justifies it.
        block_cost: 1.0 / 16.0,
    };
    let old_ranges = find_gaps(0..old_len, input.old_holes.iter().cloned());
    let hole_matches = input.new_holes.iter().cloned().map(Match::zeros).collect();
    let mut refinement = Refinement::new(params, old_ranges, new_len, hole_matches);

    let mut max_position = 0;
    let mut report_progress = |position: u64| {
        max_position = position.max(max_position);
        on_progress(max_position);
    };
    let mut final_blocks = None;
    while let Some(round) = refinement.next_round() {
        let blocks = index_blocks(
            input,
            &round,
            &mut refinement,
            workers,
            &mut report_progress,
        );
        let blocks = Arc::new(blocks);
        if round.kind == RoundKind::Final {
            final_blocks = Some(blocks);
            break;
        }
        // The matches of a sample are not stored.
        let stores_matches = round.kind == RoundKind::Intermediate;
        let match_limit = if stores_matches {
            max_matches.saturating_sub(refinement.matches().len())
        } else {
            max_matches
        };
        let matches = search_round(
            &blocks,
            &round,
            refinement.matches(),
            match_limit,
            workers,
            &mut |position| report_progress(old_len + position),
        );
        if stores_matches && matches.len() > match_limit {
            log::debug!(
                "diff: blocks of {} bytes give more than {match_limit} matches; this is the final round",
                round.block_len
            );
            final_blocks = Some(blocks);
            break;
        }
        refinement.record_matches(&round, matches);
    }
    Comparison {
        input,
        known_matches: refinement.into_matches(),
        final_blocks,
    }
}

/// Indexes the old blocks of `round`, and excludes blocks of zeros from `refinement`.
fn index_blocks<'env>(
    input: DiffInput<'env>,
    round: &Round,
    refinement: &mut Refinement,
    workers: &Workers<'_, 'env>,
    on_progress: &mut dyn FnMut(u64),
) -> OldBlocks<'env> {
    let block_len = round.block_len;
    let jobs = batch_ranges(&round.old_blocks, SEGMENT_LEN.div_ceil(block_len)).map(|batch| {
        move || {
            let get_block =
                |number: u64| &input.old[(number * block_len) as usize..][..block_len as usize];
            let numbers = batch.iter().cloned().flatten();
            let keys: Vec<u32> = numbers.map(get_block).map(compute_key).collect();
            (batch, keys)
        }
    });
    let mut keys = Vec::with_capacity(round.block_count() as usize);
    let mut zero_ranges = Vec::new();
    let Ok(()) = Queue::new(workers, SEGMENT_LEN as usize).run_jobs(jobs, |(batch, batch_keys)| {
        if block_len >= MIN_EXCLUDED_BLOCK_LEN {
            for (number, &key) in batch.iter().cloned().flatten().zip(&batch_keys) {
                if input.is_zero_key(key) {
                    let offset = number * block_len;
                    push_range(&mut zero_ranges, offset..offset + block_len);
                }
            }
        }
        keys.extend(batch_keys);
        on_progress(batch.last().map_or(0, |blocks| blocks.end * block_len));
        Ok::<_, Infallible>(())
    });
    refinement.exclude_old_ranges(zero_ranges);
    OldBlocks::new(input, round, &keys)
}

/// Returns the matches of `round`. The search stops early once it has more than `match_limit`.
fn search_round<'env>(
    blocks: &Arc<OldBlocks<'env>>,
    round: &Round,
    known_matches: &[Match],
    match_limit: usize,
    workers: &Workers<'_, 'env>,
    on_progress: &mut dyn FnMut(u64),
) -> Vec<Match> {
    let jobs = batch_ranges(&round.new_ranges, SEGMENT_LEN.max(8 * round.block_len)).map(|batch| {
        let blocks = Arc::clone(blocks);
        let searches: Vec<_> = batch
            .into_iter()
            .map(|gap| {
                let diagonal = find_diagonal_before(known_matches, gap.start, DIAGONAL_LOOKBACK);
                (gap, diagonal)
            })
            .collect();
        move || {
            let mut matches = Vec::new();
            for (gap, diagonal) in &searches {
                blocks.search_gap(gap, *diagonal, &mut matches);
            }
            (matches, searches.last().map_or(0, |(gap, _)| gap.end))
        }
    });
    let mut matches = Vec::new();
    // `Err` only stops the queue. The caller detects it by the number of matches.
    let _ =
        Queue::new(workers, SEGMENT_LEN as usize).run_jobs(jobs, |(batch_matches, end_offset)| {
            matches.extend(batch_matches);
            on_progress(end_offset);
            if matches.len() <= match_limit {
                Ok(())
            } else {
                Err(())
            }
        });
    matches
}
