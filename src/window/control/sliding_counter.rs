//! The sliding-counter rate limiter.

use super::limiter::{Decision, Limiter, Rate};

/// Counts requests in fixed windows that start at multiples of the period. It estimates the count
/// in the sliding window as that of the current fixed window, plus that of the previous one
/// weighted by its overlap. A request is allowed if the estimate, including the request, is within
/// the limit.
///
/// ```
/// use rollsync::window::control::{Limiter, Rate, SlidingCounter};
///
/// let mut counter = SlidingCounter::new(Rate::new(50, 60)?);
/// assert!(counter.acquire(30, 42).is_allowed() && counter.acquire(75, 18).is_allowed());
/// assert_eq!(counter.estimate(75), 49.5);
/// assert!(!counter.acquire(75, 1).is_allowed());
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SlidingCounter {
    pub(in crate::window) rate: Rate,
    /// The counts of the fixed window that contains `now`, and of the previous one.
    pub(in crate::window) current: u64,
    pub(in crate::window) previous: u64,
    pub(in crate::window) now: i64,
}

impl SlidingCounter {
    /// Creates a limiter with no recorded requests.
    pub fn new(rate: Rate) -> Self {
        Self {
            rate,
            current: 0,
            previous: 0,
            now: i64::MIN,
        }
    }

    /// Returns the estimated number of requests in the period that ends at `now`.
    pub fn estimate(&self, now: i64) -> f64 {
        let counter = self.advance_to(now);
        counter.current as f64
            + counter.previous as f64 * counter.remaining_time() as f64 / self.rate.period as f64
    }

    /// Returns a copy of the counter at `now`, or at its own time if that is later.
    fn advance_to(&self, now: i64) -> Self {
        let now = self.now.max(now);
        let period = self.rate.period as i64;
        let (previous, current) = match now.div_euclid(period).abs_diff(self.now.div_euclid(period))
        {
            0 => (self.previous, self.current),
            1 => (self.current, 0),
            _ => (0, 0),
        };
        Self {
            rate: self.rate,
            current,
            previous,
            now,
        }
    }

    /// Returns the time until the current fixed window ends.
    fn remaining_time(&self) -> u64 {
        self.rate.period - self.now.rem_euclid(self.rate.period as i64) as u64
    }
}

impl Limiter for SlidingCounter {
    fn acquire(&mut self, now: i64, cost: u64) -> Decision {
        *self = self.advance_to(now);
        let Some(max_prior_cost) = self.rate.limit.checked_sub(cost) else {
            return Decision::Never;
        };
        // The count whose weight must decay, the maximum for its weighted value, and the time until
        // its weight is 0.
        let (decaying_count, max_weighted_count, decay_time) =
            match max_prior_cost.checked_sub(self.current) {
                Some(available) => (self.previous, available, self.remaining_time()),
                None => (
                    self.current,
                    max_prior_cost,
                    self.remaining_time() + self.rate.period,
                ),
            };
        let max_decay_time = (u128::from(max_weighted_count) * u128::from(self.rate.period))
            .checked_div(decaying_count.into())
            .unwrap_or(u128::MAX);
        if u128::from(decay_time) > max_decay_time {
            return Decision::RetryAfter(
                self.now
                    .abs_diff(now)
                    .saturating_add(decay_time - max_decay_time as u64),
            );
        }
        self.current += cost;
        Decision::Allowed
    }

    fn is_idle(&self, now: i64) -> bool {
        let counter = self.advance_to(now);
        counter.previous == 0 && counter.current == 0
    }
}
