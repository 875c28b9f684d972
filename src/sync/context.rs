//! The state that all threads of one side of a sync share: options, event sink, cancellation and
//! memory budget. It is independent of the transport.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::Scope;

use super::error::{Cause, Error};
use super::event::{Event, Problem, Severity, Summary};
use super::options::Options;
use crate::concurrency::{lock_mutex, spawn_thread};
use crate::fs::DirectoryRef;
use crate::hash::strong::Key;

/// The maximum number of bytes of file content that one side caches between the rounds of its jobs.
const MEMORY_BUDGET: u64 = 24 << 20;

/// The destination of a session's events.
pub(super) trait EventSink: Sync {
    fn emit_event(&self, event: Event);

    /// Delivers any buffered events.
    fn flush_events(&self) {}
}

impl<F: Fn(Event) + Sync> EventSink for F {
    fn emit_event(&self, event: Event) {
        self(event);
    }
}

/// Lets a transport notify its peer and unblock its threads when the session is aborted.
pub(super) trait AbortHook: Sync {
    /// Called by every [`SessionContext::abort`]. `error` is the session's failure, and `is_first`
    /// is true if this call recorded it.
    fn on_abort(&self, error: Error, is_first: bool);
}

/// Passes events to the caller's listener one at a time, and counts the problems among them.
pub(super) struct EventDispatcher<'a> {
    listener: Mutex<&'a mut (dyn FnMut(Event) + Send)>,
    failure_count: AtomicU64,
    vanished_count: AtomicU64,
}

impl<'a> EventDispatcher<'a> {
    pub(super) fn new(listener: &'a mut (dyn FnMut(Event) + Send)) -> Self {
        Self {
            listener: Mutex::new(listener),
            failure_count: AtomicU64::new(0),
            vanished_count: AtomicU64::new(0),
        }
    }

    /// Returns `summary` with the counts of the problems that were emitted. A peer may have
    /// reported a failure only by a flag, so the counts in `summary` are minimums.
    pub(super) fn add_problem_counts(&self, summary: Summary) -> Summary {
        Summary {
            failures: self.failure_count.load(Relaxed).max(summary.failures),
            vanished: self.vanished_count.load(Relaxed).max(summary.vanished),
            ..summary
        }
    }
}

impl EventSink for EventDispatcher<'_> {
    fn emit_event(&self, event: Event) {
        let counter = match &event {
            Event::Problem(problem) if problem.has_vanished => Some(&self.vanished_count),
            Event::Problem(_) => Some(&self.failure_count),
            Event::PeerMessage(message) if message.severity == Severity::Error => {
                Some(&self.failure_count)
            }
            _ => None,
        };
        if let Some(counter) = counter {
            counter.fetch_add(1, Relaxed);
        }
        lock_mutex(&self.listener)(event);
    }
}

pub(super) struct SessionContext<'a> {
    pub(super) options: &'a Options,
    /// The directory that the user's paths are resolved from.
    pub(super) base_directory: Arc<DirectoryRef>,
    /// `base_directory` for the destination and the receiver's directory options, in which only
    /// symlinks of trusted users are followed.
    pub(super) destination_base: Arc<DirectoryRef>,
    /// The random key of this session's checksums, digests and marker names.
    pub(super) key: Key,
    /// Whether the sender and the receiver share a kernel, so that file identities are comparable.
    pub(super) is_same_machine: bool,
    event_sink: &'a dyn EventSink,
    abort_hook: Option<&'a dyn AbortHook>,
    interrupt: &'a AtomicBool,
    has_failed: AtomicBool,
    failure: Mutex<Option<Error>>,
    reserved_bytes: AtomicU64,
}

impl<'a> SessionContext<'a> {
    /// Setting `interrupt` cancels the session.
    pub(super) fn new(
        options: &'a Options,
        base_directory: Arc<DirectoryRef>,
        key: Key,
        interrupt: &'a AtomicBool,
        event_sink: &'a dyn EventSink,
    ) -> Self {
        let destination_base = if options.insecure_links && !base_directory.is_confined() {
            Arc::clone(&base_directory)
        } else {
            base_directory.with_symlink_owner_check()
        };
        Self {
            options,
            base_directory,
            destination_base,
            key,
            is_same_machine: true,
            event_sink,
            abort_hook: None,
            interrupt,
            has_failed: AtomicBool::new(false),
            failure: Mutex::default(),
            reserved_bytes: AtomicU64::new(0),
        }
    }

    /// Connects the context to a peer, which `abort_hook` notifies of a failure.
    pub(super) fn with_peer(self, abort_hook: &'a dyn AbortHook, is_same_machine: bool) -> Self {
        Self {
            abort_hook: Some(abort_hook),
            is_same_machine,
            ..self
        }
    }

    /// Replaces the options, with those that apply to a negotiated protocol.
    pub(super) fn with_options(self, options: &'a Options) -> Self {
        Self { options, ..self }
    }

    /// Marks the other end as a stored tree, whose inode numbers mean nothing on this machine.
    pub(super) fn with_archive(self) -> Self {
        Self {
            is_same_machine: false,
            destination_base: Arc::clone(&self.base_directory),
            ..self
        }
    }

    pub(super) fn interrupt_flag(&self) -> &'a AtomicBool {
        self.interrupt
    }

    pub(super) fn emit_event(&self, event: Event) {
        self.event_sink.emit_event(event);
    }

    pub(super) fn report_problem(&self, problem: Problem) {
        self.emit_event(Event::Problem(problem));
    }

    /// Reports the `checksum` and the `compression` that a client uses, if the options request it.
    pub(super) fn report_methods(&self, checksum: &str, compression: &str, level: i32) {
        if self.options.rsync.report_methods {
            self.emit_event(Event::Diagnostic(format!("Client checksum: {checksum}")));
            let line = format!("Client compress: {compression} (level {level})");
            self.emit_event(Event::Diagnostic(line));
        }
    }

    pub(super) fn flush_events(&self) {
        self.event_sink.flush_events();
    }

    /// Ends the session with `error`, unless it has already failed, and calls the abort hook.
    pub(super) fn abort(&self, error: Error) {
        // The flag is set under the lock, so a thread that sees it also finds the error.
        let mut failure = lock_mutex(&self.failure);
        let error = failure.get_or_insert(error).clone();
        let is_first = !self.has_failed.swap(true, Relaxed);
        drop(failure);
        if is_first {
            log::debug!("aborting the session: {error}");
        }
        if let Some(hook) = self.abort_hook {
            hook.on_abort(error, is_first);
        }
    }

    /// Ends the session with the peer's `error`, without calling the abort hook. It replaces a
    /// local connection error, which is only a consequence of the peer's exit.
    pub(super) fn record_peer_failure(&self, error: Error) {
        let mut failure = lock_mutex(&self.failure);
        if failure
            .as_ref()
            .is_none_or(|local| local.cause == Cause::Connection)
        {
            *failure = Some(error);
        }
        self.has_failed.store(true, Relaxed);
    }

    /// Runs `task`, and aborts the session if it fails or panics.
    pub(super) fn run_task(&self, task: impl FnOnce() -> Result<(), Error>) {
        let _ = self.run_supervised(task);
    }

    /// Like [`run_task`](Self::run_task), but returns the result. Every thread of a session must
    /// run under one of the two, or the others would wait forever for a thread that has unwound.
    pub(super) fn run_supervised<T>(
        &self,
        task: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        // After a panic, shared state is used only to shut the session down.
        catch_unwind(AssertUnwindSafe(task))
            .unwrap_or_else(|payload| Err(Error::from_panic(&*payload)))
            .inspect_err(|error| self.abort(error.clone()))
    }

    /// Runs `task` on a new thread. Aborts the session if the thread cannot start, or panics.
    pub(super) fn spawn_thread<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        task: impl FnOnce() + Send + 'scope,
    ) {
        self.require_thread(spawn_thread(scope, || {
            self.run_task(|| {
                task();
                Ok(())
            })
        }));
    }

    /// Aborts the session if `spawn_result` is an error.
    pub(super) fn require_thread<T>(&self, spawn_result: io::Result<T>) {
        if let Err(error) = spawn_result {
            self.abort(Error::from_source(Cause::Launch, error));
        }
    }

    /// Returns an error if the session has failed or has been interrupted.
    pub(super) fn check_cancelled(&self) -> Result<(), Error> {
        if self.has_failed.load(Relaxed) || self.interrupt.load(Relaxed) {
            return Err(lock_mutex(&self.failure)
                .clone()
                .unwrap_or_else(Error::interrupted));
        }
        Ok(())
    }

    /// Returns the session's failure if there is one, and `result` otherwise.
    pub(super) fn resolve_result<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        lock_mutex(&self.failure).clone().map_or(result, Err)
    }

    /// Charges `byte_count` bytes for `value` to the memory budget. Returns `Err(value)` if that
    /// would exceed the budget.
    pub(super) fn try_reserve<T>(&self, value: T, byte_count: usize) -> Result<Reserved<'_, T>, T> {
        let byte_count = byte_count as u64;
        let add_bytes = |total| Some(total + byte_count).filter(|&total| total <= MEMORY_BUDGET);
        if self
            .reserved_bytes
            .try_update(Relaxed, Relaxed, add_bytes)
            .is_err()
        {
            return Err(value);
        }
        let reservation = Reservation {
            reserved_bytes: &self.reserved_bytes,
            byte_count,
        };
        Ok(Reserved {
            value,
            _reservation: reservation,
        })
    }
}

/// A value that counts against the session's memory budget until it is dropped.
pub(super) struct Reserved<'a, T> {
    pub(super) value: T,
    _reservation: Reservation<'a>,
}

struct Reservation<'a> {
    reserved_bytes: &'a AtomicU64,
    byte_count: u64,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.reserved_bytes.fetch_sub(self.byte_count, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::concurrency::BlockingPool;

    fn with_context(test: impl FnOnce(&SessionContext)) {
        let options = Options::default();
        let interrupt = AtomicBool::new(false);
        test(&SessionContext::new(
            &options,
            DirectoryRef::base(None),
            Key::default(),
            &interrupt,
            &|_| {},
        ));
    }

    fn wait_for_failure(context: &SessionContext) -> Error {
        loop {
            match context.check_cancelled() {
                Ok(()) => std::thread::yield_now(),
                Err(error) => return error,
            }
        }
    }

    #[test]
    fn a_panic_in_a_job_aborts_the_session() {
        with_context(|context| {
            let pool = BlockingPool::new();
            let error = std::thread::scope(|scope| {
                context.require_thread(
                    pool.start(scope, |job: u8| context.run_task(|| panic!("job {job}"))),
                );
                pool.push(7);
                let error = wait_for_failure(context);
                pool.close();
                error
            });
            assert_eq!(error.message, "internal error: a thread panicked: job 7");
        });
    }

    #[test]
    fn a_failure_is_not_visible_before_its_cause() {
        with_context(|context| {
            std::thread::scope(|scope| {
                // Holding the lock stops the failing thread just before it stores the cause.
                let failure = lock_mutex(&context.failure);
                scope.spawn(|| context.abort(Error::new(Cause::Storage, "disk full")));
                std::thread::sleep(Duration::from_millis(50));
                assert!(!context.has_failed.load(Relaxed));
                drop(failure);
                assert_eq!(wait_for_failure(context).cause, Cause::Storage);
            });
        });
    }
}
