//! A FIFO queue behind a non-blocking semaphore.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::concurrency::lock_mutex;

pub(super) struct PermitQueue<T> {
    items: Mutex<VecDeque<T>>,
    max_permits: usize,
    /// Each [`Permit`] holds a clone, so the reference count is the number of permits plus one.
    token: Arc<()>,
}

/// Dropping a permit wakes nothing, so its holder must then call [`PermitQueue::try_pop`].
pub(super) struct Permit {
    _token: Arc<()>,
}

impl<T> PermitQueue<T> {
    pub(super) fn new(max_permits: usize) -> Self {
        Self {
            items: Mutex::default(),
            max_permits,
            token: Arc::default(),
        }
    }

    pub(super) fn push(&self, item: T) {
        lock_mutex(&self.items).push_back(item);
    }

    /// Returns the first item, if there is one and a permit is available.
    pub(super) fn try_pop(&self) -> Option<(T, Permit)> {
        let mut items = lock_mutex(&self.items);
        let item = items.pop_front_if(|_| Arc::strong_count(&self.token) <= self.max_permits)?;
        Some((
            item,
            Permit {
                _token: Arc::clone(&self.token),
            },
        ))
    }
}
