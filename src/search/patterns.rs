//! A list of patterns in one contiguous buffer.

use crate::error::{Error, ErrorKind, Result};

/// The index of a pattern in its list.
pub(super) type PatternId = u32;

/// An index of this many patterns needs several gigabytes, regardless of their lengths.
const MAX_PATTERNS: usize = 1 << 27;

pub(super) const TOTAL_LEN_MESSAGE: &str =
    "the total length of the patterns must be less than 2 GiB";

/// A list of byte strings, with an overhead of four bytes per string.
///
/// Use it to build a long list incrementally for
/// [`Finder::with_patterns`](super::Finder::with_patterns), which does not copy it.
#[derive(Clone, Debug)]
pub struct Patterns {
    bytes: Vec<u8>,
    /// The start offset of each pattern in `bytes`, followed by the end offset of the last.
    bounds: Vec<u32>,
}

impl Default for Patterns {
    fn default() -> Self {
        Self {
            bytes: Vec::new(),
            bounds: vec![0],
        }
    }
}

impl Patterns {
    /// The maximum total length of the patterns: 2 GiB minus one byte.
    pub const MAX_BYTES: usize = i32::MAX as usize;

    /// Appends `pattern`. Its index is the previous length of the list.
    ///
    /// # Errors
    ///
    /// If `pattern` is empty, or the list would exceed [`MAX_BYTES`](Self::MAX_BYTES) or 2^27
    /// patterns.
    pub fn push(&mut self, pattern: &[u8]) -> Result<()> {
        if pattern.is_empty() {
            return Err(Error::invalid_option(format!(
                "pattern {} is empty",
                self.len()
            )));
        }
        if pattern.len() > Self::MAX_BYTES - self.bytes.len() {
            return Err(Error::invalid_option(TOTAL_LEN_MESSAGE));
        }
        if self.len() == MAX_PATTERNS {
            return Err(Error::invalid_option(
                "the number of patterns exceeds the limit of 2^27",
            ));
        }
        self.bytes
            .try_reserve(pattern.len())
            .and(self.bounds.try_reserve(1))
            .map_err(|cause| ErrorKind::Io(cause.into()))?;
        self.bytes.extend_from_slice(pattern);
        self.bounds.push(self.bytes.len() as u32);
        Ok(())
    }

    /// Returns the number of patterns.
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Returns true if the list has no patterns.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the pattern at `index`, or `None` if `index` is out of range.
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        (index < self.len()).then(|| self.by_id(index as PatternId))
    }

    #[inline(always)]
    pub(super) fn by_id(&self, id: PatternId) -> &[u8] {
        let bounds = &self.bounds[id as usize..][..2];
        &self.bytes[bounds[0] as usize..bounds[1] as usize]
    }

    pub(super) fn ids(&self) -> std::ops::Range<PatternId> {
        0..self.len() as PatternId
    }

    pub(super) fn lengths(&self) -> impl Iterator<Item = usize> {
        self.bounds
            .windows(2)
            .map(|pair| (pair[1] - pair[0]) as usize)
    }

    /// Returns the concatenation of all patterns.
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
