//! A map from row keys to states.

use indexmap::IndexMap;

use super::batch::{NO_KEY, Row};
use super::key::Key;
use crate::concurrency::prefetch_entries;

/// One state for each key, created on first use.
pub struct PerKey<T> {
    initial_state: T,
    /// The state of [`NO_KEY`], which bypasses the map: every row of ungrouped input has that key.
    keyless_state: Option<T>,
    states: IndexMap<Key, T, foldhash::fast::RandomState>,
    /// The key count above which idle states are evicted.
    eviction_threshold: usize,
}

impl<T: Clone> PerKey<T> {
    /// Each new key starts with a clone of `initial_state`.
    pub fn new(initial_state: T) -> Self {
        Self {
            initial_state,
            keyless_state: None,
            states: IndexMap::default(),
            eviction_threshold: 0,
        }
    }

    #[inline]
    pub(super) fn get_or_insert(&mut self, key: &[u8]) -> &mut T {
        let create_state = || self.initial_state.clone();
        if key == NO_KEY {
            self.keyless_state.get_or_insert_with(create_state)
        } else {
            let entry = self.states.entry(Key::new(key));
            entry.or_insert_with(create_state)
        }
    }

    /// Prefetches the states that `rows` probably need, and returns them.
    pub(super) fn prefetch_states<'a>(&self, rows: impl Iterator<Item = Row<'a>>) -> Vec<&T> {
        prefetch_entries(&self.states, rows.map(|row| Key::new(row.key())))
    }

    /// Each time that the key count has doubled, removes the states for which `is_idle` is true.
    /// An idle state must be equivalent to the initial state.
    #[inline]
    pub(super) fn evict_idle(&mut self, is_idle: impl Fn(&T) -> bool) {
        if self.states.len() > self.eviction_threshold {
            self.states.retain(|_, state| !is_idle(state));
            self.eviction_threshold = 2 * self.states.len() + 1024;
            self.states.shrink_to(2 * self.eviction_threshold);
        }
    }

    /// Removes all entries, and returns them sorted by key.
    pub(super) fn take_sorted(&mut self) -> Vec<(Key, T)> {
        let keyless_state = self.keyless_state.take();
        let keyless_entry = keyless_state.map(|state| (Key::new(NO_KEY), state));
        let mut entries = Vec::from_iter(keyless_entry.into_iter().chain(self.states.drain(..)));
        entries.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        entries
    }
}
