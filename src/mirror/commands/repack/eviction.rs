//! Frees space on a host that has too little for any new pack.
//!
//! One obsolete pack at a time is deleted before its live blocks are copied. They return at once
//! from other hosts, whose replicas have just been verified, and need less space than the pack did.

use std::collections::HashSet;

use super::plan::{PackState, Plan};
use crate::mirror::format::codec::BlockId;
use crate::mirror::store::index::BlockIndex;

#[derive(Default)]
pub(super) struct Evictor {
    /// The host index and the name of the pack that is being evicted.
    current_pack: Option<(usize, String)>,
    tried_names: HashSet<String>,
    /// The live blocks of the packs that were chosen.
    pub(super) evicted_blocks: HashSet<BlockId>,
}

impl Evictor {
    /// The index of the pack that is being evicted, if it still exists.
    pub(super) fn find_pack(&self, index: &BlockIndex) -> Option<usize> {
        let (host_index, name) = self.current_pack.as_ref()?;
        let mut packs = index.packs.iter();
        packs.position(|pack| pack.host_index == *host_index && pack.name() == name)
    }

    /// Chooses the pack on `full_hosts` that frees the most space.
    pub(super) fn choose_pack(&mut self, index: &BlockIndex, plan: &Plan, full_hosts: &[usize]) {
        let mut freed_bytes = Vec::from_iter(index.packs.iter().map(|pack| pack.object.len));
        for task in &plan.copy_tasks {
            let replica = task.get_replica(index);
            let replicas = index.get_replicas(replica.block_number);
            let id = &index.blocks[replica.block_number].id;
            // No further replica is given up while one has not returned.
            if self.evicted_blocks.contains(id)
                && !index.has_intact_replica(replicas, task.host_index())
            {
                return;
            }
            let freed = &mut freed_bytes[replica.pack_index()];
            *freed = freed.saturating_sub(replica.stored_len());
        }
        let is_candidate = |&pack_index: &usize| {
            let pack = &index.packs[pack_index];
            plan.pack_states[pack_index] == PackState::Repack
                && full_hosts.contains(&pack.host_index)
                && !self.tried_names.contains(pack.name())
        };
        // A marked pack is left from an interrupted eviction, and may be what blocks another one.
        let get_priority = |&pack_index: &usize| {
            (
                index.packs[pack_index].is_marked_for_deletion,
                freed_bytes[pack_index],
            )
        };
        let Some(chosen_index) = (0..index.packs.len())
            .filter(is_candidate)
            .max_by_key(get_priority)
        else {
            return;
        };
        let pack = &index.packs[chosen_index];
        log::debug!(
            "evicting pack {} to make room for its live blocks",
            pack.name()
        );
        self.tried_names.insert(pack.name().into());
        self.current_pack = Some((pack.host_index, pack.name().into()));

        let replicas = plan.copy_tasks.iter().map(|task| task.get_replica(index));
        let replicas = replicas.filter(|replica| replica.pack_index() == chosen_index);
        self.evicted_blocks
            .extend(replicas.map(|replica| index.blocks[replica.block_number].id));
    }
}
