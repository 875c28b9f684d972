//! The current pane of hopping windows, and the next window to close.

use std::ops::Range;

use super::grid::Grid;

/// The position of event time in a [`Grid`].
pub(crate) struct PaneCursor<G> {
    grid: G,
    /// The number of the first window that is not closed.
    next_window: i64,
    /// The range from the first time seen in the current pane to the end of that pane.
    pub(crate) pane: Range<i64>,
    /// Whether a window contains the current pane. If the step exceeds the size, some panes are in
    /// none.
    pub(crate) is_pane_covered: bool,
}

pub(crate) struct ClosedWindow {
    pub(crate) times: Range<i64>,
    /// The start of the following window. Older panes have expired.
    pub(crate) next_start: i64,
}

impl<G> PaneCursor<G> {
    pub(crate) fn new(grid: G) -> Self {
        Self {
            grid,
            next_window: i64::MIN,
            pane: i64::MIN..i64::MIN,
            is_pane_covered: false,
        }
    }
}

impl<G: Grid> PaneCursor<G> {
    /// Closes the first open window, if it ends at or before `time`.
    pub(crate) fn close_window(&mut self, time: i64) -> Option<ClosedWindow> {
        let times = self.grid.window(self.next_window);
        if times.end > time {
            return None;
        }
        let next_number = self.next_window.checked_add(1);
        let next_start = next_number.map_or(i64::MAX, |number| self.grid.window(number).start);
        self.next_window = self.next_window.saturating_add(1);
        Some(ClosedWindow { times, next_start })
    }

    /// Makes the pane that contains `time` the current pane.
    pub(crate) fn start_pane(&mut self, time: i64) {
        let first = self.grid.first_ending_after(time);
        let next_start = self.grid.window(self.grid.first_starting_after(time)).start;
        self.pane = time..self.grid.window(first).end.min(next_start);
        // After a rewind, the first windows that contain `time` may already be closed.
        self.next_window = self.next_window.max(first);
        self.is_pane_covered = self.grid.window(self.next_window).contains(&time);
    }

    /// See [`EventWindows::rewind`](super::EventWindows::rewind).
    pub(crate) fn rewind(&mut self, time: i64) {
        if time < self.pane.start {
            self.start_pane(time);
        }
    }
}
