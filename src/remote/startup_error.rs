//! Diagnoses a failed handshake from the remote shell's exit status.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::error::ConnectionError;
use super::shell::{Host, INSTALL_PATH, Shell, ShellProcess};
use crate::printable::Printable;

/// How long to wait for the exit status of a remote shell that has closed its output.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// The server on `host` did not complete the handshake.
#[derive(Debug, thiserror::Error)]
#[error("{}: {kind}", Printable(host.as_bytes()))]
pub(crate) struct StartupError {
    pub(crate) host: OsString,
    #[source]
    pub(crate) kind: StartupErrorKind,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartupErrorKind {
    #[error(
        "{} installed there. If the host has the same OS and CPU architecture, run `{install_command}`, and add --remote-path={INSTALL_PATH}",
        program.as_ref().map_or("neither rollsync nor rsync is".into(), |name| format!("{name} is not"))
    )]
    ProgramNotFound {
        status: u8,
        /// `None` if both rollsync and rsync are missing.
        program: Option<String>,
        install_command: String,
    },
    #[error("the remote shell could not connect (exit status {status})")]
    ShellFailed { status: u8 },
    #[error("the remote command `{program}` exited with status {status} before the handshake")]
    ServerExited { program: String, status: i32 },
    #[error(transparent)]
    Connection(ConnectionError),
}

impl StartupError {
    /// The error for a `host` that has neither rollsync nor rsync.
    pub(crate) fn for_missing_programs(host: &Host, shell: &Shell) -> Self {
        Self {
            host: host.name.clone(),
            kind: StartupErrorKind::ProgramNotFound {
                status: 127,
                program: None,
                install_command: shell.format_install_command(host),
            },
        }
    }
}

/// Returns the reason why the handshake with `host` failed with `error`. The caller must have
/// closed the connection, so that the remote shell can exit.
pub(crate) fn diagnose_handshake_failure(
    error: ConnectionError,
    process: &mut ShellProcess,
    host: &Host,
    shell: &Shell,
) -> StartupError {
    let status = match error {
        ConnectionError::Closed => process.wait_for_exit(EXIT_TIMEOUT),
        _ => None,
    };
    let program = Printable(shell.program.as_bytes()).to_string();
    let kind = match status {
        // A POSIX shell exits with 127 if it cannot find the command, and 126 if it cannot run it.
        Some(status @ (126 | 127)) => {
            let install_command = shell.format_install_command(host);
            StartupErrorKind::ProgramNotFound {
                status: status as u8,
                program: Some(program),
                install_command,
            }
        }
        Some(255) => StartupErrorKind::ShellFailed { status: 255 },
        Some(status) => StartupErrorKind::ServerExited { program, status },
        None => StartupErrorKind::Connection(error),
    };
    StartupError {
        host: host.name.clone(),
        kind,
    }
}
