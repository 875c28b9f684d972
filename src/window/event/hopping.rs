//! Tumbling and hopping windows, computed from panes.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Range;

use indexmap::IndexMap;

use super::grid::{Grid, Regular};
use super::pane_cursor::PaneCursor;
use super::windows::{EventWindows, OutputOf};
use crate::concurrency::prefetch_entries;
use crate::window::stream::{Accepts, Summary, TimedPanes};

/// While windows are emitted, the summary this many keys ahead is prefetched.
const PREFETCH_DISTANCE: usize = 8;

/// Tumbling or hopping windows by key.
///
/// Time is split into panes at every window start and end. On a [`Regular`] grid, those are at
/// multiples of gcd(size, step). An event updates one pane, regardless of how many windows contain
/// it, and each window is computed from the previous one by adding and evicting one or two panes.
/// Memory use is proportional to the number of keys with events in an open window.
pub struct Hopping<K, S, G = Regular> {
    cursor: PaneCursor<G>,
    empty_summary: S,
    keys: IndexMap<K, TimedPanes<S>, foldhash::fast::RandomState>,
    /// The number of keys that have panes. Other keys are removed lazily, since they often recur.
    active_key_count: usize,
    /// Whether `keys` is sorted.
    is_sorted: bool,
    /// The index of the last event's key. Consecutive events often have the same key.
    last_key_index: usize,
}

impl<K, S, G> Hopping<K, S, G> {
    /// The summary of each new key is a clone of `empty_summary`.
    pub fn new(grid: G, empty_summary: S) -> Self {
        Self {
            cursor: PaneCursor::new(grid),
            empty_summary,
            keys: IndexMap::default(),
            active_key_count: 0,
            is_sorted: true,
            last_key_index: 0,
        }
    }
}

impl<K: Hash + Ord, S: Summary + Clone, G: Grid> EventWindows for Hopping<K, S, G> {
    type Key = K;
    type Summary = S;

    #[inline]
    fn push<Q, T>(
        &mut self,
        time: i64,
        key: &Q,
        value: T,
        emit: impl FnMut(Range<i64>, &K, OutputOf<Self>),
    ) where
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
        S: Accepts<T>,
    {
        if time >= self.cursor.pane.end {
            self.advance(time, emit);
        }
        if !self.cursor.is_pane_covered {
            return;
        }
        if self
            .keys
            .get_index(self.last_key_index)
            .is_none_or(|(last_key, _)| last_key.borrow() != key)
        {
            self.last_key_index = self.keys.get_index_of(key).unwrap_or_else(|| {
                self.is_sorted = false;
                let panes = TimedPanes::new(self.empty_summary.clone());
                self.keys.insert_full(key.to_owned(), panes).0
            });
        }
        let panes = &mut self.keys[self.last_key_index];
        self.active_key_count += usize::from(panes.newest_time().is_none());
        panes.open_pane(self.cursor.pane.start).add(value);
    }

    fn prefetch(&self, keys: impl Iterator<Item = K>) {
        for panes in prefetch_entries(&self.keys, keys) {
            panes.summary.prefetch();
        }
    }

    fn rewind(&mut self, time: i64) {
        self.cursor.rewind(time);
    }

    fn advance(&mut self, time: i64, mut emit: impl FnMut(Range<i64>, &K, OutputOf<Self>)) {
        if time < self.cursor.pane.end {
            return;
        }
        while self.active_key_count > 0
            && let Some(window) = self.cursor.close_window(time)
        {
            if !std::mem::replace(&mut self.is_sorted, true) {
                self.keys.sort_keys();
            }
            let emitted_count = self.active_key_count;
            for index in 0..self.keys.len() {
                if let Some((_, upcoming)) = self.keys.get_index(index + PREFETCH_DISTANCE) {
                    upcoming.summary.prefetch();
                }
                let (key, panes) = self.keys.get_index_mut(index).expect("index < keys.len()");
                if panes.newest_time().is_none() {
                    continue;
                }
                emit(window.times.clone(), key, panes.summary.value());
                if panes.newest_time() >= Some(window.next_start) {
                    panes.evict_before(window.next_start);
                } else {
                    panes.reset_to(&self.empty_summary);
                    self.active_key_count -= 1;
                }
            }
            if self.keys.len() > 2 * emitted_count {
                self.keys.retain(|_, panes| panes.newest_time().is_some());
                self.keys.shrink_to(4 * emitted_count);
            }
        }
        self.cursor.start_pane(time);
    }
}
