//! The state of one key in a time-based or hopping window.

use std::marker::PhantomData;

use super::states::{KeyState, MovableState};
use crate::window::engine::batch::Row;
use crate::window::engine::row_summary::{RowAggregate, RowSummary};
use crate::window::engine::sink::Cell;
use crate::window::stream::{TimedPanes, TwoStack};

/// One measure's panes for one key. Pane times must not decrease.
pub trait PaneQueue: KeyState {
    /// Adds the values of `rows` in `column` to the pane at `time`.
    fn add_rows(&mut self, heap: &mut Self::Heap, time: i64, rows: &[Row], column: Option<usize>);

    /// Whether there is a pane at or after `start`.
    fn has_pane_since(&self, start: i64) -> bool;

    /// Evicts the panes before `start`.
    fn evict_before(&mut self, heap: &mut Self::Heap, start: i64);

    /// Returns the result for all panes, of which there must be at least one.
    fn compute_cell(&mut self, heap: &Self::Heap) -> Cell;
}

impl<S: RowSummary> KeyState for TimedPanes<S> {
    type Heap = ();

    #[inline(always)]
    fn prefetch_heap(&self, _: &()) {
        self.prefetch();
    }
}

impl<S: RowSummary> MovableState for TimedPanes<S> {}

impl<S: RowSummary> PaneQueue for TimedPanes<S> {
    #[inline(always)]
    fn add_rows(&mut self, _: &mut (), time: i64, rows: &[Row], column: Option<usize>) {
        match *rows {
            [row] => self.open_pane(time).add_row(row, column),
            _ => self.open_pane(time).add_rows(rows, column),
        }
    }

    #[inline(always)]
    fn has_pane_since(&self, start: i64) -> bool {
        self.newest_time() >= Some(start)
    }

    #[inline(always)]
    fn evict_before(&mut self, _: &mut (), start: i64) {
        self.evict_before(start);
    }

    #[inline(always)]
    fn compute_cell(&mut self, _: &()) -> Cell {
        self.summary.compute_cell()
    }
}

/// The only pane of a hopping window that does not overlap the next one. It has no time, because
/// it expires whenever a window closes.
#[derive(Clone)]
pub struct SinglePane<T, A: RowAggregate<T>> {
    aggregate: A,
    state: A::State,
    input: PhantomData<fn(T)>,
}

impl<T, A: RowAggregate<T>> SinglePane<T, A> {
    /// Creates an empty equivalent of `stacks`.
    pub fn from_stacks(stacks: &TwoStack<T, A>) -> Self {
        let aggregate = stacks.aggregate().clone();
        Self {
            state: aggregate.empty(),
            aggregate,
            input: PhantomData,
        }
    }
}

impl<T: Clone + 'static, A: RowAggregate<T>> KeyState for SinglePane<T, A> {
    type Heap = ();

    #[inline(always)]
    fn prefetch_heap(&self, _: &()) {}
}

impl<T: Clone + 'static, A: RowAggregate<T>> PaneQueue for SinglePane<T, A> {
    #[inline(always)]
    fn add_rows(&mut self, _: &mut (), _: i64, rows: &[Row], column: Option<usize>) {
        self.aggregate.append_rows(&mut self.state, rows, column);
    }

    #[inline(always)]
    fn has_pane_since(&self, _: i64) -> bool {
        false
    }

    fn evict_before(&mut self, _: &mut (), _: i64) {
        self.state = self.aggregate.empty();
    }

    #[inline(always)]
    fn compute_cell(&mut self, _: &()) -> Cell {
        A::convert_output(self.aggregate.finalize(&self.state))
    }
}
