//! Adapts each summary to input rows and result cells.

use std::hash::BuildHasher;

use super::batch::Row;
use super::distinct_texts::DistinctTexts;
use super::sink::Cell;
use crate::window::stream::{
    Accepts, Aggregate, ApproxDistinct, ApproxQuantile, Count, First, Last, Max, Mean, Min,
    Moments, Quantile, Sum, Summary, TwoStack, Variance,
};

/// A summary of one input column.
pub trait RowSummary: Summary + Clone + Send + 'static {
    /// Adds the value of `row` in `column` to the open pane, unless it is missing.
    fn add_row(&mut self, row: Row, column: Option<usize>);

    /// Equivalent to calling [`add_row`](Self::add_row) with each of `rows`.
    #[inline]
    fn add_rows(&mut self, rows: &[Row], column: Option<usize>) {
        for &row in rows {
            self.add_row(row, column);
        }
    }

    /// Converts a result of [`Summary::value`].
    fn convert_output(output: Self::Output) -> Cell;

    /// Returns the result for all panes.
    #[inline(always)]
    fn compute_cell(&mut self) -> Cell {
        Self::convert_output(self.value())
    }
}

/// An aggregate of the values of type `T` in one input column.
pub trait RowAggregate<T>: Aggregate<T, State: Send> + Clone + Send + 'static {
    /// The value of `row` in `column`, unless it is missing.
    fn read_value(row: Row, column: Option<usize>) -> Option<T>;

    /// Converts a result of [`Aggregate::finalize`].
    fn convert_output(output: Self::Output) -> Cell;

    /// Appends the values of `rows` in `column` to `state`.
    #[inline(always)]
    fn append_rows(&self, state: &mut Self::State, rows: &[Row], column: Option<usize>) {
        // A local copy stays in registers.
        let mut total = state.clone();
        for &row in rows {
            if let Some(value) = Self::read_value(row, column) {
                self.append(&mut total, value);
            }
        }
        *state = total;
    }

    /// Combines each of `states` with all that follow it, as [`TwoStack`] does for its older stack.
    #[inline(always)]
    fn accumulate_suffixes<'a>(&self, states: impl DoubleEndedIterator<Item = &'a mut Self::State>)
    where
        Self::State: 'a,
    {
        let mut suffix_total = self.empty();
        for state in states.rev() {
            suffix_total = self.combine(state, &suffix_total);
            state.clone_from(&suffix_total);
        }
    }
}

impl<T: 'static, A: RowAggregate<T>> RowSummary for TwoStack<T, A> {
    #[inline(always)]
    fn add_row(&mut self, row: Row, column: Option<usize>) {
        if let Some(value) = A::read_value(row, column) {
            self.add(value);
        }
    }

    #[inline(always)]
    fn convert_output(output: A::Output) -> Cell {
        A::convert_output(output)
    }
}

/// Implements [`RowAggregate`] for a numeric column. `$number` is an `Option<f64>`.
macro_rules! impl_for_numbers {
    ($($aggregate:ty),+ => |$output:pat_param| $number:expr) => {$(
        impl RowAggregate<f64> for $aggregate {
            #[inline(always)]
            fn read_value(row: Row, column: Option<usize>) -> Option<f64> {
                row.number(column?)
            }

            #[inline(always)]
            fn convert_output($output: Self::Output) -> Cell {
                $number.map_or(Cell::Missing, Cell::Number)
            }
        }
    )+};
}

impl_for_numbers!(
    Mean, Min, Max, First, Last, Variance, StandardDeviation, ApproxQuantile => |number| number
);
impl_for_numbers!((Count, Sum) => |(count, sum)| (count > 0).then_some(sum));

/// Counts the rows if there is no column.
impl RowAggregate<()> for Count {
    #[inline(always)]
    fn read_value(row: Row, column: Option<usize>) -> Option<()> {
        let has_value = column.is_none_or(|column| row.text(column).is_some());
        has_value.then_some(())
    }

    #[inline(always)]
    fn convert_output(count: u64) -> Cell {
        Cell::Number(count as f64)
    }
}

impl RowAggregate<u64> for ApproxDistinct {
    /// The seed is fixed, so that estimates are reproducible.
    #[inline(always)]
    fn read_value(row: Row, column: Option<usize>) -> Option<u64> {
        Some(foldhash::quality::FixedState::default().hash_one(row.text(column?)?))
    }

    #[inline(always)]
    fn convert_output(count: u64) -> Cell {
        Cell::Number(count as f64)
    }
}

impl RowSummary for Quantile {
    #[inline(always)]
    fn add_row(&mut self, row: Row, column: Option<usize>) {
        if let Some(number) = column.and_then(|column| row.number(column)) {
            self.add(number);
        }
    }

    #[inline(always)]
    fn convert_output(number: Option<f64>) -> Cell {
        number.map_or(Cell::Missing, Cell::Number)
    }
}

impl RowSummary for DistinctTexts {
    #[inline(always)]
    fn add_row(&mut self, row: Row, column: Option<usize>) {
        if let Some(text) = column.and_then(|column| row.text(column)) {
            self.add(text);
        }
    }

    fn add_rows(&mut self, rows: &[Row], column: Option<usize>) {
        self.add_texts(rows.iter().filter_map(|row| row.text(column?)));
    }

    #[inline(always)]
    fn convert_output(count: u64) -> Cell {
        Cell::Number(count as f64)
    }
}

/// The square root of [`Variance`].
#[derive(Clone, Copy)]
pub(super) struct StandardDeviation;

impl Aggregate<f64> for StandardDeviation {
    type State = Moments;
    type Output = Option<f64>;

    #[inline]
    fn empty(&self) -> Moments {
        Variance.empty()
    }

    #[inline]
    fn unit(&self, value: f64) -> Moments {
        Variance.unit(value)
    }

    #[inline]
    fn combine(&self, older: &Moments, newer: &Moments) -> Moments {
        Variance.combine(older, newer)
    }

    #[inline]
    fn finalize(&self, moments: &Moments) -> Option<f64> {
        Variance.finalize(moments).map(f64::sqrt)
    }
}
