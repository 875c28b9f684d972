//! The path operands, and the list of `--files-from`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

use super::error::{ArgumentError, Result};
use crate::fs::Blocking;
use crate::remote::Host;
use crate::sync::FileList;

/// Only well-known schemes are rejected, since `HOST://PATH` is valid and scripts produce it.
const URL_SCHEMES: [&str; 13] = [
    "dav", "davs", "file", "ftp", "ftps", "gs", "http", "https", "s3", "scp", "sftp", "smb", "ssh",
];

const DAEMON_SCHEME: &[u8] = b"rsync://";

/// A remote host, and the way to reach it.
#[derive(PartialEq)]
pub(super) struct Location {
    pub(super) host: Host,
    pub(super) is_daemon: bool,
    /// The port in a daemon's URL.
    pub(super) port: Option<u16>,
}

/// The sources or the destination of a transfer.
pub(super) struct Endpoint<'a> {
    /// `None` for the local host.
    pub(super) location: Option<Location>,
    pub(super) paths: Vec<&'a OsStr>,
}

impl<'a> Endpoint<'a> {
    /// Parses `operands`, which must all be on one host. After the first, `:PATH` or `::PATH` is on
    /// that host.
    pub(super) fn parse(operands: &'a [OsString]) -> Result<Self> {
        let first = operands.first().map(|operand| split_location(operand));
        let location = first.transpose()?.flatten().map(|(location, _)| location);
        let paths = operands
            .iter()
            .map(|operand| strip_location(operand, location.as_ref()))
            .collect::<Result<_>>()?;
        Ok(Self { location, paths })
    }
}

/// Splits a remote `operand` into its location and its path. Returns `None` for a local one.
fn split_location(operand: &OsStr) -> Result<Option<(Location, &OsStr)>> {
    if let Some((scheme, rest)) = operand.as_bytes().split_at_checked(DAEMON_SCHEME.len())
        && scheme.eq_ignore_ascii_case(DAEMON_SCHEME)
    {
        let error = || ArgumentError::InvalidDaemonUrl(operand.into());
        return split_daemon_url(rest).map(Some).ok_or_else(error);
    }
    if is_url(operand) {
        return Err(ArgumentError::UrlPath(operand.into()));
    }
    Ok(Host::split(operand).map(|(host, path)| {
        let module_path = path.as_bytes().strip_prefix(b":");
        let location = Location {
            host,
            is_daemon: module_path.is_some(),
            port: None,
        };
        (location, module_path.map_or(path, OsStr::from_bytes))
    }))
}

/// Splits `[USER@]HOST[:PORT][/PATH]`.
fn split_daemon_url(text: &[u8]) -> Option<(Location, &OsStr)> {
    let (authority, path) = text.split_at(memchr::memchr(b'/', text).unwrap_or(text.len()));
    // The colon ends the host name if there is no port.
    let authority = [authority, b":"].concat();
    let (host, port) = Host::split(OsStr::from_bytes(&authority))?;
    let port = match port.to_str()?.trim_suffix(':') {
        "" | "0" => None,
        digits => Some(digits.parse().ok()?),
    };
    let location = Location {
        host,
        is_daemon: true,
        port,
    };
    Some((location, OsStr::from_bytes(path.trim_prefix(b"/"))))
}

/// Returns the path part of `operand`, which must be at `expected_location`.
fn strip_location<'a>(
    operand: &'a OsStr,
    expected_location: Option<&Location>,
) -> Result<&'a OsStr> {
    if operand.is_empty() {
        return Err(ArgumentError::EmptyPath);
    }
    let path = match (split_location(operand)?, expected_location) {
        (Some((location, path)), Some(expected)) => (location == *expected).then_some(path),
        (None, Some(expected)) => {
            let separator: &[u8] = if expected.is_daemon { b"::" } else { b":" };
            let path = operand.as_bytes().strip_prefix(separator);
            path.map(OsStr::from_bytes)
        }
        (None, None) => Some(operand),
        (Some(_), None) => None,
    };
    path.ok_or_else(|| ArgumentError::MixedHosts(operand.into()))
}

/// Returns the path of a `--files-from` list that is at `remote_location`, or `None` if it is local.
pub(super) fn parse_remote_list<'a>(
    value: &'a OsStr,
    remote_location: Option<&Location>,
) -> Result<Option<&'a OsStr>> {
    let path = match (split_location(value)?, value.as_bytes()) {
        (Some((location, path)), _) => remote_location
            .filter(|remote| remote.host.name == location.host.name)
            .map(|_| path),
        (None, [b':', path @ ..]) => {
            remote_location.map(|_| OsStr::from_bytes(path.trim_prefix(b":")))
        }
        (None, _) => return Ok(None),
    };
    // A server would take `-` for the connection.
    let path = path.filter(|path| !path.is_empty() && *path != "-");
    let error = || ArgumentError::RemoteFileList(value.into());
    path.map(Some).ok_or_else(error)
}

fn is_url(operand: &OsStr) -> bool {
    let operand = operand.to_string_lossy();
    operand.split_once("://").is_some_and(|(scheme, _)| {
        let mut known_schemes = URL_SCHEMES.iter();
        known_schemes.any(|known_scheme| scheme.eq_ignore_ascii_case(known_scheme))
    })
}

/// Reads the list of `--files-from`. The `path` `-` is standard input.
pub(super) fn read_file_list(path: &OsStr, null_separated: bool) -> Result<FileList> {
    if path == "-" {
        let stdin = Blocking(io::stdin().lock());
        let name = "standard input".as_ref();
        return Ok(FileList::read(stdin, name, null_separated)?);
    }
    let file = File::open(path).map_err(|source| ArgumentError::OpenFileList {
        path: path.into(),
        source,
    })?;
    Ok(FileList::read(file, path, null_separated)?)
}
