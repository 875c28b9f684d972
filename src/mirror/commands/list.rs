//! `list`: the versions of a store, or the entries of one version.

use crate::mirror::error::Result;
use crate::mirror::format::version::{Version, VersionKey};
use crate::mirror::store::Store;
use crate::mirror::store::cache::ObjectCache;
use crate::mirror::store::history::History;
use crate::mirror::store::manifests::read_manifest;
use crate::mirror::store::versions::VersionReader;
use crate::sync::Item;
use crate::sync::archive::FileListWalker;

pub(crate) fn list_versions(store: &Store, name: Option<&str>) -> Result<Vec<Version>> {
    let history = History::read(store)?;
    let keys = find_visible_keys(&history, name)?;
    Ok(read_versions(store, &history, &keys))
}

/// The keys of the versions of `name`, or of all versions. Fails if `name` has none.
pub(super) fn find_visible_keys<'a>(
    history: &'a History,
    name: Option<&str>,
) -> Result<Vec<&'a VersionKey>> {
    let keys: Vec<&VersionKey> = history
        .visible_keys()
        .filter(|key| name.is_none_or(|name| key.name == name))
        .collect();
    if let Some(name) = name
        && keys.is_empty()
    {
        // The error explains why `name` has no visible version.
        history.resolve_selector(name)?;
    }
    Ok(keys)
}

/// The record of each of `keys`, or a placeholder if no host has an intact copy.
pub(super) fn read_versions(
    store: &Store,
    history: &History,
    keys: &[&VersionKey],
) -> Vec<Version> {
    let cache = &ObjectCache::new(store);
    VersionReader {
        store,
        history,
        cache,
    }
    .read_records(keys)
}

pub(crate) fn list_entries(
    store: &Store,
    selector: &str,
    mut on_entry: impl FnMut(Item),
) -> Result<()> {
    let history = History::read(store)?;
    let key = history.resolve_selector(selector)?;
    let mut walker = FileListWalker::new();
    let (manifest, _) = read_manifest(store, &history, &key)?;
    manifest.for_each_chunk(|chunk| Ok(walker.for_each_item(&chunk, &mut on_entry)?))
}
