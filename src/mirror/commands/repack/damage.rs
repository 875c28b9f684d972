//! Chooses and checks the packs that must be intact before others are deleted.

use std::collections::HashSet;

use crate::concurrency::map_concurrently;
use crate::mirror::backend::Object;
use crate::mirror::error::Error;
use crate::mirror::store::Store;
use crate::mirror::store::index::{BlockIndex, Replica};
use crate::mirror::store::scrub::find_damaged_packs;

/// By pack index: whether another pack on the same host has one of its blocks. A push may have
/// written the second because the first is damaged, so both are checked before one is deleted.
pub(super) fn find_packs_with_duplicates(index: &BlockIndex) -> Vec<bool> {
    let mut has_duplicates = vec![false; index.packs.len()];
    for replicas in index.replicas_by_block() {
        for replica in replicas {
            has_duplicates[replica.pack_index()] |= replicas.iter().any(|other| {
                other.pack_index() != replica.pack_index()
                    && index.get_host_index(other) == index.get_host_index(replica)
            });
        }
    }
    has_duplicates
}

/// By pack index: whether the pack has a replica that justifies deleting a marked one of a live
/// block. That is one on the same host or, if there is none, any other.
pub(super) fn find_substitute_packs(index: &BlockIndex, is_live: &[bool]) -> Vec<bool> {
    let mut is_substitute = vec![false; index.packs.len()];
    let is_marked = |replica: &&Replica| index.get_pack(replica).is_marked_for_deletion;
    for replicas in index
        .replicas_by_block()
        .filter(|replicas| is_live[replicas[0].block_number as usize])
    {
        for marked in replicas.iter().filter(is_marked) {
            let is_on_same_host =
                |other: &Replica| index.get_host_index(other) == index.get_host_index(marked);
            let unmarked = replicas.iter().filter(|other| !is_marked(other));
            let stays_on_host = unmarked.clone().any(is_on_same_host);
            for other in unmarked.filter(|other| !stays_on_host || is_on_same_host(other)) {
                is_substitute[other.pack_index()] = true;
            }
        }
    }
    is_substitute
}

/// Verifies the checksum of each pack that `is_selected` on its host, and marks the damaged packs
/// in `index`. Returns an error that describes the last of them. A host that fails becomes
/// unavailable.
pub(super) fn check_pack_checksums(
    store: &Store,
    index: &mut BlockIndex,
    is_selected: &[bool],
) -> Option<Error> {
    let mut objects_by_host = vec![Vec::<Object>::new(); store.hosts.len()];
    for (pack, &is_selected) in index.packs.iter().zip(is_selected) {
        if is_selected {
            objects_by_host[pack.host_index].push(pack.object.clone());
        }
    }
    let inputs = Vec::from_iter(store.hosts.iter().zip(objects_by_host));
    let damaged_names_by_host = map_concurrently(&inputs, |(host, objects)| {
        if objects.is_empty() {
            return HashSet::new();
        }
        let names = host.call(|backend| find_damaged_packs(backend, objects));
        HashSet::<String>::from_iter(names.unwrap_or_default())
    });

    let mut last_error = None;
    for pack in &mut index.packs {
        if damaged_names_by_host[pack.host_index].contains(pack.name()) {
            pack.is_damaged = true;
            let message = format!(
                "checksum mismatch when reading back the pack {}",
                pack.name()
            );
            last_error = Some(store.hosts[pack.host_index].create_error(message));
        }
    }
    last_error
}
