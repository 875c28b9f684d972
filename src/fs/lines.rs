//! Reads the lines of a text file, in the encodings and with the line endings that editors write.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// Reads lines that end in LF, CR or CRLF, from text in UTF-8 or, after a byte-order mark, UTF-16.
/// Invalid UTF-8 is passed through unchanged.
pub struct Lines<R> {
    reader: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    /// Each of these bytes ends a line.
    terminators: [u8; 2],
    /// If set, a null byte is an error, whose message ends with this hint.
    null_byte_hint: Option<&'static str>,
    max_line_len: usize,
    keeps_empty_lines: bool,
    line: Vec<u8>,
    line_number: u64,
    previous_terminator: u8,
}

impl<R: Read> Lines<R> {
    /// Reads from `reader`. A line of more than `max_line_len` bytes is an error.
    pub fn new(reader: R, max_line_len: usize) -> Self {
        let decoder = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(reader);
        Self {
            reader: BufReader::with_capacity(64 << 10, decoder),
            terminators: *b"\n\r",
            null_byte_hint: None,
            max_line_len,
            keeps_empty_lines: false,
            line: Vec::new(),
            line_number: 0,
            previous_terminator: 0,
        }
    }

    /// Makes a null byte an error, whose message ends with `hint`.
    pub fn reject_null_bytes(self, hint: &'static str) -> Self {
        Self {
            null_byte_hint: Some(hint),
            ..self
        }
    }

    /// Makes [`next_line`](Self::next_line) return empty lines too.
    pub fn keep_empty_lines(self) -> Self {
        Self {
            keeps_empty_lines: true,
            ..self
        }
    }

    /// Makes a null byte the only line terminator.
    pub fn split_at_null_bytes(self) -> Self {
        Self {
            terminators: [0; 2],
            null_byte_hint: None,
            ..self
        }
    }

    /// The number of the line that was read last, counted from 1.
    pub fn line_number(&self) -> u64 {
        self.line_number
    }

    /// Returns true if no complete, non-blank line is buffered, so that reading one may block.
    pub fn may_block(&self) -> bool {
        let buffered = self.reader.buffer().trim_ascii_start();
        memchr::memchr2(self.terminators[0], self.terminators[1], buffered).is_none()
    }

    /// Returns the next line without its terminator, or `None` at the end of the input. Empty lines
    /// are skipped, unless they are [kept](Self::keep_empty_lines).
    pub fn next_line(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        self.line_number += 1;
        let [first_terminator, second_terminator] = self.terminators;
        // Repeating a terminator lets one search serve when null bytes are allowed.
        let rejected_byte = self.null_byte_hint.map_or(first_terminator, |_| 0);
        while let bytes @ [_, ..] = self.reader.fill_buf()? {
            let len = memchr::memchr3(first_terminator, second_terminator, rejected_byte, bytes)
                .unwrap_or(bytes.len());
            let terminator = bytes.get(len).copied();
            if terminator == Some(0)
                && let Some(hint) = self.null_byte_hint
            {
                return Err(io::Error::other(format!("unexpected null byte; {hint}")));
            }
            if len > self.max_line_len - self.line.len() {
                return Err(io::Error::other(format!(
                    "the line is longer than {} bytes",
                    self.max_line_len
                )));
            }
            self.line.extend_from_slice(&bytes[..len]);
            self.reader.consume(len + usize::from(terminator.is_some()));
            let Some(terminator) = terminator else {
                continue;
            };
            let completes_crlf = self.previous_terminator == b'\r' && terminator == b'\n';
            self.previous_terminator = terminator;
            if !self.line.is_empty() || (self.keeps_empty_lines && !completes_crlf) {
                return Ok(Some(&self.line));
            }
            self.line_number += u64::from(!completes_crlf);
        }
        Ok((!self.line.is_empty()).then_some(&self.line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_numbers_count_empty_lines_and_crlf_once() {
        let mut lines = Lines::new(&b"\xef\xbb\xbfa\r\n\r\nb\xff\rc\n\nd\r\nlong"[..], 3);
        let mut numbered_lines = Vec::new();
        while let Ok(Some(line)) = lines.next_line() {
            numbered_lines
                .push(line.escape_ascii().to_string() + " " + &lines.line_number().to_string());
        }
        assert_eq!(numbered_lines, ["a 1", "b\\xff 3", "c 4", "d 6"]);
        assert_eq!(lines.line_number(), 7);
    }
}
