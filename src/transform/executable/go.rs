//! Finds references in the function tables of Go 1.20 and later (`.gopclntab`).
//!
//! Their words are offsets into several other tables. Each of those gets an unused range of
//! addresses as its origin, so its real position need not be known.

use super::reference::{Reference, read_entries, read_word};
use super::region::{AddressSpace, Region};

/// The length of a function descriptor before its lists of offsets.
const FIXED_LEN: usize = 44;
const PC_DATA_COUNT_OFFSET: usize = 28;
const FUNC_DATA_COUNT_OFFSET: usize = 43;

/// The tables that the offsets refer to. The discriminants are part of the format.
#[derive(Clone, Copy)]
enum Table {
    Descriptors = 1,
    Names = 2,
    PcValues = 3,
    Files = 4,
    FuncData = 5,
}

impl Table {
    fn get_origin(self, space: &AddressSpace) -> u32 {
        let table_len = space.targets.end.wrapping_sub(space.targets.start);
        space
            .targets
            .end
            .wrapping_add(table_len.wrapping_mul(self as u32))
    }
}

pub(super) fn find_index_references(
    bytes: &[u8],
    region: &Region,
    space: &AddressSpace,
    references: &mut Vec<Reference>,
) {
    for (index, [entry, descriptor]) in read_entries(bytes) {
        references.extend([
            Reference::from_offset(index, region.base, entry),
            Reference::from_offset(index + 4, Table::Descriptors.get_origin(space), descriptor),
        ]);
    }
}

/// Returns the length of the function descriptor at the start of `bytes`, with its padding, if it
/// is complete.
pub(super) fn get_descriptor_len(bytes: &[u8]) -> Option<usize> {
    let offset_count = u64::from(read_word(bytes, PC_DATA_COUNT_OFFSET)?)
        + u64::from(*bytes.get(FUNC_DATA_COUNT_OFFSET)?);
    let len = (FIXED_LEN as u64 + 4 * offset_count).next_multiple_of(8);
    usize::try_from(len).ok().filter(|&len| len <= bytes.len())
}

pub(super) fn find_function_references(
    bytes: &[u8],
    region: &Region,
    space: &AddressSpace,
    references: &mut Vec<Reference>,
) {
    let mut start = 0;
    while let Some(len) = get_descriptor_len(&bytes[start..]) {
        let descriptor = &bytes[start..start + len];
        let pc_data_count = read_word(descriptor, PC_DATA_COUNT_OFFSET).unwrap_or(0);
        let func_data_offset = FIXED_LEN + 4 * pc_data_count as usize;
        for (offset, [value]) in read_entries(descriptor) {
            let origin = match offset {
                // These values mean that there is no table, or are padding.
                _ if value == 0 || value == u32::MAX => continue,
                0 => region.base,
                4 => Table::Names.get_origin(space),
                16 | 20 | 24 => Table::PcValues.get_origin(space),
                32 => Table::Files.get_origin(space),
                _ if offset < FIXED_LEN => continue,
                _ if offset < func_data_offset => Table::PcValues.get_origin(space),
                _ => Table::FuncData.get_origin(space),
            };
            references.push(Reference::from_offset(start + offset, origin, value));
        }
        start += len;
    }
}
