//! The interface between the receiver and a source of data.

use super::job::{Job, JobCapacity, JobKind};
use super::transfer::Transfer;
use crate::sync::error::Error;
use crate::sync::event::Summary;
use crate::sync::removal::RemovalRequest;

/// The receiver's requests to the sender. Only the event loop's thread calls these methods.
///
/// Data flows back through the two callbacks of `Receiver::run`: one emits the file list, and the
/// other runs the transport's tasks and returns finished jobs.
pub(crate) trait Transport {
    /// Chooses how `transfer` is carried out. Transfers of one kind are batched into jobs.
    fn select_job_kind(&self, _transfer: &Transfer) -> JobKind {
        JobKind::Local
    }

    /// The size at which a job of `kind` is full.
    fn job_capacity(&self, _kind: JobKind) -> JobCapacity {
        JobCapacity::LOCAL
    }

    /// The number of literal bytes in flight at which no further job with literal bytes starts.
    fn max_literal_bytes(&self) -> Option<u64> {
        None
    }

    /// Returns true if a change that needs no transfer must be reported as soon as it is planned,
    /// in order with the calls of [`Self::select_job_kind`], instead of after the earlier transfers.
    fn reports_when_planned(&self) -> bool {
        false
    }

    /// Returns true if the sender lists as far ahead as the send window allows, so that the planner
    /// may wait for later entries.
    fn fills_send_window(&self) -> bool {
        true
    }

    /// Returns true if the transport verifies all of an appended file beyond
    /// [`Transfer::trusted_len`]. Otherwise `--append` is assumed to verify only the new part.
    fn verifies_appended_files(&self) -> bool {
        false
    }

    /// Queues `job` without blocking. Unless the run fails, exactly one task must return it
    /// finished.
    fn start_job(&self, job: Job);

    /// Tells the sender that the file list is complete up to the cumulative memory cost `cost`, so
    /// that it can drop those entries and list further.
    fn acknowledge_file_list(&self, cost: u64) -> Result<(), Error>;

    /// Asks the sender to remove sources whose copies are durable. It may return before they are
    /// gone.
    fn remove_sources(&self, removals: Vec<RemovalRequest>) -> Result<(), Error>;

    /// Blocks until the sender has processed every call of [`Self::remove_sources`].
    fn wait_for_removals(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Returns true if the sender looks for a marker file before it removes a source.
    fn checks_removal_marker(&self) -> bool {
        true
    }

    /// Returns true if the sender sees the marker file `marker_number` in a source directory.
    fn find_marker(&self, marker_number: u64) -> Result<bool, Error>;

    /// Called before the deletions of `--delete-after`, once nothing more is requested. Returns true
    /// if an error stops them. By default any failed transfer does, since an extraneous file may be
    /// the destination's only copy of its source.
    fn end_transfers(&self, has_failed_transfer: bool) -> Result<bool, Error> {
        Ok(has_failed_transfer)
    }

    /// Ends a successful run, after the destination is durable.
    fn finish(&self, _summary: &Summary) -> Result<(), Error> {
        Ok(())
    }
}
