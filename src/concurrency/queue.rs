//! An ordered, bounded job queue, run by the calling thread and by helper tasks on rayon's pool.
//!
//! The calling thread submits jobs, consumes their results and does all stream I/O, so no helper
//! blocks on a pipe. While it waits for a result it runs pending jobs itself. The number of busy
//! threads therefore never exceeds the pool's size, which avoids context switches.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::lock_mutex;
use super::threads::{MAX_SINGLE_THREADED_BYTES, get_thread_count};

/// The usual memory limit for all jobs in one queue.
pub(crate) const MAX_QUEUE_BYTES: usize = 20 << 20;
/// Enough queued jobs that no thread is idle while the calling thread does I/O.
const JOBS_PER_THREAD: usize = 3;
/// For this long after it starts, a helper sleeps until the next job instead of ending. An idle
/// rayon thread spins, which takes cores from the other processes of a pipeline. The limit lets
/// other users of the pool have the thread.
const HELPER_WAIT_PERIOD: Duration = Duration::from_millis(8);

/// The threads that run jobs. Any number of queues can share them.
#[derive(Clone)]
pub struct Workers<'a, 'env> {
    /// `None` if the calling thread runs all jobs.
    scope: Option<&'a rayon::Scope<'env>>,
    thread_count: usize,
    shared: Arc<SharedBacklog<'env>>,
}

#[derive(Default)]
struct SharedBacklog<'env> {
    backlog: Mutex<Backlog<'env>>,
    /// Wakes the waiting helper.
    changed: Condvar,
}

#[derive(Default)]
struct Backlog<'env> {
    /// The jobs that have not started.
    jobs: VecDeque<Box<dyn FnOnce() + Send + 'env>>,
    /// The number of rayon tasks that are running jobs.
    helper_count: usize,
    /// Whether an idle helper may wait for the next job.
    allows_waiting: bool,
    has_waiting_helper: bool,
}

impl<'env> Workers<'_, 'env> {
    /// Runs `body` with workers for an input of `input_len` bytes, or of unknown length if that is
    /// `None`. An input of up to 1 MiB does not start rayon's pool.
    pub fn scope<T>(input_len: Option<u64>, body: impl FnOnce(&Workers<'_, 'env>) -> T) -> T {
        let thread_count = if input_len.is_none_or(|len| len > MAX_SINGLE_THREADED_BYTES) {
            get_thread_count()
        } else {
            1
        };
        let shared = Arc::<SharedBacklog>::default();
        if thread_count == 1 {
            return body(&Workers {
                scope: None,
                thread_count,
                shared,
            });
        }
        // A thread of the pool could run its own helper inside a `join`, and then wait for itself.
        lock_mutex(&shared.backlog).allows_waiting = rayon::current_thread_index().is_none();
        rayon::in_place_scope(|scope| {
            let workers = Workers {
                scope: Some(scope),
                thread_count,
                shared,
            };
            let result = body(&workers);
            let mut backlog = lock_mutex(&workers.shared.backlog);
            // Jobs remain only if `body` failed.
            backlog.jobs.clear();
            backlog.allows_waiting = false;
            workers.shared.changed.notify_one();
            result
        })
    }

    fn submit_job(&self, job: impl FnOnce() + Send + 'env) {
        let Some(scope) = self.scope else {
            return job();
        };
        let mut backlog = lock_mutex(&self.shared.backlog);
        backlog.jobs.push_back(Box::new(job));
        if backlog.has_waiting_helper && backlog.jobs.len() == 1 {
            drop(backlog);
            self.shared.changed.notify_one();
        } else if backlog.helper_count + 1 < self.thread_count {
            backlog.helper_count += 1;
            let shared = Arc::clone(&self.shared);
            scope.spawn(move |_| run_helper(&shared));
        }
    }

    /// Runs one job that has not started. Returns false if there is none.
    fn run_pending_job(&self) -> bool {
        let Some(job) = lock_mutex(&self.shared.backlog).jobs.pop_front() else {
            return false;
        };
        job();
        true
    }
}

/// Runs jobs until the backlog stays empty.
fn run_helper(shared: &SharedBacklog) {
    let start = Instant::now();
    let needs_job = |backlog: &mut Backlog| backlog.allows_waiting && backlog.jobs.is_empty();
    loop {
        let mut backlog = lock_mutex(&shared.backlog);
        if needs_job(&mut backlog)
            && !backlog.has_waiting_helper
            && let Some(timeout) = HELPER_WAIT_PERIOD.checked_sub(start.elapsed())
        {
            backlog.has_waiting_helper = true;
            (backlog, _) = (shared
                .changed
                .wait_timeout_while(backlog, timeout, needs_job))
            .unwrap_or_else(PoisonError::into_inner);
            backlog.has_waiting_helper = false;
        }
        let Some(job) = backlog.jobs.pop_front() else {
            backlog.helper_count -= 1;
            return;
        };
        drop(backlog);
        job();
    }
}

/// Delivers the result of one job of a [`Queue`].
pub struct ResultSender<T>(SyncSender<T>);

impl<T> ResultSender<T> {
    /// Makes `result` available to [`Queue::pop`].
    pub fn send_result(self, result: T) {
        // The receiver is dropped if an earlier job has failed.
        drop(self.0.send(result));
    }
}

/// Runs jobs in parallel, and returns their results in submission order.
pub struct Queue<'a, 'env, T> {
    workers: &'a Workers<'a, 'env>,
    results: VecDeque<Receiver<T>>,
    /// The number of unconsumed results above which the queue is full.
    capacity: usize,
}

impl<'a, 'env, T: Send + 'env> Queue<'a, 'env, T> {
    /// Creates a queue for jobs that use about `job_bytes` of memory each.
    pub fn new(workers: &'a Workers<'a, 'env>, job_bytes: usize) -> Self {
        Self::with_memory_limit(workers, job_bytes, MAX_QUEUE_BYTES)
    }

    /// Like [`new`](Self::new), for jobs that may use about `max_bytes` together.
    pub fn with_memory_limit(
        workers: &'a Workers<'a, 'env>,
        job_bytes: usize,
        max_bytes: usize,
    ) -> Self {
        let capacity = (JOBS_PER_THREAD * workers.thread_count)
            .min(max_bytes / job_bytes)
            .max(2);
        Self {
            workers,
            results: VecDeque::new(),
            capacity,
        }
    }

    /// Submits `job`, which runs at once if there is only one thread. To bound the memory, call
    /// [`pop_if_full`](Self::pop_if_full) after each push.
    pub fn push(&mut self, job: impl FnOnce() -> T + Send + 'env) {
        self.push_with_sender(move |sender| sender.send_result(job()));
    }

    /// Like [`push`](Self::push), for a job that may leave its result to a job that was pushed
    /// earlier, by passing the sender to it.
    pub fn push_with_sender(&mut self, job: impl FnOnce(ResultSender<T>) + Send + 'env) {
        let (sender, receiver) = sync_channel(1);
        self.workers.submit_job(move || job(ResultSender(sender)));
        self.results.push_back(receiver);
    }

    /// Returns the oldest result if the queue is full, or if there is only one thread. Filling the
    /// queue first keeps the helpers busy.
    pub fn pop_if_full(&mut self) -> Option<T> {
        let is_full = self.results.len() > self.capacity;
        if is_full || self.workers.scope.is_none() {
            self.pop()
        } else {
            None
        }
    }

    /// Runs all `jobs`, and passes each result to `on_result`. Stops at its first error.
    pub fn run_jobs<J: FnOnce() -> T + Send + 'env, E>(
        mut self,
        jobs: impl Iterator<Item = J>,
        mut on_result: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        for job in jobs {
            self.push(job);
            if let Some(result) = self.pop_if_full() {
                on_result(result)?;
            }
        }
        while let Some(result) = self.pop() {
            on_result(result)?;
        }
        Ok(())
    }

    /// Waits for the oldest result. Returns `None` if the queue is empty.
    pub fn pop(&mut self) -> Option<T> {
        let receiver = self.results.pop_front()?;
        loop {
            if let Ok(result) = receiver.try_recv() {
                return Some(result);
            }
            if !self.workers.run_pending_job() {
                return Some(receiver.recv().expect("a job panicked"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn results_are_ordered_when_every_pool_thread_runs_a_queue() {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(3)
            .build()
            .unwrap();
        let run_queue = |_| {
            Workers::scope(None, |workers| {
                let mut queue = Queue::new(workers, 1);
                let mut results = Vec::new();
                for job in 0..500 {
                    queue.push(move || job);
                    results.extend(std::iter::from_fn(|| queue.pop_if_full()));
                    assert!(queue.results.len() <= queue.capacity);
                }
                results.extend(std::iter::from_fn(|| queue.pop()));
                assert_eq!(results, (0..500).collect::<Vec<_>>());
            })
        };
        pool.install(|| (0..24).into_par_iter().for_each(run_queue));
    }
}
