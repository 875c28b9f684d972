//! Decides which packs a repair or prune replaces, and which blocks it must copy first.
//!
//! [`create_plan`] is a pure function of its input: it accesses no host.

use std::collections::HashSet;

use super::surplus::{PackUsage, SurplusPolicy, select_surplus_packs};
use crate::mirror::format::codec::BlockId;
use crate::mirror::store::block_copier::CopyTask;
use crate::mirror::store::index::{BlockIndex, Pack, Replica};
use crate::mirror::store::placement::BlockPlacement;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RepackMode {
    /// Restores missing replicas, moves misplaced ones, and replaces damaged packs.
    Repair,
    /// Deletes unreferenced and duplicate replicas. No block moves to another host.
    Prune,
}

#[derive(Clone, Copy)]
pub(super) struct HostState {
    /// Whether all of the host's packs are in the index, and no call to it has failed.
    pub(super) is_available: bool,
    pub(super) is_leaving: bool,
}

pub(super) struct PlanInput<'a> {
    pub(super) mode: RepackMode,
    pub(super) surplus_policy: SurplusPolicy,
    pub(super) index: &'a BlockIndex,
    pub(super) placement: &'a BlockPlacement,
    /// By host index.
    pub(super) hosts: &'a [HostState],
    /// By block number: whether a manifest references the block.
    pub(super) is_live: &'a [bool],
    pub(super) has_unreadable_manifests: bool,
    pub(super) has_lost_files: bool,
    /// The names of the packs that were obsolete in an earlier round. They stay obsolete, or each
    /// round might keep an old pack and discard its new copy as the duplicate.
    pub(super) obsolete_packs: &'a HashSet<String>,
    /// By pack index: whether a running push has written the pack, and may still reference it.
    pub(super) is_pending: &'a [bool],
    /// The index of a pack that may be deleted before its host has copies of its blocks, as far as
    /// other hosts have them.
    pub(super) evicted_pack: Option<usize>,
    /// The blocks of the packs that were evicted, which must return to their hosts.
    pub(super) evicted_blocks: &'a HashSet<BlockId>,
}

pub(super) struct Plan {
    /// By pack index.
    pub(super) pack_states: Vec<PackState>,
    /// In the order that frees the most space soonest.
    pub(super) copy_tasks: Vec<CopyTask>,
}

/// What one round does with a pack. An obsolete pack goes through `Repack`, `Mark` and `Delete`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PackState {
    /// There is no reason to replace the pack.
    Keep,
    /// The pack should be replaced, but deleting it is impossible or could lose data.
    Protected,
    /// The pack is obsolete, and some of its blocks must be copied first.
    Repack,
    /// The pack is obsolete and no longer required, so it is marked for deletion.
    Mark,
    /// The pack is obsolete and no longer required, and was marked before the manifests were
    /// listed.
    Delete,
}

impl PackState {
    /// The state of an obsolete `pack` of which nothing must be copied.
    fn for_removal(pack: &Pack) -> Self {
        if pack.is_marked_for_deletion {
            Self::Delete
        } else {
            Self::Mark
        }
    }

    pub(super) fn is_obsolete(self) -> bool {
        matches!(self, Self::Repack | Self::Mark | Self::Delete)
    }
}

pub(super) fn create_plan(input: &PlanInput) -> Plan {
    let mut planner = Planner {
        input,
        index: input.index,
        is_liveness_known: !input.has_unreadable_manifests
            && input
                .hosts
                .iter()
                .all(|host| host.is_available || host.is_leaving),
        pack_states: vec![PackState::Keep; input.index.packs.len()],
    };
    planner.select_flagged_packs();
    planner.select_packs_by_content();
    if input.mode == RepackMode::Prune {
        planner.select_duplicate_packs();
    }
    planner.protect_packs();
    let mut copy_tasks = planner.schedule_copies();
    planner.sort_copy_tasks(&mut copy_tasks);
    Plan {
        pack_states: planner.pack_states,
        copy_tasks,
    }
}

struct Planner<'a> {
    input: &'a PlanInput<'a>,
    index: &'a BlockIndex,
    /// False if a manifest is unreadable, or a host that is not leaving is unavailable. A block
    /// that appears unreferenced may then be live.
    is_liveness_known: bool,
    pack_states: Vec<PackState>,
}

impl Planner<'_> {
    fn select_pack(&mut self, pack_index: usize) {
        self.pack_states[pack_index] = PackState::for_removal(&self.index.packs[pack_index]);
    }

    /// Gives the pack `state` if it is obsolete.
    fn defer_removal(&mut self, pack_index: usize, state: PackState) {
        if self.pack_states[pack_index].is_obsolete() {
            self.pack_states[pack_index] = state;
        }
    }

    fn is_in_obsolete_pack(&self, replica: &Replica) -> bool {
        self.pack_states[replica.pack_index()].is_obsolete()
    }

    /// The available hosts that must have the block of `replicas` afterwards, in ascending order.
    fn find_target_hosts(&self, replicas: &[Replica]) -> Vec<usize> {
        let block_number = replicas[0].block_number;
        let is_available = |host_index: &usize| self.input.hosts[*host_index].is_available;
        let current_hosts = replicas
            .iter()
            .map(|replica| self.index.get_host_index(replica));
        let mut target_hosts = Vec::new();
        if self.input.is_live[block_number as usize] {
            let block = &self.index.blocks[block_number];
            target_hosts.extend(self.input.placement.rank_hosts(block));
            let restores_replicas = self.input.mode == RepackMode::Repair
                || self.input.evicted_blocks.contains(&block.id);
            let has_replica =
                |&host_index: &usize| self.index.has_intact_replica(replicas, host_index);
            // Misplaced replicas stay until all assigned hosts have, or can get, theirs.
            if !restores_replicas && !target_hosts.iter().all(has_replica) {
                target_hosts = current_hosts.collect();
            } else if !target_hosts.iter().all(is_available) {
                target_hosts.extend(current_hosts);
            }
        } else if !self.is_liveness_known {
            target_hosts.extend(current_hosts);
        }
        target_hosts.sort_unstable();
        target_hosts.dedup();
        target_hosts.retain(is_available);
        target_hosts
    }

    /// Selects the packs that are marked, were obsolete before, or are damaged in a repair.
    fn select_flagged_packs(&mut self) {
        for (pack_index, pack) in self.index.packs.iter().enumerate() {
            if pack.is_marked_for_deletion
                || (pack.is_damaged && self.input.mode == RepackMode::Repair)
                || self.input.obsolete_packs.contains(pack.name())
            {
                self.select_pack(pack_index);
            }
        }
    }

    /// Selects packs for the replicas that do not belong on their host, and the damaged packs with a
    /// readable header. A prune leaves other damaged packs to a repair, which restores their blocks.
    fn select_packs_by_content(&mut self) {
        let mut usages = vec![PackUsage::default(); self.index.packs.len()];
        let is_part_of_delta = self.find_deltas_and_bases();
        for replicas in self.index.replicas_by_block() {
            let target_hosts = self.find_target_hosts(replicas);
            let block_number = replicas[0].block_number as usize;
            for replica in replicas {
                let pack = self.index.get_pack(replica);
                let usage = &mut usages[replica.pack_index()];
                let is_required = target_hosts.contains(&pack.host_index);
                let is_live = self.input.is_live[block_number];
                *match (is_required, is_live) {
                    (true, _) if is_part_of_delta[block_number] => &mut usage.delta_bytes,
                    (true, _) => &mut usage.whole_block_bytes,
                    (false, true) => &mut usage.surplus_bytes,
                    (false, false) => &mut usage.unreferenced_bytes,
                } += replica.stored_len();
                // A repair does not rewrite a pack only to drop unreferenced blocks.
                let must_go = self.input.hosts[pack.host_index].is_leaving
                    || (!is_live && self.input.mode == RepackMode::Prune);
                if (!is_required && must_go) || pack.is_damaged {
                    self.select_pack(replica.pack_index());
                }
            }
        }
        for (usage, state) in usages.iter_mut().zip(&self.pack_states) {
            if state.is_obsolete() {
                usage.surplus_bytes = 0;
            }
        }
        for pack_index in select_surplus_packs(&usages, self.input.surplus_policy) {
            self.select_pack(pack_index);
        }
    }

    /// By block number: whether the block is a live delta, or the base of one.
    fn find_deltas_and_bases(&self) -> Vec<bool> {
        let blocks = &self.index.blocks;
        let mut is_part_of_delta = vec![false; blocks.len()];
        for (number, delta) in blocks
            .deltas()
            .filter(|&(number, _)| self.input.is_live[number as usize])
        {
            for number in std::iter::once(number).chain(blocks.find_number(&delta.base_id)) {
                is_part_of_delta[number as usize] = true;
            }
        }
        is_part_of_delta
    }

    /// Of two kept packs with the same block on one host, selects the one with the greater name.
    /// Concurrent prunes therefore select the same pack.
    fn select_duplicate_packs(&mut self) {
        for replicas in self.index.replicas_by_block() {
            for replica in replicas {
                let pack = self.index.get_pack(replica);
                let has_preferred_duplicate = replicas.iter().any(|other| {
                    let other_pack = self.index.get_pack(other);
                    other_pack.host_index == pack.host_index
                        && !self.is_in_obsolete_pack(other)
                        && other_pack.name() < pack.name()
                });
                if has_preferred_duplicate {
                    self.select_pack(replica.pack_index());
                }
            }
        }
    }

    /// Withdraws the selection of the packs that must not be deleted.
    fn protect_packs(&mut self) {
        for (pack_index, pack) in self.index.packs.iter().enumerate() {
            // A damaged pack may help someone to salvage a lost file manually.
            let is_salvageable = pack.is_damaged && self.input.has_lost_files;
            let host = self.input.hosts[pack.host_index];
            let is_pending = self.input.is_pending[pack_index]
                && !pack.is_marked_for_deletion
                && !host.is_leaving;
            if is_salvageable || is_pending || !host.is_available {
                self.defer_removal(pack_index, PackState::Protected);
            }
        }
        // A required block whose replicas are all corrupt cannot be copied.
        for replicas in self.index.replicas_by_block() {
            if are_all_corrupt(replicas) && !self.find_target_hosts(replicas).is_empty() {
                for replica in replicas {
                    self.defer_removal(replica.pack_index(), PackState::Protected);
                }
            }
        }
    }

    /// Returns a task for each target host on which no replica of a block survives. An obsolete pack
    /// with such a block becomes [`PackState::Repack`], unless its own host keeps the block.
    fn schedule_copies(&mut self) -> Vec<CopyTask> {
        let mut tasks = Vec::new();
        let mut end_index = 0;
        for replicas in self.index.replicas_by_block() {
            let start_index = end_index;
            end_index += replicas.len();
            if are_all_corrupt(replicas) {
                continue;
            }
            let target_hosts = self.find_target_hosts(replicas);
            for &host_index in &target_hosts {
                if self.has_surviving_replica(replicas, host_index) {
                    continue;
                }
                for replica in replicas {
                    let own_host = self.index.get_host_index(replica);
                    let is_replaced = own_host == host_index || !target_hosts.contains(&own_host);
                    if is_replaced && !self.is_evictable(replica, replicas) {
                        self.defer_removal(replica.pack_index(), PackState::Repack);
                    }
                }
                let replaced_index = (start_index..end_index).max_by_key(|&replica_index| {
                    let replica = &self.index.replicas[replica_index];
                    let is_on_target = self.index.get_host_index(replica) == host_index;
                    (self.is_in_obsolete_pack(replica), is_on_target)
                });
                tasks.push(CopyTask::new(
                    replaced_index.expect("a block has a replica"),
                    host_index,
                ));
            }
        }
        tasks
    }

    /// Returns true if `replica` is in the evicted pack, and another host has a reliable one.
    fn is_evictable(&self, replica: &Replica, replicas: &[Replica]) -> bool {
        self.input.evicted_pack == Some(replica.pack_index())
            && replicas.iter().any(|other| {
                let pack = self.index.get_pack(other);
                pack.host_index != self.index.get_host_index(replica)
                    && self.input.hosts[pack.host_index].is_available
                    && pack.is_reliable()
            })
    }

    fn has_surviving_replica(&self, replicas: &[Replica], host_index: usize) -> bool {
        replicas.iter().any(|replica| {
            let pack = self.index.get_pack(replica);
            pack.host_index == host_index
                && !pack.is_marked_for_deletion
                && !replica.is_corrupt()
                && !self.is_in_obsolete_pack(replica)
        })
    }

    /// Puts the missing replicas first, and then the obsolete packs with the fewest bytes to copy.
    fn sort_copy_tasks(&self, tasks: &mut [CopyTask]) {
        let mut copy_bytes_by_pack = vec![0_u64; self.index.packs.len()];
        for task in &*tasks {
            let replica = task.get_replica(self.index);
            if self.is_in_obsolete_pack(replica)
                && self.input.evicted_pack != Some(replica.pack_index())
            {
                copy_bytes_by_pack[replica.pack_index()] += replica.stored_len();
            }
        }
        tasks.sort_unstable_by_key(|task| {
            let replica = task.get_replica(self.index);
            let pack_index = replica.pack_index();
            (
                copy_bytes_by_pack[pack_index],
                pack_index,
                replica.offset(),
                task.host_index(),
            )
        });
    }
}

fn are_all_corrupt(replicas: &[Replica]) -> bool {
    replicas.iter().all(|replica| replica.is_corrupt())
}
