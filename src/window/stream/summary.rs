//! The interface between a window and the aggregation of its values.

/// An incremental aggregate over a queue of panes. A pane is a group of values that expire
/// together: a single value, the values of one timestamp, or those between two boundaries of
/// hopping windows.
///
/// Values are [added](Accepts::add) to the newest pane, which is open.
pub trait Summary {
    /// The result type.
    type Output;

    /// Seals the open pane, even if it is empty, and opens a new one.
    fn seal(&mut self);

    /// Removes the oldest sealed pane, if there is one.
    fn evict(&mut self);

    /// Returns the result for all panes, including the open one.
    fn value(&mut self) -> Self::Output;

    /// Hints that the summary is about to be used, so that its heap data is prefetched into the CPU
    /// cache.
    fn prefetch(&self) {}
}

/// A [`Summary`] that accepts values of type `T`.
pub trait Accepts<T>: Summary {
    /// Adds `value` to the open pane.
    fn add(&mut self, value: T);
}
