//! Operations on paths that the user gave, in which symlinks are followed: tilde expansion and
//! directory creation.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rustix::fs::{Mode, mkdirat};
use rustix::io::Errno;
use uzers::os::unix::UserExt;

use super::directory::DirectoryRef;
use super::flush::flush_directory;
use super::paths::split_path;
use crate::printable::Printable;

/// Creates the directory `path`, relative to `base`, unless it exists. Its parent must exist.
pub(crate) fn create_directory(base: &Arc<DirectoryRef>, path: &[u8]) -> io::Result<()> {
    let (parent_path, name) = split_path(path);
    let mode = Mode::RWXU | Mode::RWXG | Mode::RWXO;
    match mkdirat(base.resolve_path(parent_path).open()?, name, mode) {
        Err(Errno::EXIST) => {}
        result => return Ok(result?),
    }
    match base.resolve_path(path).open() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(io::Error::other(format!(
            "{} is a dangling symlink",
            Printable(name)
        ))),
        result => result.map(drop),
    }
}

/// Creates the directory `path`, relative to `base`, and its missing ancestors. The parent of each
/// new directory is flushed.
pub(crate) fn create_directory_all(base: &Arc<DirectoryRef>, path: &[u8]) -> io::Result<()> {
    let (parent_path, name) = split_path(path);
    match base.resolve_path(path).open() {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !name.is_empty() => {
            create_directory_all(base, parent_path)?;
            create_directory(base, path)?;
            flush_directory(base.resolve_path(parent_path).open()?)
        }
        result => result.map(drop),
    }
}

/// Replaces a leading `~` or `~user` in `path` with the home directory. If `base` is confined, `~`
/// is its root and `~user` is not expanded.
pub(crate) fn expand_tilde(base: &DirectoryRef, path: &[u8]) -> Vec<u8> {
    let first_component = path.split(|&byte| byte == b'/').next().unwrap_or_default();
    let home_directory = match first_component {
        b"~" if base.is_confined() => Some(".".into()),
        b"~" => std::env::home_dir(),
        [b'~', user_name @ ..] if !base.is_confined() => {
            uzers::get_user_by_name(OsStr::from_bytes(user_name))
                .map(|user| user.home_dir().to_owned())
        }
        _ => None,
    };
    match home_directory {
        Some(home) => [home.as_os_str().as_bytes(), &path[first_component.len()..]].concat(),
        None => path.to_vec(),
    }
}
