//! Tracks the packs that a new version depends on. If one is damaged, or a concurrent prune or
//! repair replaces it, the push finds or makes other replicas of its blocks.

use std::collections::HashSet;

use super::content_writer::UsedBlocks;
use crate::concurrency::map_concurrently;
use crate::mirror::backend::Object;
use crate::mirror::error::Result;
use crate::mirror::format::codec::BlockId;
use crate::mirror::format::id::RunId;
use crate::mirror::format::manifest_root::MAX_RUN_COUNT;
use crate::mirror::format::pack::PackInfo;
use crate::mirror::store::Store;
use crate::mirror::store::block_copier::{BlockCopier, CopyTask};
use crate::mirror::store::index::BlockIndex;
use crate::mirror::store::pack_listing::ListedPack;
use crate::mirror::store::placement::BlockPlacement;
use crate::mirror::store::scrub::find_damaged_reused_packs;

/// What the attempts of one push have learned about packs.
#[derive(Default)]
pub(super) struct PackLog {
    damaged_names: HashSet<String>,
    /// The packs that this push has written or checked.
    intact_names: HashSet<String>,
    pub(super) written_bytes: u64,
}

impl PackLog {
    /// Records whether each of some packs is intact, and marks the others in `index`.
    pub(super) fn record_checks(&mut self, index: &mut BlockIndex, checks: &[(usize, bool)]) {
        for &(pack_index, is_intact) in checks {
            let pack = &mut index.packs[pack_index];
            pack.is_damaged |= !is_intact;
            let names = if is_intact {
                &mut self.intact_names
            } else {
                &mut self.damaged_names
            };
            names.insert(pack.name().into());
        }
    }

    /// Reads an index in which the known damage is marked.
    pub(super) fn read_index(&self, store: &Store) -> BlockIndex {
        let mut index = BlockIndex::read(store);
        for pack in &mut index.packs {
            pack.is_damaged |= self.damaged_names.contains(pack.name());
        }
        index
    }
}

pub(super) struct RequiredReplicas<'a> {
    store: &'a Store,
    placement: &'a BlockPlacement,
    pub(super) run_id: RunId,
    log: &'a mut PackLog,
    block_ids: Vec<BlockId>,
    /// By host index: the packs with the replicas of `block_ids`.
    packs_by_host: Vec<Vec<Object>>,
}

impl<'a> RequiredReplicas<'a> {
    pub(super) fn new(
        store: &'a Store,
        placement: &'a BlockPlacement,
        run_id: RunId,
        log: &'a mut PackLog,
    ) -> Self {
        Self {
            store,
            placement,
            run_id,
            log,
            block_ids: Vec::new(),
            packs_by_host: Vec::new(),
        }
    }

    /// Requires `used_blocks`, whose replicas are in `index` or in `written_packs`.
    pub(super) fn add_upload(
        &mut self,
        index: &BlockIndex,
        used_blocks: UsedBlocks,
        written_packs: Vec<Vec<Object>>,
    ) {
        let UsedBlocks {
            is_reused,
            uploaded_ids,
            ..
        } = used_blocks;
        let reused_numbers =
            (0..is_reused.len() as u32).filter(|&number| is_reused[number as usize]);
        self.block_ids
            .extend(reused_numbers.clone().map(|number| index.blocks[number].id));
        self.block_ids.extend(uploaded_ids);
        self.select_packs(index, reused_numbers);
        self.add_written_packs(written_packs);
    }

    /// Selects the packs with reliable replicas of the blocks `numbers`. Returns a task for each
    /// replica that is missing.
    fn select_packs(
        &mut self,
        index: &BlockIndex,
        numbers: impl Iterator<Item = u32>,
    ) -> Vec<CopyTask> {
        let mut is_required = vec![false; index.packs.len()];
        let mut tasks = Vec::new();
        for number in numbers {
            for host_index in self.placement.rank_hosts(&index.blocks[number]) {
                match index.find_reliable_replicas(number, host_index).next() {
                    Some(replica) => is_required[replica.pack_index()] = true,
                    None => tasks.push(CopyTask::from_block(index, number, host_index)),
                }
            }
        }
        self.packs_by_host = vec![Vec::new(); self.store.hosts.len()];
        for (pack, _) in index
            .packs
            .iter()
            .zip(is_required)
            .filter(|&(_, is_required)| is_required)
        {
            self.packs_by_host[pack.host_index].push(pack.object.clone());
        }
        tasks
    }

    fn add_written_packs(&mut self, written_packs: Vec<Vec<Object>>) {
        for (packs, written_packs) in self.packs_by_host.iter_mut().zip(written_packs) {
            for pack in written_packs {
                self.log.written_bytes += pack.len;
                self.log.intact_names.insert(pack.name.clone());
                packs.push(pack);
            }
        }
    }

    /// The runs that have written the required packs, or none if there are too many.
    pub(super) fn list_runs(&self) -> Vec<RunId> {
        let packs = self.packs_by_host.iter().flatten();
        let mut run_ids =
            Vec::from_iter(packs.filter_map(|pack| Some(PackInfo::from_name(&pack.name)?.run_id)));
        run_ids.sort_unstable();
        run_ids.dedup();
        if run_ids.len() > MAX_RUN_COUNT {
            Vec::new()
        } else {
            run_ids
        }
    }

    /// Has the hosts verify the checksums of the reused packs. Returns true if all are intact.
    pub(super) fn check_checksums(&mut self) -> Result<bool> {
        let mut inputs = Vec::from_iter(self.store.hosts.iter().zip(self.packs_by_host.clone()));
        for (_, packs) in &mut inputs {
            packs.retain(|pack| !self.log.intact_names.contains(&pack.name));
        }
        inputs.retain(|(_, packs)| !packs.is_empty());
        let results = map_concurrently(&inputs, |(host, packs)| {
            find_damaged_reused_packs(host, packs)
        });
        let damaged_names = results.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let are_all_intact = damaged_names.is_empty();
        if !are_all_intact {
            log::debug!("reused packs are damaged or deleted: {damaged_names:?}");
        }
        self.log.damaged_names.extend(damaged_names);
        let checked_names = inputs
            .into_iter()
            .flat_map(|(_, packs)| packs)
            .map(|pack| pack.name);
        self.log.intact_names.extend(checked_names);
        Ok(are_all_intact)
    }

    /// Returns true if `listed_packs`, which are sorted by name, include all required packs of the
    /// host with `host_index`, and none of those is marked for deletion.
    pub(super) fn has_all_packs(&self, host_index: usize, listed_packs: &[ListedPack]) -> bool {
        self.packs_by_host[host_index].iter().all(|required| {
            let position =
                listed_packs.binary_search_by(|pack| pack.object.name.cmp(&required.name));
            position.is_ok_and(|position| !listed_packs[position].is_marked_for_deletion)
        })
    }

    /// Selects the packs again, and copies each block that an assigned host has in no reliable pack.
    /// Returns false if a block is nowhere to be read.
    pub(super) fn replace_packs(&mut self) -> Result<bool> {
        let index = self.log.read_index(self.store);
        // The packs may be those of a killed command.
        self.store.flush_hosts()?;
        let numbers = self.block_ids.iter().map(|id| index.blocks.find_number(id));
        let Some(mut numbers) = numbers.collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        numbers.sort_unstable();
        numbers.dedup();
        let tasks = self.select_packs(&index, numbers.into_iter());
        log::debug!("copying {} replicas out of unreliable packs", tasks.len());
        let copier = BlockCopier {
            store: self.store,
            index: &index,
            placement: self.placement,
            run_id: self.run_id,
            full_hosts: &[],
        };
        let mut are_all_read = true;
        let written_packs = copier.copy_blocks(&tasks, |_, is_read| are_all_read &= is_read)?;
        self.add_written_packs(written_packs);
        Ok(are_all_read)
    }
}
