//! Reads the sender's file lists and replies.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;

use super::content::receive_content;
use super::queue::JobPart;
use super::state::{Payload, Pending, PendingFile, ReceiverState, Task};
use super::worker::run_task;
use crate::concurrency::lock_mutex;
use crate::sync::error::Error;
use crate::sync::receiver::{DestinationWriter, Outcome, Transfer};
use crate::sync::transport::rsync::delta::{SumHeader, TokenDecoder};
use crate::sync::transport::rsync::file_list::{ListDecoder, ReceivedList};
use crate::sync::transport::rsync::wire::{
    Demultiplexer, ErrorFlags, IndexCodec, Input, ItemFlags, ItemHeader, Marker, PHASE_COUNT,
    ReadWire, convert_error, read_deletion_counts,
};

/// Reading pauses while this much content waits to be written.
const MAX_BACKLOG_LEN: usize = 16 << 20;
/// The number of values in a server's final statistics.
const STATISTIC_COUNT: usize = 5;

pub(super) struct Listener<'s, 'a> {
    state: &'s ReceiverState<'a>,
    writer: &'s DestinationWriter<'s>,
    /// Leads to the feeder. `None` after the last list.
    lists: Option<Sender<ReceivedList>>,
    list_count: u64,
    list_decoder: ListDecoder<'a>,
    indexes: IndexCodec,
    token_decoder: TokenDecoder,
    /// The answered transfers of the current job.
    transfers: Vec<Transfer>,
    payloads: Vec<Payload>,
    /// Whether data arrived faster than it was read, at the end of the last file.
    has_backlog: bool,
}

impl<'s, 'a> Listener<'s, 'a> {
    pub(super) fn new(
        state: &'s ReceiverState<'a>,
        writer: &'s DestinationWriter<'s>,
        lists: Sender<ReceivedList>,
    ) -> Self {
        let parameters = state.link.parameters;
        Self {
            state,
            writer,
            lists: Some(lists),
            list_count: 0,
            list_decoder: ListDecoder::new(state.context.options, parameters),
            indexes: IndexCodec::new(parameters.version),
            token_decoder: TokenDecoder::new(parameters.compression, parameters.version),
            transfers: Vec::new(),
            payloads: Vec::new(),
            has_backlog: false,
        }
    }

    pub(super) fn run(mut self, input: &mut Demultiplexer) -> Result<(), Error> {
        let state = self.state;
        // The feeder takes a closed channel for the end of the lists, so the failure comes first.
        self.read_session(&mut input.with_handler(state))
            .inspect_err(|error| state.context.abort(error.clone()))?;
        state.update_status(|status| status.has_ended = true);
        Ok(())
    }

    fn read_session(&mut self, input: &mut Input) -> Result<(), Error> {
        let link = self.state.link;
        self.read_list(input, None)?;
        if self.state.is_list_empty.load(Relaxed) {
            return Ok(());
        }
        if !link.parameters.is_incremental() {
            self.lists = None;
        }
        let mut done_count = 0;
        while done_count < self.list_count - 1 + PHASE_COUNT {
            self.read_until_done(input)?;
            done_count += 1;
        }
        if !self.state.is_end_requested.load(Relaxed) {
            return Err(Error::protocol(
                "the sender ends the session before the transfer is complete",
            ));
        }
        self.state
            .update_status(|status| status.has_ended_phases = true);
        if !link.is_server {
            for _ in 0..STATISTIC_COUNT {
                input.read_long(link.version())?;
            }
        }
        if link.version() >= 31 {
            self.read_until_done(input)?;
        }
        Ok(())
    }

    fn read_until_done(&mut self, input: &mut Input) -> Result<(), Error> {
        loop {
            match self.indexes.decode(input)? {
                Marker::Done => return Ok(()),
                Marker::Entry(index) => self.read_reply(index, input)?,
                Marker::List(number) if self.lists.is_some() => {
                    self.read_list(input, Some(number))?
                }
                Marker::ListsEnd if self.lists.is_some() => self.lists = None,
                Marker::DeletionCounts => drop(read_deletion_counts(input)?),
                marker => {
                    return Err(Error::protocol(format_args!(
                        "{marker:?} follows the last file list"
                    )));
                }
            }
        }
    }

    fn read_list(&mut self, input: &mut Input, directory_number: Option<u32>) -> Result<(), Error> {
        let state = self.state;
        let table = &state.outbox.lists;
        let mut list = self.list_decoder.decode_list(input, table.memory_len())?;
        table.add_memory(&list);
        self.list_count += 1;
        state.link.add_peer_error_flags(self.list_decoder.errors);
        list.directory_number = directory_number;
        list.has_errors = state.link.peer_error_flags().contains(ErrorFlags::GENERAL);
        if directory_number.is_none() && list.entries.is_empty() && !state.link.is_server {
            state.is_list_empty.store(true, Relaxed);
        }
        let new_sets = std::mem::take(&mut self.list_decoder.new_xattr_sets);
        state.xattrs.add_sets(new_sets, &list, state.outbox);
        if let Some(lists) = &self.lists {
            lists.send(list).map_err(|_| Error::interrupted())?;
        }
        Ok(())
    }

    fn read_reply(&mut self, index: u32, input: &mut Input) -> Result<(), Error> {
        let state = self.state;
        let item = ItemHeader::decode_details(index, input)?;
        if !state.link.parameters.has_content {
            return Ok(());
        }
        if item.flags.has_xattr_list(&state.link.parameters) {
            state.xattrs.read_values(input, index)?;
            state.update_status(|_| {});
        }
        if item.flags.is_empty() {
            let is_barrier = |pending: &Pending| matches!(*pending, Pending::Barrier(other) | Pending::RemovalBarrier(other) if other == index);
            if let Some(Pending::RemovalBarrier(_)) = self.take_pending(is_barrier)? {
                state.update_status(|status| status.unconfirmed_removal_count -= 1);
            }
        }
        if !item.flags.contains(ItemFlags::TRANSFER) {
            return Ok(());
        }
        let is_reply =
            |pending: &Pending| matches!(pending, Pending::File(file) if file.index == index);
        let Some(Pending::File(mut pending)) = self.take_pending(is_reply)? else {
            return Err(Error::protocol(format_args!(
                "the sender sends the content of index {index}, which was not requested"
            )));
        };
        let checksums = &state.link.parameters.checksums;
        let header = SumHeader::read(input, checksums).map_err(convert_error)?;
        if header.basis_len() != pending.header.basis_len() {
            return Err(Error::protocol(format_args!(
                "the reply for index {index} has {header:?}, but its request had {:?}",
                pending.header
            )));
        }
        let payload = receive_content(
            self.writer,
            input,
            &mut self.token_decoder,
            checksums,
            &mut pending,
        )?;
        self.has_backlog = input.has_backlog();
        self.add_payload(pending, payload)
    }

    /// Takes the first request for which `is_reply` is true. The sender has skipped those before it.
    fn take_pending(
        &mut self,
        is_reply: impl Fn(&Pending) -> bool,
    ) -> Result<Option<Pending>, Error> {
        let mut queue = lock_mutex(&self.state.pending);
        let Some(position) = queue.iter().position(is_reply) else {
            return Ok(None);
        };
        let skipped: Vec<_> = queue.drain(..position).collect();
        let answered = queue.pop_front();
        drop(queue);
        for pending in skipped {
            let Pending::File(file) = pending else {
                return Err(Error::protocol("the sender has not repeated an item"));
            };
            self.state.link.has_skipped_files.store(true, Relaxed);
            self.add_payload(file, Payload::Finished(Outcome::Failed))?;
        }
        Ok(answered)
    }

    fn add_payload(&mut self, pending: PendingFile, payload: Payload) -> Result<(), Error> {
        let JobPart { transfer, job } = *pending.part;
        self.transfers.push(transfer);
        self.payloads.push(payload);
        let Some(mut job) = job else {
            return Ok(());
        };
        let state = self.state;
        job.transfers = std::mem::take(&mut self.transfers);
        let payloads = std::mem::take(&mut self.payloads);
        let content_len: usize = payloads.iter().map(Payload::content_len).sum();
        state.update_status(|status| status.backlog_len += content_len);
        let mut task = Task::Received(job, payloads);
        // While the sender is the slower end, one thread is enough, and leaves the others' cores free.
        if !self.has_backlog {
            task = Task::Finished(run_task(state, self.writer, task));
        }
        state.tasks.push(task);
        state.wait_until(|status| status.backlog_len <= MAX_BACKLOG_LEN)
    }
}
