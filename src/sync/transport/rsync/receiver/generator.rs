//! Writes the receiver's requests and messages.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;

use super::queue::{JobPart, Next, Outgoing};
use super::state::{Pending, PendingFile, ReceiverState};
use crate::concurrency::lock_mutex;
use crate::fs::NameList;
use crate::sync::error::Error;
use crate::sync::event::{Action, Counts};
use crate::sync::options::Report;
use crate::sync::receiver::DestinationWriter;
use crate::sync::transport::rsync::delta::{SumHeader, write_block_sums};
use crate::sync::transport::rsync::wire::{
    ItemFlags, ItemHeader, Marker, MessageTag, Output, PHASE_COUNT, WriteWire, convert_error,
    put_deletion_counts, write_path_list,
};

pub(super) struct Generator<'s, 'a> {
    state: &'s ReceiverState<'a>,
    writer: &'s DestinationWriter<'s>,
    output: Output<'a>,
    /// With `--append`, the indexes that have been requested. A second request is not an append.
    requested_indexes: HashSet<u32>,
}

impl<'s, 'a> Generator<'s, 'a> {
    pub(super) fn new(state: &'s ReceiverState<'a>, writer: &'s DestinationWriter<'s>) -> Self {
        Self {
            state,
            writer,
            output: Output::new(state.link),
            requested_indexes: HashSet::default(),
        }
    }

    pub(super) fn run(mut self, forwarded_paths: Option<NameList>) -> Result<(), Error> {
        if let Some(paths) = forwarded_paths {
            write_path_list(&mut self.output, &paths)?;
        }
        let link = self.state.link;
        link.with_keepalive(|| self.send_requests())
    }

    fn send_requests(&mut self) -> Result<(), Error> {
        let link = self.state.link;
        loop {
            match self.wait_for_next()? {
                Next::File(part) => self.request_file(part)?,
                Next::Other(Outgoing::File) => unreachable!("the outbox fills in each file"),
                Next::Other(Outgoing::Item(item, xattr_numbers)) => {
                    self.put_item(&item, &xattr_numbers)
                }
                Next::Other(Outgoing::CloseList) => self.output.put_marker(Marker::Done),
                Next::Other(Outgoing::EndPhases) => self.end_phases(),
                Next::Other(Outgoing::End(deleted)) => return self.end_session(&deleted),
                Next::Other(Outgoing::Text(message)) => {
                    self.output.send_buffer()?;
                    link.send_text(&message)?;
                }
                Next::Other(Outgoing::Deleted(path)) => {
                    self.send_message(MessageTag::Deleted, &path)?
                }
                Next::Other(Outgoing::Removals(indexes)) => self.request_removals(&indexes)?,
            }
            self.output.send_if_full()?;
        }
    }

    fn send_message(&mut self, tag: MessageTag, payload: &[u8]) -> Result<(), Error> {
        self.output.send_buffer()?;
        self.state.link.send_message(tag, payload)
    }

    fn request_removals(&mut self, indexes: &[u32]) -> Result<(), Error> {
        for index in indexes {
            self.send_message(MessageTag::Success, &index.to_le_bytes())?;
        }
        lock_mutex(&self.state.pending).push_back(Pending::RemovalBarrier(indexes[0]));
        self.output
            .put_item(&ItemHeader::new(indexes[0], ItemFlags::empty()));
        self.output.send_buffer()
    }

    fn wait_for_next(&mut self) -> Result<Next, Error> {
        let outbox = self.state.outbox;
        let mut next = outbox.try_pop();
        loop {
            self.state.context.check_cancelled()?;
            if let Some(next) = next {
                return Ok(next);
            }
            self.output.send_buffer()?;
            next = outbox.pop_with_timeout();
            if next.is_none() {
                self.put_barrier();
            }
        }
    }

    /// Follows the last request with an item, whose reply shows whether the sender skipped files.
    /// A sender does not always announce that.
    fn put_barrier(&mut self) {
        let state = self.state;
        // With `-ii`, a client prints even an item without flags.
        let is_visible = state.link.is_server && state.context.options.report == Report::Everything;
        let mut pending = lock_mutex(&state.pending);
        if let Some(&Pending::File(PendingFile { index, .. })) = pending.back()
            && (!is_visible
                || state.link.version() < 30
                || state.has_skipped_file.swap(false, Relaxed))
        {
            pending.push_back(Pending::Barrier(index));
            self.output
                .put_item(&ItemHeader::new(index, ItemFlags::empty()));
        }
    }

    fn put_item(&mut self, item: &ItemHeader, xattr_numbers: &[u32]) {
        // Its reply must not be taken for that of a later barrier.
        if item.flags.is_empty() && self.state.link.parameters.has_content {
            lock_mutex(&self.state.pending).push_back(Pending::Barrier(item.index));
        }
        self.output.put_item(item);
        if item.flags.has_xattr_list(&self.state.link.parameters) {
            let mut previous_number = 0;
            for &number in xattr_numbers {
                self.output.put_varint(number - previous_number);
                previous_number = number;
            }
            self.output.put_u8(0);
        }
    }

    fn request_file(&mut self, part: Box<JobPart>) -> Result<(), Error> {
        let state = self.state;
        let options = state.context.options;
        let checksums = &state.link.parameters.checksums;
        let transfer = &part.transfer;
        let index = state
            .outbox
            .lists
            .with_entry(transfer.target.index, |_, entry| entry.index);
        let mut item = ItemHeader::new(
            index,
            ItemFlags::from_change(Action::Transferred, transfer.change.differences),
        );

        let mut basis = None;
        let mut partial = None;
        let mut header = SumHeader::EMPTY;
        let verifies_append = (state.link.parameters.verifies_append(options))
            .filter(|_| self.requested_indexes.insert(index));
        if let Some(verifies_prefix) = verifies_append {
            // A source is removed only after all of its copy has been verified.
            let offset = transfer
                .append_offset()
                .filter(|_| verifies_prefix || !options.remove_source_files);
            if let Some(offset) = offset {
                header = SumHeader::for_basis(offset, None, false, checksums);
            }
        } else {
            let uses_delta = options.whole_file != Some(true);
            basis = (uses_delta && transfer.basis_len() > 0)
                .then(|| transfer.open_basis().ok())
                .flatten();
            // A partial file is overwritten, and so removed, even if none of it is reused. A sender
            // before rsync 3.2 may refer to its overwritten blocks, which fails an attempt.
            partial = self
                .writer
                .files()
                .find_partial_file(transfer)
                .map(Box::new);
            if let Some(partial) = partial
                .as_mut()
                .filter(|_| !uses_delta || transfer.retry_count > 1)
            {
                partial.len = 0;
            }
            let len = basis.as_ref().map_or(0, |basis| basis.status.len);
            let partial_len = partial.as_ref().map_or(0, |partial| partial.len);
            if len.max(partial_len) > 0 {
                let is_retry = transfer.retry_count > 0;
                header = SumHeader::for_basis(
                    len.max(partial_len),
                    options.block_size,
                    is_retry,
                    checksums,
                );
            }
        }

        // With a partial file, the blocks are its whole blocks and then those of the basis.
        let mut sections = Vec::new();
        if let Some(partial) = &mut partial {
            let block_len = header.block_len().max(1);
            let create_header = |len| SumHeader::for_basis(len, Some(block_len), true, checksums);
            let basis_len = basis.as_ref().map_or(0, |basis| basis.status.len);
            partial.len -= partial.len % u64::from(block_len);
            header = create_header(partial.len + basis_len);
            if header.block_len() == block_len
                && let Ok(file) = partial.reader.try_clone()
            {
                sections.push((file, create_header(partial.len)));
                sections.extend(basis.map(|basis| (basis.file, create_header(basis_len))));
                item.flags |= ItemFlags::HAS_BASIS_TYPE;
                item.basis_type = ItemHeader::PARTIAL_BASIS;
            } else {
                header = SumHeader::EMPTY;
            }
        } else {
            sections.extend(basis.map(|basis| (basis.file, header)));
        }

        lock_mutex(&state.pending).push_back(Pending::File(PendingFile {
            index,
            part,
            header,
            partial,
            verifies_append,
        }));
        self.put_item(&item, &[]);
        header.write(self.output.buffer());
        for (file, header) in sections {
            write_block_sums(&file, &header, checksums, &mut self.output).map_err(convert_error)?;
        }
        Ok(())
    }

    fn end_phases(&mut self) {
        let state = self.state;
        if !state.is_list_empty.load(Relaxed) && !state.is_end_requested.swap(true, Relaxed) {
            for _ in 0..PHASE_COUNT {
                self.output.put_marker(Marker::Done);
            }
        }
    }

    /// Sends all the final markers at once, which saves their round trips.
    fn end_session(&mut self, deleted: &Counts) -> Result<(), Error> {
        if self.state.is_list_empty.load(Relaxed) {
            return Ok(());
        }
        self.end_phases();
        if self.state.link.version() >= 31 {
            if self.state.link.is_server && deleted.total() > 0 {
                put_deletion_counts(&mut self.output, deleted);
            }
            self.output.put_marker(Marker::Done);
        }
        self.output.put_marker(Marker::Done);
        self.output.send_buffer()
    }
}
