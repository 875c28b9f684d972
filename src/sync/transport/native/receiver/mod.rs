//! The receiving end of the native protocol.
//!
//! The listener thread reads the sender's messages and turns them into tasks. Workers run the
//! tasks: they send requests and checksums, and apply the operations that come back.

mod apply;
mod basis;
mod job;
mod job_policy;
mod listener;
mod operations;
mod replies;
mod state;
mod unmasker;
mod worker;

use std::sync::atomic::Ordering::Relaxed;

use job::Task;
use listener::Listener;
use state::ConnectionState;
use worker::Worker;

use super::messages::Message;
use super::session::Session;
use crate::remote::FrameReader;
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::Summary;
use crate::sync::file_list::FileListValidator;
use crate::sync::receiver::{
    ExistingContent, Job, JobCapacity, JobKind, Receiver, ReceiverPolicy, RenameScope, Transfer,
    Transport,
};
use crate::sync::removal::RemovalRequest;

const POLICY: ReceiverPolicy = ReceiverPolicy {
    rename_scope: Some(RenameScope::WithSiblings),
    existing_content: ExistingContent::Replace,
    has_force_option: true,
};

/// Receives from `peer` into `destination`, or without one only lists. On a client, `validator`
/// checks the server's file list against the request.
pub(super) fn receive(
    context: &SessionContext,
    peer: &Session,
    incoming: &mut FrameReader,
    destination: Option<&[u8]>,
    validator: Option<FileListValidator>,
) -> Result<Summary, Error> {
    let receiver = Receiver::new(context, destination, POLICY)?;
    let state = ConnectionState::new(context, peer);
    let worker = Worker::new(receiver.writer(), &state);
    receiver.run(
        &NativeTransport { state: &state },
        validator,
        |emit| Listener::new(&state, emit).run(incoming),
        &state.tasks,
        |task| worker.run_task(task),
    )
}

struct NativeTransport<'t, 'a> {
    state: &'t ConnectionState<'a>,
}

impl NativeTransport<'_, '_> {
    /// Sends a message that the sender answers with a `Reply`.
    fn send_request(&self, request: &Message) -> Result<(), Error> {
        self.state.replies.add_request();
        self.state.peer.send(request)
    }
}

impl Transport for NativeTransport<'_, '_> {
    fn select_job_kind(&self, transfer: &Transfer) -> JobKind {
        job_policy::select_job_kind(transfer, self.state.context.options)
    }

    fn job_capacity(&self, kind: JobKind) -> JobCapacity {
        job_policy::get_job_capacity(kind, self.state.context.options)
    }

    fn max_literal_bytes(&self) -> Option<u64> {
        job_policy::get_max_literal_bytes(self.state.context.options)
    }

    fn verifies_appended_files(&self) -> bool {
        true
    }

    fn start_job(&self, job: Job) {
        self.state.tasks.push(Task::Start(job));
    }

    fn acknowledge_file_list(&self, cost: u64) -> Result<(), Error> {
        self.state.acknowledged_cost.store(cost, Relaxed);
        self.state.peer.send(&Message::Acknowledge(cost))
    }

    fn remove_sources(&self, removals: Vec<RemovalRequest>) -> Result<(), Error> {
        self.send_request(&Message::Remove(removals))
    }

    fn wait_for_removals(&self) -> Result<(), Error> {
        self.state
            .replies
            .wait_for_all(self.state.context)
            .map(drop)
    }

    fn find_marker(&self, marker_number: u64) -> Result<bool, Error> {
        self.send_request(&Message::FindMarker(marker_number))?;
        self.state.replies.wait_for_all(self.state.context)
    }

    fn finish(&self, summary: &Summary) -> Result<(), Error> {
        self.state.is_done.store(true, Relaxed);
        self.state
            .peer
            .send(&Message::Done(Box::new(summary.clone())))
    }
}
