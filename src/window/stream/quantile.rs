//! An exact sliding quantile, with two heaps.

use std::collections::{BinaryHeap, VecDeque};

use super::summary::{Accepts, Summary};
use crate::concurrency::prefetch;
use crate::window::common::{InvalidWindow, prefetch_ends, require};

// The partitions of the values. `LOW` and `HIGH` also index `Quantile::heaps`.
const LOW: usize = 0;
const HIGH: usize = 1;
const NAN: usize = 2;

/// An exact quantile, with linear interpolation between the two nearest values. It is NaN while the
/// window contains a NaN.
///
/// ```
/// use rollsync::window::stream::{CountWindow, Quantile};
///
/// let mut median = CountWindow::new(4, Quantile::new(0.5)?)?;
/// for value in [100.0, 1.0, 9.0, 2.0, 4.0] {
///     median.push(value);
/// }
/// assert_eq!(median.value(), Some(3.0));
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
#[derive(Clone, Debug)]
pub struct Quantile {
    fraction: f64,
    /// No entry of the low heap exceeds an entry of the high heap. The high heap's entries are
    /// inverted, which makes it a min-heap. Expired entries are removed when they reach the top or
    /// are half of a heap.
    heaps: [BinaryHeap<Entry>; 2],
    /// The partition of each value, oldest first.
    partitions: VecDeque<u8>,
    /// The number of unexpired values in each partition.
    counts: [usize; 3],
    /// The sequence number of the oldest value.
    oldest_sequence: u64,
    /// For each sealed pane, the sequence number of the first value after it.
    pane_ends: VecDeque<u64>,
}

/// A value's order-preserving bits in the high 64 bits, and its sequence number in the low 64.
type Entry = i128;

/// Converts a float's bits to an integer with the same ordering. It is its own inverse.
fn convert_order_bits(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

pub(super) fn require_valid_fraction(fraction: f64) -> Result<(), InvalidWindow> {
    require(
        (0.0..=1.0).contains(&fraction),
        "a quantile must be between 0 and 1",
    )
}

/// Returns the quantile `fraction` of `count` values. `get_neighbours` returns the value at a rank,
/// and the value at the next rank if there is one.
#[inline]
pub(in crate::window) fn interpolate(
    fraction: f64,
    count: usize,
    get_neighbours: impl FnOnce(usize) -> (f64, Option<f64>),
) -> Option<f64> {
    let position = fraction * count.checked_sub(1)? as f64;
    let rank = position as usize;
    let weight = position - rank as f64;
    let (lower, upper) = get_neighbours(rank);
    Some(
        match upper.filter(|&upper| weight > 0.0 && upper != lower) {
            None => lower,
            Some(upper) if (upper - lower).is_finite() => lower + (upper - lower) * weight,
            Some(upper) => lower * (1.0 - weight) + upper * weight,
        },
    )
}

impl Quantile {
    /// `fraction` must be from 0 to 1: 0.5 for the median, 0.99 for the 99th percentile.
    pub fn new(fraction: f64) -> Result<Self, InvalidWindow> {
        require_valid_fraction(fraction)?;
        Ok(Self {
            fraction,
            heaps: Default::default(),
            partitions: VecDeque::new(),
            counts: [0; 3],
            oldest_sequence: 0,
            pane_ends: VecDeque::new(),
        })
    }

    pub(in crate::window) fn fraction(&self) -> f64 {
        self.fraction
    }

    /// Inverts `entry` if `heap` is `HIGH`. It is its own inverse.
    #[inline]
    fn orient_entry(entry: Entry, heap: usize) -> Entry {
        entry ^ -(heap as Entry)
    }

    /// Returns the maximum of the low heap or the minimum of the high heap, after removing expired
    /// entries.
    #[inline]
    fn peek_top(&mut self, heap: usize) -> Option<Entry> {
        loop {
            let entry = Self::orient_entry(*self.heaps[heap].peek()?, heap);
            if entry as u64 >= self.oldest_sequence {
                return Some(entry);
            }
            self.heaps[heap].pop();
        }
    }

    /// Moves entries between the heaps until the low heap has `count` unexpired entries.
    #[inline]
    fn rebalance(&mut self, count: usize) {
        while self.counts[LOW] != count {
            let source = usize::from(self.counts[LOW] < count);
            let target = 1 - source;
            let entry = self
                .peek_top(source)
                .expect("the source heap has a surplus entry");
            self.heaps[source].pop();
            self.heaps[target].push(Self::orient_entry(entry, target));
            self.partitions[(entry as u64 - self.oldest_sequence) as usize] = target as u8;
            self.counts[source] -= 1;
            self.counts[target] += 1;
        }
    }

    /// Removes the oldest value, regardless of its pane.
    #[inline]
    pub(in crate::window) fn remove_oldest(&mut self) {
        let Some(partition) = self.partitions.pop_front().map(usize::from) else {
            return;
        };
        self.oldest_sequence += 1;
        self.counts[partition] -= 1;
        if partition != NAN && self.heaps[partition].len() > 2 * self.counts[partition] + 16 {
            self.heaps[partition].retain(|&entry| {
                Self::orient_entry(entry, partition) as u64 >= self.oldest_sequence
            });
        }
    }

    fn next_sequence(&self) -> u64 {
        self.oldest_sequence + self.partitions.len() as u64
    }
}

impl Summary for Quantile {
    type Output = Option<f64>;

    fn seal(&mut self) {
        self.pane_ends.push_back(self.next_sequence());
    }

    fn evict(&mut self) {
        let end = self.pane_ends.pop_front().unwrap_or(0);
        for _ in self.oldest_sequence..end {
            self.remove_oldest();
        }
    }

    #[inline]
    fn prefetch(&self) {
        for heap in &self.heaps {
            let entries = heap.as_slice();
            if let Some(last_entry) = entries.last() {
                // An insertion starts at the end and its parent, and a query at the top.
                prefetch(last_entry);
                prefetch(&entries[(entries.len() - 1) / 2]);
                prefetch(&entries[0]);
            }
        }
        prefetch_ends(&self.partitions);
        prefetch_ends(&self.pane_ends);
    }

    #[inline]
    fn value(&mut self) -> Option<f64> {
        if self.counts[NAN] > 0 {
            return Some(f64::NAN);
        }
        interpolate(self.fraction, self.partitions.len(), |rank| {
            self.rebalance(rank + 1);
            let mut peek_value = |heap| {
                self.peek_top(heap)
                    .map(|entry| f64::from_bits(convert_order_bits((entry >> 64) as i64) as u64))
            };
            (
                peek_value(LOW).expect("the low heap has rank + 1 entries"),
                peek_value(HIGH),
            )
        })
    }
}

impl Accepts<f64> for Quantile {
    #[inline]
    fn add(&mut self, value: f64) {
        let mut partition = NAN;
        if !value.is_nan() {
            let entry = Entry::from(convert_order_bits(value.to_bits() as i64)) << 64
                | Entry::from(self.next_sequence());
            partition = usize::from(
                self.heaps[HIGH]
                    .peek()
                    .is_some_and(|&minimum| entry > Self::orient_entry(minimum, HIGH)),
            );
            self.heaps[partition].push(Self::orient_entry(entry, partition));
        }
        self.partitions.push_back(partition as u8);
        self.counts[partition] += 1;
    }
}
