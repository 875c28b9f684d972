//! Helpers for pipes, sockets and other streams.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::system::set_pipe_size;

/// Enlarges the buffer of a pipe to hold a whole segment, which saves most context switches between
/// its two ends. It has no effect if `file` is not a pipe.
pub fn enlarge_pipe_buffer(file: &impl AsFd) {
    set_pipe_size(file.as_fd(), 1 << 20);
}

/// Reads until `buffer` is full or the stream ends, and returns the number of bytes read.
pub fn read_full(reader: &mut (impl Read + ?Sized), buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled_len = 0;
    while filled_len < buffer.len() {
        match reader.read(&mut buffer[filled_len..]) {
            Ok(0) => break,
            Ok(read_len) => filled_len += read_len,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled_len)
}

/// A stream that blocks even if its descriptor is non-blocking, by polling after `EAGAIN`.
///
/// `O_NONBLOCK` is shared by all processes that inherit a descriptor, and any of them may set it at
/// any time, as ssh does. Clearing the flag would break those processes.
pub struct Blocking<T>(pub T);

impl<T: AsFd> Blocking<T> {
    fn retry_until_ready<R>(
        &mut self,
        event: PollFlags,
        mut operation: impl FnMut(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        loop {
            match operation(&mut self.0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            match poll(&mut [PollFd::new(&self.0, event)], None) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }
}

impl<T: AsFd + Read> Read for Blocking<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry_until_ready(PollFlags::IN, |stream| stream.read(buffer))
    }
}

impl<T: AsFd + Write> Write for Blocking<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry_until_ready(PollFlags::OUT, |stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.retry_until_ready(PollFlags::OUT, T::flush)
    }
}

impl<T: AsFd> AsFd for Blocking<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
