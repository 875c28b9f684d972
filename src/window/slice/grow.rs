//! The two-pointer window: it grows at its end, and shrinks at its start until a rule is satisfied.

use std::hash::Hash;
use std::ops::Range;

use crate::window::common::HashMap;

/// A monotone predicate: if a range satisfies it, so does every subrange.
///
/// ```
/// use rollsync::window::slice::{Rule, longest};
///
/// /// At most two failures.
/// struct Failures(u32);
///
/// impl Rule<&bool> for Failures {
///     fn enter(&mut self, up: &bool) { self.0 += u32::from(!up) }
///     fn leave(&mut self, up: &bool) { self.0 -= u32::from(!up) }
///     fn holds(&self) -> bool { self.0 <= 2 }
/// }
///
/// let up = [false, true, false, true, true, false, true, true, false];
/// assert_eq!(longest(&up, Failures(0)), 1..8);
/// ```
pub trait Rule<T> {
    /// Adds `item` at the end of the window.
    fn enter(&mut self, item: T);

    /// Removes `item` from the start of the window.
    fn leave(&mut self, item: T);

    /// Returns true if the window satisfies the rule.
    fn holds(&self) -> bool;
}

/// Returns, for each item, the longest range that ends with it and satisfies `rule`. It may be
/// empty.
pub fn ranges<'a, T>(
    items: &'a [T],
    mut rule: impl Rule<&'a T>,
) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    items.iter().zip(1..).map(move |(item, end)| {
        rule.enter(item);
        while start < end && !rule.holds() {
            rule.leave(&items[start]);
            start += 1;
        }
        start..end
    })
}

/// Returns the longest range that satisfies `rule`.
pub fn longest<'a, T>(items: &'a [T], rule: impl Rule<&'a T>) -> Range<usize> {
    ranges(items, rule).fold(0..0, |best, range| {
        if range.len() > best.len() {
            range
        } else {
            best
        }
    })
}

/// Returns the longest range in which no item occurs twice.
///
/// ```
/// use rollsync::window::slice::longest_without_repeats;
///
/// assert_eq!(&"datastream"[longest_without_repeats(b"datastream")], "stream");
/// assert_eq!(longest_without_repeats(b"abba"), 0..2);
/// ```
pub fn longest_without_repeats<T: Hash + Eq>(items: &[T]) -> Range<usize> {
    longest(
        items,
        DistinctCountRule {
            counts: HashMap::default(),
            len: 0,
            predicate: |distinct_count, len| distinct_count == len,
        },
    )
}

/// Returns the longest range with at most `max_distinct` distinct items.
///
/// ```
/// assert_eq!(rollsync::window::slice::longest_with_at_most(b"eceba", 2), 0..3);
/// ```
pub fn longest_with_at_most<T: Hash + Eq>(items: &[T], max_distinct: usize) -> Range<usize> {
    longest(
        items,
        DistinctCountRule {
            counts: HashMap::default(),
            len: 0,
            predicate: |distinct_count, _| distinct_count <= max_distinct,
        },
    )
}

/// Returns the longest range whose `costs` sum to at most `budget`.
///
/// ```
/// assert_eq!(rollsync::window::slice::longest_within_budget(&[9_u32, 1, 2, 3, 9], 7), 1..4);
/// ```
pub fn longest_within_budget<T: Copy + Into<u64>>(costs: &[T], budget: u64) -> Range<usize> {
    longest(costs, BudgetRule(budget.into()))
}

/// Returns the start index of each range that is a permutation of `pattern`.
///
/// ```
/// assert!(rollsync::window::slice::anagrams(b"cbaebabacd", b"abc").eq([0, 6]));
/// ```
pub fn anagrams<'a, T: Hash + Eq>(items: &'a [T], pattern: &'a [T]) -> impl Iterator<Item = usize> {
    let mut rule = SubMultisetRule {
        remaining: HashMap::default(),
        excess_count: 0,
    };
    for item in pattern {
        *rule.remaining.entry(item).or_default() += 1;
    }
    let ranges = std::iter::once(0..0).chain(ranges(items, rule));
    ranges
        .filter(|range| range.len() == pattern.len())
        .map(|range| range.start)
}

/// Satisfied if `predicate` accepts the window's number of distinct items and its length.
struct DistinctCountRule<'a, T, F> {
    counts: HashMap<&'a T, usize>,
    len: usize,
    predicate: F,
}

impl<'a, T: Hash + Eq, F: Fn(usize, usize) -> bool> Rule<&'a T> for DistinctCountRule<'a, T, F> {
    fn enter(&mut self, item: &'a T) {
        *self.counts.entry(item).or_default() += 1;
        self.len += 1;
    }

    fn leave(&mut self, item: &'a T) {
        self.counts
            .entry(item)
            .and_replace_entry_with(|_, count| Some(count - 1).filter(|&remaining| remaining > 0));
        self.len -= 1;
    }

    fn holds(&self) -> bool {
        (self.predicate)(self.counts.len(), self.len)
    }
}

/// Stores the remaining budget.
struct BudgetRule(i128);

impl<T: Copy + Into<u64>> Rule<&T> for BudgetRule {
    fn enter(&mut self, &cost: &T) {
        self.0 -= i128::from(cost.into());
    }

    fn leave(&mut self, &cost: &T) {
        self.0 += i128::from(cost.into());
    }

    fn holds(&self) -> bool {
        self.0 >= 0
    }
}

/// Satisfied if no item occurs more often in the window than in the pattern.
struct SubMultisetRule<'a, T> {
    remaining: HashMap<&'a T, isize>,
    excess_count: usize,
}

impl<'a, T: Hash + Eq> Rule<&'a T> for SubMultisetRule<'a, T> {
    fn enter(&mut self, item: &'a T) {
        let remaining = self
            .remaining
            .get_mut(&item)
            .map(|remaining| std::mem::replace(remaining, *remaining - 1));
        self.excess_count += usize::from(remaining.is_none_or(|remaining| remaining <= 0));
    }

    fn leave(&mut self, item: &'a T) {
        let remaining = self
            .remaining
            .get_mut(&item)
            .map(|remaining| std::mem::replace(remaining, *remaining + 1));
        self.excess_count -= usize::from(remaining.is_none_or(|remaining| remaining < 0));
    }

    fn holds(&self) -> bool {
        self.excess_count == 0
    }
}
