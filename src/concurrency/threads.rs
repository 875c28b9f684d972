//! Starts threads without panicking when the system refuses them.

use std::error::Error as _;
use std::io;
use std::sync::LazyLock;
use std::thread::{Builder, Scope, ScopedJoinHandle};

use rayon::prelude::*;

/// Processing up to this many bytes takes less time than starting a thread.
pub(crate) const MAX_SINGLE_THREADED_BYTES: u64 = 1 << 20;

/// Returns the number of threads in the current rayon pool. It is 1 if the global pool cannot
/// start, and the caller must then not call rayon, which would panic.
pub fn get_thread_count() -> usize {
    static HAS_GLOBAL_POOL_FAILED: LazyLock<bool> = LazyLock::new(|| {
        match rayon::ThreadPoolBuilder::new().build_global() {
            // An error without a source only means that the pool already exists.
            Err(error) if error.source().is_some() => {
                log::debug!("cannot start the global thread pool, using one thread: {error}");
                true
            }
            _ => false,
        }
    });
    if rayon::current_thread_index().is_none() && *HAS_GLOBAL_POOL_FAILED {
        1
    } else {
        rayon::current_num_threads()
    }
}

/// Runs `body` in a rayon pool of at least `min_count` threads, for jobs that wait on the network. If
/// the system refuses the threads, it runs in the current pool.
pub(crate) fn run_with_min_threads<T: Send>(
    min_count: usize,
    body: impl FnOnce() -> T + Send,
) -> T {
    if get_thread_count() < min_count
        && let Ok(pool) = rayon::ThreadPoolBuilder::new()
            .num_threads(min_count)
            .build()
    {
        return pool.install(body);
    }
    body()
}

/// Runs both tasks, in parallel if each processes more than 1 MiB, as given by `input_len`.
pub(crate) fn join_if_large<A: Send, B: Send>(
    input_len: u64,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if is_parallel(input_len) {
        rayon::join(first, second)
    } else {
        (first(), second())
    }
}

/// Returns the result of `function` for each of `items`, in order. The calls run in parallel if
/// together they process more than 1 MiB, as given by `input_len`.
pub(crate) fn map_if_large<T: Send, R: Send>(
    input_len: u64,
    items: Vec<T>,
    function: impl Fn(T) -> R + Send + Sync,
) -> Vec<R> {
    if is_parallel(input_len) {
        items.into_par_iter().map(function).collect()
    } else {
        items.into_iter().map(function).collect()
    }
}

/// Calls `function` with each of `items` in parallel. The first call runs on the calling thread,
/// which would otherwise sleep if it is not in the pool. [`get_thread_count`] must exceed 1.
pub(crate) fn for_each_in_parallel<T: Send>(items: &mut [T], function: impl Fn(&mut T) + Sync) {
    let Some((first_item, other_items)) = items.split_first_mut() else {
        return;
    };
    rayon::in_place_scope(|scope| {
        for item in other_items {
            scope.spawn(|_| function(item));
        }
        function(first_item);
    });
}

fn is_parallel(input_len: u64) -> bool {
    input_len > MAX_SINGLE_THREADED_BYTES && get_thread_count() > 1
}

/// Runs `body` on a new thread of `scope`. Returns an error where [`Scope::spawn`] would panic and
/// leave the scope waiting for its other threads.
pub(crate) fn spawn_thread<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    body: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    Builder::new()
        .spawn_scoped(scope, body)
        .map_err(|cause| io::Error::other(format!("cannot start a thread: {cause}")))
}
