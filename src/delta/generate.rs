//! Generates the operations of a delta from a signature and the new file.
//!
//! The new file is split into segments of `segment_len` bytes, each with `block_len` bytes of
//! look-ahead, which are matched in parallel. [`OpEmitter`] receives the matches in file order. It
//! tracks `emitted_len`, the length of the prefix that the operations so far produce: it clips the
//! part of a match before `emitted_len`, and emits the gap up to a later match as a literal.

use std::sync::Arc;

use super::matcher::ScanMode;
use super::matches::{Diagonal, InputSegment, Match};
use super::op::Op;
use super::params::with_weak_sum;
use super::signature::Signature;
use super::signed_blocks::SignedBlocks;
use crate::concurrency::Workers;
use crate::error::Result;
use crate::fs::{Segment, SegmentResult, Source, SourceSegmenter};
use crate::hash::digest::{Digester, Fingerprint, LEAF_LEN, LeafHashes};
use crate::hash::rolling::VectorSum;

/// Each segment scans about one block before its first match, so it should hold many blocks.
const SEGMENT_BLOCKS: usize = 32;
const MIN_SEGMENT_LEN: usize = 1 << 20;
/// Bounds memory use. A segment is longer only if a single block is.
const MAX_SEGMENT_LEN: usize = 8 << 20;

/// Calls `emit` with the operations that build `new` from the old file of `signature`. Returns the
/// fingerprint of `new` if the signature is native.
pub(crate) fn generate_ops<'env>(
    signature: &'env Signature,
    new: &'env mut Source,
    workers: &Workers<'_, 'env>,
    emit: &mut dyn FnMut(Op) -> Result<()>,
) -> Result<Option<Fingerprint>> {
    with_weak_sum!(signature.params.weak, Sum => {
        generate_ops_with_sum::<Sum>(signature, new, workers, emit)
    })
}

fn generate_ops_with_sum<'env, R: VectorSum + 'env>(
    signature: &'env Signature,
    new: &'env mut Source,
    workers: &Workers<'_, 'env>,
    emit: &mut dyn FnMut(Op) -> Result<()>,
) -> Result<Option<Fingerprint>> {
    let block_len = signature.params.block_len;
    let is_native = signature.params.is_native();
    let segment_len = (SEGMENT_BLOCKS * block_len)
        .clamp(MIN_SEGMENT_LEN, MAX_SEGMENT_LEN)
        .max(block_len)
        .next_multiple_of(LEAF_LEN);
    let segments = SourceSegmenter {
        segment_len,
        lookahead_len: block_len,
        skip_holes: is_native,
    };
    let basis = Arc::new(SignedBlocks::<R>::new(signature));
    let mut emitter = OpEmitter {
        emit,
        emitted_len: 0,
        diagonal: None,
    };
    let mut digester = Digester::new();

    let shared_basis = Arc::clone(&basis);
    let match_segment = move |segment| {
        let can_match = is_native || signature.signed_blocks() > 0;
        let matches = if can_match {
            let input = to_input_segment(&segment);
            shared_basis.find_matches(input, Diagonal::default(), ScanMode::Full)
        } else {
            Vec::new()
        };
        let leaves =
            is_native.then(|| LeafHashes::from_bytes(segment.offset, segment.without_lookahead()));
        (segment, matches, leaves)
    };
    let new_len = segments.process_source(new, workers, match_segment, |piece| match piece {
        // The look-ahead of a hole is part of the hole too.
        SegmentResult::Hole(hole) => {
            emitter.emit_match(Match::zeros(hole.start..hole.end + block_len as u64))
        }
        SegmentResult::Data((segment, matches, leaves)) => {
            if let Some(leaves) = &leaves {
                digester.append(leaves);
            }
            emitter.emit_segment(&basis, to_input_segment(&segment), &matches)
        }
    })?;
    Ok(is_native.then(|| digester.finish(new_len)))
}

fn to_input_segment<'a>(segment: &'a Segment) -> InputSegment<'a> {
    InputSegment {
        bytes: segment,
        offset: segment.offset,
        scan_len: segment.len,
    }
}

/// Converts matches, which may overlap, to operations.
struct OpEmitter<'a> {
    emit: &'a mut dyn FnMut(Op) -> Result<()>,
    /// The number of bytes of the new file that the emitted operations produce.
    emitted_len: u64,
    /// The diagonal of the last operation, if it was a copy.
    diagonal: Option<Diagonal>,
}

impl OpEmitter<'_> {
    fn emit_segment(
        &mut self,
        basis: &SignedBlocks<impl VectorSum>,
        segment: InputSegment,
        matches: &[Match],
    ) -> Result<()> {
        // Segments are matched independently. In repetitive data, `matches` may use other blocks
        // than those that continue the last copy, so the continuation is tried first.
        if let Some(diagonal) = self.diagonal
            && !matches.first().is_some_and(|first| {
                first.start <= self.emitted_len && first.diagonal() == Some(diagonal)
            })
        {
            let start = segment.index_of(self.emitted_len);
            if let Some(continuation) = basis.match_diagonal(segment, start..start + 1, diagonal) {
                self.emit_match(continuation)?;
            }
        }
        for &matched in matches {
            self.emit_literal_until(segment, matched.start)?;
            self.emit_match(matched)?;
        }
        self.emit_literal_until(segment, segment.offset + segment.scan_len as u64)
    }

    fn emit_literal_until(&mut self, segment: InputSegment, end: u64) -> Result<()> {
        if self.emitted_len < end {
            let indices = segment.index_of(self.emitted_len)..segment.index_of(end);
            (self.emit)(Op::Literal(&segment.bytes[indices]))?;
            self.emitted_len = end;
            self.diagonal = None;
        }
        Ok(())
    }

    /// `matched.start` must not exceed `self.emitted_len`.
    fn emit_match(&mut self, matched: Match) -> Result<()> {
        if self.emitted_len < matched.end() {
            (self.emit)(matched.clip_to(self.emitted_len..u64::MAX).to_op())?;
            self.emitted_len = matched.end();
            self.diagonal = matched.diagonal();
        }
        Ok(())
    }
}
