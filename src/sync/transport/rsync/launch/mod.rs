//! Everything that precedes a session: the server's command line, the choice of a protocol, the
//! exchange of versions, and a daemon's greeting.

mod block_len;
mod client;
mod confinement;
mod daemon;
mod login;
mod quoting;
mod remote_command;
mod server;
mod server_arguments;
mod version;

pub(in crate::sync) use client::run_session;
pub(in crate::sync) use daemon::run_with_daemon;
pub use daemon::{Daemon, DaemonRoute, IpVersion, Password};
pub(in crate::sync) use login::log_in;
pub use server::{RsyncServer, ServerRequest};
