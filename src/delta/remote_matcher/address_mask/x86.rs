//! The fields of x86-64 code: the 32-bit displacements of calls, far jumps and RIP-relative
//! operands.

const FIELD_LEN: usize = size_of::<u32>();
/// The number of bytes before a field that identify its instruction.
const OPCODE_LEN: usize = 2;
/// A shorter jump usually stays within its function, so a rebuild does not change it.
const MIN_JUMP_DISTANCE: u32 = 1 << 14;

/// The opcodes that commonly have a RIP-relative operand. For those that start with `0f`, this is
/// the second byte.
const MEMORY_OPCODES: [u8; 17] = [
    0x10, 0x11, 0x28, 0x39, 0x3b, 0x63, 0x6f, 0x80, 0x83, 0x88, 0x89, 0x8b, 0x8d, 0xb6, 0xc6, 0xc7,
    0xff,
];
const IS_MEMORY_OPCODE: [bool; 256] = {
    let mut table = [false; 256];
    let mut index = 0;
    while index < MEMORY_OPCODES.len() {
        table[MEMORY_OPCODES[index] as usize] = true;
        index += 1;
    }
    table
};

/// Calls `on_field` with the index of each field of `bytes`, in ascending order.
pub(super) fn for_each_field(bytes: &[u8], mut on_field: impl FnMut(usize)) {
    const BATCH_LEN: usize = 1024;
    const WINDOW_LEN: usize = OPCODE_LEN + FIELD_LEN;
    let window_count = bytes.len().saturating_sub(WINDOW_LEN - 1);
    let mut min_start = 0;
    for batch_start in (0..window_count).step_by(BATCH_LEN) {
        let batch = &bytes[batch_start..];
        let mut flags = [0; BATCH_LEN];
        let batch_len = BATCH_LEN.min(window_count - batch_start);
        // This test has no branches, so the compiler vectorizes it. `is_candidate` completes it.
        let operands = batch[1..].iter().zip(&batch[WINDOW_LEN - 1..]);
        for (flag, (&byte, &high_byte)) in flags[..batch_len].iter_mut().zip(operands) {
            let may_precede_field = (byte & 0xfe == 0xe8) | (byte & 0xc7 == 0x05);
            *flag = u8::from(is_near(high_byte) & may_precede_field);
        }
        let opcodes = batch.iter().zip(&batch[1..]);
        for (flag, (&first, &second)) in flags[..batch_len].iter_mut().zip(opcodes) {
            *flag |= u8::from((first == 0x0f) & (second & 0xf0 == 0x80));
        }
        for (word_index, word) in flags.as_chunks().0.iter().enumerate() {
            let mut bits = u64::from_le_bytes(*word);
            while bits != 0 {
                let start = batch_start + 8 * word_index + bits.trailing_zeros() as usize / 8;
                bits &= bits - 1;
                if bytes[start..].first_chunk().is_some_and(is_candidate) {
                    if start >= min_start {
                        on_field(start + OPCODE_LEN);
                    }
                    min_start = start + FIELD_LEN + 1;
                }
            }
        }
    }
}

/// Returns true if a displacement with `high_byte` is within 64 MiB.
fn is_near(high_byte: u8) -> bool {
    high_byte.wrapping_add(4) < 8
}

/// Returns true if the last four bytes of `window` look like a displacement that a rebuild changes.
fn is_candidate(window: &[u8; OPCODE_LEN + FIELD_LEN]) -> bool {
    let [first, second, field @ ..] = *window;
    let is_relocated = match (first, second) {
        (_, 0xe8) => true,
        (_, 0xe9) | (0x0f, 0x80..=0x8f) => {
            i32::from_le_bytes(field).unsigned_abs() >= MIN_JUMP_DISTANCE
        }
        (opcode, mod_rm) => mod_rm & 0xc7 == 0x05 && IS_MEMORY_OPCODE[usize::from(opcode)],
    };
    is_relocated && is_near(field[FIELD_LEN - 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_a_candidate_without_another_just_before_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = [0xe8, 0xe9, 0x0f, 0x84, 0x8d, 0x05, 0x00, 0xff, 0x90];
        let bytes: Vec<u8> = (0..10_000)
            .map(|_| alphabet[random.usize(..alphabet.len())])
            .collect();
        let is_candidate_at = |start: usize| bytes[start..].first_chunk().is_some_and(is_candidate);
        let expected: Vec<_> = (0..bytes.len())
            .filter(|&start| {
                is_candidate_at(start) && !(start.saturating_sub(4)..start).any(is_candidate_at)
            })
            .map(|start| start + OPCODE_LEN)
            .collect();
        let mut indices = Vec::new();
        for_each_field(&bytes, |index| indices.push(index));
        assert!(expected.len() > 100);
        assert_eq!(indices, expected);
    }

    #[test]
    fn only_relocated_displacements_are_masked() {
        for (instruction, is_masked) in [
            ([0x90, 0xe8, 0x10, 0, 0, 0], true),
            ([0x90, 0xe8, 0, 0, 0, 0xfc], true),
            ([0x90, 0xe8, 0, 0, 0, 0x04], false),
            ([0x90, 0xe9, 0, 0x40, 0, 0], true),
            ([0x90, 0xe9, 0xff, 0x3f, 0, 0], false),
            ([0x0f, 0x85, 0, 0, 0xff, 0xff], true),
            ([0x8d, 0x3d, 1, 2, 3, 0], true),
            ([0x8d, 0x45, 1, 2, 3, 0], false),
            ([0x90, 0x05, 1, 2, 3, 0], false),
        ] {
            let mut indices = Vec::new();
            for_each_field(&instruction, |index| indices.push(index));
            assert_eq!(indices == [2], is_masked, "{instruction:02x?}");
        }
    }
}
