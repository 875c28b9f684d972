//! The exact number of distinct values.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::hash::Hash;

use super::summary::{Accepts, Summary};
use crate::concurrency::{MAX_CACHED_KEYS, prefetch, visit_prefetched};
use crate::window::common::{HashMap, prefetch_ends};

/// The exact number of distinct values. Each is counted in the newest pane that contains it, so
/// adding a value takes one hash lookup and evicting a pane takes one step.
///
/// ```
/// use rollsync::window::stream::{Distinct, TimeWindow};
///
/// let mut visitors = TimeWindow::new(60, Distinct::<String>::default())?;
/// for (time, name) in [(0, "ann"), (10, "bo"), (50, "ann")] {
///     visitors.push(time, name);
/// }
/// assert_eq!([visitors.value(69), visitors.value(70)], [2, 1]);
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
#[derive(Clone, Debug)]
pub struct Distinct<T> {
    /// The number of the newest pane that contains each value. Expired entries are removed in bulk,
    /// once they are half of the map.
    newest_pane: HashMap<T, u64>,
    /// For each sealed pane, oldest first, the number of values whose newest pane it is.
    sealed_counts: VecDeque<u64>,
    /// The number of values in the open pane. It is separate, so that an empty summary allocates
    /// nothing.
    open_count: u64,
    oldest_pane: u64,
    distinct_count: u64,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self {
            newest_pane: HashMap::default(),
            sealed_counts: VecDeque::new(),
            open_count: 0,
            oldest_pane: 0,
            distinct_count: 0,
        }
    }
}

impl<T: Hash + Eq + Clone> Distinct<T> {
    /// Adds each of `values`. Their entries are prefetched, so that the cache misses overlap.
    pub(crate) fn add_values(&mut self, values: &[T]) {
        let prefetch_entry = |distinct: &Self, index: usize, _| {
            if let Some(entry) = distinct
                .newest_pane
                .get_key_value(&HashOnly(&values[index]))
            {
                prefetch(entry.0);
                prefetch(entry.1);
            }
        };
        let level_count = usize::from(self.newest_pane.len() > MAX_CACHED_KEYS);
        visit_prefetched(
            self,
            values.len(),
            level_count,
            prefetch_entry,
            |distinct, index| {
                distinct.add(&values[index]);
            },
        );
    }
}

/// Finds the first entry with a similar hash. Comparing the values would stall on the cache miss
/// that a prefetch is meant to hide.
#[derive(Hash)]
struct HashOnly<'a, T>(&'a T);

impl<T> hashbrown::Equivalent<T> for HashOnly<'_, T> {
    fn equivalent(&self, _: &T) -> bool {
        true
    }
}

impl<T: Hash + Eq> Summary for Distinct<T> {
    type Output = u64;

    fn seal(&mut self) {
        self.sealed_counts
            .push_back(std::mem::take(&mut self.open_count));
    }

    fn evict(&mut self) {
        if let Some(count) = self.sealed_counts.pop_front() {
            self.distinct_count -= count;
            self.oldest_pane += 1;
        }
        if self.newest_pane.len() as u64 > 2 * self.distinct_count + 16 {
            self.newest_pane.retain(|_, pane| *pane >= self.oldest_pane);
            self.newest_pane
                .shrink_to(4 * self.distinct_count as usize + 32);
        }
    }

    #[inline]
    fn prefetch(&self) {
        prefetch_ends(&self.sealed_counts);
    }

    fn value(&mut self) -> u64 {
        self.distinct_count
    }
}

impl<T: Hash + Eq + Borrow<Q>, Q: Hash + Eq + ToOwned<Owned = T> + ?Sized> Accepts<&Q>
    for Distinct<T>
{
    #[inline]
    fn add(&mut self, value: &Q) {
        let open_pane = self.oldest_pane + self.sealed_counts.len() as u64;
        let previous_pane = match self.newest_pane.get_mut(value) {
            Some(pane) => Some(std::mem::replace(pane, open_pane)),
            None => self.newest_pane.insert(value.to_owned(), open_pane),
        };
        match previous_pane.and_then(|pane| pane.checked_sub(self.oldest_pane)) {
            Some(index) => match self.sealed_counts.get_mut(index as usize) {
                Some(count) => *count -= 1,
                None => return,
            },
            None => self.distinct_count += 1,
        }
        self.open_count += 1;
    }
}
