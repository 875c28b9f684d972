//! The token-bucket rate limiter.

use super::limiter::{Decision, Limiter, Rate};

/// A bucket that is refilled with tokens at the rate, up to its capacity. Each allowed request
/// consumes as many tokens as its cost. The bucket starts full.
///
/// ```
/// use rollsync::window::control::{Decision, Limiter, Rate, TokenBucket};
///
/// let mut bucket = TokenBucket::new(Rate::new(10, 1000)?).with_capacity(2);
/// assert_eq!(bucket.acquire(0, 2), Decision::Allowed);
/// assert_eq!(bucket.acquire(30, 1), Decision::RetryAfter(70));
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TokenBucket {
    rate: Rate,
    capacity: u64,
    /// The number of tokens below `capacity` at `now`, multiplied by the period to keep it an
    /// integer.
    scaled_deficit: u128,
    now: i64,
}

impl TokenBucket {
    /// Creates a bucket whose capacity is the rate's limit.
    pub fn new(rate: Rate) -> Self {
        Self {
            rate,
            capacity: rate.limit,
            scaled_deficit: 0,
            now: i64::MIN,
        }
    }

    /// Sets the capacity, which is the maximum burst.
    pub fn with_capacity(self, capacity: u64) -> Self {
        Self { capacity, ..self }
    }

    fn compute_deficit_at(&self, now: i64) -> u128 {
        self.scaled_deficit.saturating_sub(
            u128::from(self.now.max(now).abs_diff(self.now)) * u128::from(self.rate.limit),
        )
    }
}

impl Limiter for TokenBucket {
    fn acquire(&mut self, now: i64, cost: u64) -> Decision {
        self.scaled_deficit = self.compute_deficit_at(now);
        self.now = self.now.max(now);
        let Some(max_deficit) = self.capacity.checked_sub(cost) else {
            return Decision::Never;
        };
        let excess = self
            .scaled_deficit
            .saturating_sub(u128::from(max_deficit) * u128::from(self.rate.period));
        if excess > 0 {
            let delay =
                excess.div_ceil(self.rate.limit.into()) + u128::from(self.now.abs_diff(now));
            return Decision::RetryAfter(delay.try_into().unwrap_or(u64::MAX));
        }
        self.scaled_deficit += u128::from(cost) * u128::from(self.rate.period);
        Decision::Allowed
    }

    fn is_idle(&self, now: i64) -> bool {
        self.compute_deficit_at(now) == 0
    }
}
