//! What the two threads of a sender share, and how it handles the receiver's messages.

use std::sync::Mutex;

use super::open_lists::OpenLists;
use super::removal::Remover;
use super::sent_entry::SentEntry;
use crate::concurrency::lock_mutex;
use crate::fs::{Kind, Time};
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::{Action, Counts, Differences, Event};
use crate::sync::file_list::{Metadata, NO_ID};
use crate::sync::options::Report;
use crate::sync::sender::{Consumer, Sender};
use crate::sync::transport::rsync::wire::{Link, Message, MessageHandler, Output};

pub(super) struct SenderState<'a> {
    pub(super) context: &'a SessionContext<'a>,
    pub(super) link: &'a Link<'a>,
    pub(super) sender: Sender<'a>,
    pub(super) lists: OpenLists<'a>,
    /// Locked for the whole of each list and each reply, and never while reading.
    pub(super) output: Mutex<Output<'a>>,
    /// The deletions that the receiver has reported, which it tells apart only as directories.
    pub(super) deleted: Mutex<Counts>,
    pub(super) remover: Mutex<Remover>,
}

impl<'a> SenderState<'a> {
    pub(super) fn new(context: &'a SessionContext<'a>, link: &'a Link<'a>) -> Self {
        Self {
            context,
            link,
            sender: Sender::new(context, Consumer::Rsync),
            lists: OpenLists::new(context),
            output: Mutex::new(Output::new(link)),
            deleted: Mutex::default(),
            remover: Mutex::new(Remover::new(context, link.is_server)),
        }
    }

    fn remove_source(&self, index: u32) -> Result<(), Error> {
        if !self.context.options.remove_source_files || self.context.options.dry_run {
            return Ok(());
        }
        let get_state = |entry: &mut SentEntry| (entry.file_number(), entry.was_transferred);
        let (Some(file_number), was_transferred) = self.lists.with_entry(index, get_state)? else {
            return Ok(());
        };
        lock_mutex(&self.remover).remove_source(
            self.context,
            &self.sender,
            file_number,
            was_transferred,
        )
    }

    fn report_deletion(&self, path: &[u8]) {
        let (path, kind) = match path.strip_suffix(&[0]) {
            Some(path) => (path, Kind::Directory),
            None => (path, Kind::File),
        };
        lock_mutex(&self.deleted).increment(kind);
        if self.context.options.report == Report::Nothing {
            return;
        }
        let metadata = Metadata {
            len: 0,
            kind,
            mode: 0,
            owner: NO_ID,
            group: NO_ID,
            modified: Time::default(),
            is_sparse: false,
            extras: None,
        };
        let item = metadata.to_item(path.to_vec(), Action::Deleted, Differences::default());
        self.context.emit_event(Event::Item(item));
    }
}

impl MessageHandler for SenderState<'_> {
    fn handle_message(&self, message: Message) -> Result<(), Error> {
        match message {
            Message::Success(index) => self.remove_source(index)?,
            // The text of a client would only be sent back to it.
            _ if self.link.is_server => {}
            Message::Text(text) => self.context.emit_event(Event::PeerMessage(text)),
            Message::Deleted(path) => self.report_deletion(path),
            Message::NotSent => {}
        }
        Ok(())
    }

    fn prepare_to_wait(&self) -> Result<(), Error> {
        // The list thread sends the buffer whenever it has had the lock. Waiting for it here would
        // stop reading, which a blocked peer may need in order to continue.
        match self.output.try_lock() {
            Ok(mut output) => output.send_buffer(),
            Err(_) => Ok(()),
        }
    }
}
