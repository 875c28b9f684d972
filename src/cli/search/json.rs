//! JSON Lines output. Records are written incrementally, since an input line may not fit in memory.

use std::io;

use rollsync::internal::lines::{Line, Sink};
use rollsync::internal::search::SearchPlan;
use rollsync::search::Match;
use serde::Serializer as _;
use serde_json::Serializer;
use serde_json::ser::Formatter;

use super::output_buffer::OutputBuffer;
use super::printer::Printer;
use super::rechunker::Utf8Rechunker;

/// The maximum length of a record's `matches`, which are buffered until the end of the line.
const MAX_MATCHES_PER_LINE: usize = 100_000;

pub struct JsonPrinter<'a> {
    plan: &'a SearchPlan,
    output: &'a mut OutputBuffer,
    /// The start of every record of this file, up to the value of `path`. Built on first use.
    record_prefix: Vec<u8>,
    file_name: &'a [u8],
    line: Line,
    matches: Vec<Match<u64>>,
    rechunker: Utf8Rechunker,
}

/// Omits the quotes around strings, so that a string can be written in chunks.
struct UnquotedFormatter;

impl Formatter for UnquotedFormatter {
    fn begin_string<W: ?Sized + io::Write>(&mut self, _: &mut W) -> io::Result<()> {
        Ok(())
    }

    fn end_string<W: ?Sized + io::Write>(&mut self, _: &mut W) -> io::Result<()> {
        Ok(())
    }
}

fn push_escaped(buffer: &mut Vec<u8>, text: &[u8]) {
    // Writing to a `Vec` cannot fail.
    let _ = Serializer::with_formatter(buffer, UnquotedFormatter)
        .serialize_str(&String::from_utf8_lossy(text));
}

impl<'a> JsonPrinter<'a> {
    pub fn new(plan: &'a SearchPlan, output: &'a mut OutputBuffer, file_name: &'a [u8]) -> Self {
        Self {
            plan,
            output,
            record_prefix: Vec::new(),
            file_name,
            line: Line::default(),
            matches: Vec::new(),
            rechunker: Utf8Rechunker::default(),
        }
    }

    fn begin_record(&mut self) {
        if self.record_prefix.is_empty() {
            self.record_prefix.extend(br#"{"path":""#);
            push_escaped(&mut self.record_prefix, self.file_name);
            self.record_prefix.push(b'"');
        }
        self.output.push_bytes(&self.record_prefix);
    }

    fn write_field(&mut self, key: &str, number: u64) {
        self.output.push_bytes(key.as_bytes());
        self.output.push_number(number);
    }

    fn begin_line_record(&mut self) {
        self.begin_record();
        self.write_field(r#","line":"#, self.line.number);
        if !self.line.is_selected {
            self.output.push_bytes(br#","context":true"#);
        }
    }

    fn write_pattern(&mut self, pattern: usize) {
        self.output.push_bytes(br#""pattern":""#);
        push_escaped(&mut self.output.bytes, self.plan.get_pattern_name(pattern));
        self.output.push_bytes(b"\"");
    }

    fn write_match(&mut self, prefix: &[u8], found: Match<u64>) {
        self.output.push_bytes(prefix);
        self.write_pattern(found.pattern);
        self.write_field(r#","offset":"#, found.start);
        self.write_field(r#","length":"#, found.end - found.start);
    }

    fn end_text(&mut self) {
        push_escaped(&mut self.output.bytes, &self.rechunker.take_remainder());
        self.output.push_bytes(b"\"");
    }

    fn end_record(&mut self) {
        self.output.push_bytes(b"}");
        self.output.end_line();
    }
}

impl Sink for JsonPrinter<'_> {
    fn begin_line(&mut self, line: Line) {
        self.line = line;
        if self.plan.output.whole_lines {
            self.begin_line_record();
            self.write_field(r#","offset":"#, line.offset);
            self.output.push_bytes(br#","text":""#);
        }
    }

    fn begin_match(&mut self, found: Match<u64>) {
        if self.plan.has_needles() {
            self.begin_record();
            self.write_match(b",", found);
            self.end_record();
        } else if !self.plan.output.whole_lines {
            self.begin_line_record();
            self.write_match(b",", found);
            self.output.push_bytes(br#","text":""#);
        } else if self.matches.len() <= MAX_MATCHES_PER_LINE {
            self.matches.push(found);
        }
    }

    fn write_text(&mut self, bytes: &[u8]) {
        self.rechunker
            .push_chunk(bytes, |text| push_escaped(&mut self.output.bytes, text));
        self.output.flush_if_full();
    }

    fn end_match(&mut self) {
        if !self.plan.output.whole_lines {
            self.end_text();
            self.end_record();
        }
    }

    fn end_line(&mut self) {
        if !self.plan.output.whole_lines {
            return;
        }
        self.end_text();
        self.output.push_bytes(br#","matches":["#);
        for index in 0..self.matches.len().min(MAX_MATCHES_PER_LINE) {
            self.write_match(if index == 0 { b"{" } else { b",{" }, self.matches[index]);
            self.output.push_bytes(b"}");
            self.output.flush_if_full();
        }
        self.output.push_bytes(b"]");
        if self.matches.len() > MAX_MATCHES_PER_LINE {
            self.output.push_bytes(br#","more_matches":true"#);
        }
        self.matches.clear();
        self.end_record();
    }

    fn flush(&mut self) {
        self.output.flush();
    }

    fn is_closed(&self) -> bool {
        self.output.is_closed()
    }
}

impl Printer for JsonPrinter<'_> {
    fn print_count(&mut self, count: u64) {
        self.begin_record();
        self.write_field(r#","count":"#, count);
        self.end_record();
    }

    fn print_file_name(&mut self) {
        self.begin_record();
        self.end_record();
    }

    fn print_pattern_count(&mut self, pattern: usize, count: u64) {
        self.output.push_bytes(b"{");
        self.write_pattern(pattern);
        self.write_field(r#","count":"#, count);
        self.end_record();
    }
}
