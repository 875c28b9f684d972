//! Decides, by digest, where the content of each new file comes from.

use foldhash::{HashMap, HashSet};

use crate::fs::InodeId;
use crate::hash::digest::Fingerprint;
use crate::tree::digest::{compute_list_digest, compute_tag};
use crate::tree::manifest::{
    Attributes, Digests, Entry, FileSource, Manifest, NewContent, NewEntry, OldEntry,
};
use crate::tree::paths::Paths;
use crate::tree::scan::{Scan, ScannedContent, ScannedEntry};

type Digest = [u8; 32];

/// Returns the entries for `entry_count` paths. No old file is a basis yet.
pub(super) fn pair_entries(entry_count: usize, old: &Scan, new: &Scan) -> Vec<Entry> {
    let mut selector = SourceSelector {
        old,
        sources: HashMap::default(),
        link_leaders: HashMap::default(),
    };
    for index in 0..entry_count {
        if let Some(file) = old.fingerprint(index) {
            let source = FileSource::OldCopy(index);
            selector.sources.entry(file.digest).or_insert(source);
        }
    }
    let pair_entry = |index| Entry {
        old: old.content(index).and_then(describe_old_entry),
        new: (new.get(index)).and_then(|entry| selector.describe_new_entry(index, entry)),
    };
    (0..entry_count).map(pair_entry).collect()
}

fn describe_old_entry(content: &ScannedContent) -> Option<OldEntry> {
    Some(match content {
        ScannedContent::Directory => OldEntry::Directory,
        ScannedContent::File(file) => OldEntry::File {
            tag: compute_tag(*file),
            is_basis: false,
        },
        ScannedContent::Symlink(target) => OldEntry::Symlink(target.clone()),
        ScannedContent::Fifo => OldEntry::Fifo,
        ScannedContent::Unsupported => return None,
    })
}

struct SourceSelector<'a> {
    old: &'a Scan,
    /// The first old or new file with each content.
    sources: HashMap<Digest, FileSource>,
    /// The first name of each new inode. The digest guards against a reused inode number.
    link_leaders: HashMap<(InodeId, Digest), usize>,
}

impl SourceSelector<'_> {
    fn describe_new_entry(&mut self, index: usize, entry: &ScannedEntry) -> Option<NewEntry> {
        let content = match &entry.content {
            ScannedContent::Directory => NewContent::Directory,
            ScannedContent::File(file) => NewContent::File(self.select_source(index, entry, *file)),
            ScannedContent::Symlink(target) => NewContent::Symlink(target.clone()),
            ScannedContent::Fifo => NewContent::Fifo,
            ScannedContent::Unsupported => return None,
        };
        let attributes = Attributes {
            mode: entry.status.mode,
            owner: entry.status.owner,
            group: entry.status.group,
            mtime: entry.status.mtime,
        };
        Some(NewEntry {
            content,
            attributes,
        })
    }

    fn select_source(
        &mut self,
        index: usize,
        entry: &ScannedEntry,
        file: Fingerprint,
    ) -> FileSource {
        if entry.status.link_count > 1 {
            let key = (entry.status.inode_id, file.digest);
            let leader = *self.link_leaders.entry(key).or_insert(index);
            if leader != index {
                return FileSource::HardLink(leader);
            }
        }
        if self.old.fingerprint(index) == Some(file) {
            return FileSource::Kept;
        }
        if let Some(&source) = self.sources.get(&file.digest).filter(|_| file.len > 0) {
            return source;
        }
        self.sources.insert(file.digest, FileSource::NewCopy(index));
        FileSource::Payload { len: file.len }
    }
}

/// Adds to the basis, once for each content, the old files that a payload file replaces and those
/// whose content the new tree lacks.
pub(super) fn select_replaced_files(entries: &mut [Entry], old: &Scan, new: &Scan) {
    let new_files = (0..entries.len()).filter_map(|index| new.fingerprint(index));
    let new_digests: HashSet<Digest> = new_files.map(|file| file.digest).collect();
    let mut selected_digests = HashSet::default();
    for (index, entry) in entries.iter_mut().enumerate() {
        if let Some(file) = old.fingerprint(index)
            && (entry.is_payload() || !new_digests.contains(&file.digest))
            && selected_digests.insert(file.digest)
        {
            entry.add_to_basis();
        }
    }
}

pub(super) fn build_manifest(
    paths: Paths,
    entries: Vec<Entry>,
    old: &Scan,
    new: &Scan,
) -> Manifest {
    let manifest = Manifest::new(paths, entries);
    let get_old_file = |index| old.fingerprint(index);
    let get_new_file = |index| new.fingerprint(index);
    let digests = Digests {
        old: compute_list_digest(manifest.required_old_files().filter_map(get_old_file)),
        new: compute_list_digest(manifest.dependent_new_files().filter_map(get_new_file)),
        independent: compute_list_digest(manifest.independent_files().filter_map(get_old_file)),
    };
    Manifest {
        digests,
        ..manifest
    }
}
