//! The planner's view of an rsync sender.

use std::sync::atomic::Ordering::Relaxed;

use super::queue::Outgoing;
use super::state::{ReceiverState, Task};
use crate::sync::error::Error;
use crate::sync::event::Summary;
use crate::sync::options::Check;
use crate::sync::receiver::{ContentMatch, Job, JobKind, Transfer, Transport};
use crate::sync::removal::RemovalRequest;
use crate::sync::transport::rsync::wire::ErrorFlags;

pub(super) struct RsyncTransport<'s, 'a> {
    pub(super) state: &'s ReceiverState<'a>,
}

impl Transport for RsyncTransport<'_, '_> {
    /// All requests are jobs of one kind, which start in the order of these calls.
    fn select_job_kind(&self, transfer: &Transfer) -> JobKind {
        let options = self.state.context.options;
        match transfer.content_match {
            ContentMatch::Same => JobKind::Local,
            ContentMatch::Unknown
                if options.check == Check::Content || !self.state.link.parameters.has_content =>
            {
                JobKind::Local
            }
            ContentMatch::Unknown | ContentMatch::Different => {
                self.state.outbox.push(Outgoing::File);
                JobKind::Delta
            }
        }
    }

    fn reports_when_planned(&self) -> bool {
        self.state.link.is_server
    }

    fn fills_send_window(&self) -> bool {
        !self.state.link.parameters.is_incremental()
    }

    fn start_job(&self, job: Job) {
        match job.kind {
            JobKind::Local => self.state.tasks.push(Task::Local(job)),
            _ => self.state.outbox.start_job(job),
        }
    }

    fn acknowledge_file_list(&self, cost: u64) -> Result<(), Error> {
        let outbox = self.state.outbox;
        for _ in 0..outbox.lists.close_lists(cost) {
            outbox.push(Outgoing::CloseList);
        }
        self.state.update_status(|_| {});
        Ok(())
    }

    fn remove_sources(&self, removals: Vec<RemovalRequest>) -> Result<(), Error> {
        let outbox = self.state.outbox;
        let get_index = |removal: &RemovalRequest| {
            outbox
                .lists
                .with_entry(removal.file_number, |_, entry| entry.index)
        };
        self.state
            .update_status(|status| status.unconfirmed_removal_count += 1);
        outbox.add_removals(removals.iter().map(get_index).collect());
        Ok(())
    }

    fn wait_for_removals(&self) -> Result<(), Error> {
        self.state
            .wait_until(|status| status.unconfirmed_removal_count == 0)
    }

    fn checks_removal_marker(&self) -> bool {
        false
    }

    /// The protocol cannot ask this.
    fn find_marker(&self, _marker_number: u64) -> Result<bool, Error> {
        Ok(false)
    }

    fn end_transfers(&self, _has_failed_transfer: bool) -> Result<bool, Error> {
        let state = self.state;
        state.outbox.push(Outgoing::EndPhases);
        state.wait_until(|status| status.has_ended_phases || status.has_ended)?;
        // Protocol 29 has no message for these errors.
        let may_have_failed =
            state.link.version() < 30 && state.link.has_skipped_files.load(Relaxed);
        Ok(may_have_failed || state.link.peer_error_flags().contains(ErrorFlags::GENERAL))
    }

    fn finish(&self, summary: &Summary) -> Result<(), Error> {
        self.state.outbox.push(Outgoing::End(summary.deleted));
        self.state.wait_until(|status| status.has_ended)
    }
}
