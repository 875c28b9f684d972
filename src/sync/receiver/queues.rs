//! The planner's output: the scheduler and the completion queue, and how transfers move between
//! them.

use super::completion::CompletionQueue;
use super::scheduler::Scheduler;
use super::transfer::{ContentMatch, MAX_ATTEMPTS, Reuse, Transfer};
use super::transport::Transport;
use super::writer::{DestinationWriter, FinishedJob, Outcome};
use crate::printable::Printable;

pub(super) struct WorkQueues<'a> {
    writer: &'a DestinationWriter<'a>,
    pub(super) scheduler: Scheduler<'a>,
    pub(super) completions: CompletionQueue<'a>,
}

impl<'a> WorkQueues<'a> {
    pub(super) fn new(writer: &'a DestinationWriter<'a>, transport: &'a dyn Transport) -> Self {
        Self {
            writer,
            scheduler: Scheduler::new(transport),
            completions: CompletionQueue::new(writer, transport),
        }
    }

    /// Starts a planned transfer, whose step is reserved.
    pub(super) fn start_transfer(&mut self, mut transfer: Transfer) {
        log::trace!(
            "{}: basis of {} bytes, content {:?}, reuse {:?}",
            Printable(&transfer.target.parent.reported_path(&transfer.target.name)),
            transfer.basis_len(),
            transfer.content_match,
            transfer.reuse,
        );
        self.completions.statistics.begin_transfer(&mut transfer);
        self.schedule_transfer(transfer);
    }

    fn schedule_transfer(&mut self, transfer: Transfer) {
        let needs_job = match transfer.content_match {
            ContentMatch::Unknown => true,
            ContentMatch::Same
                if transfer.reuse == Reuse::UpdateMetadata
                    && !transfer.change_if_same.is_modification() =>
            {
                false
            }
            ContentMatch::Same | ContentMatch::Different => self.writer.needs_file_data(),
        };
        if needs_job {
            self.scheduler.add_transfer(transfer);
        } else {
            self.completions.end_transfer(transfer, Outcome::Reused);
        }
    }

    /// Completes each transfer of `job`, or schedules its next stage.
    pub(super) fn handle_finished_job(&mut self, job: FinishedJob) {
        self.scheduler.record_finished_job(&job);
        for (mut transfer, outcome) in job.results {
            match outcome {
                Outcome::BasisDiffers => {
                    match transfer.fallback.take() {
                        Some(fallback) => transfer.select_basis(*fallback),
                        None => transfer.content_match = ContentMatch::Different,
                    }
                    self.schedule_transfer(transfer);
                }
                Outcome::Retry => self.retry_transfer(transfer),
                outcome => self.completions.end_transfer(transfer, outcome),
            }
        }
    }

    fn retry_transfer(&mut self, mut transfer: Transfer) {
        let has_source_shrunk = transfer.has_source_shrunk();
        if transfer.retry_count + 1 < MAX_ATTEMPTS && !has_source_shrunk {
            transfer.prepare_retry();
            log::debug!(
                "{}: retry {} of the transfer",
                Printable(&transfer.target.parent.reported_path(&transfer.target.name)),
                transfer.retry_count,
            );
            return self.scheduler.add_transfer(transfer);
        }
        let context = self.writer.context();
        let consequence = if context.options.in_place {
            "--inplace may have left the destination file partly overwritten"
        } else {
            "the destination file is unchanged"
        };
        let message = if has_source_shrunk {
            "cannot append: the source has become shorter than the destination file".into()
        } else {
            format!(
                "the source changed while it was read, or failed verification, in all {MAX_ATTEMPTS} attempts; {consequence}"
            )
        };
        context
            .session
            .report_problem(transfer.target.to_problem(message));
        self.completions.end_transfer(transfer, Outcome::Failed);
    }
}
