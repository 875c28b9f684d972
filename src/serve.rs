//! The server: it performs the handshake, and runs the service that the client requests.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use crate::fs::DirectoryRef;
use crate::mirror::WriteAccess;
use crate::remote::{Connection, ConnectionError, Service, accept};
use crate::sync::Error;

/// The restrictions of a server.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ServeOptions {
    /// A directory that all of the client's paths are resolved in, and cannot escape from.
    pub root: Option<PathBuf>,
    /// Whether to reject requests that would modify a file.
    pub read_only: bool,
    /// Whether a mirror client may only add objects to a store: it cannot replace or delete one,
    /// other than a cache, or forget a version. For a sync client, the server is read-only.
    pub append_only: bool,
}

impl ServeOptions {
    fn write_access(&self) -> WriteAccess {
        if self.read_only {
            WriteAccess::ReadOnly
        } else if self.append_only {
            WriteAccess::AppendOnly
        } else {
            WriteAccess::Full
        }
    }
}

/// Serves one sync or mirror client: reads its messages from `input`, and writes the responses to
/// `output`. Returns soon after `interrupt` is set.
pub fn serve(
    input: OwnedFd,
    output: OwnedFd,
    options: &ServeOptions,
    interrupt: &AtomicBool,
) -> Result<(), Error> {
    let connection = Connection::new(input, output, interrupt).map_err(ConnectionError::from)?;
    let mut incoming = connection.create_reader();
    let base_directory = DirectoryRef::base(
        options
            .root
            .as_ref()
            .map(|root| root.as_os_str().as_bytes()),
    );
    match accept(&connection, &mut incoming)? {
        (Service::Sync, is_same_machine) => crate::sync::serve(
            &connection,
            &mut incoming,
            base_directory,
            options.write_access() != WriteAccess::Full,
            is_same_machine,
            interrupt,
        ),
        (Service::Mirror, _) => Ok(crate::mirror::serve_mirror_client(
            &connection,
            &mut incoming,
            &base_directory,
            options.write_access(),
        )?),
    }
}
