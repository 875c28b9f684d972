//! The sliding windows of all keys and measures.

use crate::window::common::{get_window_start, require_nonzero_length};
use crate::window::engine::arrays::{CountWindowArray, PaneQueueArray, compute_cells};
use crate::window::engine::batch::Row;
use crate::window::engine::error::Result;
use crate::window::engine::key_index::{KeyIndex, KeyedRows};
use crate::window::engine::measure::Measure;
use crate::window::engine::row_list::RowList;
use crate::window::engine::sink::Cell;

/// Receives input rows, and their results in row-major order.
pub type Emit<'a> = &'a mut dyn FnMut(&[Row], &[Cell]);

/// The part of a [`RollOperator`](super::roll::RollOperator) that depends on the kind of window.
pub trait RollWindows: Send + 'static {
    /// Whether a key's windows can become empty, and rows with equal times are emitted together.
    const IS_TIME_BASED: bool = false;

    /// Adds the rows of `keyed`, and emits the rows whose results are final.
    fn roll_rows(&mut self, keyed: KeyedRows, emit: Emit);

    /// Signals that no row older than `time` follows.
    fn advance(&mut self, _time: i64, _emit: Emit) {}

    /// Removes the keys whose windows are empty, also from `keys`.
    fn remove_idle_keys(&mut self, _keys: &mut KeyIndex) {}
}

/// Windows of a fixed number of rows.
pub struct CountWindows {
    /// One for each measure.
    arrays: Vec<Box<dyn CountWindowArray>>,
    cells: Vec<Cell>,
}

impl CountWindows {
    /// Each window holds the last `row_count` rows of its key.
    pub fn new(row_count: u64, measures: &[Measure]) -> Result<Self> {
        let arrays = measures
            .iter()
            .map(|measure| measure.create_count_window_array(row_count))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            arrays,
            cells: Vec::new(),
        })
    }
}

impl RollWindows for CountWindows {
    fn roll_rows(&mut self, keyed: KeyedRows, emit: Emit) {
        let row_count = keyed.rows.len();
        compute_cells(
            &mut self.cells,
            row_count,
            &mut self.arrays,
            |array, cells| {
                array.roll_rows(keyed, cells);
            },
        );
        emit(keyed.rows, &self.cells);
    }
}

/// Windows of a fixed duration.
pub struct TimeWindows {
    duration: u64,
    /// One for each measure.
    arrays: Vec<Box<dyn PaneQueueArray>>,
    cells: Vec<Cell>,
    /// The time of the last row.
    current_time: i64,
    /// The rows at `current_time`. Each is in the windows of the others, so none is emitted until
    /// time advances.
    pending_rows: RowList,
    pending_key_indices: Vec<usize>,
}

impl TimeWindows {
    /// The window of a row at time `t` holds its key's rows in `(t − duration, t]`.
    pub fn new(duration: u64, measures: &[Measure]) -> Result<Self> {
        require_nonzero_length(duration)?;
        let create_array = |measure: &Measure| measure.create_pane_queue_array(true);
        Ok(Self {
            duration,
            arrays: measures.iter().map(create_array).collect(),
            cells: Vec::new(),
            current_time: i64::MIN,
            pending_rows: RowList::default(),
            pending_key_indices: Vec::new(),
        })
    }

    /// Adds rows that have the same time, without emitting them.
    fn add_pending_rows(&mut self, keyed: KeyedRows) {
        for array in &mut self.arrays {
            array.roll_rows(keyed, self.duration, None);
        }
        self.pending_rows.extend_from_slice(keyed.rows);
        self.pending_key_indices.extend(keyed.key_indices);
    }
}

impl RollWindows for TimeWindows {
    const IS_TIME_BASED: bool = true;

    fn roll_rows(&mut self, keyed: KeyedRows, emit: Emit) {
        let (current, later) = keyed.split_after(self.current_time);
        self.add_pending_rows(current);
        let Some(last_time) = later.rows.last().map(|row| row.time()) else {
            return;
        };
        self.advance(last_time, emit);
        let (complete, last) = later.split_after(last_time - 1);
        let row_count = complete.rows.len();
        compute_cells(
            &mut self.cells,
            row_count,
            &mut self.arrays,
            |array, cells| {
                array.roll_rows(complete, self.duration, Some(cells));
            },
        );
        emit(complete.rows, &self.cells);
        self.add_pending_rows(last);
        self.current_time = last_time;
    }

    fn advance(&mut self, time: i64, emit: Emit) {
        if time <= self.current_time {
            return;
        }
        self.pending_rows.visit_groups(|rows, indices| {
            let key_indices = &self.pending_key_indices[indices];
            compute_cells(
                &mut self.cells,
                rows.len(),
                &mut self.arrays,
                |array, cells| {
                    array.evaluate_keys(key_indices, cells);
                },
            );
            emit(rows, &self.cells);
        });
        self.pending_rows.clear();
        self.pending_key_indices.clear();
    }

    /// It ignores the watermark: if the live clock set it, an older row may still arrive.
    fn remove_idle_keys(&mut self, keys: &mut KeyIndex) {
        let start = get_window_start(self.duration, self.current_time);
        let first_array = self.arrays.first();
        let is_active = first_array
            .map(|array| array.find_active_keys(start))
            .unwrap_or_default();
        if !is_active.contains(&false) {
            return;
        }
        let new_indices = keys.retain_keys(&is_active);
        for array in &mut self.arrays {
            array.retain_keys(&is_active);
        }
        for key_index in &mut self.pending_key_indices {
            *key_index = new_indices[*key_index];
        }
    }
}
