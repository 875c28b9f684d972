//! Windows of a fixed number of rows.

use super::cells::CellColumn;
use super::states::{KeyState, MovableState, StateArray};
use crate::window::engine::batch::Row;
use crate::window::engine::key_index::KeyedRows;
use crate::window::engine::row_summary::RowSummary;
use crate::window::engine::sink::Cell;
use crate::window::stream::CountWindow;

/// One measure's window for one key.
pub trait RowWindow: KeyState {
    /// Adds the value of `row` in `column`, and returns the result.
    fn roll_row(&mut self, heap: &mut Self::Heap, row: Row, column: Option<usize>) -> Cell;
}

impl<S: RowSummary> KeyState for CountWindow<S> {
    type Heap = ();

    #[inline(always)]
    fn prefetch_heap(&self, (): &()) {
        self.prefetch();
    }
}

impl<S: RowSummary> MovableState for CountWindow<S> {}

impl<S: RowSummary> RowWindow for CountWindow<S> {
    #[inline(always)]
    fn roll_row(&mut self, (): &mut (), row: Row, column: Option<usize>) -> Cell {
        self.push_with(|summary| summary.add_row(row, column));
        S::convert_output(self.value())
    }
}

/// One measure's window for each key.
pub trait CountWindowArray: Send {
    /// Adds each row to its key's window, and stores that window's result.
    fn roll_rows(&mut self, keyed: KeyedRows, cells: CellColumn);
}

pub fn create_count_window_array(
    empty_window: impl RowWindow,
    column: Option<usize>,
) -> Box<dyn CountWindowArray> {
    Box::new(StateArray::new(empty_window, column))
}

impl<W: RowWindow> CountWindowArray for StateArray<W> {
    fn roll_rows(&mut self, keyed: KeyedRows, mut cells: CellColumn) {
        let column = self.column;
        self.extend_to(keyed.key_count);
        if let [window] = &mut self.states[..] {
            for (index, &row) in keyed.rows.iter().enumerate() {
                cells.set_cell(index, window.roll_row(&mut self.heap, row, column));
            }
            return;
        }
        self.visit_keys(
            keyed.key_indices,
            #[inline(always)]
            |windows, heap, index| {
                let window = &mut windows[keyed.key_indices[index]];
                cells.set_cell(index, window.roll_row(heap, keyed.rows[index], column));
            },
        );
    }
}
