//! A pool of objects that are expensive to create, for reuse by jobs on any thread.

use std::sync::{Arc, Mutex};

use super::lock_mutex;

/// The idle objects. The pool never holds more than were in use at one time. Clones share the pool.
pub struct ObjectPool<T>(Arc<Mutex<Vec<T>>>);

impl<T> ObjectPool<T> {
    /// Removes and returns the most recently added object, or `None` if the pool is empty.
    pub fn take(&self) -> Option<T> {
        lock_mutex(&self.0).pop()
    }

    /// Adds `object` to the pool.
    pub fn put(&self, object: T) {
        lock_mutex(&self.0).push(object);
    }

    /// Calls `job` with a slot that holds a pooled object, if there is one. The object that `job`
    /// leaves in the slot is added to the pool.
    pub fn with_object<R>(&self, job: impl FnOnce(&mut Option<T>) -> R) -> R {
        let mut slot = self.take();
        let result = job(&mut slot);
        if let Some(object) = slot {
            self.put(object);
        }
        result
    }
}

impl<T> Default for ObjectPool<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for ObjectPool<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
