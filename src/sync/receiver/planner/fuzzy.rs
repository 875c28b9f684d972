//! `--fuzzy`: finds a basis with a similar name in a new file's directory.

use std::os::fd::AsFd;
use std::sync::Arc;

use foldhash::HashMap;

use crate::fs::{DirectoryRef, Kind, NameList, Node, Time, is_temp_name};
use crate::printable::Printable;
use crate::sync::filter::{Filter, PathKind};
use crate::sync::receiver::directory::DestinationDirectory;
use crate::sync::receiver::target::Target;
use crate::sync::receiver::transfer::Basis;

/// A name is compared with this many on each side of it in sorted order, so that the time for a
/// directory is linear.
const NEIGHBOR_COUNT: usize = 64;
/// The largest edit distance at which a name counts as similar.
const MAX_DISTANCE: usize = 25;
/// How much more an edit in the extension counts than one elsewhere.
const EXTENSION_WEIGHT: usize = 10;

/// The non-empty regular files of one directory and its reference directories.
#[derive(Default)]
pub(super) struct FuzzyIndex {
    /// Sorted by name.
    files: Vec<IndexedFile>,
    index_by_len_and_mtime: HashMap<(u64, Time), usize>,
}

struct IndexedFile {
    name: Box<[u8]>,
    directory: Arc<DirectoryRef>,
    len_and_mtime: (u64, Time),
}

impl FuzzyIndex {
    /// Indexes the `locations` that correspond to `directory`. It omits the files that the sender's
    /// `root_filter` excludes, whose checksums the sender must not learn.
    pub(super) fn new(
        directory: &DestinationDirectory,
        locations: &[Arc<DirectoryRef>],
        root_filter: &Filter,
    ) -> Self {
        let Ok(filter) = directory.load_filter(root_filter) else {
            return Self::default();
        };
        let mut files = Vec::new();
        for location in locations {
            let Ok(handle) = location.open() else {
                continue;
            };
            for name in NameList::read_directory(&handle).unwrap_or_default().iter() {
                if !is_temp_name(name)
                    && !filter.is_excluded(name, PathKind::File)
                    && let Ok(status) = Node::Entry(handle.as_fd(), name).read_status()
                    && status.kind == Kind::File
                    && status.len > 0
                {
                    files.push(IndexedFile {
                        name: name.into(),
                        directory: Arc::clone(location),
                        len_and_mtime: (status.len, status.mtime),
                    });
                }
            }
        }
        files.sort_by(|first, second| first.name.cmp(&second.name));
        let keys = files.iter().map(|file| file.len_and_mtime);
        Self {
            index_by_len_and_mtime: keys.zip(0..).collect(),
            files,
        }
    }

    /// Returns a file with the length and mtime of `target`, or else the one with the closest name.
    pub(super) fn find_basis(&self, target: &Target) -> Option<Basis> {
        let key = (target.metadata.len, target.metadata.modified);
        let file = match self.index_by_len_and_mtime.get(&key) {
            Some(&index) => &self.files[index],
            None => self.find_closest_name(&target.name)?,
        };
        let handle = file.directory.open().ok()?;
        let status = Node::Entry(handle.as_fd(), &file.name).read_status().ok()?;
        log::debug!(
            "fuzzy basis for {}: {}",
            Printable(&target.name),
            Printable(&file.name)
        );
        (status.kind == Kind::File)
            .then(|| Basis::from_other_file(Arc::clone(&file.directory), file.name.clone(), status))
    }

    fn find_closest_name(&self, name: &[u8]) -> Option<&IndexedFile> {
        let position = self.files.partition_point(|file| *file.name < *name);
        let neighbors = self.files[position.saturating_sub(NEIGHBOR_COUNT)..]
            .iter()
            .take(2 * NEIGHBOR_COUNT);
        let (distance, file) = neighbors
            .map(|file| (compute_name_distance(name, &file.name), file))
            .min_by_key(|(distance, _)| *distance)?;
        (distance <= MAX_DISTANCE).then_some(file)
    }
}

fn compute_name_distance(first: &[u8], second: &[u8]) -> usize {
    let compute_distance = |first: &[u8], second: &[u8]| {
        strsim::generic_levenshtein(&first.to_vec(), &second.to_vec())
    };
    compute_distance(first, second)
        + EXTENSION_WEIGHT * compute_distance(find_extension(first), find_extension(second))
}

/// Returns the last extension of `name` that is not a version number or the mark of a backup.
fn find_extension(name: &[u8]) -> &[u8] {
    let parts = name.trim_prefix(b".").trim_suffix(b"~");
    let extensions = parts.split(|&byte| byte == b'.').skip(1);
    extensions
        .filter(|part| !matches!(*part, b"bak" | b"old" | b"orig"))
        .filter(|part| !part.iter().all(u8::is_ascii_digit))
        .last()
        .unwrap_or_default()
}
