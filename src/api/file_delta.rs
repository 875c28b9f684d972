//! Writes the delta between two byte strings: with transforms, or without if that is about as small.

use std::io::{self, Write};
use std::ops::Range;

use super::delta::{DeltaStats, select_encoding};
use super::diff_options::DiffOptions;
use crate::concurrency::Workers;
use crate::delta::Tally;
use crate::delta::diff::{DiffInput, MIN_BLOCK_LEN, MIN_CODE_BLOCK_LEN, compare_files};
use crate::error::{ErrorKind, Result};
use crate::format::{Format, Section, SectionKind, write_delta, write_section};
use crate::fs::{Output, Sink, Spool, SpooledBytes};
use crate::transform::{Members, PlannedDiff, TransformCounts, plan_transforms};

/// A plan of up to this many bytes is compressed at a high level, as that takes milliseconds.
const MAX_SMALL_PLAN_LEN: usize = 64 << 10;
const SMALL_PLAN_LEVEL: u8 = 19;

/// One side of a diff: a file, or the concatenated files of a tree.
#[derive(Clone, Copy)]
pub(crate) struct DiffData<'a> {
    pub(crate) bytes: &'a [u8],
    /// The sorted, disjoint ranges of the files.
    pub(crate) members: &'a [Range<usize>],
    /// Sorted ranges of whole segments that are known to be zeros.
    pub(crate) holes: &'a [Range<u64>],
}

impl<'a> DiffData<'a> {
    fn to_members(self) -> Members<'a> {
        Members {
            bytes: self.bytes,
            ranges: self.members,
        }
    }

    fn replace_bytes(self, transformed: &'a Option<SpooledBytes>) -> Self {
        transformed.as_deref().map_or(self, |bytes| Self {
            bytes,
            members: &[],
            holes: &[],
        })
    }
}

/// Appends the delta to `sink`. The `delta_len` of the result includes the sink's earlier bytes.
pub(crate) fn write_file_delta(
    old: DiffData,
    new: DiffData,
    options: &DiffOptions,
    sink: &mut Sink,
) -> Result<DeltaStats> {
    // An invalid level must fail before any slow work.
    select_encoding(options.format, 0, options.compress_level)?;
    let mut transforms = TransformCounts::default();
    let tally = match create_transformed_delta(old, new, options, sink)? {
        None => write_operations(old, new, MIN_BLOCK_LEN, options, sink)?,
        Some((mut best, counts)) => {
            // A plain delta is faster to apply, so it wins if it is within 1%.
            let max_len = (best.bytes.len() + best.bytes.len() / 100) as u64;
            let write_plain =
                |sink: &mut Sink| write_operations(old, new, MIN_BLOCK_LEN, options, sink);
            match spool_delta(max_len, |_, _| {}, write_plain)? {
                Some(plain) => best = plain,
                None => transforms = counts,
            }
            sink.write(&best.bytes)?;
            best.tally
        }
    };
    Ok(DeltaStats {
        format: options.format,
        delta_len: sink.written_len(),
        tally,
        transforms,
    })
}

/// Returns `None` if no transform applies. `progress_sink` receives only progress reports.
fn create_transformed_delta(
    old: DiffData,
    new: DiffData,
    options: &DiffOptions,
    progress_sink: &mut Sink,
) -> Result<Option<(SpooledDelta, TransformCounts)>> {
    if options.format != Format::Native || !options.has_transforms {
        return Ok(None);
    }
    let level = options.compress_level;
    let Some(PlannedDiff {
        plan,
        basis,
        expanded_new,
    }) = plan_transforms(old.to_members(), new.to_members(), level)?
    else {
        return Ok(None);
    };
    let plan_bytes = plan.encode();
    if plan_bytes.len() as u64 > Section::MAX_LEN {
        return Ok(None);
    }
    let is_small = level > 0 && plan_bytes.len() <= MAX_SMALL_PLAN_LEN;
    let plan_level = if is_small { SMALL_PLAN_LEVEL } else { level };
    let min_block_len = match plan.counts().executables {
        0 => MIN_BLOCK_LEN,
        _ => MIN_CODE_BLOCK_LEN,
    };
    let on_progress = |done, total| progress_sink.report_progress(done, total);
    let delta = spool_delta(u64::MAX, on_progress, |sink| {
        write_section(sink, SectionKind::Transforms, &plan_bytes, plan_level)?;
        let (old, new) = (old.replace_bytes(&basis), new.replace_bytes(&expanded_new));
        let mut tally = write_operations(old, new, min_block_len, options, sink)?;
        plan.add_compression(&mut tally);
        Ok(tally)
    })?;
    Ok(delta.map(|delta| (delta, plan.counts())))
}

/// Appends a delta of version 1, or in librsync's format, to `sink`.
fn write_operations(
    old: DiffData,
    new: DiffData,
    min_block_len: u64,
    options: &DiffOptions,
    sink: &mut Sink,
) -> Result<Tally> {
    let (old_len, new_len) = (old.bytes.len() as u64, new.bytes.len() as u64);
    let encoding = select_encoding(options.format, old_len, options.compress_level)?;
    let input = DiffInput {
        old: old.bytes,
        new: new.bytes,
        old_holes: old.holes,
        new_holes: new.holes,
        is_native: options.format == Format::Native,
        min_block_len,
    };
    Workers::scope(Some(old_len.max(new_len)), |workers| {
        // Progress counts both files for the comparison, and the new file again for the operations.
        let compared_len = old_len + new_len;
        let comparison = compare_files(input, workers, &mut |position| {
            sink.report_progress(position, Some(compared_len + new_len))
        });
        sink.add_completed_work(compared_len);
        write_delta(encoding, sink, workers, Some(new_len), |emit| {
            comparison.generate_ops(workers, emit)
        })
    })
}

struct SpooledDelta {
    bytes: SpooledBytes,
    tally: Tally,
}

/// Returns the delta that `write` produces, or `None` as soon as it exceeds `max_len`.
fn spool_delta(
    max_len: u64,
    on_progress: impl FnMut(u64, Option<u64>),
    write: impl FnOnce(&mut Sink) -> Result<Tally>,
) -> Result<Option<SpooledDelta>> {
    let mut writer = LimitedSpool {
        spool: Spool::default(),
        max_len,
    };
    let output = Output::writer(&mut writer).on_progress(on_progress);
    let result = write(&mut output.named(std::env::temp_dir()).open("", None, &[])?);
    match result {
        Ok(tally) => {
            let bytes = writer.spool.finish()?;
            Ok(Some(SpooledDelta { bytes, tally }))
        }
        Err(error) => match error.kind() {
            ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::WriteZero => Ok(None),
            _ => Err(error),
        },
    }
}

/// Accepts no bytes beyond `max_len`, which the writer sees as `WriteZero`.
struct LimitedSpool {
    spool: Spool,
    max_len: u64,
}

impl Write for LimitedSpool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.spool.len() + bytes.len() as u64 > self.max_len {
            return Ok(0);
        }
        self.spool.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
