//! `status`: what each host stores, and what a repair or prune would do. Field names are JSON keys.

use serde::Serialize;

use crate::mirror::error::Result;
use crate::mirror::store::Store;
use crate::mirror::store::state::{Movement, StoreState};

/// The status of a store.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The status of each host, in the order of the configuration.
    pub hosts: Vec<HostStatus>,
    /// The configured number of replicas of each block.
    pub replicas: usize,
    /// The number of versions.
    pub versions: u64,
    /// The number of blocks of files that a version references and a reachable host stores.
    pub blocks: u64,
    /// The number of files, in all versions, that cannot be restored from the reachable hosts.
    pub lost_files: u64,
    /// The stored length of the unreferenced blocks, summed over all hosts.
    pub unused_bytes: u64,
    /// The stored length of the replicas on hosts that they are not assigned to.
    /// [`compact`](crate::mirror::Mirrors::compact) frees them, once a repair has copied them.
    pub surplus_bytes: u64,
    /// The data that a repair would copy.
    pub to_repair: Movement,
}

/// The status of one host.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HostStatus {
    /// The host's name.
    pub name: String,
    /// The host's location.
    pub location: String,
    /// The error message, if the host is unreachable.
    pub fault: Option<String>,
    /// Whether the next repair removes the host.
    pub leaving: bool,
    /// The number of packs on the host.
    pub packs: u64,
    /// The number of blocks of files in those packs.
    pub blocks: u64,
    /// The total length of those packs.
    pub bytes: u64,
    /// The number of blocks that are assigned to the host, but have no intact replica on it.
    pub lacking: u64,
}

pub(crate) fn get_status(store: &Store) -> Result<Status> {
    let state = StoreState::read(store, |_| {})?;
    let missing_replicas = state.count_missing_replicas(store.hosts.len());
    let mut hosts: Vec<_> = store
        .hosts
        .iter()
        .zip(missing_replicas.count_by_host)
        .map(|(host, missing_count)| HostStatus {
            name: host.member.name.clone(),
            location: host.member.location.clone(),
            fault: host.failure_message(),
            leaving: host.is_leaving(),
            packs: 0,
            blocks: 0,
            bytes: 0,
            lacking: missing_count,
        })
        .collect();
    for pack in &state.index.packs {
        let host = &mut hosts[pack.host_index];
        host.packs += 1;
        host.bytes = host.bytes.saturating_add(pack.object.len);
    }
    for replica in &state.index.replicas {
        let host = &mut hosts[state.index.get_host_index(replica)];
        host.blocks += u64::from(state.is_file_block(replica.block_number));
    }
    let unused_replicas = state
        .index
        .replicas
        .iter()
        .filter(|replica| !state.is_live[replica.block_number as usize]);
    let surplus_replicas = state.live_blocks().flat_map(|number| {
        let assigned_hosts =
            Vec::from_iter(state.placement.rank_hosts(&state.index.blocks[number]));
        let index = &state.index;
        let replicas = index.get_replicas(number).iter();
        replicas.filter(move |replica| !assigned_hosts.contains(&index.get_host_index(replica)))
    });
    Ok(Status {
        surplus_bytes: surplus_replicas.map(|replica| replica.stored_len()).sum(),
        hosts,
        replicas: store.config.replicas,
        versions: state.history.visible_keys().count() as u64,
        blocks: state
            .live_blocks()
            .filter(|&number| state.is_file_block(number))
            .count() as u64,
        lost_files: state.lost_files.len() as u64,
        unused_bytes: unused_replicas.map(|replica| replica.stored_len()).sum(),
        to_repair: missing_replicas.total,
    })
}
