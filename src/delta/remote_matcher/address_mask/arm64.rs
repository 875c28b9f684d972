//! The fields of ARM64 code: whole instructions that hold part of an address.

/// A shorter `B` usually stays within its function, so a rebuild does not change it.
const MIN_JUMP_INSTRUCTIONS: u32 = 1 << 12;
/// The instruction that adds the low 12 bits of an address is at most this far after its `ADRP`.
pub(super) const MAX_PAIR_DISTANCE: usize = 4;
const REGISTER_MASK: u32 = 0x1f;
const BRANCH_OPERAND_MASK: u32 = 0x03ff_ffff;
/// The two parts of the operand of `ADRP`.
const PAGE_OPERAND_MASK: u32 = 0x60ff_ffe0;

/// Calls `on_field` with the index of each field of `bytes`, which start at an instruction.
pub(super) fn for_each_field(bytes: &[u8], mut on_field: impl FnMut(usize)) {
    // For each register, the index from which the last `ADRP` to it is too distant.
    let mut pair_ends = [0; 32];
    for (index, word) in bytes.as_chunks().0.iter().enumerate() {
        let word = u32::from_le_bytes(*word);
        if is_near_adrp(word) {
            pair_ends[(word & REGISTER_MASK) as usize] = index + 1 + MAX_PAIR_DISTANCE;
            on_field(4 * index);
        } else if is_relocated_branch(word)
            | (has_low_address_bits(word)
                & (index < pair_ends[(word >> 5 & REGISTER_MASK) as usize]))
        {
            on_field(4 * index);
        }
    }
}

/// Returns true for `B` and `BL`.
fn is_branch(word: u32) -> bool {
    word & 0x7c00_0000 == 0x1400_0000
}

fn is_adrp(word: u32) -> bool {
    word & 0x9f00_0000 == 0x9000_0000
}

/// Returns true for an `ADRP` of a page within 256 MiB.
fn is_near_adrp(word: u32) -> bool {
    is_adrp(word) & matches!(word >> 19 & 0x1f, 0 | 0x1f)
}

/// Returns true for a `BL` or a far `B` within 32 MiB.
fn is_relocated_branch(word: u32) -> bool {
    let distance = ((word << 6).cast_signed() >> 6).unsigned_abs();
    let is_call = word >> 31 == 1;
    is_branch(word) & (distance < 1 << 23) & (is_call | (distance >= MIN_JUMP_INSTRUCTIONS))
}

/// Returns true for a 64-bit `ADD` of an immediate, and for a load or store at an unsigned offset.
fn has_low_address_bits(word: u32) -> bool {
    (word >> 22 == 0x244) | (word & 0x3b00_0000 == 0x3900_0000)
}

/// Replaces the operand of a branch or an `ADRP` at `offset` with the result of `combine` for it
/// and for `offset` in its unit. No other bit changes.
pub(super) fn map_operand(word: u32, offset: u32, combine: fn(u32, u32) -> u32) -> u32 {
    if is_branch(word) {
        word & !BRANCH_OPERAND_MASK | combine(word, offset >> 2) & BRANCH_OPERAND_MASK
    } else if is_adrp(word) {
        let page = combine(word >> 3 & 0x1f_fffc | word >> 29 & 3, offset >> 12);
        word & !PAGE_OPERAND_MASK | (page & 0x1f_fffc) << 3 | (page & 3) << 29
    } else {
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOP: u32 = 0xd503_201f;
    /// `adrp x1, +0x1000`
    const ADRP: u32 = 0xb000_0001;
    /// `add x0, x1, #8`
    const ADD: u32 = 0x9100_2020;
    /// `ldr x0, [x1, #8]`
    const LOAD: u32 = 0xf940_0420;

    fn find_field_numbers(words: &[u32]) -> Vec<usize> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let mut numbers = Vec::new();
        for_each_field(&bytes, |index| numbers.push(index / 4));
        numbers
    }

    #[test]
    fn calls_and_far_jumps_are_fields() {
        let words = [
            0x9400_0001,
            0x97ff_ffff,
            0x9500_0000,
            0x1400_0fff,
            0x1400_1000,
        ];
        assert_eq!(find_field_numbers(&words), [0, 1, 4]);
    }

    #[test]
    fn low_address_bits_are_a_field_only_shortly_after_their_page() {
        let other_register = ADD + (1 << 5);
        let words = [ADD, ADRP, ADD, other_register, NOP, LOAD, LOAD];
        assert_eq!(find_field_numbers(&words), [1, 2, 5]);
    }

    #[test]
    fn references_to_one_target_have_one_address() {
        let convert = |word, offset| map_operand(word, offset, u32::wrapping_add);
        assert_eq!(convert(0x9400_0001, 96), convert(0x97ff_ffff, 104));
        assert_eq!(convert(ADRP, 0x3008), convert(0x9000_0001, 0x4ffc));
    }
}
