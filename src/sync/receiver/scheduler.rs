//! Batches transfers into jobs, and limits the jobs in flight.

use std::collections::VecDeque;
use std::sync::Arc;

use super::job::{Job, JobKind};
use super::transfer::Transfer;
use super::transport::Transport;
use super::writer::FinishedJob;
use crate::fs::FdBudget;
use crate::sync::job_limits::MAX_OPEN_JOBS;

/// Large files hold descriptors and checksums at both ends, so their total length in flight is
/// limited.
const MAX_LARGE_FILE_BYTES: u64 = 2 << 30;
/// This many large files may be in flight whatever their length.
const MIN_LARGE_FILE_COUNT: usize = 2;

pub(super) struct Scheduler<'a> {
    transport: &'a dyn Transport,
    /// The jobs that are not yet full, at most one of each kind.
    pending_jobs: Vec<PendingJob>,
    ready_jobs: VecDeque<Job>,
    in_flight: JobTotals,
    /// The part of `in_flight` that is [`JobKind::Large`].
    large_in_flight: JobTotals,
    max_large_file_count: usize,
}

struct PendingJob {
    job: Job,
    directory_count: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct JobTotals {
    pub(super) job_count: usize,
    pub(super) file_count: u64,
    /// Wraps, as the lengths come from the sender.
    pub(super) byte_count: u64,
    literal_byte_count: u64,
}

impl JobTotals {
    fn add_job(&mut self, job: &Job) {
        self.job_count += 1;
        self.file_count += job.transfers.len() as u64;
        self.byte_count = self.byte_count.wrapping_add(job.byte_count);
        self.literal_byte_count = self.literal_byte_count.wrapping_add(job.literal_byte_count);
    }

    fn remove_job(&mut self, job: &FinishedJob) {
        self.job_count -= 1;
        self.file_count -= job.results.len() as u64;
        self.byte_count = self.byte_count.wrapping_sub(job.byte_count);
        self.literal_byte_count = self.literal_byte_count.wrapping_sub(job.literal_byte_count);
    }
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(transport: &'a dyn Transport) -> Self {
        Self {
            transport,
            pending_jobs: Vec::new(),
            ready_jobs: VecDeque::new(),
            in_flight: JobTotals::default(),
            large_in_flight: JobTotals::default(),
            max_large_file_count: FdBudget::from_rlimit().max_large_files(),
        }
    }

    pub(super) fn add_transfer(&mut self, transfer: Transfer) {
        let kind = self.transport.select_job_kind(&transfer);
        let capacity = self.transport.job_capacity(kind);
        let index = self.find_or_add_pending_job(kind);
        let PendingJob {
            job,
            directory_count,
        } = &mut self.pending_jobs[index];
        let is_same_directory = job
            .transfers
            .last()
            .is_some_and(|last| Arc::ptr_eq(&last.target.parent, &transfer.target.parent));
        if !is_same_directory {
            *directory_count += 1;
        }
        let mut len = transfer.target.metadata.len;
        if kind == JobKind::Delta {
            len = len.max(transfer.basis_len());
        }
        job.byte_count = job.byte_count.saturating_add(len);
        if transfer.basis_len() == 0 && !transfer.target.metadata.is_sparse {
            job.literal_byte_count = job.literal_byte_count.saturating_add(len);
        }
        job.transfers.push(transfer);
        if job.transfers.len() >= capacity.file_count
            || job.byte_count >= capacity.byte_count
            || *directory_count >= FdBudget::MAX_DIRECTORIES_PER_JOB
        {
            self.submit_pending_job(index);
        }
    }

    fn find_or_add_pending_job(&mut self, kind: JobKind) -> usize {
        let mut kinds = self.pending_jobs.iter().map(|pending| pending.job.kind);
        kinds.position(|other| other == kind).unwrap_or_else(|| {
            self.pending_jobs.push(PendingJob {
                job: Job {
                    kind,
                    transfers: Vec::new(),
                    byte_count: 0,
                    literal_byte_count: 0,
                },
                directory_count: 0,
            });
            self.pending_jobs.len() - 1
        })
    }

    fn submit_pending_job(&mut self, index: usize) {
        let mut job = self.pending_jobs.swap_remove(index).job;
        job.transfers.shrink_to_fit();
        self.ready_jobs.push_back(job);
    }

    pub(super) fn has_pending_jobs(&self) -> bool {
        !self.pending_jobs.is_empty()
    }

    pub(super) fn in_flight(&self) -> JobTotals {
        self.in_flight
    }

    /// Makes the jobs that are not full ready to start.
    pub(super) fn flush_pending_jobs(&mut self) {
        for index in (0..self.pending_jobs.len()).rev() {
            self.submit_pending_job(index);
        }
    }

    /// Returns the next job and counts it as in flight, if the limits allow it to start.
    pub(super) fn take_ready_job(&mut self) -> Option<Job> {
        let large = self.large_in_flight;
        let allows_large_file = large.job_count < self.max_large_file_count
            && (large.job_count < MIN_LARGE_FILE_COUNT || large.byte_count < MAX_LARGE_FILE_BYTES);
        let allows_literals = (self.transport.max_literal_bytes())
            .is_none_or(|limit| self.in_flight.literal_byte_count < limit);
        let job = self.ready_jobs.pop_front_if(|job| {
            self.in_flight.job_count < MAX_OPEN_JOBS
                && (job.kind != JobKind::Large || allows_large_file)
                && (job.literal_byte_count == 0 || allows_literals)
        })?;
        self.in_flight.add_job(&job);
        if job.kind == JobKind::Large {
            self.large_in_flight.add_job(&job);
        }
        Some(job)
    }

    pub(super) fn record_finished_job(&mut self, job: &FinishedJob) {
        self.in_flight.remove_job(job);
        if job.kind == JobKind::Large {
            self.large_in_flight.remove_job(job);
        }
    }
}
