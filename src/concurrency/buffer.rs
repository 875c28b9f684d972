//! Pooled byte buffers. The page faults of a new allocation cost more than filling it.

use std::ops::{Deref, DerefMut};

use super::object_pool::ObjectPool;

/// The size of a cache line, so that no vector load spans two lines.
const ALIGNMENT: usize = 64;

/// Returns `len` bytes of `buffer`, which grows if necessary, as the destination of a read at
/// `file_offset`. Their address has the alignment of that offset. On AMD's Zen 3, the kernel copies
/// three times slower if the destination is 1 to 31 bytes further into its page than the source,
/// and a large allocation starts 16 bytes into a page.
pub(crate) fn align_read_buffer(buffer: &mut Vec<u8>, file_offset: u64, len: usize) -> &mut [u8] {
    if buffer.len() < len + ALIGNMENT {
        buffer.resize(len + ALIGNMENT, 0);
    }
    let start = (file_offset as usize).wrapping_sub(buffer.as_ptr().addr()) % ALIGNMENT;
    &mut buffer[start..][..len]
}

/// A pool of aligned byte buffers. Clones share the pool.
#[derive(Clone, Default)]
pub(crate) struct BufferPool(ObjectPool<Vec<u8>>);

impl BufferPool {
    /// Returns a buffer of `len` bytes with unspecified content.
    pub(crate) fn take(&self, len: usize) -> Buffer {
        // Rounding up makes the allocation reusable for similar lengths. Pages that are never
        // accessed use no physical memory.
        let allocation = self
            .0
            .take()
            .filter(|allocation| allocation.len() >= len + ALIGNMENT)
            .unwrap_or_else(|| vec![0; len.next_power_of_two() + ALIGNMENT]);
        Buffer {
            start: allocation.as_ptr().addr().wrapping_neg() % ALIGNMENT,
            len,
            allocation,
            pool: self.clone(),
        }
    }
}

/// A byte buffer that returns to its pool when it is dropped.
pub(crate) struct Buffer {
    allocation: Vec<u8>,
    /// The first aligned index of `allocation`.
    start: usize,
    len: usize,
    pool: BufferPool,
}

impl Buffer {
    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.allocation[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.allocation[self.start..][..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.0.put(std::mem::take(&mut self.allocation));
    }
}
