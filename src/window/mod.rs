//! Sliding windows, whose summaries are updated incrementally as the window moves.
//!
//! | module | purpose |
//! |---|---|
//! | [`slice`](mod@slice) | in-memory data: best and longest ranges, rolling statistics |
//! | [`stream`] | incrementally arriving values: the last *n*, or those within a duration |
//! | [`event`] | keyed events with timestamps: hopping and session windows, allowed lateness |
//! | [`control`] | rate limiters, a circuit breaker, burn-rate alerts, a send window |
//! | `redis` | limiters and panes shared between machines, with the cargo feature `redis` |
//!
//! This module never reads a clock. A time is an `i64` and a duration is a `u64`, in any consistent
//! unit. A window of length `w` that ends at `t` covers `(t − w, t]`, so a value of age exactly `w`
//! has expired.
//!
//! Expired floats are never subtracted, so their rounding error, NaN or infinity does not affect
//! later windows.
//!
//! ```
//! use rollsync::window::stream::{Max, TimeWindow, TwoStack};
//!
//! let mut noise = TimeWindow::new(30, TwoStack::new(Max))?;
//! noise.push(0, 71.5);
//! noise.push(20, 64.0);
//! assert_eq!(noise.value(29), Some(71.5));
//! assert_eq!(noise.value(30), Some(64.0));
//! # Ok::<(), rollsync::window::InvalidWindow>(())
//! ```

mod common;
pub mod control;
pub(crate) mod engine;
pub mod event;
#[cfg(feature = "redis")]
pub mod redis;
pub mod slice;
pub mod stream;

pub use common::InvalidWindow;
