//! The absolute paths that rules are matched against.

use std::os::unix::ffi::OsStrExt;

use crate::fs::{DirectoryRef, join_path};

/// Returns the [normalised](normalize_directory_path) absolute form of `path`, which is relative
/// to `base_directory`.
pub(in crate::sync) fn make_absolute_path(base_directory: &DirectoryRef, path: &[u8]) -> Vec<u8> {
    // A confined base directory is the root.
    let current_directory = std::env::current_dir()
        .ok()
        .filter(|_| !base_directory.is_confined())
        .unwrap_or_default();
    normalize_directory_path(&join_path(current_directory.as_os_str().as_bytes(), path))
}

/// Resolves `.` and `..` lexically. The result starts and ends with a slash.
pub(super) fn normalize_directory_path(path: &[u8]) -> Vec<u8> {
    let mut components = Vec::new();
    for component in path.split(|&byte| byte == b'/') {
        match component {
            b"" | b"." => {}
            b".." => drop(components.pop()),
            _ => components.push(component),
        }
    }
    let mut normalized_path = vec![b'/'];
    for component in components {
        normalized_path.extend(component);
        normalized_path.push(b'/');
    }
    normalized_path
}
