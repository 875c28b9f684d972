//! Chooses the native protocol's request for each file, and the size of its jobs.

use crate::sync::job_limits::{LARGE_FILE_THRESHOLD, MAX_FILES_PER_JOB};
use crate::sync::options::{Check, Options};
use crate::sync::receiver::{ContentMatch, JobCapacity, JobKind, Transfer};

/// A longer file with another mtime has usually changed, so it is compared during its first
/// checksum round instead of in a job of its own.
const MAX_COMPARED_LEN: u64 = 32 << 20;
/// A shorter source or basis is not worth a delta.
const MIN_DELTA_LEN: u64 = 256;
/// The longest basis that a small file's bundle holds in memory.
const MAX_BUNDLED_BASIS_LEN: u64 = 2 * LARGE_FILE_THRESHOLD;

pub(super) fn select_job_kind(transfer: &Transfer, options: &Options) -> JobKind {
    let len = transfer.target.metadata.len;
    let sends_whole_files = options.whole_file == Some(true);
    match transfer.content_match {
        ContentMatch::Same => JobKind::Local,
        ContentMatch::Unknown
            if len <= MAX_COMPARED_LEN
                || sends_whole_files
                || options.check == Check::Content
                || transfer.has_mtime_of_basis() =>
        {
            JobKind::Compare
        }
        _ if transfer.is_large() || transfer.trusted_len(options) > 0 => JobKind::Large,
        // A retry sends the whole file, which is read at once and cannot have a false match.
        _ if sends_whole_files
            || transfer.retry_count > 0
            || len < MIN_DELTA_LEN
            || !(MIN_DELTA_LEN..=MAX_BUNDLED_BASIS_LEN).contains(&transfer.basis_len()) =>
        {
            JobKind::Whole
        }
        _ => JobKind::Delta,
    }
}

pub(super) fn get_job_capacity(kind: JobKind, options: &Options) -> JobCapacity {
    // An interruption loses the jobs in flight, so a bundle is full at one second of `--bwlimit`.
    let bundle_len = options.bandwidth.unwrap_or(u64::MAX).min(4 << 20);
    let (file_count, byte_count) = match kind {
        JobKind::Local => return JobCapacity::LOCAL,
        JobKind::Compare => (MAX_FILES_PER_JOB, 16 << 20),
        JobKind::Delta => (MAX_FILES_PER_JOB, bundle_len),
        JobKind::Whole => (MAX_FILES_PER_JOB, bundle_len.min(2 << 20)),
        JobKind::Large => (1, 0),
    };
    JobCapacity {
        file_count,
        byte_count,
    }
}

/// Under `--bwlimit`, more jobs in flight only share the bandwidth, so that each finishes later. The
/// limit is two full bundles: one is requested while the other is sent.
pub(super) fn get_max_literal_bytes(options: &Options) -> Option<u64> {
    let bandwidth = options.bandwidth.filter(|&rate| rate > 0)?;
    Some(bandwidth.saturating_mul(2))
}
