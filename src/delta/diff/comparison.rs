//! Generates the operations of a diff from the result of refinement, one segment per job.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use super::edit_script::EditScript;
use super::input::{DiffInput, SEGMENT_LEN};
use super::old_blocks::OldBlocks;
use super::segment_matches::match_segment;
use crate::concurrency::{Queue, Workers};
use crate::delta::matches::Match;
use crate::delta::op::Op;
use crate::delta::ranges::{find_gaps, split_range};
use crate::error::Result;
use crate::hash::digest::{Digester, Fingerprint, LeafHashes};

/// The result of refinement. The final round finds the most matches, so it runs while the
/// operations are generated, and its matches are never all in memory.
pub(crate) struct Comparison<'a> {
    pub(super) input: DiffInput<'a>,
    /// The matches of the completed rounds.
    pub(super) known_matches: Vec<Match>,
    /// The blocks of the final round, if there is one.
    pub(super) final_blocks: Option<Arc<OldBlocks<'a>>>,
}

impl<'env> Comparison<'env> {
    /// Calls `emit` with the operations that build the new file from the old file. Returns the
    /// fingerprint of the new file if the delta is native.
    pub(crate) fn generate_ops(
        self,
        workers: &Workers<'_, 'env>,
        emit: &mut dyn FnMut(Op) -> Result<()>,
    ) -> Result<Option<Fingerprint>> {
        let input = self.input;
        let comparison = Arc::new(self);
        let new_len = input.new.len() as u64;
        let jobs = split_into_segments(input).map(|segment| {
            let comparison = Arc::clone(&comparison);
            move || {
                let leaves = input
                    .is_native
                    .then(|| LeafHashes::from_bytes(segment.start, input.get_new_bytes(&segment)));
                let matches = comparison.find_matches(&segment);
                let script = EditScript::new(input, segment, matches);
                (script, leaves)
            }
        });
        let mut digester = Digester::new();
        let mut emitted_len = 0;
        // The diagonal of the copy that ends at `emitted_len`, if there is one.
        let mut diagonal = None;
        Queue::new(workers, 2 * SEGMENT_LEN as usize).run_jobs(jobs, |(mut script, leaves)| {
            if let Some(leaves) = &leaves {
                digester.append(leaves);
            }
            let hole_len = script.segment.start - emitted_len;
            emit(Op::Zeros(hole_len))?;
            if hole_len == 0
                && let Some(diagonal) = diagonal
            {
                script.continue_copy(input, diagonal);
            }
            emitted_len = script.segment.end;
            diagonal = script.end_diagonal();
            script.emit_ops(input, emit)
        })?;
        emit(Op::Zeros(new_len - emitted_len))?;
        Ok(input.is_native.then(|| digester.finish(new_len)))
    }

    /// Returns the approximate matches that [`generate_ops`](Self::generate_ops) derives its
    /// operations from, sorted and disjoint in the new file.
    pub(crate) fn collect_matches(self, workers: &Workers<'_, 'env>) -> Vec<Match> {
        let comparison = Arc::new(self);
        let jobs = split_into_segments(comparison.input).map(|segment| {
            let comparison = Arc::clone(&comparison);
            move || comparison.find_matches(&segment)
        });
        let mut matches = Vec::new();
        let Ok(()) = Queue::new(workers, SEGMENT_LEN as usize).run_jobs(jobs, |segment_matches| {
            matches.extend(segment_matches);
            Ok::<_, Infallible>(())
        });
        matches
    }

    fn find_matches(&self, segment: &Range<u64>) -> Vec<Match> {
        match_segment(
            self.input,
            segment,
            &self.known_matches,
            self.final_blocks.as_deref(),
        )
    }
}

/// Returns the segments of the new file that are not holes.
fn split_into_segments(input: DiffInput) -> impl Iterator<Item = Range<u64>> + use<> {
    find_gaps(0..input.new.len() as u64, input.new_holes.iter().cloned())
        .into_iter()
        .flat_map(|range| split_range(range, SEGMENT_LEN))
}
