//! Inspects the destination of a pull before anything is written.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::source::VersionSource;
use crate::fs::is_temp_name;
use crate::mirror::error::{Error, Result};

pub(super) enum DestinationKind {
    /// A missing path, a regular file, or a directory with only names that the version has too.
    Exclusive,
    /// A directory with unrelated entries. It keeps its permissions, because those of the version
    /// could expose these entries.
    SharedDirectory,
}

/// Compares `destination` with the `subtree` of `source`. Fails if it is a special file.
pub(super) fn classify_destination(
    destination: &Path,
    source: &VersionSource,
    subtree: &Path,
) -> Result<DestinationKind> {
    match destination.metadata() {
        Ok(metadata) if metadata.is_dir() => {}
        Ok(metadata) if !metadata.is_file() => {
            return Err(Error::other(format!(
                "{}: a pull cannot write to a character device or pipe; pull to -, and redirect the output",
                destination.display()
            )));
        }
        _ => return Ok(DestinationKind::Exclusive),
    }
    let entries = destination.read_dir().into_iter().flatten().flatten();
    let mut unrelated_names: HashSet<OsString> = entries
        .map(|entry| entry.file_name())
        .filter(|name| !is_temp_name(name.as_bytes()))
        .collect();
    if !unrelated_names.is_empty() {
        source.for_each_item(|item| {
            let path = Path::new(OsStr::from_bytes(&item.path));
            if let Ok(relative_path) = path.strip_prefix(subtree) {
                unrelated_names.remove(relative_path.as_os_str());
            }
        })?;
    }
    if unrelated_names.is_empty() {
        Ok(DestinationKind::Exclusive)
    } else {
        Ok(DestinationKind::SharedDirectory)
    }
}
