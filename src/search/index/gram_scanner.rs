//! Runs a gram filter over a text, in batches of *groups* of 64 start offsets.
//!
//! A filter has two stages. The first looks up the text's grams, and yields a bit mask for each
//! group. The second tests each set bit by a hash of the bytes from that offset on.

use std::ops::Range;

pub(super) const WORD_LEN: usize = 8;
pub(super) const MAX_WINDOW_LEN: usize = 4 * WORD_LEN;
/// The number of start offsets in one bit mask.
pub(super) const GROUP_LEN: usize = 64;
/// A group's samples and windows lie within this many bytes.
const GROUP_SPAN_LEN: usize = GROUP_LEN + MAX_WINDOW_LEN + WORD_LEN;
/// One for each bit of a word. A scan starts with one group, as its caller may stop at the first match.
const MAX_GROUPS_PER_BATCH: usize = u64::BITS as usize;

pub(super) trait GroupFilter {
    /// Sets the bit of each offset of `bytes` at which a pattern may start. The last group must
    /// have [`GROUP_SPAN_LEN`] bytes.
    fn fill_masks(&self, bytes: &[u8], masks: &mut [u64]);

    /// Returns true if a pattern may start at `bytes`, which has at least [`MAX_WINDOW_LEN`] bytes.
    fn is_candidate(&self, bytes: &[u8]) -> bool;
}

/// A set of hashes with one bit for each value of their top bits, so it has false positives.
pub(super) struct HashBits {
    words: Vec<u64>,
    shift: u32,
}

impl HashBits {
    pub(super) fn with_capacity(hash_count: usize) -> Self {
        const BITS_PER_HASH: usize = 256;
        const MAX_BIT_COUNT: usize = 1 << 22;
        let bit_count = (hash_count * BITS_PER_HASH)
            .next_power_of_two()
            .clamp(64, MAX_BIT_COUNT);
        Self {
            words: vec![0; bit_count / 64],
            shift: u64::BITS - bit_count.ilog2(),
        }
    }

    pub(super) fn insert(&mut self, hash: u64) {
        let index = (hash >> self.shift) as usize;
        self.words[index / 64] |= 1 << (index % 64);
    }

    #[inline(always)]
    pub(super) fn contains(&self, hash: u64) -> bool {
        let index = (hash >> self.shift) as usize;
        self.words[index / 64] >> (index % 64) & 1 != 0
    }
}

#[inline(always)]
pub(super) fn load_word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(
        *bytes[offset..]
            .first_chunk()
            .expect("the caller pads its bytes"),
    )
}

/// Makes a product with `multiplier` depend only on the first `len` bytes of a word.
pub(super) fn truncate_multiplier(multiplier: u64, len: usize) -> u64 {
    multiplier.unbounded_shl(8 * WORD_LEN.saturating_sub(len) as u32)
}

/// The scan of one text.
pub(super) struct GramScanner<'a, F> {
    filter: &'a F,
    text: &'a [u8],
    /// The offsets that the last batch has covered.
    batch: Range<usize>,
    /// The batch's candidates, relative to its start.
    starts: Vec<u16>,
    next_index: usize,
}

impl<'a, F: GroupFilter> GramScanner<'a, F> {
    pub(super) fn new(filter: &'a F, text: &'a [u8]) -> Self {
        Self {
            filter,
            text,
            batch: 0..0,
            starts: Vec::new(),
            next_index: 0,
        }
    }

    /// Returns the first candidate within `starts`, whose start must not decrease between calls.
    #[inline]
    pub(super) fn find_first(&mut self, starts: Range<usize>) -> Option<usize> {
        loop {
            while let Some(&start) = self.starts.get(self.next_index) {
                let offset = self.batch.start + usize::from(start);
                if offset >= starts.start {
                    return Some(offset).filter(|&offset| offset < starts.end);
                }
                self.next_index += 1;
            }
            let remaining = self.batch.end.max(starts.start)..starts.end.min(self.text.len());
            if remaining.is_empty() {
                return None;
            }
            self.scan_batch(remaining);
        }
    }

    fn scan_batch(&mut self, remaining: Range<usize>) {
        let bytes = &self.text[remaining.start..];
        let whole_group_count =
            (bytes.len() + GROUP_LEN).saturating_sub(GROUP_SPAN_LEN) / GROUP_LEN;
        let group_count = (2 * self.batch.len() / GROUP_LEN)
            .min(remaining.len().div_ceil(GROUP_LEN))
            .min(whole_group_count)
            .clamp(1, MAX_GROUPS_PER_BATCH);
        self.batch = remaining.start..remaining.start + group_count * GROUP_LEN;
        self.starts.clear();
        self.next_index = 0;
        if whole_group_count == 0 {
            let mut padded = [0; GROUP_SPAN_LEN];
            padded[..bytes.len()].copy_from_slice(bytes);
            self.find_starts(&padded, 1);
        } else {
            self.find_starts(bytes, group_count);
        }
    }

    /// Fills `starts` with the candidates in the first `group_count` groups of `bytes`.
    fn find_starts(&mut self, bytes: &[u8], group_count: usize) {
        let mut masks = [0; MAX_GROUPS_PER_BATCH];
        let masks = &mut masks[..group_count];
        self.filter.fill_masks(bytes, masks);
        // Which masks are empty is unpredictable, so they are skipped without a branch.
        let mut pending_groups =
            (masks.iter().rev()).fold(0, |groups: u64, &mask| groups << 1 | u64::from(mask != 0));
        let starts = &mut self.starts;
        while pending_groups != 0 {
            let group_index = pending_groups.trailing_zeros() as usize;
            pending_groups &= pending_groups - 1;
            let group_start = (group_index * GROUP_LEN) as u16;
            let mut mask = masks[group_index];
            while mask != 0 {
                starts.push(group_start + mask.trailing_zeros() as u16);
                mask &= mask - 1;
            }
        }
        // This loop is branchless, as its condition is unpredictable.
        let mut count = 0;
        for position in 0..starts.len() {
            let start = starts[position];
            starts[count] = start;
            count += usize::from(self.filter.is_candidate(&bytes[start.into()..]));
        }
        starts.truncate(count);
    }
}

#[cfg(test)]
pub(super) mod test_support {
    use std::ops::RangeInclusive;

    use super::*;

    /// Scans random texts with random jumps, for patterns with each range of `lens`. `create_filter`
    /// receives the patterns and the start of that range.
    pub(in crate::search::index) fn assert_finds_every_pattern<F: GroupFilter>(
        lens: impl Iterator<Item = RangeInclusive<usize>>,
        create_filter: impl Fn(&[&[u8]], usize) -> F,
    ) {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut false_count = 0;
        let mut offset_count = 0;
        for lens in lens.flat_map(|lens| std::iter::repeat_n(lens, 4)) {
            let text_len = rng.usize(*lens.end()..6000);
            let alphabet = [0, 1, b'a', 0xff];
            let text = Vec::from_iter((0..text_len).map(|_| alphabet[rng.usize(..4)]));
            let patterns =
                [0, text_len, rng.usize(..text_len), rng.usize(..text_len)].map(|start| {
                    let len = rng.usize(lens.clone());
                    &text[start.min(text_len - len)..][..len]
                });
            let is_match = |offset: usize| {
                patterns
                    .iter()
                    .any(|pattern| text[offset..].starts_with(pattern))
            };
            let filter = create_filter(&patterns, *lens.start());
            let mut scanner = GramScanner::new(&filter, &text);
            let mut position = 0;
            while position < text_len {
                let found = scanner.find_first(position..text_len);
                let end = found.unwrap_or(text_len);
                assert!(!(position..end).any(is_match), "lengths {lens:?}");
                false_count += usize::from(found.is_some_and(|offset| !is_match(offset)));
                position = end + if rng.bool() { 1 } else { rng.usize(1..200) };
            }
            offset_count += text_len;
        }
        assert!(
            false_count < offset_count / 1000,
            "{false_count} of {offset_count}"
        );
    }
}
