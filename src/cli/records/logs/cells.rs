//! The cells of one log line.

use std::ops::Range;

use rollsync::internal::window::Span;

/// The buffers are reused for the next line.
#[derive(Default)]
pub struct LineCells {
    /// Indexed by column. Offsets beyond the line refer to `derived_text`.
    spans: Vec<Span>,
    line_len: usize,
    /// The cells that are not substrings of the line, such as unescaped values.
    derived_text: Vec<u8>,
    /// The line, followed by `derived_text`.
    joined_text: Vec<u8>,
}

impl LineCells {
    /// Makes all cells empty.
    #[inline]
    pub(super) fn reset(&mut self, line: &[u8], column_count: usize) {
        self.spans.clear();
        self.spans.resize(column_count, Span::EMPTY);
        self.line_len = line.len();
        self.derived_text.clear();
    }

    /// Sets a cell to `range` of the line. A `column` beyond the last one is ignored.
    #[inline(always)]
    pub(super) fn set_range(&mut self, column: usize, range: Range<usize>) {
        if let Some(span) = self.spans.get_mut(column) {
            *span = Span::new(range.start, range.end);
        }
    }

    /// Sets a cell to the text that `write_text` appends.
    pub(super) fn set_derived(&mut self, column: usize, write_text: impl FnOnce(&mut Vec<u8>)) {
        let start = self.line_len + self.derived_text.len();
        write_text(&mut self.derived_text);
        self.set_range(column, start..self.line_len + self.derived_text.len());
    }

    pub fn has_derived_text(&self) -> bool {
        !self.derived_text.is_empty()
    }

    /// Returns the buffer that the cells of `line` refer to, and their spans.
    #[inline]
    pub fn finish<'a>(&'a mut self, line: &'a [u8]) -> (&'a [u8], &'a [Span]) {
        if self.derived_text.is_empty() {
            return (line, &self.spans);
        }
        line.clone_into(&mut self.joined_text);
        self.joined_text.extend_from_slice(&self.derived_text);
        (&self.joined_text, &self.spans)
    }
}
