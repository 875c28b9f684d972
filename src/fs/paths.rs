//! Joins and splits paths that are byte strings.

/// Resolves `path` relative to `directory`. An absolute `path` is returned unchanged.
pub(crate) fn join_path(directory: &[u8], path: &[u8]) -> Vec<u8> {
    match (directory, path) {
        (_, []) => directory.to_vec(),
        ([], _) | (_, [b'/', ..]) => path.to_vec(),
        ([.., b'/'], _) => [directory, path].concat(),
        _ => [directory, b"/", path].concat(),
    }
}

/// Returns the bytes after the last slash of `path`, or all of `path` if it has no slash.
pub(crate) fn get_last_component(path: &[u8]) -> &[u8] {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash_index) => &path[slash_index + 1..],
        None => path,
    }
}

/// Splits `path` into its parent, with the final slash, and its last component. Trailing slashes
/// and `.` components are ignored.
pub(crate) fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    match get_last_component(path) {
        b"" | b"." if path.len() > 1 => split_path(&path[..path.len() - 1]),
        name => (&path[..path.len() - name.len()], name),
    }
}
