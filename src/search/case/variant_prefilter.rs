//! A case-insensitive prefilter for a few patterns, which does not fold the text.

use std::ops::Range;

use aho_corasick::packed;

use super::table::list_case_variants;
use crate::search::index::MAX_PACKED_PATTERNS;
use crate::search::patterns::Patterns;

/// Allows at least three prefixes per pattern, since one letter often has three case variants.
const MAX_PATTERNS: usize = MAX_PACKED_PATTERNS / 3;
/// The maximum number of characters whose case variants are expanded.
const MAX_PREFIX_CHARS: usize = 8;
const MAX_PREFIX_LEN: usize = MAX_PREFIX_CHARS * char::MAX_LEN_UTF8;

/// Searches for every case variant of the first few characters of each pattern.
pub(super) struct VariantPrefilter(packed::Searcher);

impl VariantPrefilter {
    /// Returns `None` if there are too many patterns or variants, or if all patterns are ASCII.
    /// Folding the whole text is then as fast: ASCII is folded with SIMD, but other letters one at
    /// a time.
    pub(super) fn new(patterns: &Patterns) -> Option<Self> {
        if patterns.len() > MAX_PATTERNS || patterns.bytes().is_ascii() {
            return None;
        }
        let mut searcher = packed::Config::new().builder();
        for id in patterns.ids() {
            let pattern = str::from_utf8(patterns.by_id(id)).ok()?;
            searcher.extend(expand_prefixes(
                pattern,
                MAX_PACKED_PATTERNS / patterns.len(),
            )?);
        }
        searcher.build().map(Self)
    }

    /// Returns the first offset within `starts` at which a pattern may start.
    pub(super) fn find_first(&self, text: &[u8], starts: Range<usize>) -> Option<usize> {
        let span = starts.start..text.len().min(starts.end + MAX_PREFIX_LEN);
        let found = self.0.find_in(text, span.into())?;
        Some(found.start()).filter(|offset| starts.contains(offset))
    }
}

/// Returns the case variants of the longest prefix of `pattern` that has at most `max_count` of
/// them.
fn expand_prefixes(pattern: &str, max_count: usize) -> Option<Vec<String>> {
    let mut prefixes = vec![String::new()];
    for variants in pattern
        .chars()
        .take(MAX_PREFIX_CHARS)
        .map(list_case_variants)
    {
        if prefixes.len() * variants.len() > max_count {
            break;
        }
        let extend_prefix = |prefix| {
            variants
                .iter()
                .map(move |variant| format!("{prefix}{variant}"))
        };
        prefixes = prefixes.iter().flat_map(extend_prefix).collect();
    }
    (!prefixes[0].is_empty()).then_some(prefixes)
}
