//! A compact queue of timed panes.

use std::hint::select_unpredictable;
use std::marker::PhantomData;

use super::arena::{Arena, Buffer};
use super::pane_queue::PaneQueue;
use super::states::KeyState;
use crate::concurrency::prefetch;
use crate::window::engine::batch::Row;
use crate::window::engine::row_summary::RowAggregate;
use crate::window::engine::sink::Cell;
use crate::window::stream::TwoStack;

/// The number of panes that can be evicted without a branch.
const BRANCHLESS_EVICTION_COUNT: usize = 2;
/// Up to this many panes, three prefetches cover the buffer of a common aggregate.
const MAX_PREFETCHED_PANES: usize = 8;

/// Has the results of `TimedPanes` of a `TwoStack`, bit for bit, with one buffer instead of three.
///
/// With many keys, it is unpredictable how many panes a row evicts and which stacks are empty, so few
/// branches depend on either.
#[derive(Clone)]
#[repr(align(64))]
pub struct TimedStacks<T, A: RowAggregate<T>> {
    aggregate: A,
    /// The times and states of the evicted panes, the older stack, the newer stack and the open
    /// pane, in that order. In the older stack, a state includes the stack's later panes.
    panes: Buffer,
    older_start: usize,
    older_end: usize,
    newer_total: A::State,
    /// The time of the open pane, if there is one. This copy can be read without a cache miss.
    open_time: i64,
    input: PhantomData<fn(T)>,
}

impl<T, A: RowAggregate<T>> TimedStacks<T, A> {
    /// Creates an empty equivalent of `stacks`.
    pub fn from_stacks(stacks: &TwoStack<T, A>) -> Self {
        let aggregate = stacks.aggregate().clone();
        Self {
            panes: Buffer::default(),
            older_start: 0,
            older_end: 0,
            newer_total: aggregate.empty(),
            open_time: i64::MIN,
            aggregate,
            input: PhantomData,
        }
    }

    /// Moves the panes that are not evicted to the start of the buffer.
    #[inline(always)]
    fn remove_evicted_panes(&mut self, panes: &mut [(i64, A::State)]) {
        let remaining_len = panes.len() - self.older_start;
        for index in 0..remaining_len {
            panes[index] = panes[self.older_start + index].clone();
        }
        self.panes.truncate(remaining_len);
        self.older_end -= self.older_start;
        self.older_start = 0;
    }

    /// The index of the first of `panes` that is not evicted and not before `start`, or else that of
    /// the open pane.
    #[inline(always)]
    fn find_first_pane(&self, panes: &[(i64, A::State)], start: i64) -> usize {
        let start = start.min(self.open_time);
        let mut index = self.older_start;
        for _ in 0..BRANCHLESS_EVICTION_COUNT {
            index += usize::from(panes[index].0 < start);
        }
        while panes[index].0 < start {
            index += 1;
        }
        index
    }

    /// Returns `state` if `condition` holds, and otherwise the empty state. `select_unpredictable`
    /// would compile to a branch for floats.
    #[inline(always)]
    fn select_state(&self, condition: bool, state: &A::State) -> A::State {
        [self.aggregate.empty(), state.clone()][usize::from(condition)].clone()
    }
}

impl<T: Clone + 'static, A: RowAggregate<T>> KeyState for TimedStacks<T, A> {
    type Heap = Arena<(i64, A::State)>;

    #[inline(always)]
    fn prefetch_heap(&self, arena: &Self::Heap) {
        let panes = arena.get_extended_slice(self.panes);
        let Some(next_pane) = panes.last() else {
            return;
        };
        if panes.len() <= MAX_PREFETCHED_PANES {
            prefetch(&panes[0].0);
            prefetch(&panes[panes.len() / 2].0);
        } else {
            prefetch(&panes[self.older_start]);
            prefetch(&panes[self.panes.len() - 1].0);
        }
        prefetch(next_pane);
    }

    fn release_heap(&self, arena: &mut Self::Heap) {
        arena.release_buffer(self.panes);
    }
}

impl<T: Clone + 'static, A: RowAggregate<T>> PaneQueue for TimedStacks<T, A> {
    #[inline(always)]
    fn add_rows(&mut self, arena: &mut Self::Heap, time: i64, rows: &[Row], column: Option<usize>) {
        let has_open_pane = self.panes.len() > 0;
        let panes = arena.get_capacity_slice_mut(self.panes);
        // Without an open pane this is an unused element, unless the buffer has no capacity.
        if let Some((_, state)) = panes.get_mut(self.panes.len().saturating_sub(1)) {
            if time == self.open_time && has_open_pane {
                return self.aggregate.append_rows(state, rows, column);
            }
            let sealed_state = self.select_state(has_open_pane, state);
            self.newer_total = self.aggregate.combine(&self.newer_total, &sealed_state);
        }
        // Each removal frees a constant fraction of the buffer, so its amortised cost is constant.
        if self.panes.is_full() && self.older_start > panes.len() / 8 {
            self.remove_evicted_panes(panes);
        }
        let mut state = self.aggregate.empty();
        self.aggregate.append_rows(&mut state, rows, column);
        arena.push_value(&mut self.panes, (time, state), usize::MAX);
        self.open_time = time;
    }

    #[inline(always)]
    fn has_pane_since(&self, start: i64) -> bool {
        self.open_time >= start && self.panes.len() > 0
    }

    #[inline(always)]
    fn evict_before(&mut self, arena: &mut Self::Heap, start: i64) {
        let panes = arena.get_slice_mut(self.panes);
        let Some(open_index) = panes.len().checked_sub(1) else {
            return;
        };
        let first_index = self.find_first_pane(panes, start);
        let is_empty = self.open_time < start;
        // A flip moves all remaining sealed panes to the older stack. A single one is unchanged.
        let is_flip = is_empty | (first_index > self.older_end);
        let flip_end = select_unpredictable(is_flip, open_index, 0);
        if flip_end > first_index + 1 {
            let states = panes[first_index..flip_end]
                .iter_mut()
                .map(|(_, state)| state);
            self.aggregate.accumulate_suffixes(states);
        }
        self.newer_total = self.select_state(!is_flip, &self.newer_total);
        let index_mask = usize::from(is_empty).wrapping_sub(1);
        self.panes.truncate(index_mask);
        self.older_start = first_index & index_mask;
        self.older_end = self.older_end.max(flip_end) & index_mask;
    }

    #[inline(always)]
    fn compute_cell(&mut self, arena: &Self::Heap) -> Cell {
        let aggregate = &self.aggregate;
        let panes = arena.get_slice(self.panes);
        let has_older_panes = self.older_start < self.older_end;
        let older_total = self.select_state(has_older_panes, &panes[self.older_start].1);
        let sealed_total = aggregate.combine(&older_total, &self.newer_total);
        let total = aggregate.combine(&sealed_total, &panes[panes.len() - 1].1);
        A::convert_output(aggregate.finalize(&total))
    }
}
