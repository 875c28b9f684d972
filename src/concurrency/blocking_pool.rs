//! A thread pool for tasks that may block, on a connection or on each other, and so cannot run on
//! rayon's pool.

use std::collections::VecDeque;
use std::io;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::Scope;

use super::lock_mutex;
use super::threads::{get_thread_count, spawn_thread};

/// A task queue that is served by as many threads as the current rayon pool has.
pub(crate) struct BlockingPool<T> {
    state: Mutex<State<T>>,
    /// Signalled when a task is queued or the pool is closed.
    state_changed: Condvar,
}

struct State<T> {
    urgent_tasks: VecDeque<T>,
    normal_tasks: VecDeque<T>,
    is_closed: bool,
}

enum Priority {
    /// Another thread is waiting for the task's result.
    Urgent,
    Normal,
}

impl<T: Send> BlockingPool<T> {
    pub(crate) fn new() -> Self {
        Self {
            state: Mutex::new(State {
                urgent_tasks: VecDeque::new(),
                normal_tasks: VecDeque::new(),
                is_closed: false,
            }),
            state_changed: Condvar::new(),
        }
    }

    /// Starts the threads in `scope`. They call `run_task` for each task until the pool is closed.
    pub(crate) fn start<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        run_task: impl Fn(T) + Clone + Send + 'scope,
    ) -> io::Result<()> {
        for _ in 0..get_thread_count() {
            let run_task = run_task.clone();
            spawn_thread(scope, move || {
                while let Some(task) = self.wait_for_task() {
                    run_task(task);
                }
            })?;
        }
        Ok(())
    }

    pub(crate) fn push(&self, task: T) {
        self.enqueue_task(task, Priority::Normal);
    }

    /// Queues `task` ahead of all tasks that are not urgent.
    pub(crate) fn push_urgent(&self, task: T) {
        self.enqueue_task(task, Priority::Urgent);
    }

    fn enqueue_task(&self, task: T, priority: Priority) {
        let mut state = lock_mutex(&self.state);
        if state.is_closed {
            return;
        }
        match priority {
            Priority::Urgent => state.urgent_tasks.push_back(task),
            Priority::Normal => state.normal_tasks.push_back(task),
        }
        drop(state);
        self.state_changed.notify_one();
    }

    /// Drops the tasks that have not started, and every task that is pushed later.
    pub(crate) fn close(&self) {
        let mut state = lock_mutex(&self.state);
        state.is_closed = true;
        let cancelled_tasks = [
            std::mem::take(&mut state.urgent_tasks),
            std::mem::take(&mut state.normal_tasks),
        ];
        // A task's destructor may use the pool, so it runs after the lock is released.
        drop(state);
        drop(cancelled_tasks);
        self.state_changed.notify_all();
    }

    /// Returns `None` once the pool is closed.
    fn wait_for_task(&self) -> Option<T> {
        let is_idle = |state: &mut State<T>| {
            !state.is_closed && state.urgent_tasks.is_empty() && state.normal_tasks.is_empty()
        };
        let mut state = self
            .state_changed
            .wait_while(lock_mutex(&self.state), is_idle)
            .unwrap_or_else(PoisonError::into_inner);
        let urgent_task = state.urgent_tasks.pop_front();
        urgent_task.or_else(|| state.normal_tasks.pop_front())
    }
}
