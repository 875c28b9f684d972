//! Pins the backup of a file that is being overwritten in place.
//!
//! Until that write completes, the backup is the only copy of the old content. If the run is
//! interrupted, a later run with backups enabled must neither replace nor delete it. A pin is
//! a small file beside the backup, whose name is derived from the backup's and whose content is the
//! name of the overwritten file. The run that completes that file removes its pins.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{AtFlags, unlinkat};

use super::node::create_file;
use crate::fs::{DirectoryHandle, Node};
use crate::sync::options::Options;
use crate::sync::receiver::directory::{BackupDirectory, to_name_key};

const PIN_PREFIX: &str = ".rollsync-inplace.";
const HASH_DIGIT_COUNT: usize = 16;

/// Returns the backup suffix, or `~` if that is empty.
pub(super) fn get_name_ending(options: &Options) -> &[u8] {
    match &options.backup {
        Some(backup) if !backup.suffix.is_empty() => backup.suffix.as_bytes(),
        _ => b"~",
    }
}

/// Returns the name of the pin of `backup_name`. It ends with the backup suffix, so that the same
/// filter rules protect both.
pub(super) fn get_pin_name(options: &Options, backup_name: &[u8], may_fold_names: bool) -> Vec<u8> {
    let hash = blake3::hash(&to_name_key(backup_name, may_fold_names)).to_hex();
    let hash = &hash.as_bytes()[..HASH_DIGIT_COUNT];
    [PIN_PREFIX.as_bytes(), hash, get_name_ending(options)].concat()
}

pub(super) fn is_pin_name(name: &[u8]) -> bool {
    name.starts_with(PIN_PREFIX.as_bytes())
}

/// Returns the name of the pin of `backup_name` in the directory `handle`, if there is one.
pub(super) fn find_pin(
    options: &Options,
    handle: &DirectoryHandle,
    backup_name: &[u8],
    may_fold_names: bool,
) -> Option<Vec<u8>> {
    let pin_name = get_pin_name(options, backup_name, may_fold_names);
    let exists = Node::Entry(handle.as_fd(), &pin_name).read_status().is_ok();
    exists.then_some(pin_name)
}

/// Creates the pin `pin_name` for the file `owner_name`, in place of any whose backup is gone.
pub(super) fn create_pin(
    handle: &DirectoryHandle,
    pin_name: &[u8],
    owner_name: &[u8],
) -> io::Result<()> {
    let unlink = || unlinkat(handle, pin_name, AtFlags::empty());
    let _ = unlink();
    let result = create_file(handle, pin_name, 0o600)?.write_all(owner_name);
    if result.is_err() {
        let _ = unlink();
    }
    result
}

/// Removes the pin `pin_name` if it belongs to the file `owner_name`.
pub(super) fn remove_pin(
    directory: &BackupDirectory,
    pin_name: &[u8],
    owner_name: &[u8],
) -> io::Result<()> {
    let (file, _) = directory.location.open_file(pin_name, false)?;
    let mut content = Vec::new();
    file.take(owner_name.len() as u64 + 1)
        .read_to_end(&mut content)?;
    if content == owner_name {
        unlinkat(directory.location.open()?, pin_name, AtFlags::empty())?;
    }
    Ok(())
}
