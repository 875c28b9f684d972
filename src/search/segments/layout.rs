//! The sizes of a segment's parts, which depend on the finder's lookahead.

use crate::concurrency::Buffer;
use crate::search::finder::Finder;

/// A body of this length and its case-folded copy fit in the L2 cache.
const DEFAULT_BODY_LEN: usize = 256 << 10;

/// One character would suffice, but the kernel copies faster from the start of a cache line.
pub(super) const LOOK_BEHIND_LEN: usize = 64;

pub(super) fn compute_body_len(finder: &Finder) -> usize {
    DEFAULT_BODY_LEN.max(finder.lookahead_len)
}

/// Returns the maximum length of a segment, including its look-behind and lookahead.
pub(super) fn compute_capacity(finder: &Finder) -> usize {
    LOOK_BEHIND_LEN + compute_body_len(finder) + finder.lookahead_len
}

/// Returns a pooled buffer of `len` bytes. All have the same capacity, so that any can be reused.
pub(super) fn take_buffer(finder: &Finder, len: usize) -> Buffer {
    let mut buffer = finder.buffers.take(compute_capacity(finder));
    buffer.truncate(len);
    buffer
}
