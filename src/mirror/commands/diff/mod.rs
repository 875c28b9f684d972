//! `diff`: the entries that differ between two versions.

mod change;
mod content;

use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

pub use change::{Change, ChangeKind, Comparison};

use self::content::{ContentComparison, compare_content, compare_pieces};
use super::pull::source::{AttemptStatus, Blocks, Fetcher, Selection, VersionSource};
use crate::concurrency::spawn_thread;
use crate::mirror::error::{Error, Result};
use crate::mirror::store::Store;
use crate::mirror::store::block_list::BlockList;
use crate::mirror::store::history::History;
use crate::sync::archive::{EntryPair, FileListWalker, ListElement, list_elements, pair_entries};
use crate::sync::{Differences, Item};

/// The limits of the files whose content is fetched together, and of the changes that wait for them.
const MAX_BATCH_LEN: u64 = 8 << 20;
const MAX_BATCH_COUNT: usize = 1024;

pub(crate) fn diff_versions(
    store: &Store,
    selectors: [&str; 2],
    on_change: &mut dyn FnMut(Change),
) -> Result<Comparison> {
    let history = History::read(store)?;
    let mut sources = [
        VersionSource::open(store, &history, selectors[0])?,
        VersionSource::open(store, &history, selectors[1])?,
    ];
    let mut comparison = Comparison::new(sources.each_ref().map(|source| source.version.clone()));
    let mut reported_count = 0;
    Fetcher::new(store).run_with_retries(|blocks| {
        let start_count = reported_count;
        let mut found_count = 0;
        let mut differ = Differ {
            blocks,
            pending: Vec::new(),
            pending_len: 0,
            // Every attempt finds the changes in the same order.
            on_change: &mut |change| {
                found_count += 1;
                if found_count > reported_count {
                    reported_count = found_count;
                    comparison.count_change(change.kind);
                    on_change(change);
                }
            },
        };
        let result = differ.compare_trees(&mut sources);
        let status = match result {
            Ok(()) => AttemptStatus::Final,
            Err(_) => AttemptStatus::from_failure(reported_count > start_count),
        };
        (result, status)
    })??;
    Ok(comparison)
}

/// An entry that differs, or whose content must be read to find out.
struct PendingEntry {
    items: [Option<Item>; 2],
    differences: Differences,
    /// The parts of the two files that may differ.
    unmatched_content: Option<[BlockList; 2]>,
}

struct Differ<'a> {
    blocks: &'a Blocks<'a>,
    pending: Vec<PendingEntry>,
    /// The total length of the unmatched content in `pending`, in one version.
    pending_len: u64,
    on_change: &'a mut dyn FnMut(Change),
}

impl Differ<'_> {
    /// Each manifest is decoded on its own thread, so that only a few chunks are in memory.
    fn compare_trees(&mut self, sources: &mut [VersionSource; 2]) -> Result<()> {
        let blocks = self.blocks;
        std::thread::scope(|scope| {
            let [old_list, new_list] = sources.each_mut().map(|source| {
                let (sender, receiver) = sync_channel(1);
                spawn_thread(scope, move || send_elements(source, blocks, &sender))
                    .map_err(|error| Error::from_io("cannot start a thread", error))?;
                Ok::<_, Error>(receiver.into_iter().flatten())
            });
            pair_entries([old_list?, new_list?], |pair| self.add_pair(pair))
        })?;
        self.report_pending()
    }

    fn add_pair(&mut self, pair: EntryPair<BlockList>) -> Result<()> {
        let mut differences = Differences::NEW;
        let mut unmatched_content = None;
        if let [Some(old), Some(new)] = &pair
            && old.kind() == new.kind()
        {
            differences = old.compare_metadata(new);
            if let [Some(old_file), Some(new_file)] = [&old.file, &new.file]
                && !differences.has(Differences::SIZE)
            {
                match compare_pieces(self.blocks, [old_file, new_file]) {
                    ContentComparison::Equal => {}
                    ContentComparison::Different => {
                        differences = differences | Differences::CONTENT
                    }
                    ContentComparison::Unknown { unmatched, len } => {
                        unmatched_content = Some(unmatched);
                        self.pending_len = self.pending_len.saturating_add(len);
                    }
                }
            }
        }
        if !differences.is_empty() || unmatched_content.is_some() {
            self.pending.push(PendingEntry {
                items: pair.map(|entry| entry.map(|entry| entry.to_item())),
                differences,
                unmatched_content,
            });
        }
        if self.pending.len() >= MAX_BATCH_COUNT || self.pending_len >= MAX_BATCH_LEN {
            self.report_pending()?;
        }
        Ok(())
    }

    fn report_pending(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.pending_len = 0;
        let files = Vec::from_iter(pending.iter().flat_map(|entry| &entry.unmatched_content));
        let mut results = compare_content(self.blocks, &files).into_iter();
        for mut entry in pending {
            if entry.unmatched_content.is_some() {
                match results.next() {
                    Some(true) => {}
                    Some(false) => entry.differences = entry.differences | Differences::CONTENT,
                    None => return Err(create_unavailable_error(&entry)),
                }
            }
            if !entry.differences.is_empty() {
                (self.on_change)(Change::new(entry.items, entry.differences));
            }
        }
        Ok(())
    }
}

/// Sends the file list of `source` in batches. An error is the last element.
fn send_elements(
    source: &VersionSource,
    blocks: &Blocks,
    sender: &SyncSender<Vec<Result<ListElement<BlockList>>>>,
) {
    let mut walker = FileListWalker::new();
    let selection = Selection::from_subtree(Path::new(""));
    let result = source.for_each_chunk(blocks, selection, |chunk, files| {
        let elements = list_elements(&mut walker, chunk, files)?;
        let batch = elements.into_iter().map(Ok).collect();
        (sender.send(batch)).map_err(|_| Error::other("the comparison has stopped"))
    });
    if let Err(error) = result {
        // The receiver is gone if it has failed first.
        let _ = sender.send(vec![Err(error)]);
    }
}

fn create_unavailable_error(entry: &PendingEntry) -> Error {
    let path = entry.items[0].as_ref().map_or(&[][..], |item| &item.path);
    Error::other(format!(
        "{}: cannot compare the file, because stored data is missing, corrupt or unreachable",
        String::from_utf8_lossy(path)
    ))
}
