//! Writes and merges a host's index objects, so that their number grows only with the logarithm of
//! the number of pushes. A failure here costs later commands some requests, and nothing else.

use super::cache::{HostTable, ObjectCache};
use super::connection::HostConnection;
use super::handle::Store;
use super::history::History;
use super::pack_listing::{ListedPack, list_all_packs};
use crate::concurrency::{map_concurrently, map_ordered, split_into_batches};
use crate::mirror::backend::{Folder, Span};
use crate::mirror::error::Result;
use crate::mirror::format::index_object::{
    TableEntry, compute_part_checksum, encode_table, parse_table_len,
};

/// Fewer uncached parts than this, with fewer bytes than that, do not justify a new object.
const MIN_NEW_PART_COUNT: usize = 8;
const MIN_NEW_LEN: u64 = 16 << 10;
/// A longer manifest is worth a request of its own.
const MAX_CACHED_MANIFEST_LEN: u64 = 64 << 10;
const MAX_OBJECT_LEN: u64 = 32 << 20;
const MAX_PARTS_PER_OBJECT: usize = 1 << 17;

/// What an update does with the cached parts of deleted objects.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StaleParts {
    /// They stay until their index object is merged.
    Keep,
    Delete,
}

/// The parts of the objects on the host with `host_index` that commands read in bulk. Parts that
/// are read together are adjacent.
fn list_cacheable_parts(
    host_index: usize,
    packs: &[ListedPack],
    history: &History,
) -> Vec<TableEntry> {
    let mut entries = Vec::new();
    let mut add_entry = |folder, name: String, range: std::ops::Range<u64>, max_len: u64| {
        let span = Span { name, range };
        if (1..=max_len).contains(&span.len()) {
            entries.push(TableEntry { folder, span });
        }
    };
    let packs = packs.iter().filter(|pack| {
        !pack.is_marked_for_deletion && pack.info.manifest_range().end <= pack.object.len
    });
    for pack in packs.clone() {
        add_entry(
            Folder::Packs,
            pack.object.name.clone(),
            0..pack.info.header_len(),
            u64::MAX,
        );
    }
    for pack in packs {
        let range = pack.info.manifest_range();
        add_entry(
            Folder::Packs,
            pack.object.name.clone(),
            range,
            MAX_CACHED_MANIFEST_LEN,
        );
    }
    for folder in [Folder::Manifests, Folder::Versions] {
        for key in history.stored_keys().filter(|key| history.is_retained(key)) {
            if let Some(copy) = history.find_copy(folder, key, host_index) {
                add_entry(
                    folder,
                    key.object_name(),
                    0..copy.len,
                    MAX_CACHED_MANIFEST_LEN,
                );
            }
        }
    }
    entries
}

/// Updates the index objects of the host with `host_index`, which has `packs` and the objects in
/// `history`.
pub(crate) fn update_cache(
    store: &Store,
    cache: &ObjectCache,
    host_index: usize,
    packs: &[ListedPack],
    history: &History,
    stale_parts: StaleParts,
) {
    let Some(table) = cache.get_table(store, host_index) else {
        return;
    };
    let entries = list_cacheable_parts(host_index, packs, history);
    let part_indices = Vec::from_iter(
        entries
            .iter()
            .map(|entry| table.find_part(entry.folder, &entry.span)),
    );
    let uncached_lens = entries
        .iter()
        .zip(&part_indices)
        .filter(|(_, part_index)| part_index.is_none());
    let uncached_lens = Vec::from_iter(uncached_lens.map(|(entry, _)| entry.span.len()));
    let mut new_len = uncached_lens.iter().sum();
    if uncached_lens.len() < MIN_NEW_PART_COUNT && new_len < MIN_NEW_LEN {
        new_len = 0;
    }
    let is_replaced = select_replaced_objects(table, &part_indices, new_len, stale_parts);
    if new_len == 0 && !is_replaced.contains(&true) {
        return;
    }

    let is_rewritten = |part_index: &Option<usize>| {
        part_index.is_none_or(|index| is_replaced[table.parts[index].object_index])
    };
    let entries = entries
        .into_iter()
        .zip(part_indices)
        .filter(|(_, part_index)| is_rewritten(part_index));
    let entries = Vec::from_iter(entries.map(|(entry, _)| entry));
    let get_len = |entry: &TableEntry| entry.span.len();
    let are_all_written =
        split_into_batches(&entries, MAX_PARTS_PER_OBJECT, MAX_OBJECT_LEN, get_len)
            .all(|batch| write_object(store, cache, host_index, batch).unwrap_or(false));
    // Stale parts are deleted even from a full host, as they are copies of forgotten data.
    if are_all_written || stale_parts == StaleParts::Delete {
        let objects = table
            .objects
            .iter()
            .zip(is_replaced)
            .filter(|&(_, is_replaced)| is_replaced);
        let names = Vec::from_iter(objects.map(|(object, _)| object.name.clone()));
        store.hosts[host_index].try_delete(Folder::Index, &names);
    }
}

/// By object index: whether the object is merged with the `new_len` bytes of uncached parts.
/// `used_parts` has the indices of the parts that are not stale.
fn select_replaced_objects(
    table: &HostTable,
    used_parts: &[Option<usize>],
    new_len: u64,
    stale_parts: StaleParts,
) -> Vec<bool> {
    let mut used_lens = vec![0; table.objects.len()];
    let mut total_lens = used_lens.clone();
    for part in &table.parts {
        total_lens[part.object_index] += part.entry.span.len();
    }
    for part in used_parts
        .iter()
        .flatten()
        .map(|&index| &table.parts[index])
    {
        used_lens[part.object_index] += part.entry.span.len();
    }
    let mut object_indices = Vec::from_iter(0..table.objects.len());
    object_indices.sort_by_key(|&object_index| used_lens[object_index]);
    let mut is_replaced = vec![false; table.objects.len()];
    let mut merged_len = new_len;
    for object_index in object_indices {
        let used_len = used_lens[object_index];
        let is_stale = stale_parts == StaleParts::Delete && used_len < total_lens[object_index];
        if is_stale || used_len <= (2 * merged_len).min(MAX_OBJECT_LEN / 2) {
            is_replaced[object_index] = true;
            merged_len += used_len;
        }
    }
    is_replaced
}

/// Writes an index object with those of `entries` that can be read. Returns true if it succeeded.
fn write_object(
    store: &Store,
    cache: &ObjectCache,
    host_index: usize,
    entries: &[TableEntry],
) -> Result<bool> {
    let groups = Vec::from_iter(entries.chunk_by(|a, b| a.folder == b.folder));
    let read_group = |group_index: usize| -> Result<_> {
        let group = groups[group_index];
        let spans = Vec::from_iter(group.iter().map(|entry| entry.span.clone()));
        let mut results = vec![None; spans.len()];
        cache.read_spans(
            store,
            host_index,
            group[0].folder,
            &spans,
            |span_index, bytes| {
                results[span_index] = Some(bytes.to_vec());
                true
            },
        )?;
        Ok(spans.into_iter().zip(results))
    };
    let is_local = store.hosts[host_index].is_local();
    let thread_count = if is_local { 1 } else { groups.len() };
    let mut table = Vec::new();
    let mut parts = Vec::new();
    map_ordered(
        groups.len(),
        thread_count,
        read_group,
        |results| -> Result<()> {
            for (result, group) in results.zip(&groups) {
                let folder = group[0].folder;
                for (span, bytes) in result? {
                    if let Some(bytes) = bytes {
                        table.push((TableEntry { folder, span }, compute_part_checksum(&bytes)));
                        parts.extend(bytes);
                    }
                }
            }
            Ok(())
        },
    )?;
    let (name, table) = encode_table(store.codec(), &table)?;
    Ok(parts.is_empty()
        || store.hosts[host_index].try_write(Folder::Index, &name, &[&table, &parts]))
}

/// Updates the index objects of all writable hosts, without the parts of deleted objects.
pub(crate) fn rebuild_caches(store: &Store) {
    let Ok(history) = History::read(store) else {
        return;
    };
    let listings = list_all_packs(store);
    let cache = ObjectCache::new(store);
    map_concurrently(
        &store.select_hosts(HostConnection::accepts_writes),
        |&host_index| {
            if let Ok(packs) = &listings[host_index] {
                update_cache(
                    store,
                    &cache,
                    host_index,
                    packs,
                    &history,
                    StaleParts::Delete,
                );
            }
        },
    );
}

/// Frees the space of the index objects on `host`.
pub(crate) fn delete_cache(host: &HostConnection) {
    let names = host
        .list(Folder::Index)
        .into_iter()
        .flatten()
        .map(|object| object.name);
    host.try_delete(
        Folder::Index,
        &Vec::from_iter(names.filter(|name| parse_table_len(name).is_some())),
    );
}
