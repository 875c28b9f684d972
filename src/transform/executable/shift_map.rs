//! A piecewise-constant map from an old address to its shift: the new address minus the old one,
//! modulo 2^32.

/// The addresses from `start` up to the start of the next entry move by `shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ShiftEntry {
    pub(super) start: u32,
    pub(super) shift: u32,
}

/// More buckets make a lookup shorter, and the table larger.
const BUCKETS_PER_ENTRY: usize = 8;

/// An index of entries for fast lookups. Addresses before the first entry have shift 0.
pub(super) struct ShiftMap {
    /// Begins with an entry at address 0.
    entries: Vec<ShiftEntry>,
    /// The index of the entry that contains the first address of each bucket.
    bucket_entries: Vec<u32>,
    /// The address of the first bucket.
    first_address: u32,
    /// The base-2 logarithm of the number of addresses in a bucket.
    bucket_bits: u32,
}

impl ShiftMap {
    /// The starts of `entries` must be positive and increasing.
    pub(super) fn new(entries: &[ShiftEntry]) -> Self {
        let first_address = entries.first().map_or(0, |entry| entry.start - 1);
        let span = entries.last().map_or(0, |last| last.start - first_address);
        let bucket_len = span as usize / (BUCKETS_PER_ENTRY * entries.len() + 1) + 1;
        let bucket_bits = bucket_len.next_power_of_two().ilog2();
        let mut index = 0;
        let bucket_entries = (0..u64::from(span >> bucket_bits) + 3)
            .map(|bucket| {
                let address = u64::from(first_address) + (bucket << bucket_bits);
                index += entries[index..]
                    .iter()
                    .take_while(|entry| u64::from(entry.start) <= address)
                    .count();
                index as u32
            })
            .collect();
        Self {
            entries: [&[ShiftEntry { start: 0, shift: 0 }], entries].concat(),
            bucket_entries,
            first_address,
            bucket_bits,
        }
    }

    #[inline(always)]
    pub(super) fn get_shift(&self, address: u32) -> u32 {
        let bucket = (address.saturating_sub(self.first_address) >> self.bucket_bits) as usize;
        let bucket = bucket.min(self.bucket_entries.len() - 2);
        let first = self.bucket_entries[bucket] as usize;
        let last = self.bucket_entries[bucket + 1] as usize;
        let mut index = first;
        if last > first {
            index += self.entries[first + 1..=last].partition_point(|entry| entry.start <= address);
        }
        self.entries[index].shift
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookups_equal_a_linear_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for entry_count in 0..100 {
            let max_start = u32::MAX >> random.u32(..28);
            let mut starts: Vec<_> = (0..entry_count)
                .map(|_| random.u32(1..=max_start))
                .collect();
            starts.extend((entry_count % 4 == 1).then_some(u32::MAX));
            starts.sort_unstable();
            starts.dedup();
            let create_entry = |&start| ShiftEntry {
                start,
                shift: random.u32(..),
            };
            let entries: Vec<_> = starts.iter().map(create_entry).collect();
            let map = ShiftMap::new(&entries);
            let neighbors = starts
                .iter()
                .flat_map(|&start| [start - 1, start, start.wrapping_add(1)]);
            for address in neighbors.chain([0, u32::MAX]) {
                let entry = entries.iter().rfind(|entry| entry.start <= address);
                assert_eq!(map.get_shift(address), entry.map_or(0, |entry| entry.shift));
            }
        }
    }
}
