//! The interface of hopping and session windows.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Range;

use crate::window::stream::{Accepts, Summary};

/// The result type of a closed window of `W`.
pub type OutputOf<W> = <<W as EventWindows>::Summary as Summary>::Output;

/// Keyed windows that close as event time advances. `emit` receives the time range, key and result
/// of each closed window that contains an event, sorted by end time and then by key.
pub trait EventWindows {
    /// The type by which events are grouped; `()` for no grouping.
    type Key: Hash + Eq;
    /// The summary that aggregates the values of one key.
    type Summary: Summary;

    /// Closes the windows that end at or before `time`, and adds an event. A `time` that is earlier
    /// than the latest time seen is treated as that latest time.
    fn push<Q, T>(
        &mut self,
        time: i64,
        key: &Q,
        value: T,
        emit: impl FnMut(Range<i64>, &Self::Key, OutputOf<Self>),
    ) where
        Q: Hash + Eq + ToOwned<Owned = Self::Key> + ?Sized,
        Self::Key: Borrow<Q>,
        Self::Summary: Accepts<T>;

    /// Hints that the next events have `keys`. If the keys exceed the CPU cache, prefetching a few
    /// dozen at a time makes [`push`](Self::push) several times faster.
    fn prefetch(&self, _keys: impl Iterator<Item = Self::Key>) {}

    /// Closes the windows that cannot contain an event at `time` or later. `i64::MAX` closes all
    /// windows.
    fn advance(&mut self, time: i64, emit: impl FnMut(Range<i64>, &Self::Key, OutputOf<Self>));

    /// Moves the current time back to `time` after an [`advance`](Self::advance) beyond it, so that
    /// later events keep their own times. `time` must not be before the last event. Closed windows
    /// stay closed. The default implementation does nothing.
    fn rewind(&mut self, _time: i64) {}
}
