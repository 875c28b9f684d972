//! Concurrent maps for I/O-bound work, which may use more threads than there are cores.

use std::sync::mpsc::sync_channel;

use super::threads::spawn_thread;

/// Calls `map_index` for each index below `count` on up to `thread_count` threads, and passes the
/// results to `consume_results` in index order. Each thread is at most two results ahead.
pub(crate) fn map_ordered<T: Send, R>(
    count: usize,
    thread_count: usize,
    map_index: impl Fn(usize) -> T + Sync,
    consume_results: impl FnOnce(&mut dyn Iterator<Item = T>) -> R,
) -> R {
    let thread_count = thread_count.min(count);
    if thread_count <= 1 {
        return consume_results(&mut (0..count).map(map_index));
    }
    let map_index = &map_index;
    std::thread::scope(|scope| {
        let start_worker = |first_index: usize| {
            let (sender, receiver) = sync_channel(1);
            let spawn_result = spawn_thread(scope, move || {
                for index in (first_index..count).step_by(thread_count) {
                    if sender.send(map_index(index)).is_err() {
                        break;
                    }
                }
            });
            spawn_result.is_ok().then_some(receiver)
        };
        let receivers: Vec<_> = (0..thread_count).map(start_worker).collect();
        let mut results = (0..count).map(|index| match &receivers[index % thread_count] {
            // Ending the iterator here would make a partial result look complete.
            Some(receiver) => receiver.recv().expect("a worker thread panicked"),
            // The thread for this index could not be started.
            None => map_index(index),
        });
        consume_results(&mut results)
    })
}

/// Calls `map_item` for all `items` at once, with one thread each, and returns the results in
/// order.
pub(crate) fn map_concurrently<I: Sync, T: Send>(
    items: &[I],
    map_item: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    map_ordered(
        items.len(),
        items.len(),
        |index| map_item(&items[index]),
        |results| results.collect(),
    )
}

/// Runs both tasks at once, `second` on a thread of its own if one can be started.
pub(crate) fn join_concurrently<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl Fn() -> B + Sync,
) -> (A, B) {
    std::thread::scope(|scope| {
        let thread = spawn_thread(scope, &second);
        let first_result = first();
        let second_result = match thread {
            Ok(thread) => thread.join().expect("a worker thread panicked"),
            Err(_) => second(),
        };
        (first_result, second_result)
    })
}

/// Splits `items` into consecutive batches. A batch ends at `max_count` items, or with the item
/// that brings the sum of `get_weight` to `target_weight` or more.
pub(crate) fn split_into_batches<T>(
    mut items: &[T],
    max_count: usize,
    target_weight: u64,
    get_weight: impl Fn(&T) -> u64,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut count = 0;
        let mut weight = 0;
        while count < max_count.min(items.len()) && weight < target_weight {
            weight += get_weight(&items[count]);
            count += 1;
        }
        items.split_off(..count).filter(|batch| !batch.is_empty())
    })
}
