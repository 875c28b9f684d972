//! A job that the sender knows of, and the tasks that advance it.

use super::basis::JobBasis;
use super::operations::OperationStream;
use crate::delta::remote_matcher::ChecksumRequest;
use crate::fs::Time;
use crate::sync::digest::Digest;
use crate::sync::error::Error;
use crate::sync::receiver::{Job, Transfer, TransferError};
use crate::sync::transport::native::messages::{CompareResult, FileResult};

const NANOS_PER_SECOND: u32 = 1_000_000_000;

pub(super) struct OpenJob<'a> {
    pub(super) id: u32,
    pub(super) job: Job,
    pub(super) basis: JobBasis<'a>,
    pub(super) checksum_round_count: u8,
    /// Whether the request allowed the sender to answer `Identical`.
    pub(super) may_be_identical: bool,
}

/// Each variant but `Start` handles one of the sender's messages.
pub(super) enum Task<'a> {
    /// Sends the job's request, or runs a job that needs none.
    Start(Job),
    /// `Compared`.
    FinishComparison(Box<OpenJob<'a>>, Vec<CompareResult>),
    /// `RequestChecksums`.
    SendChecksums(Box<OpenJob<'a>>, ChecksumRequest),
    /// `Identical`, with the source's new mtime if that has changed.
    ReuseBasis(Box<OpenJob<'a>>, Option<Time>),
    /// `Start`, and the `Operations` and `End` that follow it.
    ApplyOperations(Box<OpenJob<'a>>, OperationStream),
    /// `End` without a `Start`: every file has changed or is unreadable.
    FinishWithoutData(Box<OpenJob<'a>>, Vec<FileResult>),
}

/// Applies the sender's `result` to `transfer`, and returns the digest that the file must have.
pub(super) fn apply_file_result(
    transfer: &mut Transfer,
    result: Option<FileResult>,
) -> Result<Digest, TransferError> {
    match result {
        Some(FileResult::Complete(digest, mtime)) => {
            apply_changed_mtime(transfer, mtime).map(|()| digest)
        }
        Some(FileResult::Changed(len)) => {
            transfer.target.metadata.len = len.min(i64::MAX as u64);
            Err(TransferError::Changed)
        }
        Some(FileResult::Unreadable) => Err(TransferError::SourceUnreadable),
        None => {
            let index = transfer.target.index;
            Err(Error::protocol(format_args!(
                "the End message has no result for entry {index}"
            ))
            .into())
        }
    }
}

/// `mtime` is present if the source is no longer the file that was listed.
pub(super) fn apply_changed_mtime(
    transfer: &mut Transfer,
    mtime: Option<Time>,
) -> Result<(), TransferError> {
    let Some(mtime) = mtime else {
        return Ok(());
    };
    if mtime.nanos >= NANOS_PER_SECOND {
        let violation = format!(
            "the mtime of entry {} is out of range: {} nanoseconds",
            transfer.target.index, mtime.nanos
        );
        return Err(Error::protocol(violation).into());
    }
    transfer.target.metadata.modified = mtime;
    transfer.is_as_listed = false;
    Ok(())
}
