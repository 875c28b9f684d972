//! The connection to a program on another host: the remote shell, the byte stream, and the native
//! protocol's handshake and frames.

mod error;
mod frame;
mod handshake;
mod secluded_arguments;
mod shell;
mod startup_error;
mod stderr_relay;
mod stream;

pub(crate) use error::ConnectionError;
pub(crate) use frame::{Connection, ConnectionSettings, FrameReader};
pub(crate) use handshake::{
    Greeting, PROTOCOL_VERSION, Service, accept, complete_handshake, connect,
};
pub(crate) use secluded_arguments::encode_secluded_arguments;
#[cfg(feature = "cli")]
pub use secluded_arguments::read_secluded_arguments;
pub(crate) use shell::ShellProcess;
pub use shell::{Host, Shell};
pub(crate) use startup_error::{StartupError, StartupErrorKind, diagnose_handshake_failure};
pub(crate) use stderr_relay::forward_stderr;
pub(crate) use stream::Stream;
