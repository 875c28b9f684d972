//! Selects the best hosts for a key, with at most one per zone.

/// The maximum number of replicas of one key.
pub const MAX_REPLICAS: usize = 16;

/// The sort key of a host for one key. Fields are compared in order, and less is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// The weighted cost, or 0 if all weights are equal.
    pub(super) cost: u64,
    pub(super) inverted_score: u64,
    /// The index of the host in name order.
    pub(super) name_index: u16,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    rank: Rank,
    zone: u16,
}

/// The best host of each of the `capacity` best zones so far, sorted by rank.
pub(super) struct TopK {
    entries: [Entry; MAX_REPLICAS],
    len: usize,
    capacity: usize,
}

impl TopK {
    /// `capacity` must be from 1 to [`MAX_REPLICAS`].
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            entries: [Entry::default(); MAX_REPLICAS],
            len: 0,
            capacity,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Returns the rank at `index`, where 0 is the best.
    pub(super) fn get(&self, index: usize) -> Option<Rank> {
        (index < self.len).then(|| self.entries[index].rank)
    }

    /// Inserts `rank`, unless `zone` has a better entry or `capacity` other zones do.
    pub(super) fn insert(&mut self, rank: Rank, zone: u16) {
        if self.len == self.capacity && rank > self.entries[self.len - 1].rank {
            return;
        }
        let replaced_index = match self.entries[..self.len]
            .iter()
            .position(|entry| entry.zone == zone)
        {
            Some(index) if self.entries[index].rank < rank => return,
            Some(index) => index,
            None => {
                self.len = self.capacity.min(self.len + 1);
                self.len - 1
            }
        };
        let index = self.entries[..replaced_index].partition_point(|entry| entry.rank < rank);
        self.entries.copy_within(index..replaced_index, index + 1);
        self.entries[index] = Entry { rank, zone };
    }
}
