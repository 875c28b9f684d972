//! What the event loop, the listener and the workers of one connection share.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use foldhash::HashMap;

use super::job::{OpenJob, Task};
use super::replies::PendingReplies;
use crate::concurrency::BlockingPool;
use crate::sync::context::SessionContext;
use crate::sync::transport::native::session::Session;

pub(super) struct ConnectionState<'a> {
    pub(super) context: &'a SessionContext<'a>,
    pub(super) peer: &'a Session<'a>,
    pub(super) tasks: BlockingPool<Task<'a>>,
    /// The jobs that wait for a message from the sender, by ID. A job with a task is not among
    /// them.
    pub(super) waiting_jobs: Mutex<HashMap<u32, Box<OpenJob<'a>>>>,
    pub(super) next_job_id: AtomicU32,
    pub(super) replies: PendingReplies,
    /// The last value that was sent in `Acknowledge`.
    pub(super) acknowledged_cost: AtomicU64,
    /// Whether `Done` was sent, after which the sender may send `Close`.
    pub(super) is_done: AtomicBool,
}

impl<'a> ConnectionState<'a> {
    pub(super) fn new(context: &'a SessionContext<'a>, peer: &'a Session<'a>) -> Self {
        Self {
            context,
            peer,
            tasks: BlockingPool::new(),
            waiting_jobs: Mutex::default(),
            next_job_id: AtomicU32::new(0),
            replies: PendingReplies::default(),
            acknowledged_cost: AtomicU64::new(0),
            is_done: AtomicBool::new(false),
        }
    }
}
