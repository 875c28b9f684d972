//! Plain texts for the tests.

/// Returns `len` bytes of words, runs and noise, whose alphabet has `letter_count` letters.
pub(super) fn generate_text(rng: &mut fastrand::Rng, len: usize, letter_count: u8) -> Vec<u8> {
    let mut text = Vec::new();
    while text.len() < len {
        match rng.u8(..100) {
            0 => text.extend(std::iter::repeat_n(rng.u8(..3), rng.usize(..600))),
            1..40 if text.len() > 300 => {
                let start = rng.usize(text.len().saturating_sub(33000)..text.len() - 300);
                let max_len = 1 << rng.u8(2..9);
                text.extend_from_within(start..start + rng.usize(..max_len));
            }
            _ => text.extend((0..rng.u8(..6)).map(|_| b'a' + rng.u8(..letter_count))),
        }
    }
    text.truncate(len);
    text
}
