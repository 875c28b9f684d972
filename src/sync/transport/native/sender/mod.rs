//! The sender's side of the native protocol: it sends the file list and serves the receiver's jobs.

mod bundle;
mod compare;
mod compress_level;
mod encoder;
mod fetch;
mod frame_builder;
mod permit_queue;
mod responder;

use compare::compare_files;
use fetch::{ChecksumReply, FetchJob, FetchJobs, FetchRequest};
use responder::Responder;

use super::messages::Message;
use super::session::Session;
use crate::concurrency::{BlockingPool, Buffer, spawn_thread};
use crate::delta::ranges::EncodedRanges;
use crate::remote::FrameReader;
use crate::sync::context::SessionContext;
use crate::sync::digest::Digest;
use crate::sync::error::Error;
use crate::sync::event::{Problem, Summary};
use crate::sync::file_list::selection::Selection;
use crate::sync::job_limits::MAX_FILES_PER_JOB;
use crate::sync::sender::{Consumer, Sender, SourceFile};

/// Lists `selection`, and serves the receiver until it sends `Done`.
pub(super) fn run_sender(
    context: &SessionContext,
    session: &Session,
    incoming: &mut FrameReader,
    selection: Selection,
) -> Result<Summary, Error> {
    let sender = Sender::new(context, Consumer::Remote);
    let responder = Responder::new(context, session);
    let native_sender = NativeSender {
        sender: &sender,
        responder: &responder,
        fetch_jobs: FetchJobs::new(&responder),
    };
    let pool = BlockingPool::new();
    let result = std::thread::scope(|scope| {
        context.require_thread(pool.start(scope, |task| {
            context.run_task(|| native_sender.execute_task(task))
        }));
        context.require_thread(spawn_thread(scope, || {
            context
                .run_task(|| sender.build_file_list(selection, |part| session.send(&part.into())))
        }));
        let result = context.run_supervised(|| native_sender.dispatch_messages(&pool, incoming));
        if result.is_ok() && !sender.is_fully_acknowledged() {
            context.abort(Error::protocol(
                "unexpected Done message before the whole file list was acknowledged",
            ));
        }
        pool.close();
        result
    });
    let summary = context.resolve_result(result)?;
    session.send(&Message::Close)?;
    Ok(summary)
}

struct NativeSender<'a> {
    sender: &'a Sender<'a>,
    responder: &'a Responder<'a>,
    fetch_jobs: FetchJobs<'a>,
}

/// Work for the thread pool.
enum Task<'a> {
    Reply {
        is_marker_found: bool,
        problems: Vec<Problem>,
    },
    Compare {
        job: u32,
        sources: Vec<SourceFile>,
        digests: Buffer,
    },
    FetchBundle(FetchRequest),
    FetchLargeFile(FetchRequest),
    MatchChecksums(Box<FetchJob<'a>>, ChecksumReply),
}

impl<'a> NativeSender<'a> {
    /// Turns the receiver's messages into tasks, until `Done`. This thread never sends: if it
    /// blocked on a write, the two sides could deadlock.
    fn dispatch_messages(
        &self,
        pool: &BlockingPool<Task<'a>>,
        incoming: &mut FrameReader,
    ) -> Result<Summary, Error> {
        let context = self.responder.context;
        loop {
            let (message, attachment) = self.responder.session.receive(context, incoming)?;
            match message {
                Message::Compare { job, files } => {
                    let sources = self.open_job(job, &files)?;
                    if attachment.len() != sources.len() * size_of::<Digest>() {
                        return Err(Error::protocol(format_args!(
                            "job {job} has {} bytes of digests, which do not fit its {} files",
                            attachment.len(),
                            sources.len()
                        )));
                    }
                    pool.push(Task::Compare {
                        job,
                        sources,
                        digests: attachment,
                    });
                }
                Message::Fetch {
                    job,
                    files,
                    is_large,
                    basis_info,
                    start_offset,
                } if !context.options.dry_run => {
                    let sources = self.open_job(job, &files)?;
                    if is_large && sources.len() != 1 {
                        return Err(Error::protocol(format_args!(
                            "large-file job {job} has {} files instead of 1",
                            sources.len()
                        )));
                    }
                    let request = FetchRequest {
                        job,
                        sources,
                        basis_info,
                        start_offset,
                    };
                    pool.push(if is_large {
                        Task::FetchLargeFile(request)
                    } else {
                        Task::FetchBundle(request)
                    });
                }
                Message::Checksums {
                    job,
                    zero_blocks,
                    digest,
                } => {
                    let job = self.fetch_jobs.take_waiting_job(job, attachment.len())?;
                    let reply = ChecksumReply {
                        zero_blocks,
                        checksums: attachment,
                        basis_digest: digest,
                    };
                    pool.push_urgent(Task::MatchChecksums(job, reply));
                }
                Message::Acknowledge(total_cost) => self.sender.acknowledge(total_cost)?,
                Message::Remove(requests) => pool.push_urgent(Task::Reply {
                    is_marker_found: false,
                    problems: self.sender.remove_sources(&requests)?,
                }),
                Message::FindMarker(number) => pool.push_urgent(Task::Reply {
                    is_marker_found: self.sender.is_marker_in_source(number),
                    problems: Vec::new(),
                }),
                Message::Done(summary) => return Ok(*summary),
                message => return Err(message.to_unexpected_error()),
            }
        }
    }

    /// Counts `job` as open, and returns the sources with the numbers in `files`.
    fn open_job(&self, job: u32, files: &EncodedRanges) -> Result<Vec<SourceFile>, Error> {
        let ranges = files
            .decode(u64::MAX, MAX_FILES_PER_JOB as u64)
            .ok_or_else(|| {
                Error::protocol(format_args!(
                    "job {job} has invalid file numbers, or more than {MAX_FILES_PER_JOB} files"
                ))
            })?;
        self.responder.count_open_job(job)?;
        self.sender.find_sources(ranges.into_iter().flatten())
    }

    fn execute_task(&self, task: Task<'a>) -> Result<(), Error> {
        let responder = self.responder;
        responder.context.check_cancelled()?;
        match task {
            Task::Reply {
                is_marker_found,
                problems,
            } => {
                for problem in problems {
                    responder.context.report_problem(problem);
                }
                responder.session.send(&Message::Reply(is_marker_found))?;
            }
            Task::Compare {
                job,
                sources,
                digests,
            } => {
                let results = compare_files(responder, &sources, digests.as_chunks().0);
                responder.close_job(&Message::Compared { job, results })?;
            }
            Task::FetchBundle(request) => self.fetch_jobs.start_bundle(request)?,
            Task::FetchLargeFile(request) => self.fetch_jobs.enqueue_large_file(request),
            Task::MatchChecksums(job, reply) => self.fetch_jobs.match_checksums(job, &reply)?,
        }
        // The task may have queued a large file, or released the permit of one.
        self.fetch_jobs.start_queued_large_files()
    }
}
