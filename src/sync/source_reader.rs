//! Reads a file, and detects concurrent modification.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use crate::concurrency::{ObjectPool, Queue, Workers, align_read_buffer};
use crate::delta::ranges::{batch_ranges, find_gaps};
use crate::error::ErrorKind;
use crate::fs::{DirectoryRef, RandomAccessInput, Status, create_memory_file, find_holes};
use crate::printable::Printable;
use crate::sync::content_record::ContentRecord;
use crate::sync::job_limits::LARGE_FILE_THRESHOLD;

/// Two chunks fit in the L2 cache.
const COMPARE_CHUNK_LEN: u64 = 128 << 10;
/// Longer files are compared in parallel, and holes that both have are skipped.
const PARALLEL_COMPARE_THRESHOLD: u64 = 16 << 20;
const COMPARE_TASK_LEN: u64 = 4 << 20;
/// Holes are skipped in multiples of this length.
const HOLE_ALIGNMENT: u64 = 1 << 20;

/// A file counts as complete only once it has not changed for this long, since its writer may be
/// between two writes.
pub(super) const QUIET_PERIOD: Duration = Duration::from_millis(40);
/// For this long after a change, another may not alter a timestamp that has whole seconds.
const COARSE_TIMESTAMP_PERIOD: Duration = Duration::from_millis(2500);
/// A write to a small file that began this long ago is assumed to have finished.
pub(super) const MAX_WRITE_DURATION: Duration = Duration::from_secs(1);

/// A file that keeps growing is read once it has been changing for this long.
const MAX_WRITER_WAIT: Duration = Duration::from_secs(1);

/// The limit for a file whose reported size is wrong. Some files in `/proc` are practically
/// endless.
const MAX_SNAPSHOT_LEN: u64 = 1 << 30;

pub(crate) struct SourceReader {
    pub(crate) file: File,
    /// The status when the file was opened.
    pub(crate) status: Status,
    /// Whether the file changed so recently that another change might leave its timestamps equal.
    is_recently_changed: bool,
    /// Whether the status of `file` says nothing about changes: it is a device, or a private copy
    /// that was made because the reported size was wrong.
    is_status_fixed: bool,
    growth_policy: GrowthPolicy,
}

/// Whether the bytes that were read are valid if the file has become longer meanwhile.
enum GrowthPolicy {
    Reject,
    /// Valid if they are the recorded ones.
    Verify(ContentRecord),
    /// The user has declared that files are only appended to.
    Trust,
}

/// Returns the error for a file that changed while it was read. It is the error of a short read.
pub(super) fn file_changed_error() -> io::Error {
    io::ErrorKind::UnexpectedEof.into()
}

/// Returns true if `error` means that the file shrank, or otherwise changed, while it was read.
pub(crate) fn is_file_changed_error(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof
}

pub(crate) fn into_io_error(error: crate::Error) -> io::Error {
    match error.into_kind() {
        ErrorKind::Io(source) => source,
        ErrorKind::Changed => file_changed_error(),
        kind => io::Error::other(kind),
    }
}

impl SourceReader {
    pub(crate) fn open(
        directory: &DirectoryRef,
        name: &[u8],
        follow_symlinks: bool,
    ) -> io::Result<Self> {
        let (file, status) = directory.open_file(name, follow_symlinks)?;
        Self::from_file(file, status, name)
    }

    /// `status` has the length of the device's content. Writes to a device are not detected.
    pub(super) fn from_device(file: File, status: Status) -> Self {
        Self {
            file,
            status,
            is_recently_changed: false,
            is_status_fixed: true,
            growth_policy: GrowthPolicy::Reject,
        }
    }

    /// `file` is the regular file `name`, which has just been opened and has `status`.
    pub(super) fn from_file(file: File, status: Status, name: &[u8]) -> io::Result<Self> {
        if has_wrong_size(&file, &status)? {
            log::debug!(
                "{} does not have its reported size of {} bytes; reading a snapshot",
                Printable(name),
                status.len
            );
            return Self::take_snapshot(&file, status);
        }
        let ambiguous_period = if status.ctime.nanos == 0 {
            COARSE_TIMESTAMP_PERIOD
        } else {
            QUIET_PERIOD
        };
        let is_recently_changed = status.age() < ambiguous_period;
        if status.len > LARGE_FILE_THRESHOLD || status.age() < MAX_WRITE_DURATION {
            // A write updates the timestamps before it copies its data. On Linux, `SEEK_DATA` waits
            // for a write in progress.
            let _ = rustix::fs::seek(&file, rustix::fs::SeekFrom::Data(0));
        }
        Ok(Self {
            file,
            status,
            is_recently_changed,
            is_status_fixed: false,
            growth_policy: GrowthPolicy::Reject,
        })
    }

    /// Like [`from_file`](Self::from_file), for a file whose length has changed since it was
    /// listed. It may keep growing, as a log does, and has been changing for `busy_duration`.
    pub(super) fn from_resized_file(
        file: File,
        mut status: Status,
        name: &[u8],
        busy_duration: Duration,
    ) -> io::Result<Self> {
        // The writer may be about to finish.
        let timeout = MAX_WRITER_WAIT.saturating_sub(busy_duration);
        log::debug!(
            "waiting up to {timeout:?} for the writer of {}",
            Printable(name)
        );
        let deadline = Instant::now() + timeout;
        while status.age() < QUIET_PERIOD && Instant::now() < deadline {
            std::thread::sleep(QUIET_PERIOD);
            status = Status::read_uncached(&file)?;
        }
        let mut reader = Self::from_file(file, status, name)?;
        if !reader.is_status_fixed
            && let Some(record) = ContentRecord::read_to_end(&reader.file, status.len)
        {
            reader.status.len = record.len;
            reader.growth_policy = GrowthPolicy::Verify(record);
        }
        Ok(reader)
    }

    /// Assumes that the file was only appended to, if it becomes longer while it is read.
    pub(super) fn trust_growth(self) -> Self {
        Self {
            growth_policy: GrowthPolicy::Trust,
            ..self
        }
    }

    /// Copies `file` to a file in memory, because generated content may differ on each read.
    fn take_snapshot(file: &File, status: Status) -> io::Result<Self> {
        let mut snapshot = create_memory_file()?;
        // `dyn Read` disables the specialization of `io::copy` for files, which relies on their
        // size.
        let reader: &mut dyn Read = &mut file.take(MAX_SNAPSHOT_LEN + 1);
        let len = io::copy(reader, &mut snapshot)?;
        if len > MAX_SNAPSHOT_LEN {
            return Err(io::Error::other(format!(
                "the reported size is {} bytes, but the content exceeds the limit of 1 GiB for a file with a wrong size",
                status.len
            )));
        }
        Ok(Self {
            file: snapshot,
            status: Status {
                len,
                is_sparse: false,
                ..status
            },
            is_recently_changed: false,
            is_status_fixed: true,
            growth_policy: GrowthPolicy::Reject,
        })
    }

    /// Returns true if every later change to the file makes its status differ from `self.status`.
    pub(super) fn is_status_reliable(&self) -> bool {
        !self.is_recently_changed && !self.is_status_fixed
    }

    pub(crate) fn to_random_access_input(&self) -> io::Result<RandomAccessInput<'static>> {
        RandomAccessInput::from_file(self.file.try_clone()?, self.status.len)
    }

    /// Returns true if the bytes that were read were the file's whole content at one instant. If the
    /// status is inconclusive, `reread_matches` is consulted: it reads the file again and returns
    /// true if the bytes are the same.
    pub(crate) fn is_unmodified(
        &self,
        reread_matches: impl FnOnce() -> io::Result<bool>,
    ) -> io::Result<bool> {
        if self.is_status_fixed {
            return Ok(true);
        }
        if self.is_recently_changed {
            std::thread::sleep(QUIET_PERIOD.saturating_sub(self.status.age()));
        }
        let initial = &self.status;
        let current = Status::read_uncached(&self.file)?;
        if current.is_unchanged_from(initial) && !self.is_recently_changed {
            return Ok(true);
        }
        let trusts_growth = match &self.growth_policy {
            GrowthPolicy::Reject => false,
            GrowthPolicy::Trust => true,
            GrowthPolicy::Verify(record) => {
                return Ok(reread_matches()? && record.is_prefix_of(&self.file));
            }
        };
        let may_be_intact = |current: Status| {
            trusts_growth && current.len > initial.len
                || current.len == initial.len && current.mtime == initial.mtime
        };
        Ok(may_be_intact(current)
            && reread_matches()?
            && may_be_intact(Status::read_uncached(&self.file)?))
    }

    /// Returns the file's current length, or its length when it was opened if `stat` fails.
    pub(crate) fn current_len(&self) -> u64 {
        if self.is_status_fixed {
            return self.status.len;
        }
        Status::read_uncached(&self.file).map_or(self.status.len, |status| status.len)
    }

    /// Fills `output` from the start of the file. Fails with [`file_changed_error`] if the file
    /// changes meanwhile.
    pub(crate) fn read_verified(&self, output: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(output, 0)?;
        let reread_matches = || {
            let mut reread_bytes = vec![0; output.len()];
            self.file.read_exact_at(&mut reread_bytes, 0)?;
            Ok(reread_bytes == *output)
        };
        if !self.is_unmodified(reread_matches)? {
            return Err(file_changed_error());
        }
        Ok(())
    }

    /// Returns true if `other`, which must have the same length, has the same bytes.
    pub(crate) fn has_same_content(
        &self,
        other: &File,
        buffers: &ObjectPool<Vec<u8>>,
    ) -> io::Result<bool> {
        self.has_same_suffix(other, 0, buffers)
    }

    /// Like [`has_same_content`](Self::has_same_content), for the bytes from the offset `start` on.
    pub(crate) fn has_same_suffix(
        &self,
        other: &File,
        start: u64,
        buffers: &ObjectPool<Vec<u8>>,
    ) -> io::Result<bool> {
        let len = self.status.len;
        let compare_ranges = |ranges: Vec<Range<u64>>| {
            buffers.with_object(|buffer| {
                ranges.into_iter().try_for_each(|range| {
                    compare_range(&self.file, other, range, buffer.get_or_insert_default())
                })
            })
        };
        let result = if len <= PARALLEL_COMPARE_THRESHOLD || start > 0 {
            compare_ranges(find_gaps(start..len, []))
        } else {
            let find_data = |file| find_gaps(0..len, find_holes(file, 0..len, HOLE_ALIGNMENT));
            let mut data_ranges = [find_data(&self.file), find_data(other)].concat();
            data_ranges.sort_by_key(|range| range.start);
            let common_holes = find_gaps(0..len, data_ranges);
            let data_ranges = find_gaps(0..len, common_holes);
            let compare_ranges = &compare_ranges;
            let tasks = batch_ranges(&data_ranges, COMPARE_TASK_LEN)
                .map(|ranges| move || compare_ranges(ranges));
            Workers::scope(None, |workers| {
                Queue::new(workers, 1).run_jobs(tasks, |result| result)
            })
        };
        match result {
            Ok(()) => Ok(true),
            Err(CompareStop::Different) => Ok(false),
            Err(CompareStop::Io(error)) => Err(error),
        }
    }
}

/// Why a comparison ended early.
enum CompareStop {
    Different,
    Io(io::Error),
}

fn compare_range(
    first: &File,
    second: &File,
    range: Range<u64>,
    buffer: &mut Vec<u8>,
) -> Result<(), CompareStop> {
    for offset in range.clone().step_by(COMPARE_CHUNK_LEN as usize) {
        let len = (range.end - offset).min(COMPARE_CHUNK_LEN) as usize;
        // Both halves have the same alignment.
        let half_len = len.next_multiple_of(64);
        let bytes = align_read_buffer(buffer, offset, half_len + len);
        let (first_half, second_bytes) = bytes.split_at_mut(half_len);
        let first_bytes = &mut first_half[..len];
        first
            .read_exact_at(first_bytes, offset)
            .map_err(CompareStop::Io)?;
        second
            .read_exact_at(second_bytes, offset)
            .map_err(CompareStop::Io)?;
        if first_bytes != second_bytes {
            return Err(CompareStop::Different);
        }
    }
    Ok(())
}

/// Returns true if the content of `file` does not end at `status.len`, as in `/proc` and `/sys`.
fn has_wrong_size(file: &File, status: &Status) -> io::Result<bool> {
    // A file system on a block device stores the true size.
    if rustix::fs::major(status.inode_id.device as _) != 0 {
        return Ok(false);
    }
    // Reading the last byte of a large file would cost a network mount an extra request.
    let offset = if status.len > LARGE_FILE_THRESHOLD {
        status.len
    } else {
        status.len.saturating_sub(1)
    };
    let end = offset + file.read_at(&mut [0; 2], offset)? as u64;
    if end == status.len {
        return Ok(false);
    }
    // If the status has changed, a writer has just resized the file.
    Ok(Status::read_uncached(file)?.is_unchanged_from(status))
}

/// Returns the first `len` bytes of `buffer`, which grows if necessary and never shrinks.
pub(crate) fn ensure_len(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        buffer.reserve_exact(len.next_multiple_of(256 << 10) - buffer.len());
        buffer.resize(len, 0);
    }
    &mut buffer[..len]
}
