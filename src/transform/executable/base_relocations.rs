//! Rebuilds PE's base relocation table. It groups addresses by page, so a shift changes its
//! structure and not only its values.

use super::reference::read_word;
use super::shift_map::ShiftMap;

const BLOCK_HEADER_LEN: usize = 8;
const PAGE_MASK: u32 = 0xfff;
/// The type of an entry for a 64-bit pointer, in the entry's high 4 bits.
const DIR64_TYPE: u32 = 0xa000;

/// Replaces the table in `bytes` with that of the shifted addresses, truncated or padded with zeros
/// to the same length. `base` is the address that the table's offsets are relative to.
pub(super) fn rebuild_table(bytes: &mut [u8], base: u32, map: &ShiftMap) {
    let base_shift = map.get_shift(base);
    let mut offsets = read_offsets(bytes);
    for offset in &mut offsets {
        let shift = map.get_shift(base.wrapping_add(*offset));
        *offset = offset.wrapping_add(shift).wrapping_sub(base_shift);
    }
    offsets.sort_unstable();
    let mut table = Vec::with_capacity(bytes.len());
    for block in offsets.chunk_by(|a, b| a & !PAGE_MASK == b & !PAGE_MASK) {
        let block_len = (BLOCK_HEADER_LEN + 2 * block.len()).next_multiple_of(4);
        let block_end = table.len() + block_len;
        table.extend((block[0] & !PAGE_MASK).to_le_bytes());
        table.extend((block_len as u32).to_le_bytes());
        for offset in block {
            table.extend(((DIR64_TYPE | offset & PAGE_MASK) as u16).to_le_bytes());
        }
        table.resize(block_end, 0);
    }
    table.resize(bytes.len(), 0);
    bytes.copy_from_slice(&table);
}

/// Returns the offsets of the 64-bit pointers that `table` lists, up to its first invalid block.
fn read_offsets(mut table: &[u8]) -> Vec<u32> {
    let mut offsets = Vec::new();
    while let Some(page) = read_word(table, 0)
        && let Some(block_len) = read_word(table, 4)
        && let Some(entries) = table.get(BLOCK_HEADER_LEN..block_len as usize)
    {
        for &entry in entries.as_chunks().0 {
            let entry = u32::from(u16::from_le_bytes(entry));
            if entry & !PAGE_MASK == DIR64_TYPE {
                offsets.push(page.wrapping_add(entry & PAGE_MASK));
            }
        }
        table = &table[block_len as usize..];
    }
    offsets
}
