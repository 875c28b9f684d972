//! What the threads of a receiver share.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, PoisonError};

use super::queue::{JobPart, Outbox};
use super::xattr_values::XattrValues;
use crate::concurrency::{BlockingPool, lock_mutex};
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::Event;
use crate::sync::receiver::{FinishedJob, Job, Outcome, PartialFile, TICK_INTERVAL};
use crate::sync::transport::rsync::delta::SumHeader;
use crate::sync::transport::rsync::wire::{Link, Message, MessageHandler};

/// The work of a thread of the pool.
pub(super) enum Task {
    /// Needs nothing from the sender.
    Local(Job),
    /// The sender has answered each of the job's requests.
    Received(Job, Vec<Payload>),
    /// The listener has written the files itself.
    Finished(FinishedJob),
}

/// The answer to one request.
pub(super) enum Payload {
    /// The verified content of a small file.
    Content(Vec<u8>),
    /// The content equals the basis.
    SameAsBasis,
    Finished(Outcome),
}

impl Payload {
    pub(super) fn content_len(&self) -> usize {
        match self {
            Self::Content(bytes) => bytes.len(),
            Self::SameAsBasis | Self::Finished(_) => 0,
        }
    }
}

/// A request that awaits its reply. Replies come in order, but a sender can skip a file.
pub(super) enum Pending {
    File(PendingFile),
    /// An item without flags for this index. Its reply shows that earlier files were skipped.
    Barrier(u32),
    /// A barrier whose reply also shows that the sender has handled a group of removals.
    RemovalBarrier(u32),
}

pub(super) struct PendingFile {
    pub(super) index: u32,
    pub(super) part: Box<JobPart>,
    pub(super) header: SumHeader,
    /// The partial file whose `len` bytes precede the basis in the blocks of `header`.
    pub(super) partial: Option<Box<PartialFile>>,
    /// For an append, whether the digest covers the basis.
    pub(super) verifies_append: Option<bool>,
}

/// Counters that threads wait on.
#[derive(Default)]
pub(super) struct Status {
    /// The bytes of content that wait for a worker.
    pub(super) backlog_len: usize,
    /// The groups of removals whose barrier has not been answered.
    pub(super) unconfirmed_removal_count: usize,
    /// Whether the sender has ended its phases, and so has reported all its errors.
    pub(super) has_ended_phases: bool,
    /// Whether the listener has read the sender's last data.
    pub(super) has_ended: bool,
}

pub(super) struct ReceiverState<'a> {
    pub(super) context: &'a SessionContext<'a>,
    pub(super) link: &'a Link<'a>,
    pub(super) outbox: &'a Outbox,
    pub(super) xattrs: XattrValues<'a>,
    pub(super) tasks: BlockingPool<Task>,
    pub(super) pending: Mutex<VecDeque<Pending>>,
    /// Whether the sender has announced that it skips a file, since the last barrier.
    pub(super) has_skipped_file: AtomicBool,
    /// Whether this is a client and the first list is empty, which ends the session.
    pub(super) is_list_empty: AtomicBool,
    /// Whether the generator has made its last request, after which the sender may end.
    pub(super) is_end_requested: AtomicBool,
    status: Mutex<Status>,
    status_changed: Condvar,
}

impl<'a> ReceiverState<'a> {
    pub(super) fn new(
        context: &'a SessionContext<'a>,
        link: &'a Link<'a>,
        outbox: &'a Outbox,
        destination: Option<&[u8]>,
    ) -> Self {
        Self {
            context,
            link,
            outbox,
            xattrs: XattrValues::new(context, link.parameters, destination),
            tasks: BlockingPool::new(),
            pending: Mutex::default(),
            has_skipped_file: AtomicBool::new(false),
            is_list_empty: AtomicBool::new(false),
            is_end_requested: AtomicBool::new(false),
            status: Mutex::default(),
            status_changed: Condvar::new(),
        }
    }

    /// Applies `update`, and wakes the threads in [`wait_until`](Self::wait_until).
    pub(super) fn update_status(&self, update: impl FnOnce(&mut Status)) {
        update(&mut lock_mutex(&self.status));
        self.status_changed.notify_all();
    }

    /// Whatever else makes `condition` true must be followed by a call of `update_status`.
    pub(super) fn wait_until(&self, condition: impl Fn(&Status) -> bool) -> Result<(), Error> {
        let mut status = lock_mutex(&self.status);
        while !condition(&status) {
            self.context.check_cancelled()?;
            (status, _) = (self.status_changed.wait_timeout(status, TICK_INTERVAL))
                .unwrap_or_else(PoisonError::into_inner);
        }
        Ok(())
    }
}

impl MessageHandler for ReceiverState<'_> {
    fn handle_message(&self, message: Message) -> Result<(), Error> {
        match message {
            Message::Text(text) if !self.link.is_server => {
                self.context.emit_event(Event::PeerMessage(text))
            }
            Message::NotSent => self.has_skipped_file.store(true, Relaxed),
            Message::Text(_) | Message::Success(_) | Message::Deleted(_) => {}
        }
        Ok(())
    }
}
