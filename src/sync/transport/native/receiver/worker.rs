//! Runs the tasks of the native receiver.

use std::sync::atomic::Ordering::Relaxed;

use super::apply::apply_operations;
use super::basis::{JobBasis, load_bundle_bases, open_large_basis};
use super::job::{OpenJob, Task, apply_changed_mtime, apply_file_result};
use super::state::ConnectionState;
use crate::concurrency::lock_mutex;
use crate::delta::ranges::EncodedRanges;
use crate::delta::remote_matcher::{self, BasisInfo, ChecksumRequest};
use crate::fs::{RandomAccessInput, Time};
use crate::sync::digest::{self, Digest};
use crate::sync::error::Error;
use crate::sync::receiver::{
    ContentMatch, DestinationWriter, FinishedJob, Job, JobKind, Outcome, Transfer,
};
use crate::sync::transport::native::messages::{CompareResult, FileResult, Message};

/// No refinement takes more rounds.
const MAX_CHECKSUM_ROUNDS: u8 = 32;

pub(super) struct Worker<'w, 'a> {
    writer: &'w DestinationWriter<'w>,
    state: &'w ConnectionState<'a>,
}

impl<'w, 'a> Worker<'w, 'a> {
    pub(super) fn new(writer: &'w DestinationWriter<'w>, state: &'w ConnectionState<'a>) -> Self {
        Self { writer, state }
    }

    /// Returns `None` if the job now waits for the sender.
    pub(super) fn run_task(&self, task: Task<'a>) -> Result<Option<FinishedJob>, Error> {
        let transfers = self.writer.transfers();
        match task {
            Task::Start(job) if job.kind == JobKind::Local => {
                Ok(Some(FinishedJob::from_job(job, |transfer| {
                    transfers.run_basis_reuse(transfer)
                })))
            }
            Task::Start(job) => self.send_request(job).map(|()| None),
            Task::SendChecksums(open, request) => {
                self.send_checksums(open, &request).map(|()| None)
            }
            Task::FinishComparison(open, results) => {
                self.finish_comparison(*open, results).map(Some)
            }
            Task::ReuseBasis(open, mtime) => self.reuse_basis(*open, mtime).map(Some),
            Task::ApplyOperations(open, stream) => {
                apply_operations(self.writer, *open, stream).map(Some)
            }
            Task::FinishWithoutData(open, results) => {
                Ok(Some(self.finish_without_data(*open, results)))
            }
        }
    }

    /// Sends `Compare` or `Fetch` for `job`.
    fn send_request(&self, mut job: Job) -> Result<(), Error> {
        let id = self.state.next_job_id.fetch_add(1, Relaxed);
        self.state.context.check_cancelled()?;
        job.transfers.sort_by_key(|transfer| transfer.target.index);
        let files =
            EncodedRanges::from_numbers(job.transfers.iter().map(|transfer| transfer.target.index));
        let mut basis = JobBasis::Bundle(None);
        let mut basis_info = BasisInfo::default();
        let mut digests = Vec::new();
        match job.kind {
            JobKind::Compare => digests = self.compute_basis_digests(&mut job.transfers),
            JobKind::Delta => basis_info.len = job.transfers.iter().map(Transfer::basis_len).sum(),
            JobKind::Large => {
                (basis, basis_info) = open_large_basis(self.writer, &job.transfers[0])
            }
            JobKind::Whole | JobKind::Local => {}
        }
        let message = match job.kind {
            JobKind::Compare => Message::Compare { job: id, files },
            kind => Message::Fetch {
                job: id,
                files,
                is_large: kind == JobKind::Large,
                basis_info,
                start_offset: job.transfers[0].trusted_len(self.state.context.options),
            },
        };
        let open = Box::new(OpenJob {
            id,
            job,
            basis,
            checksum_round_count: 0,
            may_be_identical: basis_info.may_be_identical,
        });
        lock_mutex(&self.state.waiting_jobs).insert(id, open);
        self.state
            .peer
            .send_with(&message, &[digests.as_flattened()])
    }

    /// A basis that cannot be read is marked as different. Its stamp is checked only when it is
    /// reused.
    fn compute_basis_digests(&self, transfers: &mut [Transfer]) -> Vec<Digest> {
        let key = &self.state.context.key;
        let mut directory_handle = None;
        let read_small_file = |index: usize, buffer: &mut [u8]| {
            transfers[index].read_basis(buffer, &mut directory_handle)
        };
        let digest_large_file = |index: usize| transfers[index].open_basis()?.compute_digest(key);
        let results = self.writer.context().buffers.with_object(|buffer| {
            let lens = transfers.iter().map(Transfer::basis_len);
            digest::compute_file_digests(
                key,
                lens,
                buffer.get_or_insert_default(),
                read_small_file,
                digest_large_file,
            )
        });
        let mut digests = Vec::with_capacity(transfers.len());
        for (result, transfer) in results.into_iter().zip(transfers) {
            if result.is_err() {
                transfer.content_match = ContentMatch::Different;
            }
            digests.push(result.unwrap_or_default());
        }
        digests
    }

    fn send_checksums(
        &self,
        mut open: Box<OpenJob<'a>>,
        request: &ChecksumRequest,
    ) -> Result<(), Error> {
        let context = self.state.context;
        let id = open.id;
        context.check_cancelled()?;
        open.checksum_round_count += 1;
        if open.checksum_round_count > MAX_CHECKSUM_ROUNDS {
            return Err(Error::protocol(format_args!(
                "job {id} has more than {MAX_CHECKSUM_ROUNDS} checksum rounds"
            )));
        }
        let (basis_len, response) = match &mut open.basis {
            JobBasis::Large { data, .. } => (
                data.len(),
                remote_matcher::compute_checksums(data, context.key, request),
            ),
            JobBasis::Bundle(cached) => {
                let bytes = load_bundle_bases(self.writer, &open.job, cached.take());
                let response = remote_matcher::compute_checksums(
                    &RandomAccessInput::from_bytes(&bytes),
                    context.key,
                    request,
                );
                let basis_len = bytes.len() as u64;
                let capacity = bytes.capacity();
                match context.try_reserve(bytes, capacity) {
                    Ok(reserved) => *cached = Some(reserved),
                    Err(bytes) => self.writer.context().buffers.put(bytes),
                }
                (basis_len, response)
            }
        };
        let Some(response) = response else {
            return Err(Error::protocol(format_args!(
                "the checksum request for job {id} is out of range for its basis of {basis_len} bytes"
            )));
        };
        // A basis that cannot be read is reported as zeros, which match nothing.
        let response = response.unwrap_or_else(|_| request.create_empty_response());
        lock_mutex(&self.state.waiting_jobs).insert(id, open);
        let message = Message::Checksums {
            job: id,
            zero_blocks: response.zero_blocks,
            digest: (response.fingerprint)
                .map(|fingerprint| digest::compute_large_file_digest(&context.key, fingerprint)),
        };
        self.state.peer.send_with(&message, &[&response.entries])
    }

    fn finish_comparison(
        &self,
        open: OpenJob,
        results: Vec<CompareResult>,
    ) -> Result<FinishedJob, Error> {
        let file_count = open.job.transfers.len();
        if results.len() != file_count {
            return Err(Error::protocol(format_args!(
                "job {} has {file_count} files, but its Compared message has {} results",
                open.id,
                results.len()
            )));
        }
        let mut results = results.into_iter();
        Ok(FinishedJob::from_job(open.job, |transfer| {
            match results.next() {
                Some(CompareResult::Same) if transfer.content_match == ContentMatch::Unknown => {
                    self.writer.transfers().run_basis_reuse(transfer)
                }
                Some(CompareResult::Unreadable) => Outcome::Failed,
                _ => Outcome::BasisDiffers,
            }
        }))
    }

    fn reuse_basis(&self, open: OpenJob, mtime: Option<Time>) -> Result<FinishedJob, Error> {
        if !open.may_be_identical {
            return Err(Error::protocol(format_args!(
                "unexpected Identical message for job {}, whose basis is known to differ",
                open.id
            )));
        }
        let transfers = self.writer.transfers();
        Ok(FinishedJob::from_job(open.job, |transfer| {
            transfers.run_transfer(transfer, |transfer| {
                apply_changed_mtime(transfer, mtime)?;
                transfers.reuse_basis(transfer, None)
            })
        }))
    }

    fn finish_without_data(&self, open: OpenJob, results: Vec<FileResult>) -> FinishedJob {
        let mut results = results.into_iter();
        FinishedJob::from_job(open.job, |transfer| {
            self.writer.transfers().run_transfer(transfer, |transfer| {
                apply_file_result(transfer, results.next())?;
                let index = transfer.target.index;
                Err(Error::protocol(format_args!(
                    "entry {index} is reported as complete without a Start message"
                ))
                .into())
            })
        })
    }
}
