//! Writes one row for each key of a hopping window when it closes.

use crate::concurrency::{MAX_CACHED_KEYS, visit_prefetched};
use crate::window::engine::arrays::{PaneQueueArray, compute_cells};
use crate::window::engine::batch::{MAX_GROUP_LEN, Row};
use crate::window::engine::error::Result;
use crate::window::engine::key_index::KeyIndex;
use crate::window::engine::measure::Measure;
use crate::window::engine::operator::Operator;
use crate::window::engine::sink::{Cell, RowSink};
use crate::window::event::{ClosedWindow, Grid, PaneCursor};

/// Writes the start, the exclusive end, the key and one cell per measure. After a rewind, delayed
/// rows reopen closed windows.
pub struct HopOperator<F, G> {
    create_grid: F,
    measures: Vec<Measure>,
    has_overlap: bool,
    /// `None` until the first row.
    windows: Option<KeyedWindows<G>>,
    first_time: i64,
    /// The latest time to which `windows` has been advanced.
    closed_until: i64,
    /// Collects the delayed rows of windows that the live clock closed too early.
    reopened_windows: Option<KeyedWindows<G>>,
}

impl<F: Fn(i64) -> G, G: Grid> HopOperator<F, G> {
    /// `create_grid` is called with the time of the first row. `has_overlap` may be false only if no
    /// window of the grid ends after the start of the next.
    pub fn new(create_grid: F, has_overlap: bool, measures: &[Measure]) -> Self {
        Self {
            create_grid,
            measures: measures.to_vec(),
            has_overlap,
            windows: None,
            first_time: 0,
            closed_until: i64::MIN,
            reopened_windows: None,
        }
    }

    /// Writes the reopened windows that end by `time`, and adds `rows` to the remaining ones.
    fn advance_reopened_windows(&mut self, time: i64, rows: &[Row], sink: &mut impl RowSink) {
        let Some(windows) = &mut self.reopened_windows else {
            return;
        };
        // Windows that end after `closed_until` are still open in `self.windows`.
        windows.advance(time.min(self.closed_until), sink);
        if time >= self.closed_until {
            self.reopened_windows = None;
        } else {
            windows.add_rows(rows, sink);
        }
    }
}

impl<F: Fn(i64) -> G, G: Grid> Operator for HopOperator<F, G> {
    fn process_rows(&mut self, mut rows: &[Row], sink: &mut impl RowSink) -> Result<()> {
        while let Some(time) = rows.first().map(|row| row.time()) {
            let is_reopened = self.reopened_windows.is_some();
            let (group, later_rows) = rows.split_at(if is_reopened { 1 } else { rows.len() });
            self.advance_reopened_windows(time, group, sink);
            let windows = self.windows.get_or_insert_with(|| {
                self.first_time = time;
                KeyedWindows::new((self.create_grid)(time), &self.measures, self.has_overlap)
            });
            windows.add_rows(group, sink);
            rows = later_rows;
        }
        Ok(())
    }

    fn advance(&mut self, time: i64, sink: &mut impl RowSink) {
        self.advance_reopened_windows(time, &[], sink);
        if let Some(windows) = &mut self.windows {
            windows.advance(time, sink);
            self.closed_until = self.closed_until.max(time);
        }
    }

    fn rewind(&mut self, time: i64, sink: &mut impl RowSink) -> Result<()> {
        self.advance_reopened_windows(i64::MAX, &[], sink);
        if let Some(windows) = &mut self.windows {
            windows.cursor.rewind(time);
        }
        let grid = (self.create_grid)(self.first_time);
        self.reopened_windows = Some(KeyedWindows::new(grid, &self.measures, self.has_overlap));
        Ok(())
    }

    fn finish(&mut self, sink: &mut impl RowSink) -> Result<()> {
        self.advance(i64::MAX, sink);
        Ok(())
    }
}

/// The windows of [`Hopping`](crate::window::event::Hopping), with one state array per measure.
struct KeyedWindows<G> {
    cursor: PaneCursor<G>,
    keys: KeyIndex,
    arrays: Vec<Box<dyn PaneQueueArray>>,
    /// By key index. Keys without panes are removed lazily, since they often recur.
    has_panes: Vec<bool>,
    /// Whether any element of `has_panes` is true.
    has_active_keys: bool,
    /// The indices of the keys that existed when the last window closed, sorted by key.
    sorted_indices: Vec<usize>,
    /// A reused buffer for the elements of `sorted_indices` whose keys have panes.
    active_indices: Vec<usize>,
    cells: Vec<Cell>,
}

impl<G: Grid> KeyedWindows<G> {
    fn new(grid: G, measures: &[Measure], has_overlap: bool) -> Self {
        Self {
            cursor: PaneCursor::new(grid),
            keys: KeyIndex::new(),
            arrays: measures
                .iter()
                .map(|measure| measure.create_pane_queue_array(has_overlap))
                .collect(),
            has_panes: Vec::new(),
            has_active_keys: false,
            sorted_indices: Vec::new(),
            active_indices: Vec::new(),
            cells: Vec::new(),
        }
    }

    fn add_rows(&mut self, mut rows: &[Row], sink: &mut impl RowSink) {
        while let Some((first_row, other_rows)) = rows.split_first() {
            self.advance(first_row.time(), sink);
            let pane = &self.cursor.pane;
            let is_in_pane = |row: &&Row| row.time() < pane.end;
            let pane_len = match other_rows.last().filter(is_in_pane) {
                Some(_) => rows.len(),
                None => 1 + other_rows.iter().take_while(is_in_pane).count(),
            };
            let (pane_rows, later_rows) = rows.split_at(pane_len);
            rows = later_rows;
            if !self.cursor.is_pane_covered {
                continue;
            }
            let keyed = self.keys.index_rows(pane_rows);
            for array in &mut self.arrays {
                array.add_rows(keyed, pane.start);
            }
            self.has_panes.resize(keyed.key_count, false);
            // With a single key, its first row suffices.
            let marked_len = if keyed.key_count == 1 { 1 } else { pane_len };
            for &key_index in &keyed.key_indices[..marked_len] {
                self.has_panes[key_index] = true;
            }
            self.has_active_keys = true;
        }
    }

    /// Writes the windows that end at or before `time`.
    fn advance(&mut self, time: i64, sink: &mut impl RowSink) {
        if time < self.cursor.pane.end {
            return;
        }
        while self.has_active_keys
            && let Some(window) = self.cursor.close_window(time)
        {
            self.list_active_keys();
            self.write_window(&window, sink);
            self.has_active_keys = self.has_panes.contains(&true);
            if self.has_panes.len() > 2 * self.active_indices.len() + 16 {
                self.remove_idle_keys();
            }
        }
        self.cursor.start_pane(time);
    }

    /// Inserts the new keys into `sorted_indices`. Each comparison may be a cache miss, so it
    /// searches for their positions instead of merging.
    fn sort_new_keys(&mut self) {
        let keys = self.keys.keys();
        let mut new_indices = Vec::from_iter(self.sorted_indices.len()..keys.len());
        new_indices.sort_unstable_by_key(|&index| &keys[index]);
        let mut merged_indices = Vec::with_capacity(keys.len());
        let mut old_indices = &self.sorted_indices[..];
        for new_index in new_indices {
            let is_smaller = |&index: &usize| keys[index] < keys[new_index];
            let mut search_len = 1;
            while old_indices.get(search_len).is_some_and(is_smaller) {
                search_len *= 2;
            }
            let search_range = &old_indices[..search_len.min(old_indices.len())];
            let (smaller, larger) = old_indices.split_at(search_range.partition_point(is_smaller));
            merged_indices.extend_from_slice(smaller);
            merged_indices.push(new_index);
            old_indices = larger;
        }
        merged_indices.extend_from_slice(old_indices);
        self.sorted_indices = merged_indices;
    }

    fn list_active_keys(&mut self) {
        if self.sorted_indices.len() < self.keys.keys().len() {
            self.sort_new_keys();
        }
        let indices = self.sorted_indices.iter();
        self.active_indices.clear();
        self.active_indices
            .extend(indices.filter(|&&index| self.has_panes[index]));
    }

    fn write_window(&mut self, window: &ClosedWindow, sink: &mut impl RowSink) {
        let keys = self.keys.keys();
        let times = [window.times.start, window.times.end];
        for indices in self.active_indices.chunks(MAX_GROUP_LEN) {
            compute_cells(
                &mut self.cells,
                indices.len(),
                &mut self.arrays,
                |array, cells| {
                    array.close_window(indices, window.next_start, &mut self.has_panes, cells);
                },
            );
            let column_count = self.arrays.len();
            visit_prefetched(
                sink,
                indices.len(),
                if keys.len() <= MAX_CACHED_KEYS { 0 } else { 2 },
                |_, row, level| keys[indices[row]].prefetch_level(level),
                |sink, row| {
                    let cells = &self.cells[row * column_count..][..column_count];
                    keys[indices[row]].with_text(|text| sink.push_window_row(times, text, cells));
                },
            );
        }
    }

    fn remove_idle_keys(&mut self) {
        let new_indices = self.keys.retain_keys(&self.has_panes);
        for array in &mut self.arrays {
            array.retain_keys(&self.has_panes);
        }
        let indices = self.active_indices.iter();
        let retained_indices = indices.filter(|&&index| self.has_panes[index]);
        self.sorted_indices = retained_indices.map(|&index| new_indices[index]).collect();
        self.has_panes = vec![true; self.sorted_indices.len()];
    }
}
