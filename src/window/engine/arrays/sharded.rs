//! Divides the keys of one measure among several arrays, which are updated in parallel.
//!
//! This pays only where an update costs much more than passing a row to another core, as for
//! sketches and large windows. So all keys start in one shard, which is split once its updates
//! prove slow. Each key is in one shard, so results do not depend on whether or when that happens.

use std::time::{Duration, Instant};

use super::cells::CellColumn;
use super::count_windows::{CountWindowArray, RowWindow};
use super::pane_queue::PaneQueue;
use super::pane_queues::PaneQueueArray;
use super::states::{MovableState, StateArray};
use crate::concurrency::{for_each_in_parallel, get_thread_count};
use crate::window::engine::batch::Row;
use crate::window::engine::key_index::{KeyedRows, retain_elements};
use crate::window::engine::sink::Cell;

/// With more shards, each one's part of a group would take less time than waking its thread.
const MAX_SHARD_COUNT: usize = 8;
/// A shorter group is processed on the calling thread, and is not timed.
const MIN_PARALLEL_LEN: usize = 128;
const MIN_SLOW_ITEM_TIME: Duration = Duration::from_nanos(400);
/// The keys are split after this many slow groups in a row. A single one may be a page fault.
const MIN_SLOW_GROUP_COUNT: u32 = 16;

/// An array of states whose keys may be in several shards.
pub struct ShardedArray<S: MovableState> {
    shards: Vec<Shard<S>>,
    /// By key index. It is empty until the split, as the only shard uses the same indices.
    locations: Vec<Location>,
    slow_group_count: u32,
}

/// A key's index in its shard, times [`MAX_SHARD_COUNT`], plus the index of that shard.
#[derive(Clone, Copy)]
struct Location(usize);

impl Location {
    fn shard_index(self) -> usize {
        self.0 % MAX_SHARD_COUNT
    }

    fn key_index(self) -> usize {
        self.0 / MAX_SHARD_COUNT
    }
}

/// Shards do not share cache lines, because different threads write to them.
#[repr(align(128))]
struct Shard<S: MovableState> {
    array: StateArray<S>,
    /// The number of `locations` in this shard.
    key_count: usize,
    /// For each of the shard's items in the current group, its position in the group.
    positions: Vec<usize>,
    /// For each of `positions`, the index of its key in `array`.
    key_indices: Vec<usize>,
    /// For each of `positions`, its result.
    cells: Vec<Cell>,
    /// The output of [`PaneQueueArray::close_window`].
    has_panes: Vec<bool>,
}

impl<S: MovableState> Shard<S> {
    fn new(initial_state: S, column: Option<usize>) -> Self {
        Self {
            array: StateArray::new(initial_state, column),
            key_count: 0,
            positions: Vec::new(),
            key_indices: Vec::new(),
            cells: Vec::new(),
            has_panes: Vec::new(),
        }
    }
}

fn append_key(shards: &mut [Shard<impl MovableState>], shard_index: usize) -> Location {
    let key_index = shards[shard_index].key_count;
    shards[shard_index].key_count += 1;
    Location(key_index * MAX_SHARD_COUNT + shard_index)
}

impl<S: MovableState> ShardedArray<S> {
    pub fn new(initial_state: S, column: Option<usize>) -> Self {
        Self {
            shards: vec![Shard::new(initial_state, column)],
            locations: Vec::new(),
            slow_group_count: 0,
        }
    }

    fn is_split(&self) -> bool {
        self.shards.len() > 1
    }

    /// Calls `update_array` with the only array, and splits that if it is consistently slow.
    fn update_only_array(
        &mut self,
        item_count: usize,
        update_array: impl FnOnce(&mut StateArray<S>),
    ) {
        let array = &mut self.shards[0].array;
        if item_count.min(array.states.len()) < MIN_PARALLEL_LEN {
            return update_array(array);
        }
        let start = Instant::now();
        update_array(array);
        let is_slow = start.elapsed() >= MIN_SLOW_ITEM_TIME * item_count as u32;
        self.slow_group_count = u32::from(is_slow) * self.slow_group_count.saturating_add(1);
        if self.slow_group_count == MIN_SLOW_GROUP_COUNT
            && let thread_count @ 2.. = get_thread_count()
        {
            self.split_keys(thread_count.min(MAX_SHARD_COUNT));
        }
    }

    /// Replaces the only shard with `shard_count` new ones.
    fn split_keys(&mut self, shard_count: usize) {
        let mut array = self.shards.remove(0).array;
        let key_count = array.states.len();
        log::debug!("dividing {key_count} keys among {shard_count} threads");
        let create_shard = |_| Shard::new(array.initial_state.clone(), array.column);
        self.shards = (0..shard_count).map(create_shard).collect();
        self.extend_to(key_count);
        for (mut state, location) in array.states.into_iter().zip(&self.locations) {
            let target = &mut self.shards[location.shard_index()].array;
            state.move_heap(&mut array.heap, &mut target.heap);
            target.states.push(state);
        }
    }

    /// Assigns the new keys up to `key_count` to the shards with the fewest keys.
    fn extend_to(&mut self, key_count: usize) {
        while self.locations.len() < key_count {
            let shard_index = (0..self.shards.len())
                .min_by_key(|&index| self.shards[index].key_count)
                .expect("there is at least one shard");
            let location = append_key(&mut self.shards, shard_index);
            self.locations.push(location);
        }
    }

    /// Divides the group `key_indices` among the shards, and calls `update_shard` with each. Then
    /// copies the shards' results to `cells`.
    fn update_shards(
        &mut self,
        key_indices: &[usize],
        cells: Option<CellColumn>,
        update_shard: impl Fn(&mut Shard<S>) + Sync,
    ) {
        for shard in &mut self.shards {
            shard.positions.clear();
            shard.key_indices.clear();
        }
        // On their own, these cache misses overlap.
        let locations = Vec::from_iter(key_indices.iter().map(|&index| self.locations[index]));
        for (position, location) in locations.into_iter().enumerate() {
            let shard = &mut self.shards[location.shard_index()];
            shard.positions.push(position);
            shard.key_indices.push(location.key_index());
        }
        for shard in &mut self.shards {
            shard.cells.resize(shard.positions.len(), Cell::Missing);
        }
        if key_indices.len() >= MIN_PARALLEL_LEN {
            for_each_in_parallel(&mut self.shards, update_shard);
        } else {
            self.shards.iter_mut().for_each(update_shard);
        }
        let Some(mut cells) = cells else { return };
        for shard in &self.shards {
            for (&position, &cell) in shard.positions.iter().zip(&shard.cells) {
                cells.set_cell(position, cell);
            }
        }
    }

    /// Calls `update_array` with each shard's array, its part of `keyed`, and its part of `cells`.
    fn update_with_rows(
        &mut self,
        keyed: KeyedRows,
        cells: Option<CellColumn>,
        update_array: impl Fn(&mut StateArray<S>, KeyedRows, Option<CellColumn>) + Sync,
    ) {
        if !self.is_split() {
            return self
                .update_only_array(keyed.rows.len(), |array| update_array(array, keyed, cells));
        }
        self.extend_to(keyed.key_count);
        let has_cells = cells.is_some();
        self.update_shards(keyed.key_indices, cells, |shard| {
            let positions = shard.positions.iter();
            let rows: Vec<Row> = positions.map(|&position| keyed.rows[position]).collect();
            let keyed = KeyedRows {
                rows: &rows,
                key_indices: &shard.key_indices,
                key_count: shard.key_count,
            };
            let cells = has_cells.then(|| CellColumn::from_slice(&mut shard.cells));
            update_array(&mut shard.array, keyed, cells);
        });
    }
}

impl<W: RowWindow + MovableState> CountWindowArray for ShardedArray<W> {
    fn roll_rows(&mut self, keyed: KeyedRows, cells: CellColumn) {
        self.update_with_rows(keyed, Some(cells), |array, keyed, cells| {
            array.roll_rows(keyed, cells.expect("cells were requested"));
        });
    }
}

impl<Q: PaneQueue + MovableState> PaneQueueArray for ShardedArray<Q> {
    fn roll_rows(&mut self, keyed: KeyedRows, duration: u64, cells: Option<CellColumn>) {
        self.update_with_rows(keyed, cells, |array, keyed, cells| {
            array.roll_rows(keyed, duration, cells);
        });
    }

    fn add_rows(&mut self, keyed: KeyedRows, pane_time: i64) {
        self.update_with_rows(keyed, None, |array, keyed, _| {
            array.add_rows(keyed, pane_time);
        });
    }

    fn evaluate_keys(&mut self, key_indices: &[usize], cells: CellColumn) {
        if !self.is_split() {
            return self.shards[0].array.evaluate_keys(key_indices, cells);
        }
        self.update_shards(key_indices, Some(cells), |shard| {
            let cells = CellColumn::from_slice(&mut shard.cells);
            shard.array.evaluate_keys(&shard.key_indices, cells);
        });
    }

    fn close_window(
        &mut self,
        key_indices: &[usize],
        next_start: i64,
        has_panes: &mut [bool],
        cells: CellColumn,
    ) {
        if !self.is_split() {
            return self.update_only_array(key_indices.len(), |array| {
                array.close_window(key_indices, next_start, has_panes, cells);
            });
        }
        self.update_shards(key_indices, Some(cells), |shard| {
            shard.has_panes.resize(shard.key_count, false);
            let cells = CellColumn::from_slice(&mut shard.cells);
            (shard.array).close_window(&shard.key_indices, next_start, &mut shard.has_panes, cells);
        });
        for shard in &self.shards {
            for (&position, &key_index) in shard.positions.iter().zip(&shard.key_indices) {
                has_panes[key_indices[position]] = shard.has_panes[key_index];
            }
        }
    }

    fn find_active_keys(&self, start: i64) -> Vec<bool> {
        let find_in_shard = |shard: &Shard<Q>| shard.array.find_active_keys(start);
        if !self.is_split() {
            return find_in_shard(&self.shards[0]);
        }
        let flags_by_shard = Vec::from_iter(self.shards.iter().map(find_in_shard));
        (self.locations.iter())
            .map(|location| flags_by_shard[location.shard_index()][location.key_index()])
            .collect()
    }

    fn retain_keys(&mut self, is_retained: &[bool]) {
        if !self.is_split() {
            return self.shards[0].array.retain_keys(is_retained);
        }
        // The keys of a shard are in the order of their own indices.
        let mut flags_by_shard = vec![Vec::new(); self.shards.len()];
        for (location, &is_retained) in self.locations.iter().zip(is_retained) {
            flags_by_shard[location.shard_index()].push(is_retained);
        }
        for (shard, flags) in self.shards.iter_mut().zip(flags_by_shard) {
            shard.array.retain_keys(&flags);
            shard.key_count = 0;
            shard.has_panes = Vec::new();
        }
        retain_elements(&mut self.locations, is_retained);
        for location in &mut self.locations {
            *location = append_key(&mut self.shards, location.shard_index());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::{QuantileForm, RowCountList, TimedList};
    use super::*;
    use crate::window::engine::batch::{Batch, BatchBuilder};
    use crate::window::stream::Quantile;

    const STEP_COUNT: i64 = 60;

    /// Rows at `time`, and their key indices. Each has a key below `key_count`, and the last has
    /// the highest.
    fn generate_rows(
        rng: &mut fastrand::Rng,
        time: i64,
        key_count: usize,
    ) -> (Arc<Batch>, Vec<usize>) {
        let row_count = [1, 5, 300][rng.usize(..3)];
        let mut builder = BatchBuilder::new(1, 0);
        builder.set_times(vec![time; row_count]);
        builder.set_numbers((0..row_count).map(|_| rng.f64()).collect());
        builder.commit_rows(row_count);
        let mut key_indices = Vec::from_iter((1..row_count).map(|_| rng.usize(..key_count)));
        key_indices.push(key_count - 1);
        (Arc::new(builder.finish(Vec::new())), key_indices)
    }

    /// Appends the `count` results of `fill_column` to `results`.
    fn record_results(results: &mut Vec<f64>, count: usize, fill_column: impl FnOnce(CellColumn)) {
        let mut cells = vec![Cell::Missing; count];
        fill_column(CellColumn::from_slice(&mut cells));
        results.extend(cells.into_iter().map(|cell| match cell {
            Cell::Number(number) => number,
            _ => panic!("a key with rows has no result"),
        }));
    }

    /// Asserts that the results of `run_step` do not depend on when the keys are split.
    fn assert_split_has_no_effect<S: MovableState>(
        initial_state: S,
        run_step: impl Fn(&mut ShardedArray<S>, KeyedRows, &mut Vec<f64>) -> usize,
    ) {
        let run_steps = |split_time: i64, shard_count| {
            let mut rng = fastrand::Rng::with_seed(8);
            let mut array = ShardedArray::new(initial_state.clone(), Some(0));
            let mut results = Vec::new();
            let mut key_count = 0;
            for time in 0..STEP_COUNT {
                if time == split_time {
                    array.split_keys(shard_count);
                }
                key_count += 1;
                let (batch, key_indices) = generate_rows(&mut rng, time, key_count);
                let keyed = KeyedRows {
                    rows: &Vec::from_iter(batch.rows()),
                    key_indices: &key_indices,
                    key_count,
                };
                key_count = run_step(&mut array, keyed, &mut results);
            }
            results
        };
        let expected = run_steps(STEP_COUNT, 1);
        for (split_time, shard_count) in [(0, 2), (1, MAX_SHARD_COUNT), (10, 3), (45, 2)] {
            assert_eq!(run_steps(split_time, shard_count), expected, "{split_time}");
        }
    }

    fn create_form() -> QuantileForm {
        QuantileForm::from_summary(&Quantile::new(0.3).unwrap())
    }

    #[test]
    fn split_does_not_change_count_windows() {
        assert_split_has_no_effect(
            RowCountList::with_len(create_form(), 20),
            |array, keyed, results| {
                record_results(results, keyed.rows.len(), |cells| {
                    array.roll_rows(keyed, cells)
                });
                keyed.key_count
            },
        );
    }

    #[test]
    fn split_does_not_change_time_windows() {
        assert_split_has_no_effect(
            TimedList::from_form(create_form()),
            |array, keyed, results| {
                let row_count = keyed.rows.len();
                record_results(results, row_count, |cells| {
                    array.roll_rows(keyed, 3, Some(cells))
                });
                record_results(results, row_count, |cells| {
                    array.evaluate_keys(keyed.key_indices, cells)
                });
                let is_active = array.find_active_keys(keyed.rows[0].time() - 4);
                array.retain_keys(&is_active);
                is_active.into_iter().map(usize::from).sum()
            },
        );
    }

    #[test]
    fn split_does_not_change_hopping_windows() {
        assert_split_has_no_effect(
            TimedList::from_form(create_form()),
            |array, keyed, results| {
                let time = keyed.rows[0].time();
                array.add_rows(keyed, time);
                let key_indices = Vec::from_iter(0..keyed.key_count);
                let mut has_panes = vec![true; keyed.key_count];
                record_results(results, keyed.key_count, |cells| {
                    array.close_window(&key_indices, time - 3, &mut has_panes, cells);
                });
                array.retain_keys(&has_panes);
                has_panes.into_iter().map(usize::from).sum()
            },
        );
    }
}
