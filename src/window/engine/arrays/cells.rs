//! The results of a group of rows.

use crate::window::engine::sink::Cell;

/// One measure's column of a row-major table of results.
pub struct CellColumn<'a> {
    cells: &'a mut [Cell],
    stride: usize,
}

impl<'a> CellColumn<'a> {
    /// The only column of the table `cells`.
    pub(super) fn from_slice(cells: &'a mut [Cell]) -> Self {
        Self { cells, stride: 1 }
    }

    #[inline(always)]
    pub(super) fn set_cell(&mut self, row_index: usize, cell: Cell) {
        self.cells[row_index * self.stride] = cell;
    }
}

/// Sets `cells` to a row-major table of `row_count` rows, with a column for each of `arrays`.
#[inline]
pub fn compute_cells<A>(
    cells: &mut Vec<Cell>,
    row_count: usize,
    arrays: &mut [A],
    mut fill_column: impl FnMut(&mut A, CellColumn),
) {
    let stride = arrays.len();
    cells.resize(row_count * stride, Cell::Missing);
    for (column, array) in arrays.iter_mut().enumerate() {
        if let Some(cells) = cells.get_mut(column..) {
            fill_column(array, CellColumn { cells, stride });
        }
    }
}
