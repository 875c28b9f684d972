//! Reads selected ranges of a random-access file, and processes them in parallel segments.

use std::ops::Range;

use super::matches::{InputSegment, Match};
use super::ranges::{batch_ranges, find_gaps, sum_lengths};
use crate::concurrency::{ObjectPool, Queue, Workers};
use crate::error::Result;
use crate::fs::RandomAccessInput;
use crate::hash::digest::{Digester, Fingerprint, LeafHashes};

/// The default segment length, and the alignment of holes. It is a multiple of the digest's leaf
/// length.
pub(super) const SEGMENT_LEN: u64 = 512 << 10;
const MAX_JOB_FILE_LEN: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub(super) struct RangeReader<'a> {
    pub(super) file: &'a RandomAccessInput<'a>,
    pub(super) segment_len: u64,
    /// The number of bytes after each segment that are read with it.
    pub(super) look_ahead: u64,
    /// If true, the ranges must start at leaf boundaries and omit only zeros.
    pub(super) computes_fingerprint: bool,
}

impl RangeReader<'_> {
    /// Calls `process` on each segment of `ranges` on the worker threads, and `consume` on each
    /// result, in order and on the calling thread. Returns the file's fingerprint if
    /// `computes_fingerprint`.
    pub(super) fn process_ranges<T: Send>(
        self,
        ranges: &[Range<u64>],
        process: &(impl Fn(InputSegment) -> T + Sync),
        mut consume: impl FnMut(T),
    ) -> Result<Option<Fingerprint>> {
        let buffers = &ObjectPool::<Vec<u8>>::default();
        let mut digester = self.computes_fingerprint.then(Digester::new);
        let process_batch = move |batch: Vec<Range<u64>>, buffer: &mut Vec<u8>| -> Result<Vec<_>> {
            let results = batch.into_iter().map(|range| {
                let read_end = self.file.len().min(range.end + self.look_ahead);
                let segment = InputSegment {
                    bytes: self.file.read_range(range.start..read_end, buffer)?,
                    offset: range.start,
                    scan_len: (range.end - range.start) as usize,
                };
                let leaves = self.computes_fingerprint.then(|| {
                    LeafHashes::from_bytes(segment.offset, &segment.bytes[..segment.scan_len])
                });
                Ok((process(segment), leaves))
            });
            results.collect()
        };
        let jobs = batch_ranges(ranges, self.segment_len).map(|batch| {
            move || {
                buffers.with_object(|buffer| process_batch(batch, buffer.get_or_insert_default()))
            }
        });
        // A short in-memory file belongs to one of many concurrent jobs, so it needs no workers.
        let work_len = if self.file.as_slice().is_some() && self.file.len() <= MAX_JOB_FILE_LEN {
            0
        } else {
            sum_lengths(ranges)
        };
        Workers::scope(Some(work_len), |workers| {
            Queue::new(workers, self.segment_len as usize).run_jobs(jobs, |results| {
                for (result, leaves) in results? {
                    consume(result);
                    if let Some((digester, leaves)) = digester.as_mut().zip(leaves) {
                        digester.append(&leaves);
                    }
                }
                Result::<()>::Ok(())
            })
        })?;
        Ok(digester.map(|digester| digester.finish(self.file.len())))
    }
}

/// Computes the fingerprint of `file`, without reading its holes.
pub(crate) fn compute_fingerprint(file: &RandomAccessInput) -> Result<Fingerprint> {
    let reader = RangeReader {
        file,
        segment_len: SEGMENT_LEN,
        look_ahead: 0,
        computes_fingerprint: true,
    };
    let data_ranges = find_gaps(0..file.len(), file.find_holes(SEGMENT_LEN));
    let result = reader.process_ranges(&data_ranges, &|_| (), drop)?;
    Ok(result.expect("computes_fingerprint is set"))
}

/// Returns the holes of `file` as runs of zeros. The ranges between them start at leaf boundaries.
pub(crate) fn find_hole_matches(file: &RandomAccessInput) -> Vec<Match> {
    let ranges = file.find_holes(SEGMENT_LEN);
    ranges.into_iter().map(Match::zeros).collect()
}
