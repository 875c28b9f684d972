//! Finds the children of a directory in a sorted list of paths.

use std::ops::Range;

use crate::sync::transport::rsync::file_list::{DirectoryScope, ListEntry, ReceivedList};

/// The direct children of one directory. A name occurs once, and a directory has precedence.
#[derive(Default)]
pub(super) struct Children {
    /// The positions of the entries that are not directories, sorted by name.
    pub(super) files: Vec<u32>,
    /// In visit order.
    pub(super) subdirectories: Vec<Subdirectory>,
}

#[derive(Clone)]
pub(super) struct Subdirectory {
    pub(super) name: Box<[u8]>,
    /// The positions of its entries: several if sources were merged, and none if it is only a part
    /// of other paths.
    pub(super) entries: Range<usize>,
    /// The positions of the paths below it.
    pub(super) descendants: Range<usize>,
}

impl Subdirectory {
    /// Returns the root of `list`.
    pub(super) fn from_root(list: &ReceivedList) -> Self {
        let count = list
            .entries
            .partition_point(|entry| list.get_path(entry).is_empty());
        Self {
            name: Box::default(),
            entries: 0..count,
            descendants: count..list.entries.len(),
        }
    }

    pub(super) fn find_scope(&self, list: &ReceivedList) -> DirectoryScope {
        let scopes = list.entries[self.entries.clone()]
            .iter()
            .map(|entry| entry.scope);
        scopes.max().unwrap_or(DirectoryScope::Implied)
    }
}

impl Children {
    /// The paths at `positions` must be below a directory, whose path and slash have `prefix_len`
    /// bytes.
    pub(super) fn new(list: &ReceivedList, positions: Range<usize>, prefix_len: usize) -> Self {
        let get_rest = |position: usize| &list.get_path(&list.entries[position])[prefix_len..];
        let mut children = Self::default();
        let mut position = positions.start;
        while position < positions.end {
            let rest = get_rest(position);
            let name = rest.split(|&byte| byte == b'/').next().unwrap_or_default();
            if name.len() == rest.len() && !list.entries[position].is_directory() {
                if children
                    .files
                    .last()
                    .is_none_or(|&last| get_rest(last as usize) != name)
                {
                    children.files.push(position as u32);
                }
                position += 1;
                continue;
            }
            let remaining = &list.entries[position..positions.end];
            let strip_name =
                |entry: &ListEntry| list.get_path(entry)[prefix_len..].strip_prefix(name);
            let own_count =
                remaining.partition_point(|entry| matches!(strip_name(entry), Some([])));
            let count = remaining
                .partition_point(|entry| matches!(strip_name(entry), Some([] | [b'/', ..])));
            children.subdirectories.push(Subdirectory {
                name: name.into(),
                entries: position..position + own_count,
                descendants: position + own_count..position + count,
            });
            position += count;
        }
        let mut hidden_positions: Vec<usize> = (children.subdirectories.iter())
            .filter_map(|subdirectory| {
                let files = &children.files;
                files
                    .binary_search_by(|&file| get_rest(file as usize).cmp(&subdirectory.name))
                    .ok()
            })
            .collect();
        hidden_positions.sort_unstable();
        let mut file_positions = 0..;
        children.files.retain(|_| {
            let position = file_positions.next().unwrap_or_default();
            hidden_positions.binary_search(&position).is_err()
        });
        children
    }
}
