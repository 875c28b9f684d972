//! Finds references in x86-64 code by the bytes around them, without decoding instructions.
//!
//! A vector filter selects the indices where a reference may start. A false positive costs only
//! bytes in the delta.

use std::hint::select_unpredictable;

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

use super::reference::{Field, Reference, read_word};
use super::region::{AddressSpace, Region, RegionKind};
use crate::hash::simd;

/// The number of bytes before a word that decide whether it is a reference.
const CONTEXT_LEN: usize = 4;
/// The number of indices that the filter tests at once.
const BLOCK_LEN: usize = 64;
const WINDOW_LEN: usize = CONTEXT_LEN + BLOCK_LEN + 4;
/// The number of candidates that are extracted from a block at once.
const BATCH_LEN: usize = 8;
/// Smaller values are more often constants than addresses or offsets from the base.
const MIN_ADDRESS_VALUE: u32 = 1 << 16;
/// The maximum distance between an entry of a jump table within code and its target.
const MAX_CASE_DISTANCE: u32 = 1 << 15;
const LEA_OPCODE: u8 = 0x8d;
/// For the common opcodes, the length of the immediate between a displacement and the end of the
/// instruction, which the displacement is relative to.
const IMMEDIATE_LENS: [u8; 256] = {
    let mut lens = [0; 256];
    [lens[0x80], lens[0x83], lens[0xc6], lens[0xf6]] = [1; 4];
    [lens[0x81], lens[0xc7]] = [4; 2];
    lens
};

/// Appends the references in `bytes` to `references`, and the targets of RIP-relative LEA
/// instructions, which may be jump tables, to `table_starts`.
pub(super) fn find_references(
    bytes: &[u8],
    region: &Region,
    space: &AddressSpace,
    references: &mut Vec<Reference>,
    table_starts: &mut Vec<u32>,
) {
    for index in find_candidates(simd::level(), bytes, region, space) {
        let index = index as usize;
        if references
            .last()
            .is_some_and(|last| index < last.index as usize + 4)
        {
            continue;
        }
        let Some(reference) = parse_reference(bytes, index, region, space) else {
            continue;
        };
        // An operand byte that resembles an opcode often precedes a real branch.
        if matches!(bytes[index], 0xe8 | 0xe9)
            && parse_reference(bytes, index + 1, region, space).is_some()
        {
            continue;
        }
        if (bytes[index - 2] == LEA_OPCODE) & reference.target.is_multiple_of(4) {
            table_starts.push(reference.target);
        }
        references.push(reference);
    }
}

/// Returns increasing indices that include every one where [`parse_reference`] succeeds.
fn find_candidates(level: Level, bytes: &[u8], region: &Region, space: &AddressSpace) -> Vec<u32> {
    let address_values = (region.kind != RegionKind::X86).then(|| {
        let start = space.targets.start.checked_sub(region.base);
        // If the offsets from the base wrap around, any value is possible.
        let (min, max) = start.map_or((0, u32::MAX), |start| {
            (start, space.targets.end.wrapping_sub(region.base))
        });
        [min.max(MIN_ADDRESS_VALUE), max].map(u32::to_le_bytes)
    });
    let mut candidates = Vec::with_capacity(bytes.len() / 8);
    dispatch!(level, simd => {
        for block_start in (CONTEXT_LEN..bytes.len()).step_by(BLOCK_LEN) {
            let remaining = &bytes[block_start - CONTEXT_LEN..];
            let mut padded;
            let window = match remaining.first_chunk() {
                Some(window) => window,
                None => {
                    padded = [0; WINDOW_LEN];
                    padded[..remaining.len()].copy_from_slice(remaining);
                    &padded
                }
            };
            let mut bits = filter_displacements(simd, window);
            if let Some(bounds) = address_values {
                bits |= filter_addresses(simd, window, bounds, region);
            }
            // A fixed number of stores avoids a mispredicted branch for each block.
            while bits != 0 {
                let len = candidates.len() + (bits.count_ones() as usize).min(BATCH_LEN);
                let mut batch = [0; BATCH_LEN];
                for index in &mut batch {
                    *index = block_start as u32 + bits.trailing_zeros();
                    bits &= bits.wrapping_sub(1);
                }
                candidates.extend_from_slice(&batch);
                candidates.truncate(len);
            }
        }
    });
    candidates
}

/// Returns the byte at `distance` from each index of the block in `window`.
#[inline(always)]
fn load_bytes<S: Simd>(simd: S, window: &[u8; WINDOW_LEN], distance: isize) -> u8x64<S> {
    u8x64::from_slice(
        simd,
        &window[CONTEXT_LEN.strict_add_signed(distance)..][..BLOCK_LEN],
    )
}

/// Returns a bit for each index of the block in `window` where a displacement may start.
#[inline(always)]
fn filter_displacements<S: Simd>(simd: S, window: &[u8; WINDOW_LEN]) -> u64 {
    let last = load_bytes(simd, window, -1);
    let is_conditional = load_bytes(simd, window, -2).simd_eq(0x0f) & (last & 0xf0).simd_eq(0x80);
    ((last & 0xfe).simd_eq(0xe8) | is_conditional | (last & 0xc7).simd_eq(0x05)).to_bitmask()
}

/// Returns a bit for each index of the block in `window` where [`is_address`] may hold, and the high
/// 16 bits of the word are within those of the little-endian `min` and `max`.
#[inline(always)]
fn filter_addresses<S: Simd>(
    simd: S,
    window: &[u8; WINDOW_LEN],
    [min, max]: [[u8; 4]; 2],
    region: &Region,
) -> u64 {
    let third = load_bytes(simd, window, 2);
    let high = load_bytes(simd, window, 3);
    let is_in_range = (high.simd_gt(min[3]) | high.simd_eq(min[3]) & third.simd_ge(min[2]))
        & (high.simd_lt(max[3]) | high.simd_eq(max[3]) & third.simd_le(max[2]));
    let modrm = load_bytes(simd, window, -2);
    let mut has_context = (modrm & 0x47).simd_eq(0x04);
    if region.kind == RegionKind::X86BaseRelative {
        let aligned_bits = 0x1111_1111_1111_1111 << (region.address.wrapping_neg() % 4);
        return is_in_range.to_bitmask() & (has_context.to_bitmask() | aligned_bits);
    }
    let last = load_bytes(simd, window, -1);
    has_context |= (last & 0xc0).simd_eq(0x80) | last.simd_eq(0x68);
    for distance in -4..=-2 {
        let opcode = load_bytes(simd, window, distance);
        has_context |= opcode.simd_eq(0x81) | opcode.simd_eq(0xc7);
    }
    (is_in_range & has_context).to_bitmask()
}

/// Tests for CALL, JMP or a conditional jump with a 32-bit displacement.
#[inline(always)]
fn is_branch(second_last: u8, last: u8) -> bool {
    (last & 0xfe == 0xe8) | (second_last == 0x0f) & (last & 0xf0 == 0x80)
}

#[inline(always)]
fn is_rip_relative(modrm: u8) -> bool {
    modrm & 0xc7 == 0x05
}

/// Returns the reference whose word is at `index`, which must be at least [`CONTEXT_LEN`].
#[inline(always)]
fn parse_reference(
    bytes: &[u8],
    index: usize,
    region: &Region,
    space: &AddressSpace,
) -> Option<Reference> {
    let value = read_word(bytes, index)?;
    let context = read_word(bytes, index - CONTEXT_LEN)?.to_le_bytes();
    let [.., opcode, last] = context;
    let address = region.get_address(index);
    if region.kind != RegionKind::X86 && value >= MIN_ADDRESS_VALUE {
        let target = region.base.wrapping_add(value);
        if space.targets.contains(&target) && is_address(region.kind, context, address, target) {
            return Some(Reference::new(index, Field::Word, target, region.base));
        }
    }
    // The kinds of instruction alternate unpredictably, so this code avoids branches on them.
    let is_branch = is_branch(opcode, last);
    let immediate_len = select_unpredictable(is_branch, 0, IMMEDIATE_LENS[usize::from(opcode)]);
    let target = address
        .wrapping_add(4 + u32::from(immediate_len))
        .wrapping_add(value);
    let valid_targets = select_unpredictable(is_branch, &space.code, &space.targets);
    ((is_branch | is_rip_relative(last)) & valid_targets.contains(&target))
        .then(|| Reference::new(index, Field::Word, target, address))
}

/// Tests whether the word at `address`, which follows `context`, is an offset from the base.
fn is_address(kind: RegionKind, context: [u8; 4], address: u32, target: u32) -> bool {
    let [.., modrm, last] = context;
    let is_indexed_displacement = modrm & 0xc7 == 0x84;
    if kind == RegionKind::X86BaseRelative {
        let is_case = address.is_multiple_of(4) && address.abs_diff(target) < MAX_CASE_DISTANCE;
        return is_indexed_displacement || is_case;
    }
    match context {
        _ if is_indexed_displacement => true,
        // An index without a base register.
        _ if modrm & 0xc7 == 0x04 && last & 7 == 5 => true,
        // CMP with RAX.
        [_, _, 0x48, 0x3d] => true,
        _ if is_rip_relative(last) => false,
        // MOV to a register, or PUSH.
        [.., 0xb8..=0xbf | 0x68] => true,
        // MOV or an arithmetic operation, with a ModRM byte and up to 2 more before the immediate.
        [_, _, 0x81 | 0xc7, _] | [_, 0x81 | 0xc7, 0x40..=0x7f, _] => true,
        [0x81 | 0xc7, 0x44 | 0x7c, _, _] => true,
        // A load with a base register.
        [_, _, 0x63 | 0x8b | 0x8d | 0xb6 | 0xb7, 0x80..=0xbf] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_passes_every_reference_at_every_simd_level() {
        const ALPHABET: &[u8] =
            b"\0\0\0\0\x01\xff\x04\x05\x0f\x3d\x41\x44\x48\x68\x81\x84\x8b\xb8\xc7\xe8";
        let mut random = fastrand::Rng::with_seed(1);
        for kind in &RegionKind::ALL[..3] {
            for (base, address) in [
                (0, 0x41_0000),
                (0x1000, 0x41_0001),
                (0xff00_0000, 0x41_0003),
            ] {
                let bytes: Vec<u8> = (0..20_011)
                    .map(|_| ALPHABET[random.usize(..ALPHABET.len())])
                    .collect();
                let len = bytes.len() as u32;
                let region = Region {
                    kind: *kind,
                    offset: 0,
                    len,
                    address,
                    base,
                };
                let space = AddressSpace {
                    high_bits: 0,
                    targets: 0x5_0000..0x144_0000,
                    code: 0x40_0000..0x50_0000,
                };
                let is_reference = |&index: &u32| {
                    parse_reference(&bytes, index as usize, &region, &space).is_some()
                };
                let expected: Vec<u32> = (CONTEXT_LEN as u32..len).filter(is_reference).collect();
                assert!(expected.len() > 100, "{region:?}: {}", expected.len());
                for level in simd::all_levels() {
                    let mut candidates = find_candidates(level, &bytes, &region, &space);
                    candidates.retain(is_reference);
                    assert_eq!(candidates, expected, "{region:?}");
                }
            }
        }
    }
}
