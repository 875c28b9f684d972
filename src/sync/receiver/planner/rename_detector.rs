//! Finds a file that the destination has under another name.
//!
//! The result is only a basis, so a wrong guess costs a few checksums and nothing else. The
//! destination is not scanned until a file needs a basis.

use std::hash::BuildHasher;
use std::os::fd::AsFd;
use std::sync::Arc;

use foldhash::HashMap;

use crate::fs::{DirectoryRef, Kind, NameList, Node, Status, Time, is_temp_name};
use crate::sync::filter::{Filter, PathKind};
use crate::sync::line_reader::MAX_PATH_LEN;
use crate::sync::receiver::target::Target;
use crate::sync::receiver::transfer::Basis;

/// A shorter file is cheaper to send than to search for.
const MIN_FILE_LEN: u64 = 128;
/// From this length, an equal length or an equal name is enough for a candidate.
const MIN_LONG_FILE_LEN: u64 = 64 << 10;
/// The size of the index at which only long files are still added.
const MAX_SHORT_FILE_COUNT: usize = 150_000;
const MAX_FILE_COUNT: usize = 225_000;
/// The number of entries that may be scanned in any case.
const BASE_SCAN_BUDGET: u64 = 1 << 18;
/// Each this many bytes of files that need a basis add one entry to the budget.
const BYTES_PER_SCANNED_ENTRY: u64 = 256;

#[derive(Default)]
pub(super) struct RenameDetector {
    unscanned: Vec<SearchRoot>,
    scanned_entry_count: u64,
    requested_bytes: u64,
    /// The indexed files. Names are packed apart from their directories to save memory.
    file_names: NameList,
    file_directories: Vec<Arc<DirectoryRef>>,
    /// Maps the hash of a [`LookupKey`] to a file's index.
    index_by_key: HashMap<u32, u32>,
}

/// A directory to scan.
pub(super) struct SearchRoot {
    pub(super) directory: Arc<DirectoryRef>,
    /// The sender's rules. It must not learn the checksums of files that it could not list.
    pub(super) filter: Filter,
    /// How many levels of subdirectories are scanned.
    pub(super) max_depth: usize,
}

impl SearchRoot {
    /// The depth of the longest path that a file list can hold.
    pub(super) const UNLIMITED_DEPTH: usize = MAX_PATH_LEN / 2;
}

/// How closely a basis must match.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MatchLevel {
    /// It has the source's length and mtime.
    Exact,
    /// It has the source's length or name.
    Similar,
}

/// What a candidate has in common with the source, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Similarity {
    LenAndMtime,
    Len,
    Name,
}

#[derive(Hash, Clone, Copy)]
enum LookupKey<'a> {
    LenAndMtime(u64, Time),
    LenAndName(u64, &'a [u8]),
    Len(u64),
    Name(&'a [u8]),
}

fn iter_lookup_keys(name: &[u8], len: u64, mtime: Time) -> impl Iterator<Item = LookupKey<'_>> {
    let strong_keys = [
        LookupKey::LenAndName(len, name),
        LookupKey::LenAndMtime(len, mtime),
    ];
    let weak_keys =
        (len >= MIN_LONG_FILE_LEN).then_some([LookupKey::Len(len), LookupKey::Name(name)]);
    strong_keys
        .into_iter()
        .chain(weak_keys.into_iter().flatten())
}

impl RenameDetector {
    pub(super) fn add_root(&mut self, root: SearchRoot) {
        self.unscanned.push(root);
    }

    /// Returns the most similar file for `target` that reaches `match_level`.
    pub(super) fn find_basis(&mut self, target: &Target, match_level: MatchLevel) -> Option<Basis> {
        let len = target.metadata.len;
        let mtime = target.metadata.modified;
        if len < MIN_FILE_LEN {
            return None;
        }
        self.requested_bytes = self.requested_bytes.saturating_add(len);
        // This keeps the ancestors open for the next directory, which is usually a sibling.
        let mut _directory_handle = None;
        while self.scanned_entry_count
            < BASE_SCAN_BUDGET + self.requested_bytes / BYTES_PER_SCANNED_ENTRY
            && let Some(root) = self.unscanned.pop()
        {
            _directory_handle = root.directory.open().ok();
            self.scan_directory(&root);
        }
        let candidates = iter_lookup_keys(&target.name, len, mtime).filter_map(|key| {
            let index = *self.index_by_key.get(&self.hash_key(key))? as usize;
            let name = self.file_names.get(index);
            let handle = self.file_directories[index].open().ok()?;
            let status = Node::Entry(handle.as_fd(), name).read_status().ok()?;
            let similarity = if (status.len, status.mtime) == (len, mtime) {
                Similarity::LenAndMtime
            } else if match_level == MatchLevel::Exact {
                return None;
            } else if status.len == len {
                Similarity::Len
            } else if name == &*target.name {
                Similarity::Name
            } else {
                return None;
            };
            (status.kind == Kind::File).then_some((similarity, index, status))
        });
        let (_, index, status) = candidates.min_by_key(|(similarity, ..)| *similarity)?;
        let directory = Arc::clone(&self.file_directories[index]);
        Some(Basis::from_other_file(
            directory,
            self.file_names.get(index).into(),
            status,
        ))
    }

    fn hash_key(&self, key: LookupKey) -> u32 {
        self.index_by_key.hasher().hash_one(key) as u32
    }

    /// Indexes the files of one directory. Returns `None` if it cannot be read, which is no error.
    fn scan_directory(&mut self, root: &SearchRoot) -> Option<()> {
        let handle = root.directory.open().ok()?;
        let device = Node::Fd(handle.as_fd()).read_status().ok()?.inode_id.device;
        let filter = root.filter.clone().load_merge_files(&root.directory).ok()?;
        for name in NameList::read_directory(&handle)
            .ok()?
            .iter()
            .filter(|name| !is_temp_name(name))
        {
            self.scanned_entry_count += 1;
            let Ok(status) = Node::Entry(handle.as_fd(), name).read_status() else {
                continue;
            };
            match status.kind {
                _ if filter.is_excluded(
                    name,
                    PathKind::from_is_directory(status.kind == Kind::Directory),
                ) => {}
                Kind::Directory if root.max_depth > 0 && status.inode_id.device == device => {
                    self.add_root(SearchRoot {
                        directory: root.directory.resolve_child(name),
                        filter: filter.to_subdirectory(name),
                        max_depth: root.max_depth - 1,
                    });
                }
                Kind::File => self.index_file(&root.directory, name, &status),
                _ => {}
            }
        }
        Some(())
    }

    fn index_file(&mut self, directory: &Arc<DirectoryRef>, name: &[u8], status: &Status) {
        let index = self.file_names.len();
        let max_file_count = if status.len >= MIN_LONG_FILE_LEN {
            MAX_FILE_COUNT
        } else {
            MAX_SHORT_FILE_COUNT
        };
        if status.len < MIN_FILE_LEN || index >= max_file_count {
            return;
        }
        for key in iter_lookup_keys(name, status.len, status.mtime) {
            self.index_by_key.insert(self.hash_key(key), index as u32);
        }
        self.file_names.push(name);
        self.file_directories.push(Arc::clone(directory));
    }
}
