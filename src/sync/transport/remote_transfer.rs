//! What the clients of both protocols share: the paths of a transfer, and the link to its server.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::fs::NameList;
use crate::remote::{ConnectionError, Host, ShellProcess, Stream};
use crate::sync::error::{Cause, Error};

/// How long the server may take to clean up and exit once the connection is closed.
const SERVER_EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// Replaces [`SERVER_EXIT_TIMEOUT`] after the connection has timed out.
const UNRESPONSIVE_SERVER_EXIT_TIMEOUT: Duration = Duration::from_millis(100);

/// Which side of a transfer is on the remote host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The destination is remote.
    Push,
    /// The sources are remote. The remote host expands their wildcards.
    Pull,
}

/// The list of `--files-from`.
#[derive(Clone, Debug)]
pub(in crate::sync) enum FilesFrom {
    Local(NameList),
    /// A file that the server reads.
    Remote {
        path: OsString,
        is_null_separated: bool,
    },
}

impl FilesFrom {
    pub(in crate::sync) fn into_local(self) -> Result<NameList, Error> {
        match self {
            Self::Local(paths) => Ok(paths),
            Self::Remote { path, .. } => Err(Error::for_path(
                Cause::Usage,
                path.as_bytes(),
                "the --files-from list is remote, but the transfer is local",
            )),
        }
    }
}

pub(in crate::sync) struct RemoteTransfer<'a> {
    pub(in crate::sync) direction: Direction,
    pub(in crate::sync) host: &'a Host,
    pub(in crate::sync) sources: NameList,
    /// `None` for a pull that only lists the sources.
    pub(in crate::sync) destination: Option<&'a [u8]>,
    pub(in crate::sync) files_from: Option<FilesFrom>,
}

impl RemoteTransfer<'_> {
    /// The paths that are on the remote host.
    pub(super) fn list_remote_paths(&self) -> Vec<&[u8]> {
        match self.direction {
            Direction::Push => self.destination.into_iter().collect(),
            Direction::Pull => self.sources.iter().collect(),
        }
    }
}

/// An open connection to a server.
pub(in crate::sync) struct ServerLink<'a> {
    pub(super) stream: Stream<'a>,
    /// The local process that carries the connection, unless that is a socket.
    pub(super) process: Option<ShellProcess>,
}

/// Starts a `command` that a `Shell` has built, and returns it with a stream over its pipes.
pub(super) fn spawn_shell<'a>(
    command: &mut Command,
    interrupt: &'a AtomicBool,
) -> Result<(ShellProcess, Stream<'a>), Error> {
    let mut process = ShellProcess::spawn(command).map_err(convert_spawn_error)?;
    let (input, output) = process.take_pipes();
    let stream = Stream::new(input, output, interrupt).map_err(ConnectionError::from)?;
    Ok((process, stream))
}

pub(super) fn convert_spawn_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidInput => Error::from_source(Cause::Usage, error),
        _ => Error::from_source(Cause::Launch, error),
    }
}

/// How long to wait for the server's exit after a session that ended with `result`.
pub(super) fn get_exit_timeout<T>(result: &Result<T, Error>) -> Duration {
    match result {
        Err(error) if error.cause == Cause::Timeout => UNRESPONSIVE_SERVER_EXIT_TIMEOUT,
        _ => SERVER_EXIT_TIMEOUT,
    }
}

pub(super) fn is_connection_failure(error: &Error) -> bool {
    matches!(error.cause, Cause::Connection | Cause::Timeout)
}
