//! Collects patterns from strings and files.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};

use crate::error::Result;
use crate::fs::{Blocking, Lines};
use crate::printable::Printable;
use crate::search::boundary::BYTE_ORDER_MARK;
use crate::search::patterns::{Patterns, TOTAL_LEN_MESSAGE};

/// The maximum number of bytes of a pattern that a warning quotes.
const MAX_QUOTED_LEN: usize = 40;

/// Either line patterns or needles, which are matched regardless of line boundaries. One set must
/// not contain both.
#[derive(Default)]
pub struct PatternSet {
    pub(super) patterns: Patterns,
    pub(super) has_empty_pattern: bool,
    /// The display name of each needle, by pattern index. Empty for line patterns.
    pub(super) needle_names: Vec<Vec<u8>>,
}

/// How a NUL byte in a pattern file is handled.
#[derive(Clone, Copy)]
pub enum NulPolicy {
    Allow,
    /// Fails with an error that ends with `advice`.
    Reject {
        advice: &'static str,
    },
}

/// A probable mistake in a pattern file, which grep accepts silently.
pub enum PatternFileWarning {
    NoPatterns,
    /// `suffix` is the end of the first pattern that has trailing whitespace.
    TrailingWhitespace {
        suffix: Vec<u8>,
    },
}

impl fmt::Display for PatternFileWarning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoPatterns => formatter.write_str("the file contains no patterns"),
            Self::TrailingWhitespace { suffix } => write!(
                formatter,
                "trailing whitespace is part of the pattern that ends in '{}'",
                Printable(suffix)
            ),
        }
    }
}

impl PatternSet {
    /// Adds each line of `text` as a pattern. An empty line is the empty pattern.
    pub fn add_lines(&mut self, text: &[u8]) -> Result<()> {
        for pattern in text.split(|&byte| byte == b'\n') {
            if pattern.is_empty() {
                self.has_empty_pattern = true;
            } else {
                self.patterns.push(pattern)?;
            }
        }
        Ok(())
    }

    /// Adds each line of `reader` as a pattern, except for blank lines.
    pub fn read_pattern_file(
        &mut self,
        reader: impl Read,
        nul_policy: NulPolicy,
    ) -> io::Result<Option<PatternFileWarning>> {
        let first_index = self.patterns.len();
        let mut lines = Lines::new(reader, Patterns::MAX_BYTES);
        if let NulPolicy::Reject { advice } = nul_policy {
            lines = lines.reject_null_bytes(advice);
        }
        while let Some(line) = lines.next_line()? {
            // A concatenation of files has a byte-order mark at the start of each.
            let line = line.trim_prefix(BYTE_ORDER_MARK);
            if !line.trim_ascii_start().is_empty() {
                self.patterns.push(line).map_err(io::Error::other)?;
            }
        }
        Ok(self.find_warning(first_index))
    }

    /// Checks the patterns from `first_index` on.
    fn find_warning(&self, first_index: usize) -> Option<PatternFileWarning> {
        if self.patterns.len() == first_index {
            return Some(PatternFileWarning::NoPatterns);
        }
        let pattern = (first_index..)
            .map_while(|index| self.patterns.get(index))
            .find(|pattern| pattern.last().is_some_and(u8::is_ascii_whitespace))?;
        let suffix = pattern[pattern.len().saturating_sub(MAX_QUOTED_LEN)..].to_vec();
        Some(PatternFileWarning::TrailingWhitespace { suffix })
    }

    /// Adds `needle`, which is displayed as `name`.
    pub fn add_needle(&mut self, needle: &[u8], name: &[u8]) -> Result<()> {
        self.patterns.push(needle)?;
        self.needle_names.push(name.to_vec());
        Ok(())
    }

    /// Adds the whole content of `file` as one needle, which is displayed as `name`.
    pub fn read_needle_file(&mut self, file: Blocking<File>, name: &[u8]) -> io::Result<()> {
        let max_len = Patterns::MAX_BYTES as u64;
        if file.0.metadata()?.len() > max_len {
            return Err(io::Error::other(TOTAL_LEN_MESSAGE));
        }
        let mut needle = Vec::new();
        if file.take(max_len + 1).read_to_end(&mut needle)? == 0 {
            return Err(io::Error::other("the needle is empty"));
        }
        self.add_needle(&needle, name).map_err(io::Error::other)
    }

    pub fn has_needles(&self) -> bool {
        !self.needle_names.is_empty()
    }
}
