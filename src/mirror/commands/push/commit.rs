//! The last phase of a push, which turns uploaded packs into a version.
//!
//! The manifest root is written first, then the packs and the layout are checked, and the record is
//! written last. A prune marks packs, and a change of hosts writes the layout, before either lists
//! the manifests. So of two concurrent commands, at least one sees the other.

use std::slice;
use std::time::Duration;

use super::replicas::RequiredReplicas;
use crate::concurrency::map_concurrently;
use crate::fs::Time;
use crate::mirror::backend::Folder;
use crate::mirror::error::{Error, Result};
use crate::mirror::format::manifest_root::ManifestRoot;
use crate::mirror::format::version::{Version, VersionKey, encode_record};
use crate::mirror::store::Store;
use crate::mirror::store::cache::ObjectCache;
use crate::mirror::store::cache_writer::{StaleParts, update_cache};
use crate::mirror::store::connection::HostConnection;
use crate::mirror::store::history::{History, UNCOMMITTED_RETENTION_SECONDS, list_manifest_keys};
use crate::mirror::store::layout::check_config_is_current;
use crate::mirror::store::pack_listing::{DeletionMarks, ListedPack};

const MAX_NUMBERING_ATTEMPTS: u64 = 16;
/// Once the manifest is listed, a concurrent prune or repair can only move its blocks.
const MAX_PACK_CHECKS: usize = 16;
/// A slower commit restarts. The rest of the retention period allows for clock skew between
/// clients.
const MAX_COMMIT_SECONDS: i64 = UNCOMMITTED_RETENTION_SECONDS / 4;

pub(super) struct Committer<'a> {
    pub(super) store: &'a Store,
    /// The indices of the hosts that the push writes to.
    pub(super) host_indices: &'a [usize],
    pub(super) root: ManifestRoot,
}

/// A manifest root that is on all hosts, with the listings that show its packs to be safe.
pub(super) struct CheckedManifest {
    key: VersionKey,
    history: History,
    /// In the order of [`Committer::host_indices`].
    pack_listings: Vec<Vec<ListedPack>>,
    pub(super) written_bytes: u64,
}

/// The result of the check that follows the write of a manifest root.
enum ManifestCheck {
    Valid(History, Vec<Vec<ListedPack>>),
    /// Another push has taken the version number.
    NumberConflict,
    /// A block is lost, or the manifest is too old to protect its packs.
    PacksUnprotected,
}

impl Committer<'_> {
    /// Writes the root as the next version of `name`. Returns `None` if the push must restart,
    /// because its blocks may be deleted.
    ///
    /// `history` may be from before the upload. Of the versions since then, the first attempt misses
    /// only those that are already pruned, and the check after its write finds their markers.
    pub(super) fn write_manifest(
        &self,
        name: &str,
        mut history: History,
        replicas: &mut RequiredReplicas,
    ) -> Result<Option<CheckedManifest>> {
        for attempt in 0..MAX_NUMBERING_ATTEMPTS {
            let mut recent_keys = Vec::new();
            if attempt == 0 {
                recent_keys = list_manifest_keys(self.store);
            } else {
                history = History::read(self.store)?;
            }
            let used_keys = history.used_keys().chain(&recent_keys);
            let used_keys = used_keys.filter(|key| key.name == name);
            let last_number = used_keys.map(|key| key.number).max().unwrap_or(0);
            let key = VersionKey::generate(name, last_number + 1, replicas.run_id)?;
            let object_name = key.object_name();
            let root = self.root.encode(self.store.codec(), &key);
            let result = self
                .run_on_hosts(|host| host.write(Folder::Manifests, &object_name, &[&root]))
                .and_then(|()| self.check_manifest(&key, attempt == 0, replicas));
            if let Ok(ManifestCheck::Valid(history, pack_listings)) = result {
                return Ok(Some(CheckedManifest {
                    key,
                    history,
                    pack_listings,
                    written_bytes: (root.len() * self.host_indices.len()) as u64,
                }));
            }
            // If this deletion fails, a later prune deletes the manifest.
            map_concurrently(&self.list_hosts(), |host| {
                host.try_delete(Folder::Manifests, slice::from_ref(&object_name))
            });
            if let ManifestCheck::PacksUnprotected = result? {
                log::debug!("a prune has deleted blocks of {key}; restarting the push");
                return Ok(None);
            }
            log::debug!("another push has taken the number of {key}; retrying");
            // The other push may back off too, so the delay is random.
            let random_byte = crc32fast::hash(&root) as u8;
            std::thread::sleep(Duration::from_millis(u64::from(random_byte) * attempt / 8));
        }
        Err(Error::other(format!(
            "concurrent pushes of {name} took the next version number {MAX_NUMBERING_ATTEMPTS} times in a row"
        )))
    }

    /// With `may_be_stale`, a higher number is a conflict too: its push may have ended during the
    /// upload, and this version must follow it.
    fn check_manifest(
        &self,
        key: &VersionKey,
        may_be_stale: bool,
        replicas: &mut RequiredReplicas,
    ) -> Result<ManifestCheck> {
        let store = self.store;
        let hosts = self.list_hosts();
        let list_packs = || DeletionMarks::list(&hosts).list_packs(&hosts);
        // Each of these must follow the write of the root, but none depends on another.
        let ((config_check, history), mut listings) = store.join_requests(
            || store.join_requests(|| check_config_is_current(store), || History::read(store)),
            list_packs,
        );
        config_check?;
        let history = history?;
        for &host_index in self.host_indices {
            let host = &self.store.hosts[host_index];
            host.check_is_available()?;
            if history
                .find_copy(Folder::Manifests, key, host_index)
                .is_none()
            {
                return Err(host.create_error(format!(
                    "{} was written, but is not listed; a host must preserve the case of names, and list new objects immediately",
                    host.format_object_path(Folder::Manifests, &key.object_name())
                )));
            }
        }
        let is_conflicting = |other: &VersionKey| {
            let is_newer = may_be_stale && other.number > key.number;
            other.name == key.name && (other.number == key.number || is_newer) && other != key
        };
        if history.used_keys().any(is_conflicting) {
            return Ok(ManifestCheck::NumberConflict);
        }
        for _ in 0..MAX_PACK_CHECKS {
            let packs_by_host: Vec<_> = listings.into_iter().collect::<Result<_>>()?;
            let mut host_listings = self.host_indices.iter().zip(&packs_by_host);
            if is_expired(key) {
                break;
            }
            if host_listings.all(|(&host_index, packs)| replicas.has_all_packs(host_index, packs)) {
                return Ok(ManifestCheck::Valid(history, packs_by_host));
            }
            // The index may miss a block while it moves, so one failure is not conclusive.
            if !replicas.replace_packs()? && !replicas.replace_packs()? {
                break;
            }
            listings = list_packs();
        }
        Ok(ManifestCheck::PacksUnprotected)
    }

    /// Writes the record of the version. A failed write only makes its host unavailable. Returns
    /// `None` if the push must restart, because a prune may have deleted its manifest.
    pub(super) fn write_record(&self, manifest: &CheckedManifest) -> Result<Option<Version>> {
        let key = &manifest.key;
        let object_name = key.object_name();
        let time = Time::now();
        let record = encode_record(self.store.codec(), key, time, self.root.summary);
        let _ = self.run_on_hosts(|host| host.write(Folder::Versions, &object_name, &[&record]));
        // The process may have been suspended for any duration since the manifest was checked.
        if is_expired(key) {
            self.run_on_hosts(|host| host.delete(Folder::Versions, slice::from_ref(&object_name)))?;
            return Ok(None);
        }
        check_config_is_current(self.store)?;
        Ok(Some(key.to_version(time, self.root.summary)))
    }

    pub(super) fn update_caches(&self, cache: &ObjectCache, manifest: &CheckedManifest) {
        let host_listings = Vec::from_iter(self.host_indices.iter().zip(&manifest.pack_listings));
        map_concurrently(&host_listings, |&(&host_index, packs)| {
            update_cache(
                self.store,
                cache,
                host_index,
                packs,
                &manifest.history,
                StaleParts::Keep,
            )
        });
    }

    fn list_hosts(&self) -> Vec<&HostConnection> {
        let host_indices = self.host_indices.iter();
        host_indices
            .map(|&host_index| &self.store.hosts[host_index])
            .collect()
    }

    /// Runs `operation` on all hosts concurrently, and returns the first error.
    fn run_on_hosts(&self, operation: impl Fn(&HostConnection) -> Result<()> + Sync) -> Result<()> {
        let results = map_concurrently(&self.list_hosts(), |host| operation(host));
        results.into_iter().collect()
    }
}

fn is_expired(key: &VersionKey) -> bool {
    key.get_age(Time::now()) >= MAX_COMMIT_SECONDS
}
