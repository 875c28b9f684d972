//! A stage of a pipeline that must process its items in order, but on no particular thread.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use super::lock_mutex;

/// Passes numbered items to a consumer in order. No thread waits for its item's turn: the thread that
/// is using the consumer also processes the items that others add meanwhile.
pub struct Sequencer<C, T> {
    consumer: Mutex<C>,
    backlog: Mutex<Backlog<T>>,
}

struct Backlog<T> {
    items: BTreeMap<u64, T>,
    /// The number of the item that is being processed, or else of the next one.
    next_number: u64,
}

impl<C, T> Sequencer<C, T> {
    /// Creates a sequencer whose first item has the number 0.
    pub fn new(consumer: C) -> Self {
        Self {
            consumer: Mutex::new(consumer),
            backlog: Mutex::new(Backlog {
                items: BTreeMap::new(),
                next_number: 0,
            }),
        }
    }

    /// Adds `item`. If all items before `number` have been processed, calls `process_item` with it,
    /// and with each following item that is available by then.
    pub fn add_item(&self, number: u64, item: T, mut process_item: impl FnMut(&mut C, T)) {
        let mut backlog = lock_mutex(&self.backlog);
        backlog.items.insert(number, item);
        while let next_number = backlog.next_number
            && let Some(item) = backlog.items.remove(&next_number)
        {
            drop(backlog);
            process_item(&mut self.lock_consumer(), item);
            backlog = lock_mutex(&self.backlog);
            backlog.next_number += 1;
        }
    }

    /// Gives access to the consumer between two items.
    pub fn lock_consumer(&self) -> MutexGuard<'_, C> {
        lock_mutex(&self.consumer)
    }
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn shuffled_items_from_several_threads_are_processed_in_order() {
        let mut numbers = Vec::from_iter(0..5000);
        let mut rng = fastrand::Rng::with_seed(1);
        for chunk in numbers.chunks_mut(4) {
            rng.shuffle(chunk);
        }
        let sequencer = Sequencer::new(Vec::new());
        let items = numbers.into_iter().par_bridge();
        items.for_each(|number| sequencer.add_item(number, number, Vec::push));
        assert_eq!(*sequencer.lock_consumer(), Vec::from_iter(0..5000));
    }
}
