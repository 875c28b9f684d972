//! Count-based and time-based windows.

use super::summary::{Accepts, Summary};
use super::timed_panes::TimedPanes;
use crate::window::common::{InvalidWindow, get_window_start, is_expired, require_nonzero_length};

/// A window of the last `len` values, or of all values while there are fewer.
#[derive(Clone, Debug)]
pub struct CountWindow<S> {
    summary: S,
    /// The number of values that can be added before one is evicted.
    remaining_capacity: u64,
}

impl<S: Summary> CountWindow<S> {
    /// Creates a window of `len` values. `summary` must be empty.
    pub fn new(len: u64, summary: S) -> Result<Self, InvalidWindow> {
        require_nonzero_length(len).map(|()| Self {
            summary,
            remaining_capacity: len,
        })
    }

    /// Adds `value`. If the window is full, evicts the oldest value.
    #[inline]
    pub fn push<T>(&mut self, value: T)
    where
        S: Accepts<T>,
    {
        self.push_with(|summary| summary.add(value));
    }

    /// Like [`push`](Self::push), for a pane that `fill_pane` adds to the summary.
    #[inline(always)]
    pub(crate) fn push_with(&mut self, fill_pane: impl FnOnce(&mut S)) {
        match self.remaining_capacity.checked_sub(1) {
            Some(remaining_capacity) => self.remaining_capacity = remaining_capacity,
            None => self.summary.evict(),
        }
        fill_pane(&mut self.summary);
        self.summary.seal();
    }

    /// See [`Summary::prefetch`].
    #[inline(always)]
    pub fn prefetch(&self) {
        self.summary.prefetch();
    }

    /// Returns true if the window has `len` values.
    pub fn is_full(&self) -> bool {
        self.remaining_capacity == 0
    }

    /// Returns the summary of the values in the window.
    #[inline]
    pub fn value(&mut self) -> S::Output {
        self.summary.value()
    }
}

/// A window of the values within the last `len` units of time. Values with equal times share a
/// pane.
///
/// Time is monotonic: a time that is earlier than the latest time seen is treated as that latest
/// time. To sort events first, see [`Reorder`](crate::window::event::Reorder).
#[derive(Clone, Debug)]
pub struct TimeWindow<S> {
    panes: TimedPanes<S>,
    len: u64,
    now: i64,
}

impl<S: Summary> TimeWindow<S> {
    /// Creates a window of `len` units of time. `summary` must be empty.
    pub fn new(len: u64, summary: S) -> Result<Self, InvalidWindow> {
        require_nonzero_length(len).map(|()| Self {
            panes: TimedPanes::new(summary),
            len,
            now: i64::MIN,
        })
    }

    /// Adds `value` at the time `now`.
    #[inline]
    pub fn push<T>(&mut self, now: i64, value: T)
    where
        S: Accepts<T>,
    {
        self.advance(now);
        self.panes.open_pane(self.now).add(value);
    }

    /// Returns the summary of the values in `(now − len, now]`.
    #[inline]
    pub fn value(&mut self, now: i64) -> S::Output {
        self.advance(now);
        self.panes.summary.value()
    }

    /// See [`Summary::prefetch`].
    #[inline]
    pub fn prefetch(&self) {
        self.panes.prefetch();
    }

    /// Returns true if every value has expired at `now`.
    pub fn is_empty(&self, now: i64) -> bool {
        self.panes
            .newest_time()
            .is_none_or(|time| is_expired(time, self.len, now))
    }

    #[inline]
    fn advance(&mut self, now: i64) {
        self.now = self.now.max(now);
        self.panes
            .evict_before(get_window_start(self.len, self.now));
    }
}
