//! The results of transfers and jobs.

use super::temp_path::TempPath;
use crate::fs::UnflushedFile;
use crate::sync::receiver::job::{Job, JobKind};
use crate::sync::receiver::transfer::Transfer;

pub(crate) enum Outcome {
    /// The content that this run wrote is under the target's name.
    Published,
    /// The target is complete, and no content was written. A dry run also uses this for a file that
    /// it would transfer.
    Reused,
    Written(WrittenFile),
    /// The basis was compared with the source, and differs.
    BasisDiffers,
    /// The source or the basis changed during the transfer, or verification failed.
    Retry,
    /// The error is reported.
    Failed,
}

impl Outcome {
    pub(crate) fn is_complete(&self) -> bool {
        matches!(self, Self::Published | Self::Reused)
    }
}

/// A complete and verified file that is not yet published.
pub(crate) struct WrittenFile {
    /// `None` once the file is flushed, or if it needs no flush.
    pub(super) unflushed: Option<UnflushedFile>,
    /// `None` if the file was written in place.
    pub(super) temp_path: Option<TempPath>,
}

pub(crate) struct FinishedJob {
    pub(crate) kind: JobKind,
    pub(crate) byte_count: u64,
    pub(crate) literal_byte_count: u64,
    pub(crate) results: Vec<(Transfer, Outcome)>,
}

impl FinishedJob {
    /// Finishes `job` by calling `get_outcome` for each of its transfers, in order.
    pub(crate) fn from_job(
        job: Job,
        mut get_outcome: impl FnMut(&mut Transfer) -> Outcome,
    ) -> Self {
        let mut _directory_handle = None;
        let results = job.transfers.into_iter().map(|mut transfer| {
            // The next file is usually in the same directory, which then stays open.
            _directory_handle = transfer.target.parent.open().ok();
            let outcome = get_outcome(&mut transfer);
            (transfer, outcome)
        });
        Self {
            kind: job.kind,
            byte_count: job.byte_count,
            literal_byte_count: job.literal_byte_count,
            results: results.collect(),
        }
    }

    pub(crate) fn needs_flush(&self) -> bool {
        self.results.iter().any(
            |(_, outcome)| matches!(outcome, Outcome::Written(file) if file.unflushed.is_some()),
        )
    }
}
