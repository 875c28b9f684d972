//! Computes a signature.
//!
//! The old file is split into blocks of `block_len` bytes, and each block gets an entry with its
//! weak and strong sums. A native signature omits full-length blocks of zeros, so its entries form
//! `runs` of contiguous blocks. Segments of `segment_len` bytes are signed in parallel.

use super::params::{SignatureParams, with_weak_sum};
use super::signature::Signature;
use crate::concurrency::Workers;
use crate::error::{Error, Result};
use crate::fs::{Segment, SegmentResult, Source, SourceSegmenter};
use crate::hash::RollingSum;
use crate::hash::blake3_batch::Hash;
use crate::hash::runs::is_zero;
use crate::hash::strong::StrongSum;

/// A segment of this length stays in the L2 cache between the read and the last hash.
const SEGMENT_LEN: usize = 512 << 10;
/// Bounds the entries of a segment, which are larger than very short blocks.
const MAX_SEGMENT_BLOCKS: usize = 1 << 12;

pub(super) struct SignedSegment {
    pub(super) entries: Vec<u8>,
    /// The blocks that `entries` belong to.
    pub(super) runs: Vec<BlockRun>,
    end_offset: u64,
}

/// Contiguous signed blocks.
pub(super) struct BlockRun {
    pub(super) offset: u64,
    pub(super) block_count: usize,
}

/// Signs `old`, and calls `on_progress` with the number of bytes signed so far. Returns the
/// signature and the actual length of `old`. Native sums are truncated to suit that length.
pub(crate) fn compute_signature(
    mut old: Source,
    params: SignatureParams,
    on_progress: &mut dyn FnMut(u64),
) -> Result<(Signature, u64)> {
    let batch_bytes = params.block_len * params.strong.get_batch_len(params.block_len);
    let segment_len = SEGMENT_LEN
        .min(params.block_len * MAX_SEGMENT_BLOCKS)
        .next_multiple_of(batch_bytes);
    let segments = SourceSegmenter {
        segment_len,
        lookahead_len: 0,
        skip_holes: params.is_native(),
    };
    let process = move |segment: Segment| {
        let offset = segment.offset;
        with_weak_sum!(params.weak, Sum => sign_segment::<Sum>(&params, offset, &segment))
    };

    let mut signature = Signature::empty(params);
    signature.origin = old.access_info;
    let name = old.name.clone();
    let old_len = Workers::scope(old.len(), |workers| {
        segments.process_source(&mut old, workers, process, |piece| {
            let SegmentResult::Data(segment) = piece else {
                return Ok(());
            };
            let mut remaining_entries = &segment.entries[..];
            for run in segment.runs {
                let entries;
                (entries, remaining_entries) =
                    remaining_entries.split_at(run.block_count * params.entry_len());
                signature
                    .append_entries(run.offset, entries)
                    .map_err(|kind| Error::at(&name, kind))?;
            }
            on_progress(segment.end_offset);
            Ok(())
        })
    })?;
    if let StrongSum::Blake3(key) = params.strong {
        signature.old_len = Some(old_len);
        signature.truncate_sums(SignatureParams::native(
            key,
            params.block_len,
            Some(old_len),
        ));
    }
    Ok((signature, old_len))
}

/// Signs `bytes`, which start at the block boundary `segment_offset` of the old file.
pub(super) fn sign_segment<R: RollingSum>(
    params: &SignatureParams,
    segment_offset: u64,
    bytes: &[u8],
) -> SignedSegment {
    let block_len = params.block_len;
    let block_count = bytes.len().div_ceil(block_len);
    let mut blocks = Vec::with_capacity(block_count);
    let mut weak_sums = Vec::with_capacity(block_count);
    let mut runs: Vec<BlockRun> = Vec::new();
    for (offset, block) in (segment_offset..)
        .step_by(block_len)
        .zip(bytes.chunks(block_len))
    {
        if params.is_native() && block.len() == block_len && is_zero(block) {
            continue;
        }
        match runs.last_mut() {
            Some(run) if run.offset + (run.block_count * block_len) as u64 == offset => {
                run.block_count += 1
            }
            _ => runs.push(BlockRun {
                offset,
                block_count: 1,
            }),
        }
        blocks.push(block);
        weak_sums.push(R::new(block).value());
    }
    let strong_sums = blocks
        .chunk_by(|a, b| a.len() == b.len())
        .flat_map(|batch| params.strong.hash_blocks(batch));
    // Whole sums are stored, which needs no call to `memcpy`. The next entry overwrites the excess.
    let entries_len = blocks.len() * params.entry_len();
    let mut entries = vec![0; entries_len + size_of::<u64>() + size_of::<Hash>()];
    for (index, (weak_sum, strong_sum)) in weak_sums.iter().zip(strong_sums).enumerate() {
        let entry = &mut entries[index * params.entry_len()..];
        let weak_bytes = (weak_sum << (64 - 8 * params.weak_len)).to_be_bytes();
        entry[..weak_bytes.len()].copy_from_slice(&weak_bytes);
        entry[params.weak_len..][..strong_sum.len()].copy_from_slice(&strong_sum);
    }
    entries.truncate(entries_len);
    SignedSegment {
        entries,
        runs,
        end_offset: segment_offset + bytes.len() as u64,
    }
}
