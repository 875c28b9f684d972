//! Reads, replicates and deletes the objects of versions: manifest roots, records and forget
//! markers. Each function sends a host one batch of requests for all versions.

use std::collections::BTreeMap;

use super::cache::ObjectCache;
use super::connection::{HostConnection, to_whole_span};
use super::handle::Store;
use super::history::History;
use crate::concurrency::{map_concurrently, map_ordered, split_into_batches};
use crate::mirror::backend::{Folder, MAX_OBJECT_LEN};
use crate::mirror::error::Result;
use crate::mirror::format::codec::Codec;
use crate::mirror::format::manifest_root::ManifestObject;
use crate::mirror::format::version::{
    MAX_RECORD_LEN, Version, VersionKey, VersionSummary, decode_record, encode_record,
};

/// The length of the objects that are in memory together.
const GROUP_LEN: u64 = 32 << 20;
const CONCURRENT_WRITES: usize = 16;

/// How thoroughly stored objects are checked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CheckDepth {
    /// An object is trusted if it is listed with the expected length.
    Presence,
    /// Every copy is read and verified.
    Content,
}

/// Reads the objects that a [`History`] lists.
#[derive(Clone, Copy)]
pub(crate) struct VersionReader<'a> {
    pub(crate) store: &'a Store,
    pub(crate) history: &'a History,
    pub(crate) cache: &'a ObjectCache,
}

impl VersionReader<'_> {
    /// Decodes the objects `keys` in `folder`, each from the first host that has an intact copy.
    fn read_objects<T>(
        self,
        folder: Folder,
        keys: &[&VersionKey],
        decode: impl Fn(&Codec, &VersionKey, &[u8]) -> Option<T>,
    ) -> Vec<Option<T>> {
        let mut values = Vec::from_iter(keys.iter().map(|_| None));
        let mut host_indices = Vec::from_iter(0..self.store.hosts.len());
        host_indices.sort_by_key(|&host_index| !self.store.hosts[host_index].is_local());
        for host_index in host_indices {
            let positions =
                Vec::from_iter((0..keys.len()).filter(|&position| values[position].is_none()));
            let missing_keys = Vec::from_iter(positions.iter().map(|&position| keys[position]));
            // The connection records its own failure.
            let _ = self.read_from_host(host_index, folder, &missing_keys, |key_index, bytes| {
                let value = &mut values[positions[key_index]];
                *value = decode(self.store.codec(), missing_keys[key_index], bytes);
                value.is_some()
            });
        }
        values
    }

    /// Calls `accept` with the index and the content of each of `keys` that the host can read.
    fn read_from_host(
        self,
        host_index: usize,
        folder: Folder,
        keys: &[&VersionKey],
        mut accept: impl FnMut(usize, &[u8]) -> bool,
    ) -> Result<()> {
        let max_len = if folder == Folder::Versions {
            MAX_RECORD_LEN
        } else {
            MAX_OBJECT_LEN
        };
        let (key_indices, spans): (Vec<_>, Vec<_>) = keys
            .iter()
            .enumerate()
            .filter_map(|(key_index, key)| {
                let object = self
                    .history
                    .find_copy(folder, key, host_index)?
                    .to_object(key);
                Some((key_index, to_whole_span(&object, max_len)?))
            })
            .unzip();
        self.cache.read_spans(
            self.store,
            host_index,
            folder,
            &spans,
            |span_index, bytes| accept(key_indices[span_index], bytes),
        )
    }

    /// The record of each of `keys`, or a placeholder if it has no intact copy.
    pub(crate) fn read_records(self, keys: &[&VersionKey]) -> Vec<Version> {
        let records = self.read_objects(Folder::Versions, keys, decode_record);
        let versions = records.into_iter().zip(keys);
        versions
            .map(|(record, key)| record.unwrap_or_else(|| key.to_placeholder_version()))
            .collect()
    }

    pub(super) fn read_manifest_objects(self, keys: &[&VersionKey]) -> Vec<Option<ManifestObject>> {
        self.read_objects(Folder::Manifests, keys, ManifestObject::decode)
    }

    /// Splits `keys` into groups whose objects in `folder` fit in memory together.
    pub(super) fn split_into_groups<'k>(
        self,
        folder: Folder,
        keys: &'k [&'k VersionKey],
    ) -> impl Iterator<Item = &'k [&'k VersionKey]> {
        split_into_batches(keys, usize::MAX, GROUP_LEN, move |key| {
            let lens = self
                .history
                .get_copies(folder, key)
                .iter()
                .map(|copy| copy.len);
            lens.max().unwrap_or(0).min(MAX_OBJECT_LEN)
        })
    }

    /// The content of each of the objects `keys` in `folder`, or `None` for a manifest root without
    /// an intact copy.
    fn recover_objects(self, folder: Folder, keys: &[&VersionKey]) -> Vec<Option<Vec<u8>>> {
        if folder == Folder::Forgotten {
            return vec![Some(Vec::new()); keys.len()];
        }
        let mut objects = self.read_objects(folder, keys, |codec, key, bytes| {
            is_intact(codec, folder, key, bytes).then(|| bytes.to_vec())
        });
        // A version exists even if all copies of its record are damaged, so the record is rebuilt.
        for (object, key) in objects.iter_mut().zip(keys) {
            if object.is_none() && folder == Folder::Versions {
                let summary = match self.read_manifest_objects(&[key]).pop().flatten() {
                    Some(ManifestObject::Root(root)) => root.summary,
                    manifest => VersionSummary {
                        is_complete: manifest.is_some(),
                        ..VersionSummary::default()
                    },
                };
                *object = Some(encode_record(
                    self.store.codec(),
                    key,
                    key.creation_time(),
                    summary,
                ));
            }
        }
        objects
    }
}

fn is_intact(codec: &Codec, folder: Folder, key: &VersionKey, bytes: &[u8]) -> bool {
    match folder {
        Folder::Manifests => ManifestObject::decode(codec, key, bytes).is_some(),
        _ => decode_record(codec, key, bytes).is_some(),
    }
}

/// For each of the objects `keys` in `folder` that is not intact on all listed, non-leaving hosts,
/// the indices of those without it. Copies that differ in length are read at any `depth`.
pub(crate) fn find_missing_objects<'k>(
    store: &Store,
    history: &History,
    folder: Folder,
    keys: &[&'k VersionKey],
    depth: CheckDepth,
) -> BTreeMap<&'k VersionKey, Vec<usize>> {
    let (keys_to_read, keys_to_trust): (Vec<&VersionKey>, Vec<_>) = keys.iter().partition(|key| {
        let copies = history.get_copies(folder, key);
        folder != Folder::Forgotten
            && (depth == CheckDepth::Content || copies.iter().any(|copy| copy.len != copies[0].len))
    });
    let reader = VersionReader {
        store,
        history,
        cache: &ObjectCache::bypassed(),
    };
    let mut host_indices = Vec::from_iter(history.listed_hosts.iter().copied());
    host_indices.retain(|&host_index| !store.hosts[host_index].is_leaving());
    let missing_keys_by_host = map_concurrently(&host_indices, |&host_index| {
        let mut is_found = vec![false; keys_to_read.len()];
        let result =
            reader.read_from_host(host_index, folder, &keys_to_read, |key_index, bytes| {
                is_found[key_index] =
                    is_intact(store.codec(), folder, keys_to_read[key_index], bytes);
                true
            });
        // A host that fails is reported as unreachable, and not as damaged.
        let damaged_keys = keys_to_read
            .iter()
            .zip(is_found)
            .filter(|&(_, is_found)| !is_found && result.is_ok());
        let absent_keys = keys_to_trust
            .iter()
            .filter(|key| history.find_copy(folder, key, host_index).is_none());
        Vec::from_iter(damaged_keys.map(|(key, _)| key).chain(absent_keys).copied())
    });
    let mut hosts_by_key = BTreeMap::<_, Vec<_>>::new();
    for (host_index, keys) in host_indices.into_iter().zip(missing_keys_by_host) {
        for key in keys {
            hosts_by_key.entry(key).or_default().push(host_index);
        }
    }
    hosts_by_key
}

/// Writes each marker, manifest root and record to the hosts without an intact copy. Returns the
/// number of objects written.
pub(crate) fn replicate_versions(
    store: &Store,
    history: &History,
    depth: CheckDepth,
) -> Result<u64> {
    let objects = history.replicated_objects().into_iter();
    objects
        .map(|(folder, keys)| replicate_objects(store, history, folder, &keys, depth))
        .sum()
}

/// Writes the forget marker of each of `keys` to the hosts that lack it in `history`.
pub(crate) fn replicate_markers<'a>(
    store: &Store,
    history: &History,
    keys: impl Iterator<Item = &'a VersionKey>,
) -> Result<()> {
    let keys = Vec::from_iter(keys);
    replicate_objects(
        store,
        history,
        Folder::Forgotten,
        &keys,
        CheckDepth::Presence,
    )
    .map(drop)
}

fn replicate_objects(
    store: &Store,
    history: &History,
    folder: Folder,
    keys: &[&VersionKey],
    depth: CheckDepth,
) -> Result<u64> {
    let hosts_by_key = find_missing_objects(store, history, folder, keys, depth);
    let incomplete_keys = Vec::from_iter(hosts_by_key.keys().copied());
    let reader = VersionReader {
        store,
        history,
        cache: &ObjectCache::new(store),
    };
    let mut written_count = 0;
    for keys in reader.split_into_groups(folder, &incomplete_keys) {
        let objects = reader.recover_objects(folder, keys);
        let mut writes = Vec::new();
        for (key, bytes) in keys.iter().zip(&objects) {
            if let Some(bytes) = bytes {
                let hosts = hosts_by_key[key]
                    .iter()
                    .map(|&host_index| &store.hosts[host_index]);
                writes.extend(hosts.map(|host| (host, key.object_name(), &bytes[..])));
            }
        }
        written_count += write_objects(folder, &writes)?;
    }
    Ok(written_count)
}

/// Writes each object to its host, several at a time. Returns the number that did not fail because
/// of a full disk.
pub(crate) fn write_objects(
    folder: Folder,
    writes: &[(&HostConnection, String, &[u8])],
) -> Result<u64> {
    let write_object = |write_index: usize| {
        let (host, name, bytes) = &writes[write_index];
        host.tolerate_disk_full(host.write(folder, name, &[bytes]))
            .map(u64::from)
    };
    map_ordered(writes.len(), CONCURRENT_WRITES, write_object, |results| {
        results.sum()
    })
}

/// Deletes the records of `keys` from all hosts that `history` lists, and then their manifests.
pub(crate) fn delete_versions<'a>(
    store: &Store,
    history: &History,
    keys: impl Iterator<Item = &'a VersionKey>,
) -> Result<()> {
    let names: Vec<String> = keys.map(VersionKey::object_name).collect();
    let hosts: Vec<_> = history
        .listed_hosts
        .iter()
        .map(|&host_index| &store.hosts[host_index])
        .collect();
    for folder in [Folder::Versions, Folder::Manifests] {
        map_concurrently(&hosts, |host| host.delete(folder, &names))
            .into_iter()
            .collect::<Result<()>>()?;
    }
    Ok(())
}
