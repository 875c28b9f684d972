//! Sets up the threads of a receiver, for every transport.

use std::sync::mpsc::channel;

use super::commit::Committer;
use super::context::{ReceiverContext, ReceiverPolicy};
use super::event::ReceiverEvent;
use super::event_loop::EventLoop;
use super::planner::Planner;
use super::transport::Transport;
use super::writer::{DestinationWriter, FinishedJob};
use crate::concurrency::{BlockingPool, spawn_thread};
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::Summary;
use crate::sync::file_list::{FileListPart, FileListValidator};
use crate::sync::options::Options;

/// Passes one part of the file list to the receiver. It fails only after the run has failed.
pub(crate) type EmitFileList<'a> = &'a dyn Fn(FileListPart) -> Result<(), Error>;

/// One run of the receiving end.
pub(crate) struct Receiver<'a> {
    writer: DestinationWriter<'a>,
    destination: Option<&'a [u8]>,
}

impl<'a> Receiver<'a> {
    /// Without a `destination` path, the source is only listed.
    pub(crate) fn new(
        session: &'a SessionContext<'a>,
        destination: Option<&'a [u8]>,
        policy: ReceiverPolicy,
    ) -> Result<Self, Error> {
        Self::with_options(session, session.options, destination, policy)
    }

    /// Like [`new`](Self::new), with `options` that differ from the session's in how metadata is
    /// stored.
    pub(crate) fn with_options(
        session: &'a SessionContext<'a>,
        options: &'a Options,
        destination: Option<&'a [u8]>,
        policy: ReceiverPolicy,
    ) -> Result<Self, Error> {
        let writer = DestinationWriter::new(ReceiverContext::new(session, options, policy))
            .inspect_err(|error| session.abort(error.clone()))?;
        Ok(Self {
            writer,
            destination,
        })
    }

    /// The writer through which the transport's tasks complete their transfers.
    pub(crate) fn writer(&self) -> &DestinationWriter<'a> {
        &self.writer
    }

    /// Runs the event loop on this thread until the run ends.
    ///
    /// - `validator` checks the file list of an untrusted sender against the request.
    /// - `read_input` runs on its own thread, and emits the file list.
    /// - `run_task` runs on the threads of `task_pool`, into which `transport` pushes its tasks. It
    ///   returns the job that the task has finished, if any.
    pub(crate) fn run<Task: Send>(
        &self,
        transport: &dyn Transport,
        validator: Option<FileListValidator>,
        read_input: impl FnOnce(EmitFileList) -> Result<(), Error> + Send,
        task_pool: &BlockingPool<Task>,
        run_task: impl Fn(Task) -> Result<Option<FinishedJob>, Error> + Sync,
    ) -> Result<Summary, Error> {
        let writer = &self.writer;
        let session = writer.context().session;
        let run_task = &run_task;
        let (event_sender, events) = channel();
        let result = std::thread::scope(|scope| {
            let (committer, flush_loop) = Committer::new(writer, event_sender.clone());
            session.require_thread(spawn_thread(scope, move || {
                session.run_task(|| {
                    read_input(&|part| {
                        let sent = event_sender.send(ReceiverEvent::FileList(part));
                        sent.map_err(|_| Error::interrupted())
                    })
                });
            }));
            session.spawn_thread(scope, flush_loop);
            session.require_thread(task_pool.start(scope, move |task| {
                session.run_task(|| {
                    if let Some(job) = run_task(task)? {
                        committer.commit_job(job);
                    }
                    Ok(())
                });
            }));
            let result = session.run_supervised(|| {
                let planner = Planner::new(writer, transport, self.destination, validator)?;
                let mut event_loop = EventLoop::new(writer, transport, planner);
                let summary = event_loop.run(&events).inspect_err(|error| {
                    session.abort(error.clone());
                    task_pool.close();
                    event_loop.drain(&events);
                })?;
                drop(event_loop);
                transport.finish(&summary)?;
                Ok(summary)
            });
            task_pool.close();
            drop(events);
            result
        });
        session.resolve_result(result)
    }
}
