//! The peer that has the new file: requests checksums, and searches the new file for their blocks.
//!
//! The first round uses a `block_len` of about twice the square root of `new_len`, and each later
//! round divides it by [`SHRINK_FACTOR`]. [`Refinement`] selects the blocks, and ends the exchange
//! when checksums would cost more bytes on the wire than the literals that they save.
//!
//! If what is unmatched turns out to be machine code, the remaining rounds compare both files with
//! their addresses masked.

use std::ops::Range;

use super::address_mask::{Architecture, mask_input};
use super::messages::{BasisInfo, ChecksumRequest, MAX_OLD_LEN, MAX_ROUND_BLOCKS, MIN_BLOCK_LEN};
use crate::delta::matcher::ScanMode;
use crate::delta::matches::{InputSegment, Match, find_diagonal_before};
use crate::delta::params::{SignatureParams, log2_ceil};
use crate::delta::range_reader::{RangeReader, SEGMENT_LEN};
use crate::delta::ranges::{EncodedRanges, find_gaps, sample_ranges, subtract_ranges, sum_lengths};
use crate::delta::refine::{Refinement, RefinementParams, Round, RoundKind};
use crate::delta::signature::Signature;
use crate::delta::signed_blocks::SignedBlocks;
use crate::error::Result;
use crate::fs::RandomAccessInput;
use crate::hash::Adler;
use crate::hash::digest::Fingerprint;
use crate::hash::strong::Key;

/// Further matches are dropped, and their bytes are sent as literals.
const MAX_MATCHES: usize = 1 << 20;
/// A short strong sum has this many bits more than log2 of the number of blocks that fit into the
/// searched ranges. The whole file is verified, so a false match only causes a retry with long
/// sums.
const SHORT_SUM_MARGIN_BITS: u32 = 12;
/// `block_len` is divided by this factor in each round.
const SHRINK_FACTOR: u64 = 8;
/// The `block_len` of the last round, unless the caller sets one.
const LAST_BLOCK_LEN: u64 = 128;
/// Replaces [`LAST_BLOCK_LEN`] in machine code. Shorter blocks mostly match instruction sequences
/// that would compress well, so they save less than their checksums cost.
const LAST_CODE_BLOCK_LEN: u64 = 256;
/// The minimum `block_len` for [`ScanMode::Sparse`]. The next round signs the skipped bytes at
/// `ENTRY_WIRE_LEN` per `block_len / SHRINK_FACTOR`, which is under 1% from 8 KiB up.
const MIN_SPARSE_BLOCK_LEN: u64 = 8 << 10;
/// The approximate number of bytes on the wire per signed block.
const ENTRY_WIRE_LEN: f64 = 8.0;
/// The compression ratio that is assumed for literals until it has been measured.
const DEFAULT_COMPRESSION_RATIO: f64 = 3.0;
/// The number of earlier matches that are searched for the initial diagonal of a segment.
const DIAGONAL_LOOKBACK: usize = 2;

pub(crate) struct RemoteMatcher {
    refinement: Refinement,
    key: Key,
    basis: BasisInfo,
    has_explicit_block_len: bool,
    pending_request: Option<PendingRequest>,
    /// True if the next search must also compute `fingerprint`.
    needs_new_fingerprint: bool,
    /// True if the next request should ask for the old file's fingerprint.
    needs_old_fingerprint: bool,
    /// The fingerprint of the new file, once it has been computed.
    pub(crate) fingerprint: Option<Fingerprint>,
    /// Set once a sample of the unmatched bytes has been machine code.
    architecture: Option<Architecture>,
    /// The matches at the time that the masked rounds began, or `None` before those.
    exact_matches: Option<Vec<Match>>,
}

/// The result of the rounds. Both lists are sorted, and no two matches overlap.
#[derive(Default)]
pub(crate) struct Matches {
    pub(crate) exact: Vec<Match>,
    /// Copies whose bytes are equal once the addresses of both files are masked.
    pub(crate) masked: Vec<Match>,
    /// Set if the unmatched bytes are machine code.
    pub(crate) architecture: Option<Architecture>,
}

/// The round whose response is outstanding.
struct PendingRequest {
    round: Round,
    params: SignatureParams,
}

impl RemoteMatcher {
    /// Creates a matcher for a new file of `new_len` bytes, whose holes are `hole_matches`. If
    /// `computes_fingerprint`, the first round also computes the fingerprint of the new file.
    /// `min_block_len` is rounded up to a power of two.
    pub(crate) fn new(
        new_len: u64,
        hole_matches: Vec<Match>,
        key: Key,
        basis: BasisInfo,
        computes_fingerprint: bool,
        min_block_len: Option<u32>,
    ) -> Self {
        let params = RefinementParams {
            // At about twice the square root, the sums of a round cost as much as one more block.
            first_block_len: (2 * new_len.isqrt())
                .next_power_of_two()
                .clamp(256, 32 << 10),
            last_block_len: min_block_len.map_or(LAST_BLOCK_LEN, |len| {
                u64::from(len).next_power_of_two().max(MIN_BLOCK_LEN)
            }),
            shrink_factor: SHRINK_FACTOR,
            max_blocks: MAX_ROUND_BLOCKS,
            max_whole_file_blocks: 0,
            block_cost: ENTRY_WIRE_LEN * DEFAULT_COMPRESSION_RATIO,
        };
        let old_ranges = find_gaps(0..basis.len.min(MAX_OLD_LEN), []);
        let may_be_identical =
            basis.may_be_identical && basis.len == new_len && new_len <= MAX_OLD_LEN;
        Self {
            refinement: Refinement::new(params, old_ranges, new_len, hole_matches),
            key,
            basis,
            has_explicit_block_len: min_block_len.is_some(),
            pending_request: None,
            needs_new_fingerprint: computes_fingerprint,
            needs_old_fingerprint: computes_fingerprint && may_be_identical,
            fingerprint: None,
            architecture: None,
            exact_matches: None,
        }
    }

    /// Returns the next request, or `None` if no further round would save more than it costs.
    pub(crate) fn next_request(&mut self) -> Option<ChecksumRequest> {
        let round = self
            .refinement
            .next_round()
            .filter(|round| round.block_count() > 0)?;
        let block_len = round.block_len;
        let signed_len = round.block_count() * block_len;
        let native = SignatureParams::native(self.key, block_len as usize, Some(signed_len));
        let strong_len = if self.basis.needs_long_sums {
            native.strong_len as u8 + 1
        } else {
            let new_block_count = sum_lengths(&round.new_ranges) / block_len;
            let bits = log2_ceil(new_block_count) + SHORT_SUM_MARGIN_BITS;
            bits.div_ceil(8).max(3) as u8
        };
        let covers_old_file = signed_len + block_len > self.basis.len;
        let request = ChecksumRequest {
            block_len,
            weak_len: native.weak_len as u8,
            strong_len,
            blocks: EncodedRanges::new(&round.old_blocks),
            needs_fingerprint: std::mem::take(&mut self.needs_old_fingerprint) && covers_old_file,
            mask: self.mask(),
        };
        self.pending_request = Some(PendingRequest {
            round,
            params: request.to_signature_params(self.key),
        });
        Some(request)
    }

    /// Returns the architecture whose addresses the current round masks.
    fn mask(&self) -> Option<Architecture> {
        self.architecture.filter(|_| self.exact_matches.is_some())
    }

    /// Returns the maximum length of the entries in a response to the pending request.
    pub(crate) fn max_response_len(&self) -> u64 {
        self.pending_request.as_ref().map_or(0, |request| {
            request.round.block_count() * request.params.entry_len() as u64
        })
    }

    /// Searches `new` for the blocks of a response. Returns `None` if `zero_blocks` and `entries`
    /// do not match the pending request, and `Some(Err(_))` if `new` cannot be read.
    pub(crate) fn process_response(
        &mut self,
        new: &RandomAccessInput,
        zero_blocks: &EncodedRanges,
        entries: &[u8],
    ) -> Option<Result<()>> {
        let request = self.pending_request.take()?;
        let block_len = request.round.block_len;
        let zero_blocks = zero_blocks.decode(self.basis.len / block_len, MAX_ROUND_BLOCKS)?;
        let signature = request.parse_entries(&zero_blocks, entries)?;
        self.refinement.exclude_old_ranges(
            zero_blocks
                .iter()
                .map(|blocks| blocks.start * block_len..blocks.end * block_len),
        );
        let masked = self
            .mask()
            .map(|architecture| mask_input(new, architecture));
        Some(self.search_round(masked.as_ref().unwrap_or(new), &request.round, &signature))
    }

    /// Searches the ranges of `round` in `new` for the blocks of `signature`, and records the
    /// matches.
    fn search_round(
        &mut self,
        new: &RandomAccessInput,
        round: &Round,
        signature: &Signature,
    ) -> Result<()> {
        let block_len = round.block_len;
        let computes_fingerprint = std::mem::take(&mut self.needs_new_fingerprint);
        // The fingerprint also needs the gaps that are shorter than a block, which `round` omits.
        let all_gaps = computes_fingerprint.then(|| self.find_unmatched_ranges(new));
        let ranges = all_gaps.as_ref().unwrap_or(&round.new_ranges);
        let reader = RangeReader {
            file: new,
            // Each segment scans about one block before its first match, so it holds many blocks.
            segment_len: (32 * block_len)
                .clamp(SEGMENT_LEN, 16 * SEGMENT_LEN)
                .max(block_len),
            look_ahead: block_len - 1,
            computes_fingerprint,
        };
        let has_next_round = round.kind == RoundKind::Intermediate
            && round.block_count() * SHRINK_FACTOR <= MAX_ROUND_BLOCKS;
        let mode = if has_next_round && block_len >= MIN_SPARSE_BLOCK_LEN {
            ScanMode::Sparse
        } else {
            ScanMode::Probing
        };
        let blocks = SignedBlocks::<Adler>::new(signature);
        let known_matches = self.refinement.matches();
        let search_segment = |segment: InputSegment| {
            let diagonal = find_diagonal_before(known_matches, segment.offset, DIAGONAL_LOOKBACK);
            blocks.find_matches(segment, diagonal, mode)
        };
        let max_new_matches = MAX_MATCHES.saturating_sub(known_matches.len());
        let mut matches = Vec::new();
        let fingerprint = reader.process_ranges(ranges, &search_segment, |segment_matches| {
            let usable = segment_matches
                .into_iter()
                .filter(|matched| !self.is_source_overwritten(matched));
            matches.extend(usable.take(max_new_matches - matches.len()));
        })?;
        self.fingerprint = self.fingerprint.or(fingerprint);
        self.refinement.record_matches(round, matches);
        Ok(())
    }

    /// Returns true if an in-place update overwrites the source of `matched` before it is copied.
    fn is_source_overwritten(&self, matched: &Match) -> bool {
        match (matched.old_offset, self.basis.overwritten_from) {
            (Some(old_offset), Some(overwritten_from)) => {
                old_offset + matched.len > overwritten_from
                    && old_offset < overwritten_from + matched.start
            }
            _ => false,
        }
    }

    fn find_unmatched_ranges(&self, new: &RandomAccessInput) -> Vec<Range<u64>> {
        let matches = self.refinement.matches();
        find_gaps(0..new.len(), matches.iter().map(Match::range))
    }

    /// Samples the unmatched bytes of `new`. Their compression ratio determines whether further
    /// rounds are worthwhile, and their content whether those are masked. `get_compressed_len`
    /// returns the length of a sample on the wire.
    pub(crate) fn sample_unmatched_bytes(
        &mut self,
        new: &RandomAccessInput,
        get_compressed_len: impl FnOnce(&[u8]) -> usize,
    ) -> Result<()> {
        const SAMPLE_CHUNK_LEN: u64 = 2048;
        const SAMPLE_CHUNK_COUNT: u64 = 64;
        let unmatched = self.find_unmatched_ranges(new);
        let stride = (sum_lengths(&unmatched) / SAMPLE_CHUNK_LEN / SAMPLE_CHUNK_COUNT).max(1);
        let mut sample = Vec::new();
        let mut buffer = Vec::new();
        for range in sample_ranges(&unmatched, SAMPLE_CHUNK_LEN, stride) {
            // Instructions keep their alignment in the sample.
            let words = range.start - range.start % 4..range.end - range.end % 4;
            sample.extend_from_slice(new.read_range(words, &mut buffer)?);
        }
        self.architecture = self.architecture.or_else(|| Architecture::detect(&sample));
        if self.architecture.is_some() && !self.has_explicit_block_len {
            self.refinement.raise_last_block_len(LAST_CODE_BLOCK_LEN);
        }
        // Masking reads the bytes around a block, which may have been overwritten. A retry avoids
        // every source of false matches.
        let can_mask = self.basis.overwritten_from.is_none() && !self.basis.needs_long_sums;
        if self.architecture.is_some() && can_mask && self.exact_matches.is_none() {
            self.exact_matches = Some(self.refinement.matches().to_vec());
        }
        let sample_len = sample.len().max(1) as f64;
        let compressed_len = get_compressed_len(&sample).max(1) as f64;
        self.refinement
            .set_block_cost(ENTRY_WIRE_LEN * sample_len / compressed_len);
        Ok(())
    }

    pub(crate) fn into_matches(self) -> Matches {
        let all_matches = self.refinement.into_matches();
        let Some(mut exact) = self.exact_matches else {
            return Matches {
                exact: all_matches,
                masked: Vec::new(),
                architecture: self.architecture,
            };
        };
        // Refinement merges adjacent matches, whichever round found them.
        let all_ranges: Vec<_> = all_matches.iter().map(Match::range).collect();
        let (zeros, masked): (Vec<_>, _) =
            subtract_ranges(&all_ranges, exact.iter().map(Match::range))
                .into_iter()
                .flat_map(|range| {
                    let first = all_matches.partition_point(|matched| matched.end() <= range.start);
                    all_matches[first..]
                        .iter()
                        .map(move |matched| matched.clip_to(range.clone()))
                        .take_while(|matched| matched.len > 0)
                })
                .partition(Match::is_zeros);
        exact.extend(zeros);
        exact.sort_by_key(|matched| matched.start);
        Matches {
            exact,
            masked,
            architecture: self.architecture,
        }
    }
}

impl PendingRequest {
    /// Builds the signature of the requested blocks except `zero_blocks`. Returns `None` unless
    /// `entries` has exactly one entry for each.
    fn parse_entries(&self, zero_blocks: &[Range<u64>], mut entries: &[u8]) -> Option<Signature> {
        let mut signature = Signature::empty(self.params);
        // A length of 0 means that there is no short last block.
        signature.old_len = Some(0);
        for blocks in subtract_ranges(&self.round.old_blocks, zero_blocks.iter().cloned()) {
            let offset = blocks.start * self.round.block_len;
            let len = (blocks.end - blocks.start) as usize * self.params.entry_len();
            signature
                .append_entries(offset, entries.split_off(..len)?)
                .ok()?;
        }
        entries.is_empty().then_some(signature)
    }
}
