//! A sliding sum that subtracts each evicted pane.

use std::collections::VecDeque;

use super::aggregate::Summand;
use super::summary::{Accepts, Summary};

/// The sum of integers, maintained by subtracting each evicted pane. That is exact only for
/// integers; use [`Sum`](super::Sum) for floats.
#[derive(Clone, Debug, Default)]
pub struct RunningSum {
    sealed_sums: VecDeque<i128>,
    open_sum: i128,
    sealed_total: i128,
}

impl Summary for RunningSum {
    type Output = i128;

    #[inline]
    fn seal(&mut self) {
        self.sealed_total += self.open_sum;
        self.sealed_sums
            .push_back(std::mem::take(&mut self.open_sum));
    }

    #[inline]
    fn evict(&mut self) {
        self.sealed_total -= self.sealed_sums.pop_front().unwrap_or(0);
    }

    #[inline]
    fn value(&mut self) -> i128 {
        self.sealed_total + self.open_sum
    }
}

impl<T: Summand<Total = i128>> Accepts<T> for RunningSum {
    #[inline]
    fn add(&mut self, value: T) {
        self.open_sum += value.total();
    }
}
