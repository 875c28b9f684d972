//! What the receiver has to send, in order.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use super::list_table::ListTable;
use crate::concurrency::lock_mutex;
use crate::fs::Kind;
use crate::sync::event::{Action, Counts, Item, PeerMessage};
use crate::sync::receiver::{Job, TICK_INTERVAL, Transfer};
use crate::sync::transport::rsync::wire::{ItemFlags, ItemHeader};

pub(super) enum Outgoing {
    /// The request for the next transfer of the started jobs.
    File,
    /// An item that requests no content, with the numbers of the extended attributes it needs.
    Item(ItemHeader, Vec<u32>),
    Text(PeerMessage),
    /// The payload of a `Deleted` message.
    Deleted(Vec<u8>),
    /// The sources with these indexes, of which there is at least one, may be removed.
    Removals(Vec<u32>),
    /// Closes the oldest list.
    CloseList,
    /// Closes the last list and ends the phases, ahead of `End`.
    EndPhases,
    /// Closes the last list and ends the session, with the counts of deletions.
    End(Counts),
}

/// A transfer of a started job. The last one carries the job itself.
pub(super) struct JobPart {
    pub(super) transfer: Transfer,
    pub(super) job: Option<Job>,
}

pub(super) enum Next {
    File(Box<JobPart>),
    Other(Outgoing),
}

#[derive(Default)]
struct Queues {
    outgoing: VecDeque<Outgoing>,
    /// One for each [`Outgoing::File`] whose job has started.
    parts: VecDeque<Box<JobPart>>,
}

impl Queues {
    fn pop_next(&mut self) -> Option<Next> {
        let next = match self.outgoing.front()? {
            Outgoing::File => self.parts.pop_front().map(Next::File),
            _ => return self.outgoing.pop_front().map(Next::Other),
        };
        next.inspect(|_| drop(self.outgoing.pop_front()))
    }
}

/// The queue of the generator. Adding to it never blocks.
///
/// A client prints each item as its request arrives, so requests keep the order of planning: a
/// transfer takes its position when it is planned, and is filled in when its job starts.
#[derive(Default)]
pub(crate) struct Outbox {
    queues: Mutex<Queues>,
    changed: Condvar,
    pub(super) lists: ListTable,
}

impl Outbox {
    pub(super) fn push(&self, outgoing: Outgoing) {
        let is_ready = !matches!(outgoing, Outgoing::File);
        let mut queues = lock_mutex(&self.queues);
        queues.outgoing.push_back(outgoing);
        if is_ready && queues.outgoing.len() == 1 {
            self.changed.notify_one();
        }
    }

    /// Queues `indexes` first. The event loop may wait for the sender to remove them, and meanwhile
    /// starts no job for a queued file.
    pub(super) fn add_removals(&self, indexes: Vec<u32>) {
        lock_mutex(&self.queues)
            .outgoing
            .push_front(Outgoing::Removals(indexes));
        self.changed.notify_one();
    }

    pub(super) fn start_job(&self, mut job: Job) {
        let transfers = std::mem::take(&mut job.transfers);
        let mut queues = lock_mutex(&self.queues);
        let parts = transfers.into_iter().map(|transfer| {
            Box::new(JobPart {
                transfer,
                job: None,
            })
        });
        queues.parts.extend(parts);
        queues.parts.back_mut().expect("a job has a transfer").job = Some(job);
        self.changed.notify_one();
    }

    pub(super) fn try_pop(&self) -> Option<Next> {
        lock_mutex(&self.queues).pop_next()
    }

    /// Returns `None` if nothing has become ready after a short wait.
    pub(super) fn pop_with_timeout(&self) -> Option<Next> {
        let mut next = None;
        let is_empty = |queues: &mut Queues| {
            next = queues.pop_next();
            next.is_none()
        };
        let result =
            self.changed
                .wait_timeout_while(lock_mutex(&self.queues), TICK_INTERVAL, is_empty);
        drop(result.unwrap_or_else(PoisonError::into_inner));
        next
    }

    pub(crate) fn add_text(&self, message: PeerMessage) {
        self.push(Outgoing::Text(message));
    }

    /// Queues `item` for the client to print. Outside a dry run, a transfer has had its request.
    pub(crate) fn add_item(&self, item: Item, is_dry_run: bool) {
        let is_directory = item.kind == Kind::Directory;
        if item.action == Action::Deleted {
            let mut payload = item.path;
            payload.extend(is_directory.then_some(0));
            return self.push(Outgoing::Deleted(payload));
        }
        if item.action == Action::Transferred && !is_dry_run {
            return;
        }
        let Some(index) = self.lists.find_index(&item.path, is_directory) else {
            return;
        };
        let mut header =
            ItemHeader::new(index, ItemFlags::from_change(item.action, item.differences));
        // The target of a symlink that is already linked is its own.
        if item.action == Action::Linked
            && (item.kind != Kind::Symlink || !item.differences.is_empty())
        {
            header.name = item.target.unwrap_or_default();
        }
        self.push(Outgoing::Item(header, Vec::new()));
    }

    /// Returns the text that a failed session has not sent.
    pub(crate) fn take_unsent_text(&self) -> Vec<PeerMessage> {
        let outgoing = std::mem::take(&mut lock_mutex(&self.queues).outgoing);
        let messages = outgoing.into_iter().filter_map(|outgoing| match outgoing {
            Outgoing::Text(message) => Some(message),
            _ => None,
        });
        messages.collect()
    }
}
