//! Starts the native protocol: each side sends a version line and its machine ID.

use std::io::{self, BufRead, Read};
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};

use super::error::ConnectionError;
use super::frame::{Connection, FrameReader};
use super::secluded_arguments::{self, read_secluded_arguments};
use super::shell::{Host, Shell, ShellProcess};
use crate::printable::Printable;

const VERSION_LINE_PREFIX: &str = "rollsync protocol ";
pub(crate) const PROTOCOL_VERSION: u8 = 4;
const MAX_VERSION_LINE_LEN: usize = 200;

/// The service that the client requests.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Service {
    Sync,
    Mirror,
}

/// Equal on both sides if they share a kernel, and so can compare file identities.
type MachineId = Option<[u8; 16]>;

impl Shell {
    /// Runs `rollsync serve` on `host`. Returns the process, its stdout and its stdin.
    pub(crate) fn start_server(&self, host: &Host) -> io::Result<(ShellProcess, OwnedFd, OwnedFd)> {
        let mut command = self.build_command(host)?;
        let mut process = ShellProcess::spawn(command.arg(&self.program).arg("serve"))?;
        let (input, output) = process.take_pipes();
        Ok((process, input, output))
    }
}

/// The first bytes from a peer, which identify its protocol.
pub(crate) enum Greeting {
    /// A version line that lists [`PROTOCOL_VERSION`].
    Native,
    /// A version line that lists only these versions.
    OtherNative(Vec<u8>),
    /// rsync's 32-bit protocol version.
    Rsync(u8),
    /// Any other line.
    Text(Vec<u8>),
}

impl Greeting {
    /// Reads one byte at a time, so that nothing after the greeting is consumed.
    pub(crate) fn read(mut reader: impl Read) -> Result<Self, ConnectionError> {
        let mut line = Vec::new();
        while line.len() < MAX_VERSION_LINE_LEN && !line.ends_with(b"\n") {
            let mut byte = [0];
            match reader.read(&mut byte)? {
                0 if line.is_empty() => return Err(ConnectionError::Closed),
                0 => break,
                _ => line.extend(byte),
            }
            if let [version, 0, 0, 0] = line[..] {
                return Ok(Self::Rsync(version));
            }
        }
        let line = line.trim_suffix(b"\n");
        let Some(versions) = line.strip_prefix(VERSION_LINE_PREFIX.as_bytes()) else {
            return Ok(Self::Text(line.into()));
        };
        let is_supported = versions
            .split(|&byte| byte == b' ')
            .any(|version| version == PROTOCOL_VERSION.to_string().as_bytes());
        Ok(if is_supported {
            Self::Native
        } else {
            Self::OtherNative(versions.into())
        })
    }

    /// Returns true if `output` contains the start of either protocol's greeting.
    pub(crate) fn occurs_in(output: &[u8]) -> bool {
        output.contains(&0)
            || memchr::memmem::find(output, VERSION_LINE_PREFIX.as_bytes()).is_some()
    }

    /// Returns the error for a peer that sent this greeting instead of the expected one.
    pub(crate) fn into_error(self) -> ConnectionError {
        ConnectionError::IncompatiblePeer(match self {
            Self::Native => {
                "the server supports only rollsync's native protocol, but the options require rsync's"
                    .into()
            }
            Self::OtherNative(versions) => format!(
                "the peer supports protocol {}, but this rollsync requires protocol {PROTOCOL_VERSION}; install the same version on both hosts",
                Printable(&versions)
            ),
            Self::Rsync(_) => {
                "the server supports only rsync's protocol, but rollsync's native one is required"
                    .into()
            }
            Self::Text(line) => format!(
                "the remote shell printed \"{}\" before the server started; make its start-up files (such as \
                 ~/.bashrc) print nothing when it is not interactive, so that `ssh HOST true` has no output",
                Printable(&line)
            ),
        })
    }
}

/// Performs the client's side of the handshake: the server lists its protocol versions, and the
/// client picks one. Returns true if both sides are on the same machine.
pub(crate) fn connect(
    connection: &Connection,
    incoming: &mut FrameReader,
    service: Service,
) -> Result<bool, ConnectionError> {
    match Greeting::read(&mut incoming.reader)? {
        Greeting::Native => complete_handshake(connection, incoming, service),
        greeting => Err(greeting.into_error()),
    }
}

/// The part of [`connect`] that follows [`Greeting::Native`].
pub(crate) fn complete_handshake(
    connection: &Connection,
    incoming: &mut FrameReader,
    service: Service,
) -> Result<bool, ConnectionError> {
    let local_id = compute_machine_id();
    let (peer_id, _) = incoming.read_frame::<MachineId>()?;
    write_version_line(connection)?;
    connection.send(&(service, local_id))?;
    let is_same_machine = local_id.is_some() && local_id == peer_id;
    log::debug!(
        "connected: protocol {PROTOCOL_VERSION}, service {service:?}, same machine: {is_same_machine}"
    );
    Ok(is_same_machine)
}

/// Performs the server's side of the handshake. Returns the requested service, and true if both
/// sides are on the same machine.
pub(crate) fn accept(
    connection: &Connection,
    incoming: &mut FrameReader,
) -> Result<(Service, bool), ConnectionError> {
    let local_id = compute_machine_id();
    write_version_line(connection)?;
    connection.send(&local_id)?;
    read_client_greeting(incoming)?;
    let ((service, peer_id), _) = incoming.read_frame::<(Service, MachineId)>()?;
    Ok((service, local_id.is_some() && local_id == peer_id))
}

fn compute_machine_id() -> MachineId {
    let boot_id = crate::fs::read_boot_id()?;
    blake3::derive_key("rollsync 2027-01-02 machine", &boot_id)
        .first_chunk()
        .copied()
}

fn write_version_line(connection: &Connection) -> Result<(), ConnectionError> {
    let line = format!("{VERSION_LINE_PREFIX}{PROTOCOL_VERSION}\n");
    connection.stream().write_all(&[line.as_bytes()])
}

/// A client that also accepts an rsync server first sends what that would wait for: the arguments
/// of `-s`, and rsync's protocol version. Both are skipped.
fn read_client_greeting(incoming: &mut FrameReader) -> Result<(), ConnectionError> {
    let reader = &mut incoming.reader;
    if reader.fill_buf()?.first() == Some(&secluded_arguments::PROGRAM_NAME) {
        read_secluded_arguments(&mut *reader)?;
    }
    let mut greeting = Greeting::read(&mut *reader)?;
    if let Greeting::Rsync(_) = greeting {
        greeting = Greeting::read(reader)?;
    }
    match greeting {
        Greeting::Native => Ok(()),
        Greeting::OtherNative(_) => Err(greeting.into_error()),
        Greeting::Rsync(_) | Greeting::Text(_) => Err(ConnectionError::IncompatiblePeer(
            "the client is not rollsync; `rollsync sync` starts this command automatically".into(),
        )),
    }
}
