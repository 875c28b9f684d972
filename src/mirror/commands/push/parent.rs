//! The files of the latest version. A push refines against them, and a quick push skips the
//! unchanged ones.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::regions::RegionPlanner;
use crate::fs::Time;
use crate::mirror::error::{Error, Result};
use crate::mirror::store::Store;
use crate::mirror::store::block_list::{BlockList, ResolvedPiece};
use crate::mirror::store::block_set::BlockSet;
use crate::mirror::store::history::History;
use crate::mirror::store::index::BlockIndex;
use crate::mirror::store::manifests::{StoredManifest, read_manifests};
use crate::sync::Kind;
use crate::sync::archive::{FileListChunk, FileListWalker, SourceFile, may_have_changed_since};

/// Identifies a regular file across versions.
#[derive(Clone, Copy)]
pub(super) struct FileKey {
    /// A collision only makes a delta fail.
    path_hash: u64,
    quick_check_key: QuickCheckKey,
}

#[derive(Clone, Copy, PartialEq)]
struct QuickCheckKey {
    /// A hash of the path, length and modification time.
    hash: [u8; 15],
    has_hard_links: bool,
}

/// The key of each regular file in `chunk`, which must be the next chunk for `walker`.
pub(super) fn compute_file_keys(
    walker: &mut FileListWalker,
    chunk: &FileListChunk,
) -> Result<Vec<FileKey>> {
    let mut keys = Vec::new();
    let mut link_groups = chunk.hard_link_groups();
    walker.for_each_item(chunk, |item| {
        if item.kind == Kind::File {
            let fields = (&item.path, item.len, item.modified);
            let bytes = postcard::to_vec(&fields).expect("serializing to a Vec cannot fail");
            let hash = blake3::hash(&bytes);
            keys.push(FileKey {
                path_hash: FixedState::default().hash_one(&item.path),
                quick_check_key: QuickCheckKey {
                    hash: *hash.as_bytes().first_chunk().expect("a hash has 32 bytes"),
                    has_hard_links: link_groups.next().flatten().is_some(),
                },
            });
        }
    })?;
    Ok(keys)
}

/// It is empty if there is no readable version.
pub(super) struct ParentVersion<'a> {
    blocks: &'a BlockSet,
    manifest_pieces: BlockList,
    /// The concatenated pieces of all files.
    file_pieces: BlockList,
    /// By path hash.
    files: HashMap<u64, ParentFile>,
    push_time: Time,
}

struct ParentFile {
    quick_check_key: QuickCheckKey,
    /// The range of the file in `file_pieces`.
    pieces: Range<u32>,
}

impl<'a> ParentVersion<'a> {
    fn new(blocks: &'a BlockSet) -> Self {
        Self {
            blocks,
            manifest_pieces: BlockList::default(),
            file_pieces: BlockList::default(),
            files: HashMap::default(),
            push_time: Time::default(),
        }
    }

    pub(super) fn load_latest(
        store: &Store,
        history: &History,
        name: &str,
        index: &'a BlockIndex,
    ) -> Self {
        let read_latest = || -> Result<Self> {
            let key = history.resolve_selector(name)?;
            let mut result = None;
            read_manifests(store, history, index, &[&key], |_, stored| {
                result = stored.ok()
            })?;
            let stored = result.ok_or_else(|| Error::other(format!("{key} is unreadable")))?;
            Self::from_manifest(&index.blocks, stored, key.creation_time())
        };
        read_latest()
            .inspect_err(|error| log::debug!("no parent version: {error}"))
            .unwrap_or_else(|_| Self::new(&index.blocks))
    }

    fn from_manifest(
        blocks: &'a BlockSet,
        stored: StoredManifest,
        push_time: Time,
    ) -> Result<Self> {
        let mut parent = Self::new(blocks);
        parent.push_time = push_time;
        for piece in stored.pieces {
            parent.manifest_pieces.push(piece, blocks);
        }
        let mut walker = FileListWalker::new();
        stored.manifest.for_each_chunk_with_files(
            |range: &mut Range<u32>, piece| {
                let start = (parent.file_pieces.len() - range.len()) as u32;
                parent.file_pieces.push(piece, blocks);
                *range = start..parent.file_pieces.len() as u32;
            },
            |chunk, ranges| {
                for (key, pieces) in compute_file_keys(&mut walker, &chunk)?
                    .into_iter()
                    .zip(ranges)
                {
                    let quick_check_key = key.quick_check_key;
                    parent.files.insert(
                        key.path_hash,
                        ParentFile {
                            quick_check_key,
                            pieces,
                        },
                    );
                }
                Ok(())
            },
        )?;
        Ok(parent)
    }

    pub(super) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub(super) fn block_numbers(&self) -> impl Iterator<Item = u32> {
        self.manifest_pieces
            .block_numbers()
            .chain(self.file_pieces.block_numbers())
    }

    fn iter_pieces(
        &self,
        file: Option<&ParentFile>,
    ) -> impl Iterator<Item = ResolvedPiece> + use<'_> {
        let range = file.map_or(0..0, |file| {
            file.pieces.start as usize..file.pieces.end as usize
        });
        self.file_pieces.iter_range(range, self.blocks)
    }

    pub(super) fn plan_manifest(&self) -> RegionPlanner<'a> {
        RegionPlanner::new(self.blocks, self.manifest_pieces.iter(self.blocks))
    }

    /// A planner for the file with `key`. `None` stands for the only file of a version, whose name
    /// may change between pushes.
    pub(super) fn plan_file(&self, key: Option<&FileKey>) -> RegionPlanner<'a> {
        let file = match key {
            Some(key) => self.files.get(&key.path_hash),
            None => self.files.values().next().filter(|_| self.files.len() == 1),
        };
        RegionPlanner::new(self.blocks, self.iter_pieces(file))
    }

    /// The pieces of `source`, if the quick check shows that it is unchanged.
    pub(super) fn find_unchanged_pieces(
        &self,
        source: &SourceFile,
        key: &FileKey,
    ) -> Option<impl Iterator<Item = ResolvedPiece> + use<'_>> {
        let file = self.files.get(&key.path_hash)?;
        // Files in /proc report a length of 0 for any content. A name that was relinked to another
        // file may keep its length and modification time, but the inode's change time advances.
        let is_unchanged = file.quick_check_key == key.quick_check_key
            && source.listed_len() > 0
            && (!key.quick_check_key.has_hard_links
                || source
                    .open()
                    .is_ok_and(|reader| !may_have_changed_since(&reader.status, self.push_time)));
        is_unchanged.then(|| self.iter_pieces(Some(file)))
    }
}
