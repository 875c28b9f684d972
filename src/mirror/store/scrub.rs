//! Verifies packs: by their checksums on the hosts, or by reading each of their blocks.

use std::io;

use super::connection::{HostConnection, to_whole_span};
use super::handle::Store;
use super::index::BlockIndex;
use crate::concurrency::{get_thread_count, map_ordered, split_into_batches};
use crate::mirror::backend::{Folder, Host, Object, Span};
use crate::mirror::error::Result;
use crate::mirror::format::block::{BlockDecoder, MAX_BLOCK_LEN};
use crate::mirror::format::pack::{MAX_PACK_LEN, PackInfo};

const MAX_THREAD_COUNT: usize = 16;
const BATCH_LEN: u64 = 3 << 20;

/// The damage in one pack.
struct PackDamage {
    pack_index: usize,
    /// Indices into [`BlockIndex::replicas`].
    corrupt_replicas: Vec<u32>,
}

/// The names of those `packs` whose CRC-32 on `backend` differs from the one in their name.
pub(crate) fn find_damaged_packs(backend: &dyn Host, packs: &[Object]) -> io::Result<Vec<String>> {
    let mut checksums = backend.checksums(Folder::Packs, packs)?.into_iter();
    let mut damaged_names = Vec::new();
    for pack in packs {
        let expected = PackInfo::from_name(&pack.name).map(|info| info.checksum);
        if checksums.next().flatten() != expected {
            damaged_names.push(pack.name.clone());
        }
    }
    Ok(damaged_names)
}

/// Like [`find_damaged_packs`], for packs that a push reuses. A self-checking host is trusted.
pub(crate) fn find_damaged_reused_packs(
    host: &HostConnection,
    packs: &[Object],
) -> Result<Vec<String>> {
    host.call(|backend| {
        if backend.is_self_checking() {
            Ok(Vec::new())
        } else {
            find_damaged_packs(backend, packs)
        }
    })
}

/// Reads each pack whose index `is_selected`, and marks the damaged packs and corrupt replicas in
/// `index`. Calls `on_progress` with the bytes read and the total.
pub(crate) fn verify_packs(
    store: &Store,
    index: &mut BlockIndex,
    is_selected: impl Fn(usize) -> bool,
    on_progress: &mut dyn FnMut(u64, u64),
) {
    let mut read_order =
        Vec::from_iter((0..index.packs.len()).filter(|&pack_index| is_selected(pack_index)));
    read_order.sort_by_key(|&pack_index| index.packs[pack_index].host_index);
    if read_order.is_empty() {
        return;
    }
    let get_pack_index = |replica_index: &u32| index.replicas[*replica_index as usize].pack_index();
    let mut replicas_by_pack: Vec<u32> = (0..index.replicas.len() as u32).collect();
    replicas_by_pack.sort_unstable_by_key(get_pack_index);
    // A remote host gets one request for several small packs.
    let get_pack = |pack_index: &usize| &index.packs[*pack_index];
    let mut batches = Vec::new();
    for host_packs in read_order.chunk_by(|a, b| get_pack(a).host_index == get_pack(b).host_index) {
        let get_len = |pack_index: &usize| get_pack(pack_index).object.len.min(MAX_PACK_LEN);
        batches.extend(split_into_batches(host_packs, usize::MAX, BATCH_LEN, get_len).enumerate());
    }
    // The hosts alternate, so all of them are read concurrently.
    batches.sort_by_key(|&(round, _)| round);
    let verify_batch = |batch_index: usize| {
        let (_, pack_indices) = batches[batch_index];
        let get_replicas = |pack_index: usize| {
            let start =
                replicas_by_pack.partition_point(|replica| get_pack_index(replica) < pack_index);
            let end =
                replicas_by_pack.partition_point(|replica| get_pack_index(replica) <= pack_index);
            &replicas_by_pack[start..end]
        };
        verify_packs_of_host(store, index, pack_indices, get_replicas)
    };

    let sum_lens = |pack_indices: &[usize]| {
        let lens = pack_indices
            .iter()
            .map(|pack_index| get_pack(pack_index).object.len);
        lens.fold(0, u64::saturating_add)
    };
    let total_bytes = sum_lens(&read_order);
    let thread_count = get_thread_count()
        .max(store.hosts.len())
        .min(MAX_THREAD_COUNT);
    let mut damaged_packs = Vec::new();
    map_ordered(batches.len(), thread_count, verify_batch, |results| {
        let mut read_bytes = 0_u64;
        for (damage, (_, pack_indices)) in results.zip(&batches) {
            read_bytes = read_bytes.saturating_add(sum_lens(pack_indices));
            on_progress(read_bytes, total_bytes);
            damaged_packs.extend(damage);
        }
    });

    for damage in damaged_packs {
        index.packs[damage.pack_index].is_damaged = true;
        for replica_index in damage.corrupt_replicas {
            index.replicas[replica_index as usize].mark_as_corrupt();
        }
    }
}

/// The damage in the packs with `pack_indices`, which are on one host. It is empty if that host
/// fails, which the connection records.
fn verify_packs_of_host<'a>(
    store: &Store,
    index: &BlockIndex,
    pack_indices: &[usize],
    get_replicas: impl Fn(usize) -> &'a [u32],
) -> Vec<PackDamage> {
    let host = &store.hosts[index.packs[pack_indices[0]].host_index];
    let spans = pack_indices
        .iter()
        .map(|&pack_index| to_whole_span(&index.packs[pack_index].object, MAX_PACK_LEN));
    let spans = Vec::from_iter(spans);
    let Ok(results) = host.read(
        Folder::Packs,
        &Vec::from_iter(spans.iter().flatten().cloned()),
    ) else {
        return Vec::new();
    };
    let mut results = results.into_iter();
    let mut output = vec![0; MAX_BLOCK_LEN];
    let mut decoder = BlockDecoder::default();
    let verify_pack = |(&pack_index, span): (&usize, Option<Span>)| {
        let bytes = span.and_then(|_| results.next()?).unwrap_or_default();
        let mut corrupt_replicas = get_replicas(pack_index).to_vec();
        corrupt_replicas.retain(|&replica_index| {
            let replica = index.replicas[replica_index as usize];
            let description = index.blocks.get_description(replica.block_number);
            let output = &mut output[..description.block.len as usize];
            let stored = replica.slice_from(&bytes, 0);
            !stored
                .is_some_and(|stored| decoder.decode(store.codec(), &description, stored, output))
        });
        let has_valid_checksum = crc32fast::hash(&bytes) == index.packs[pack_index].info.checksum;
        (!corrupt_replicas.is_empty() || !has_valid_checksum).then_some(PackDamage {
            pack_index,
            corrupt_replicas,
        })
    };
    pack_indices
        .iter()
        .zip(spans)
        .filter_map(verify_pack)
        .collect()
}
