//! The file lists that the receiver may still refer to, and the limit on their size.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::sent_entry::SentEntry;
use crate::concurrency::lock_mutex;
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::Counts;
use crate::sync::receiver::TICK_INTERVAL;

/// The walk pauses at this many entries beyond the lists of [`MIN_OPEN_LIST_COUNT`].
const MAX_LOOKAHEAD: usize = 32 << 10;
/// A receiver closes a list only once it has the next one.
const MIN_OPEN_LIST_COUNT: usize = 2;

#[derive(Default)]
pub(super) struct SentList {
    pub(super) start_index: u32,
    /// With incremental recursion, the list's directory, which has the index before the first.
    pub(super) directory: Option<SentEntry>,
    pub(super) entries: Vec<SentEntry>,
    /// The cost of the sender's chunks that have no entry of this list or a later one.
    pub(super) preceding_cost: u64,
}

/// The totals of the entries that have been listed.
#[derive(Clone, Copy, Default)]
pub(super) struct ListTotals {
    pub(super) counts: Counts,
    pub(super) byte_count: u64,
    pub(super) is_complete: bool,
}

#[derive(Default)]
struct State {
    lists: VecDeque<SentList>,
    /// The number of entries in `lists`, plus one for each list.
    entry_count: usize,
    /// The number of lists before `lists`.
    closed_count: u64,
    totals: ListTotals,
}

pub(super) struct OpenLists<'a> {
    context: &'a SessionContext<'a>,
    state: Mutex<State>,
    changed: Condvar,
}

impl<'a> OpenLists<'a> {
    pub(super) fn new(context: &'a SessionContext<'a>) -> Self {
        Self {
            context,
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    fn wait_until(
        &self,
        condition: impl Fn(&State) -> bool,
    ) -> Result<MutexGuard<'_, State>, Error> {
        let mut state = lock_mutex(&self.state);
        while !condition(&state) {
            self.context.check_cancelled()?;
            (state, _) = (self.changed.wait_timeout(state, TICK_INTERVAL))
                .unwrap_or_else(PoisonError::into_inner);
        }
        Ok(state)
    }

    /// Adds a list that is about to be sent. `totals` includes it.
    pub(super) fn add_list(&self, list: SentList, totals: ListTotals) {
        let mut state = lock_mutex(&self.state);
        state.entry_count += list.entries.len() + 1;
        state.lists.push_back(list);
        state.totals = totals;
    }

    /// Records that the last list is about to be sent.
    pub(super) fn mark_complete(&self) {
        lock_mutex(&self.state).totals.is_complete = true;
        self.changed.notify_all();
    }

    /// Wakes a thread that waits for the first entry.
    pub(super) fn notify_sent(&self) {
        self.changed.notify_all();
    }

    pub(super) fn totals(&self) -> ListTotals {
        lock_mutex(&self.state).totals
    }

    /// Waits for the first list, and returns true if the sources have no entry at all.
    pub(super) fn wait_for_first_list(&self) -> Result<bool, Error> {
        let state =
            self.wait_until(|state| state.totals.is_complete || state.totals.counts.total() > 0)?;
        Ok(state.totals.counts.total() == 0)
    }

    /// Waits until the receiver has caught up enough for more lists.
    pub(super) fn wait_for_room(&self) -> Result<(), Error> {
        let has_room = |state: &State| {
            let oldest_lists = state.lists.iter().take(MIN_OPEN_LIST_COUNT);
            let oldest_count: usize = oldest_lists.map(|list| list.entries.len() + 1).sum();
            state.entry_count - oldest_count < MAX_LOOKAHEAD
        };
        self.wait_until(has_room).map(drop)
    }

    /// Closes the oldest list. Returns the cost of the chunks that are no longer needed, or `None`
    /// if no list remains open.
    pub(super) fn close_oldest_list(&self) -> Option<u64> {
        let mut state = lock_mutex(&self.state);
        let list = state.lists.pop_front()?;
        state.entry_count -= list.entries.len() + 1;
        state.closed_count += 1;
        self.changed.notify_all();
        Some(state.lists.front()?.preceding_cost)
    }

    /// Calls `access` with the entry `index`. Fails if no open list has it.
    pub(super) fn with_entry<T>(
        &self,
        index: u32,
        access: impl FnOnce(&mut SentEntry) -> T,
    ) -> Result<T, Error> {
        let mut state = lock_mutex(&self.state);
        let position = state
            .lists
            .partition_point(|list| list.start_index <= index.saturating_add(1));
        let list = position
            .checked_sub(1)
            .map(|position| &mut state.lists[position]);
        let entry = list.and_then(|list| match index.checked_sub(list.start_index) {
            Some(offset) => list.entries.get_mut(offset as usize),
            None => list.directory.as_mut(),
        });
        entry.map(access).ok_or_else(|| {
            Error::protocol(format_args!("index {index} is not in an open file list"))
        })
    }

    /// Returns the number of entries up to and including the entry `index`.
    pub(super) fn count_entries_through(&self, index: u32) -> u64 {
        let state = lock_mutex(&self.state);
        let open_count = state
            .lists
            .partition_point(|list| list.start_index <= index.saturating_add(1));
        let is_incremental = state.lists.front().is_some_and(|list| list.start_index > 0);
        // Each list leaves one index for its directory.
        let skipped_count = u64::from(is_incremental) * (state.closed_count + open_count as u64);
        (u64::from(index) + 1).saturating_sub(skipped_count)
    }
}
