//! Errors in rsync's flags and path operands.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use crate::printable::Printable;
use crate::sync::error::{Cause, Error};

pub(super) type Result<T = ()> = std::result::Result<T, ArgumentError>;

/// The reason why a command line is rejected.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the message of each variant describes it")]
pub enum ArgumentError {
    #[error(
        "rsync's --{name}{} is not supported{}",
        short.map(|letter| format!(" (-{letter})")).unwrap_or_default(),
        advice.map(|advice| format!("; {advice}")).unwrap_or_default()
    )]
    UnsupportedFlag {
        name: &'static str,
        short: Option<char>,
        advice: Option<&'static str>,
    },
    #[error(
        "rsync's --info={} is not supported; use progress, name, stats, del or flist",
        escape(.0.as_ref())
    )]
    UnsupportedInfo(String),
    #[error("--{name}={}: expected {expected}", escape(value))]
    InvalidValue {
        name: &'static str,
        value: OsString,
        expected: &'static str,
    },
    #[error("only one --delete-WHEN flag can be given (before, during, delay or after)")]
    ConflictingDeleteTimes,
    #[error("a source and a destination are required; see `rollsync sync --help`")]
    MissingPaths,
    #[error("a path is empty; use . for the current directory")]
    EmptyPath,
    #[error("{}: expected rsync://[USER@]HOST[:PORT]/MODULE/PATH", escape(.0))]
    InvalidDaemonUrl(OsString),
    #[error("--{0} can be used only with an rsync daemon")]
    DaemonOnlyFlag(&'static str),
    #[error("{}: cannot read the --early-input file", escape(path))]
    ReadEarlyInput { path: OsString, source: io::Error },
    #[error("--secluded-args (-s) cannot be used with --old-args")]
    ConflictingQuoting,
    #[error("invalid remote option: {}", escape(.0.as_ref()))]
    InvalidWords(String),
    #[error("--{0} can be used only with --server")]
    ServerOnlyFlag(&'static str),
    #[error("the first path after --server must be `.`; an rsync client starts this command")]
    MissingServerDirectory,
    #[error("--confine-root can be given only once")]
    RepeatedConfinement,
    #[error("a server with --confine-root does not allow --{0}")]
    UnconfinedFlag(&'static str),
    #[error(
        "{}: URLs are not supported; use HOST:PATH for ssh, with one slash before an absolute path",
        escape(.0)
    )]
    UrlPath(OsString),
    #[error(
        "{}: all sources must be on one host; write a local path that contains a colon as ./PATH",
        escape(.0)
    )]
    MixedHosts(OsString),
    #[error("the source and the destination cannot both be remote")]
    BothRemote,
    #[error("--files-from={}: a remote list must be on the remote host of the transfer", escape(.0))]
    RemoteFileList(OsString),
    #[error("{}: cannot open the --files-from list", escape(path))]
    OpenFileList { path: OsString, source: io::Error },
    /// An invalid or unreadable filter rule, `--chmod` value or file list.
    #[error(transparent)]
    Sync(#[from] Error),
}

impl ArgumentError {
    /// The category of the error, which determines the exit status.
    pub fn cause(&self) -> Cause {
        match self {
            Self::Sync(error) => error.cause,
            _ => Cause::Usage,
        }
    }
}

fn escape(text: &OsStr) -> Printable<'_> {
    Printable(text.as_bytes())
}
