//! The circuit breaker.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::window::common::{InvalidWindow, require};
use crate::window::stream::{Count, CountWindow, Sum, TimeWindow, TwoStack};

/// The window of calls over which a breaker computes the failure rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// This number of most recent calls.
    Calls(u64),
    /// The calls that ended within this duration.
    Time(u64),
}

/// The conditions under which a breaker opens and closes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BreakerPolicy {
    /// The window of calls that is evaluated.
    pub span: Span,
    /// The minimum number of calls in the window for the breaker to open.
    pub least_calls: u64,
    /// The fraction of failed calls at which the breaker opens: above 0, and at most 1.
    pub failure_share: f64,
    /// The duration for which the breaker stays open before it permits probe calls.
    pub cooldown: u64,
    /// The number of probe calls. The breaker closes if all succeed, and reopens if one fails.
    pub probes: u32,
}

/// The error for a call that a breaker rejects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the circuit is open")]
pub struct Open {
    /// The time until a probe is permitted, or 0 if all probes are in progress.
    pub retry_after: u64,
}

/// Rejects calls to a service whose failure rate is too high, and permits a few probe calls after a
/// cooldown to detect recovery. It is safe to share between threads.
///
/// ```
/// use rollsync::window::control::{BreakerPolicy, CircuitBreaker, Span};
///
/// let policy = BreakerPolicy { span: Span::Calls(10), least_calls: 2, failure_share: 0.5, cooldown: 30, probes: 1 };
/// let breaker = CircuitBreaker::new(policy)?;
/// breaker.acquire(0).unwrap().succeed(0);
/// breaker.acquire(1).unwrap().fail(1);
/// assert_eq!(breaker.acquire(11).err().unwrap().retry_after, 20);
/// breaker.acquire(31).unwrap().succeed(32);
/// assert!(breaker.is_closed());
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
pub struct CircuitBreaker {
    policy: BreakerPolicy,
    empty_history: CallHistory,
    current: Mutex<VersionedState>,
}

struct VersionedState {
    state: State,
    /// Incremented when a call's outcome ends a state. Permits of an earlier generation are
    /// ignored.
    generation: u64,
}

#[derive(Clone, Copy)]
struct CallReport {
    end_time: i64,
    has_failed: bool,
}

type FailureCounts = TwoStack<u8, (Count, Sum)>;

#[derive(Clone)]
enum CallHistory {
    ByCount(CountWindow<FailureCounts>),
    ByTime(TimeWindow<FailureCounts>),
}

enum State {
    Closed(Box<CallHistory>),
    Open {
        until: i64,
    },
    HalfOpen {
        remaining_probes: u32,
        success_count: u32,
    },
}

/// Permission to make one call. If it is dropped without a reported outcome, the call counts as
/// neither a success nor a failure, and its probe slot is released.
#[must_use]
pub struct Permit<'a> {
    breaker: &'a CircuitBreaker,
    generation: u64,
    report: Option<CallReport>,
}

impl CircuitBreaker {
    /// Creates a breaker in the closed state.
    pub fn new(policy: BreakerPolicy) -> Result<Self, InvalidWindow> {
        require(
            policy.failure_share > 0.0 && policy.failure_share <= 1.0,
            "failure_share must be above 0 and at most 1",
        )?;
        require(policy.probes > 0, "probes must be at least 1")?;
        let failures = TwoStack::new((Count, Sum));
        let empty_history = match policy.span {
            Span::Calls(len) => {
                require(
                    policy.least_calls <= len,
                    "least_calls must not exceed the number of calls in span",
                )?;
                CallHistory::ByCount(CountWindow::new(len, failures)?)
            }
            Span::Time(len) => CallHistory::ByTime(TimeWindow::new(len, failures)?),
        };
        Ok(Self {
            policy,
            current: Mutex::new(VersionedState {
                state: State::Closed(Box::new(empty_history.clone())),
                generation: 0,
            }),
            empty_history,
        })
    }

    /// Returns a permit for one call at `now`, or [`Open`] if the call is rejected.
    pub fn acquire(&self, now: i64) -> Result<Permit<'_>, Open> {
        let VersionedState { state, generation } = &mut *self.lock_state();
        match state {
            State::Closed(_) => {}
            State::Open { until } if now < *until => {
                return Err(Open {
                    retry_after: until.abs_diff(now),
                });
            }
            State::Open { .. } => {
                *state = State::HalfOpen {
                    remaining_probes: self.policy.probes - 1,
                    success_count: 0,
                }
            }
            State::HalfOpen {
                remaining_probes, ..
            } => {
                *remaining_probes = remaining_probes
                    .checked_sub(1)
                    .ok_or(Open { retry_after: 0 })?
            }
        }
        Ok(Permit {
            breaker: self,
            generation: *generation,
            report: None,
        })
    }

    /// Returns true if the breaker permits all calls.
    pub fn is_closed(&self) -> bool {
        matches!(self.lock_state().state, State::Closed(_))
    }

    fn lock_state(&self) -> MutexGuard<'_, VersionedState> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records `report` in `state`. Returns the next state if the report causes a transition.
    fn apply_report(&self, state: &mut State, report: Option<CallReport>) -> Option<State> {
        let open_at = |now: i64| State::Open {
            until: now.saturating_add_unsigned(self.policy.cooldown),
        };
        match (state, report) {
            (State::Closed(history), Some(report)) => {
                let (call_count, failure_count) = history.record_call(report);
                (call_count >= self.policy.least_calls
                    && failure_count as f64 / call_count as f64 >= self.policy.failure_share)
                    .then(|| open_at(report.end_time))
            }
            (State::HalfOpen { .. }, Some(report)) if report.has_failed => {
                Some(open_at(report.end_time))
            }
            (State::HalfOpen { success_count, .. }, Some(_)) => {
                *success_count += 1;
                (*success_count == self.policy.probes)
                    .then(|| State::Closed(Box::new(self.empty_history.clone())))
            }
            (
                State::HalfOpen {
                    remaining_probes, ..
                },
                None,
            ) => {
                *remaining_probes += 1;
                None
            }
            (State::Closed(_), None) | (State::Open { .. }, _) => None,
        }
    }
}

impl CallHistory {
    /// Returns the number of calls and of failures in the window, including this call.
    fn record_call(
        &mut self,
        CallReport {
            end_time,
            has_failed,
        }: CallReport,
    ) -> (u64, i128) {
        match self {
            Self::ByCount(window) => {
                window.push(u8::from(has_failed));
                window.value()
            }
            Self::ByTime(window) => {
                window.push(end_time, u8::from(has_failed));
                window.value(end_time)
            }
        }
    }
}

impl Permit<'_> {
    /// Reports that the call succeeded at `now`.
    pub fn succeed(mut self, now: i64) {
        self.report = Some(CallReport {
            end_time: now,
            has_failed: false,
        });
    }

    /// Reports that the call failed at `now`.
    pub fn fail(mut self, now: i64) {
        self.report = Some(CallReport {
            end_time: now,
            has_failed: true,
        });
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let current = &mut *self.breaker.lock_state();
        if current.generation == self.generation
            && let Some(next_state) = self.breaker.apply_report(&mut current.state, self.report)
        {
            match next_state {
                State::Open { until } => log::debug!("circuit breaker opened until time {until}"),
                _ => log::debug!("circuit breaker closed"),
            }
            current.state = next_state;
            current.generation += 1;
        }
    }
}
