//! A received file list, and the order that gives each entry its index.

use std::cmp::Ordering;

use super::format::DirectoryScope;
use crate::fs::Kind;
use crate::hash::runs::count_common_prefix;
use crate::sync::file_list::{IdName, Metadata};

pub(crate) struct ListEntry {
    /// The offset in [`ReceivedList::bytes`] of the path, which the checksum follows.
    pub(super) offset: u32,
    pub(super) path_len: u16,
    pub(super) checksum_len: u8,
    /// Only meaningful for a directory.
    pub(crate) scope: DirectoryScope,
    /// The index by which requests refer to it.
    pub(crate) index: u32,
    /// With `-X`, the number of its set of extended attributes. For a directory too.
    pub(crate) xattr_set: u32,
    /// With incremental recursion, the number that a directory's own list refers to.
    pub(crate) directory_number: u32,
    /// It has the ACLs, but no other extended attributes.
    pub(crate) metadata: Metadata,
}

impl ListEntry {
    pub(crate) fn is_directory(&self) -> bool {
        self.metadata.kind == Kind::Directory
    }

    fn get_path<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        &bytes[self.offset as usize..][..self.path_len.into()]
    }
}

#[derive(Default)]
pub(crate) struct ReceivedList {
    /// The number of the directory whose entries it has. `None` for the first list.
    pub(crate) directory_number: Option<u32>,
    /// With incremental recursion, the index before this one stands for the list's directory.
    pub(crate) start_index: u32,
    /// Sorted by [`compare_paths`]. The root's path is empty.
    pub(crate) entries: Vec<ListEntry>,
    pub(super) bytes: Vec<u8>,
    pub(crate) id_names: Vec<IdName>,
    /// Whether the sender has failed to list something, in this list or before.
    pub(crate) has_errors: bool,
    /// The approximate number of bytes that it occupies.
    pub(crate) memory_len: usize,
}

impl ReceivedList {
    pub(crate) fn get_path(&self, entry: &ListEntry) -> &[u8] {
        entry.get_path(&self.bytes)
    }

    /// Returns the checksum of `-c`, or an empty slice.
    pub(crate) fn get_checksum(&self, entry: &ListEntry) -> &[u8] {
        let offset = entry.offset as usize + usize::from(entry.path_len);
        &self.bytes[offset..][..entry.checksum_len.into()]
    }

    pub(crate) fn find_entry(&self, path: &[u8], is_directory: bool) -> Option<&ListEntry> {
        let compare = |entry: &ListEntry| {
            compare_paths(
                (self.get_path(entry), entry.is_directory()),
                (path, is_directory),
            )
        };
        let position = self.entries.partition_point(|entry| compare(entry).is_lt());
        self.entries
            .get(position)
            .filter(|entry| compare(entry).is_eq())
    }

    /// Sorts and numbers the entries. Directories are numbered from `next_directory_number` on.
    pub(super) fn assign_indexes(&mut self, next_directory_number: &mut u32) {
        self.sort_entries();
        let mut has_absolute_paths = false;
        for (entry, index) in self.entries.iter_mut().zip(self.start_index..) {
            entry.index = index;
            if entry.is_directory() {
                entry.directory_number = *next_directory_number;
                *next_directory_number += 1;
            }
            // With `-R`, a leading slash affects the index, but is not part of the path.
            if entry.get_path(&self.bytes).starts_with(b"/") {
                entry.offset += 1;
                entry.path_len -= 1;
                has_absolute_paths = true;
            }
        }
        if has_absolute_paths {
            self.sort_entries();
        }
    }

    /// Equal paths stay in the order in which they arrived.
    fn sort_entries(&mut self) {
        let get_key = |entry: &ListEntry| (entry.get_path(&self.bytes), entry.is_directory());
        self.entries.sort_unstable_by(|first, second| {
            compare_paths(get_key(first), get_key(second)).then(first.offset.cmp(&second.offset))
        });
    }
}

/// Compares two `(path, is_directory)` pairs. A directory comes first, then its entries that are
/// not directories, and then each subdirectory with its contents.
fn compare_paths(first: (&[u8], bool), second: (&[u8], bool)) -> Ordering {
    let common_len = count_common_prefix(first.0, second.0);
    let name_start = memchr::memrchr(b'/', &first.0[..common_len]).map_or(0, |index| index + 1);
    fn get_key(
        path: &[u8],
        is_directory: bool,
        name_start: usize,
        common_len: usize,
    ) -> (bool, impl Iterator<Item = &u8>) {
        let rest = &path[name_start..];
        let has_slash = is_directory && !rest.is_empty();
        let is_in_subdirectory = has_slash || rest.contains(&b'/');
        (
            is_in_subdirectory,
            path[common_len..].iter().chain(has_slash.then_some(&b'/')),
        )
    }
    let (first_is_nested, first_bytes) = get_key(first.0, first.1, name_start, common_len);
    let (second_is_nested, second_bytes) = get_key(second.0, second.1, name_start, common_len);
    first_is_nested
        .cmp(&second_is_nested)
        .then_with(|| first_bytes.cmp(second_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_precede_directories_at_each_level() {
        let sorted = [
            "/", "a.b", "b", "a-/", "a.c/", "a.c/z", "a/", "a/z", "a/b/", "a/b/c", "a0/",
        ];
        let to_key = |text: &'static str| (text.trim_suffix('/').as_bytes(), text.ends_with('/'));
        for (first_position, first) in sorted.into_iter().enumerate() {
            for (second_position, second) in sorted.into_iter().enumerate() {
                let expected = first_position.cmp(&second_position);
                assert_eq!(
                    compare_paths(to_key(first), to_key(second)),
                    expected,
                    "{first} {second}"
                );
            }
        }
    }
}
