//! Parallel execution with results in a deterministic order and with bounded memory.

mod blocking_pool;
mod buffer;
mod object_pool;
mod ordered_map;
mod prefetch;
mod queue;
mod sequencer;
mod threads;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use blocking_pool::BlockingPool;
pub(crate) use buffer::{Buffer, BufferPool, align_read_buffer};
pub use object_pool::ObjectPool;
pub(crate) use ordered_map::{
    join_concurrently, map_concurrently, map_ordered, split_into_batches,
};
pub use prefetch::{CACHE_LINE_LEN, MAX_CACHED_KEYS, prefetch, prefetch_entries, visit_prefetched};
pub(crate) use queue::MAX_QUEUE_BYTES;
pub use queue::{Queue, ResultSender, Workers};
pub use sequencer::Sequencer;
pub use threads::get_thread_count;
pub(crate) use threads::{
    MAX_SINGLE_THREADED_BYTES, for_each_in_parallel, join_if_large, map_if_large,
    run_with_min_threads, spawn_thread,
};

/// Locks `mutex`, even if it is poisoned. The panic that poisoned it is reported when its thread is
/// joined.
pub(crate) fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
