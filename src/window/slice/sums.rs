//! Searches for ranges by their sum.

use std::collections::VecDeque;
use std::ops::Range;

use crate::window::common::{HashMap, InvalidWindow, require};
use crate::window::stream::{CountWindow, Sum, Summand, TwoStack};

/// Returns the range of `len` consecutive values with the maximum sum, and that sum. The sum is NaN
/// only if that of every range is.
///
/// ```
/// use rollsync::window::slice::best_sum;
///
/// assert_eq!(best_sum(&[4_i64, 2, 7, 1, 8, 3, 5, 6, 2, 9], 3), Ok((7..10, 17)));
/// assert!(best_sum(&[1.5, 2.5], 3).is_err());
/// ```
pub fn best_sum<T: Summand>(
    values: &[T],
    len: usize,
) -> Result<(Range<usize>, T::Total), InvalidWindow> {
    require(len <= values.len(), "the window is longer than the data")?;
    let mut window = CountWindow::new(len as u64, TwoStack::new(Sum))?;
    for &value in &values[..len] {
        window.push(value);
    }
    let mut best = (0..len, window.value());
    for (&value, start) in values[len..].iter().zip(1..) {
        window.push(value);
        let sum = window.value();
        // If the sums are unordered, one is NaN. The new sum is then better unless it is NaN.
        if sum
            .partial_cmp(&best.1)
            .map_or(sum.partial_cmp(&sum).is_some(), |order| order.is_gt())
        {
            best = (start..start + len, sum);
        }
    }
    Ok(best)
}

/// Returns the sums of the first 0, 1, 2, … values.
fn compute_prefix_sums<T: Summand<Total = i128>>(values: &[T]) -> impl Iterator<Item = i128> {
    let running_sums = values.iter().scan(0, |sum, value| {
        *sum += value.total();
        Some(*sum)
    });
    std::iter::once(0).chain(running_sums)
}

/// Returns the number of non-empty ranges of `values` whose sum equals `sum`.
///
/// ```
/// assert_eq!(rollsync::window::slice::count_with_sum(&[1, -1, 1, 2], 2), 2);
/// ```
pub fn count_with_sum<T: Summand<Total = i128>>(values: &[T], sum: i128) -> u64 {
    let mut prefix_counts = HashMap::<i128, u64>::default();
    let counts_by_end = compute_prefix_sums(values).map(|prefix| {
        let count = prefix
            .checked_sub(sum)
            .and_then(|start| prefix_counts.get(&start))
            .copied();
        *prefix_counts.entry(prefix).or_default() += 1;
        count.unwrap_or(0)
    });
    counts_by_end.sum()
}

/// Returns the shortest non-empty range of `values` whose sum is at least `sum`. Values may be
/// negative.
///
/// ```
/// assert_eq!(rollsync::window::slice::shortest_reaching(&[1, -1, 5], 5), Some(2..3));
/// ```
pub fn shortest_reaching<T: Summand<Total = i128>>(
    values: &[T],
    sum: i128,
) -> Option<Range<usize>> {
    // Candidate starts, with increasing prefix sums. A later start whose prefix sum is not greater
    // dominates an earlier one.
    let mut starts = VecDeque::<(usize, i128)>::new();
    let mut best: Option<Range<usize>> = None;
    for (end, prefix) in compute_prefix_sums(values).enumerate() {
        while let Some(&(start, _)) = starts
            .front()
            .filter(|(_, start_prefix)| prefix - start_prefix >= sum)
        {
            best = best
                .filter(|best| best.len() <= end - start)
                .or(Some(start..end));
            starts.pop_front();
        }
        while starts
            .pop_back_if(|(_, start_prefix)| *start_prefix >= prefix)
            .is_some()
        {}
        starts.push_back((end, prefix));
    }
    best
}
