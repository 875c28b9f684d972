//! Per-key limiters, shared between threads.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::limiter::{Decision, Limiter};
use crate::window::common::HashMap;

/// Threads contend for a lock only if their keys hash to the same shard.
const SHARD_COUNT: usize = 32;
const MIN_EVICTION_THRESHOLD: usize = 32;

/// One limiter per key. Idle keys are evicted as new keys are inserted, so memory use is
/// proportional to the number of active keys.
///
/// ```
/// use rollsync::window::control::{Keyed, Rate, SlidingLog};
///
/// let clients = Keyed::new(SlidingLog::new(Rate::new(1, 60)?));
/// assert!(clients.acquire("ann", 0, 1).is_allowed() && clients.acquire("bo", 1, 1).is_allowed());
/// assert!(!clients.acquire("ann", 2, 1).is_allowed());
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
pub struct Keyed<K, L> {
    template: L,
    shards: Box<[Mutex<Shard<K, L>>]>,
    hasher: foldhash::fast::RandomState,
}

struct Shard<K, L> {
    limiters: HashMap<K, L>,
    /// The number of keys at which the next insertion evicts the idle ones.
    eviction_threshold: usize,
    /// A key that was evicted as idle at this time must not be reinserted with an earlier time.
    last_eviction_time: i64,
}

impl<K: Hash + Eq, L: Limiter + Clone> Keyed<K, L> {
    /// The limiter of each new key is a clone of `template`.
    pub fn new(template: L) -> Self {
        let create_shard = || {
            Mutex::new(Shard {
                limiters: HashMap::default(),
                eviction_threshold: MIN_EVICTION_THRESHOLD,
                last_eviction_time: i64::MIN,
            })
        };
        Self {
            template,
            shards: std::iter::repeat_with(create_shard)
                .take(SHARD_COUNT)
                .collect(),
            hasher: Default::default(),
        }
    }

    /// Decides whether to allow a request of weight `cost` for `key` at `now`.
    pub fn acquire<Q>(&self, key: &Q, now: i64, cost: u64) -> Decision
    where
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        let mut shard = self.lock_shard(self.hasher.hash_one(key) as usize % SHARD_COUNT);
        if let Some(limiter) = shard.limiters.get_mut(key) {
            return limiter.acquire(now, cost);
        }
        if shard.limiters.len() >= shard.eviction_threshold {
            shard.evict_idle(now);
        }
        let mut limiter = self.template.clone();
        let decision = limiter.acquire(now.max(shard.last_eviction_time), cost);
        shard.limiters.insert(key.to_owned(), limiter);
        decision
    }

    /// Evicts every key that is idle at `now`, without waiting for insertions.
    pub fn evict_idle(&self, now: i64) {
        for index in 0..SHARD_COUNT {
            self.lock_shard(index).evict_idle(now);
        }
    }

    /// Returns the number of keys in memory.
    pub fn keys(&self) -> usize {
        (0..SHARD_COUNT)
            .map(|index| self.lock_shard(index).limiters.len())
            .sum()
    }

    fn lock_shard(&self, index: usize) -> MutexGuard<'_, Shard<K, L>> {
        self.shards[index]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Hash + Eq, L: Limiter> Shard<K, L> {
    fn evict_idle(&mut self, now: i64) {
        self.last_eviction_time = self.last_eviction_time.max(now);
        self.limiters.retain(|_, limiter| !limiter.is_idle(now));
        self.eviction_threshold = (2 * self.limiters.len()).max(MIN_EVICTION_THRESHOLD);
        self.limiters.shrink_to(2 * self.eviction_threshold);
    }
}
