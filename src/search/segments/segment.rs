//! One segment of an input.

use std::ops::{Deref, Range};

use rayon::iter::Either;

use crate::concurrency::Buffer;

/// A range of the input, with enough context on both sides to find the matches that start in it.
pub(in crate::search) struct Segment<'a> {
    /// The input offset of the first byte, which is part of the look-behind.
    pub(in crate::search) base: u64,
    /// The indices at which this segment's matches may start. The bodies partition the input.
    pub(in crate::search) body: Range<usize>,
    pub(in crate::search) is_last: bool,
    /// Whether the body contained a NUL, which was replaced with a line feed.
    pub(in crate::search) is_binary: bool,
    /// A borrowed part of an in-memory input, or a read buffer.
    pub(super) bytes: Either<&'a [u8], Buffer>,
}

impl Deref for Segment<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Segment<'_> {
    /// Converts an `index` in this segment to an input offset.
    #[inline(always)]
    pub(in crate::search) fn to_offset(&self, index: usize) -> u64 {
        self.base + index as u64
    }

    /// Whether this is the last segment, and its last line has no line feed.
    pub(in crate::search) fn ends_without_line_feed(&self) -> bool {
        self.is_last
            && self[self.body.clone()]
                .last()
                .is_some_and(|&last| last != b'\n')
    }
}

/// How the bytes of an input are interpreted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::search) enum ContentKind {
    Bytes,
    Lines,
    /// Lines that are terminated by a line feed or a NUL.
    LinesOrBinary,
}
