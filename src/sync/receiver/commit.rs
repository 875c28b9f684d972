//! Group commit: flushes the written files of many jobs together, and then renames them into place.

use std::sync::mpsc::{Receiver, Sender, SyncSender, sync_channel};

use super::event::ReceiverEvent;
use super::writer::{DestinationWriter, FinishedJob};

/// Takes finished jobs from the worker threads, and passes them to the event loop once committed.
///
/// Send errors are ignored throughout: a channel closes only after the run has failed.
#[derive(Clone)]
pub(super) struct Committer<'a> {
    writer: &'a DestinationWriter<'a>,
    unflushed_jobs: SyncSender<FinishedJob>,
    events: Sender<ReceiverEvent>,
}

impl<'a> Committer<'a> {
    /// Also returns the body of the flush thread, which ends when the last committer is dropped.
    pub(super) fn new(
        writer: &'a DestinationWriter<'a>,
        events: Sender<ReceiverEvent>,
    ) -> (Self, impl FnOnce() + Send) {
        let max_job_count = writer.context().fd_budget.max_unflushed_jobs();
        let (unflushed_jobs, queue) = sync_channel(max_job_count);
        let committer = Self {
            writer,
            unflushed_jobs,
            events: events.clone(),
        };
        let flush_loop = move || run_flush_loop(writer, &queue, max_job_count, &events);
        (committer, flush_loop)
    }

    pub(super) fn commit_job(&self, mut job: FinishedJob) {
        if job.needs_flush() {
            let _ = self.unflushed_jobs.send(job);
        } else {
            self.writer
                .publisher()
                .publish_jobs(std::slice::from_mut(&mut job));
            let _ = self.events.send(ReceiverEvent::JobFinished(job));
        }
    }
}

/// While one group of jobs is flushed, the next one accumulates in `queue`.
fn run_flush_loop(
    writer: &DestinationWriter,
    queue: &Receiver<FinishedJob>,
    max_job_count: usize,
    events: &Sender<ReceiverEvent>,
) {
    while let Ok(first_job) = queue.recv() {
        let mut jobs = vec![first_job];
        jobs.extend(queue.try_iter().take(max_job_count));
        match writer.publisher().flush_jobs(jobs) {
            Ok(mut jobs) => {
                writer.publisher().publish_jobs(&mut jobs);
                for job in jobs {
                    let _ = events.send(ReceiverEvent::JobFinished(job));
                }
            }
            Err(error) => writer.context().session.abort(error),
        }
    }
}
