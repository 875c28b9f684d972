//! Time-based and hopping windows.

use super::cells::CellColumn;
use super::pane_queue::PaneQueue;
use super::states::StateArray;
use crate::window::common::get_window_start;
use crate::window::engine::key_index::{KeyedRows, retain_elements};

/// One measure's panes for each key.
pub trait PaneQueueArray: Send {
    /// Adds each row to its key's window of `duration`. If there are `cells`, stores that window's
    /// result after adding all rows of the same time.
    fn roll_rows(&mut self, keyed: KeyedRows, duration: u64, cells: Option<CellColumn>);

    /// Adds each row to its key's pane at `pane_time`.
    fn add_rows(&mut self, keyed: KeyedRows, pane_time: i64);

    /// Stores the result of each of `key_indices`.
    fn evaluate_keys(&mut self, key_indices: &[usize], cells: CellColumn);

    /// Stores the result of each of `key_indices`, evicts its panes before `next_start`, and sets
    /// its element of `has_panes`.
    fn close_window(
        &mut self,
        key_indices: &[usize],
        next_start: i64,
        has_panes: &mut [bool],
        cells: CellColumn,
    );

    /// For each key, whether it has a pane at or after `start`.
    fn find_active_keys(&self, start: i64) -> Vec<bool>;

    /// Removes the keys whose element of `is_retained` is false.
    fn retain_keys(&mut self, is_retained: &[bool]);
}

pub fn create_pane_queue_array(
    empty_queue: impl PaneQueue,
    column: Option<usize>,
) -> Box<dyn PaneQueueArray> {
    Box::new(StateArray::new(empty_queue, column))
}

impl<Q: PaneQueue> PaneQueueArray for StateArray<Q> {
    fn roll_rows(&mut self, keyed: KeyedRows, duration: u64, mut cells: Option<CellColumn>) {
        let column = self.column;
        let mut evaluated_count = 0;
        self.extend_to(keyed.key_count);
        self.visit_keys(
            keyed.key_indices,
            #[inline(always)]
            |queues, heap, index| {
                let row = keyed.rows[index];
                let time = row.time();
                let queue = &mut queues[keyed.key_indices[index]];
                if !queue.has_pane_since(time) {
                    queue.evict_before(heap, get_window_start(duration, time));
                }
                queue.add_rows(heap, time, &[row], column);
                let next_row = keyed.rows.get(index + 1);
                if let Some(cells) = &mut cells
                    && next_row.is_none_or(|next_row| next_row.time() != time)
                {
                    for &key_index in &keyed.key_indices[evaluated_count..index + 1] {
                        cells.set_cell(evaluated_count, queues[key_index].compute_cell(heap));
                        evaluated_count += 1;
                    }
                }
            },
        );
    }

    fn add_rows(&mut self, keyed: KeyedRows, pane_time: i64) {
        let column = self.column;
        self.extend_to(keyed.key_count);
        if let [queue] = &mut self.states[..]
            && !keyed.rows.is_empty()
        {
            return queue.add_rows(&mut self.heap, pane_time, keyed.rows, column);
        }
        self.visit_keys(keyed.key_indices, |queues, heap, index| {
            let queue = &mut queues[keyed.key_indices[index]];
            queue.add_rows(heap, pane_time, &[keyed.rows[index]], column);
        });
    }

    fn evaluate_keys(&mut self, key_indices: &[usize], mut cells: CellColumn) {
        self.visit_keys(key_indices, |queues, heap, index| {
            cells.set_cell(index, queues[key_indices[index]].compute_cell(heap));
        });
    }

    fn close_window(
        &mut self,
        key_indices: &[usize],
        next_start: i64,
        has_panes: &mut [bool],
        mut cells: CellColumn,
    ) {
        let empty_queue = self.initial_state.clone();
        self.visit_keys(key_indices, |queues, heap, index| {
            let key_index = key_indices[index];
            let queue = &mut queues[key_index];
            cells.set_cell(index, queue.compute_cell(heap));
            has_panes[key_index] = queue.has_pane_since(next_start);
            if has_panes[key_index] {
                queue.evict_before(heap, next_start);
            } else {
                // Unlike eviction, this frees the memory of the panes.
                queue.release_heap(heap);
                *queue = empty_queue.clone();
            }
        });
    }

    fn find_active_keys(&self, start: i64) -> Vec<bool> {
        let queues = self.states.iter();
        queues.map(|queue| queue.has_pane_since(start)).collect()
    }

    fn retain_keys(&mut self, is_retained: &[bool]) {
        for (queue, &is_retained) in self.states.iter().zip(is_retained) {
            if !is_retained {
                queue.release_heap(&mut self.heap);
            }
        }
        retain_elements(&mut self.states, is_retained);
    }
}
