//! Delays a remote shell's standard error, so that the messages of a failed login can be discarded
//! if another login replaces it.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::ChildStderr;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::fs::Blocking;

/// A command that fails exits within this time of its message. Other text may be a prompt.
const MAX_DELAY: Duration = Duration::from_secs(1);
const MAX_BUFFER_LEN: usize = 64 << 10;

/// A thread that copies a child's standard error to that of this process.
pub(super) struct StderrRelay {
    /// A byte ends the delay, and closing the pipe ends the thread. The thread cannot wait for the
    /// end of its input, which a persistent ssh master keeps open.
    control: PipeWriter,
    thread: JoinHandle<Vec<u8>>,
}

impl StderrRelay {
    pub(super) fn start(stderr: ChildStderr) -> io::Result<Self> {
        let (control_reader, control) = io::pipe()?;
        rustix::io::ioctl_fionbio(&stderr, true)?;
        let thread = std::thread::Builder::new().spawn(|| relay_text(stderr, control_reader))?;
        Ok(Self { control, thread })
    }

    /// Writes the buffered text, and all later text without a delay.
    pub(super) fn end_delay(&mut self) {
        let _ = self.control.write_all(&[0]);
    }

    /// Ends the thread, and returns the text that it has not written.
    pub(super) fn stop(self) -> Vec<u8> {
        drop(self.control);
        self.thread.join().unwrap_or_default()
    }
}

/// Writes `text` where the remote shell would have written it.
pub(crate) fn forward_stderr(text: &[u8]) {
    let _ = Blocking(io::stderr()).write_all(text);
}

fn relay_text(stderr: ChildStderr, mut control: PipeReader) -> Vec<u8> {
    let mut stderr = Some(stderr);
    let mut buffer = Vec::new();
    let mut is_delayed = true;
    let mut deadline: Option<Instant> = None;
    loop {
        let mut descriptors = vec![PollFd::new(&control, PollFlags::IN)];
        descriptors.extend(stderr.iter().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        let timeout = deadline.and_then(|deadline| {
            Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok()
        });
        let _ = rustix::event::poll(&mut descriptors, timeout.as_ref());
        let has_command = !descriptors[0].revents().is_empty();
        // Before the end of the input, this fails with `WouldBlock` or reaches the limit.
        stderr.take_if(|pipe| {
            let result = pipe.take(MAX_BUFFER_LEN as u64).read_to_end(&mut buffer);
            result.is_ok_and(|read_len| read_len < MAX_BUFFER_LEN)
        });
        if has_command {
            if control.read_exact(&mut [0]).is_err() {
                return buffer;
            }
            is_delayed = false;
        }
        if buffer.is_empty() {
            continue;
        }
        let now = Instant::now();
        let is_due = now >= *deadline.get_or_insert(now + MAX_DELAY);
        if is_due || !is_delayed || buffer.len() >= MAX_BUFFER_LEN {
            forward_stderr(&buffer);
            buffer.clear();
            deadline = None;
        }
    }
}
