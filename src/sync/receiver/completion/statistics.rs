//! The counters behind a run's summary and progress.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::fs::Kind;
use crate::sync::event::{Action, Differences, Progress, Summary};
use crate::sync::options::{Options, Report};
use crate::sync::receiver::transfer::{FileProgress, Transfer};

pub(crate) struct Statistics<'a> {
    options: &'a Options,
    summary: Summary,
    /// The total length of the transfers that have begun.
    planned_bytes: u64,
    /// The total length of the transfers that have ended.
    ended_bytes: u64,
    active_transfer_count: u64,
    /// The file list index that follows the listed entries.
    pub(crate) next_entry_index: u64,
    pub(crate) is_file_list_complete: bool,
    /// The entry number of the last transfer that was reported.
    last_entry_number: u64,
    /// The active transfers of large files, by step index.
    large_files: BTreeMap<u64, Arc<FileProgress>>,
}

impl<'a> Statistics<'a> {
    pub(super) fn new(options: &'a Options) -> Self {
        Self {
            options,
            summary: Summary::default(),
            planned_bytes: 0,
            ended_bytes: 0,
            active_transfer_count: 0,
            next_entry_index: 0,
            is_file_list_complete: false,
            last_entry_number: 0,
            large_files: BTreeMap::new(),
        }
    }

    pub(crate) fn summary(&self) -> &Summary {
        &self.summary
    }

    pub(crate) fn count_listed_entry(&mut self, kind: Kind, len: u64) {
        self.summary.listed.increment(kind);
        self.summary.total_bytes = self.summary.total_bytes.saturating_add(len);
    }

    pub(super) fn count_change(&mut self, differences: Differences, kind: Kind) {
        if differences.has(Differences::NEW) {
            self.summary.created.increment(kind);
        }
    }

    /// Returns true if the options ask for an entry's item, given whether the entry was modified.
    pub(super) fn is_reported(&self, is_modification: bool) -> bool {
        let required_level = if is_modification {
            Report::Changes
        } else {
            Report::Everything
        };
        self.options.report >= required_level
    }

    /// Counts `transfer` as active, and attaches a progress counter if it is large.
    pub(crate) fn begin_transfer(&mut self, transfer: &mut Transfer) {
        self.active_transfer_count += 1;
        let later_entry_count = self.next_entry_index - transfer.target.index - 1;
        transfer.entry_number = self.summary.listed.total() - later_entry_count;
        self.planned_bytes = self
            .planned_bytes
            .saturating_add(transfer.target.metadata.len);
        if self.options.progress && transfer.is_large() {
            let progress = Arc::new(FileProgress {
                item: transfer.target.to_item(transfer.change),
                written_len: 0.into(),
            });
            transfer.progress = Some(Arc::clone(&progress));
            self.large_files.insert(transfer.step_index, progress);
        }
    }

    pub(super) fn end_transfer(&mut self, transfer: &Transfer) {
        self.active_transfer_count -= 1;
        self.ended_bytes = self
            .ended_bytes
            .saturating_add(transfer.target.metadata.len);
        self.large_files.remove(&transfer.step_index);
    }

    pub(super) fn count_completed_transfer(&mut self, transfer: &Transfer) {
        if transfer.final_change().action != Action::Transferred {
            return;
        }
        self.last_entry_number = self.last_entry_number.max(transfer.entry_number);
        let summary = &mut self.summary;
        summary.transfers += 1;
        summary.transferred_bytes = summary
            .transferred_bytes
            .saturating_add(transfer.target.metadata.len);
        summary.literal_bytes += transfer.literal_len;
    }

    /// A large file is shown as the current one only if its step is `front_index`, the next to be
    /// reported.
    pub(super) fn to_progress(&self, front_index: u64) -> Progress {
        let written_len = |file: &Arc<FileProgress>| file.written_len.load(Relaxed);
        let bytes = self
            .large_files
            .values()
            .map(written_len)
            .fold(self.ended_bytes, u64::saturating_add);
        let current = self
            .large_files
            .get(&front_index)
            .filter(|file| written_len(file) > 0);
        let total_entries = self.summary.listed.total();
        Progress {
            bytes,
            total_bytes: self.planned_bytes.max(bytes),
            transfers: self.summary.transfers,
            entries: if self.active_transfer_count > 0 {
                self.last_entry_number
            } else {
                total_entries
            },
            total_entries,
            is_listed: self.is_file_list_complete,
            current: current.map(|file| Box::new((file.item.clone(), written_len(file)))),
        }
    }
}
