//! grep's output format.

use std::io::Write;

use rollsync::Printable;
use rollsync::internal::lines::{Line, Sink};
use rollsync::internal::search::SearchPlan;
use rollsync::search::Match;

use super::output_buffer::OutputBuffer;
use super::printer::Printer;
use super::rechunker::Utf8Rechunker;
use super::settings::{Settings, Style};

// grep's default colours. `ESC [ K` (erase in line) stops a background colour from filling a
// wrapped line.
const MATCH_COLOR: &[u8] = b"\x1b[01;31m\x1b[K";
const NAME_COLOR: &[u8] = b"\x1b[35m\x1b[K";
const NUMBER_COLOR: &[u8] = b"\x1b[32m\x1b[K";
const SEPARATOR_COLOR: &[u8] = b"\x1b[36m\x1b[K";
const RESET_COLOR: &[u8] = b"\x1b[m\x1b[K";

pub struct PlainPrinter<'a> {
    plan: &'a SearchPlan,
    style: &'a Style,
    output: &'a mut OutputBuffer,
    file_name: &'a [u8],
    /// Whether lines and counts are prefixed with `file_name`.
    prefixes_name: bool,
    line: Line,
    rechunker: Utf8Rechunker,
}

impl<'a> PlainPrinter<'a> {
    pub fn new(settings: &'a Settings, output: &'a mut OutputBuffer) -> Self {
        Self {
            plan: &settings.plan,
            style: &settings.style,
            output,
            file_name: b"",
            prefixes_name: false,
            line: Line::default(),
            rechunker: Utf8Rechunker::default(),
        }
    }

    pub fn with_file_name(self, file_name: &'a [u8], prefixes_name: bool) -> Self {
        Self {
            file_name,
            prefixes_name,
            ..self
        }
    }

    /// Starts a group of adjacent lines.
    pub fn begin_group(&mut self) {
        if std::mem::replace(&mut self.output.has_group, true) {
            self.write_colored(SEPARATOR_COLOR, |printer| printer.output.push_bytes(b"--"));
            self.output.end_line();
        }
    }

    #[inline(always)]
    fn write_colored(&mut self, color: &[u8], write: impl FnOnce(&mut Self)) {
        self.set_color(color);
        write(self);
        self.set_color(RESET_COLOR);
    }

    #[inline(always)]
    fn set_color(&mut self, color: &[u8]) {
        if self.style.color {
            self.output.push_bytes(color);
        }
    }

    fn write_file_name(&mut self) {
        self.write_colored(NAME_COLOR, |printer| printer.write_name(printer.file_name));
        if self.style.nul_after_name {
            self.output.push_bytes(b"\0");
        }
    }

    /// Writes the name of a file or pattern, escaped if the output is a terminal.
    fn write_name(&mut self, name: &[u8]) {
        if self.style.is_terminal {
            push_printable(self.output, name)
        } else {
            self.output.push_bytes(name)
        }
    }

    #[inline(always)]
    fn write_name_prefix(&mut self, separator: u8) {
        if self.prefixes_name {
            self.write_file_name();
            if !self.style.nul_after_name {
                self.write_colored(SEPARATOR_COLOR, |printer| {
                    printer.output.push_bytes(&[separator])
                });
            }
        }
    }

    #[inline(always)]
    fn write_line_prefix(&mut self, offset: u64) {
        let separator = if self.line.is_selected { b':' } else { b'-' };
        self.write_name_prefix(separator);
        for (is_enabled, number) in [
            (self.style.line_numbers, self.line.number),
            (self.style.byte_offsets, offset),
        ] {
            if is_enabled {
                self.write_colored(NUMBER_COLOR, |printer| printer.output.push_number(number));
                self.write_colored(SEPARATOR_COLOR, |printer| {
                    printer.output.push_bytes(&[separator])
                });
            }
        }
    }

    /// Writes the bytes that the rechunker has withheld.
    #[inline(always)]
    fn flush_remainder(&mut self) {
        if self.style.is_terminal {
            push_printable(self.output, &self.rechunker.take_remainder());
        }
    }

    /// Like `flush_remainder`, but drops the carriage return of a CRLF instead of escaping it.
    #[inline(always)]
    fn flush_remainder_at_line_end(&mut self) {
        if self.style.is_terminal {
            let remainder = self.rechunker.take_remainder();
            if remainder != b"\r" {
                push_printable(self.output, &remainder);
            }
        }
    }
}

/// Appends `text` with invalid UTF-8 and control characters escaped, except for tabs.
fn push_printable(output: &mut OutputBuffer, text: &[u8]) {
    for (index, field) in text.split(|&byte| byte == b'\t').enumerate() {
        let tab = if index > 0 { "\t" } else { "" };
        // Writing to a `Vec` cannot fail.
        let _ = write!(output.bytes, "{tab}{}", Printable(field));
    }
}

impl Sink for PlainPrinter<'_> {
    #[inline(always)]
    fn begin_line(&mut self, line: Line) {
        if self.style.separates_groups && !line.is_adjacent {
            self.begin_group();
        }
        self.line = line;
        if self.plan.output.whole_lines {
            self.write_line_prefix(line.offset);
        }
    }

    #[inline(always)]
    fn begin_match(&mut self, found: Match<u64>) {
        if self.plan.has_needles() {
            self.write_name_prefix(b':');
            self.write_colored(NUMBER_COLOR, |printer| {
                printer.output.push_number(found.start)
            });
            return self.output.end_line();
        }
        if !self.plan.output.whole_lines {
            self.write_line_prefix(found.start);
        }
        self.flush_remainder();
        self.set_color(MATCH_COLOR);
    }

    #[inline(always)]
    fn write_text(&mut self, bytes: &[u8]) {
        if self.style.is_terminal {
            self.rechunker
                .push_chunk(bytes, |text| push_printable(self.output, text));
        } else {
            self.output.push_bytes(bytes);
        }
        self.output.flush_if_full();
    }

    #[inline(always)]
    fn end_match(&mut self) {
        self.flush_remainder();
        self.set_color(RESET_COLOR);
        if !self.plan.output.whole_lines {
            self.output.end_line();
        }
    }

    #[inline(always)]
    fn end_line(&mut self) {
        if self.plan.output.whole_lines {
            self.flush_remainder_at_line_end();
            self.output.end_line();
        }
    }

    fn flush(&mut self) {
        self.output.flush();
    }

    #[inline(always)]
    fn is_closed(&self) -> bool {
        self.output.is_closed()
    }
}

impl Printer for PlainPrinter<'_> {
    fn print_count(&mut self, count: u64) {
        self.write_name_prefix(b':');
        self.output.push_number(count);
        self.output.end_line();
    }

    fn print_file_name(&mut self) {
        self.write_file_name();
        if self.style.nul_after_name {
            self.output.end_record()
        } else {
            self.output.end_line()
        }
    }

    fn print_pattern_count(&mut self, pattern: usize, count: u64) {
        if count > 0 {
            self.output.push_number(count);
            self.output.push_bytes(b"\t");
        }
        self.write_name(self.plan.get_pattern_name(pattern));
        self.output.end_line();
    }
}
