//! Reads the sender's messages, checks them against the state of the connection, and dispatches
//! them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::job::{OpenJob, Task};
use super::operations::{OperationStream, StreamInput};
use super::state::ConnectionState;
use crate::concurrency::{Buffer, get_thread_count, lock_mutex};
use crate::remote::FrameReader;
use crate::sync::error::Error;
use crate::sync::file_list::{FileListPart, MAX_IN_FLIGHT_COST, MAX_SOURCE_COUNT};
use crate::sync::receiver::{EmitFileList, JobKind};
use crate::sync::transport::native::messages::Message;

/// The number of one job's frames that may wait for its worker.
const MAX_QUEUED_FRAMES: usize = 4;
/// A `Sources` message counts as at least this many sources, which bounds the number of messages
/// too.
const MIN_SOURCES_PER_MESSAGE: usize = 1 << 10;

/// The job between its `Start` and `End` messages.
struct ActiveStream {
    job_id: u32,
    input: SyncSender<StreamInput>,
}

/// The request that a job must have been started with for a message to apply to it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum RequestKind {
    Compare,
    Fetch,
}

/// Send errors are ignored throughout: a channel closes only once its job or the run has failed.
pub(super) struct Listener<'l, 'a> {
    state: &'l ConnectionState<'a>,
    emit: EmitFileList<'l>,
    stream: Option<ActiveStream>,
    /// Each stream takes a permit until it is applied, which bounds their memory.
    permits: Receiver<()>,
    permit_return: SyncSender<()>,
    received_cost: u64,
    source_count: usize,
}

impl<'l, 'a> Listener<'l, 'a> {
    pub(super) fn new(state: &'l ConnectionState<'a>, emit: EmitFileList<'l>) -> Self {
        let permit_count = get_thread_count() + 1;
        let (permit_return, permits) = sync_channel(permit_count);
        for _ in 0..permit_count {
            permit_return
                .send(())
                .expect("the channel has capacity for every permit");
        }
        Self {
            state,
            emit,
            stream: None,
            permits,
            permit_return,
            received_cost: 0,
            source_count: 0,
        }
    }

    /// Reads messages up to `Close`.
    pub(super) fn run(mut self, incoming: &mut FrameReader) -> Result<(), Error> {
        // The cause is recorded before `self.stream` is dropped, which fails that job's worker.
        self.read_messages(incoming)
            .inspect_err(|error| self.state.context.abort(error.clone()))
    }

    fn read_messages(&mut self, incoming: &mut FrameReader) -> Result<(), Error> {
        let state = self.state;
        loop {
            let (message, attachment) = state.peer.receive(state.context, incoming)?;
            if matches!(message, Message::Close)
                && self.stream.is_none()
                && state.is_done.load(Relaxed)
            {
                return Ok(());
            }
            if let Some(task) = self.handle_message(message, attachment)? {
                state.tasks.push_urgent(task);
            }
        }
    }

    /// Returns the task that `message` calls for, if any.
    fn handle_message(
        &mut self,
        message: Message,
        attachment: Buffer,
    ) -> Result<Option<Task<'a>>, Error> {
        let task = match message {
            Message::FileListChunk(chunk) => {
                self.check_window(chunk.memory_cost())?;
                let _ = (self.emit)(FileListPart::Chunk(chunk));
                None
            }
            Message::FileListEnd => {
                let _ = (self.emit)(FileListPart::End);
                None
            }
            Message::Sources(sources) => {
                self.check_source_count(sources.identities.len() + sources.directories.len())?;
                let _ = (self.emit)(FileListPart::Sources(sources));
                None
            }
            Message::Reply(is_marker_found) => {
                self.state.replies.record_reply(is_marker_found);
                None
            }
            Message::Compared { job, results } => Some(Task::FinishComparison(
                self.take_job(job, RequestKind::Compare)?,
                results,
            )),
            Message::RequestChecksums { job, request } => Some(Task::SendChecksums(
                self.take_job(job, RequestKind::Fetch)?,
                request,
            )),
            Message::Identical { job, modified } => Some(Task::ReuseBasis(
                self.take_job(job, RequestKind::Fetch)?,
                modified,
            )),
            Message::Start { job, lens } if self.stream.is_none() => {
                Some(self.start_stream(job, lens)?)
            }
            Message::Operations if let Some(stream) = &self.stream => {
                let _ = stream.input.send(StreamInput::Frame(attachment));
                None
            }
            Message::Addresses(architecture) if let Some(stream) = &self.stream => {
                let _ = stream
                    .input
                    .send(StreamInput::Addresses(architecture, attachment));
                None
            }
            Message::End { job, results } => {
                match self.stream.take_if(|stream| stream.job_id == job) {
                    Some(stream) => {
                        let _ = stream.input.send(StreamInput::End(results));
                        None
                    }
                    None => Some(Task::FinishWithoutData(
                        self.take_job(job, RequestKind::Fetch)?,
                        results,
                    )),
                }
            }
            message => return Err(message.to_unexpected_error()),
        };
        Ok(task)
    }

    /// Blocks until a permit is free.
    fn start_stream(&mut self, job_id: u32, file_lens: Vec<u64>) -> Result<Task<'a>, Error> {
        let job = self.take_job(job_id, RequestKind::Fetch)?;
        let (input, receiver) = sync_channel(MAX_QUEUED_FRAMES);
        let _ = self.permits.recv();
        self.stream = Some(ActiveStream { job_id, input });
        let stream = OperationStream::new(file_lens, receiver, self.permit_return.clone());
        Ok(Task::ApplyOperations(job, stream))
    }

    fn take_job(&self, job_id: u32, request_kind: RequestKind) -> Result<Box<OpenJob<'a>>, Error> {
        lock_mutex(&self.state.waiting_jobs)
            .remove(&job_id)
            .filter(|open| (open.job.kind == JobKind::Compare) == (request_kind == RequestKind::Compare))
            .ok_or_else(|| {
                Error::protocol(format_args!("unexpected response for job {job_id}, which has no pending {request_kind:?} request"))
            })
    }

    /// Fails if a file list chunk of `chunk_cost` is empty, or exceeds the send window.
    fn check_window(&mut self, chunk_cost: u64) -> Result<(), Error> {
        self.received_cost += chunk_cost;
        let in_flight_cost = self.received_cost - self.state.acknowledged_cost.load(Relaxed);
        if chunk_cost == 0 {
            return Err(Error::protocol("a file list chunk is empty"));
        }
        if in_flight_cost > MAX_IN_FLIGHT_COST {
            return Err(Error::protocol(format_args!(
                "a file list chunk of cost {chunk_cost} exceeds the window: {in_flight_cost} is unacknowledged, and the limit is {MAX_IN_FLIGHT_COST}"
            )));
        }
        Ok(())
    }

    fn check_source_count(&mut self, added_count: usize) -> Result<(), Error> {
        self.source_count += added_count.max(MIN_SOURCES_PER_MESSAGE);
        if self.source_count > MAX_SOURCE_COUNT {
            return Err(Error::protocol(format_args!(
                "there are too many sources: the count is {}, and the limit is {MAX_SOURCE_COUNT}",
                self.source_count
            )));
        }
        Ok(())
    }
}
