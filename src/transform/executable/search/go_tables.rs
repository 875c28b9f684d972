//! Locates the function tables in the line table (`.gopclntab`) of Go 1.20 and later.

use std::ops::Range;

use crate::transform::executable::reference::read_word;

const MAGIC: &[u8] = b"\xf1\xff\xff\xff\0\0";
/// The offsets of the header's fields.
const FUNCTION_COUNT_OFFSET: usize = 8;
const TEXT_START_OFFSET: usize = 24;
const INDEX_START_OFFSET: usize = 64;
const INDEX_ENTRY_LEN: usize = 8;

/// Ranges within a line table.
pub(super) struct GoTables {
    pub(super) index: Range<usize>,
    pub(super) descriptors: Range<usize>,
    /// The address that the entry points are relative to. It is 0 if the loader sets it.
    pub(super) text_start: u32,
}

impl GoTables {
    /// Returns `None` if `section` is not a line table.
    pub(super) fn parse(section: &[u8]) -> Option<Self> {
        section.strip_prefix(MAGIC)?;
        let function_count = read_word(section, FUNCTION_COUNT_OFFSET)? as usize;
        let index_start = read_word(section, INDEX_START_OFFSET)? as usize;
        let index_end = index_start.checked_add(function_count.checked_mul(INDEX_ENTRY_LEN)?)?;
        let first_descriptor = read_word(section.get(index_start..)?, 4)?;
        let descriptors_start = index_start.checked_add(first_descriptor as usize)?;
        (index_end..=section.len())
            .contains(&descriptors_start)
            .then_some(Self {
                index: index_start..index_end,
                descriptors: descriptors_start..section.len(),
                text_start: read_word(section, TEXT_START_OFFSET)?,
            })
    }
}
