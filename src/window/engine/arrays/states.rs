//! An array of states by key index.

use crate::concurrency::{MAX_CACHED_KEYS, prefetch, visit_prefetched};
use crate::fs::advise_huge_pages;

/// The state of one measure for one key.
pub trait KeyState: Clone + Send + 'static {
    /// The storage that the states of all keys share.
    type Heap: Default + Send;

    /// Whether [`prefetch_nested_heap`](Self::prefetch_nested_heap) does anything.
    const HAS_NESTED_HEAP: bool = false;

    /// Prefetches the data outside of `self` that the next row needs.
    fn prefetch_heap(&self, heap: &Self::Heap);

    /// Prefetches what the data of [`prefetch_heap`](Self::prefetch_heap) points to.
    #[inline(always)]
    fn prefetch_nested_heap(&self) {}

    /// Must be called before the state is dropped, unless `heap` is dropped too.
    #[inline(always)]
    fn release_heap(&self, _heap: &mut Self::Heap) {}
}

/// A state that can change from one array to another.
pub trait MovableState: KeyState {
    /// Moves the state's data from `source` to `target`. The default suits a heap of `()`.
    fn move_heap(&mut self, _source: &mut Self::Heap, _target: &mut Self::Heap) {}
}

pub(super) struct StateArray<S: KeyState> {
    pub(super) initial_state: S,
    pub(super) states: Vec<S>,
    pub(super) heap: S::Heap,
    /// The input column of the measure.
    pub(super) column: Option<usize>,
}

impl<S: KeyState> StateArray<S> {
    pub(super) fn new(initial_state: S, column: Option<usize>) -> Self {
        Self {
            initial_state,
            states: Vec::new(),
            heap: S::Heap::default(),
            column,
        }
    }

    /// Appends initial states up to `key_count`.
    pub(super) fn extend_to(&mut self, key_count: usize) {
        if key_count > self.states.capacity() {
            let mut states = Vec::with_capacity(key_count.max(2 * self.states.len()));
            advise_huge_pages(states.spare_capacity_mut());
            states.append(&mut self.states);
            self.states = states;
        }
        if key_count > self.states.len() {
            self.states.resize(key_count, self.initial_state.clone());
        }
    }

    /// Calls `on_key` with the states, the heap and each index into `key_indices`, while
    /// prefetching the states of later keys.
    #[inline(always)]
    pub(super) fn visit_keys(
        &mut self,
        key_indices: &[usize],
        mut on_key: impl FnMut(&mut [S], &mut S::Heap, usize),
    ) {
        let is_cached = self.states.len() <= MAX_CACHED_KEYS;
        visit_prefetched(
            &mut (&mut self.states[..], &mut self.heap),
            key_indices.len(),
            if is_cached {
                0
            } else {
                2 + usize::from(S::HAS_NESTED_HEAP)
            },
            #[inline(always)]
            |(states, heap), index, level| match level {
                0 => prefetch(&states[key_indices[index]]),
                1 => states[key_indices[index]].prefetch_heap(heap),
                _ => states[key_indices[index]].prefetch_nested_heap(),
            },
            #[inline(always)]
            |(states, heap), index| on_key(states, heap, index),
        );
    }
}
