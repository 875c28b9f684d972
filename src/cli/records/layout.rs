//! The dialect and columns of an input, and the lookup of columns by name.

use super::cell::quote_text;
use super::dialect::{Dialect, Syntax};
use super::logs::{LogTime, get_column_aliases, w3c};
use super::record::Record;
use super::time_text::{has_short_year, is_formatted_time};

/// The usual names of a time column, normalised.
const TIME_NAMES: [&str; 10] = [
    "time",
    "timestamp",
    "ts",
    "t",
    "datetime",
    "date",
    "epoch",
    "eventtime",
    "unixtime",
    "when",
];
/// The maximum number of column names in an error message.
const MAX_LISTED_COLUMNS: usize = 40;

pub(super) struct Layout {
    pub(super) dialect: Dialect,
    pub(super) columns: Vec<String>,
    /// The byte offset of the first data row.
    pub(super) body_offset: usize,
    /// The number of lines before the first data row.
    pub(super) preamble_line_count: u64,
}

/// `name` in lower case, without spaces and punctuation.
pub(super) fn normalize_name(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

pub(super) fn is_time_name(name: &str) -> bool {
    TIME_NAMES.contains(&&*normalize_name(name))
}

/// The first 21 lines of `text`, which normally include a header and a row.
pub(super) fn take_first_lines(text: &[u8], newline: u8) -> &[u8] {
    let end = memchr::memchr_iter(newline, text).nth(20);
    &text[..end.unwrap_or(text.len())]
}

impl Layout {
    /// Any line before the first valid one is a bad row, because these syntaxes have no preamble.
    pub(super) fn without_header(syntax: Syntax, newline: u8, columns: Vec<String>) -> Self {
        Self {
            dialect: Dialect { syntax, newline },
            columns,
            body_offset: 0,
            preamble_line_count: 0,
        }
    }

    /// What the format specifies about its times, if it is a log with fixed fields.
    pub(super) fn describe_log_time(&self) -> Option<LogTime> {
        match &self.dialect.syntax {
            Syntax::Log(format) => Some(format.time.clone()),
            Syntax::W3c(_) => Some(w3c::describe_time(&self.columns)),
            _ => None,
        }
    }

    /// Calls `on_row` with each row of `head` that is neither blank nor malformed, until it returns
    /// false.
    pub(super) fn visit_rows_while(&self, head: &[u8], mut on_row: impl FnMut(&Record) -> bool) {
        // Most callers stop within a few rows, so the remainder is split only on demand.
        const FIRST_PART_LEN: usize = 4096;
        let body = &head[self.body_offset..];
        let first_part = &body[..body.len().min(FIRST_PART_LEN)];
        let (first_rows, other_rows) =
            body.split_at(self.dialect.measure_complete_records(first_part));
        let mut should_continue = true;
        let mut dialect = self.dialect.clone();
        for rows in [first_rows, other_rows] {
            dialect.split_records(rows, &self.columns, |record| {
                if should_continue
                    && record.error.is_none()
                    && !(record.may_be_blank() && record.is_blank())
                {
                    should_continue = on_row(record);
                }
            });
            if !should_continue {
                return;
            }
            dialect.follow_directives(rows);
        }
    }

    /// `head` up to the end of its last complete record.
    pub(super) fn trim_partial_record<'a>(&self, head: &'a [u8]) -> &'a [u8] {
        let body = &head[self.body_offset..];
        &head[..self.body_offset + self.dialect.measure_complete_records(body)]
    }

    fn filter_columns(&self, is_match: impl Fn(&str) -> bool) -> Vec<usize> {
        (0..self.columns.len())
            .filter(|&column| is_match(&self.columns[column]))
            .collect()
    }

    /// The columns named exactly `name`, or if there are none, those with an equal normalised name.
    /// In a log, a column of the Combined format also stands for its counterpart.
    pub(super) fn find_columns(&self, name: &str) -> Vec<usize> {
        let aliases = match self.dialect.syntax {
            Syntax::Log(_) | Syntax::W3c(_) => get_column_aliases(&normalize_name(name)),
            _ => &[],
        };
        let names = [name].into_iter().chain(aliases.iter().copied());
        let mut matches = names.map(|name| self.find_named_columns(name));
        matches
            .find(|columns| !columns.is_empty())
            .unwrap_or_default()
    }

    fn find_named_columns(&self, name: &str) -> Vec<usize> {
        let exact_matches = self.filter_columns(|column| column == name);
        let normalized_name = normalize_name(name);
        if !exact_matches.is_empty() || normalized_name.is_empty() {
            return exact_matches;
        }
        self.filter_columns(|column| normalize_name(column) == normalized_name)
    }

    /// The index of the only column that matches `name`.
    pub(super) fn resolve_column(&self, name: &str) -> Result<usize, String> {
        match self.find_columns(name)[..] {
            [column] => Ok(column),
            [] => Err(format!(
                "there is no column {}; the columns are {}",
                quote_text(name),
                self.format_column_names(0..self.columns.len())
            )),
            ref columns => Err(format!(
                "the column name {} is ambiguous; it matches {}",
                quote_text(name),
                self.format_column_names(columns.iter().copied())
            )),
        }
    }

    /// The columns with a usual time name. If there are none, or all hold a small number in the
    /// first row, the columns that hold a formatted time in that row are added.
    pub(super) fn find_time_candidates(&self, head: &[u8]) -> Vec<usize> {
        let mut candidates = self.filter_columns(is_time_name);
        let rows = take_first_lines(&head[self.body_offset..], self.dialect.newline);
        let mut is_first_row = true;
        self.dialect.split_records(rows, &self.columns, |record| {
            let may_be_duration = |&column: &usize| {
                fast_float2::parse(record.cell(column)).is_ok_and(|number: f64| number < 1e8)
            };
            if !record.is_blank()
                && std::mem::take(&mut is_first_row)
                && candidates.iter().all(may_be_duration)
            {
                let (short_dates, dates): (Vec<usize>, Vec<usize>) = (0..self.columns.len())
                    .filter(|&column| is_formatted_time(record.cell(column)))
                    .partition(|&column| has_short_year(record.cell(column)));
                // `1.2.10` may be a version, so such a column is the last resort.
                candidates.extend(if dates.is_empty() { short_dates } else { dates });
            }
        });
        candidates
    }

    /// The index of the only candidate for the time column.
    pub(super) fn detect_time_column(&self, head: &[u8]) -> Result<usize, String> {
        match self.find_time_candidates(head)[..] {
            [column] => Ok(column),
            [] => Err(format!(
                "cannot detect the time column; pass --time with one of {}",
                self.format_column_names(0..self.columns.len())
            )),
            ref columns => Err(format!(
                "the time column is ambiguous; pass --time with one, or two as in date,time, of {}",
                self.format_column_names(columns.iter().copied())
            )),
        }
    }

    fn format_column_names(&self, columns: impl Iterator<Item = usize>) -> String {
        let columns = columns.take(MAX_LISTED_COLUMNS);
        Vec::from_iter(columns.map(|column| quote_text(&self.columns[column]))).join(", ")
    }
}
