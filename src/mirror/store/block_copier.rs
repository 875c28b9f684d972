//! Copies stored blocks into new packs, without compressing or encrypting them again.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::block_reader::{BlockReader, ReadMode};
use super::handle::Store;
use super::index::{BlockIndex, Replica};
use super::pack_writer::write_packs;
use super::placement::BlockPlacement;
use crate::concurrency::{map_ordered, split_into_batches};
use crate::mirror::backend::Object;
use crate::mirror::error::Result;
use crate::mirror::format::id::RunId;

const MAX_BATCH_LEN: u64 = 2 << 20;
const MAX_TASKS_PER_BATCH: usize = 1024;

/// A block to write to a host. It takes 8 bytes, because there may be one for every replica.
#[derive(Clone, Copy)]
pub(crate) struct CopyTask {
    /// The index of one of the block's replicas: if possible, the one that the copy replaces.
    replica_index: u32,
    host_index: u32,
}

impl CopyTask {
    pub(crate) fn new(replica_index: usize, host_index: usize) -> Self {
        Self {
            replica_index: replica_index as u32,
            host_index: host_index as u32,
        }
    }

    /// Copies the block `number` to the host with `host_index`.
    pub(crate) fn from_block(index: &BlockIndex, number: u32, host_index: usize) -> Self {
        let replicas = &index.replicas;
        Self::new(
            replicas.partition_point(|replica| replica.block_number < number),
            host_index,
        )
    }

    pub(crate) fn get_replica(self, index: &BlockIndex) -> &Replica {
        &index.replicas[self.replica_index as usize]
    }

    /// The destination of the copy.
    pub(crate) fn host_index(self) -> usize {
        self.host_index as usize
    }
}

pub(crate) struct BlockCopier<'a> {
    pub(crate) store: &'a Store,
    pub(crate) index: &'a BlockIndex,
    pub(crate) placement: &'a BlockPlacement,
    pub(crate) run_id: RunId,
    /// On these hosts, each new pack replaces one old pack, so it needs the least free space.
    pub(crate) full_hosts: &'a [usize],
}

impl BlockCopier<'_> {
    /// Writes the block of each of `tasks`, and returns the new packs by host index. It calls
    /// `on_task` with each task, and with whether its block could be read. If a host fails, the
    /// other hosts still get their blocks.
    pub(crate) fn copy_blocks(
        &self,
        tasks: &[CopyTask],
        mut on_task: impl FnMut(CopyTask, bool),
    ) -> Result<Vec<Vec<Object>>> {
        let index = self.index;
        let reader = BlockReader::new(self.store, index)?;
        let has_failed = Vec::from_iter(self.store.hosts.iter().map(|_| AtomicBool::new(false)));
        let get_number = |task: &CopyTask| task.get_replica(index).block_number;
        let get_len = |task: &CopyTask| index.blocks[get_number(task)].len.into();
        let batches = Vec::from_iter(split_into_batches(
            tasks,
            MAX_TASKS_PER_BATCH,
            MAX_BATCH_LEN,
            get_len,
        ));
        let read_batch = |batch_index: usize| {
            let mut tasks = batches[batch_index].to_vec();
            tasks.retain(|task| !has_failed[task.host_index()].load(Relaxed));
            let numbers = Vec::from_iter(tasks.iter().map(get_number));
            tasks
                .into_iter()
                .zip(reader.read_blocks(&numbers, ReadMode::ContentAndStoredForm))
        };
        let mut last_source_packs = vec![None; self.store.hosts.len()];
        let ((), written_packs) = write_packs(self.store, self.run_id, |writer| {
            map_ordered(
                batches.len(),
                reader.thread_count(),
                read_batch,
                |results| {
                    for (task, verified) in results.flatten() {
                        on_task(task, verified.is_some());
                        let Some(verified) = verified else { continue };
                        let host_index = task.host_index();
                        let source_pack = Some(task.get_replica(index).pack_index());
                        let mut result = Ok(());
                        if self.full_hosts.contains(&host_index)
                            && last_source_packs[host_index] != source_pack
                        {
                            last_source_packs[host_index] = source_pack;
                            result = writer.submit_pack(host_index);
                        }
                        let description = index.blocks.get_description(get_number(&task));
                        let role = self.placement.get_role(&description.block, host_index);
                        let result = result.and_then(|()| {
                            writer.add_block(host_index, &description, &verified.stored_form, role)
                        });
                        // `write_packs` returns the cause.
                        has_failed[host_index].fetch_or(result.is_err(), Relaxed);
                    }
                    Ok(())
                },
            )
        })?;
        Ok(written_packs)
    }
}
