//! Answers the receiver's requests, and ends the session.

use std::io;

use super::reporter::Reporter;
use super::request::Request;
use super::sent_entry::SentEntry;
use super::state::SenderState;
use crate::concurrency::lock_mutex;
use crate::fs::Kind;
use crate::sync::error::Error;
use crate::sync::event::{Event, Problem, Summary};
use crate::sync::sender::SourceFile;
use crate::sync::source_reader::{SourceReader, is_file_changed_error};
use crate::sync::transport::rsync::delta::{BlockSums, DeltaEncoder, DeltaMode, SumHeader};
use crate::sync::transport::rsync::file_list::read_requested_numbers;
use crate::sync::transport::rsync::wire::{
    Capabilities, ErrorFlags, IndexCodec, Input, ItemFlags, ItemHeader, Marker, MessageTag,
    PHASE_COUNT, WriteWire, convert_error, put_deletion_counts, read_deletion_counts,
};

pub(super) struct Responder<'s, 'a> {
    state: &'s SenderState<'a>,
    indexes: IndexCodec,
    encoder: DeltaEncoder,
    reporter: Reporter<'s, 'a>,
    /// The failures to send a requested file.
    errors: ErrorFlags,
}

impl<'s, 'a> Responder<'s, 'a> {
    pub(super) fn new(state: &'s SenderState<'a>) -> Self {
        let parameters = state.link.parameters;
        Self {
            state,
            indexes: IndexCodec::new(parameters.version),
            encoder: DeltaEncoder::new(parameters.checksums, parameters.compression),
            reporter: Reporter::new(state),
            errors: ErrorFlags::empty(),
        }
    }

    pub(super) fn run(mut self, input: &mut Input) -> Result<Summary, Error> {
        let state = self.state;
        // A client that gets an empty list makes no requests, and ends without an exchange.
        if !(state.link.is_server && state.lists.wait_for_first_list()?) {
            self.answer_requests(input)?;
            if state.context.options.rsync.report_matches {
                (state.context).emit_event(Event::Diagnostic(self.encoder.format_totals()));
            }
            self.end_session(input)?;
        }
        Ok(self.reporter.into_summary())
    }

    /// Returns after the receiver has ended the last phase.
    fn answer_requests(&mut self, input: &mut Input) -> Result<(), Error> {
        let state = self.state;
        let mut ended_phase_count = 0;
        while ended_phase_count < PHASE_COUNT {
            self.answer_until_done(input)?;
            let is_incremental = state.link.parameters.is_incremental();
            let cost = is_incremental
                .then(|| state.lists.close_oldest_list())
                .flatten();
            if cost.is_none() && !state.lists.totals().is_complete {
                return Err(Error::protocol(
                    "the receiver ends a phase before the file list is complete",
                ));
            }
            ended_phase_count += u64::from(cost.is_none());
            let mut remover = lock_mutex(&state.remover);
            remover.resolve_deferred_sources(
                state.context,
                &state.sender,
                ended_phase_count == PHASE_COUNT,
            )?;
            if let Some(cost) = cost.filter(|_| !remover.has_deferred_sources()) {
                state.sender.acknowledge(cost)?;
            }
            drop(remover);
            if ended_phase_count == PHASE_COUNT
                && !self.errors.is_empty()
                && state.link.version() >= 30
            {
                state
                    .link
                    .send_number(MessageTag::ErrorFlags, self.errors.bits())?;
            }
            lock_mutex(&state.output).put_marker(Marker::Done);
        }
        Ok(())
    }

    fn end_session(&mut self, input: &mut Input) -> Result<(), Error> {
        let link = self.state.link;
        if link.is_server {
            let total_len = self.state.lists.totals().byte_count;
            let mut output = lock_mutex(&self.state.output);
            let sent_bytes = link.stream.sent_bytes() + output.buffer().len() as u64;
            // The last two are the milliseconds in which the first list was built and sent.
            for value in [link.stream.received_bytes(), sent_bytes, total_len, 1, 0] {
                output.put_long(value, link.version());
            }
        }
        self.answer_until_done(input)?;
        if link.version() >= 31 {
            lock_mutex(&self.state.output).put_marker(Marker::Done);
            self.answer_until_done(input)?;
        }
        lock_mutex(&self.state.output).send_buffer()
    }

    fn answer_until_done(&mut self, input: &mut Input) -> Result<(), Error> {
        loop {
            match self.indexes.decode(input)? {
                Marker::Done => return Ok(()),
                Marker::Entry(index) => self.answer_request(index, input)?,
                Marker::DeletionCounts => {
                    let counts = read_deletion_counts(input)?;
                    self.reporter.deleted = Some(counts);
                    if self.state.link.is_server {
                        put_deletion_counts(&mut lock_mutex(&self.state.output), &counts);
                    }
                }
                marker => {
                    return Err(Error::protocol(format_args!("a receiver sends {marker:?}")));
                }
            }
        }
    }

    fn answer_request(&mut self, index: u32, input: &mut Input) -> Result<(), Error> {
        let state = self.state;
        let item = ItemHeader::decode_details(index, input)?;
        let is_keepalive = state.link.version() < 30
            && item.flags == ItemFlags::NEW
            && u64::from(index) == state.lists.totals().counts.total();
        if is_keepalive {
            return Ok(());
        }
        let entry = state.lists.with_entry(index, |entry| entry.clone())?;
        let mut xattr_numbers = None;
        if item.flags.has_xattr_list(&state.link.parameters) {
            xattr_numbers = Some(read_xattr_numbers(input, &entry)?);
        }
        let source = state
            .sender
            .find_sources(entry.file_number().into_iter())?
            .pop();
        let is_transfer = item.flags.contains(ItemFlags::TRANSFER);
        if item.flags.contains(ItemFlags::NEW)
            && let Some(source) = &source
        {
            lock_mutex(&state.remover).record_new_entry(source, is_transfer);
        }
        let request = Request {
            source,
            item,
            entry,
            xattr_numbers,
        };
        if is_transfer && request.entry.kind != Kind::File {
            return Err(Error::protocol(format_args!(
                "the receiver requests the content of index {index}, which is not a regular file"
            )));
        }
        if is_transfer
            && state.link.parameters.has_content
            && let Some(source) = &request.source
        {
            return self.answer_transfer(&request, source, input);
        }
        let mut output = lock_mutex(&state.output);
        request.put_reply_header(&mut output);
        output.send_if_full()?;
        drop(output);
        self.reporter.report_request(&request, 0);
        Ok(())
    }

    fn answer_transfer(
        &mut self,
        request: &Request,
        source: &SourceFile,
        input: &mut Input,
    ) -> Result<(), Error> {
        let state = self.state;
        let Request { item, entry, .. } = request;
        let mode = self.select_mode(request);
        let header =
            SumHeader::read(input, &state.link.parameters.checksums).map_err(convert_error)?;
        if state.context.options.remove_source_files
            && let Some(file_number) = entry.file_number()
        {
            let trusts_prefix = matches!(
                mode,
                DeltaMode::Append {
                    verifies_prefix: false
                }
            );
            let is_verified = !trusts_prefix || header.block_count == 0;
            lock_mutex(&state.remover).record_transfer(file_number, is_verified);
        }
        let sums = match mode {
            DeltaMode::Append { .. } => BlockSums::without_sums(header),
            _ => BlockSums::read(input, header).map_err(convert_error)?,
        };
        let reader = match open_source(source, mode) {
            Ok(reader) => reader,
            Err(problem) => {
                self.report_failure(problem);
                if state.link.version() >= 30 {
                    state.link.send_number(MessageTag::NotSent, item.index)?;
                }
                return Ok(());
            }
        };
        let mut output = lock_mutex(&state.output);
        request.put_reply_header(&mut output);
        header.write(output.buffer());
        let mut on_progress = |offset| {
            self.reporter.report_offset(request, offset);
            state.context.check_cancelled().map_err(io::Error::other)
        };
        let sent = (self.encoder)
            .send_file(&reader, &sums, mode, &mut *output, &mut on_progress)
            .map_err(convert_error)?;
        drop(output);
        self.reporter.report_request(request, sent.literal_len);
        state
            .lists
            .with_entry(item.index, |entry| entry.was_transferred = true)?;
        match sent.failure {
            // The receiver has a wrong digest, and requests the file once more.
            Some(cause) if is_file_changed_error(&cause) && !entry.was_transferred => {}
            Some(cause) if is_file_changed_error(&cause) => {
                let cause = io::Error::other("it changed while it was read");
                self.report_failure(source.to_problem("read the file", cause));
            }
            Some(cause) => self.report_failure(source.to_problem("read the file", cause)),
            None => {}
        }
        Ok(())
    }

    fn select_mode(&self, request: &Request) -> DeltaMode {
        let options = self.state.context.options;
        let parameters = &self.state.link.parameters;
        if let Some(verifies_prefix) = parameters.verifies_append(options)
            && !request.entry.was_transferred
        {
            return DeltaMode::Append { verifies_prefix };
        }
        let overwrites_basis = match request.item.basis_type {
            ItemHeader::DESTINATION_BASIS => options.in_place,
            ItemHeader::PARTIAL_BASIS => parameters
                .capabilities
                .contains(Capabilities::IN_PLACE_PARTIAL),
            _ => false,
        };
        if overwrites_basis {
            DeltaMode::InPlace
        } else {
            DeltaMode::Normal
        }
    }

    fn report_failure(&mut self, problem: Problem) {
        self.errors |= if problem.has_vanished {
            ErrorFlags::VANISHED
        } else {
            ErrorFlags::GENERAL
        };
        self.state.context.report_problem(problem);
    }
}

fn open_source(source: &SourceFile, mode: DeltaMode) -> Result<SourceReader, Problem> {
    let result = source.open().and_then(|reader| {
        if matches!(mode, DeltaMode::Append { .. }) && reader.status.len < source.listed_len() {
            return Err(io::Error::other("it has shrunk, so it cannot be appended"));
        }
        Ok(reader)
    });
    result.map_err(|cause| source.to_problem("read the file", cause))
}

fn read_xattr_numbers(input: &mut Input, entry: &SentEntry) -> Result<Vec<u32>, Error> {
    let mut numbers = Vec::new();
    let count = entry.xattrs().len();
    read_requested_numbers(input, |_, number| {
        if !(1..=count).contains(&(number as usize)) || numbers.len() == count {
            return Err(Error::protocol(format_args!(
                "the receiver requests extended attribute {number} of {count}, or one twice"
            )));
        }
        numbers.push(number);
        Ok(())
    })?;
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}
