//! The sliding-log rate limiter.

use std::collections::VecDeque;

use super::limiter::{Decision, Limiter, Rate};
use crate::window::common::{is_expired, prefetch_ends};

/// Allows a request if its cost, plus that of the requests allowed in the last period, is within
/// the limit.
///
/// ```
/// use rollsync::window::control::{Decision, Limiter, Rate, SlidingLog};
///
/// let mut log = SlidingLog::new(Rate::new(5, 60)?);
/// for time in [0, 8, 15, 22, 40, 52, 61, 70] {
///     let expected = if time == 52 { Decision::RetryAfter(8) } else { Decision::Allowed };
///     assert_eq!(log.acquire(time, 1), expected);
/// }
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
#[derive(Clone, Debug)]
pub struct SlidingLog {
    rate: Rate,
    /// The allowed requests, oldest first.
    log: VecDeque<LogEntry>,
    /// The `cumulative_cost` of the last expired entry.
    expired_cost: u64,
    now: i64,
}

#[derive(Clone, Copy, Debug)]
struct LogEntry {
    time: i64,
    /// The wrapping sum of the costs of all allowed requests, up to and including this one.
    cumulative_cost: u64,
}

impl SlidingLog {
    /// Creates a limiter with no recorded requests.
    pub fn new(rate: Rate) -> Self {
        Self {
            rate,
            log: VecDeque::new(),
            expired_cost: 0,
            now: i64::MIN,
        }
    }
}

impl Limiter for SlidingLog {
    fn prefetch(&self) {
        prefetch_ends(&self.log);
    }

    fn acquire(&mut self, now: i64, cost: u64) -> Decision {
        self.now = self.now.max(now);
        while let Some(entry) = self
            .log
            .pop_front_if(|entry| is_expired(entry.time, self.rate.period, self.now))
        {
            self.expired_cost = entry.cumulative_cost;
        }
        let Some(max_prior_cost) = self.rate.limit.checked_sub(cost) else {
            return Decision::Never;
        };
        let total_cost = self
            .log
            .back()
            .map_or(self.expired_cost, |last| last.cumulative_cost);
        if total_cost.wrapping_sub(self.expired_cost) > max_prior_cost {
            // The request fits once this entry has expired.
            let blocking_index = self.log.partition_point(|entry| {
                total_cost.wrapping_sub(entry.cumulative_cost) > max_prior_cost
            });
            let expiry_time = self.log[blocking_index]
                .time
                .saturating_add_unsigned(self.rate.period);
            return Decision::RetryAfter(expiry_time.abs_diff(now));
        }
        if cost > 0 {
            self.log.push_back(LogEntry {
                time: self.now,
                cumulative_cost: total_cost.wrapping_add(cost),
            });
        }
        Decision::Allowed
    }

    fn is_idle(&self, now: i64) -> bool {
        self.log
            .back()
            .is_none_or(|last| is_expired(last.time, self.rate.period, now))
    }
}
