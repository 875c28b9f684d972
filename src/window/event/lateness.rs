//! Reorders events by time, up to an allowed lateness.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::windows::{EventWindows, OutputOf};
use crate::window::stream::Accepts;

/// The error for an event whose time is before the watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an event exceeds the allowed lateness by {by}")]
pub struct Late {
    /// The amount by which the event exceeds the allowed lateness.
    pub by: u64,
}

/// Returns events sorted by time, and by order of arrival for equal times.
///
/// An event is buffered until the watermark reaches its time. The watermark is the latest time
/// minus the allowed lateness, and an event before it is rejected.
#[derive(Clone, Debug)]
pub struct Reorder<T> {
    lateness: u64,
    watermark: i64,
    /// The events that arrived in order, which is the common case.
    in_order: VecDeque<(i64, T)>,
    /// The other events, keyed by time and sequence number.
    out_of_order: BTreeMap<(i64, u64), T>,
    out_of_order_count: u64,
}

impl<T> Reorder<T> {
    /// Creates a buffer that accepts events up to `lateness` before the latest time.
    pub fn new(lateness: u64) -> Self {
        Self {
            lateness,
            watermark: i64::MIN,
            in_order: VecDeque::new(),
            out_of_order: BTreeMap::new(),
            out_of_order_count: 0,
        }
    }

    /// Buffers `event`, or returns [`Late`] if `time` is before the watermark.
    #[inline]
    pub fn push(&mut self, time: i64, event: T) -> Result<(), Late> {
        if time < self.watermark {
            return Err(Late {
                by: self.watermark.abs_diff(time),
            });
        }
        if self
            .in_order
            .back()
            .is_none_or(|&(latest, _)| time >= latest)
        {
            self.in_order.push_back((time, event));
            self.advance(time);
        } else {
            self.out_of_order_count += 1;
            self.out_of_order
                .insert((time, self.out_of_order_count), event);
        }
        Ok(())
    }

    /// Advances the watermark as if an event had arrived at `time`.
    #[inline]
    pub fn advance(&mut self, time: i64) {
        self.watermark = self
            .watermark
            .max(time.saturating_sub_unsigned(self.lateness));
    }

    /// Advances the watermark to `i64::MAX`, so that every event can be popped.
    pub fn finish(&mut self) {
        self.watermark = i64::MAX;
    }

    /// Returns the watermark. Events before it are rejected.
    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// Removes and returns the earliest event, if the watermark has reached its time.
    #[inline]
    pub fn pop(&mut self) -> Option<(i64, T)> {
        // An out-of-order event is earlier than the last in-order event, and arrived after every
        // in-order event of the same time.
        let &(in_order_time, _) = self.in_order.front()?;
        match self
            .out_of_order
            .first_entry()
            .filter(|first| first.key().0 < in_order_time)
        {
            Some(first) => {
                (first.key().0 <= self.watermark).then(|| (first.key().0, first.remove()))
            }
            None if in_order_time <= self.watermark => self.in_order.pop_front(),
            None => None,
        }
    }
}

/// Wraps windows so that they accept events in any order, up to an allowed lateness. Each window
/// closes later by that lateness, with the same result as for sorted events.
pub struct Lenient<W: EventWindows, T> {
    windows: W,
    reorder_buffer: Reorder<(W::Key, T)>,
}

impl<W: EventWindows<Key: Clone, Summary: Accepts<T>>, T> Lenient<W, T> {
    /// Accepts events up to `lateness` before the latest time.
    pub fn new(windows: W, lateness: u64) -> Self {
        Self {
            windows,
            reorder_buffer: Reorder::new(lateness),
        }
    }

    /// Adds an event unless it is [`Late`], and calls `emit` for each window that is complete.
    pub fn push(
        &mut self,
        time: i64,
        key: W::Key,
        value: T,
        emit: impl FnMut(Range<i64>, &W::Key, OutputOf<W>),
    ) -> Result<(), Late> {
        self.reorder_buffer
            .push(time, (key, value))
            .map(|()| self.release_events(emit))
    }

    /// Advances the watermark as if an event had arrived at `time`. Use it for an idle stream.
    pub fn advance(&mut self, time: i64, emit: impl FnMut(Range<i64>, &W::Key, OutputOf<W>)) {
        self.reorder_buffer.advance(time);
        self.release_events(emit);
    }

    /// Closes all windows.
    pub fn finish(mut self, emit: impl FnMut(Range<i64>, &W::Key, OutputOf<W>)) {
        self.reorder_buffer.finish();
        self.release_events(emit);
    }

    fn release_events(&mut self, mut emit: impl FnMut(Range<i64>, &W::Key, OutputOf<W>)) {
        while let Some((time, (key, value))) = self.reorder_buffer.pop() {
            self.windows.push(time, &key, value, &mut emit);
        }
        self.windows.advance(self.reorder_buffer.watermark(), emit);
    }
}
