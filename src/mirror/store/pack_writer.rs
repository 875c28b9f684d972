//! Collects blocks into packs, and uploads them to all hosts concurrently.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::ScopedJoinHandle;

use super::connection::HostConnection;
use super::handle::Store;
use crate::concurrency::{ObjectPool, spawn_thread};
use crate::mirror::backend::{Folder, Object};
use crate::mirror::error::{Error, Result};
use crate::mirror::format::block::{BlockDescription, StoredForm};
use crate::mirror::format::codec::Codec;
use crate::mirror::format::id::RunId;
use crate::mirror::format::pack::{PackBuilder, ReplicaRole};

/// The memory for the packs that are being built, on all hosts together. The packs in flight have
/// the same budget, but each host may have at least one.
const BUFFER_BUDGET: usize = 64 << 20;
const MIN_TARGET_PACK_LEN: usize = 2 << 20;
const MAX_TARGET_PACK_LEN: usize = 4 << 20;

pub(crate) struct PackWriter<'a> {
    /// By host index.
    queues: Vec<UploadQueue>,
    builder_pool: &'a ObjectPool<PackBuilder>,
    target_pack_len: usize,
}

struct UploadQueue {
    builder: PackBuilder,
    sender: SyncSender<PackBuilder>,
}

impl PackWriter<'_> {
    /// Adds a block, whose stored form is `stored`, to a pack for the host with `host_index`. Fails
    /// if an upload to that host has failed, and [`write_packs`] then returns the cause.
    pub(crate) fn add_block(
        &mut self,
        host_index: usize,
        description: &BlockDescription,
        stored: &StoredForm,
        role: ReplicaRole,
    ) -> Result<()> {
        if self.queues[host_index]
            .builder
            .is_too_full_for(stored.len(), self.target_pack_len)
        {
            self.submit_pack(host_index)?;
        }
        self.queues[host_index]
            .builder
            .push(description, stored, role);
        Ok(())
    }

    /// Ends the current pack of the host with `host_index`, if it has one.
    pub(crate) fn submit_pack(&mut self, host_index: usize) -> Result<()> {
        let queue = &mut self.queues[host_index];
        if queue.builder.is_empty() {
            return Ok(());
        }
        let empty_builder = self.builder_pool.take().unwrap_or_default();
        let full_builder = std::mem::replace(&mut queue.builder, empty_builder);
        queue
            .sender
            .send(full_builder)
            .map_err(|_| Error::other("a pack upload has failed"))
    }

    /// The failure of one host does not affect the others.
    fn submit_partial_packs(&mut self) -> Result<()> {
        let results = (0..self.queues.len()).map(|host_index| self.submit_pack(host_index));
        Vec::from_iter(results).into_iter().collect()
    }
}

/// Runs `add_blocks`, and waits until all blocks that it has added are durable. Returns its result,
/// and the new packs by host index.
pub(crate) fn write_packs<T>(
    store: &Store,
    run_id: RunId,
    add_blocks: impl FnOnce(&mut PackWriter) -> Result<T>,
) -> Result<(T, Vec<Vec<Object>>)> {
    let builder_pool = &ObjectPool::default();
    std::thread::scope(|scope| {
        let mut writer = PackWriter {
            queues: Vec::new(),
            builder_pool,
            target_pack_len: (BUFFER_BUDGET / store.hosts.len())
                .clamp(MIN_TARGET_PACK_LEN, MAX_TARGET_PACK_LEN),
        };
        let budgeted_pack_count = BUFFER_BUDGET / store.hosts.len() / writer.target_pack_len;
        let mut upload_threads = Vec::new();
        for host in &store.hosts {
            let (sender, receiver) = sync_channel(0);
            let max_upload_count = host.max_concurrent_uploads().min(budgeted_pack_count);
            let thread = spawn_thread(scope, move || {
                run_uploads(receiver, max_upload_count, |builder| {
                    upload_pack(host, store.codec(), run_id, builder, builder_pool)
                })
            });
            upload_threads.push(thread.map_err(Error::other)?);
            let builder = PackBuilder::default();
            writer.queues.push(UploadQueue { builder, sender });
        }
        let result =
            add_blocks(&mut writer).and_then(|value| writer.submit_partial_packs().map(|()| value));
        // Closing the channels ends the threads.
        drop(writer);
        let upload_results = Vec::from_iter(upload_threads.into_iter().map(join_upload));
        // An upload error takes precedence, because it may have caused an error in `result`.
        let packs_by_host = upload_results.into_iter().collect::<Result<_>>()?;
        Ok((result?, packs_by_host))
    })
}

fn join_upload<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().expect("an upload thread panicked")
}

/// Calls `upload` with each pack from `receiver`, up to `max_upload_count` at a time, until the
/// channel closes or an upload fails. Returns the objects in the order of the packs.
fn run_uploads<P: Send, T: Send>(
    receiver: Receiver<P>,
    max_upload_count: usize,
    upload: impl Fn(P) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if max_upload_count <= 1 {
        return receiver.into_iter().map(upload).collect();
    }
    let upload = &upload;
    std::thread::scope(|scope| {
        let mut objects = Vec::new();
        let mut threads = VecDeque::new();
        for pack in receiver {
            threads.push_back(spawn_thread(scope, move || upload(pack)).map_err(Error::other)?);
            if threads.len() == max_upload_count
                && let Some(oldest_thread) = threads.pop_front()
            {
                objects.push(join_upload(oldest_thread)?);
            }
        }
        for thread in threads {
            objects.push(join_upload(thread)?);
        }
        Ok(objects)
    })
}

/// Writes the pack of `builder` to `host`, and returns `builder` to `builder_pool`.
fn upload_pack(
    host: &HostConnection,
    codec: &Codec,
    run_id: RunId,
    mut builder: PackBuilder,
    builder_pool: &ObjectPool<PackBuilder>,
) -> Result<Object> {
    let pack = builder.encode(codec, run_id)?;
    host.write(Folder::Packs, &pack.name, &pack.parts())?;
    log::trace!("wrote pack {} to host {}", pack.name, host.name());
    let object = Object {
        len: pack.len(),
        name: pack.name,
    };
    builder.clear();
    builder_pool.put(builder);
    Ok(object)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    const PACK_COUNT: usize = 24;

    fn queue_packs() -> Receiver<usize> {
        let (sender, receiver) = sync_channel(PACK_COUNT);
        for pack in 0..PACK_COUNT {
            sender.send(pack).unwrap();
        }
        receiver
    }

    #[test]
    fn uploads_overlap_up_to_the_limit_and_keep_their_order() {
        for max_upload_count in [1, 2, 8] {
            let barrier = Barrier::new(max_upload_count);
            let active_count = AtomicUsize::new(0);
            let objects = run_uploads(queue_packs(), max_upload_count, |pack| {
                let is_within_limit = active_count.fetch_add(1, SeqCst) < max_upload_count;
                barrier.wait();
                active_count.fetch_sub(1, SeqCst);
                Ok((pack, is_within_limit))
            });
            let expected = Vec::from_iter((0..PACK_COUNT).map(|pack| (pack, true)));
            assert_eq!(objects.unwrap(), expected);
        }
    }

    #[test]
    fn a_failed_upload_is_reported_and_stops_the_later_ones() {
        for max_upload_count in [1, 8] {
            for failing_pack in [0, 5, PACK_COUNT - 1] {
                let call_count = AtomicUsize::new(0);
                let result = run_uploads(queue_packs(), max_upload_count, |pack| {
                    call_count.fetch_add(1, SeqCst);
                    if pack == failing_pack {
                        return Err(Error::other("injected failure"));
                    }
                    Ok(())
                });
                assert_eq!(result.unwrap_err().message(), "injected failure");
                let expected_count = PACK_COUNT.min(failing_pack + max_upload_count);
                assert_eq!(call_count.into_inner(), expected_count);
            }
        }
    }
}
