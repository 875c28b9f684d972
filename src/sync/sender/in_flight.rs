//! Flow control for the file list, and the entries that the receiver may still request.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::source_file::{ListedFile, ReadVersions, SourceFile};
use crate::concurrency::lock_mutex;
use crate::fs::NameList;
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::options::Append;
use crate::window::control::SendWindow;

/// How often a thread that waits for the window checks for cancellation.
const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The entries that have been listed and not yet acknowledged.
pub(super) struct InFlightEntries<'a> {
    context: &'a SessionContext<'a>,
    state: Mutex<State>,
    window_size: u64,
    window_opened: Condvar,
    /// Present with `--remove-source-files`.
    read_versions: Option<Arc<ReadVersions>>,
}

struct State {
    window: SendWindow,
    chunks: VecDeque<NumberedChunk>,
    /// The number of leading `chunks` that are acknowledged, but needed until the session ends.
    retained_chunk_count: usize,
    next_file_number: u64,
    total_cost: u64,
    is_list_complete: bool,
}

/// The entries of one file list chunk. `names` packs their names into one allocation.
#[derive(Default)]
pub(super) struct EntryChunk {
    names: NameList,
    files: Vec<ListedFile>,
}

struct NumberedChunk {
    first_file_number: u64,
    /// The memory cost of the file list up to the end of this chunk.
    end_cost: u64,
    entries: EntryChunk,
}

impl EntryChunk {
    pub(super) fn push(&mut self, name: &[u8], file: ListedFile) {
        self.names.push(name);
        self.files.push(file);
    }
}

impl<'a> InFlightEntries<'a> {
    pub(super) fn new(context: &'a SessionContext<'a>, window_size: u64) -> Self {
        // The connection has its own congestion control, so the window starts at its maximum.
        let window =
            SendWindow::new(window_size, window_size).expect("the window size is not zero");
        Self {
            context,
            state: Mutex::new(State {
                window,
                chunks: VecDeque::new(),
                retained_chunk_count: 0,
                next_file_number: 0,
                total_cost: 0,
                is_list_complete: false,
            }),
            window_size,
            window_opened: Condvar::new(),
            read_versions: context.options.remove_source_files.then(Arc::default),
        }
    }

    /// Waits until `cost` fits in the window, and then numbers and stores `entries`.
    pub(super) fn push_chunk(&self, mut entries: EntryChunk, cost: u64) -> Result<(), Error> {
        entries.files.shrink_to_fit();
        let mut state = lock_mutex(&self.state);
        let mut remaining_cost = cost;
        loop {
            self.context.check_cancelled()?;
            remaining_cost -= state.window.send(remaining_cost);
            if remaining_cost == 0 {
                break;
            }
            (state, _) = self
                .window_opened
                .wait_timeout(state, CANCELLATION_POLL_INTERVAL)
                .unwrap_or_else(PoisonError::into_inner);
        }
        let first_file_number = state.next_file_number;
        state.next_file_number += entries.files.len() as u64;
        state.total_cost += cost;
        let end_cost = state.total_cost;
        state.chunks.push_back(NumberedChunk {
            first_file_number,
            end_cost,
            entries,
        });
        Ok(())
    }

    pub(super) fn mark_list_complete(&self) {
        lock_mutex(&self.state).is_list_complete = true;
    }

    /// Opens the window, and drops the chunks that end at or before `total_cost`.
    pub(super) fn acknowledge(&self, total_cost: u64) -> Result<(), Error> {
        let mut state = lock_mutex(&self.state);
        if state
            .window
            .acknowledge(total_cost, self.window_size)
            .is_err()
        {
            return Err(Error::protocol(format_args!(
                "more is acknowledged than was listed: cost {total_cost} of {}",
                state.total_cost
            )));
        }
        let mut index = state.retained_chunk_count;
        while let Some(chunk) = state
            .chunks
            .get(index)
            .filter(|chunk| chunk.end_cost <= total_cost)
        {
            if self.is_needed_at_end(&chunk.entries) {
                index += 1;
                continue;
            }
            if let Some(versions) = &self.read_versions {
                let first = chunk.first_file_number;
                versions.remove_range(first..first + chunk.entries.files.len() as u64);
            }
            state.chunks.remove(index);
        }
        state.retained_chunk_count = index;
        self.window_opened.notify_one();
        Ok(())
    }

    /// With `--delay-updates`, the receiver removes sources, and copies the hard links that it
    /// cannot create, only at the end of the session.
    fn is_needed_at_end(&self, entries: &EntryChunk) -> bool {
        let options = self.context.options;
        options.delay_updates
            && (options.remove_source_files || entries.files.iter().any(|file| file.is_hard_link))
    }

    pub(super) fn is_fully_acknowledged(&self) -> bool {
        let state = lock_mutex(&self.state);
        state.is_list_complete && state.window.in_flight() == 0
    }

    pub(super) fn find_sources(
        &self,
        file_numbers: impl Iterator<Item = u64>,
    ) -> Result<Vec<SourceFile>, Error> {
        let state = lock_mutex(&self.state);
        file_numbers
            .map(|number| {
                self.find_source(&state.chunks, number).ok_or_else(|| {
                    Error::protocol(format_args!(
                        "requested file {number} is not listed, or is already acknowledged"
                    ))
                })
            })
            .collect()
    }

    fn find_source(&self, chunks: &VecDeque<NumberedChunk>, number: u64) -> Option<SourceFile> {
        let chunk_index = chunks
            .partition_point(|chunk| chunk.first_file_number <= number)
            .checked_sub(1)?;
        let chunk = &chunks[chunk_index];
        let index = usize::try_from(number - chunk.first_file_number).ok()?;
        let listed = chunk.entries.files.get(index)?.clone();
        Some(SourceFile {
            listed,
            name: chunk.entries.names.get(index).into(),
            number,
            keeps_access_time: self.context.options.open_without_access_time,
            is_append_only: self.context.options.append == Some(Append::Trust),
            read_versions: self.read_versions.clone(),
        })
    }
}
