//! The open file lists, and the index that each of the planner's entries has in them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use crate::concurrency::lock_mutex;
use crate::fs::get_last_component;
use crate::sync::transport::rsync::file_list::{ListEntry, ReceivedList};

struct OpenList {
    list: Arc<ReceivedList>,
    /// The path of its directory.
    path: Arc<[u8]>,
    /// The number of the planner's first entry in it.
    first_entry_number: u64,
    /// The position in `list.entries` of each of the planner's entries.
    positions: Vec<u32>,
    /// The planner's cost up to its end, once that is known.
    end_cost: Option<u64>,
}

#[derive(Default)]
struct State {
    lists: VecDeque<OpenList>,
    by_path: HashMap<Arc<[u8]>, Arc<ReceivedList>>,
    acknowledged_cost: u64,
    /// The memory of the lists that have arrived and are not closed.
    memory_len: usize,
}

#[derive(Default)]
pub(super) struct ListTable(Mutex<State>);

impl ListTable {
    /// Counts a list that has arrived.
    pub(super) fn add_memory(&self, list: &ReceivedList) {
        lock_mutex(&self.0).memory_len += list.memory_len;
    }

    pub(super) fn memory_len(&self) -> usize {
        lock_mutex(&self.0).memory_len
    }

    pub(super) fn open_list(&self, list: &Arc<ReceivedList>, path: &[u8]) {
        let mut state = lock_mutex(&self.0);
        let last = state.lists.back();
        let first_entry_number = last.map_or(0, |last| {
            last.first_entry_number + last.positions.len() as u64
        });
        let path = Arc::from(path);
        state.by_path.insert(Arc::clone(&path), Arc::clone(list));
        state.lists.push_back(OpenList {
            list: Arc::clone(list),
            path,
            first_entry_number,
            positions: Vec::new(),
            end_cost: None,
        });
    }

    /// Records that the planner's next entries are those at `positions` of the newest list.
    pub(super) fn add_entries(&self, positions: impl Iterator<Item = u32>) {
        if let Some(open) = lock_mutex(&self.0).lists.back_mut() {
            open.positions.extend(positions);
        }
    }

    /// Records that all lists but the newest end at or before the planner's cost `cost`. Closing the
    /// newest would tell the sender that no more are expected.
    pub(super) fn mark_lists_planned(&self, cost: u64) {
        let mut state = lock_mutex(&self.0);
        let earlier_lists = state.lists.iter_mut().rev().skip(1);
        for open in earlier_lists.take_while(|open| open.end_cost.is_none()) {
            open.end_cost = Some(cost);
        }
    }

    /// Drops the lists that end at or before `cost`, and returns their number.
    pub(super) fn close_lists(&self, cost: u64) -> usize {
        let mut state = lock_mutex(&self.0);
        state.acknowledged_cost = cost;
        let is_finished =
            |open: &mut OpenList| open.end_cost.is_some_and(|end_cost| end_cost <= cost);
        let mut closed_count = 0;
        while let Some(open) = state.lists.pop_front_if(is_finished) {
            state.by_path.remove(&open.path);
            state.memory_len -= open.list.memory_len;
            closed_count += 1;
        }
        closed_count
    }

    pub(super) fn acknowledged_cost(&self) -> u64 {
        lock_mutex(&self.0).acknowledged_cost
    }

    /// Calls `access` with the planner's entry `number`, which must not be acknowledged.
    pub(super) fn with_entry<T>(
        &self,
        number: u64,
        access: impl FnOnce(&ReceivedList, &ListEntry) -> T,
    ) -> T {
        let state = lock_mutex(&self.0);
        let open = &state.lists[state
            .lists
            .partition_point(|open| open.first_entry_number <= number)
            - 1];
        let position = open.positions[(number - open.first_entry_number) as usize];
        access(&open.list, &open.list.entries[position as usize])
    }

    /// Returns the index by which an item refers to `path`.
    pub(super) fn find_index(&self, path: &[u8], is_directory: bool) -> Option<u32> {
        let path = if path == b"." { b"" } else { path };
        let state = lock_mutex(&self.0);
        // The list that has a directory's entry may be closed before its own.
        if let Some(list) = state.by_path.get(path)
            && list.directory_number.is_some()
        {
            return Some(list.start_index - 1);
        }
        let parent_path = path[..path.len() - get_last_component(path).len()].trim_suffix(b"/");
        let list = state
            .by_path
            .get(parent_path)
            .or(state.by_path.get(&b""[..]))?;
        Some(list.find_entry(path, is_directory)?.index)
    }
}
