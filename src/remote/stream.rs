//! A byte stream over a pair of file descriptors, with a timeout, a rate limit and cancellation. It
//! is independent of any protocol.

use std::io::{self, IsTerminal, Read};
use std::os::fd::OwnedFd;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use super::error::ConnectionError;
use crate::concurrency::{lock_mutex, spawn_thread};
use crate::window::control::{Decision, Limiter, Rate, TokenBucket};

/// The longest time that a blocked thread takes to notice cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The number of writes that a rate limit spreads over each second.
const WRITES_PER_SECOND: u64 = 50;
const MAX_THROTTLED_WRITE_LEN: u64 = 1 << 20;

/// Any number of threads may write. `&Stream` implements [`Read`].
pub(crate) struct Stream<'a> {
    input: OwnedFd,
    /// Locked for the whole of each [`write_all`](Self::write_all).
    writer: Mutex<Writer>,
    timeout: Mutex<Option<Duration>>,
    interrupt: &'a AtomicBool,
    /// Whether `interrupt` is ignored, so that only the deadline stops the stream.
    is_lingering: AtomicBool,
    /// The origin of `deadline_millis` and `last_read_millis`.
    start_time: Instant,
    deadline_millis: AtomicU64,
    last_read_millis: AtomicU64,
    sent_bytes: AtomicU64,
    received_bytes: AtomicU64,
}

struct Writer {
    /// `None` after [`Stream::close_output`], or after a write that failed part way.
    output: Option<OwnedFd>,
    throttle: Option<Throttle>,
}

struct Throttle {
    bucket: TokenBucket,
    write_len: usize,
}

impl Throttle {
    fn new(bytes_per_second: u64) -> Option<Self> {
        let rate = Rate::new(bytes_per_second, 1_000_000_000).ok()?;
        let write_len = (bytes_per_second / WRITES_PER_SECOND).clamp(1, MAX_THROTTLED_WRITE_LEN);
        Some(Self {
            // A capacity of two writes keeps the bucket from overflowing if a sleep overruns.
            bucket: TokenBucket::new(rate).with_capacity(2 * write_len),
            write_len: write_len as usize,
        })
    }
}

impl<'a> Stream<'a> {
    /// Makes both descriptors non-blocking. Setting `interrupt` makes every read and write fail.
    pub(crate) fn new(
        input: OwnedFd,
        output: OwnedFd,
        interrupt: &'a AtomicBool,
    ) -> io::Result<Self> {
        for descriptor in [&input, &output] {
            crate::fs::enlarge_pipe_buffer(descriptor);
            // A terminal is shared with the user's shell, which expects blocking mode.
            if !descriptor.is_terminal() {
                rustix::io::ioctl_fionbio(descriptor, true)?;
            }
        }
        Ok(Self {
            input,
            writer: Mutex::new(Writer {
                output: Some(output),
                throttle: None,
            }),
            timeout: Mutex::default(),
            interrupt,
            is_lingering: AtomicBool::new(false),
            start_time: Instant::now(),
            deadline_millis: AtomicU64::new(u64::MAX),
            last_read_millis: AtomicU64::new(0),
            sent_bytes: AtomicU64::new(0),
            received_bytes: AtomicU64::new(0),
        })
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        *lock_mutex(&self.timeout)
    }

    /// Makes a blocked read or write fail if no data arrives for `timeout`.
    pub(crate) fn set_timeout(&self, timeout: Option<Duration>) {
        *lock_mutex(&self.timeout) = timeout;
    }

    /// Limits the rate of writes. `None` and 0 remove the limit.
    pub(crate) fn set_rate_limit(&self, bytes_per_second: Option<u64>) {
        lock_mutex(&self.writer).throttle = bytes_per_second.and_then(Throttle::new);
    }

    /// Makes every read and write fail once `delay` has passed. An earlier deadline stays.
    pub(crate) fn stop_after(&self, delay: Duration) {
        let deadline = self.start_time.elapsed() + delay;
        self.deadline_millis
            .fetch_min(deadline.as_millis() as u64, Relaxed);
    }

    /// Keeps the stream usable for `duration`, even if it has been stopped or interrupted.
    pub(crate) fn linger(&self, duration: Duration) {
        self.deadline_millis.store(u64::MAX, Relaxed);
        self.stop_after(duration);
        self.is_lingering.store(true, Relaxed);
    }

    /// Closes the output descriptor. The input stays readable.
    pub(crate) fn close_output(&self) {
        lock_mutex(&self.writer).output = None;
    }

    pub(crate) fn sent_bytes(&self) -> u64 {
        self.sent_bytes.load(Relaxed)
    }

    pub(crate) fn received_bytes(&self) -> u64 {
        self.received_bytes.load(Relaxed)
    }

    /// Writes `parts` with no other thread's bytes between them. A failure after a partial write
    /// closes the output, because the peer could not parse what follows.
    pub(crate) fn write_all(&self, parts: &[&[u8]]) -> Result<(), ConnectionError> {
        let Writer { output, throttle } = &mut *lock_mutex(&self.writer);
        self.check_cancelled()?;
        let descriptor = output.as_ref().ok_or(ConnectionError::Closed)?;
        let initial_sent_bytes = self.sent_bytes();
        let result = parts
            .iter()
            .try_for_each(|part| self.write_part(descriptor, throttle.as_mut(), part));
        if result.is_err() && self.sent_bytes() != initial_sent_bytes {
            *output = None;
        }
        result
    }

    /// Runs `task`, and meanwhile writes `keepalive` four times in each `peer_timeout`.
    pub(crate) fn with_keepalive<T>(
        &self,
        keepalive: &[u8],
        peer_timeout: Duration,
        task: impl FnOnce() -> T,
    ) -> T {
        let interval = (peer_timeout / 4).max(POLL_INTERVAL);
        let (stop_sender, stop_receiver) = channel::<()>();
        std::thread::scope(move |scope| {
            // Dropped when `task` returns or unwinds, which stops the thread.
            let _stop_sender = stop_sender;
            let spawn_result = spawn_thread(scope, move || {
                while stop_receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)
                    && self.write_all(&[keepalive]).is_ok()
                {}
            });
            // The only consequence is that the peer may time out.
            if let Err(error) = spawn_result {
                log::debug!("cannot start the keepalive thread: {error}");
            }
            task()
        })
    }

    fn elapsed_millis(&self) -> u64 {
        self.start_time.elapsed().as_millis() as u64
    }

    fn check_cancelled(&self) -> Result<(), ConnectionError> {
        if self.elapsed_millis() >= self.deadline_millis.load(Relaxed)
            || self.interrupt.load(Relaxed) && !self.is_lingering.load(Relaxed)
        {
            return Err(ConnectionError::Stopped);
        }
        Ok(())
    }

    fn write_part(
        &self,
        output: &OwnedFd,
        mut throttle: Option<&mut Throttle>,
        part: &[u8],
    ) -> Result<(), ConnectionError> {
        let write_len = throttle
            .as_ref()
            .map_or(usize::MAX, |throttle| throttle.write_len);
        for mut chunk in part.chunks(write_len) {
            if let Some(throttle) = &mut throttle {
                self.acquire_tokens(&mut throttle.bucket, chunk.len() as u64)?;
            }
            while !chunk.is_empty() {
                let written_len = self.retry_until_ready(output, PollFlags::OUT, || {
                    rustix::io::write(output, chunk)
                })?;
                self.sent_bytes.fetch_add(written_len as u64, Relaxed);
                chunk = &chunk[written_len..];
            }
        }
        Ok(())
    }

    fn acquire_tokens(
        &self,
        bucket: &mut TokenBucket,
        byte_count: u64,
    ) -> Result<(), ConnectionError> {
        while let Decision::RetryAfter(nanos) =
            bucket.acquire(self.start_time.elapsed().as_nanos() as i64, byte_count)
        {
            self.check_cancelled()?;
            std::thread::sleep(Duration::from_nanos(nanos).min(POLL_INTERVAL));
        }
        Ok(())
    }

    /// Repeats `operation` while it would block, and polls `descriptor` for `event` in between.
    fn retry_until_ready(
        &self,
        descriptor: &OwnedFd,
        event: PollFlags,
        mut operation: impl FnMut() -> Result<usize, Errno>,
    ) -> Result<usize, ConnectionError> {
        let wait_start = self.start_time.elapsed();
        loop {
            self.check_cancelled()?;
            match operation() {
                Err(Errno::AGAIN | Errno::INTR) => {}
                result => return result.map_err(|errno| io::Error::from(errno).into()),
            }
            let idle_start =
                wait_start.max(Duration::from_millis(self.last_read_millis.load(Relaxed)));
            if let Some(timeout) = self.timeout()
                && self.start_time.elapsed().saturating_sub(idle_start) > timeout
            {
                return Err(ConnectionError::TimedOut(timeout));
            }
            let poll_timeout = Timespec {
                tv_sec: 0,
                tv_nsec: POLL_INTERVAL.as_nanos() as _,
            };
            // The next `operation` reports any error on the descriptor.
            let _ = rustix::event::poll(&mut [PollFd::new(descriptor, event)], Some(&poll_timeout));
        }
    }
}

impl Read for &Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read_len = self
            .retry_until_ready(&self.input, PollFlags::IN, || {
                rustix::io::read(&self.input, &mut *buffer)
            })
            .map_err(io::Error::other)?;
        self.received_bytes.fetch_add(read_len as u64, Relaxed);
        self.last_read_millis.store(self.elapsed_millis(), Relaxed);
        Ok(read_len)
    }
}
