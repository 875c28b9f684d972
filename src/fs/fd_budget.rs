//! Divides the process's limit on open file descriptors among their uses.

use rustix::process::{Resource, getrlimit};

/// The maximum number of open file descriptors. Each share is small enough to leave descriptors for
/// the other shares, even with both ends of a transfer in one process.
#[derive(Clone, Copy, Debug)]
pub struct FdBudget {
    limit: usize,
}

impl FdBudget {
    /// The maximum number of directories that one job of small files writes to.
    pub(crate) const MAX_DIRECTORIES_PER_JOB: usize = 64;

    /// Reads the current soft `RLIMIT_NOFILE`.
    pub fn from_rlimit() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            limit: limit.try_into().unwrap_or(usize::MAX),
        }
    }

    /// The number of descriptors that remain after `reserved_count` are set aside.
    pub fn remaining_after(self, reserved_count: usize) -> usize {
        self.limit.saturating_sub(reserved_count)
    }

    /// The maximum number of threads that each process a file.
    pub fn max_threads(self) -> usize {
        (self.limit / 32).max(1)
    }

    /// The maximum number of concurrent transfers of large files.
    pub(crate) fn max_large_files(self) -> usize {
        (self.limit / 32).clamp(1, 64)
    }

    /// The maximum number of source directories that stay open while their merged entries are
    /// listed.
    pub(crate) fn max_merged_directories(self) -> usize {
        (self.limit / 64).clamp(1, 16)
    }

    /// The maximum number of jobs that wait for a flush.
    pub(crate) fn max_unflushed_jobs(self) -> usize {
        (self.limit / 8 / Self::MAX_DIRECTORIES_PER_JOB).clamp(1, 256)
    }

    /// The maximum number of written files that stay open until they are flushed.
    pub(super) fn max_unflushed_files(self) -> usize {
        (self.limit / 16).min(4096)
    }

    /// Returns true if an open directory may keep its parent open.
    pub(super) fn can_keep_parents_open(self) -> bool {
        self.limit >= 1024
    }

    /// Returns true if, with `thread_count` threads, each job may keep its directories open until
    /// all of its files are renamed.
    pub(crate) fn can_keep_job_directories_open(self, thread_count: usize) -> bool {
        self.limit / 8 / Self::MAX_DIRECTORIES_PER_JOB >= thread_count + 2
    }
}
