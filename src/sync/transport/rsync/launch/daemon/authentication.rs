//! Answers a daemon's challenge with a digest of the password.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use md4::Digest;

use super::config::Password;
use crate::fs::Blocking;
use crate::sync::error::{Cause, Error};

/// The length at which rsync truncates a password.
const MAX_PASSWORD_LEN: u64 = 511;
/// Read and write permission for other users.
const OTHER_ACCESS_MODE: u32 = 0o006;

pub(super) type DigestFunction = fn(&[u8]) -> Vec<u8>;

/// In order of preference. A daemon uses the first of these that it supports.
const DIGESTS: [(&str, DigestFunction); 5] = [
    ("sha512", compute_digest::<sha2::Sha512>),
    ("sha256", compute_digest::<sha2::Sha256>),
    ("sha1", compute_digest::<sha1::Sha1>),
    ("md5", compute_digest::<md5::Md5>),
    ("md4", compute_digest::<md4::Md4>),
];

fn compute_digest<D: Digest>(data: &[u8]) -> Vec<u8> {
    D::digest(data).to_vec()
}

pub(super) fn format_digest_names() -> String {
    DIGESTS.map(|(name, _)| name).join(" ")
}

/// Returns the digest for a daemon whose greeting lists `daemon_names`. Before 3.2.7 it lists none.
pub(super) fn select_digest(daemon_names: &[String], version: u8) -> Option<DigestFunction> {
    match (daemon_names, version) {
        // The input starts with a checksum seed of 0.
        ([], ..30) => Some(|data| compute_digest::<md4::Md4>(&[&[0; 4], data].concat())),
        ([], _) => Some(compute_digest::<md5::Md5>),
        _ => DIGESTS.iter().find_map(|&(name, digest)| {
            let mut names = daemon_names.iter();
            let is_listed = names.any(|daemon_name| daemon_name.eq_ignore_ascii_case(name));
            is_listed.then_some(digest)
        }),
    }
}

pub(super) fn compute_response(
    password: &[u8],
    challenge: &[u8],
    digest: DigestFunction,
) -> String {
    STANDARD_NO_PAD.encode(digest(&[password, challenge].concat()))
}

/// Returns `None` if there is no password, and the user cannot be asked for one.
pub(super) fn read_password(source: &Password) -> Result<Option<Vec<u8>>, Error> {
    match source {
        Password::Missing => Ok(None),
        Password::Text(text) => Ok(Some(text.as_bytes().into())),
        Password::Prompt(prompt) => match prompt() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Err(Error::interrupted()),
            result => Ok(result.ok().map(String::into_bytes)),
        },
        Password::File(path) => read_password_file(path).map(Some).map_err(|error| {
            let message = format!("cannot use the password file: {error}");
            Error::for_path(Cause::Usage, path.as_os_str().as_bytes(), message)
        }),
    }
}

fn read_password_file(path: &Path) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read> = if path == "-" {
        Box::new(Blocking(io::stdin()))
    } else {
        let file = File::open(path)?;
        let status = file.metadata()?;
        if status.mode() & OTHER_ACCESS_MODE != 0 {
            return Err(io::Error::other("it must not be other-accessible"));
        }
        if rustix::process::geteuid().is_root() && status.uid() != 0 {
            return Err(io::Error::other("root must own it, when running as root"));
        }
        Box::new(file)
    };
    for line in BufReader::new(reader.take(MAX_PASSWORD_LEN)).split(b'\n') {
        if let password @ [_, ..] = line?.trim_suffix(b"\r") {
            return Ok(password.into());
        }
    }
    Err(io::Error::other("it is empty"))
}
