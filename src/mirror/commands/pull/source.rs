//! Reads a stored version: its file list, and its content while a prune may move the blocks.
//!
//! The other modules of `pull` and `diff` reach the manifest and the block index only through these
//! types.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::content::VersionContent;
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::manifest::{Manifest, malformed_error};
use crate::mirror::format::piece::Piece;
use crate::mirror::format::version::{Version, VersionKey};
use crate::mirror::store::Store;
use crate::mirror::store::block_list::BlockList;
use crate::mirror::store::block_reader::BlockReader;
use crate::mirror::store::block_set::BlockSet;
use crate::mirror::store::finding::Finding;
use crate::mirror::store::history::History;
use crate::mirror::store::index::{BlockIndex, Pack};
use crate::mirror::store::manifests::read_manifest;
use crate::mirror::store::pack_listing::list_pack_names;
use crate::mirror::store::versions::VersionReader;
use crate::sync::Item;
use crate::sync::archive::{ContentSource, FileListChunk, FileListWalker};

/// The number of consecutive attempts without progress.
const MAX_ATTEMPTS: usize = 4;

/// A version whose manifest has been read.
pub(crate) struct VersionSource {
    key: VersionKey,
    pub(crate) version: Version,
    manifest: Manifest,
}

/// The part of a version to read.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    /// Empty for the whole version.
    pub(crate) subtree: &'a Path,
    /// The pieces that end within this many bytes of a file's start are omitted.
    pub(crate) skipped_len: u64,
}

impl<'a> Selection<'a> {
    pub(crate) fn from_subtree(subtree: &'a Path) -> Self {
        Self {
            subtree,
            skipped_len: 0,
        }
    }
}

impl VersionSource {
    pub(crate) fn open(store: &Store, history: &History, selector: &str) -> Result<Self> {
        Self::open_with_index(store, history, selector).map(|(source, _)| source)
    }

    /// Also returns a fetcher for the content. If it can, that reads only the pack headers which the
    /// version needs.
    pub(super) fn open_with_fetcher<'a>(
        store: &'a Store,
        selector: &str,
    ) -> Result<(Self, Fetcher<'a>)> {
        let (source, index) = Self::open_with_index(store, &History::read(store)?, selector)?;
        let mut has_all_blocks = true;
        if index.is_partial {
            let check_piece =
                |(): &mut (), piece| has_all_blocks &= is_listed(&index.blocks, &piece);
            source
                .manifest
                .for_each_chunk_with_files(check_piece, |_, _| Ok(()))?;
        }
        let mut fetcher = Fetcher::new(store);
        fetcher.index = has_all_blocks.then_some(index);
        Ok((source, fetcher))
    }

    fn open_with_index(
        store: &Store,
        history: &History,
        selector: &str,
    ) -> Result<(Self, BlockIndex)> {
        let key = history.resolve_selector(selector)?;
        let (manifest, index) = read_manifest(store, history, &key)?;
        let cache = &index.cache;
        let version = VersionReader {
            store,
            history,
            cache,
        }
        .read_records(&[&key])
        .remove(0);
        Ok((
            Self {
                key,
                version,
                manifest,
            },
            index,
        ))
    }

    pub(super) fn for_each_item(&self, mut on_item: impl FnMut(Item)) -> Result<()> {
        let mut walker = FileListWalker::new();
        self.manifest
            .for_each_chunk(|chunk| Ok(walker.for_each_item(&chunk, &mut on_item)?))
    }

    /// Returns true if any entry has an ACL. If none has, the push may not have read ACLs, and
    /// removing the destination's would grant their masks to the owning groups.
    pub(super) fn has_acls(&self) -> bool {
        let mut has_acls = false;
        // The restore reports a malformed manifest.
        let _ = self.manifest.for_each_chunk(|chunk| {
            has_acls |= chunk.has_acls();
            Ok(())
        });
        has_acls
    }

    /// Calls `on_chunk` for each file list chunk of `selection`, with the block lists of its
    /// regular files.
    pub(crate) fn for_each_chunk(
        &self,
        blocks: &Blocks,
        selection: Selection,
        mut on_chunk: impl FnMut(FileListChunk, Vec<BlockList>) -> Result<()>,
    ) -> Result<()> {
        let key = &self.key;
        let mut walker = FileListWalker::new();
        self.manifest.for_each_chunk_with_files(
            |(block_list, end_offset): &mut (BlockList, u64), piece| {
                *end_offset = end_offset.saturating_add(piece.len());
                if *end_offset > selection.skipped_len {
                    blocks.push_piece(block_list, piece);
                }
            },
            |mut chunk, files| {
                let files = walker
                    .select_subtree(&mut chunk, files, selection.subtree.as_os_str().as_bytes())
                    .map_err(|error| malformed_error(key, error.message))?;
                on_chunk(chunk, files.into_iter().map(|file| file.0).collect())
            },
        )?;
        if !walker.is_finished() {
            return Err(malformed_error(key, "the file list is truncated"));
        }
        if !walker.has_found_subtree() {
            return Err(self.create_not_found_error(selection.subtree));
        }
        Ok(())
    }

    pub(super) fn create_not_found_error(&self, path: &Path) -> Error {
        let key = &self.key;
        let message = format!(
            "{key} has no {}; `rollsync mirror list {key}` shows its entries",
            path.display()
        );
        Error::new(ErrorKind::NotFound, message)
    }
}

/// The store's blocks, as one listing of the packs has found them.
pub(crate) struct Blocks<'a> {
    content: VersionContent<'a>,
    set: &'a BlockSet,
}

impl Blocks<'_> {
    pub(crate) fn content(&self) -> &impl ContentSource<File = BlockList> {
        &self.content
    }

    pub(crate) fn push_piece(&self, block_list: &mut BlockList, piece: Piece) {
        block_list.push(piece, self.set);
    }

    pub(crate) fn iter_pieces(&self, block_list: &BlockList) -> impl Iterator<Item = Piece> {
        block_list.iter(self.set).map(|resolved| resolved.piece)
    }

    /// Returns false if no reachable host lists one of the blocks of `block_list`.
    pub(super) fn are_all_listed(&self, block_list: &BlockList) -> bool {
        self.iter_pieces(block_list)
            .all(|piece| is_listed(self.set, &piece))
    }
}

fn is_listed(blocks: &BlockSet, piece: &Piece) -> bool {
    piece
        .required_ids()
        .all(|id| blocks.find_number(id).is_some())
}

/// How an attempt to read content has ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AttemptStatus {
    /// Other blocks would not change the result.
    Final,
    /// It has failed, possibly because blocks were unavailable.
    Failed,
    /// It has failed, but the next attempt would continue from a later position.
    FailedAfterProgress,
}

impl AttemptStatus {
    pub(crate) fn from_failure(has_progressed: bool) -> Self {
        if has_progressed {
            Self::FailedAfterProgress
        } else {
            Self::Failed
        }
    }
}

/// Runs operations that read blocks, and keeps their statistics.
pub(crate) struct Fetcher<'a> {
    store: &'a Store,
    /// The index of the previous operation, unless it was found to be stale.
    index: Option<BlockIndex>,
    pub(super) fetched_bytes: u64,
    /// The damaged packs that were encountered.
    pub(super) findings: Vec<Finding>,
}

impl<'a> Fetcher<'a> {
    pub(crate) fn new(store: &'a Store) -> Self {
        Self {
            store,
            index: None,
            fetched_bytes: 0,
            findings: Vec::new(),
        }
    }

    /// Calls `attempt`, and repeats it if it fails after a concurrent prune or repair has changed
    /// the packs. Returns the last result.
    pub(crate) fn run_with_retries<T>(
        &mut self,
        mut attempt: impl FnMut(&Blocks) -> (T, AttemptStatus),
    ) -> Result<T> {
        let store = self.store;
        let mut failure_count = 0;
        loop {
            let index = self.index.take().unwrap_or_else(|| BlockIndex::read(store));
            let reader = BlockReader::new(store, &index)?;
            let (result, status) = attempt(&Blocks {
                content: VersionContent::new(&reader),
                set: &index.blocks,
            });
            self.fetched_bytes += reader.fetched_bytes();
            let failed_packs = reader.take_failed_packs();
            drop(reader);
            let has_failed = status != AttemptStatus::Final;
            let mut is_current = true;
            if has_failed || !failed_packs.is_empty() {
                let listed_names = list_pack_names(store);
                // A pack that is gone was deleted by a prune or repair.
                let packs = failed_packs
                    .into_iter()
                    .map(|pack_index| &index.packs[pack_index]);
                for pack in packs.filter(|pack| listed_names.contains(pack.name())) {
                    let finding = Finding::from_damaged_pack(store, pack);
                    if !self.findings.contains(&finding) {
                        self.findings.push(finding);
                    }
                }
                let indexed_names: HashSet<&str> = index.packs.iter().map(Pack::name).collect();
                is_current = listed_names
                    .iter()
                    .all(|name| indexed_names.contains(&**name));
            }
            if is_current {
                self.index = Some(index);
                return Ok(result);
            }
            failure_count = match status {
                AttemptStatus::FailedAfterProgress => 0,
                _ => failure_count + 1,
            };
            if !has_failed || failure_count == MAX_ATTEMPTS {
                return Ok(result);
            }
            log::debug!("the packs changed while blocks were read; retrying");
        }
    }
}
