//! Reads and verifies blocks, and falls back to other replicas on failure.

use std::cmp::Reverse;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::cache::ObjectCache;
use super::handle::Store;
use super::index::{BlockIndex, Replica};
use super::placement::BlockPlacement;
use crate::concurrency::{
    Buffer, BufferPool, ObjectPool, get_thread_count, lock_mutex, map_ordered,
};
use crate::mirror::backend::{Folder, Span};
use crate::mirror::error::Result;
use crate::mirror::format::block::{BlockDecoder, MAX_BLOCK_LEN, StoredForm};
use crate::mirror::format::block_delta::apply_block_delta;
use crate::mirror::format::codec::{Codec, ContentKind};
use crate::mirror::format::piece::Piece;

/// On a remote host, two replicas with a gap of up to this length are read as one span, as long as
/// all gaps add no more than a quarter to the bytes that are read.
const MAX_REMOTE_GAP_LEN: u64 = 128 << 10;
/// Remote reads wait on the network, so they use at least this many threads.
const MIN_REMOTE_THREAD_COUNT: usize = 8;
const BUFFER_CLASS_COUNT: usize = MAX_BLOCK_LEN.ilog2() as usize + 1;

pub(crate) struct BlockReader<'a> {
    store: &'a Store,
    pub(crate) index: &'a BlockIndex,
    placement: BlockPlacement,
    /// One for each power of two. In a single pool, short blocks would occupy long buffers.
    buffer_pools: [BufferPool; BUFFER_CLASS_COUNT],
    decoders: ObjectPool<BlockDecoder>,
    are_all_hosts_local: bool,
    /// The indices of the packs in which a replica was unreadable or corrupt.
    failed_packs: Mutex<Vec<usize>>,
    fetched_bytes: AtomicU64,
}

/// What the caller of [`BlockReader::read_blocks`] needs of each block.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadMode {
    Content,
    /// The stored form too, so that the block can be copied without compressing it again.
    ContentAndStoredForm,
    /// The content, checked only by its authentication tag. The caller must check the ID of what it
    /// builds from it.
    UnhashedBase,
}

pub(crate) struct VerifiedBlock {
    /// The content, or the operations of a delta.
    pub(crate) bytes: Buffer,
    /// Empty without [`ReadMode::ContentAndStoredForm`].
    pub(crate) stored_form: StoredForm,
}

/// An attempt to read one replica.
struct ReplicaRequest {
    /// The position of the block in the result of [`BlockReader::read_blocks`].
    position: usize,
    replica: Replica,
    mode: ReadMode,
}

impl<'a> BlockReader<'a> {
    pub(crate) fn new(store: &'a Store, index: &'a BlockIndex) -> Result<Self> {
        Ok(Self {
            store,
            index,
            placement: BlockPlacement::for_active_hosts(store)?,
            buffer_pools: Default::default(),
            decoders: ObjectPool::default(),
            are_all_hosts_local: store.are_all_hosts_local(),
            failed_packs: Mutex::default(),
            fetched_bytes: AtomicU64::new(0),
        })
    }

    pub(crate) fn codec(&self) -> &'a Codec {
        self.store.codec()
    }

    /// A buffer of `len` bytes, which must not exceed [`MAX_BLOCK_LEN`].
    pub(crate) fn take_buffer(&self, len: usize) -> Buffer {
        self.buffer_pools[len.next_power_of_two().ilog2() as usize].take(len)
    }

    /// The number of concurrent [`read_blocks`](Self::read_blocks) calls that saturates the hosts.
    pub(crate) fn thread_count(&self) -> usize {
        if self.are_all_hosts_local {
            get_thread_count()
        } else {
            get_thread_count().max(MIN_REMOTE_THREAD_COUNT)
        }
    }

    /// The number of bytes read from hosts so far.
    pub(crate) fn fetched_bytes(&self) -> u64 {
        self.fetched_bytes.load(Relaxed)
    }

    /// The indices of the packs in which a replica was unreadable or corrupt.
    pub(crate) fn take_failed_packs(&self) -> Vec<usize> {
        std::mem::take(&mut lock_mutex(&self.failed_packs))
    }

    /// Returns the content of each of `pieces`, or `None` if it cannot be read or is a run of zeros.
    pub(crate) fn read_pieces(&self, pieces: &[Piece]) -> Vec<Option<Buffer>> {
        if !self.codec().is_encrypted() {
            return self.assemble_pieces(pieces, ReadMode::Content);
        }
        let mut contents = self.assemble_pieces(pieces, ReadMode::UnhashedBase);
        // A client with faulty memory can write an authentic replica with the wrong content.
        for (piece, content) in pieces.iter().zip(&mut contents) {
            if content.is_none() && piece.required_ids().count() > 1 {
                *content = self
                    .assemble_pieces(slice::from_ref(piece), ReadMode::Content)
                    .remove(0);
            }
        }
        contents
    }

    /// `base_mode` applies to the blocks that `pieces` use only as the bases of deltas.
    fn assemble_pieces(&self, pieces: &[Piece], base_mode: ReadMode) -> Vec<Option<Buffer>> {
        let blocks = &self.index.blocks;
        let required_ids = pieces.iter().flat_map(Piece::required_ids);
        let mut uses = Vec::from_iter(required_ids.filter_map(|id| blocks.find_number(id)));
        uses.sort_unstable();
        let (numbers, mut use_counts): (Vec<u32>, Vec<usize>) = uses
            .chunk_by(|a, b| a == b)
            .map(|group| (group[0], group.len()))
            .unzip();
        let mut modes = vec![base_mode; numbers.len()];
        let first_ids = pieces
            .iter()
            .filter_map(|piece| piece.required_ids().next());
        for number in first_ids.filter_map(|id| blocks.find_number(id)) {
            modes[numbers.partition_point(|&other| other < number)] = ReadMode::Content;
        }
        let mut results = self.read_blocks_with_modes(&numbers, &modes);
        // The last use of a block takes its buffer, and the earlier ones get copies.
        let mut take_block = |id| {
            let number = blocks.find_number(id)?;
            let position = numbers.binary_search(&number).ok()?;
            use_counts[position] -= 1;
            if use_counts[position] == 0 {
                return Some((number, results[position].take()?.bytes));
            }
            let bytes = &results[position].as_ref()?.bytes;
            let mut copy = self.take_buffer(bytes.len());
            copy.copy_from_slice(bytes);
            Some((number, copy))
        };
        let mut contents = Vec::with_capacity(pieces.len());
        for piece in pieces {
            let mut required = piece.required_ids().map(&mut take_block);
            contents.push(match (required.next().flatten(), required.next()) {
                (Some((number, bytes)), None) => {
                    let is_content = blocks.get_delta(number).is_none();
                    (is_content && bytes.len() as u64 == piece.len()).then_some(bytes)
                }
                (Some((number, operations)), Some(Some((_, base)))) => {
                    self.apply_delta(piece, blocks[number].kind, &base, &operations)
                }
                _ => None,
            });
        }
        contents
    }

    /// The content of `piece`, if `operations` produce it from `base`.
    fn apply_delta(
        &self,
        piece: &Piece,
        kind: ContentKind,
        base: &[u8],
        operations: &[u8],
    ) -> Option<Buffer> {
        let mut content = self.take_buffer(piece.len() as usize);
        apply_block_delta(base, operations, &mut content)?;
        (Some(&self.codec().compute_id(kind, &content)) == piece.content_id()).then_some(content)
    }

    /// Returns each of `block_numbers`, or `None` for a block without an intact, reachable replica.
    pub(crate) fn read_blocks(
        &self,
        block_numbers: &[u32],
        mode: ReadMode,
    ) -> Vec<Option<VerifiedBlock>> {
        self.read_blocks_with_modes(block_numbers, &vec![mode; block_numbers.len()])
    }

    fn read_blocks_with_modes(
        &self,
        block_numbers: &[u32],
        modes: &[ReadMode],
    ) -> Vec<Option<VerifiedBlock>> {
        let mut blocks: Vec<Option<VerifiedBlock>> = block_numbers.iter().map(|_| None).collect();
        let mut untried_replicas: Vec<Vec<Replica>> = block_numbers
            .iter()
            .map(|&number| self.rank_replicas(number))
            .collect();
        let get_host_index = |request: &ReplicaRequest| self.index.get_host_index(&request.replica);
        loop {
            let mut requests = Vec::new();
            for (position, replicas) in untried_replicas.iter_mut().enumerate() {
                if blocks[position].is_none()
                    && let Some(replica) = replicas.pop()
                {
                    let mode = modes[position];
                    requests.push(ReplicaRequest {
                        position,
                        replica,
                        mode,
                    });
                }
            }
            if requests.is_empty() {
                return blocks;
            }
            requests.sort_unstable_by_key(|request| {
                let replica = request.replica;
                (
                    get_host_index(request),
                    replica.pack_index(),
                    replica.offset(),
                )
            });
            let batches: Vec<_> = requests
                .chunk_by(|a, b| get_host_index(a) == get_host_index(b))
                .collect();
            let thread_count = if self.are_all_hosts_local {
                1
            } else {
                batches.len()
            };
            let read_batch = |batch_index: usize| self.read_from_host(batches[batch_index]);
            map_ordered(batches.len(), thread_count, read_batch, |results| {
                for (position, block) in results.flatten() {
                    blocks[position] = Some(block);
                }
            });
        }
    }

    /// The replicas of `block_number` that are not known to be corrupt, the preferred one last.
    fn rank_replicas(&self, block_number: u32) -> Vec<Replica> {
        let block = &self.index.blocks[block_number];
        let mut ranked_hosts: Vec<usize> = self.placement.rank_hosts(block).collect();
        if block.kind == ContentKind::Manifest {
            ranked_hosts.sort_by_key(|&host_index| !self.store.hosts[host_index].is_local());
        }
        let mut replicas = self.index.get_replicas(block_number).to_vec();
        replicas.retain(|replica| !replica.is_corrupt());
        replicas.sort_by_key(|replica| {
            let pack = self.index.get_pack(replica);
            let rank = ranked_hosts
                .iter()
                .position(|&host_index| host_index == pack.host_index);
            Reverse((!pack.is_reliable(), rank.unwrap_or(ranked_hosts.len())))
        });
        replicas
    }

    /// Returns the position and block of each successful request. `requests` are all for one host,
    /// sorted by pack and offset.
    fn read_from_host(&self, requests: &[ReplicaRequest]) -> Vec<(usize, VerifiedBlock)> {
        let host_index = self.index.get_host_index(&requests[0].replica);
        let host = &self.store.hosts[host_index];
        let is_manifest = |request: &ReplicaRequest| {
            self.index.blocks[request.replica.block_number].kind == ContentKind::Manifest
        };
        let stored_lens = requests.iter().map(|request| request.replica.stored_len());
        let mut gap_budget = if host.is_local() {
            0
        } else {
            stored_lens.sum::<u64>() / 4
        };
        let runs = Vec::from_iter(requests.chunk_by(|a, b| {
            let gap_len = u64::from(b.replica.offset()).saturating_sub(a.replica.end_offset());
            let is_joined = a.replica.pack_index() == b.replica.pack_index()
                && gap_len <= gap_budget.min(MAX_REMOTE_GAP_LEN);
            gap_budget -= if is_joined { gap_len } else { 0 };
            is_joined
        }));
        let spans = Vec::from_iter(runs.iter().map(|run| Span {
            name: self.index.get_pack(&run[0].replica).name().into(),
            range: run[0].replica.offset().into()..run[run.len() - 1].replica.end_offset(),
        }));

        let mut blocks = Vec::new();
        let mut is_run_intact = vec![false; runs.len()];
        let mut decoder = self.decoders.take().unwrap_or_default();
        let decode_run = |run_index: usize, bytes: &[u8]| {
            let run = runs[run_index];
            self.fetched_bytes.fetch_add(bytes.len() as u64, Relaxed);
            let previous_count = blocks.len();
            blocks.extend(run.iter().filter_map(
                |&ReplicaRequest {
                     position,
                     replica,
                     mode,
                 }| {
                    let stored = replica.slice_from(bytes, run[0].replica.offset())?;
                    Some((
                        position,
                        self.decode_block(&mut decoder, replica, stored, mode)?,
                    ))
                },
            ));
            is_run_intact[run_index] = blocks.len() - previous_count == run.len();
            is_run_intact[run_index]
        };
        // Index objects hold no blocks of files.
        let bypassed_cache = ObjectCache::bypassed();
        let cache = if requests.iter().any(is_manifest) {
            &*self.index.cache
        } else {
            &bypassed_cache
        };
        // The connection records its own failure.
        if cache
            .read_spans(self.store, host_index, Folder::Packs, &spans, decode_run)
            .is_ok()
        {
            for (run, _) in runs
                .iter()
                .zip(is_run_intact)
                .filter(|&(_, is_intact)| !is_intact)
            {
                self.record_failed_pack(run[0].replica.pack_index());
            }
        }
        self.decoders.put(decoder);
        blocks
    }

    fn decode_block(
        &self,
        decoder: &mut BlockDecoder,
        replica: Replica,
        stored: &[u8],
        mode: ReadMode,
    ) -> Option<VerifiedBlock> {
        let description = self.index.blocks.get_description(replica.block_number);
        let mut bytes = self.take_buffer(description.block.len as usize);
        let is_intact = if mode == ReadMode::UnhashedBase {
            let id = &description.block.id;
            decoder
                .expand_block(self.codec(), id, stored, &mut bytes)
                .is_some()
        } else {
            decoder.decode(self.codec(), &description, stored, &mut bytes)
        };
        is_intact.then(|| VerifiedBlock {
            bytes,
            stored_form: StoredForm::Owned(match mode {
                ReadMode::Content | ReadMode::UnhashedBase => Vec::new(),
                ReadMode::ContentAndStoredForm => stored.into(),
            }),
        })
    }

    fn record_failed_pack(&self, pack_index: usize) {
        let mut failed_packs = lock_mutex(&self.failed_packs);
        if !failed_packs.contains(&pack_index) {
            let name = self.index.packs[pack_index].name();
            log::debug!("cannot read a block from pack {name}; trying other replicas");
            failed_packs.push(pack_index);
        }
    }
}
