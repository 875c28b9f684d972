//! Finds the references in the regions of an executable.

use std::ops::Range;

use super::reference::Reference;
use super::region::{AddressSpace, Region, RegionKind};
use super::{aarch64, go, tables, x86};
use crate::concurrency::map_if_large;

/// Calls `visit` with the index, the bytes and the references of each of `regions`, in parallel,
/// and returns its results in order. `regions` must be sorted, disjoint and within `executable`.
///
/// The references of a region are sorted, and their words are disjoint and within the region.
pub(super) fn scan_regions<T: Send>(
    executable: &mut [u8],
    regions: &[Region],
    space: &AddressSpace,
    visit: impl Fn(usize, &mut [u8], Vec<Reference>) -> T + Sync,
) -> Vec<T> {
    let byte_count = executable.len();
    let ranges = regions.iter().map(Region::range);
    let (code, data) = split_ranges(executable, ranges)
        .enumerate()
        .partition(|(index, _)| regions[*index].kind.is_code());
    let scan_all = |items, table_starts: &[u32]| {
        map_if_large(
            byte_count as u64,
            items,
            |(index, bytes): (usize, &mut [u8])| {
                let (references, found_starts) =
                    scan_region(bytes, &regions[index], space, table_starts);
                ((index, visit(index, bytes, references)), found_starts)
            },
        )
    };
    // Only the code tells where the jump tables in the data start.
    let (mut results, table_starts): (Vec<_>, Vec<_>) = scan_all(code, &[]).into_iter().unzip();
    let mut table_starts = table_starts.concat();
    table_starts.sort_unstable();
    table_starts.dedup();
    results.extend(
        scan_all(data, &table_starts)
            .into_iter()
            .map(|(result, _)| result),
    );
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Returns the slices of `bytes` at `ranges`, which must be sorted and disjoint. Stops at the first
/// range that is not within `bytes`.
pub(super) fn split_ranges(
    mut bytes: &mut [u8],
    ranges: impl Iterator<Item = Range<usize>>,
) -> impl Iterator<Item = &mut [u8]> {
    let mut position = 0;
    ranges.map_while(move |range| {
        bytes.split_off_mut(..range.start - position)?;
        position = range.end;
        bytes.split_off_mut(..range.len())
    })
}

/// Returns the references in `region`, and the possible starts of jump tables that it refers to.
fn scan_region(
    bytes: &[u8],
    region: &Region,
    space: &AddressSpace,
    table_starts: &[u32],
) -> (Vec<Reference>, Vec<u32>) {
    let mut references = Vec::with_capacity(bytes.len() / 16);
    let mut found_starts = Vec::new();
    let output = &mut references;
    match region.kind {
        RegionKind::X86 | RegionKind::X86Absolute | RegionKind::X86BaseRelative => {
            x86::find_references(bytes, region, space, output, &mut found_starts);
        }
        RegionKind::Aarch64 => aarch64::find_references(bytes, region, space, output),
        RegionKind::Data | RegionKind::BaseRelativeData => {
            tables::find_data_references(bytes, region, space, table_starts, output);
        }
        RegionKind::SelfRelativeData => {
            tables::find_self_relative_references(bytes, region, space, output);
        }
        RegionKind::CallFrames => tables::find_call_frame_references(bytes, region, output),
        RegionKind::Symbols => tables::find_symbol_references(bytes, region, space, output),
        RegionKind::Relocations => tables::find_relocation_references(bytes, region, space, output),
        RegionKind::Functions => tables::find_function_references(bytes, region, output),
        RegionKind::BaseRelocations => {}
        RegionKind::GoFunctionIndex => go::find_index_references(bytes, region, space, output),
        RegionKind::GoFunctions => go::find_function_references(bytes, region, space, output),
    }
    (references, found_starts)
}
