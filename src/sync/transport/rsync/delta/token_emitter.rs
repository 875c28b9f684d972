//! Joins the matches of independently searched segments into the tokens of one file.
//!
//! A match may reach into the next segment and overlap that segment's matches. Tokens refer only to
//! whole blocks, so an overlapped block is dropped, and its remainder becomes a literal.

use std::io::{self, Write};

use super::block_matcher::BlockMatcher;
use super::checksum::FileDigest;
use super::token_encoder::TokenEncoder;
use crate::delta::matches::{Diagonal, InputSegment, Match};

pub(super) struct TokenEmitter<'a> {
    pub(super) tokens: &'a mut TokenEncoder,
    pub(super) output: &'a mut dyn Write,
    /// Covers exactly the bytes that the tokens produce, even if the source changes between reads.
    pub(super) digest: &'a mut FileDigest,
    pub(super) source_len: u64,
    /// The offset in the source up to which tokens are written.
    pub(super) emitted_len: u64,
    pub(super) literal_len: u64,
    /// The block that would continue the last token, or `None` after a literal.
    pub(super) next_block: Option<u32>,
}

impl TokenEmitter<'_> {
    /// Emits at least the bytes of `segment` before its look-ahead.
    pub(super) fn emit_segment(
        &mut self,
        matcher: &BlockMatcher,
        segment: InputSegment,
        matches: &[Match],
    ) -> io::Result<()> {
        if let Some(run) = self.find_continuation(matcher, segment, matches) {
            self.emit_match(matcher, segment, run)?;
        }
        for matched in matches {
            let overlap_len = self.emitted_len.saturating_sub(matched.start);
            let start = matched.start + overlap_len.next_multiple_of(matcher.block_len() as u64);
            let matched = matched.clip_to(start..u64::MAX);
            if matched.len > 0 {
                let end = segment.index_of(matched.start);
                self.emit_continuing_tail(matcher, segment, end)?;
                self.emit_literal_until(segment, end)?;
                self.emit_match(matcher, segment, matched)?;
            }
        }
        self.emit_continuing_tail(matcher, segment, segment.bytes.len())?;
        self.emit_final_tail(matcher, segment)?;
        self.emit_literal_until(segment, segment.scan_len)
    }

    /// Emits the bytes before index `end` that are not yet emitted.
    pub(super) fn emit_literal_until(
        &mut self,
        segment: InputSegment,
        end: usize,
    ) -> io::Result<()> {
        let start = segment.index_of(self.emitted_len);
        if start >= end {
            return Ok(());
        }
        let literal = &segment.bytes[start..end];
        self.digest.update(literal);
        self.emitted_len += literal.len() as u64;
        self.literal_len += literal.len() as u64;
        self.next_block = None;
        self.tokens.write_literal(literal, self.output)
    }

    /// Returns the run that continues the last token, unless the first of `matches` is as good. In
    /// repetitive data, the search of a segment may start with other blocks, at another alignment.
    fn find_continuation(
        &self,
        matcher: &BlockMatcher,
        segment: InputSegment,
        matches: &[Match],
    ) -> Option<Match> {
        let next_block = self.next_block?;
        if let Some(first) = matches.first()
            && let Some(diagonal) = first.diagonal()
        {
            let is_continuation = first.start <= self.emitted_len
                && diagonal.to_old_offset(self.emitted_len)
                    == matcher.header.get_block_offset(next_block);
            let avoids_writes = matcher.is_in_place && diagonal == Diagonal::default();
            if is_continuation || avoids_writes {
                return None;
            }
        }
        matcher.match_run(segment, segment.index_of(self.emitted_len), next_block)
    }

    /// Emits the tail block if it follows its predecessor, as in a file that was appended to, and
    /// ends at index `max_end` or earlier.
    fn emit_continuing_tail(
        &mut self,
        matcher: &BlockMatcher,
        segment: InputSegment,
        max_end: usize,
    ) -> io::Result<()> {
        if self.next_block == Some(matcher.header.full_block_count())
            && let start = segment.index_of(self.emitted_len)
            && let Some(tail) = matcher.match_tail(segment, start, max_end)
        {
            self.emit_match(matcher, segment, tail)?;
        }
        Ok(())
    }

    /// Emits the tail block if the source ends with it, and it starts in `segment`.
    fn emit_final_tail(&mut self, matcher: &BlockMatcher, segment: InputSegment) -> io::Result<()> {
        let offset = self.source_len.checked_sub(matcher.header.tail_len.into());
        let remaining = self.emitted_len..segment.offset + segment.scan_len as u64;
        if let Some(offset) = offset.filter(|offset| remaining.contains(offset))
            && let start = segment.index_of(offset)
            && let Some(tail) = matcher.match_tail(segment, start, segment.bytes.len())
        {
            self.emit_literal_until(segment, start)?;
            self.emit_match(matcher, segment, tail)?;
        }
        Ok(())
    }

    /// `matched` must start at `self.emitted_len`.
    fn emit_match(
        &mut self,
        matcher: &BlockMatcher,
        segment: InputSegment,
        matched: Match,
    ) -> io::Result<()> {
        let old_offset = matched.old_offset.expect("every match is a copy");
        let bytes = &segment.bytes[segment.index_of(matched.start)..][..matched.len as usize];
        self.digest.update(bytes);
        self.emitted_len = matched.end();
        self.next_block = Some(matcher.find_block_from(old_offset + matched.len));
        let first_block = matcher.find_block_from(old_offset);
        (self.tokens).write_blocks(first_block, bytes, matcher.block_len(), self.output)
    }
}
