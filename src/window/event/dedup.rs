//! Deduplication of keys within a time window.

use std::collections::VecDeque;
use std::hash::Hash;

use crate::window::common::{HashMap, InvalidWindow, is_expired, require_nonzero_length};

/// Admits each key at most once per window. A duplicate does not extend the key's window. A time
/// that is earlier than the latest time seen is treated as that latest time.
///
/// ```
/// let mut seen = rollsync::window::event::Dedup::new(10)?;
/// assert_eq!([0, 9, 10].map(|time| seen.admit(time, "order 7")), [true, false, true]);
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dedup<K> {
    len: u64,
    keys: HashMap<K, ()>,
    admitted: VecDeque<(i64, K)>,
    now: i64,
}

impl<K: Hash + Eq + Clone> Dedup<K> {
    /// Creates a filter that retains each admitted key for `len` units of time.
    pub fn new(len: u64) -> Result<Self, InvalidWindow> {
        require_nonzero_length(len).map(|()| Self {
            len,
            keys: HashMap::default(),
            admitted: VecDeque::new(),
            now: i64::MIN,
        })
    }

    /// Returns true if `key` is new at `time`, and false if it is a duplicate.
    pub fn admit(&mut self, time: i64, key: K) -> bool {
        self.now = self.now.max(time);
        while let Some((_, expired)) = self
            .admitted
            .pop_front_if(|(time, _)| is_expired(*time, self.len, self.now))
        {
            self.keys.remove(&expired);
        }
        let is_new = !self.keys.contains_key(&key);
        if is_new {
            self.keys.insert(key.clone(), ());
            self.admitted.push_back((self.now, key));
        }
        is_new
    }
}
