//! Assigns each block to hosts by rendezvous hashing.

use super::connection::HostConnection;
use super::handle::Store;
use crate::mirror::config::Member;
use crate::mirror::error::Result;
use crate::mirror::format::block::Block;
use crate::mirror::format::codec::ContentKind;
use crate::mirror::format::pack::ReplicaRole;
use crate::placement::Placement;

pub(crate) struct BlockPlacement {
    placement: Placement,
    /// The host index of each host in `placement`.
    host_indices: Vec<usize>,
    pub(crate) replica_count: usize,
}

impl BlockPlacement {
    /// The placement among those `members` that have one of `host_indices`, with as many replicas
    /// as their zones allow, up to `max_replica_count`. Returns `None` without hosts.
    pub(crate) fn new(
        members: &[&Member],
        host_indices: Vec<usize>,
        max_replica_count: usize,
    ) -> Option<Self> {
        let hosts = host_indices.iter().map(|&index| members[index].host());
        let placement = Placement::new(hosts).ok()?;
        Some(Self {
            replica_count: max_replica_count.min(placement.max_replicas()),
            placement,
            host_indices,
        })
    }

    /// The placement among all hosts that are not leaving.
    pub(crate) fn for_active_hosts(store: &Store) -> Result<Self> {
        Self::for_hosts(store, |host| !host.is_leaving())
    }

    /// The placement among the hosts that are available and not leaving.
    pub(crate) fn for_writable_hosts(store: &Store) -> Result<Self> {
        Self::for_hosts(store, HostConnection::accepts_writes)
    }

    fn for_hosts(store: &Store, predicate: impl Fn(&HostConnection) -> bool) -> Result<Self> {
        let members = Vec::from_iter(store.hosts.iter().map(|host| &host.member));
        Self::new(
            &members,
            store.select_hosts(predicate),
            store.config.replicas,
        )
        .ok_or_else(|| store.no_usable_host_error())
    }

    /// The indices of the hosts that should store `block`, highest rank first. Every host stores the
    /// blocks of manifests.
    pub(crate) fn rank_hosts(&self, block: &Block) -> impl Iterator<Item = usize> + use<'_> {
        let ranking = (block.kind == ContentKind::File).then(|| {
            let key = blake3::Hash::from(block.id).to_hex();
            self.placement
                .replicas(key.as_bytes(), self.replica_count)
                .expect("replica_count is at most the number of zones")
        });
        let unranked_count = if ranking.is_none() {
            self.host_indices.len()
        } else {
            0
        };
        let ranked_positions = ranking.into_iter().flat_map(|ranking| ranking.iter());
        ranked_positions
            .chain(0..unranked_count)
            .map(|position| self.host_indices[position])
    }

    /// Like [`rank_hosts`](Self::rank_hosts), with the role of each host's replica.
    pub(crate) fn assign_roles(
        &self,
        block: &Block,
    ) -> impl Iterator<Item = (usize, ReplicaRole)> + use<'_> {
        let kind = block.kind;
        let ranked_hosts = self.rank_hosts(block).enumerate();
        ranked_hosts.map(move |(rank, host_index)| (host_index, ReplicaRole::new(kind, rank == 0)))
    }

    /// The role of a replica of `block` on the host with `host_index`, which need not be assigned.
    pub(crate) fn get_role(&self, block: &Block, host_index: usize) -> ReplicaRole {
        ReplicaRole::new(
            block.kind,
            self.rank_hosts(block).next() == Some(host_index),
        )
    }
}
