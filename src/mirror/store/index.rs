//! The block index: the pack and offset of every replica, built from the headers of all packs.

use std::sync::{Arc, Mutex, PoisonError};

use super::block_set::BlockSet;
use super::cache::ObjectCache;
use super::handle::Store;
use super::pack_listing::{ListedPack, list_all_packs};
use crate::concurrency::{lock_mutex, map_concurrently};
use crate::mirror::backend::{Folder, Object, Span};
use crate::mirror::error::Result;
use crate::mirror::format::id::RunId;
use crate::mirror::format::pack::{HeaderEntry, MAX_PACK_LEN, PackInfo, decode_header};

const MAX_PACK_COUNT: usize = 1 << 23;
const MAX_PREALLOCATED_REPLICAS: usize = 1 << 27;

#[derive(Default)]
pub(crate) struct BlockIndex {
    pub(crate) packs: Vec<Pack>,
    pub(crate) blocks: BlockSet,
    /// Sorted by block number, pack index and offset.
    pub(crate) replicas: Vec<Replica>,
    /// By host index: whether all of the host's packs were listed, and their headers requested.
    is_host_indexed: Vec<bool>,
    /// Whether the packs of some runs were skipped.
    pub(crate) is_partial: bool,
    /// The cache through which the headers were read.
    pub(crate) cache: Arc<ObjectCache>,
}

pub(crate) struct Pack {
    pub(crate) host_index: usize,
    pub(crate) object: Object,
    pub(crate) info: PackInfo,
    /// A marked pack may be deleted at any moment.
    pub(crate) is_marked_for_deletion: bool,
    pub(crate) is_damaged: bool,
}

impl Pack {
    pub(crate) fn name(&self) -> &str {
        &self.object.name
    }

    /// Returns true if a new version may reference the pack's blocks.
    pub(crate) fn is_reliable(&self) -> bool {
        !self.is_marked_for_deletion && !self.is_damaged
    }
}

/// One copy of a block in a pack. It takes 16 bytes, because the index has one for every block on
/// every host.
#[derive(Clone, Copy)]
pub(crate) struct Replica {
    pub(crate) block_number: u32,
    /// With [`CORRUPT_FLAG`](Self::CORRUPT_FLAG).
    pack_index: u32,
    offset: u32,
    stored_len: u32,
}

impl Replica {
    const CORRUPT_FLAG: u32 = 1 << 31;

    pub(crate) fn pack_index(self) -> usize {
        (self.pack_index & !Self::CORRUPT_FLAG) as usize
    }

    pub(crate) fn offset(self) -> u32 {
        self.offset
    }

    pub(crate) fn stored_len(self) -> u64 {
        self.stored_len.into()
    }

    pub(super) fn end_offset(self) -> u64 {
        u64::from(self.offset) + self.stored_len()
    }

    /// The replica's stored form within `bytes`, which start at `start_offset` of its pack.
    pub(super) fn slice_from(self, bytes: &[u8], start_offset: u32) -> Option<&[u8]> {
        let remainder = bytes.get((self.offset - start_offset) as usize..)?;
        remainder.get(..self.stored_len as usize)
    }

    /// Returns true if the replica was read, and did not match its block ID.
    pub(crate) fn is_corrupt(self) -> bool {
        self.pack_index & Self::CORRUPT_FLAG != 0
    }

    pub(crate) fn mark_as_corrupt(&mut self) {
        self.pack_index |= Self::CORRUPT_FLAG;
    }
}

impl BlockIndex {
    /// Reads the pack headers of all reachable hosts.
    pub(crate) fn read(store: &Store) -> Self {
        let cache = ObjectCache::new(store);
        let (listings, ()) =
            store.join_requests(|| list_all_packs(store), || cache.load_remote_tables(store));
        Self::from_listings(store, cache.into(), &listings)
    }

    /// Like [`from_listings`](Self::from_listings), for only the packs that the runs `run_ids` have
    /// written, which must be sorted, or for all packs if there are none.
    pub(super) fn from_runs(
        store: &Store,
        cache: Arc<ObjectCache>,
        mut listings: Vec<Result<Vec<ListedPack>>>,
        run_ids: &[RunId],
    ) -> Self {
        let is_skipped = |pack: &mut ListedPack| run_ids.binary_search(&pack.info.run_id).is_err();
        let mut is_partial = false;
        for packs in listings
            .iter_mut()
            .flatten()
            .filter(|_| !run_ids.is_empty())
        {
            is_partial |= packs.extract_if(.., is_skipped).count() > 0;
        }
        Self {
            is_partial,
            ..Self::from_listings(store, cache, &listings)
        }
    }

    /// Reads the headers of the packs in `listings`, which has one element for each host.
    pub(crate) fn from_listings(
        store: &Store,
        cache: Arc<ObjectCache>,
        listings: &[Result<Vec<ListedPack>>],
    ) -> Self {
        let listed_packs = listings.iter().flatten().flatten();
        let index = Mutex::new(Self::preallocate(listed_packs, store.config.replicas));
        let is_host_indexed = map_concurrently(&Vec::from_iter(0..listings.len()), |&host_index| {
            listings[host_index]
                .as_ref()
                .is_ok_and(|packs| read_headers(store, &cache, host_index, packs, &index).is_ok())
        });
        let mut index = index.into_inner().unwrap_or_else(PoisonError::into_inner);
        index.is_host_indexed = is_host_indexed;
        index.cache = cache;
        index.sort_replicas();
        let (block_count, pack_count) = (index.blocks.len(), index.packs.len());
        log::debug!("indexed {block_count} blocks in {pack_count} packs");
        index
    }

    /// Reserves memory for `packs`. Incremental growth would leave as much again in freed
    /// allocations.
    fn preallocate<'a>(packs: impl Iterator<Item = &'a ListedPack>, replica_count: usize) -> Self {
        let entry_count = packs
            .filter(|pack| pack.info.header_len() < pack.object.len)
            .map(|pack| pack.info.max_block_count())
            .sum::<usize>()
            .min(MAX_PREALLOCATED_REPLICAS);
        // Pack names may overstate the count, so a failed reservation is not an error.
        let mut replicas = Vec::new();
        let _ = replicas.try_reserve(entry_count);
        Self {
            replicas,
            blocks: BlockSet::with_capacity(entry_count, entry_count / replica_count),
            ..Self::default()
        }
    }

    /// Adds `pack` with those of its header's `entries` that fit its length. Without entries, it is
    /// damaged. [`sort_replicas`](Self::sort_replicas) must follow.
    pub(crate) fn add_pack(
        &mut self,
        host_index: usize,
        pack: ListedPack,
        entries: impl IntoIterator<Item = HeaderEntry>,
    ) {
        let pack_len = pack.object.len;
        let header_len = pack.info.header_len();
        let mut end = header_len;
        for entry in entries.into_iter().filter(|_| pack_len <= MAX_PACK_LEN) {
            let offset = end as u32;
            end += u64::from(entry.stored_len);
            if end <= pack_len {
                self.replicas.push(Replica {
                    block_number: self.blocks.find_or_insert(entry.description),
                    pack_index: self.packs.len() as u32,
                    offset,
                    stored_len: entry.stored_len,
                });
            }
        }
        self.packs.push(Pack {
            host_index,
            object: pack.object,
            info: pack.info,
            is_marked_for_deletion: pack.is_marked_for_deletion,
            is_damaged: end != pack_len || end == header_len,
        });
    }

    pub(crate) fn sort_replicas(&mut self) {
        self.replicas.sort_unstable_by_key(|replica| {
            (replica.block_number, replica.pack_index(), replica.offset())
        });
    }

    pub(crate) fn is_host_indexed(&self, host_index: usize) -> bool {
        self.is_host_indexed[host_index]
    }

    pub(crate) fn get_replicas(&self, block_number: u32) -> &[Replica] {
        let start = self
            .replicas
            .partition_point(|replica| replica.block_number < block_number);
        let remainder = &self.replicas[start..];
        let count = remainder
            .iter()
            .take_while(|replica| replica.block_number == block_number)
            .count();
        &remainder[..count]
    }

    /// The replicas of each block, in order. No slice is empty.
    pub(crate) fn replicas_by_block(&self) -> impl Iterator<Item = &[Replica]> {
        self.replicas
            .chunk_by(|a, b| a.block_number == b.block_number)
    }

    pub(crate) fn get_pack(&self, replica: &Replica) -> &Pack {
        &self.packs[replica.pack_index()]
    }

    pub(crate) fn get_host_index(&self, replica: &Replica) -> usize {
        self.get_pack(replica).host_index
    }

    /// Returns true if the block `number` has a replica that is not known to be corrupt.
    pub(super) fn is_intact(&self, number: u32) -> bool {
        self.get_replicas(number)
            .iter()
            .any(|replica| !replica.is_corrupt())
    }

    /// Returns true if one of `replicas` is on the host with `host_index`, and is not known to be
    /// corrupt.
    pub(crate) fn has_intact_replica(&self, replicas: &[Replica], host_index: usize) -> bool {
        replicas
            .iter()
            .any(|replica| !replica.is_corrupt() && self.get_host_index(replica) == host_index)
    }

    /// The replicas of `block_number` on the host with `host_index`, in packs that are neither
    /// damaged nor marked for deletion.
    pub(crate) fn find_reliable_replicas(
        &self,
        block_number: u32,
        host_index: usize,
    ) -> impl Iterator<Item = &Replica> {
        self.get_replicas(block_number)
            .iter()
            .filter(move |replica| {
                let pack = self.get_pack(replica);
                pack.host_index == host_index && pack.is_reliable()
            })
    }
}

/// Reads the headers of `packs` from the host with `host_index` into `index`.
fn read_headers(
    store: &Store,
    cache: &ObjectCache,
    host_index: usize,
    packs: &[ListedPack],
    index: &Mutex<BlockIndex>,
) -> Result<()> {
    if packs.len() > MAX_PACK_COUNT {
        return store.hosts[host_index].fail_with("the host has more than 2^23 packs");
    }
    // A pack is deleted only on the evidence of its own header, so marked packs bypass the cache.
    let (marked_packs, other_packs) = packs.iter().partition(|pack| pack.is_marked_for_deletion);
    for (packs, cache) in [
        (other_packs, cache),
        (marked_packs, &ObjectCache::bypassed()),
    ] {
        let packs: Vec<&ListedPack> = packs;
        let spans = Vec::from_iter(packs.iter().map(|pack| Span {
            name: pack.object.name.clone(),
            range: 0..pack.info.header_len(),
        }));
        let mut is_added = vec![false; packs.len()];
        cache.read_spans(
            store,
            host_index,
            Folder::Packs,
            &spans,
            |position, header| {
                let pack = packs[position];
                if let Some(entries) = decode_header(store.codec(), &pack.object.name, header) {
                    lock_mutex(index).add_pack(host_index, pack.clone(), entries);
                    is_added[position] = true;
                }
                is_added[position]
            },
        )?;
        for (pack, _) in packs
            .into_iter()
            .zip(is_added)
            .filter(|&(_, is_added)| !is_added)
        {
            lock_mutex(index).add_pack(host_index, pack.clone(), []);
        }
    }
    Ok(())
}
