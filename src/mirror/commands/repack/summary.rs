//! The result of a repair or prune. Field names are JSON keys.

use serde::Serialize;

use crate::mirror::store::finding::Finding;
use crate::mirror::store::membership::Dropped;

/// The result of a repair or prune.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Tidied {
    /// The number of replicas copied to a host that had no intact one.
    pub copied_replicas: u64,
    /// The stored length of those replicas.
    pub copied_bytes: u64,
    /// The number of bytes that were rewritten into new packs on the same host.
    pub repacked_bytes: u64,
    /// The number of manifests, version records and forget markers copied to a host that lacked
    /// them.
    pub copied_records: u64,
    /// The number of deleted packs.
    pub deleted_packs: u64,
    /// The total length of the deleted packs.
    pub deleted_bytes: u64,
    /// The length of the packs that a later prune will delete, because a running push may use them.
    pub postponed_bytes: u64,
    /// The leaving hosts that were removed from the store.
    pub dropped_hosts: Vec<Dropped>,
    /// The problems that remain after a repair.
    pub findings: Vec<Finding>,
}
