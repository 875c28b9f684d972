//! A histogram of the changed bytes of a new file, built from the operations of its delta.

use std::ops::Range;

use super::op::Op;

/// Far more than the number of regions, because the file's length, and so the boundaries of the
/// regions, are known only after the last operation.
const BUCKET_COUNT: usize = 1 << 14;

#[derive(Clone, Copy, Default)]
struct Bucket {
    changed_bytes: u64,
    zero_bytes: u64,
}

impl Bucket {
    fn from_buckets(buckets: &[Self]) -> Self {
        Self {
            changed_bytes: buckets.iter().map(|bucket| bucket.changed_bytes).sum(),
            zero_bytes: buckets.iter().map(|bucket| bucket.zero_bytes).sum(),
        }
    }
}

/// A contiguous part of the new file.
pub struct ChangeRegion {
    /// The length of the region in bytes.
    pub len: u64,
    /// The bytes of literal and add operations, plus 1 for each deletion or move.
    pub changed_bytes: u64,
    /// The bytes of zero runs.
    pub zero_bytes: u64,
}

/// Counts changed and zero bytes by offset in the new file, in constant memory.
pub struct ChangeMap {
    buckets: Vec<Bucket>,
    /// A bucket covers `1 << bucket_shift` bytes.
    bucket_shift: u32,
    new_len: u64,
    /// The old offset minus the new offset of the last copy.
    copy_displacement: u64,
    is_after_copy: bool,
}

impl Default for ChangeMap {
    fn default() -> Self {
        Self {
            buckets: vec![Bucket::default(); BUCKET_COUNT],
            bucket_shift: 0,
            new_len: 0,
            copy_displacement: 0,
            is_after_copy: true,
        }
    }
}

impl ChangeMap {
    /// Counts the next operation of the delta.
    pub fn add_op(&mut self, op: Op) {
        let start = self.new_len;
        self.new_len += op.output_len();
        while self.new_len >> self.bucket_shift >= BUCKET_COUNT as u64 {
            self.double_bucket_len();
        }
        match op {
            Op::Copy { offset, .. } => {
                // A deletion or a move produces no output, so it counts as one changed byte.
                let displacement = offset.wrapping_sub(start);
                if self.is_after_copy && displacement != self.copy_displacement {
                    self.add_range(start..start + 1, |bucket| &mut bucket.changed_bytes);
                }
                self.copy_displacement = displacement;
            }
            Op::Zeros(_) => self.add_range(start..self.new_len, |bucket| &mut bucket.zero_bytes),
            Op::Add { .. } | Op::Literal(_) => {
                self.add_range(start..self.new_len, |bucket| &mut bucket.changed_bytes);
            }
        }
        self.is_after_copy = matches!(op, Op::Copy { .. });
    }

    /// Splits the new file into at most `max_region_count` regions of nearly equal length.
    pub fn split_into_regions(&self, max_region_count: u64) -> impl Iterator<Item = ChangeRegion> {
        let used_bucket_count = self.new_len.div_ceil(1 << self.bucket_shift);
        let region_count = max_region_count.min(used_bucket_count);
        (0..region_count).map(move |index| {
            let start = index * used_bucket_count / region_count;
            let end = (index + 1) * used_bucket_count / region_count;
            let total = Bucket::from_buckets(&self.buckets[start as usize..end as usize]);
            ChangeRegion {
                len: self.new_len.min(end << self.bucket_shift) - (start << self.bucket_shift),
                changed_bytes: total.changed_bytes,
                zero_bytes: total.zero_bytes,
            }
        })
    }

    fn double_bucket_len(&mut self) {
        self.buckets = self.buckets.chunks(2).map(Bucket::from_buckets).collect();
        self.buckets.resize(BUCKET_COUNT, Bucket::default());
        self.bucket_shift += 1;
    }

    fn add_range(&mut self, mut range: Range<u64>, select_counter: fn(&mut Bucket) -> &mut u64) {
        while !range.is_empty() {
            let index = range.start >> self.bucket_shift;
            let part_end = range.end.min((index + 1) << self.bucket_shift);
            *select_counter(&mut self.buckets[index as usize]) += part_end - range.start;
            range.start = part_end;
        }
    }
}
