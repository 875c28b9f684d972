//! One aggregate function over one column.

use super::arrays::{
    CountWindowArray, DistinctForm, PaneQueueArray, QuantileForm, RowCountList, RowRing,
    ShardedArray, SinglePane, TimedList, TimedStacks, create_count_window_array,
    create_pane_queue_array,
};
use super::batch::Row;
use super::distinct_texts::DistinctTexts;
use super::row_summary::{RowSummary, StandardDeviation};
use super::sink::Cell;
use crate::window::InvalidWindow;
use crate::window::common::require_nonzero_length;
use crate::window::stream::{
    Accepts, ApproxDistinct, ApproxQuantile, Count, CountWindow, First, Last, Max, Mean, Min,
    Quantile, Sum, Summary, TimedPanes, TwoStack, Variance,
};

/// What a [`Measure`] computes.
#[derive(Clone, Copy, PartialEq)]
pub enum AggregateFunction {
    /// The number of values, or of rows if the measure has no column.
    Count,
    /// The sum.
    Sum,
    /// The arithmetic mean.
    Mean,
    /// The minimum.
    Min,
    /// The maximum.
    Max,
    /// The oldest value.
    First,
    /// The newest value.
    Last,
    /// The sample standard deviation.
    StandardDeviation,
    /// The sample variance.
    Variance,
    /// The quantile at a fraction from 0 to 1.
    Quantile(f64),
    /// The number of distinct values.
    Distinct,
}

impl AggregateFunction {
    /// Whether the function's column is a text column, not a numeric one.
    pub fn reads_text(self) -> bool {
        matches!(self, Self::Count | Self::Distinct)
    }
}

/// How quantiles and distinct counts are computed. Other functions are always exact.
#[derive(Clone, Copy)]
pub enum Accuracy {
    /// From all values in the window.
    Exact,
    /// From one sketch per pane, which saves memory only if a pane has many rows.
    Approximate,
}

/// One aggregate of one column. Missing values are ignored.
#[derive(Clone)]
pub struct Measure {
    column: Option<usize>,
    state: State,
}

#[derive(Clone)]
enum State {
    Count(TwoStack<(), Count>),
    Sum(TwoStack<f64, (Count, Sum)>),
    Mean(TwoStack<f64, Mean>),
    Min(TwoStack<f64, Min>),
    Max(TwoStack<f64, Max>),
    First(TwoStack<f64, First>),
    Last(TwoStack<f64, Last>),
    StandardDeviation(TwoStack<f64, StandardDeviation>),
    Variance(TwoStack<f64, Variance>),
    Quantile(Box<Quantile>),
    ApproxQuantile(Box<TwoStack<f64, ApproxQuantile>>),
    Distinct(Box<DistinctTexts>),
    ApproxDistinct(Box<TwoStack<u64, ApproxDistinct>>),
}

/// Evaluates `$body` with `$summary` bound to the summary in `$state`. In the first form,
/// `$boxed_body` covers the boxed summaries, so `$body` covers only `TwoStack`s of small states.
macro_rules! match_summary {
    ($state:expr, $summary:ident => $body:expr, $boxed:ident => $boxed_body:expr) => {
        match $state {
            State::Count($summary) => $body,
            State::Sum($summary) => $body,
            State::Mean($summary) => $body,
            State::Min($summary) => $body,
            State::Max($summary) => $body,
            State::First($summary) => $body,
            State::Last($summary) => $body,
            State::StandardDeviation($summary) => $body,
            State::Variance($summary) => $body,
            State::Quantile($boxed) => $boxed_body,
            State::ApproxQuantile($boxed) => $boxed_body,
            State::Distinct($boxed) => $boxed_body,
            State::ApproxDistinct($boxed) => $boxed_body,
        }
    };
    ($state:expr, $summary:ident => $body:expr) => {
        match_summary!($state, $summary => $body, $summary => $body)
    };
}

impl Measure {
    /// An empty measure. `column` is an index for [`Row::text`] if `function`
    /// [reads text](AggregateFunction::reads_text), and otherwise for [`Row::number`].
    pub fn new(
        function: AggregateFunction,
        column: Option<usize>,
        accuracy: Accuracy,
    ) -> Result<Self, InvalidWindow> {
        use AggregateFunction as Function;
        let state = match (function, accuracy) {
            (Function::Count, _) => State::Count(TwoStack::new(Count)),
            (Function::Sum, _) => State::Sum(TwoStack::new((Count, Sum))),
            (Function::Mean, _) => State::Mean(TwoStack::new(Mean)),
            (Function::Min, _) => State::Min(TwoStack::new(Min)),
            (Function::Max, _) => State::Max(TwoStack::new(Max)),
            (Function::First, _) => State::First(TwoStack::new(First)),
            (Function::Last, _) => State::Last(TwoStack::new(Last)),
            (Function::StandardDeviation, _) => {
                State::StandardDeviation(TwoStack::new(StandardDeviation))
            }
            (Function::Variance, _) => State::Variance(TwoStack::new(Variance)),
            (Function::Quantile(fraction), Accuracy::Exact) => {
                State::Quantile(Box::new(Quantile::new(fraction)?))
            }
            (Function::Quantile(fraction), Accuracy::Approximate) => {
                State::ApproxQuantile(Box::new(TwoStack::new(ApproxQuantile::new(fraction)?)))
            }
            (Function::Distinct, Accuracy::Exact) => State::Distinct(Box::default()),
            (Function::Distinct, Accuracy::Approximate) => {
                State::ApproxDistinct(Box::new(TwoStack::new(ApproxDistinct)))
            }
        };
        Ok(Self { column, state })
    }

    /// An array of windows of `row_count` rows, each of which starts as this measure.
    pub(super) fn create_count_window_array(
        &self,
        row_count: u64,
    ) -> Result<Box<dyn CountWindowArray>, InvalidWindow> {
        require_nonzero_length(row_count)?;
        let column = self.column;
        Ok(match &self.state {
            State::Quantile(summary) => {
                let form = QuantileForm::from_summary(summary);
                Box::new(ShardedArray::new(
                    RowCountList::with_len(form, row_count),
                    column,
                ))
            }
            State::Distinct(_) => Box::new(ShardedArray::new(
                RowCountList::with_len(DistinctForm, row_count),
                column,
            )),
            state => match_summary!(state,
                stacks => {
                    create_count_window_array(RowRing::from_stacks(stacks, row_count), column)
                },
                boxed => {
                    Box::new(ShardedArray::new(CountWindow::new(row_count, (**boxed).clone())?, column))
                }
            ),
        })
    }

    /// An array of time-based or hopping windows, each of which starts as this measure. Unless
    /// `has_overlap`, all panes must expire whenever a window closes.
    pub(super) fn create_pane_queue_array(&self, has_overlap: bool) -> Box<dyn PaneQueueArray> {
        let column = self.column;
        match &self.state {
            State::Quantile(summary) => {
                let form = QuantileForm::from_summary(summary);
                Box::new(ShardedArray::new(TimedList::from_form(form), column))
            }
            State::Distinct(_) => Box::new(ShardedArray::new(
                TimedList::from_form(DistinctForm),
                column,
            )),
            state => match_summary!(state,
                stacks => if has_overlap {
                    create_pane_queue_array(TimedStacks::from_stacks(stacks), column)
                } else {
                    create_pane_queue_array(SinglePane::from_stacks(stacks), column)
                },
                boxed => Box::new(ShardedArray::new(TimedPanes::new((**boxed).clone()), column))
            ),
        }
    }
}

impl Summary for Measure {
    type Output = Cell;

    #[inline(always)]
    fn seal(&mut self) {
        match_summary!(&mut self.state, summary => summary.seal());
    }

    #[inline(always)]
    fn evict(&mut self) {
        match_summary!(&mut self.state, summary => summary.evict());
    }

    #[inline(always)]
    fn prefetch(&self) {
        match_summary!(&self.state, summary => summary.prefetch());
    }

    #[inline(always)]
    fn value(&mut self) -> Cell {
        match_summary!(&mut self.state, summary => summary.compute_cell())
    }
}

impl Accepts<Row<'_>> for Measure {
    #[inline(always)]
    fn add(&mut self, row: Row) {
        match_summary!(&mut self.state, summary => summary.add_row(row, self.column));
    }
}
