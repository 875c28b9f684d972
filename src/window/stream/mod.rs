//! Windows over values that arrive incrementally.
//!
//! A [`CountWindow`] or [`TimeWindow`] determines the values in the window, and a [`Summary`]
//! aggregates them:
//!
//! | summary | computes | cost per value |
//! |---|---|---|
//! | [`TwoStack`] | any [`Aggregate`]: [`Count`], [`Sum`], [`Mean`], [`Min`], [`Max`], [`First`], [`Last`], [`Variance`], [`ApproxDistinct`], [`ApproxQuantile`], a pair of them, or your own | 3 calls of `combine`, amortised |
//! | [`MonotonicDeque`] | the minimum or maximum, storing only the candidates | O(1) amortised |
//! | [`RunningSum`] | the sum of integers | O(1) |
//! | [`Quantile`] | an exact quantile | O(log k) amortised |
//! | [`Distinct`] | the exact number of distinct values | O(1) amortised |

mod aggregate;
mod distinct;
mod monotonic;
mod quantile;
mod running_sum;
mod sketch;
mod sliding;
mod summary;
mod timed_panes;
mod two_stack;

pub use aggregate::{
    Aggregate, Count, First, Last, Max, Mean, Min, Moments, Sum, Summand, Variance,
};
pub use distinct::Distinct;
pub use monotonic::MonotonicDeque;
pub use quantile::Quantile;
pub(super) use quantile::interpolate;
pub use running_sum::RunningSum;
pub use sketch::{ApproxDistinct, ApproxQuantile, DistinctSketch, QuantileSketch};
pub use sliding::{CountWindow, TimeWindow};
pub use summary::{Accepts, Summary};
pub(crate) use timed_panes::TimedPanes;
pub use two_stack::TwoStack;
