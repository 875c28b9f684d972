//! Checks whether a local file has the content that a sequence of pieces describes.

use std::io;
use std::ops::Range;

use crate::concurrency::{ObjectPool, Queue, Workers};
use crate::fs::RandomAccessInput;
use crate::hash::runs::is_zero;
use crate::mirror::format::block::BLOCK_LEN;
use crate::mirror::format::codec::{Codec, ContentKind};
use crate::mirror::format::piece::Piece;
use crate::sync::archive::into_io_error;

/// The length of the pieces that one job checks.
const JOB_LEN: u64 = 1 << 20;

/// The reason to stop a comparison early.
enum CompareError {
    Mismatch,
    Read(crate::Error),
}

/// Returns true if `file` consists of `pieces`. Its length must equal their total length.
pub(crate) fn has_pieces(
    codec: &Codec,
    file: &RandomAccessInput,
    mut pieces: impl Iterator<Item = Piece>,
) -> io::Result<bool> {
    let buffers = &ObjectPool::<Vec<u8>>::default();
    let mut offset = 0;
    let jobs = std::iter::from_fn(|| {
        let start = offset;
        let mut job_pieces = Vec::new();
        while offset - start < JOB_LEN
            && let Some(piece) = pieces.next()
        {
            job_pieces.push((piece, offset..offset + piece.len()));
            offset += piece.len();
        }
        (!job_pieces.is_empty()).then_some(move || {
            buffers.with_object(|buffer| {
                job_pieces.into_iter().try_for_each(|(piece, range)| {
                    check_piece(codec, file, &piece, range, buffer.get_or_insert_default())
                })
            })
        })
    });
    let result = Workers::scope(Some(file.len()), |workers| {
        Queue::new(workers, 1).run_jobs(jobs, |result| result)
    });
    match result {
        Ok(()) => Ok(true),
        Err(CompareError::Mismatch) => Ok(false),
        Err(CompareError::Read(error)) => Err(into_io_error(error)),
    }
}

fn check_piece(
    codec: &Codec,
    file: &RandomAccessInput,
    piece: &Piece,
    range: Range<u64>,
    buffer: &mut Vec<u8>,
) -> Result<(), CompareError> {
    let Some(expected_id) = piece.content_id() else {
        return check_zeros(file, range, buffer);
    };
    let content = file.read_range(range, buffer).map_err(CompareError::Read)?;
    if codec.compute_id(ContentKind::File, content) != *expected_id {
        return Err(CompareError::Mismatch);
    }
    Ok(())
}

/// Fails unless `range` of `file` is all zeros. Holes are skipped without reading.
fn check_zeros(
    file: &RandomAccessInput,
    range: Range<u64>,
    buffer: &mut Vec<u8>,
) -> Result<(), CompareError> {
    let mut start = file.find_hole_end(range.start);
    while start < range.end {
        let end = range.end.min(start + BLOCK_LEN as u64);
        if !is_zero(
            file.read_range(start..end, buffer)
                .map_err(CompareError::Read)?,
        ) {
            return Err(CompareError::Mismatch);
        }
        start = file.find_hole_end(end);
    }
    Ok(())
}
