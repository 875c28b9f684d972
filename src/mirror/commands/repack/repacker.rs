//! The loop of repair and prune: read the store's state, plan, and execute, until nothing is left
//! to do.

use std::collections::HashSet;

use super::copy::{Workload, copy_blocks};
use super::damage::{check_pack_checksums, find_packs_with_duplicates, find_substitute_packs};
use super::deletion::{delete_packs, delete_stale_marks, mark_packs, postpone_deletions};
use super::eviction::Evictor;
use super::plan::{HostState, Plan, PlanInput, RepackMode, create_plan};
use super::summary::Tidied;
use super::surplus::SurplusPolicy;
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::id::RunId;
use crate::mirror::format::lease::LeaseKind;
use crate::mirror::store::Store;
use crate::mirror::store::block_copier::BlockCopier;
use crate::mirror::store::cache_writer::delete_cache;
use crate::mirror::store::damage::DamageLog;
use crate::mirror::store::index::{BlockIndex, Pack};
use crate::mirror::store::layout::publish_layout;
use crate::mirror::store::leases::run_with_lease;
use crate::mirror::store::scrub::verify_packs;
use crate::mirror::store::state::StoreState;
use crate::mirror::store::versions::replicate_markers;

/// The run fails after this many consecutive rounds without progress.
const MAX_IDLE_ROUNDS: usize = 10;

/// The state that is carried from one round to the next.
struct Repacker<'a> {
    store: &'a Store,
    mode: RepackMode,
    surplus_policy: SurplusPolicy,
    run_id: RunId,
    /// The ID in the lease of a prune. It differs from `run_id`, whose packs may be replaced again.
    lease_id: RunId,
    on_progress: &'a mut dyn FnMut(u64, u64),
    summary: Tidied,
    damage: DamageLog,
    /// The names of the packs in the previous round's index. `None` in the first round.
    previous_packs: Option<HashSet<String>>,
    /// The host index and the name of each pack whose blocks this run has verified.
    verified_packs: HashSet<(usize, String)>,
    /// The copies that the previous round planned.
    previous_workload: Workload,
    /// See [`PlanInput::obsolete_packs`].
    obsolete_packs: HashSet<String>,
    /// Whether a new pack has failed its checksum. Deleting packs then does not count as progress.
    has_corrupt_write: bool,
    /// The indices of the hosts that rejected a pack of the previous round.
    full_hosts: Vec<usize>,
    evictor: Evictor,
    /// The error to return if the run makes no progress.
    stall_error: Error,
}

/// Runs rounds until the plan is empty. Also returns the damage that remains.
pub(super) fn run_repack(
    store: &Store,
    mode: RepackMode,
    surplus_policy: SurplusPolicy,
    on_progress: &mut dyn FnMut(u64, u64),
) -> Result<(Tidied, DamageLog)> {
    let repacker = Repacker {
        store,
        mode,
        surplus_policy,
        run_id: RunId::generate()?,
        lease_id: RunId::generate()?,
        on_progress,
        summary: Tidied::default(),
        damage: DamageLog::default(),
        previous_packs: None,
        verified_packs: HashSet::new(),
        previous_workload: Workload::default(),
        obsolete_packs: HashSet::new(),
        has_corrupt_write: false,
        full_hosts: Vec::new(),
        evictor: Evictor::default(),
        stall_error: Error::other(format!(
            "no progress in {MAX_IDLE_ROUNDS} rounds, because the store kept changing; run the command again"
        )),
    };
    match mode {
        RepackMode::Repair => repacker.run_rounds(),
        RepackMode::Prune => run_with_lease(store, LeaseKind::Prune, repacker.lease_id, || {
            repacker.run_rounds()
        }),
    }
}

pub(super) fn check_all_hosts_available(store: &Store) -> Result<()> {
    match store.host_errors().next_back() {
        Some(error) => Err(error.with_suffix(
            ". A prune needs every host, because one may hold a version that the others lack",
        )),
        None => Ok(()),
    }
}

#[derive(PartialEq)]
enum RoundResult {
    Finished,
    /// Packs were marked or blocks were copied, which the next round must check.
    Unfinished,
}

impl Repacker<'_> {
    fn run_rounds(mut self) -> Result<(Tidied, DamageLog)> {
        let mut idle_round_count = 0;
        while idle_round_count < MAX_IDLE_ROUNDS {
            let previous_deleted_count = self.summary.deleted_packs;
            if self.run_round(idle_round_count)? == RoundResult::Finished {
                return Ok((self.summary, self.damage));
            }
            if self.summary.deleted_packs > previous_deleted_count && !self.has_corrupt_write {
                idle_round_count = 0;
            } else {
                idle_round_count += 1;
            }
        }
        Err(self.stall_error)
    }

    /// `idle_round_count` is the number of preceding rounds that have deleted nothing.
    fn run_round(&mut self, idle_round_count: usize) -> Result<RoundResult> {
        let store = self.store;
        let mut state = StoreState::read(store, |index| self.check_packs(index))?;
        let is_substitute = find_substitute_packs(&state.index, &state.is_live);
        self.verify_packs_once(&mut state.index, &is_substitute);
        self.damage = DamageLog::from_index(&state.index);
        // This fails if the configuration is stale. A full host may have room for its layout now.
        publish_layout(store)?;
        if self.mode == RepackMode::Prune {
            check_all_hosts_available(store)?;
            if let Some(key) = state.unreadable_versions.first() {
                return Err(Error::other(format!(
                    "cannot prune: the manifest of {key} is missing or damaged on all hosts. Restore a copy, or run `rollsync mirror forget {key}`, which deletes that version"
                )));
            }
        }
        // The objects that justify a deletion must survive a power failure, and the loss of any
        // host.
        replicate_markers(store, &state.history, state.history.forgotten_keys())?;
        store.flush_hosts()?;

        let mut plan = self.plan_round(&state);
        self.summary.postponed_bytes = postpone_deletions(store, &state, &mut plan);
        let previous_deleted_count = self.summary.deleted_packs;
        let index = &state.index;
        self.count_completed_copies(Workload::from_tasks(index, &plan.copy_tasks));

        // A host that fails from here on ends the run, instead of being skipped by the later steps.
        let available_hosts = store.select_hosts(|host| host.is_available());
        let remaining_packs =
            delete_packs(store, &available_hosts, index, &plan, &mut self.summary)?;
        delete_stale_marks(store, &available_hosts, &state, &remaining_packs)?;
        let marked_count = mark_packs(store, &available_hosts, index, &plan)?;
        let copy_count = plan.copy_tasks.len();
        log::debug!("marked {marked_count} packs for deletion; {copy_count} replicas to copy");
        if marked_count == 0 && copy_count == 0 {
            return Ok(RoundResult::Finished);
        }
        // After two rounds, the copies that did fit have been checked, and have freed what they could.
        let is_stalled = idle_round_count >= 2
            && marked_count == 0
            && self.summary.deleted_packs == previous_deleted_count;
        let full_hosts = std::mem::take(&mut self.full_hosts);
        let copier = BlockCopier {
            store,
            index,
            placement: &state.placement,
            run_id: self.run_id,
            full_hosts: &full_hosts,
        };
        if let Err(error) = copy_blocks(
            &copier,
            &plan.copy_tasks,
            &mut self.damage,
            self.on_progress,
        ) {
            self.recover_from_full_disk(error)?;
            // Two prunes could each mark the pack that the other's eviction relies on.
            if !state.leases.has_precedence(LeaseKind::Prune, self.lease_id) {
                self.stall_error = Error::other(
                    "a host is full, and another prune is freeing it; run this command again afterwards",
                );
            } else if is_stalled && self.mode == RepackMode::Prune {
                self.evictor.choose_pack(index, &plan, &self.full_hosts);
            }
        }
        Ok(RoundResult::Unfinished)
    }

    /// Marks the damage in `index`: what earlier rounds have found, and what this round's checks
    /// find.
    fn check_packs(&mut self, index: &mut BlockIndex) {
        self.damage.apply_to(index);
        match (&self.previous_packs, self.mode) {
            (None, RepackMode::Repair) => {
                self.verify_packs_once(index, &vec![true; index.packs.len()])
            }
            (None, RepackMode::Prune) => {
                self.verify_packs_once(index, &find_packs_with_duplicates(index))
            }
            (Some(previous_packs), _) => {
                let is_new: Vec<bool> = index
                    .packs
                    .iter()
                    .map(|pack| !previous_packs.contains(pack.name()))
                    .collect();
                if let Some(error) = check_pack_checksums(self.store, index, &is_new) {
                    self.stall_error = error;
                    self.has_corrupt_write = true;
                }
            }
        }
    }

    /// Verifies the blocks of each pack that `is_selected`, unless this run has verified them or has
    /// written the pack. Those packs are read back by their checksums.
    fn verify_packs_once(&mut self, index: &mut BlockIndex, is_selected: &[bool]) {
        let packs = index.packs.iter().zip(is_selected);
        let is_unverified = Vec::from_iter(packs.map(|(pack, &is_selected)| {
            is_selected
                && pack.info.run_id != self.run_id
                && self
                    .verified_packs
                    .insert((pack.host_index, pack.name().into()))
        }));
        verify_packs(
            self.store,
            index,
            |pack_index| is_unverified[pack_index],
            self.on_progress,
        );
    }

    /// Creates the plan for `state`, and records what the next round needs to know about it.
    fn plan_round(&mut self, state: &StoreState) -> Plan {
        let index = &state.index;
        let hosts: Vec<HostState> = self
            .store
            .hosts
            .iter()
            .enumerate()
            .map(|(host_index, host)| HostState {
                is_available: index.is_host_indexed(host_index) && host.is_available(),
                is_leaving: host.is_leaving(),
            })
            .collect();
        let plan = create_plan(&PlanInput {
            mode: self.mode,
            surplus_policy: self.surplus_policy,
            index,
            placement: &state.placement,
            hosts: &hosts,
            is_live: &state.is_live,
            has_unreadable_manifests: !state.unreadable_versions.is_empty(),
            has_lost_files: !state.lost_files.is_empty(),
            obsolete_packs: &self.obsolete_packs,
            is_pending: &Vec::from_iter(
                index
                    .packs
                    .iter()
                    .map(|pack| state.leases.is_run_active(pack.info.run_id)),
            ),
            evicted_pack: self.evictor.find_pack(index),
            evicted_blocks: &self.evictor.evicted_blocks,
        });
        for (pack, pack_state) in index.packs.iter().zip(&plan.pack_states) {
            if pack_state.is_obsolete() {
                self.obsolete_packs.insert(pack.name().into());
            }
        }
        self.previous_packs = Some(
            index
                .packs
                .iter()
                .map(Pack::name)
                .map(String::from)
                .collect(),
        );
        plan
    }

    /// Counts the difference between the previous workload and the `remaining` one as completed.
    fn count_completed_copies(&mut self, remaining: Workload) {
        let previous = std::mem::replace(&mut self.previous_workload, remaining);
        let summary = &mut self.summary;
        summary.copied_replicas += previous
            .new_replica_count
            .saturating_sub(remaining.new_replica_count);
        summary.copied_bytes += previous
            .new_replica_bytes
            .saturating_sub(remaining.new_replica_bytes);
        summary.repacked_bytes += previous
            .repacked_bytes
            .saturating_sub(remaining.repacked_bytes);
    }

    /// Returns `error` unless a host is full. The packs that did fit may let the next round free
    /// space.
    fn recover_from_full_disk(&mut self, error: Error) -> Result<()> {
        self.full_hosts = self.store.select_hosts(|host| host.clear_disk_full_error());
        if self.full_hosts.is_empty() {
            return Err(error);
        }
        log::debug!("continuing after a full disk: {error}");
        for &host_index in &self.full_hosts {
            delete_cache(&self.store.hosts[host_index]);
        }
        self.stall_error = error
            .with_kind(ErrorKind::Other)
            .with_suffix("; the host needs 4 MiB of free space, or `rollsync mirror remove`");
        Ok(())
    }
}
