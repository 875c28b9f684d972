//! The key of a row, in a representation that is fast to hash and compare.

use crate::concurrency::prefetch;

/// The length of the longest text that fits in a [`PackedText`].
const MAX_PACKED_LEN: usize = 15;
const MAX_PREFETCH_LEN: usize = 64;

/// Up to 15 bytes, padded with zeros and followed by their length, as two big-endian words.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PackedText {
    high: u64,
    low: u64,
}

impl PackedText {
    /// Returns `None` if `text` is longer than [`MAX_PACKED_LEN`].
    #[inline(always)]
    pub fn new(text: &[u8]) -> Option<Self> {
        let len = text.len();
        if len > MAX_PACKED_LEN {
            return None;
        }
        // Two loads from the ends, which may overlap, cover every byte without a loop.
        let (high, low) = if let Some((front, back)) = text.first_chunk().zip(text.last_chunk()) {
            let low = u64::from_be_bytes(*back) << 8 << (8 * (MAX_PACKED_LEN - len));
            (u64::from_be_bytes(*front), low)
        } else if let Some((front, back)) = text.first_chunk().zip(text.last_chunk()) {
            let [front, back] = [front, back].map(|half| u64::from(u32::from_be_bytes(*half)));
            (front << 32 | back << (8 * (8 - len)), 0)
        } else {
            let prepend_byte = |word: u64, &byte: &u8| word >> 8 | u64::from(byte) << 56;
            (text.iter().rev().fold(0, prepend_byte), 0)
        };
        Some(Self {
            high,
            low: low | len as u64,
        })
    }

    #[inline(always)]
    pub(super) fn to_bits(self) -> u128 {
        u128::from(self.high) << 64 | u128::from(self.low)
    }

    /// A substitute for a longer text with this `hash`. It differs from every packed text.
    #[inline(always)]
    pub(super) fn from_hash(hash: u64) -> Self {
        Self {
            high: hash,
            low: u64::MAX,
        }
    }

    /// Whether this is a result of [`from_hash`](Self::from_hash).
    #[inline(always)]
    pub(super) fn is_hash(self) -> bool {
        self.low == u64::MAX
    }
}

/// A key that sorts in the byte order of its text. A short key is stored inline, which avoids a
/// cache miss in each hash table lookup.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    prefix: PackedText,
    /// The whole text, if it is longer than [`MAX_PACKED_LEN`].
    long_text: Option<Box<[u8]>>,
}

impl Key {
    #[inline(always)]
    pub(super) fn new(text: &[u8]) -> Self {
        match PackedText::new(text) {
            Some(prefix) => Self {
                prefix,
                long_text: None,
            },
            None => Self::from_long_text(text),
        }
    }

    #[inline]
    fn from_long_text(text: &[u8]) -> Self {
        Self {
            prefix: PackedText::new(&text[..MAX_PACKED_LEN]).expect("MAX_PACKED_LEN bytes fit"),
            long_text: Some(text.into()),
        }
    }

    /// Prefetches the key itself at `level` 0, and otherwise the start of its long text.
    #[inline(always)]
    pub(super) fn prefetch_level(&self, level: usize) {
        if level == 0 {
            prefetch(self);
        } else if let Some(text) = &self.long_text {
            prefetch(&text[..text.len().min(MAX_PREFETCH_LEN)]);
        }
    }

    /// Calls `on_text` with the key's text.
    pub(super) fn with_text<T>(&self, on_text: impl FnOnce(&[u8]) -> T) -> T {
        let words = [self.prefix.high, self.prefix.low].map(u64::to_be_bytes);
        let bytes = words.as_flattened();
        let short_text = &bytes[..bytes[MAX_PACKED_LEN].into()];
        on_text(self.long_text.as_deref().unwrap_or(short_text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_preserve_text_and_byte_order() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let mut left: Vec<u8> = (0..rng.usize(..20)).map(|_| rng.u8(..)).collect();
            let mut right = left.clone();
            for text in [&mut left, &mut right] {
                text.truncate(rng.usize(..24));
                text.extend((0..rng.usize(..3)).map(|_| [0, 1, 255][rng.usize(..3)]));
            }
            assert_eq!(Key::new(&left).with_text(<[u8]>::to_vec), left);
            let key_order = Key::new(&left).cmp(&Key::new(&right));
            assert_eq!(key_order, left.cmp(&right), "{left:?} {right:?}");
        }
    }
}
