//! Serves `Fetch` jobs: requests checksums of the basis in rounds, and then sends the delta.

use std::io;
use std::sync::Mutex;

use foldhash::HashMap;

use super::bundle::{Bundle, BundleLayout};
use super::encoder::EncodeError;
use super::permit_queue::{Permit, PermitQueue};
use super::responder::Responder;
use crate::concurrency::{Buffer, lock_mutex};
use crate::delta::ranges::EncodedRanges;
use crate::delta::remote_matcher::{self, BasisInfo, Matches, RemoteMatcher};
use crate::fs::{FdBudget, RandomAccessInput};
use crate::sync::context::Reserved;
use crate::sync::digest::{Digest, compute_large_file_digest};
use crate::sync::error::Error;
use crate::sync::job_limits::MAX_BUNDLE_LEN;
use crate::sync::sender::SourceFile;
use crate::sync::source_reader::{SourceReader, into_io_error};
use crate::sync::transport::native::messages::{FileResult, Message};

pub(super) struct FetchRequest {
    pub(super) job: u32,
    pub(super) sources: Vec<SourceFile>,
    pub(super) basis_info: BasisInfo,
    /// The number of bytes to skip at the start of a large file.
    pub(super) start_offset: u64,
}

/// The contents of a `Checksums` message.
pub(super) struct ChecksumReply {
    pub(super) zero_blocks: EncodedRanges,
    pub(super) checksums: Buffer,
    pub(super) basis_digest: Option<Digest>,
}

pub(super) struct FetchJob<'a> {
    number: u32,
    sources: Vec<SourceFile>,
    content: JobContent<'a>,
    matcher: RemoteMatcher,
}

enum JobContent<'a> {
    /// The bundle is cached between rounds if the memory budget allows, and read again otherwise.
    Bundle(Option<Reserved<'a, Bundle>>),
    LargeFile(LargeFile),
}

struct LargeFile {
    reader: SourceReader,
    input: RandomAccessInput<'static>,
    _permit: Permit,
}

pub(super) struct FetchJobs<'a> {
    responder: &'a Responder<'a>,
    /// The jobs that wait for a `Checksums` message, by number.
    waiting_jobs: Mutex<HashMap<u32, Box<FetchJob<'a>>>>,
    /// Limits the open large files, since the receiver may have a higher descriptor limit.
    large_file_queue: PermitQueue<FetchRequest>,
}

impl<'a> FetchJobs<'a> {
    pub(super) fn new(responder: &'a Responder<'a>) -> Self {
        Self {
            responder,
            waiting_jobs: Mutex::default(),
            large_file_queue: PermitQueue::new(FdBudget::from_rlimit().max_large_files()),
        }
    }

    pub(super) fn start_bundle(&self, request: FetchRequest) -> Result<(), Error> {
        let FetchRequest {
            job,
            sources,
            basis_info,
            ..
        } = request;
        let total_len = sources
            .iter()
            .map(SourceFile::listed_len)
            .fold(0, u64::saturating_add);
        if basis_info.len == 0 || total_len > MAX_BUNDLE_LEN {
            let bundle = Bundle::read(self.responder, &sources, BundleLayout::CurrentLens);
            return bundle.send(self.responder, job, &sources, &Matches::default());
        }
        let matcher = RemoteMatcher::new(
            total_len,
            Vec::new(),
            self.responder.context.key,
            basis_info,
            false,
            self.responder.context.options.block_size,
        );
        let job = FetchJob {
            number: job,
            sources,
            content: JobContent::Bundle(None),
            matcher,
        };
        self.advance_job(Box::new(job), None)
    }

    pub(super) fn enqueue_large_file(&self, request: FetchRequest) {
        self.large_file_queue.push(request);
    }

    /// Starts queued large files while permits are available.
    pub(super) fn start_queued_large_files(&self) -> Result<(), Error> {
        while let Some((request, permit)) = self.large_file_queue.try_pop() {
            self.start_large_file(request, permit)?;
        }
        Ok(())
    }

    fn start_large_file(&self, request: FetchRequest, permit: Permit) -> Result<(), Error> {
        let FetchRequest {
            job,
            sources,
            basis_info,
            start_offset,
        } = request;
        let open_input = |reader: SourceReader| {
            let range = start_offset.min(reader.status.len)..reader.status.len;
            let input = RandomAccessInput::from_file_range(reader.file.try_clone()?, range)?;
            Ok((input, reader))
        };
        let (input, reader) = match sources[0].open().and_then(open_input) {
            Ok((_, reader)) if reader.status.len < start_offset => {
                return self.end_large_file(job, FileResult::Changed(reader.status.len));
            }
            Ok(opened) => opened,
            Err(error) => {
                let result = self.responder.handle_read_error(&sources[0], 0, error);
                return self.end_large_file(job, result);
            }
        };
        let key = self.responder.context.key;
        let matcher = RemoteMatcher::new(
            input.len(),
            remote_matcher::find_hole_matches(&input),
            key,
            basis_info,
            true,
            self.responder.context.options.block_size,
        );
        let content = JobContent::LargeFile(LargeFile {
            reader,
            input,
            _permit: permit,
        });
        self.advance_job(
            Box::new(FetchJob {
                number: job,
                sources,
                content,
                matcher,
            }),
            None,
        )
    }

    /// Returns the job that a `Checksums` message with `checksums_len` attached bytes responds to.
    pub(super) fn take_waiting_job(
        &self,
        number: u32,
        checksums_len: usize,
    ) -> Result<Box<FetchJob<'a>>, Error> {
        let job = lock_mutex(&self.waiting_jobs)
            .remove(&number)
            .ok_or_else(|| {
                Error::protocol(format_args!(
                    "unexpected Checksums message for job {number}"
                ))
            })?;
        let max_len = job.matcher.max_response_len();
        if checksums_len as u64 > max_len {
            return Err(Error::protocol(format_args!(
                "job {number} has {checksums_len} bytes of checksums; at most {max_len} were requested"
            )));
        }
        Ok(job)
    }

    /// Searches the content of `job` for the blocks in `reply`, and advances the job.
    pub(super) fn match_checksums(
        &self,
        mut job: Box<FetchJob<'a>>,
        reply: &ChecksumReply,
    ) -> Result<(), Error> {
        let number = job.number;
        let mismatch_error = || {
            Error::protocol(format_args!(
                "job {number} has {} bytes of checksums, which do not fit the requested blocks",
                reply.checksums.len()
            ))
        };
        let file = match &mut job.content {
            JobContent::LargeFile(file) => &*file,
            JobContent::Bundle(cached) => {
                let bundle = match cached.take() {
                    Some(reserved) => reserved.value,
                    None => Bundle::read(self.responder, &job.sources, BundleLayout::ListedLens),
                };
                self.search_input(
                    &mut job.matcher,
                    &RandomAccessInput::from_bytes(&bundle.bytes),
                    reply,
                )
                .and_then(Result::ok)
                .ok_or_else(mismatch_error)?;
                return self.advance_job(job, Some(bundle));
            }
        };
        let scan_result = self
            .search_input(&mut job.matcher, &file.input, reply)
            .ok_or_else(mismatch_error)?;
        let source = &job.sources[0];
        if let Err(error) = scan_result {
            return self.end_large_file(
                number,
                self.handle_read_error(source, file, into_io_error(error)),
            );
        }
        let key = &self.responder.context.key;
        let source_digest = job
            .matcher
            .fingerprint
            .map(|fingerprint| compute_large_file_digest(key, fingerprint));
        let Some(digest) = source_digest.filter(|&digest| reply.basis_digest == Some(digest))
        else {
            return self.advance_job(job, None);
        };
        match self.verify_source(source, file, digest) {
            FileResult::Complete(_, modified) => self.responder.close_job(&Message::Identical {
                job: number,
                modified,
            }),
            result => self.end_large_file(number, result),
        }
    }

    /// Returns `None` if `reply` does not fit the pending request of `matcher`.
    fn search_input(
        &self,
        matcher: &mut RemoteMatcher,
        input: &RandomAccessInput,
        reply: &ChecksumReply,
    ) -> Option<crate::Result<()>> {
        let encoder = &self.responder.encoder;
        let result = matcher.process_response(input, &reply.zero_blocks, &reply.checksums)?;
        Some(result.and_then(|()| {
            matcher.sample_unmatched_bytes(input, |sample| encoder.compute_compressed_len(sample))
        }))
    }

    /// Sends the next checksum request of `job`, or its delta if there is none. `bundle` is the
    /// job's content, if that has been read.
    fn advance_job(&self, mut job: Box<FetchJob<'a>>, bundle: Option<Bundle>) -> Result<(), Error> {
        let responder = self.responder;
        let number = job.number;
        if let Some(request) = job.matcher.next_request() {
            if let Some(bundle) = bundle {
                let capacity = bundle.bytes.capacity();
                match responder.context.try_reserve(bundle, capacity) {
                    Ok(reserved) => job.content = JobContent::Bundle(Some(reserved)),
                    Err(bundle) => responder.buffers.put(bundle.bytes),
                }
            }
            if lock_mutex(&self.waiting_jobs).insert(number, job).is_some() {
                return Err(Error::protocol(format_args!(
                    "two open jobs have the number {number}"
                )));
            }
            return responder.session.send(&Message::RequestChecksums {
                job: number,
                request,
            });
        }
        let FetchJob {
            sources,
            content,
            matcher,
            ..
        } = *job;
        match content {
            JobContent::LargeFile(file) => {
                self.send_large_file(number, &sources[0], &file, matcher)
            }
            JobContent::Bundle(_) => {
                let matches = matcher.into_matches();
                bundle
                    .unwrap_or_else(|| Bundle::read(responder, &sources, BundleLayout::ListedLens))
                    .send(responder, number, &sources, &matches)
            }
        }
    }

    fn send_large_file(
        &self,
        job: u32,
        source: &SourceFile,
        file: &LargeFile,
        matcher: RemoteMatcher,
    ) -> Result<(), Error> {
        let responder = self.responder;
        let known_fingerprint = matcher.fingerprint;
        let matches = matcher.into_matches();
        let _stream_guard = responder.start_stream(job, vec![file.input.len()])?;
        let needs_fingerprint = known_fingerprint.is_none();
        let encode_result =
            responder
                .encoder
                .encode(&file.input, &matches, needs_fingerprint, |frame| {
                    responder.encoder.send_frame(responder.session, frame)
                });
        let result = match encode_result {
            Ok(computed_fingerprint) => {
                let fingerprint = known_fingerprint
                    .or(computed_fingerprint)
                    .expect("the matcher or the encoder computes the fingerprint");
                let digest = compute_large_file_digest(&responder.context.key, fingerprint);
                self.verify_source(source, file, digest)
            }
            Err(EncodeError::Read(error)) => {
                self.handle_read_error(source, file, into_io_error(error))
            }
            Err(EncodeError::Send(error)) => return Err(error),
        };
        self.end_large_file(job, result)
    }

    /// Checks that `file`, which was read with `digest`, did not change meanwhile.
    fn verify_source(&self, source: &SourceFile, file: &LargeFile, digest: Digest) -> FileResult {
        let reader = &file.reader;
        let key = &self.responder.context.key;
        let reread_matches = || {
            let fingerprint =
                remote_matcher::compute_fingerprint(&file.input).map_err(into_io_error)?;
            Ok(compute_large_file_digest(key, fingerprint) == digest)
        };
        match reader.is_unmodified(reread_matches) {
            Ok(true) => FileResult::Complete(digest, source.changed_mtime(&reader.status)),
            Ok(false) => FileResult::Changed(reader.current_len()),
            Err(error) => self.handle_read_error(source, file, error),
        }
    }

    fn handle_read_error(
        &self,
        source: &SourceFile,
        file: &LargeFile,
        error: io::Error,
    ) -> FileResult {
        self.responder
            .handle_read_error(source, file.reader.current_len(), error)
    }

    fn end_large_file(&self, job: u32, result: FileResult) -> Result<(), Error> {
        self.responder.close_job(&Message::End {
            job,
            results: vec![result],
        })
    }
}
