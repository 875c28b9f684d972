//! A compiled log format.

use super::super::cell::quote_text;
use super::super::time_format::TimeFormat;
use super::cells::LineCells;
use super::projection::project_steps;
use super::template::{Expected, Mismatch, Step, match_line};

#[derive(Clone)]
pub struct LogFormat {
    /// Completes "the line does not match".
    pub(super) description: String,
    pub columns: Vec<String>,
    pub time: LogTime,
    pub(super) row_steps: Vec<Step>,
    /// Matches the lines that are valid but not rows. Empty if there are none.
    pub(super) ignored_steps: Vec<Step>,
}

/// What a format specifies about its times.
#[derive(Clone, Default)]
pub struct LogTime {
    /// The columns whose cells are joined. If empty, the time column is detected as in a table.
    pub columns: Vec<usize>,
    pub format: TimeFormat,
    /// Whether times without an offset are in UTC, regardless of `--tz`.
    pub is_utc: bool,
}

impl LogTime {
    /// Selects the columns `date` and `time`, or `time` alone.
    pub(super) fn from_column_names(columns: &[String]) -> Self {
        let find_column = |name| columns.iter().position(|column| column == name);
        let columns = match find_column("time") {
            Some(time) => find_column("date").into_iter().chain([time]).collect(),
            None => Vec::new(),
        };
        Self {
            columns,
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum LineKind {
    Row,
    /// A line that is valid but not a row, such as the continuation of a message.
    Ignored,
}

impl std::fmt::Debug for LogFormat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.description)
    }
}

impl LogFormat {
    /// A faster format that matches the same lines, but yields only the cells of `read_columns`.
    pub fn project_columns(&self, read_columns: &[usize]) -> Self {
        let mut format = self.clone();
        project_steps(&mut format.row_steps, read_columns);
        format
    }

    /// Sets `cells` to the fields of `line`. Returns `None` if it does not match.
    pub fn classify_line(&self, line: &[u8], cells: &mut LineCells) -> Option<LineKind> {
        self.match_any_kind(line, cells).ok()
    }

    /// Like [`classify_line`](Self::classify_line), with a message that locates a mismatch.
    #[inline]
    pub fn split_line(&self, line: &[u8], cells: &mut LineCells) -> Result<LineKind, String> {
        self.match_any_kind(line, cells)
            .map_err(|mismatch| self.format_mismatch(line, mismatch))
    }

    #[inline]
    fn match_any_kind(&self, line: &[u8], cells: &mut LineCells) -> Result<LineKind, Mismatch<'_>> {
        cells.reset(line, self.columns.len());
        match match_line(&self.row_steps, line, cells) {
            Ok(()) => Ok(LineKind::Row),
            Err(_) if match_line(&self.ignored_steps, line, cells).is_ok() => Ok(LineKind::Ignored),
            Err(mismatch) => Err(mismatch),
        }
    }

    #[cold]
    fn format_mismatch(&self, line: &[u8], Mismatch { offset, expected }: Mismatch) -> String {
        let expected = match expected {
            Expected::Literal(literal) => quote_text(literal),
            Expected::Field(column) if column < self.columns.len() => {
                format!("the field {}", quote_text(&self.columns[column]))
            }
            Expected::Field(_) => "another field".into(),
            Expected::EndOfLine => "the end of the line".into(),
        };
        format!(
            "the line does not match {}: expected {expected} at {}; see --log-format",
            self.description,
            match &line[offset..] {
                [] => "its end".into(),
                rest => quote_text(rest),
            }
        )
    }
}
