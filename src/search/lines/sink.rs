//! The callbacks through which a search reports lines and matches.

use crate::search::matches::Match;

/// A line that is being emitted.
#[derive(Clone, Copy, Default)]
pub struct Line {
    /// The 1-based line number. Valid only with `OutputOptions::line_numbers`.
    pub number: u64,
    /// The input offset of the first byte.
    pub offset: u64,
    /// True for a selected line, false for a context line.
    pub is_selected: bool,
    /// Whether the preceding line of the input was emitted.
    pub is_adjacent: bool,
}

/// Receives the output of a search.
pub trait Sink {
    fn begin_line(&mut self, _line: Line) {}
    fn begin_match(&mut self, _found: Match<u64>) {}
    /// Receives a chunk of the current line or match. It may end inside a UTF-8 character.
    fn write_text(&mut self, _bytes: &[u8]) {}
    fn end_match(&mut self) {}
    fn end_line(&mut self) {}
    /// Called before a read that may block.
    fn flush(&mut self) {}
    /// Whether the sink accepts no more output, in which case the search stops.
    fn is_closed(&self) -> bool {
        false
    }
}

/// Discards all output.
impl Sink for () {}
