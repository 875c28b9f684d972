//! Reads manifests: their roots, and then their blocks.

use std::collections::HashMap;
use std::sync::Arc;

use super::block_reader::BlockReader;
use super::cache::ObjectCache;
use super::handle::Store;
use super::history::History;
use super::index::BlockIndex;
use super::pack_listing::list_all_packs;
use super::versions::VersionReader;
use crate::concurrency::{map_ordered, split_into_batches};
use crate::mirror::backend::Folder;
use crate::mirror::error::{Error, Result};
use crate::mirror::format::codec::BlockId;
use crate::mirror::format::manifest::Manifest;
use crate::mirror::format::manifest_root::ManifestObject;
use crate::mirror::format::piece::Piece;
use crate::mirror::format::version::VersionKey;

/// The blocks of several manifests are fetched together, up to this length.
const GROUP_LEN: u64 = 64 << 20;
const BATCH_LEN: u64 = 8 << 20;
/// A concurrent prune or repair may move a manifest's blocks after the index was read.
pub(super) const MAX_READ_ATTEMPTS: usize = 3;

/// A manifest, and the pieces that it is stored in. Version 1 has none.
pub(crate) struct StoredManifest {
    pub(crate) manifest: Manifest,
    pub(crate) pieces: Vec<Piece>,
}

/// Why a manifest cannot be read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ManifestFault {
    /// One of its blocks is in no listed pack.
    MissingBlock,
    Damaged,
}

fn create_unreadable_error(key: &VersionKey) -> Error {
    Error::other(format!(
        "the manifest of {key} is missing or damaged on all reachable hosts"
    ))
}

/// Reads the manifest of `key`. Also returns the index through which it was read, which may have
/// only the packs that the version required when it was pushed.
pub(crate) fn read_manifest(
    store: &Store,
    history: &History,
    key: &VersionKey,
) -> Result<(Manifest, BlockIndex)> {
    let cache = Arc::new(ObjectCache::new(store));
    let reader = VersionReader {
        store,
        history,
        cache: &cache,
    };
    let (object, listings) = store.join_requests(
        || reader.read_manifest_objects(&[key]).pop().flatten(),
        || list_all_packs(store),
    );
    let root = match object {
        Some(ManifestObject::Root(root)) => root,
        Some(ManifestObject::Version1(manifest)) => {
            return Ok((manifest, BlockIndex::from_listings(store, cache, &listings)));
        }
        None => return Err(create_unreadable_error(key)),
    };
    let partial_index = BlockIndex::from_runs(store, cache, listings, &root.run_ids);
    let full_indices = (0..MAX_READ_ATTEMPTS).map(|_| BlockIndex::read(store));
    for index in std::iter::once(partial_index).chain(full_indices) {
        let contents = read_contents(&BlockReader::new(store, &index)?, root.pieces.iter());
        if let Some(manifest) = assemble_manifest(key, &root.pieces, &contents) {
            return Ok((manifest, index));
        }
    }
    Err(create_unreadable_error(key))
}

/// Calls `on_manifest` with each of `keys` and its manifest, whose blocks are read through `index`.
pub(crate) fn read_manifests<'k>(
    store: &Store,
    history: &History,
    index: &BlockIndex,
    keys: &'k [&'k VersionKey],
    mut on_manifest: impl FnMut(&'k VersionKey, Result<StoredManifest, ManifestFault>),
) -> Result<()> {
    let block_reader = BlockReader::new(store, index)?;
    let reader = VersionReader {
        store,
        history,
        cache: &index.cache,
    };
    for keys in reader.split_into_groups(Folder::Manifests, keys) {
        let mut roots = Vec::new();
        for (&key, object) in keys.iter().zip(reader.read_manifest_objects(keys)) {
            match object {
                Some(ManifestObject::Root(root)) => roots.push((key, root.pieces)),
                Some(ManifestObject::Version1(manifest)) => {
                    let pieces = Vec::new();
                    on_manifest(key, Ok(StoredManifest { manifest, pieces }));
                }
                None => on_manifest(key, Err(ManifestFault::Damaged)),
            }
        }
        let get_len = |(_, pieces): &(_, Vec<Piece>)| pieces.iter().map(Piece::len).sum();
        for group in split_into_batches(&roots, usize::MAX, GROUP_LEN, get_len) {
            let contents =
                read_contents(&block_reader, group.iter().flat_map(|(_, pieces)| pieces));
            for (key, pieces) in group {
                let mut required_ids = pieces.iter().flat_map(Piece::required_ids);
                let result = match assemble_manifest(key, pieces, &contents) {
                    Some(manifest) => Ok(StoredManifest {
                        manifest,
                        pieces: pieces.clone(),
                    }),
                    None if required_ids.any(|id| index.blocks.find_number(id).is_none()) => {
                        Err(ManifestFault::MissingBlock)
                    }
                    None => Err(ManifestFault::Damaged),
                };
                on_manifest(key, result);
            }
        }
    }
    Ok(())
}

/// The contents of the readable `pieces`, by the ID of their own block.
fn read_contents<'a>(
    reader: &BlockReader,
    pieces: impl Iterator<Item = &'a Piece>,
) -> HashMap<BlockId, Arc<[u8]>> {
    let get_id = |piece: &Piece| piece.required_ids().next().copied();
    let mut pieces = Vec::from_iter(pieces.copied());
    // Deltas with one base are adjacent, so the base is read once.
    pieces.sort_unstable_by_key(|piece| (piece.required_ids().last().copied(), get_id(piece)));
    pieces.dedup();
    let batches = Vec::from_iter(split_into_batches(
        &pieces,
        usize::MAX,
        BATCH_LEN,
        Piece::len,
    ));
    let read_batch = |batch_index: usize| {
        let contents = reader.read_pieces(batches[batch_index]).into_iter();
        Vec::from_iter(contents.map(|content| Some(Arc::from(&*content?))))
    };
    map_ordered(
        batches.len(),
        reader.thread_count(),
        read_batch,
        |results| {
            let contents = pieces.iter().zip(results.flatten());
            contents
                .filter_map(|(piece, content)| get_id(piece).zip(content))
                .collect()
        },
    )
}

fn assemble_manifest(
    key: &VersionKey,
    pieces: &[Piece],
    contents: &HashMap<BlockId, Arc<[u8]>>,
) -> Option<Manifest> {
    let blocks = pieces
        .iter()
        .map(|piece| contents.get(piece.required_ids().next()?).cloned());
    Some(Manifest::from_blocks(key, blocks.collect::<Option<_>>()?))
}
