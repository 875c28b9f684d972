//! Converts the approximate matches in one segment of the new file to exact operations.
//!
//! The bytes of `matches` are compared with the old file, and the ranges that differ are recorded
//! in `changes`. Equal ranges become copies, short changes become add operations, and long changes
//! and gaps become literals. Every copy is derived from this comparison, so the choice of matches
//! affects only the size of the delta.

use std::ops::Range;

use super::input::DiffInput;
use crate::delta::matches::{Diagonal, Match, coalesce_matches};
use crate::delta::op::Op;
use crate::error::Result;
use crate::hash::runs::count_common_prefix;

/// The maximum length of an add operation. Changed addresses and counters produce repetitive
/// differences. A longer change is new content, which compresses better as a literal.
const MAX_ADD_LEN: u64 = 32;

pub(super) struct EditScript {
    pub(super) segment: Range<u64>,
    matches: Vec<Match>,
    /// The ranges within `matches` where the files differ, relative to `segment.start`.
    changes: Vec<Range<u32>>,
}

impl EditScript {
    /// `matches` must be sorted, disjoint and within `segment`.
    pub(super) fn new(input: DiffInput, segment: Range<u64>, matches: Vec<Match>) -> Self {
        let mut script = Self {
            segment,
            matches,
            changes: Vec::new(),
        };
        script.find_changes(input);
        script
    }

    /// Continues the copy on `diagonal` that ends the previous segment, as far as the bytes are
    /// equal. Segments are matched independently, so in repetitive data they select different
    /// blocks.
    pub(super) fn continue_copy(&mut self, input: DiffInput, diagonal: Diagonal) {
        if self.matches.first().and_then(Match::diagonal) == Some(diagonal) {
            return;
        }
        let start = self.segment.start;
        let old_offset = diagonal.to_old_offset(start);
        let len = count_common_prefix(
            input.get_new_bytes(&self.segment),
            &input.old[old_offset as usize..],
        ) as u32;
        let continuation = Match {
            start,
            len: len.into(),
            old_offset: Some(old_offset),
        };
        self.matches.insert(0, continuation);
        coalesce_matches(&mut self.matches);
        self.changes.retain_mut(|change| {
            change.start = change.start.max(len);
            change.start < change.end
        });
    }

    /// Returns the diagonal of the match that ends at the end of the segment, if it is a copy.
    pub(super) fn end_diagonal(&self) -> Option<Diagonal> {
        self.matches
            .last()
            .filter(|last| last.end() == self.segment.end)
            .and_then(Match::diagonal)
    }

    fn find_changes(&mut self, input: DiffInput) {
        // A shorter run of equal bytes costs less as part of a change than as a copy.
        let min_copy_len = if input.is_native { 4 } else { 8 };
        for matched in &self.matches {
            let Some(old_offset) = matched.old_offset else {
                continue;
            };
            let new = input.get_new_bytes(&matched.range());
            let old = &input.old[old_offset as usize..][..new.len()];
            let base = (matched.start - self.segment.start) as usize;
            let mut index = count_common_prefix(new, old);
            while index < new.len() {
                let start = index;
                let end = loop {
                    index += new[index..]
                        .iter()
                        .zip(&old[index..])
                        .take_while(|(new_byte, old_byte)| new_byte != old_byte)
                        .count();
                    let end = index;
                    let equal_len = count_common_prefix(&new[index..], &old[index..]);
                    index += equal_len;
                    if equal_len >= min_copy_len || index == new.len() {
                        break end;
                    }
                };
                self.changes
                    .push((base + start) as u32..(base + end) as u32);
            }
        }
    }

    /// Calls `emit` with the operations of the segment. Some may be empty.
    pub(super) fn emit_ops(
        &self,
        input: DiffInput,
        emit: &mut dyn FnMut(Op) -> Result<()>,
    ) -> Result<()> {
        let create_literal = |range: Range<u64>| Op::Literal(input.get_new_bytes(&range));
        let base = self.segment.start;
        let mut changes = self
            .changes
            .iter()
            .map(|change| base + u64::from(change.start)..base + u64::from(change.end))
            .peekable();
        let mut position = base;
        let mut differences = Vec::new();

        for matched in &self.matches {
            emit(create_literal(position..matched.start))?;
            position = matched.start;
            while let Some(change) = changes.next_if(|change| change.start < matched.end()) {
                emit(matched.clip_to(position..change.start).to_op())?;
                position = change.end;
                if input.is_native
                    && change.end - change.start <= MAX_ADD_LEN
                    && let Some(offset) = matched.clip_to(change.clone()).old_offset
                {
                    let pairs = input
                        .get_new_bytes(&change)
                        .iter()
                        .zip(&input.old[offset as usize..]);
                    differences.clear();
                    differences.extend(pairs.map(|(new, old)| new.wrapping_sub(*old)));
                    emit(Op::Add {
                        offset,
                        differences: &differences,
                    })?;
                } else {
                    emit(create_literal(change))?;
                }
            }
            emit(matched.clip_to(position..u64::MAX).to_op())?;
            position = matched.end();
        }
        emit(create_literal(position..self.segment.end))
    }
}
