//! Rendezvous hashing: each key is assigned to the hosts with the highest `score`, a hash of the
//! key and the host's name. Adding or removing a host moves only the replicas of that host.
//!
//! With unequal weights, hosts are ranked by `cost = -log2(score / 2^64) / weight`, lowest first. A
//! host is skipped if its zone already has a replica.
//!
//! ```
//! use rollsync::placement::Placement;
//!
//! let hosts = Placement::new(["alpha", "beta", "gamma", "delta"])?;
//! let pair = hosts.replicas(b"/index.html", 2)?;
//! let names: Vec<&str> = pair.iter().map(|host| hosts.hosts()[host].name.as_str()).collect();
//! assert_eq!(names.len(), 2);
//!
//! // Without the first host, the second becomes the first, and another host is added.
//! let (_, after) = hosts.replicas_with_and_without(b"/index.html", 2, pair.get(0).unwrap())?;
//! assert_eq!(after.get(0), pair.get(1));
//! # Ok::<(), rollsync::placement::Error>(())
//! ```
//!
//! The ranking is a stored format: it is the same on every platform, and in every release.

pub(crate) mod load;
mod score;
mod top_k;

use std::hint::select_unpredictable;

use score::{compute_cost, estimate_cost, hash_fnv1a, mix_first, mix_last, mix_middle};
pub use top_k::MAX_REPLICAS;
use top_k::{Rank, TopK};

const MAX_HOSTS: usize = 1 << 16;

/// A host that keys can be assigned to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// The unique name of the host, which determines its scores.
    pub name: String,
    /// The relative share of keys for which the host ranks first. It must be at least 1.
    pub weight: u32,
    /// A key has at most one replica per zone. A host without a zone forms its own zone.
    pub zone: Option<String>,
}

impl From<&str> for Host {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

impl From<String> for Host {
    fn from(name: String) -> Self {
        Self {
            name,
            weight: 1,
            zone: None,
        }
    }
}

/// An invalid set of hosts or number of replicas.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There are no hosts, or more than 65,536.
    #[error("there must be from 1 to 65,536 hosts")]
    HostCount,
    /// A host name is empty or not unique.
    #[error("the host name {0:?} is {problem}", problem = if .0.is_empty() { "empty" } else { "given twice" })]
    Name(String),
    /// The weight of this host is 0.
    #[error("the weight of {0:?} must be at least 1")]
    Weight(String),
    /// The number of replicas is 0, or more than [`MAX_REPLICAS`].
    #[error("there must be from 1 to {MAX_REPLICAS} replicas")]
    ReplicaCount,
    /// There are fewer zones than replicas.
    #[error("{replicas} replicas need as many {}, and there {} only {zones}", if *has_zones { "zones" } else { "hosts" }, if *zones == 1 { "is" } else { "are" })]
    TooFewZones {
        /// The requested number of replicas.
        replicas: usize,
        /// The number of zones.
        zones: usize,
        /// True if any zone has more than one host.
        has_zones: bool,
    },
}

/// A set of hosts that keys are assigned to. A lookup does not allocate.
#[derive(Clone, Debug)]
pub struct Placement {
    hosts: Vec<Host>,
    /// Sorted by name, which breaks ties between equal scores.
    candidates: Vec<Candidate>,
    zone_sizes: Vec<usize>,
    is_weighted: bool,
}

#[derive(Clone, Copy, Debug)]
struct Candidate {
    /// The hash of the host's name, after `mix_first`.
    hash: u64,
    /// `u64::MAX / weight`.
    reciprocal: u64,
    weight: u32,
    /// The index in `Placement::hosts`.
    host: u16,
    zone: u16,
}

/// The hosts of one key, best first, as indices into [`Placement::hosts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replicas {
    hosts: [u16; MAX_REPLICAS],
    len: u8,
}

impl Replicas {
    /// Yields the host indices, best first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        self.hosts
            .into_iter()
            .take(self.len.into())
            .map(usize::from)
    }

    /// Returns the index of the host with `rank`, where 0 is the best.
    pub fn get(&self, rank: usize) -> Option<usize> {
        self.iter().nth(rank)
    }

    /// Returns true if the host with index `host` has a replica.
    pub fn contains(&self, host: usize) -> bool {
        self.iter().any(|index| index == host)
    }
}

impl Placement {
    /// Validates `hosts`. Their order does not affect the placement of keys.
    pub fn new(hosts: impl IntoIterator<Item = impl Into<Host>>) -> Result<Self, Error> {
        let hosts: Vec<Host> = hosts.into_iter().map(Into::into).collect();
        if !(1..=MAX_HOSTS).contains(&hosts.len()) {
            return Err(Error::HostCount);
        }
        let mut order: Vec<usize> = (0..hosts.len()).collect();
        order.sort_by_key(|&index| &hosts[index].name);
        let mut zones = indexmap::IndexMap::<_, usize>::new();
        let mut candidates = Vec::new();
        // The initial value makes an empty name a duplicate.
        let mut previous_name = "";
        for index in order {
            let Host { name, weight, zone } = &hosts[index];
            if std::mem::replace(&mut previous_name, name) == name {
                return Err(Error::Name(name.clone()));
            }
            if *weight == 0 {
                return Err(Error::Weight(name.clone()));
            }
            let zone = zones.entry(zone.as_ref().ok_or(name));
            candidates.push(Candidate {
                hash: mix_first(hash_fnv1a(name.as_bytes())),
                reciprocal: u64::MAX / u64::from(*weight),
                weight: *weight,
                host: index as u16,
                zone: zone.index() as u16,
            });
            *zone.or_default() += 1;
        }
        let zone_sizes = zones.into_values().collect();
        let is_weighted = hosts.iter().any(|host| host.weight != hosts[0].weight);
        Ok(Self {
            hosts,
            candidates,
            zone_sizes,
            is_weighted,
        })
    }

    /// Returns the hosts in the order in which they were passed to [`new`](Self::new).
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// Returns the maximum number of replicas per key: the number of zones, up to [`MAX_REPLICAS`].
    pub fn max_replicas(&self) -> usize {
        self.zone_sizes.len().min(MAX_REPLICAS)
    }

    /// Yields the indices of the hosts that receive fewer replicas than their weights imply. The
    /// zone of such a host has more than `1 / replicas` of the total weight, but holds each key at
    /// most once.
    pub fn unfillable(&self, replicas: usize) -> impl Iterator<Item = usize> {
        let mut zone_weights = vec![0_u64; self.zone_sizes.len()];
        for candidate in &self.candidates {
            zone_weights[usize::from(candidate.zone)] += u64::from(candidate.weight);
        }
        let total_weight: u64 = zone_weights.iter().sum();
        let overweight = self.candidates.iter().filter(move |candidate| {
            zone_weights[usize::from(candidate.zone)].saturating_mul(replicas as u64) > total_weight
        });
        overweight.map(|candidate| candidate.host.into())
    }

    /// Returns the `count` best hosts for `key`.
    #[inline]
    pub fn replicas(&self, key: &[u8], count: usize) -> Result<Replicas, Error> {
        self.check_replica_count(count, self.zone_sizes.len())?;
        let key_hash = hash_fnv1a(key);
        let estimated = match count {
            _ if self.has_shared_zones() => None,
            1 => self.estimate_replicas::<2>(key_hash),
            2 => self.estimate_replicas::<3>(key_hash),
            3 => self.estimate_replicas::<4>(key_hash),
            _ => None,
        };
        Ok(estimated.unwrap_or_else(|| self.to_replicas(&self.rank_hosts(key_hash, count, None))))
    }

    /// Returns the `count` best hosts for `key`, first with and then without the host with index
    /// `host`. Both are computed in one pass.
    pub fn replicas_with_and_without(
        &self,
        key: &[u8],
        count: usize,
        host: usize,
    ) -> Result<(Replicas, Replicas), Error> {
        let excluded = self.hosts.get(host).and_then(|host| {
            self.candidates
                .binary_search_by_key(&&host.name, |candidate| {
                    &self.hosts[usize::from(candidate.host)].name
                })
                .ok()
        });
        let removes_zone = excluded
            .is_some_and(|index| self.zone_sizes[usize::from(self.candidates[index].zone)] == 1);
        self.check_replica_count(count, self.zone_sizes.len() - usize::from(removes_zone))?;
        let key_hash = hash_fnv1a(key);
        let mut best = self.rank_hosts(key_hash, count, excluded);
        let without_host = self.to_replicas(&best);
        if let Some(index) = excluded {
            best.insert(
                self.compute_rank(key_hash, index),
                self.candidates[index].zone,
            );
        }
        Ok((self.to_replicas(&best), without_host))
    }

    #[inline]
    fn has_shared_zones(&self) -> bool {
        self.zone_sizes.len() < self.hosts.len()
    }

    #[inline]
    fn check_replica_count(&self, replicas: usize, zones: usize) -> Result<(), Error> {
        match replicas {
            1..=MAX_REPLICAS if replicas <= zones => Ok(()),
            1..=MAX_REPLICAS => Err(Error::TooFewZones {
                replicas,
                zones,
                has_zones: self.has_shared_zones(),
            }),
            _ => Err(Error::ReplicaCount),
        }
    }

    /// The fast path: returns the best `N - 1` hosts by approximate sort keys, or `None` if two of
    /// the best `N` differ by no more than the approximation's `max_error`.
    #[inline]
    fn estimate_replicas<const N: usize>(&self, key_hash: u64) -> Option<Replicas> {
        let key_hash = mix_first(key_hash);
        let (estimates, max_error) = if self.is_weighted {
            let estimates = self.find_smallest::<N>(|candidate| {
                let score = mix_last(mix_middle(key_hash ^ candidate.hash));
                estimate_cost(score, candidate.reciprocal)
            });
            (estimates, 1 << 17)
        } else {
            // `mix_last` does not change the top 31 bits.
            let estimates =
                self.find_smallest::<N>(|candidate| !mix_middle(key_hash ^ candidate.hash));
            (estimates, 1 << 33)
        };
        let is_certain = (1..N).fold(true, |is_certain, index| {
            is_certain & (estimates[index] - estimates[index - 1] > max_error)
        });
        is_certain.then(|| Replicas {
            hosts: std::array::from_fn(|index| {
                if index < N - 1 {
                    estimates[index] as u16
                } else {
                    0
                }
            }),
            len: N as u8 - 1,
        })
    }

    /// Returns the `N` smallest results of `get_estimate` in ascending order, each with its low 16
    /// bits replaced by the host index.
    #[inline]
    fn find_smallest<const N: usize>(&self, get_estimate: impl Fn(&Candidate) -> u64) -> [u64; N] {
        let mut smallest = [u64::MAX; N];
        for candidate in &self.candidates {
            let mut estimate = get_estimate(candidate) & !0xffff | u64::from(candidate.host);
            // The estimates are random, so a branch on the comparison would be mispredicted.
            for slot in &mut smallest {
                let is_less = estimate < *slot;
                (*slot, estimate) = (
                    select_unpredictable(is_less, estimate, *slot),
                    select_unpredictable(is_less, *slot, estimate),
                );
            }
        }
        smallest
    }

    /// Returns the exact rank of `candidates[index]`.
    fn compute_rank(&self, key_hash: u64, index: usize) -> Rank {
        let candidate = &self.candidates[index];
        let score = mix_last(mix_middle(mix_first(key_hash) ^ candidate.hash));
        Rank {
            cost: if self.is_weighted {
                compute_cost(score, candidate.weight)
            } else {
                0
            },
            inverted_score: !score,
            name_index: index as u16,
        }
    }

    /// Selects the `count` best hosts by exact rank. `excluded` is an index into `candidates`.
    fn rank_hosts(&self, key_hash: u64, count: usize, excluded: Option<usize>) -> TopK {
        let mut best = TopK::new(count);
        for (index, candidate) in self.candidates.iter().enumerate() {
            if Some(index) != excluded {
                best.insert(self.compute_rank(key_hash, index), candidate.zone);
            }
        }
        best
    }

    fn to_replicas(&self, best: &TopK) -> Replicas {
        let get_host = |rank: Rank| self.candidates[usize::from(rank.name_index)].host;
        Replicas {
            hosts: std::array::from_fn(|index| best.get(index).map_or(0, get_host)),
            len: best.len() as u8,
        }
    }
}
