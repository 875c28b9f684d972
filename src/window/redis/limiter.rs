//! The sliding log and the sliding counter, each implemented as one Lua script.

use redis::{ConnectionLike, RedisResult, Script};

use super::command::{compute_ttl_millis, require_valid_argument};
use crate::window::control::{Decision, Limiter, Rate, SlidingCounter};
use crate::window::event::Late;

/// A per-key limiter whose state is on the Redis server, so that the limit applies to all clients
/// combined. Idle keys expire.
pub struct SharedLimiter {
    prefix: String,
    rate: Rate,
    algorithm: Algorithm,
    script: Script,
}

#[derive(Clone, Copy)]
enum Algorithm {
    SlidingLog,
    SlidingCounter,
}

struct ScriptResult {
    decision: Decision,
    /// The amount by which the request is more than one period behind the server's state, or 0.
    excess_lag: u64,
}

impl SharedLimiter {
    /// Creates a shared [`SlidingLog`](crate::window::control::SlidingLog). Limiters with the same
    /// `name` and period share their state.
    ///
    /// The limit applies to the times that the clients supply, even if their clocks differ. A
    /// request that is more than one period behind the last allowed request is rejected.
    pub fn log(name: &str, rate: Rate) -> Self {
        Self {
            prefix: format!("{name}:log:{}:", rate.period),
            rate,
            algorithm: Algorithm::SlidingLog,
            script: Script::new(include_str!("log.lua")),
        }
    }

    /// Creates a shared [`SlidingCounter`]. Limiters with the same `name` and period share their
    /// state.
    ///
    /// A request that is more than one period behind the last request is rejected and consumes no
    /// quota.
    pub fn counter(name: &str, rate: Rate) -> Self {
        Self {
            prefix: format!("{name}:counter:{}:", rate.period),
            rate,
            algorithm: Algorithm::SlidingCounter,
            script: Script::new(include_str!("counter.lua")),
        }
    }

    /// Decides whether to allow one request for `key` at `now`.
    pub fn acquire(
        &self,
        connection: &mut impl ConnectionLike,
        key: &[u8],
        now: i64,
    ) -> RedisResult<Decision> {
        self.run_script(connection, key, now)
            .map(|result| result.decision)
    }

    /// Like [`acquire`](Self::acquire), but returns [`Late`] for a request that is rejected because
    /// it is more than one period behind the other clients.
    pub fn acquire_unless_late(
        &self,
        connection: &mut impl ConnectionLike,
        key: &[u8],
        now: i64,
    ) -> RedisResult<Result<Decision, Late>> {
        let ScriptResult {
            decision,
            excess_lag,
        } = self.run_script(connection, key, now)?;
        Ok(if excess_lag == 0 {
            Ok(decision)
        } else {
            Err(Late { by: excess_lag })
        })
    }

    fn run_script(
        &self,
        connection: &mut impl ConnectionLike,
        key: &[u8],
        now: i64,
    ) -> RedisResult<ScriptResult> {
        let Rate { limit, period } = self.rate;
        require_valid_argument(
            now.unsigned_abs().saturating_add(2 * period).max(limit) <= 1 << 53,
            "the limit, and the time's magnitude plus two periods, must be at most 2^53",
        )?;
        let mut invocation = self.script.key([self.prefix.as_bytes(), key].concat());
        invocation
            .arg(now)
            .arg(period)
            .arg(limit)
            .arg(compute_ttl_millis(2 * period));
        match self.algorithm {
            Algorithm::SlidingLog => {
                let (delay, excess_lag) = invocation.invoke(connection)?;
                let decision = if delay == 0 {
                    Decision::Allowed
                } else {
                    Decision::RetryAfter(delay)
                };
                Ok(ScriptResult {
                    decision,
                    excess_lag,
                })
            }
            Algorithm::SlidingCounter => {
                let (is_allowed, latest_time, previous, current, excess_lag) =
                    invocation.invoke::<(bool, _, _, _, u64)>(connection)?;
                let mut counter = SlidingCounter {
                    rate: self.rate,
                    previous,
                    current,
                    now: latest_time,
                };
                let decision = match counter.acquire(now, 1) {
                    _ if is_allowed => Decision::Allowed,
                    // The request is late, or the script's floating-point product was rounded
                    // differently.
                    Decision::Allowed => Decision::RetryAfter(excess_lag.max(1)),
                    rejection => rejection,
                };
                Ok(ScriptResult {
                    decision,
                    excess_lag,
                })
            }
        }
    }
}
