//! The paths that a tree delta knows, stored as names with the indexes of their parents.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::fs::{NameList, is_temp_name};

/// The file in the root of a tree that holds the content of an unfinished patch.
pub(super) const STAGING_NAME: &[u8] = b".rollsync-patch";
/// The index of the root directory, whose name is empty.
pub(super) const ROOT: usize = 0;
pub(super) const MAX_ENTRY_COUNT: usize = 1 << 23;
pub(super) const MAX_NAME_LEN: usize = 1023;
/// The limit for a path below the root, and for the target of a symlink.
pub(super) const MAX_PATH_LEN: usize = 4095;
/// The limit for the total length of all names.
const MAX_NAME_BYTES: usize = 1 << 29;

/// Paths in depth-first order: each directory precedes its entries, which are sorted by name.
pub(super) struct Paths {
    names: NameList,
    parents: Vec<u32>,
    depths: Vec<u16>,
    /// The index and the path length of the last entry and of each of its ancestors, by depth.
    stack: Vec<(usize, usize)>,
    name_bytes: usize,
}

impl Paths {
    /// Creates a list that has only the root.
    pub(super) fn new() -> Self {
        Self {
            names: [&b""[..]].into_iter().collect(),
            parents: vec![ROOT as u32],
            depths: vec![0],
            stack: vec![(ROOT, 0)],
            name_bytes: 0,
        }
    }

    /// Appends `name` at `depth`, which is 1 for an entry of the root. Returns the violation if the
    /// path is invalid or out of order.
    pub(super) fn push(&mut self, depth: usize, name: &[u8]) -> Result<(), &'static str> {
        if !(1..=self.stack.len()).contains(&depth) {
            return Err("entry has no parent at its depth");
        }
        if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.contains(&0) {
            return Err("name is not a path component");
        }
        if is_temp_name(name) || depth == 1 && name == STAGING_NAME {
            return Err("name is reserved for temporary files");
        }
        if name <= self.previous_name(depth) {
            return Err("name is repeated or out of order");
        }
        let (parent, parent_len) = self.stack[depth - 1];
        let path_len = parent_len + usize::from(depth > 1) + name.len();
        if name.len() > MAX_NAME_LEN || path_len > MAX_PATH_LEN {
            return Err("name exceeds 1023 bytes, or path exceeds 4095 bytes");
        }
        self.name_bytes += name.len();
        if self.len() == MAX_ENTRY_COUNT || self.name_bytes > MAX_NAME_BYTES {
            return Err("more than 8388608 entries, or more than 512 MiB of names");
        }
        self.stack.truncate(depth);
        self.stack.push((self.len(), path_len));
        self.names.push(name);
        self.parents.push(parent as u32);
        self.depths.push(depth as u16);
        Ok(())
    }

    /// The name of the sibling that would precede a new entry at `depth`. Empty if there is none.
    pub(super) fn previous_name(&self, depth: usize) -> &[u8] {
        self.stack
            .get(depth)
            .map_or(b"", |&(index, _)| self.name(index))
    }

    pub(super) fn len(&self) -> usize {
        self.parents.len()
    }

    pub(super) fn name(&self, index: usize) -> &[u8] {
        self.names.get(index)
    }

    /// The root is its own parent.
    pub(super) fn parent(&self, index: usize) -> usize {
        self.parents[index] as usize
    }

    pub(super) fn depth(&self, index: usize) -> usize {
        self.depths[index].into()
    }

    /// Returns the path of the entry `index`, relative to the root.
    pub(super) fn format_path(&self, mut index: usize) -> PathBuf {
        let mut names = Vec::new();
        while index != ROOT {
            names.push(self.name(index));
            index = self.parent(index);
        }
        names.reverse();
        OsString::from_vec(names.join(&b'/')).into()
    }
}
