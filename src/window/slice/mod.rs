//! Windows over in-memory data. Every search takes linear time, and returns the first of equally
//! good ranges.

mod grow;
mod rolling;
mod sums;
mod van_herk;

pub use grow::{
    Rule, anagrams, longest, longest_with_at_most, longest_within_budget, longest_without_repeats,
    ranges,
};
pub use rolling::{Statistic, rolling, rolling_into};
pub use sums::{best_sum, count_with_sum, shortest_reaching};
