//! Finds references in data and in the tables of ELF and PE. Each function appends the references
//! in `bytes` to `references`, in order.

use super::reference::{ELF_ENTRY_LEN, Field, Reference, read_entries, read_word};
use super::region::{AddressSpace, Region, RegionKind};

/// The offsets of the fields of a frame description entry (FDE) of `.eh_frame`.
const FDE_CIE_POINTER: usize = 4;
const FDE_FUNCTION_START: usize = 8;
const FDE_FUNCTION_LEN: usize = 12;
const FDE_AUGMENTATION_LEN: usize = 16;
const FDE_EXCEPTION_TABLE: usize = 17;

/// `table_starts` are the sorted addresses where a jump table may start.
pub(super) fn find_data_references(
    bytes: &[u8],
    region: &Region,
    space: &AddressSpace,
    table_starts: &[u32],
    references: &mut Vec<Reference>,
) {
    let mut table_starts =
        &table_starts[table_starts.partition_point(|&start| start < region.address)..];
    let mut table = None;
    for (index, [value]) in read_entries(bytes) {
        let address = region.get_address(index);
        while let Some((&start, later_starts)) = table_starts.split_first()
            && start <= address
        {
            table = (start == address).then_some(start);
            table_starts = later_starts;
        }
        table = table.filter(|start| space.code.contains(&start.wrapping_add(value)));
        let origin = if let Some(start) = table {
            start
        } else if space.targets.contains(&value)
            && index.is_multiple_of(8)
            && read_word(bytes, index + 4) == Some(space.high_bits)
        {
            0
        } else if region.kind == RegionKind::BaseRelativeData
            && value != 0
            && space.targets.contains(&region.base.wrapping_add(value))
        {
            region.base
        } else {
            continue;
        };
        references.push(Reference::from_offset(index, origin, value));
    }
}

pub(super) fn find_self_relative_references(
    bytes: &[u8],
    region: &Region,
    space: &AddressSpace,
    references: &mut Vec<Reference>,
) {
    for (index, [value]) in read_entries(bytes) {
        let reference = Reference::from_offset(index, region.get_address(index), value);
        if space.targets.contains(&reference.target) {
            references.push(reference);
        }
    }
}

/// Returns the length of the `.eh_frame` record at the start of `bytes`, if it is complete.
pub(super) fn get_call_frame_len(bytes: &[u8]) -> Option<usize> {
    let len = (read_word(bytes, 0)? as usize).checked_add(4)?;
    (len <= bytes.len()).then_some(len)
}

pub(super) fn find_call_frame_references(
    bytes: &[u8],
    region: &Region,
    references: &mut Vec<Reference>,
) {
    let mut start = 0;
    while let Some(len) = get_call_frame_len(&bytes[start..]) {
        let record = &bytes[start..start + len];
        let read_relative = |field: usize| {
            let value = read_word(record, field).filter(|&value| value != 0)?;
            Some(Reference::from_offset(
                start + field,
                region.get_address(start + field),
                value,
            ))
        };
        if let Some(cie_distance @ 1..) = read_word(record, FDE_CIE_POINTER)
            && let Some(function) = read_relative(FDE_FUNCTION_START)
            && let Some(function_len) = read_word(record, FDE_FUNCTION_LEN)
        {
            // The CIE pointer is subtracted from its address, so the CIE is the origin.
            let index = start + FDE_CIE_POINTER;
            let cie = region.get_address(index).wrapping_sub(cie_distance);
            references.push(Reference::from_offset(index, cie, cie_distance));
            references.push(function);
            references.push(create_end_offset(
                start + FDE_FUNCTION_LEN,
                function.target,
                function_len,
            ));
            if record.get(FDE_AUGMENTATION_LEN) == Some(&4) {
                references.extend(read_relative(FDE_EXCEPTION_TABLE));
            }
        }
        start += len;
    }
}

pub(super) fn find_symbol_references(
    bytes: &[u8],
    region: &Region,
    space: &AddressSpace,
    references: &mut Vec<Reference>,
) {
    for (index, [name, _, value, _, size, _]) in read_entries(bytes) {
        references.push(Reference::from_offset(index, region.base, name));
        if space.targets.contains(&value) {
            references.push(Reference::from_offset(index + 8, 0, value));
            if size != 0 && space.code.contains(&value) {
                references.push(create_end_offset(index + 16, value, size));
            }
        }
    }
}

pub(super) fn find_relocation_references(
    bytes: &[u8],
    region: &Region,
    space: &AddressSpace,
    references: &mut Vec<Reference>,
) {
    for (index, [address, _, _, symbol, addend, _]) in read_entries(bytes) {
        references.push(Reference::from_offset(index, 0, address));
        if symbol != 0 {
            let target = region
                .base
                .wrapping_add(symbol.wrapping_mul(ELF_ENTRY_LEN as u32));
            references.push(Reference::new(
                index + 12,
                Field::SymbolIndex,
                target,
                region.base,
            ));
        } else if space.targets.contains(&addend) {
            references.push(Reference::from_offset(index + 16, 0, addend));
        }
    }
}

pub(super) fn find_function_references(
    bytes: &[u8],
    region: &Region,
    references: &mut Vec<Reference>,
) {
    for (index, [start, end, unwind_info]) in read_entries(bytes) {
        references.extend([
            Reference::from_offset(index, region.base, start),
            create_end_offset(index + 4, region.base, end),
            Reference::from_offset(index + 8, region.base, unwind_info),
        ]);
    }
}

/// Like [`Reference::from_offset`] for the end of a function, which moves with the function's last byte.
fn create_end_offset(index: usize, origin: u32, value: u32) -> Reference {
    Reference::from_offset(index, origin, value.wrapping_sub(1))
}
