//! Executes the copy tasks of a plan.

use crate::mirror::error::Result;
use crate::mirror::store::Store;
use crate::mirror::store::block_copier::{BlockCopier, CopyTask};
use crate::mirror::store::damage::DamageLog;
use crate::mirror::store::index::BlockIndex;

/// The size of a list of copy tasks.
#[derive(Clone, Copy, Default)]
pub(super) struct Workload {
    /// The copies to a host that has no intact replica of the block.
    pub(super) new_replica_count: u64,
    pub(super) new_replica_bytes: u64,
    /// The copies into a new pack on a host that has the block.
    pub(super) repacked_bytes: u64,
}

impl Workload {
    pub(super) fn from_tasks(index: &BlockIndex, tasks: &[CopyTask]) -> Self {
        let mut workload = Self::default();
        for task in tasks {
            let replica = task.get_replica(index);
            if index.has_intact_replica(index.get_replicas(replica.block_number), task.host_index())
            {
                workload.repacked_bytes += replica.stored_len();
            } else {
                workload.new_replica_count += 1;
                workload.new_replica_bytes += replica.stored_len();
            }
        }
        workload
    }
}

/// Writes the block of each of `tasks` to a new pack. An unreadable block is added to `damage`.
pub(super) fn copy_blocks(
    copier: &BlockCopier,
    tasks: &[CopyTask],
    damage: &mut DamageLog,
    on_progress: &mut dyn FnMut(u64, u64),
) -> Result<()> {
    let BlockCopier { store, index, .. } = *copier;
    let total_bytes = tasks
        .iter()
        .map(|task| task.get_replica(index).stored_len())
        .sum();
    let mut completed_bytes = 0;
    copier.copy_blocks(tasks, |task, is_read| {
        let replica = task.get_replica(index);
        completed_bytes += replica.stored_len();
        on_progress(completed_bytes, total_bytes);
        if !is_read {
            log_unreadable_block(store, index, replica.block_number, damage);
        }
    })?;
    Ok(())
}

/// Adds the replicas of `block_number` to `damage`, except those on a failed host, which may be
/// intact.
fn log_unreadable_block(
    store: &Store,
    index: &BlockIndex,
    block_number: u32,
    damage: &mut DamageLog,
) {
    for replica in index.get_replicas(block_number) {
        if store.hosts[index.get_host_index(replica)].is_available() {
            damage.add_corrupt_replica(index, replica);
        }
    }
}
