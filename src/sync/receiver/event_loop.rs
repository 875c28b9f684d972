//! Drives the planner and the work queues from the file list and the finished jobs.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::event::{ReceiverEvent, TICK_INTERVAL};
use super::planner::Planner;
use super::queues::WorkQueues;
use super::transport::Transport;
use super::writer::DestinationWriter;
use crate::sync::error::Error;
use crate::sync::event::{Event, Summary};
use crate::sync::file_list::FileListPart;
use crate::sync::options::Delete;

/// How long a job that is not full waits for more transfers.
const BATCHING_TIMEOUT: Duration = Duration::from_millis(10);
/// The same for a sender that does not fill the send window. rsync lists about 1,000 entries ahead,
/// and then waits for the oldest transfer, so each 1,000 entries can cost one timeout.
const SHORT_BATCHING_TIMEOUT: Duration = Duration::from_millis(1);

pub(super) struct EventLoop<'a> {
    writer: &'a DestinationWriter<'a>,
    transport: &'a dyn Transport,
    planner: Planner<'a>,
    queues: WorkQueues<'a>,
    last_tick: Instant,
    /// When a file list chunk last arrived, or the pending jobs were last flushed.
    batching_start: Instant,
    batching_timeout: Duration,
}

impl<'a> EventLoop<'a> {
    pub(super) fn new(
        writer: &'a DestinationWriter<'a>,
        transport: &'a dyn Transport,
        planner: Planner<'a>,
    ) -> Self {
        Self {
            writer,
            transport,
            planner,
            queues: WorkQueues::new(writer, transport),
            last_tick: Instant::now(),
            batching_start: Instant::now(),
            batching_timeout: if transport.fills_send_window() {
                BATCHING_TIMEOUT
            } else {
                SHORT_BATCHING_TIMEOUT
            },
        }
    }

    /// Runs until the destination is complete and durable, or the run fails.
    pub(super) fn run(&mut self, events: &Receiver<ReceiverEvent>) -> Result<Summary, Error> {
        loop {
            self.writer.context().session.check_cancelled()?;
            let has_planned = self.planner.plan_next(&mut self.queues)?;
            self.start_jobs(has_planned);
            let failed_links = self.queues.completions.advance()?;
            let has_failed_links = !failed_links.is_empty();
            for failed_link in failed_links {
                self.planner
                    .plan_link_fallback(failed_link, &mut self.queues);
            }
            self.writer.durability().flush_if_full()?;
            if has_failed_links {
                self.queues.scheduler.flush_pending_jobs();
                continue;
            }
            if self.planner.is_finished() && self.queues.completions.is_empty() {
                if self.queues.completions.release_delayed_updates() {
                    continue;
                }
                return self.finish();
            }
            if self.last_tick.elapsed() >= TICK_INTERVAL {
                self.last_tick = Instant::now();
                self.queues.completions.removals.submit()?;
                self.report_progress();
            }
            if !has_planned && let Some(event) = self.wait_for_event(events)? {
                self.handle_event(event)?;
            }
            for event in events.try_iter() {
                self.handle_event(event)?;
            }
        }
    }

    /// After a failure, waits for the running jobs and reports every file that was completed.
    pub(super) fn drain(&mut self, events: &Receiver<ReceiverEvent>) {
        for event in events {
            if let ReceiverEvent::JobFinished(job) = event {
                for (transfer, outcome) in job.results {
                    self.queues.completions.end_transfer(transfer, outcome);
                }
            }
        }
        self.queues.completions.report_completed_steps();
    }

    fn start_jobs(&mut self, has_planned: bool) {
        let scheduler = &mut self.queues.scheduler;
        // A job in flight may still add transfers, such as the files that a comparison finds to
        // differ.
        let expects_transfers = !self.planner.is_finished() || scheduler.in_flight().job_count > 0;
        if !has_planned
            && (!expects_transfers || self.batching_start.elapsed() >= self.batching_timeout)
        {
            scheduler.flush_pending_jobs();
            self.batching_start = Instant::now();
        }
        while let Some(job) = scheduler.take_ready_job() {
            log::trace!(
                "starting a {:?} job of {} files",
                job.kind,
                job.transfers.len()
            );
            self.planner.ensure_free_space(scheduler.in_flight());
            self.transport.start_job(job);
        }
    }

    /// Returns `None` after a timeout.
    fn wait_for_event(
        &self,
        events: &Receiver<ReceiverEvent>,
    ) -> Result<Option<ReceiverEvent>, Error> {
        let timeout = if self.queues.scheduler.has_pending_jobs() {
            self.batching_timeout
        } else {
            TICK_INTERVAL
        };
        match events.recv_timeout(timeout) {
            Ok(event) => Ok(Some(event)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Error::interrupted()),
        }
    }

    fn handle_event(&mut self, event: ReceiverEvent) -> Result<(), Error> {
        match event {
            ReceiverEvent::FileList(part) => {
                if matches!(part, FileListPart::Chunk(_)) {
                    self.batching_start = Instant::now();
                }
                self.planner.add_file_list_part(part)?;
            }
            ReceiverEvent::JobFinished(job) => self.queues.handle_finished_job(job),
        }
        Ok(())
    }

    /// Emits the progress if the options ask for it, and flushes the buffered events.
    fn report_progress(&self) {
        let context = self.writer.context();
        if context.options.progress {
            let progress = self.queues.completions.to_progress();
            context.session.emit_event(Event::Progress(progress));
        }
        context.session.flush_events();
    }

    fn finish(&mut self) -> Result<Summary, Error> {
        self.queues.completions.removals.submit()?;
        let deletes_after = self.writer.context().options.delete == Some(Delete::After);
        let has_failed_transfer = self.queues.completions.has_failed_transfer;
        let has_source_errors =
            deletes_after && self.transport.end_transfers(has_failed_transfer)?;
        let deletions = self
            .planner
            .finish_deletions(has_source_errors, has_failed_transfer);
        self.writer.durability().flush()?;
        // The sender reports the sources that it could not remove before it replies.
        self.transport.wait_for_removals()?;
        self.report_progress();
        self.writer.context().session.check_cancelled()?;
        Ok(Summary {
            deleted: deletions.deleted,
            spared: deletions.skipped_count,
            ..self.queues.completions.statistics.summary().clone()
        })
    }
}
