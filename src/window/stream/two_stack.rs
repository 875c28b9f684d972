//! The two-stack algorithm for sliding-window aggregation.

use std::marker::PhantomData;

use super::aggregate::Aggregate;
use super::summary::{Accepts, Summary};
use crate::concurrency::prefetch;

/// Computes any [`Aggregate`] over a sliding window, without needing an inverse operation.
///
/// Sealed panes are pushed on one stack and evicted from another. When the second is empty, all
/// panes are moved to it, each combined with the newer ones, so that its top is the aggregate of
/// the whole stack.
pub struct TwoStack<T, A: Aggregate<T>> {
    aggregate: A,
    /// The oldest pane is last. Each entry aggregates its pane and those at lower indices.
    older: Vec<A::State>,
    /// The oldest pane is first.
    newer: Vec<A::State>,
    newer_total: A::State,
    open: Option<A::State>,
    input: PhantomData<fn(T)>,
}

impl<T, A: Aggregate<T>> TwoStack<T, A> {
    /// Creates a summary with no values.
    pub fn new(aggregate: A) -> Self {
        let newer_total = aggregate.empty();
        Self {
            aggregate,
            older: Vec::new(),
            newer: Vec::new(),
            newer_total,
            open: None,
            input: PhantomData,
        }
    }

    /// The aggregate that was passed to [`new`](Self::new).
    pub(crate) fn aggregate(&self) -> &A {
        &self.aggregate
    }

    #[cold]
    fn flip_stacks(&mut self) {
        std::mem::swap(&mut self.older, &mut self.newer);
        self.older.reverse();
        let mut suffix_total = self.aggregate.empty();
        for pane in &mut self.older {
            suffix_total = self.aggregate.combine(pane, &suffix_total);
            pane.clone_from(&suffix_total);
        }
        self.newer_total = self.aggregate.empty();
    }
}

impl<T, A: Aggregate<T> + Clone> Clone for TwoStack<T, A> {
    fn clone(&self) -> Self {
        Self {
            aggregate: self.aggregate.clone(),
            older: self.older.clone(),
            newer: self.newer.clone(),
            newer_total: self.newer_total.clone(),
            open: self.open.clone(),
            input: PhantomData,
        }
    }
}

impl<T, A: Aggregate<T>> std::fmt::Debug for TwoStack<T, A> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("TwoStack")
            .field("closed_panes", &(self.older.len() + self.newer.len()))
            .finish_non_exhaustive()
    }
}

impl<T, A: Aggregate<T>> Summary for TwoStack<T, A> {
    type Output = A::Output;

    #[inline]
    fn seal(&mut self) {
        let pane = self.open.take().unwrap_or_else(|| self.aggregate.empty());
        self.newer_total = self.aggregate.combine(&self.newer_total, &pane);
        self.newer.push(pane);
    }

    #[inline]
    fn evict(&mut self) {
        if self.older.is_empty() {
            self.flip_stacks();
        }
        self.older.pop();
    }

    #[inline]
    fn prefetch(&self) {
        if let Some(oldest_panes) = self.older.last_chunk::<2>() {
            prefetch(oldest_panes);
        }
        if let Some(pane) = self.older.first() {
            prefetch(pane);
        }
        if let Some(pane) = self.newer.last() {
            prefetch(pane);
        }
    }

    #[inline]
    fn value(&mut self) -> A::Output {
        let sealed = self
            .older
            .last()
            .map(|older| self.aggregate.combine(older, &self.newer_total));
        let sealed = sealed.as_ref().unwrap_or(&self.newer_total);
        match &self.open {
            Some(open) => self
                .aggregate
                .finalize(&self.aggregate.combine(sealed, open)),
            None => self.aggregate.finalize(sealed),
        }
    }
}

impl<T, A: Aggregate<T>> Accepts<T> for TwoStack<T, A> {
    #[inline]
    fn add(&mut self, value: T) {
        match &mut self.open {
            Some(open) => self.aggregate.append(open, value),
            None => self.open = Some(self.aggregate.unit(value)),
        }
    }
}
