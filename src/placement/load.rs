//! Counts the keys of each host, and the keys that move when a host joins or leaves.

use super::{Error, Placement};

/// A change of membership. The value is an index into [`Placement::hosts`].
#[derive(Clone, Copy)]
pub enum HostChange {
    /// The host is present only before the change.
    Leave(usize),
    /// The host is present only after the change.
    Join(usize),
}

impl HostChange {
    /// The index of the host that joins or leaves.
    pub fn host_index(self) -> usize {
        let (Self::Leave(index) | Self::Join(index)) = self;
        index
    }
}

/// The key counts of one host.
#[derive(Clone, Copy, Default)]
pub struct HostLoad {
    /// The keys that the host stores before the change.
    pub key_count: u64,
    /// The keys that the change moves to the host.
    pub gained_count: u64,
    /// The keys that the change moves off the host.
    pub lost_count: u64,
}

/// Accumulates the [`HostLoad`] of every host of a placement.
pub struct LoadCounter<'a> {
    placement: &'a Placement,
    replica_count: usize,
    change: Option<HostChange>,
    loads: Vec<HostLoad>,
}

impl<'a> LoadCounter<'a> {
    /// Fails if `replica_count` replicas cannot be placed without the host of `change`.
    pub fn new(
        placement: &'a Placement,
        replica_count: usize,
        change: Option<HostChange>,
    ) -> Result<Self, Error> {
        if let Some(change) = change {
            placement.replicas_with_and_without(b"", replica_count, change.host_index())?;
        }
        Ok(Self {
            placement,
            replica_count,
            change,
            loads: vec![HostLoad::default(); placement.hosts().len()],
        })
    }

    /// Places `key`, and counts it for each of its hosts.
    pub fn add_key(&mut self, key: &[u8]) -> Result<(), Error> {
        let (before, after) = match self.change {
            Some(change) => {
                let (with_host, without_host) = self.placement.replicas_with_and_without(
                    key,
                    self.replica_count,
                    change.host_index(),
                )?;
                match change {
                    HostChange::Leave(_) => (with_host, without_host),
                    HostChange::Join(_) => (without_host, with_host),
                }
            }
            None => {
                let replicas = self.placement.replicas(key, self.replica_count)?;
                (replicas, replicas)
            }
        };
        for index in before.iter() {
            self.loads[index].key_count += 1;
        }
        if before != after {
            for index in before.iter() {
                self.loads[index].lost_count += u64::from(!after.contains(index));
            }
            for index in after.iter() {
                self.loads[index].gained_count += u64::from(!before.contains(index));
            }
        }
        Ok(())
    }

    /// The load of each host, in the order of [`Placement::hosts`].
    pub fn loads(&self) -> &[HostLoad] {
        &self.loads
    }
}
