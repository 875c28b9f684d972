//! A snapshot of the whole store: which replicas exist, and which blocks the versions reference.

use serde::Serialize;

use super::block_copier::CopyTask;
use super::cache::ObjectCache;
use super::finding::Finding;
use super::handle::Store;
use super::history::History;
use super::index::BlockIndex;
use super::leases::Leases;
use super::manifests::{MAX_READ_ATTEMPTS, ManifestFault, StoredManifest, read_manifests};
use super::pack_listing::DeletionMarks;
use super::placement::BlockPlacement;
use crate::mirror::error::Result;
use crate::mirror::format::codec::ContentKind;
use crate::mirror::format::piece::Piece;
use crate::mirror::format::version::VersionKey;
use crate::sync::Kind;
use crate::sync::archive::FileListWalker;

/// The data that a repair has to copy.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Movement {
    /// The number of replicas that are missing from their assigned host.
    pub replicas: u64,
    /// The stored length of those replicas.
    pub bytes: u64,
    /// The number of replicas of file blocks in the fully repaired store.
    pub total_replicas: u64,
}

pub(crate) struct StoreState {
    pub(crate) index: BlockIndex,
    pub(crate) history: History,
    pub(crate) marks: DeletionMarks,
    pub(crate) leases: Leases,
    pub(crate) placement: BlockPlacement,
    /// By block number: whether a retained manifest references the block.
    pub(crate) is_live: Vec<bool>,
    /// A [`Finding::Lost`] for each file or manifest that cannot be restored.
    pub(crate) lost_files: Vec<Finding>,
    /// The versions with unreadable manifests. They may reference any block.
    pub(crate) unreadable_versions: Vec<VersionKey>,
}

/// The live blocks that have no intact replica on a host that they are assigned to.
pub(crate) struct MissingReplicas {
    pub(crate) count_by_host: Vec<u64>,
    pub(crate) total: Movement,
}

impl StoreState {
    /// Lists the store, lets `check_packs` mark damage in the index, and reads the manifests.
    ///
    /// The order of the listings matters. A concurrent push either sees the marks, or has a lease
    /// or a manifest in the later listings. The packs of each listed manifest already exist.
    pub(crate) fn read(store: &Store, check_packs: impl FnOnce(&mut BlockIndex)) -> Result<Self> {
        let hosts = Vec::from_iter(&store.hosts);
        let marks = DeletionMarks::list(&hosts);
        let leases = Leases::list(store);
        let history = History::read(store)?;
        let listings = marks.list_packs(&hosts);
        let mut index = BlockIndex::from_listings(store, ObjectCache::new(store).into(), &listings);
        check_packs(&mut index);

        let mut liveness = Liveness {
            index: &index,
            history: &history,
            is_live: vec![false; index.blocks.len()],
            lost_files: Vec::new(),
            intact_pieces: Vec::new(),
        };
        let unreadable_versions = liveness.mark_all_versions(store)?;
        let Liveness {
            is_live,
            lost_files,
            ..
        } = liveness;
        Ok(Self {
            placement: BlockPlacement::for_active_hosts(store)?,
            index,
            history,
            marks,
            leases,
            is_live,
            lost_files,
            unreadable_versions,
        })
    }

    /// The numbers of the live blocks.
    pub(crate) fn live_blocks(&self) -> impl Iterator<Item = u32> {
        (0..self.is_live.len() as u32).filter(|&number| self.is_live[number as usize])
    }

    pub(crate) fn is_file_block(&self, number: u32) -> bool {
        self.index.blocks[number].kind == ContentKind::File
    }

    /// A task for each assigned host that has no intact replica of the block `number`.
    pub(crate) fn find_missing_replicas(&self, number: u32) -> impl Iterator<Item = CopyTask> {
        let replicas = self.index.get_replicas(number);
        self.placement
            .rank_hosts(&self.index.blocks[number])
            .filter(move |&host_index| !self.index.has_intact_replica(replicas, host_index))
            .map(move |host_index| CopyTask::from_block(&self.index, number, host_index))
    }

    pub(crate) fn count_missing_replicas(&self, host_count: usize) -> MissingReplicas {
        let mut count_by_host = vec![0; host_count];
        let mut total = Movement::default();
        for number in self.live_blocks() {
            if self.is_file_block(number) {
                total.total_replicas += self.placement.replica_count as u64;
            }
            for task in self.find_missing_replicas(number) {
                count_by_host[task.host_index()] += 1;
                total.replicas += 1;
                total.bytes += task.get_replica(&self.index).stored_len();
            }
        }
        MissingReplicas {
            count_by_host,
            total,
        }
    }
}

/// Finds the blocks that the retained versions reference, and the files that lack a block.
struct Liveness<'a> {
    index: &'a BlockIndex,
    history: &'a History,
    is_live: Vec<bool>,
    lost_files: Vec<Finding>,
    /// The pieces of the last manifest without a lost file. An equal manifest need not be parsed.
    intact_pieces: Vec<Piece>,
}

impl<'a> Liveness<'a> {
    /// Returns the versions whose manifests are required, but unreadable.
    fn mark_all_versions(&mut self, store: &Store) -> Result<Vec<VersionKey>> {
        let history = self.history;
        let mut keys = Vec::from_iter(
            history
                .stored_keys()
                .filter(|key| history.is_retained(key))
                .cloned(),
        );
        let mut faults = Vec::new();
        for attempt in 0..MAX_READ_ATTEMPTS {
            if keys.is_empty() {
                return Ok(keys);
            }
            let new_index = (attempt > 0).then(|| BlockIndex::read(store));
            let index = new_index.as_ref().unwrap_or(self.index);
            faults.clear();
            read_manifests(
                store,
                history,
                index,
                &Vec::from_iter(&keys),
                |key, result| {
                    let mark_blocks = |stored| {
                        self.mark_version(key, stored)
                            .map_err(|_| ManifestFault::Damaged)
                    };
                    if let Err(fault) = result.and_then(mark_blocks) {
                        faults.push((key.clone(), fault));
                    }
                },
            )?;
            keys = faults.iter().map(|(key, _)| key.clone()).collect();
        }
        if !faults.is_empty() {
            let latest_history = History::read(store)?;
            faults
                .retain(|(key, fault)| is_manifest_required(key, *fault, history, &latest_history));
        }
        for (key, _) in &faults {
            self.report_lost_file(key, b".");
        }
        Ok(faults.into_iter().map(|(key, _)| key).collect())
    }

    fn report_lost_file(&mut self, key: &VersionKey, path: &[u8]) {
        if self.history.is_visible(key) {
            self.lost_files.push(Finding::Lost {
                version: key.to_string(),
                path: String::from_utf8_lossy(path).into(),
            });
        }
    }

    /// Marks the blocks of `piece` as live. Returns true if each has an intact replica.
    fn mark_piece(&mut self, piece: &Piece) -> bool {
        let mut is_intact = true;
        for id in piece.required_ids() {
            let number = self.index.blocks.find_number(id);
            if let Some(number) = number {
                self.is_live[number as usize] = true;
            }
            is_intact &= number.is_some_and(|number| self.index.is_intact(number));
        }
        is_intact
    }

    fn mark_version(&mut self, key: &VersionKey, stored: StoredManifest) -> Result<()> {
        if !stored.pieces.is_empty() && stored.pieces == self.intact_pieces {
            return Ok(());
        }
        for piece in &stored.pieces {
            self.mark_piece(piece);
        }
        let mut lost_paths = Vec::new();
        let mut walker = FileListWalker::new();
        stored.manifest.for_each_chunk_with_files(
            |is_lost: &mut bool, piece| *is_lost |= !self.mark_piece(&piece),
            |chunk, lost_flags| {
                let mut lost_flags = lost_flags.into_iter();
                Ok(walker.for_each_item(&chunk, |item| {
                    if item.kind == Kind::File && lost_flags.next() == Some(true) {
                        lost_paths.push(item.path);
                    }
                })?)
            },
        )?;
        if lost_paths.is_empty() {
            self.intact_pieces = stored.pieces;
        }
        for path in lost_paths {
            self.report_lost_file(key, &path);
        }
        Ok(())
    }
}

/// Returns false if the manifest of `key` was legitimately deleted between `history` and
/// `latest_history`: by its own failed push, or by a prune after a forget. A push cannot commit a
/// manifest with a missing block either, unless it checks its packs again, and sees all marks.
fn is_manifest_required(
    key: &VersionKey,
    fault: ManifestFault,
    history: &History,
    latest_history: &History,
) -> bool {
    let is_committed = [history, latest_history]
        .iter()
        .any(|history| history.records.contains_key(key));
    let may_be_committed =
        latest_history.manifests.contains_key(key) && fault != ManifestFault::MissingBlock;
    !latest_history.is_forgotten(key) && (is_committed || may_be_committed)
}
