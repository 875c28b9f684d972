//! Case-insensitive search: folds the patterns and the text, and maps matches back to the original
//! text.

mod folded_text;
mod table;
mod variant_prefilter;

use std::ops::Range;

use folded_text::FoldedText;
use table::CaseFoldTable;
pub(super) use table::MAX_SHRINK_FACTOR;
use variant_prefilter::VariantPrefilter;

use super::boundary::{MAX_CHAR_LEN, find_next_line};
use super::matches::{Match, MatchMode, ScanOptions};
use super::options::Algorithm;
use super::patterns::Patterns;
use crate::concurrency::ObjectPool;
use crate::error::Result;

/// The fixed cost of one prefilter candidate, as the number of bytes that could be folded instead.
const CANDIDATE_COST: usize = 256;

pub(super) struct CaseFolding {
    /// `None` if the patterns are ASCII without upper case, so that folding would not change them.
    folded_patterns: Option<Patterns>,
    table: CaseFoldTable,
    /// If present, only the text around each of its candidates is folded.
    prefilter: Option<VariantPrefilter>,
    buffers: ObjectPool<FoldedText>,
}

impl CaseFolding {
    pub(super) fn new(patterns: &Patterns, algorithm: Algorithm) -> Result<Self> {
        let table = CaseFoldTable::from_patterns(patterns);
        // Without short-circuit evaluation, the loop can be vectorised.
        let is_folded = |byte: u8| byte.is_ascii() & !byte.is_ascii_uppercase();
        let are_all_folded = patterns
            .bytes()
            .iter()
            .fold(true, |all, &byte| all & is_folded(byte));
        let folded_patterns = if are_all_folded {
            None
        } else {
            Some(fold_patterns(patterns, &table)?)
        };
        Ok(Self {
            folded_patterns,
            table,
            prefilter: VariantPrefilter::new(patterns).filter(|_| algorithm == Algorithm::Auto),
            buffers: ObjectPool::default(),
        })
    }

    pub(super) fn folded_patterns(&self) -> Option<&Patterns> {
        self.folded_patterns.as_ref()
    }

    /// Implements `Finder::scan` by calling `scan_index` on folded parts of `text`.
    #[inline]
    pub(super) fn scan(
        &self,
        text: &[u8],
        starts: Range<usize>,
        options: ScanOptions,
        lookahead_len: usize,
        matches: &mut Vec<Match>,
        scan_index: impl Fn(&[u8], Range<usize>, &mut Vec<Match>) -> usize,
    ) -> usize {
        self.buffers.with_object(|folded| {
            let folded = folded.get_or_insert_default();
            let mut scan_folded = |part: Range<usize>,
                                   starts: Range<usize>,
                                   matches: &mut Vec<Match>| {
                let base = part.start;
                let previous_count = matches.len();
                folded.fold(&text[part], &self.table);
                let [start, end] =
                    [starts.start, starts.end].map(|offset| folded.to_folded_offset(offset - base));
                let next = scan_index(folded.text(), start..end, matches);
                for found in &mut matches[previous_count..] {
                    *found = found.map_offsets(|offset| base + folded.to_original_offset(offset));
                }
                base + folded.to_original_offset(next)
            };
            let Some(prefilter) = &self.prefilter else {
                return scan_folded(0..text.len(), starts, matches);
            };
            let mut next = starts.start;
            let mut total_cost = 0;
            while next < starts.end && matches.len() < options.limit {
                let Some(offset) = prefilter.find_first(text, next..starts.end) else {
                    return starts.end;
                };
                let context =
                    offset.saturating_sub(MAX_CHAR_LEN)..text.len().min(offset + 1 + lookahead_len);
                // If candidates are dense, it is faster to fold the remaining text in one call.
                total_cost += CANDIDATE_COST + context.len();
                if total_cost > offset - starts.start + starts.len() / 16 {
                    return scan_folded(context.start..text.len(), offset..starts.end, matches);
                }
                let previous_count = matches.len();
                next = scan_folded(context, offset..offset + 1, matches);
                if options.mode == MatchMode::AnyPerLine
                    && let Some(last) = matches[previous_count..].last()
                {
                    next = find_next_line(text, last.end);
                }
            }
            next
        })
    }
}

fn fold_patterns(patterns: &Patterns, table: &CaseFoldTable) -> Result<Patterns> {
    let mut folded_patterns = Patterns::default();
    let mut buffer = FoldedText::default();
    for id in patterns.ids() {
        folded_patterns.push(buffer.fold(patterns.by_id(id), table))?;
    }
    Ok(folded_patterns)
}
