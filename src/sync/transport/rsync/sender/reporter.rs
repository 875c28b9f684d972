//! Derives a sender's events and summary from the receiver's requests.

use std::time::Instant;

use super::request::Request;
use super::state::SenderState;
use crate::concurrency::lock_mutex;
use crate::sync::digest::compute_reported_checksum;
use crate::sync::event::{Counts, Event, Item, Progress, Summary};
use crate::sync::job_limits::LARGE_FILE_THRESHOLD;
use crate::sync::options::{Check, Report};
use crate::sync::receiver::TICK_INTERVAL;
use crate::sync::transport::rsync::wire::ItemFlags;

pub(super) struct Reporter<'s, 'a> {
    state: &'s SenderState<'a>,
    summary: Summary,
    /// The receiver's own counts of its deletions, if it has sent them.
    pub(super) deleted: Option<Counts>,
    last_progress: Instant,
}

impl<'s, 'a> Reporter<'s, 'a> {
    pub(super) fn new(state: &'s SenderState<'a>) -> Self {
        Self {
            state,
            summary: Summary::default(),
            deleted: None,
            last_progress: Instant::now(),
        }
    }

    /// Counts and reports a request that has been answered with `literal_len` literal bytes.
    pub(super) fn report_request(&mut self, request: &Request, literal_len: u64) {
        let Request { item, entry, .. } = request;
        let summary = &mut self.summary;
        summary.literal_bytes += literal_len;
        if entry.was_transferred {
            return;
        }
        if item.flags.contains(ItemFlags::NEW) {
            summary.created.increment(entry.kind);
        }
        let options = self.state.context.options;
        let is_transfer = item.flags.contains(ItemFlags::TRANSFER);
        if is_transfer {
            summary.transfers += 1;
            summary.transferred_bytes = summary
                .transferred_bytes
                .saturating_add(request.listed_len());
            let is_due = options.progress && self.last_progress.elapsed() >= TICK_INTERVAL;
            if is_due || options.file_progress {
                self.emit_progress(item.index, None);
            }
        }
        let is_modification = is_transfer
            || !item.flags.to_differences(entry.kind).is_empty()
            || !item.name.is_empty();
        let required_level = if is_modification {
            Report::Changes
        } else {
            Report::Everything
        };
        if options.report >= required_level {
            let has_checksum =
                options.report_checksums && (is_transfer || options.check == Check::Content);
            let reader = request
                .source
                .as_ref()
                .filter(|_| has_checksum)
                .and_then(|source| source.open_immediately().ok());
            self.state.context.emit_event(Event::Item(Item {
                literal: literal_len,
                checksum: reader.and_then(|reader| compute_reported_checksum(&reader).ok()),
                ..request.to_item()
            }));
        }
    }

    /// Reports that the file of `request` is sent up to `offset`, if a report is due.
    pub(super) fn report_offset(&mut self, request: &Request, offset: u64) {
        if self.state.context.options.progress
            && request.listed_len() > LARGE_FILE_THRESHOLD
            && self.last_progress.elapsed() >= TICK_INTERVAL
        {
            self.emit_progress(
                request.item.index,
                Some(Box::new((request.to_item(), offset))),
            );
        }
    }

    fn emit_progress(&mut self, index: u32, current: Option<Box<(Item, u64)>>) {
        self.last_progress = Instant::now();
        let totals = self.state.lists.totals();
        let offset = current.as_ref().map_or(0, |current| current.1);
        let bytes = self.summary.transferred_bytes.saturating_add(offset);
        self.state.context.emit_event(Event::Progress(Progress {
            bytes,
            // Which of the remaining files the receiver needs is not known.
            total_bytes: totals.byte_count.max(bytes),
            transfers: self.summary.transfers,
            entries: self.state.lists.count_entries_through(index),
            total_entries: totals.counts.total(),
            is_listed: totals.is_complete,
            current,
        }));
    }

    pub(super) fn into_summary(self) -> Summary {
        let totals = self.state.lists.totals();
        if self.state.context.options.progress {
            self.state.context.emit_event(Event::Progress(Progress {
                bytes: self.summary.transferred_bytes,
                total_bytes: self.summary.transferred_bytes,
                transfers: self.summary.transfers,
                entries: totals.counts.total(),
                total_entries: totals.counts.total(),
                is_listed: true,
                current: None,
            }));
        }
        Summary {
            listed: totals.counts,
            total_bytes: totals.byte_count,
            deleted: self.deleted.unwrap_or(*lock_mutex(&self.state.deleted)),
            ..self.summary
        }
    }
}
