//! A compact window of a fixed number of rows.

use std::marker::PhantomData;

use super::arena::{Arena, Buffer};
use super::count_windows::RowWindow;
use super::states::KeyState;
use crate::concurrency::prefetch;
use crate::window::engine::batch::Row;
use crate::window::engine::row_summary::RowAggregate;
use crate::window::engine::sink::Cell;
use crate::window::stream::TwoStack;

/// The number of slots that are prefetched before the stacks are flipped.
const MAX_PREFETCHED_SLOTS: usize = 32;

/// Has the results of a `CountWindow` of a `TwoStack`, bit for bit. Both stacks share one ring
/// buffer, in which a new row takes the slot of the evicted one.
#[derive(Clone)]
#[repr(align(64))]
pub struct RowRing<T, A: RowAggregate<T>> {
    aggregate: A,
    row_count: usize,
    /// One for each row. Those from `newer_len` on are the older stack, in which each aggregates
    /// its row and the following slots.
    slots: Buffer,
    newer_len: usize,
    newer_total: A::State,
    input: PhantomData<fn(T)>,
}

impl<T, A: RowAggregate<T>> RowRing<T, A> {
    /// Creates an empty equivalent of `stacks`. `row_count` must not be 0.
    pub fn from_stacks(stacks: &TwoStack<T, A>, row_count: u64) -> Self {
        let aggregate = stacks.aggregate().clone();
        Self {
            row_count: row_count.try_into().unwrap_or(usize::MAX),
            slots: Buffer::default(),
            newer_len: 0,
            newer_total: aggregate.empty(),
            aggregate,
            input: PhantomData,
        }
    }

    /// Appends a slot, or flips the stacks if the window is full.
    #[inline(never)]
    fn provide_slot(&mut self, arena: &mut Arena<A::State>) {
        if self.slots.len() < self.row_count {
            return arena.push_value(&mut self.slots, self.aggregate.empty(), self.row_count);
        }
        let slots = arena.get_slice_mut(self.slots);
        self.aggregate.accumulate_suffixes(slots.iter_mut());
        self.newer_len = 0;
        self.newer_total = self.aggregate.empty();
    }
}

impl<T: Clone + 'static, A: RowAggregate<T>> KeyState for RowRing<T, A> {
    type Heap = Arena<A::State>;

    #[inline(always)]
    fn prefetch_heap(&self, arena: &Self::Heap) {
        let slots = arena.get_extended_slice(self.slots);
        if self.newer_len == self.row_count {
            prefetch(&slots[slots.len().saturating_sub(MAX_PREFETCHED_SLOTS)..]);
        } else if let Some(last_index) = slots.len().checked_sub(1) {
            prefetch(&slots[self.newer_len.min(last_index)]);
            prefetch(&slots[(self.newer_len + 1).min(last_index)]);
        }
    }

    fn release_heap(&self, arena: &mut Self::Heap) {
        arena.release_buffer(self.slots);
    }
}

impl<T: Clone + 'static, A: RowAggregate<T>> RowWindow for RowRing<T, A> {
    #[inline(always)]
    fn roll_row(&mut self, arena: &mut Self::Heap, row: Row, column: Option<usize>) -> Cell {
        if self.newer_len == self.slots.len() {
            self.provide_slot(arena);
        }
        let aggregate = &self.aggregate;
        let state = match A::read_value(row, column) {
            Some(value) => aggregate.unit(value),
            None => aggregate.empty(),
        };
        let newer_total = aggregate.combine(&self.newer_total, &state);
        let slots = arena.get_slice_mut(self.slots);
        slots[self.newer_len] = state;
        self.newer_len += 1;
        let output = match slots.get(self.newer_len) {
            Some(older_total) => aggregate.finalize(&aggregate.combine(older_total, &newer_total)),
            None => aggregate.finalize(&newer_total),
        };
        self.newer_total = newer_total;
        A::convert_output(output)
    }
}
