//! An exact count of distinct texts.

use super::key::PackedText;
use crate::window::stream::{Accepts, Distinct, Summary};

/// Short texts are stored inline in the hash table, which avoids a cache miss in each lookup.
#[derive(Clone, Default)]
pub struct DistinctTexts {
    short_texts: Distinct<PackedText>,
    long_texts: Distinct<Vec<u8>>,
}

impl DistinctTexts {
    pub(super) fn add_packed_text(&mut self, text: PackedText) {
        self.short_texts.add(&text);
    }

    /// Adds each of `texts`. The lookups of short texts are batched, to overlap their cache misses.
    pub(super) fn add_texts<'a>(&mut self, texts: impl Iterator<Item = &'a [u8]>) {
        let mut short_texts = Vec::with_capacity(texts.size_hint().1.unwrap_or(0));
        for text in texts {
            match PackedText::new(text) {
                Some(packed_text) => short_texts.push(packed_text),
                None => self.long_texts.add(text),
            }
        }
        self.short_texts.add_values(&short_texts);
    }
}

impl Summary for DistinctTexts {
    type Output = u64;

    #[inline]
    fn seal(&mut self) {
        self.short_texts.seal();
        self.long_texts.seal();
    }

    #[inline]
    fn evict(&mut self) {
        self.short_texts.evict();
        self.long_texts.evict();
    }

    #[inline]
    fn prefetch(&self) {
        self.short_texts.prefetch();
        self.long_texts.prefetch();
    }

    #[inline]
    fn value(&mut self) -> u64 {
        self.short_texts.value() + self.long_texts.value()
    }
}

impl Accepts<&[u8]> for DistinctTexts {
    #[inline]
    fn add(&mut self, text: &[u8]) {
        match PackedText::new(text) {
            Some(packed_text) => self.short_texts.add(&packed_text),
            None => self.long_texts.add(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_differ_in_one_byte_or_in_length_are_distinct() {
        let mut texts = DistinctTexts::default();
        for len in (0..20).chain(0..20) {
            for set_index in 0..=len {
                let text = Vec::from_iter((0..len).map(|index| u8::from(index == set_index)));
                texts.add(&text[..]);
            }
        }
        assert_eq!(texts.value(), (1..=20).sum::<u64>());
    }
}
