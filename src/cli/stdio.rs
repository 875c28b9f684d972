//! The standard streams, which another process may have made non-blocking.

use std::io::{self, StderrLock, StdoutLock, Write};
use std::os::fd::{AsFd, BorrowedFd};

use anstream::{AutoStream, ColorChoice};
use rollsync::internal::Blocking;

pub fn stdout() -> Blocking<StdoutLock<'static>> {
    Blocking(io::stdout().lock())
}

pub fn stderr() -> Blocking<StderrLock<'static>> {
    Blocking(io::stderr().lock())
}

/// Writes to standard error without a lock or an allocation, as a signal handler must.
pub fn write_stderr_unlocked(text: &str) {
    struct UnlockedStderr(io::Stderr);

    impl AsFd for UnlockedStderr {
        fn as_fd(&self) -> BorrowedFd<'_> {
            self.0.as_fd()
        }
    }

    impl Write for UnlockedStderr {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(rustix::io::write(&self.0, bytes)?)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let _ = Blocking(UnlockedStderr(io::stderr())).write_all(text.as_bytes());
}

/// Prints clap's help, version or error, as [`clap::Error::print`] does on a blocking stream.
pub fn print_parser_message(message: &clap::Error) {
    let render_message = |choice| match choice {
        ColorChoice::Never => message.render().to_string(),
        _ => message.render().ansi().to_string(),
    };
    // A write error is ignored, since the reader may have closed the pipe, as `head` does.
    let _ = if message.use_stderr() {
        stderr().write_all(render_message(AutoStream::choice(&io::stderr())).as_bytes())
    } else {
        stdout().write_all(render_message(AutoStream::choice(&io::stdout())).as_bytes())
    };
}
