//! The interface of the rate limiters, all of which use exact integer arithmetic.

use crate::window::common::{InvalidWindow, require, require_nonzero_length};

/// A maximum number of requests per period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub(in crate::window) limit: u64,
    pub(in crate::window) period: u64,
}

impl Rate {
    /// Creates a rate of `limit` requests per `period`. Both must be from 1 to 2^62.
    pub fn new(limit: u64, period: u64) -> Result<Self, InvalidWindow> {
        require_nonzero_length(period)?;
        require(limit > 0, "the limit must be at least 1")?;
        require(
            limit.max(period) <= 1 << 62,
            "the limit and the period must be at most 2^62",
        )
        .map(|()| Self { limit, period })
    }

    /// Returns the maximum number of requests per period.
    pub fn limit(self) -> u64 {
        self.limit
    }

    /// Returns the length of the period.
    pub fn period(self) -> u64 {
        self.period
    }
}

/// The result of [`Limiter::acquire`]. A rejected request consumes no quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Decision {
    /// The request is allowed.
    Allowed,
    /// The request would be allowed after this delay, if no other is allowed first.
    RetryAfter(u64),
    /// The cost of the request exceeds the maximum that can be allowed at once.
    Never,
}

impl Decision {
    /// Returns true for [`Allowed`](Self::Allowed).
    pub fn is_allowed(self) -> bool {
        self == Self::Allowed
    }
}

/// A rate limiter.
pub trait Limiter {
    /// Decides whether to allow a request at `now`. `cost` is its weight, such as a number of
    /// bytes.
    fn acquire(&mut self, now: i64, cost: u64) -> Decision;

    /// Returns true if, from `now` on, this limiter is equivalent to a new one.
    fn is_idle(&self, now: i64) -> bool;

    /// Hints that the limiter is about to be used, so that its heap data is prefetched into the CPU
    /// cache.
    fn prefetch(&self) {}
}
