//! The public settings of a connection to an rsync daemon.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use crate::remote::Shell;

/// How to reach an rsync daemon and authenticate to it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Daemon {
    /// `--port`: the TCP port, by default 873.
    pub port: Option<u16>,
    /// What carries the connection.
    pub route: DaemonRoute,
    /// The user name if the host has none. By default, it is `nobody`.
    pub default_user: Option<OsString>,
    /// Where the password comes from, if the module requires one.
    pub password: Password,
    /// `--contimeout`: the time allowed for connecting to each of the host's addresses.
    pub connect_timeout: Option<Duration>,
    /// `-4` and `-6`: use only addresses of this version.
    pub ip_version: Option<IpVersion>,
    /// `--address`: the local host name or IP address to connect from.
    pub local_address: Option<String>,
    /// `--sockopts`: comma-separated socket options, such as `SO_KEEPALIVE,SO_SNDBUF=65536`.
    pub socket_options: String,
    /// `--early-input`: at most 5 KiB for the module's `early exec` script.
    pub early_input: Vec<u8>,
    /// `--no-motd`: do not report the message of the day, or the list of modules.
    pub no_motd: bool,
}

/// What carries the connection to a [`Daemon`].
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum DaemonRoute {
    /// A TCP connection.
    #[default]
    Direct,
    /// `RSYNC_PROXY`: an HTTP proxy, as `[USER:PASSWORD@]HOST:PORT`.
    Proxy(String),
    /// `RSYNC_CONNECT_PROG`: a local shell command, in which `%H` is the host name.
    Program(OsString),
    /// `-e`: a remote shell, which starts a daemon for this connection only.
    Shell(Shell),
}

/// The source of a [`Daemon`]'s password.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Password {
    /// There is no password, so a module that requires one cannot be used.
    #[default]
    Missing,
    /// The password itself.
    Text(OsString),
    /// `--password-file`: the first line of a file that other users cannot access. `-` is standard
    /// input.
    File(PathBuf),
    /// A function that asks the user.
    Prompt(fn() -> io::Result<String>),
}

/// A version of the Internet Protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IpVersion {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

/// Omits the values, which may contain a password.
impl fmt::Debug for DaemonRoute {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Direct => "Direct",
            Self::Proxy(_) => "Proxy(..)",
            Self::Program(_) => "Program(..)",
            Self::Shell(_) => "Shell(..)",
        })
    }
}

/// Omits the password.
impl fmt::Debug for Password {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing => formatter.write_str("Missing"),
            Self::Text(_) => formatter.write_str("Text(..)"),
            Self::File(path) => formatter.debug_tuple("File").field(path).finish(),
            Self::Prompt(_) => formatter.write_str("Prompt(..)"),
        }
    }
}
