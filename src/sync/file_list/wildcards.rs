//! Wildcards and `~` in remote sources. No shell sees those paths, so the server expands them, and
//! the client validates the result.

use std::sync::Arc;

use crate::fs::{DirectoryRef, NameList, expand_tilde, get_last_component};
use crate::sync::rules::Pattern;

/// A pattern with more matches than this is taken literally, and so fails.
const MAX_MATCHES: usize = 1 << 22;

fn split_components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

/// Returns false for an empty component, `.` and `..`.
fn is_normal_component(component: &[u8]) -> bool {
    !matches!(component, b"" | b"." | b"..")
}

/// Returns the sorted paths that match `pattern`. A pattern that exists as a literal path, or that
/// matches nothing, is taken literally.
pub(in crate::sync) fn expand_pattern(
    base_directory: &Arc<DirectoryRef>,
    pattern: &[u8],
) -> Vec<Vec<u8>> {
    let pattern = expand_tilde(base_directory, pattern);
    if !Pattern::has_wildcards(&pattern) || path_exists(base_directory, &pattern) {
        return vec![pattern];
    }
    find_matches(base_directory, &pattern)
        .filter(|paths| !paths.is_empty())
        .unwrap_or_else(|| vec![pattern])
}

/// Returns `None` if any level has more than [`MAX_MATCHES`].
fn find_matches(base_directory: &Arc<DirectoryRef>, pattern: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut paths = vec![Vec::new()];
    for (depth, component) in split_components(pattern).enumerate() {
        let component_pattern = Pattern::new(component);
        let mut child_paths = Vec::new();
        for mut path in paths {
            if depth > 0 {
                path.push(b'/');
            }
            let names = if Pattern::has_wildcards(component) {
                base_directory
                    .resolve_path(&path)
                    .open()
                    .and_then(NameList::read_directory)
                    .unwrap_or_default()
            } else {
                [component].into_iter().collect()
            };
            for name in names.iter() {
                if matches_component(component, &component_pattern, name) {
                    child_paths.push([&path, name].concat());
                }
            }
            if child_paths.len() > MAX_MATCHES {
                return None;
            }
        }
        paths = child_paths;
    }
    paths.retain(|path| path_exists(base_directory, path));
    paths.sort();
    Some(paths)
}

fn path_exists(base_directory: &Arc<DirectoryRef>, path: &[u8]) -> bool {
    let (parent_path, name) = path.split_at(path.len() - get_last_component(path).len());
    let parent = base_directory.resolve_path(parent_path);
    parent.open().is_ok_and(|handle| {
        !is_normal_component(name) || parent.read_status(&handle, name, false).is_ok()
    })
}

/// Returns true if `name` matches `component`, whose compiled form is `pattern`. As in a shell, a
/// wildcard does not match a leading dot.
fn matches_component(component: &[u8], pattern: &Pattern, name: &[u8]) -> bool {
    component == name
        || is_normal_component(name)
            && (component.starts_with(b".") || !name.starts_with(b"."))
            && pattern.matches(name)
}

/// Returns true if [`expand_pattern`] could return `path` for `pattern` on some file system.
pub(in crate::sync) fn is_valid_expansion(pattern: &[u8], path: &[u8]) -> bool {
    let has_tilde = pattern.starts_with(b"~");
    let components: Vec<&[u8]> = split_components(pattern).skip(has_tilde.into()).collect();
    let mut remaining_names = split_components(path).rev();
    let is_suffix_match = components.iter().rev().all(|component| {
        remaining_names
            .next()
            .is_some_and(|name| matches_component(component, &Pattern::new(component), name))
    });
    is_suffix_match
        && match remaining_names.next() {
            None => !has_tilde,
            // A bare `~` names a directory, and must not expand to a directory's contents.
            Some(home_name) => {
                has_tilde && (!components.is_empty() || is_normal_component(home_name))
            }
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expansion_that_matches_the_pattern_is_valid() {
        for (pattern, path) in [
            ("/a/*.c", "/a/b.c"),
            ("~/x/", "/home/me/x/"),
            ("~", "/home/me"),
            ("a[", "a["),
        ] {
            assert!(
                is_valid_expansion(pattern.as_bytes(), path.as_bytes()),
                "{pattern} to {path}"
            );
        }
    }

    #[test]
    fn an_expansion_that_selects_more_than_the_pattern_is_invalid() {
        for (pattern, path) in [
            ("a/*", "a/"),
            ("a/*", "a/."),
            ("a/.*", "a/.."),
            ("a/*", "a/.ssh"),
            ("a/*", "a/b/c"),
            ("a", "b/a"),
            ("~", "/home/me/"),
            ("~/x", "/home/me/y"),
        ] {
            assert!(
                !is_valid_expansion(pattern.as_bytes(), path.as_bytes()),
                "{pattern} to {path}"
            );
        }
    }
}
