//! A summary, with the time of each of its panes.

use std::collections::VecDeque;

use super::summary::Summary;
use crate::window::common::prefetch_ends;

/// The state of one time-based or hopping window. Pane times must not decrease.
#[derive(Clone, Debug)]
pub(crate) struct TimedPanes<S> {
    pub(crate) summary: S,
    /// The time of each sealed pane, oldest first.
    sealed_times: VecDeque<i64>,
    /// The time of the open pane, or `None` if there are no panes.
    open_time: Option<i64>,
}

impl<S: Summary> TimedPanes<S> {
    /// `summary` must be empty.
    pub(crate) fn new(summary: S) -> Self {
        Self {
            summary,
            sealed_times: VecDeque::new(),
            open_time: None,
        }
    }

    /// The time of the newest pane, or `None` if there are no panes.
    #[inline(always)]
    pub(crate) fn newest_time(&self) -> Option<i64> {
        self.open_time
    }

    /// Returns the summary, after sealing its open pane unless that pane has `time`.
    #[inline(always)]
    pub(crate) fn open_pane(&mut self, time: i64) -> &mut S {
        if let Some(previous_time) = self.open_time.replace(time)
            && previous_time != time
        {
            self.summary.seal();
            self.sealed_times.push_back(previous_time);
        }
        &mut self.summary
    }

    /// Evicts the panes whose time is before `start`.
    #[inline(always)]
    pub(crate) fn evict_before(&mut self, start: i64) {
        let is_expired = |time: &mut i64| *time < start;
        while self.sealed_times.pop_front_if(is_expired).is_some() {
            self.summary.evict();
        }
        if self.open_time.take_if(is_expired).is_some() {
            self.summary.seal();
            self.summary.evict();
        }
    }

    /// Removes all panes. Unlike eviction, this frees their memory.
    pub(crate) fn reset_to(&mut self, empty_summary: &S)
    where
        S: Clone,
    {
        self.summary.clone_from(empty_summary);
        self.sealed_times = VecDeque::new();
        self.open_time = None;
    }

    /// See [`Summary::prefetch`].
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        self.summary.prefetch();
        prefetch_ends(&self.sealed_times);
    }
}
