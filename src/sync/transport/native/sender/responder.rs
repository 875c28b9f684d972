//! What all of the sender's jobs share to respond to the receiver.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use super::encoder::Encoder;
use crate::concurrency::{ObjectPool, lock_mutex};
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::job_limits::MAX_OPEN_JOBS;
use crate::sync::sender::SourceFile;
use crate::sync::source_reader::is_file_changed_error;
use crate::sync::transport::native::messages::{FileResult, Message};
use crate::sync::transport::native::session::Session;

pub(super) struct Responder<'a> {
    pub(super) context: &'a SessionContext<'a>,
    pub(super) session: &'a Session<'a>,
    pub(super) encoder: Encoder,
    pub(super) buffers: ObjectPool<Vec<u8>>,
    open_job_count: AtomicUsize,
    /// Held from a job's `Start` to its `End`, because `Operations` messages have no job number.
    stream_lock: Mutex<()>,
}

impl<'a> Responder<'a> {
    pub(super) fn new(context: &'a SessionContext<'a>, session: &'a Session<'a>) -> Self {
        Self {
            context,
            session,
            encoder: Encoder::new(context.options),
            buffers: ObjectPool::default(),
            open_job_count: AtomicUsize::new(0),
            stream_lock: Mutex::new(()),
        }
    }

    pub(super) fn count_open_job(&self, job: u32) -> Result<(), Error> {
        if self.open_job_count.fetch_add(1, Relaxed) >= MAX_OPEN_JOBS {
            return Err(Error::protocol(format_args!(
                "job {job} exceeds the limit of {MAX_OPEN_JOBS} open jobs"
            )));
        }
        Ok(())
    }

    /// Sends `Start`. The caller must hold the returned guard until it has closed `job`.
    pub(super) fn start_stream(
        &self,
        job: u32,
        lens: Vec<u64>,
    ) -> Result<MutexGuard<'_, ()>, Error> {
        let guard = lock_mutex(&self.stream_lock);
        self.session.send(&Message::Start { job, lens })?;
        Ok(guard)
    }

    /// Sends `message`, which is the last of its job.
    pub(super) fn close_job(&self, message: &Message) -> Result<(), Error> {
        self.open_job_count.fetch_sub(1, Relaxed);
        self.session.send(message)
    }

    /// Returns the result for a `source` that could not be read. Reports `error`, unless it only
    /// means that the file has changed.
    pub(super) fn handle_read_error(
        &self,
        source: &SourceFile,
        current_len: u64,
        error: io::Error,
    ) -> FileResult {
        if is_file_changed_error(&error) {
            return FileResult::Changed(current_len);
        }
        self.context
            .report_problem(source.to_problem("read the file", error));
        FileResult::Unreadable
    }
}
