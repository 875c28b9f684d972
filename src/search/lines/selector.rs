//! The state machine that converts matches into selected lines and their context.
//!
//! A line is classified at its first match, or at its end if it has none. From then on it is
//! emitted incrementally, so a whole line never has to be in memory.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::Path;

use memchr::{memchr, memchr_iter, memrchr_iter};

use super::history::History;
use super::query::{BinaryMode, EMPTY_PATTERN, OutputOptions, Query, SearchSummary};
use super::sink::{Line, Sink};
use crate::error::{Error, Result};
use crate::search::matches::Match;
use crate::search::segments::Segment;

/// The maximum number of buffered leading context lines plus matches in them.
const MAX_BUFFERED_CONTEXT: usize = 50_000_000;

#[derive(Clone, Copy)]
enum LineState {
    Undecided,
    /// The line has been emitted up to the input offset `emitted_end`.
    Emitting {
        emitted_end: u64,
        is_selected: bool,
    },
    /// The line is emitted only if it becomes leading context of a later line.
    Skipped,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LineKind {
    Selected,
    Context,
}

pub(super) struct LineSelector<'a, S> {
    query: &'a Query<'a>,
    output: &'a OutputOptions,
    sink: &'a mut S,
    history: History<'a>,
    /// The input's path, for error messages.
    path: &'a Path,
    line_number: u64,
    line_start: u64,
    line_state: LineState,
    /// The lines directly before the current line that may become leading context.
    context_lines: VecDeque<Range<u64>>,
    /// The matches in `context_lines`.
    context_matches: VecDeque<Match<u64>>,
    /// The number of trailing context lines still to emit for the last selected line.
    remaining_after_context: u64,
    /// The offset after the last emitted line.
    last_emitted_end: Option<u64>,
    is_binary: bool,
    is_done: bool,
    summary: SearchSummary,
}

impl<'a, S: Sink> LineSelector<'a, S> {
    pub(super) fn new(
        query: &'a Query<'a>,
        output: &'a OutputOptions,
        sink: &'a mut S,
        history: History<'a>,
        path: &'a Path,
    ) -> Self {
        Self {
            query,
            output,
            sink,
            history,
            path,
            line_number: 1,
            line_start: 0,
            line_state: LineState::Undecided,
            context_lines: VecDeque::new(),
            context_matches: VecDeque::new(),
            remaining_after_context: 0,
            last_emitted_end: None,
            is_binary: false,
            is_done: false,
            summary: SearchSummary::default(),
        }
    }

    pub(super) fn flush(&mut self) {
        self.sink.flush();
    }

    pub(super) fn should_stop(&self) -> bool {
        self.is_done || self.sink.is_closed()
    }

    /// Terminates a line that an error left incomplete, and returns the summary.
    pub(super) fn finish(self) -> SearchSummary {
        if let LineState::Emitting { .. } = self.line_state {
            self.sink.end_line();
        }
        self.summary
    }

    /// Processes the next segment of the input. `matches` must be sorted by `Match::start`.
    pub(super) fn process_segment(
        &mut self,
        segment: &Segment,
        matches: impl Iterator<Item = Match>,
    ) -> Result<()> {
        self.is_binary |= segment.is_binary && self.query.binary_mode != BinaryMode::Split;
        if self.is_binary && self.query.binary_mode == BinaryMode::Skip {
            self.summary.selected_count = 0;
            self.is_done = true;
            return Ok(());
        }
        let mut index = segment.body.start;
        for found in matches {
            self.advance_without_match(segment, index..found.start)?;
            if self.should_stop() {
                return Ok(());
            }
            index = found.start;
            self.process_match(segment, found.map_offsets(|index| segment.to_offset(index)))?;
        }
        self.advance_without_match(segment, index..segment.body.end)?;
        if segment.ends_without_line_feed() && !self.is_done {
            self.end_line(segment, segment.to_offset(segment.body.end))?;
        }
        if self.context_lines.len() + self.context_matches.len() > MAX_BUFFERED_CONTEXT {
            let cause = io::Error::other(format!(
                "the leading context exceeds the limit of {MAX_BUFFERED_CONTEXT} lines and matches; pass a smaller -B or -C"
            ));
            return Err(Error::at(self.path, cause));
        }
        let retain_from = match self.line_state {
            LineState::Emitting { emitted_end, .. } if self.output.whole_lines => emitted_end,
            _ if self.output.whole_lines => self
                .context_lines
                .front()
                .map_or(self.line_start, |line| line.start),
            _ => self
                .context_matches
                .front()
                .map_or(u64::MAX, |found| found.start),
        };
        self.history
            .advance_past(segment, retain_from)
            .map_err(|cause| Error::at(self.path, cause))
    }

    /// Advances over `range`, in which no match starts.
    #[inline(always)]
    fn advance_without_match(&mut self, segment: &Segment, mut range: Range<usize>) -> Result<()> {
        while !self.is_done
            && let Some(len) = memchr(b'\n', &segment[range.clone()])
        {
            self.end_line(segment, segment.to_offset(range.start + len))?;
            range.start += len + 1;
            if !self.query.invert && self.remaining_after_context == 0 {
                self.skip_lines(segment, range);
                break;
            }
        }
        Ok(())
    }

    /// Skips the complete lines in `range`, and buffers the last `before_context` of them.
    #[inline(always)]
    fn skip_lines(&mut self, segment: &Segment, range: Range<usize>) {
        let bytes = &segment[range.clone()];
        let mut line_ends =
            memrchr_iter(b'\n', bytes).map(|index| segment.to_offset(range.start + index));
        let Some(last_end) = line_ends.next() else {
            return;
        };
        if self.output.before_context > 0 {
            let previous_count = self.context_lines.len();
            let mut end = last_end;
            let line_starts = line_ends.map(|end| end + 1).chain([self.line_start]);
            for start in
                line_starts.take(self.output.before_context.try_into().unwrap_or(usize::MAX))
            {
                self.context_lines.push_back(start..end);
                end = start.saturating_sub(1);
            }
            // The lines were appended in reverse order.
            let added_count = self.context_lines.len() - previous_count;
            for index in 0..added_count / 2 {
                self.context_lines.swap(
                    previous_count + index,
                    previous_count + added_count - 1 - index,
                );
            }
            self.trim_context();
        }
        if self.output.line_numbers {
            self.line_number += memchr_iter(b'\n', bytes).count() as u64;
        }
        self.line_start = last_end + 1;
    }

    fn trim_context(&mut self) {
        let excess = (self.context_lines.len() as u64).saturating_sub(self.output.before_context);
        self.context_lines.drain(..excess as usize);
        let context_start = self
            .context_lines
            .front()
            .map_or(u64::MAX, |line| line.start);
        while self
            .context_matches
            .pop_front_if(|found| found.start < context_start)
            .is_some()
        {}
    }

    #[inline(always)]
    fn process_match(&mut self, segment: &Segment, found: Match<u64>) -> Result<()> {
        if let LineState::Undecided = self.line_state {
            self.classify_line(segment, true)?;
        }
        match self.line_state {
            _ if !self.output.marks_matches || found.pattern == EMPTY_PATTERN => {}
            // A context line contains matches only if the query is inverted or its limit is
            // reached.
            LineState::Emitting { is_selected, .. } if is_selected != self.query.invert => {
                self.emit_match(segment, found)?
            }
            LineState::Skipped if self.query.invert && self.output.before_context > 0 => {
                self.context_matches.push_back(found)
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn classify_line(&mut self, segment: &Segment, has_match: bool) -> Result<()> {
        self.line_state = LineState::Skipped;
        if has_match != self.query.invert && self.summary.selected_count < self.query.limit {
            self.summary.selected_count += 1;
            if self.is_binary {
                self.summary.is_suppressed = true;
                self.is_done = true;
                return Ok(());
            }
            if !self.context_lines.is_empty() {
                self.emit_leading_context(segment)?;
            }
            self.remaining_after_context = self.output.after_context;
            self.begin_line(self.line_number, self.line_start, LineKind::Selected);
        } else if self.remaining_after_context > 0 {
            self.remaining_after_context -= 1;
            if !self.is_binary {
                self.begin_line(self.line_number, self.line_start, LineKind::Context);
            }
        }
        Ok(())
    }

    fn emit_leading_context(&mut self, segment: &Segment) -> Result<()> {
        while let Some(line) = self.context_lines.pop_front() {
            self.begin_line(
                self.line_number
                    .saturating_sub(self.context_lines.len() as u64 + 1),
                line.start,
                LineKind::Context,
            );
            while let Some(found) = self
                .context_matches
                .pop_front_if(|found| found.start < line.end)
            {
                self.emit_match(segment, found)?;
            }
            self.finish_emitted_line(segment, line.end)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn begin_line(&mut self, number: u64, offset: u64, kind: LineKind) {
        let is_selected = kind == LineKind::Selected;
        let is_adjacent = self.last_emitted_end == Some(offset);
        self.sink.begin_line(Line {
            number,
            offset,
            is_selected,
            is_adjacent,
        });
        self.line_state = LineState::Emitting {
            emitted_end: offset,
            is_selected,
        };
    }

    #[inline(always)]
    fn emit_match(&mut self, segment: &Segment, found: Match<u64>) -> Result<()> {
        self.emit_text_until(segment, found.start)?;
        self.sink.begin_match(found);
        let result = if self.output.whole_lines {
            self.emit_text_until(segment, found.end)
        } else {
            self.history.emit_range(segment, found.range(), self.sink)
        };
        self.sink.end_match();
        result
    }

    /// Emits the current line from `emitted_end` up to the input offset `end`.
    #[inline(always)]
    fn emit_text_until(&mut self, segment: &Segment, end: u64) -> Result<()> {
        match &mut self.line_state {
            LineState::Emitting { emitted_end, .. }
                if self.output.whole_lines && *emitted_end < end =>
            {
                self.history.emit_range(
                    segment,
                    std::mem::replace(emitted_end, end)..end,
                    self.sink,
                )
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn finish_emitted_line(&mut self, segment: &Segment, end: u64) -> Result<()> {
        self.emit_text_until(segment, end)?;
        self.sink.end_line();
        self.line_state = LineState::Skipped;
        self.last_emitted_end = Some(end + 1);
        Ok(())
    }

    #[inline(always)]
    fn end_line(&mut self, segment: &Segment, end: u64) -> Result<()> {
        if let LineState::Undecided = self.line_state {
            self.classify_line(segment, false)?;
        }
        if let LineState::Emitting { .. } = self.line_state {
            self.finish_emitted_line(segment, end)?;
        } else if self.output.before_context > 0 {
            self.context_lines.push_back(self.line_start..end);
            self.trim_context();
        }
        if self.summary.selected_count == self.query.limit {
            let next_line_start = segment.to_offset(segment.body.end).min(end + 1);
            self.summary.stop_offset.get_or_insert(next_line_start);
            self.is_done |= self.remaining_after_context == 0;
        }
        self.line_number += 1;
        self.line_start = end + 1;
        self.line_state = LineState::Undecided;
        Ok(())
    }
}
