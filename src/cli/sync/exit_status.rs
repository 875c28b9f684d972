//! rsync's exit statuses, and the failures that cause them.

use std::io;

use rollsync::sync::{Cause, Error, Summary};

/// A nonzero exit status of rsync.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ExitStatus(u8);

impl ExitStatus {
    pub const USAGE: Self = Self(1);
    const INCOMPATIBLE_PROTOCOL: Self = Self(2);
    const INVALID_DESTINATION: Self = Self(3);
    const FILE_IO: Self = Self(11);
    const CONNECTION: Self = Self(12);
    const OUTPUT: Self = Self(13);
    const LAUNCH: Self = Self(14);
    pub const INTERRUPTED: Self = Self(20);
    pub const OUT_OF_MEMORY: Self = Self(22);
    pub const PARTIAL_TRANSFER: Self = Self(23);
    /// The only files that were not transferred are sources that vanished.
    pub const VANISHED: Self = Self(24);
    const DELETE_LIMIT: Self = Self(25);
    const TIMEOUT: Self = Self(30);

    pub fn code(self) -> u8 {
        self.0
    }

    /// rsync's description of the status.
    pub fn description(self) -> &'static str {
        match self.0 {
            1 => "syntax or usage error",
            2 => "protocol incompatibility",
            3 => "errors selecting input/output files, dirs",
            4 => "requested action not supported",
            5 => "error starting client-server protocol",
            10 => "error in socket IO",
            11 => "error in file IO",
            12 => "error in rsync protocol data stream",
            13 => "errors with program diagnostics",
            14 => "error in IPC code",
            15 => "sibling process crashed",
            16 => "sibling process terminated abnormally",
            19 => "received SIGUSR1",
            20 => "received SIGINT, SIGTERM, or SIGHUP",
            21 => "waitpid() failed",
            22 => "error allocating core memory buffers",
            23 => "some files/attrs were not transferred (see previous errors)",
            24 => "some files vanished before they could be transferred",
            25 => "the --max-delete limit stopped deletions",
            30 => "timeout in data send/receive",
            35 => "timeout waiting for daemon connection",
            124 => "remote shell failed",
            125 => "remote shell killed",
            126 => "remote command could not be run",
            127 => "remote command not found",
            _ => "unexplained error",
        }
    }
}

impl From<Cause> for ExitStatus {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Usage => Self::USAGE,
            Cause::Incompatible => Self::INCOMPATIBLE_PROTOCOL,
            Cause::Destination => Self::INVALID_DESTINATION,
            Cause::Storage => Self::FILE_IO,
            Cause::Connection => Self::CONNECTION,
            Cause::Launch => Self::LAUNCH,
            Cause::Interrupted => Self::INTERRUPTED,
            Cause::Timeout => Self::TIMEOUT,
            // A server can send any `code`, and a failure must not be reported as a success.
            Cause::Shell(0) => Self::CONNECTION,
            Cause::Shell(code) => Self(code),
        }
    }
}

/// The exit status and the final message of a run that did not succeed completely.
pub struct RunFailure {
    pub status: ExitStatus,
    pub message: String,
}

impl RunFailure {
    fn new(status: ExitStatus, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }

    pub fn from_error(error: &Error) -> Self {
        Self::new(error.cause.into(), error.to_string())
    }

    pub fn from_interrupt() -> Self {
        let message = "interrupted; run the command again to resume";
        Self::new(ExitStatus::INTERRUPTED, message)
    }

    pub fn from_deadline() -> Self {
        let message = "stopping at requested limit; run the command again to resume";
        Self::new(ExitStatus::TIMEOUT, message)
    }

    pub fn from_timer_error(error: &io::Error) -> Self {
        let message = format!("cannot start the timer of --stop-after or --stop-at: {error}");
        Self::new(ExitStatus::LAUNCH, message)
    }

    pub fn from_write_error(error: &io::Error) -> Self {
        let message = format!("cannot write the output or the log: {error}");
        Self::new(ExitStatus::OUTPUT, message)
    }

    /// Returns `None` if the run transferred and deleted everything that it should.
    pub fn from_summary(summary: &Summary) -> Option<Self> {
        if summary.failures > 0 {
            let message = "some files or attributes were not transferred; see the errors above";
            Some(Self::new(ExitStatus::PARTIAL_TRANSFER, message))
        } else if summary.vanished > 0 {
            let status = ExitStatus::VANISHED;
            Some(Self::new(status, status.description()))
        } else if summary.spared > 0 {
            let message = format!(
                "deletions stopped at the limit of --max-delete ({} skipped)",
                summary.spared
            );
            Some(Self::new(ExitStatus::DELETE_LIMIT, message))
        } else {
            None
        }
    }
}
