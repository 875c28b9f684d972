//! Verifies the checksum of a pack when a push first reuses it. A stream needs that, because a block
//! that turned out to be lost afterwards could not be read from it again.

use std::slice;
use std::sync::OnceLock;

use crate::mirror::store::Store;
use crate::mirror::store::index::BlockIndex;
use crate::mirror::store::scrub::find_damaged_reused_packs;

pub(super) struct PackChecker<'a> {
    store: &'a Store,
    index: &'a BlockIndex,
    /// By pack index: whether the pack is intact. It is empty if nothing is checked.
    results: Vec<OnceLock<bool>>,
}

impl<'a> PackChecker<'a> {
    pub(super) fn new(store: &'a Store, index: &'a BlockIndex, is_enabled: bool) -> Self {
        let pack_count = if is_enabled { index.packs.len() } else { 0 };
        Self {
            store,
            index,
            results: (0..pack_count).map(|_| OnceLock::new()).collect(),
        }
    }

    /// Returns true if a new version may rely on the host with `host_index` for the block `number`.
    pub(super) fn has_replica(&self, number: u32, host_index: usize) -> bool {
        let mut replicas = self.index.find_reliable_replicas(number, host_index);
        replicas.any(|replica| {
            let check_pack = || {
                let packs = slice::from_ref(&self.index.get_pack(replica).object);
                // A failure of the host is recorded, and ends the push.
                find_damaged_reused_packs(&self.store.hosts[host_index], packs)
                    .is_ok_and(|names| names.is_empty())
            };
            self.results
                .get(replica.pack_index())
                .is_none_or(|result| *result.get_or_init(check_pack))
        })
    }

    /// The index of each pack that was checked, and whether it is intact.
    pub(super) fn list_results(&self) -> Vec<(usize, bool)> {
        let results = self.results.iter().enumerate();
        results
            .filter_map(|(pack_index, result)| Some((pack_index, *result.get()?)))
            .collect()
    }
}
