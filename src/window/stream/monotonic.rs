//! The monotonic deque.

use std::cmp::Ordering;
use std::collections::VecDeque;

use super::aggregate::is_unordered;
use super::summary::{Accepts, Summary};

/// The minimum or maximum, or NaN if any value is NaN. A value is discarded once a newer one
/// dominates it, so for random data the deque's length is about the logarithm of the window's
/// length.
///
/// ```
/// use rollsync::window::stream::{CountWindow, MonotonicDeque};
///
/// let mut window = CountWindow::new(3, MonotonicDeque::max())?;
/// let maxima = [1, 3, -1, -3, 2].map(|value| {
///     window.push(value);
///     window.value().unwrap()
/// });
/// assert_eq!(maxima, [1, 3, 3, 3, 2]);
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
#[derive(Clone, Debug)]
pub struct MonotonicDeque<T> {
    /// Each candidate with its pane number, oldest first. Each takes precedence over all that
    /// follow it.
    candidates: VecDeque<(u64, T)>,
    preferred_order: Ordering,
    oldest_pane: u64,
    open_pane: u64,
}

impl<T> MonotonicDeque<T> {
    /// Creates a deque that computes the minimum.
    pub fn min() -> Self {
        Self {
            candidates: VecDeque::new(),
            preferred_order: Ordering::Less,
            oldest_pane: 0,
            open_pane: 0,
        }
    }

    /// Creates a deque that computes the maximum.
    pub fn max() -> Self {
        Self {
            preferred_order: Ordering::Greater,
            ..Self::min()
        }
    }
}

impl<T: Clone> Summary for MonotonicDeque<T> {
    type Output = Option<T>;

    fn seal(&mut self) {
        self.open_pane += 1;
    }

    fn evict(&mut self) {
        self.oldest_pane = self.open_pane.min(self.oldest_pane + 1);
        while self
            .candidates
            .pop_front_if(|(pane, _)| *pane < self.oldest_pane)
            .is_some()
        {}
    }

    fn value(&mut self) -> Option<T> {
        self.candidates.front().map(|(_, value)| value.clone())
    }
}

impl<T: Clone + PartialOrd> Accepts<T> for MonotonicDeque<T> {
    fn add(&mut self, value: T) {
        let is_dominated = |older: &T| {
            older
                .partial_cmp(&value)
                .map_or(is_unordered(&value), |order| order != self.preferred_order)
        };
        while self
            .candidates
            .pop_back_if(|(_, older)| is_dominated(older))
            .is_some()
        {}
        self.candidates.push_back((self.open_pane, value));
    }
}
