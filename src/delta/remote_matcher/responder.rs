//! The peer that has the old file: computes the requested checksums.

use super::address_mask::mask_input;
use super::messages::{ChecksumRequest, ChecksumResponse, MAX_ROUND_BLOCKS};
use crate::delta::matches::InputSegment;
use crate::delta::range_reader::{RangeReader, SEGMENT_LEN};
use crate::delta::ranges::{EncodedRanges, find_gaps, push_range, subtract_ranges, sum_lengths};
use crate::delta::sign::sign_segment;
use crate::error::Result;
use crate::fs::RandomAccessInput;
use crate::hash::Adler;
use crate::hash::strong::Key;

/// Signs the blocks of `old` that `request` lists. Returns `None` if `request` is invalid, and
/// `Some(Err(_))` if `old` cannot be read.
pub(crate) fn compute_checksums(
    old: &RandomAccessInput,
    key: Key,
    request: &ChecksumRequest,
) -> Option<Result<ChecksumResponse>> {
    if !request.has_valid_lengths() {
        return None;
    }
    let block_len = request.block_len;
    let requested_blocks = request
        .blocks
        .decode(old.len() / block_len, MAX_ROUND_BLOCKS)?;
    let params = request.to_signature_params(key);
    let segment_len = SEGMENT_LEN.max(block_len);
    let mut byte_ranges: Vec<_> = requested_blocks
        .iter()
        .map(|blocks| blocks.start * block_len..blocks.end * block_len)
        .collect();
    let covers_file = sum_lengths(&byte_ranges) + block_len > old.len();
    if covers_file {
        byte_ranges = find_gaps(0..old.len(), old.find_holes(segment_len));
    } else if request.needs_fingerprint {
        return None;
    }

    let sign_whole_blocks = |segment: InputSegment| {
        let len = segment.scan_len - segment.scan_len % params.block_len;
        sign_segment::<Adler>(&params, segment.offset, &segment.bytes[..len])
    };
    let masked = request
        .mask
        .map(|architecture| mask_input(old, architecture));
    let reader = RangeReader {
        file: masked.as_ref().unwrap_or(old),
        segment_len,
        look_ahead: 0,
        computes_fingerprint: request.needs_fingerprint,
    };
    let mut entries = Vec::new();
    let mut signed_blocks = Vec::new();
    let result = reader.process_ranges(&byte_ranges, &sign_whole_blocks, |segment| {
        entries.extend_from_slice(&segment.entries);
        for run in segment.runs {
            let first = run.offset / block_len;
            push_range(&mut signed_blocks, first..first + run.block_count as u64);
        }
    });
    Some(result.map(|fingerprint| ChecksumResponse {
        zero_blocks: EncodedRanges::new(&subtract_ranges(&requested_blocks, signed_blocks)),
        entries,
        fingerprint,
    }))
}
