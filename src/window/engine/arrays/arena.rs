//! Many growable buffers in a few allocations.
//!
//! Memory from the allocator has small pages, so with many keys each access would miss the TLB.

use crate::concurrency::CACHE_LINE_LEN;
use crate::fs::advise_huge_pages;

const MIN_CAPACITY: usize = 4;
/// A buffer with a larger capacity has an allocation of its own, which is freed with it.
const MAX_SHARED_CAPACITY: usize = 32;
/// The maximum number of elements that are skipped to align a small buffer.
const MAX_PADDING_LEN: usize = 7;
const MAX_SHARED_REGION_LEN: usize = 1 << 20;
const MAX_CACHED_REGION_LEN: usize = 1 << 15;

/// The handle of a buffer in an [`Arena`]. The default is an empty buffer.
#[derive(Clone, Copy, Default)]
pub struct Buffer {
    /// An index into [`Arena::regions`].
    region: u32,
    start: u32,
    len: usize,
    capacity: usize,
}

impl Buffer {
    #[inline(always)]
    pub(super) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn is_full(self) -> bool {
        self.len == self.capacity
    }

    #[inline(always)]
    pub(super) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

pub struct Arena<T> {
    /// Each holds many small buffers, or one large buffer.
    regions: Vec<Vec<T>>,
    /// The index of the region in which small buffers are allocated.
    shared_region: usize,
    /// The region and start of each released small buffer, by capacity.
    free_buffers: [Vec<(u32, u32)>; MAX_SHARED_CAPACITY + 1],
    /// The indices of the regions of released large buffers.
    free_regions: Vec<u32>,
}

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self {
            regions: vec![Vec::new()],
            shared_region: 0,
            free_buffers: std::array::from_fn(|_| Vec::new()),
            free_regions: Vec::new(),
        }
    }
}

impl<T: Clone> Arena<T> {
    /// Whether the small buffers are few enough to stay in the CPU cache.
    #[inline(always)]
    pub(super) fn is_cached(&self) -> bool {
        self.regions[self.shared_region].capacity() <= MAX_CACHED_REGION_LEN
    }

    #[inline(always)]
    pub(super) fn get_slice(&self, buffer: Buffer) -> &[T] {
        &self.regions[buffer.region as usize][buffer.start as usize..][..buffer.len]
    }

    #[inline(always)]
    pub(super) fn get_slice_mut(&mut self, buffer: Buffer) -> &mut [T] {
        &mut self.regions[buffer.region as usize][buffer.start as usize..][..buffer.len]
    }

    /// The elements of `buffer`, followed by its unused ones.
    #[inline(always)]
    pub(super) fn get_capacity_slice_mut(&mut self, buffer: Buffer) -> &mut [T] {
        self.get_slice_mut(Buffer {
            len: buffer.capacity,
            ..buffer
        })
    }

    /// The elements of `buffer`, followed by the next unused one if it has the capacity.
    #[inline(always)]
    pub(super) fn get_extended_slice(&self, buffer: Buffer) -> &[T] {
        let len = buffer.capacity.min(buffer.len + 1);
        self.get_slice(Buffer { len, ..buffer })
    }

    /// Appends `value` to `buffer`, whose length will never exceed `max_len`.
    #[inline(always)]
    pub(super) fn push_value(&mut self, buffer: &mut Buffer, value: T, max_len: usize) {
        if buffer.is_full() {
            self.grow_buffer(buffer, value.clone(), max_len);
        }
        self.regions[buffer.region as usize][buffer.start as usize + buffer.len] = value;
        buffer.len += 1;
    }

    /// Makes the memory of `buffer` available to other buffers. It must not be used again.
    pub(super) fn release_buffer(&mut self, buffer: Buffer) {
        match buffer.capacity {
            0 => {}
            1..=MAX_SHARED_CAPACITY => {
                self.free_buffers[buffer.capacity].push((buffer.region, buffer.start))
            }
            _ => {
                self.regions[buffer.region as usize] = Vec::new();
                self.free_regions.push(buffer.region);
            }
        }
    }

    #[inline(never)]
    fn grow_buffer(&mut self, buffer: &mut Buffer, filler: T, max_len: usize) {
        if buffer.capacity > MAX_SHARED_CAPACITY {
            let region = &mut self.regions[buffer.region as usize];
            if region.len() == region.capacity() {
                region.reserve_exact(region.len().min(max_len - region.len()));
            }
            region.push(filler);
            buffer.capacity += 1;
            return;
        }
        let capacity = match buffer.capacity {
            0 => MIN_CAPACITY.min(max_len),
            MAX_SHARED_CAPACITY => MAX_SHARED_CAPACITY + 1,
            capacity if 4 * capacity >= max_len && max_len <= MAX_SHARED_CAPACITY => max_len,
            capacity => 2 * capacity,
        };
        let grown_buffer = Buffer {
            len: buffer.len,
            ..self.allocate_buffer(capacity, filler)
        };
        for index in 0..buffer.len {
            self.get_slice_mut(grown_buffer)[index] = self.get_slice(*buffer)[index].clone();
        }
        self.release_buffer(std::mem::replace(buffer, grown_buffer));
    }

    fn allocate_buffer(&mut self, capacity: usize, filler: T) -> Buffer {
        let region_index = if capacity > MAX_SHARED_CAPACITY {
            self.add_region(2 * MAX_SHARED_CAPACITY)
        } else if let Some((region, start)) = self.free_buffers[capacity].pop() {
            return Buffer {
                region,
                start,
                len: 0,
                capacity,
            };
        } else {
            let region = &self.regions[self.shared_region];
            if region.len() + MAX_PADDING_LEN + capacity > region.capacity() {
                let len =
                    (8 * region.capacity()).clamp(2 * MAX_SHARED_CAPACITY, MAX_SHARED_REGION_LEN);
                self.shared_region = self.add_region(len);
            }
            self.shared_region
        };
        let region = &mut self.regions[region_index];
        let mut start = region.len();
        // A small buffer that fills whole cache lines is aligned to them.
        if (capacity * size_of::<T>()).is_multiple_of(CACHE_LINE_LEN)
            && capacity <= MAX_SHARED_CAPACITY
            && let padding_len @ ..=MAX_PADDING_LEN =
                region.as_ptr_range().end.align_offset(CACHE_LINE_LEN)
        {
            start += padding_len;
        }
        region.resize(start + capacity, filler);
        Buffer {
            region: region_index
                .try_into()
                .expect("2^32 regions exceed any memory"),
            start: start as u32,
            len: 0,
            capacity,
        }
    }

    /// Returns the index of a new, empty region.
    fn add_region(&mut self, capacity: usize) -> usize {
        let mut region = Vec::with_capacity(capacity);
        advise_huge_pages(region.spare_capacity_mut());
        if let Some(index) = self.free_regions.pop() {
            self.regions[index as usize] = region;
            return index as usize;
        }
        self.regions.push(region);
        self.regions.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_behave_like_vectors() {
        let mut rng = fastrand::Rng::with_seed(11);
        for max_len in [1, 3, 4, 5, 10, 16, 17, 31, 32, 33, 70, usize::MAX] {
            let mut arena = Arena::default();
            let mut pairs = vec![(Buffer::default(), Vec::new()); 20];
            for value in 0..20_000 {
                let (buffer, expected) = &mut pairs[rng.usize(..20)];
                match rng.u8(..100) {
                    0 => {
                        arena.release_buffer(std::mem::take(buffer));
                        expected.clear();
                    }
                    1 => {
                        expected.truncate(rng.usize(..50));
                        buffer.truncate(expected.len());
                    }
                    _ if expected.len() < max_len => {
                        arena.push_value(buffer, value, max_len);
                        expected.push(value);
                    }
                    _ => {}
                }
                assert_eq!(arena.get_slice(*buffer), expected);
            }
            let region_count = arena.regions.len();
            assert!(region_count < 30, "{region_count} regions were not reused");
        }
    }
}
