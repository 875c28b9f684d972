//! Window-based controls: rate limiters, a circuit breaker, burn-rate alerts and flow control.
//!
//! | limiter | enforces | memory |
//! |---|---|---|
//! | [`SlidingLog`] | the limit in every window, exactly | one entry per allowed request in the window |
//! | [`SlidingCounter`] | the limit on an estimate from two fixed windows | constant |
//! | [`TokenBucket`] | the average rate, with bursts up to its capacity | constant |
//!
//! [`Keyed`] maintains one limiter per key, and is safe to share between threads. All limiters
//! treat a time that is earlier than the latest time seen as that latest time.

mod breaker;
mod burn;
mod keyed;
mod limiter;
mod send;
mod sliding_counter;
mod sliding_log;
mod token_bucket;

pub use breaker::{BreakerPolicy, CircuitBreaker, Open, Permit, Span};
pub use burn::{BurnAlert, BurnAlerts, BurnRule};
pub use keyed::Keyed;
pub use limiter::{Decision, Limiter, Rate};
pub use send::{BadAck, SendWindow};
pub use sliding_counter::SlidingCounter;
pub use sliding_log::SlidingLog;
pub use token_bucket::TokenBucket;
