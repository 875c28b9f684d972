//! Splits text into records, and records into cells, in any supported syntax.

use std::sync::Arc;

use super::logs::{LineCells, LineKind, LogFormat, list_formats, logfmt, w3c};
use super::record::{Record, iter_line_ranges, measure_complete_lines, trim_line_start};
use super::{delimited, json_lines};

#[derive(Clone, Debug)]
pub(super) enum Syntax {
    /// CSV with this delimiter.
    Delimited(u8),
    JsonLines,
    Logfmt,
    Log(Arc<LogFormat>),
    /// A W3C log, at a point where these fields apply.
    W3c(w3c::FieldList),
}

impl Syntax {
    /// Whether this is the built-in log format `name`.
    pub(super) fn is_built_in_log(&self, name: &str) -> bool {
        matches!(self, Self::Log(format)
            if list_formats().iter().any(|known| known.0 == name && Arc::ptr_eq(&known.1, format)))
    }
}

/// The syntax and line terminator of an input.
#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub(super) syntax: Syntax,
    /// A line feed, or a carriage return if the input has no line feeds.
    pub(super) newline: u8,
}

impl Dialect {
    /// Changes this to the dialect of the text after `records`.
    pub(super) fn follow_directives(&mut self, records: &[u8]) {
        if let Syntax::W3c(fields) = &mut self.syntax
            && let Some(last_fields) = w3c::find_last_field_list(records, self.newline)
        {
            *fields = last_fields;
        }
    }

    /// The length of the complete records at the start of `text`.
    pub(super) fn measure_complete_records(&self, text: &[u8]) -> usize {
        match self.syntax {
            Syntax::Delimited(delimiter) => {
                delimited::measure_complete_records(text, delimiter, self.newline)
            }
            _ => measure_complete_lines(text, self.newline),
        }
    }

    /// Calls `on_record` with each record of `chunk`, and returns the number of lines. For a syntax
    /// whose lines name their fields, `columns` are the names whose values become the cells.
    #[inline]
    pub(super) fn split_records(
        &self,
        chunk: &[u8],
        columns: &[String],
        mut on_record: impl FnMut(&Record),
    ) -> u64 {
        match &self.syntax {
            &Syntax::Delimited(delimiter) => {
                delimited::split_records(chunk, delimiter, self.newline, on_record)
            }
            _ => self.split_lines(chunk, columns, &mut on_record),
        }
    }

    /// Splits the syntaxes that have one record per line. `on_record` is not generic, so that its
    /// only inlined copy is in the loop for CSV.
    fn split_lines(
        &self,
        chunk: &[u8],
        columns: &[String],
        on_record: &mut dyn FnMut(&Record),
    ) -> u64 {
        let mut json_cells = Vec::new();
        let mut object = json_lines::FlatObject::default();
        let mut log_cells = LineCells::default();
        let mut w3c_splitter = None;
        let mut line_count = 0;
        for (line_index, range) in (0..).zip(iter_line_ranges(chunk, self.newline)) {
            line_count = line_index + 1;
            let line = trim_line_start(&chunk[range.clone()]);
            if line.trim_ascii().is_empty() {
                continue;
            }
            let mut record = Record::new(chunk, line_index, range.end - line.len()..range.end);
            let result = match &self.syntax {
                Syntax::Log(format) => format.split_line(line, &mut log_cells),
                Syntax::W3c(fields) => {
                    let splitter = w3c_splitter
                        .get_or_insert_with(|| w3c::Splitter::new(Arc::clone(fields), columns));
                    let result = splitter.split_line(line, &mut log_cells);
                    record.unknown_key = splitter.unknown_field();
                    result
                }
                Syntax::Logfmt => {
                    let result = logfmt::split_line(line, columns, &mut log_cells);
                    record.unknown_key = result.unwrap_or_default();
                    result.map(|_| LineKind::Row).map_err(String::from)
                }
                Syntax::JsonLines | Syntax::Delimited(_) => {
                    let error = object.parse_line(line).err();
                    let error = error.map(|cause| format!("invalid JSON object: {cause}"));
                    let unknown_key = object.select_cells(columns, &mut json_cells);
                    on_record(&Record {
                        buffer: object.value_buffer(),
                        is_rewritten: true,
                        cells: &json_cells,
                        unknown_key,
                        repaired_json: object.repaired_line(),
                        error: error.as_deref(),
                        ..record
                    });
                    continue;
                }
            };
            match &result {
                Ok(LineKind::Ignored) => continue,
                Ok(LineKind::Row) => {
                    record.is_rewritten = log_cells.has_derived_text();
                    (record.buffer, record.cells) = log_cells.finish(line);
                }
                Err(error) => record.error = Some(error),
            }
            on_record(&record);
        }
        line_count
    }
}
