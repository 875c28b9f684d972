//! Remembers damaged packs, so that they need not be read again for each new index.

use std::collections::{HashMap, HashSet};

use super::index::{BlockIndex, Pack, Replica};

/// The damaged packs, each with the offsets of its corrupt replicas.
#[derive(Default)]
pub(crate) struct DamageLog {
    corrupt_offsets: HashMap<PackKey, HashSet<u32>>,
}

/// Identifies a pack across indexes.
#[derive(PartialEq, Eq, Hash)]
struct PackKey {
    host_index: usize,
    name: String,
}

impl PackKey {
    fn from_pack(pack: &Pack) -> Self {
        Self {
            host_index: pack.host_index,
            name: pack.name().into(),
        }
    }
}

impl DamageLog {
    pub(crate) fn from_index(index: &BlockIndex) -> Self {
        let mut log = Self {
            corrupt_offsets: index
                .packs
                .iter()
                .filter(|pack| pack.is_damaged)
                .map(|pack| (PackKey::from_pack(pack), HashSet::new()))
                .collect(),
        };
        for replica in index.replicas.iter().filter(|replica| replica.is_corrupt()) {
            log.add_corrupt_replica(index, replica);
        }
        log
    }

    pub(crate) fn add_corrupt_replica(&mut self, index: &BlockIndex, replica: &Replica) {
        let key = PackKey::from_pack(index.get_pack(replica));
        self.corrupt_offsets
            .entry(key)
            .or_default()
            .insert(replica.offset());
    }

    /// Marks the logged packs and replicas in `index`.
    pub(crate) fn apply_to(&self, index: &mut BlockIndex) {
        let mut offsets_by_pack = Vec::with_capacity(index.packs.len());
        for pack in &mut index.packs {
            let offsets = self.corrupt_offsets.get(&PackKey::from_pack(pack));
            pack.is_damaged |= offsets.is_some();
            offsets_by_pack.push(offsets);
        }
        for replica in &mut index.replicas {
            let offsets = offsets_by_pack[replica.pack_index()];
            if offsets.is_some_and(|offsets| offsets.contains(&replica.offset())) {
                replica.mark_as_corrupt();
            }
        }
    }
}
