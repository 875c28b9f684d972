//! Resolves a request against the layout of one input: which cells to parse, and how.

use std::ops::Range;
use std::time::SystemTime;

use jiff::tz::TimeZone;
use rollsync::internal::window::{Condition, Predicate};

use super::cell::{is_missing, is_null, quote_text};
use super::dialect::Syntax;
use super::layout::{Layout, normalize_name};
use super::logs::{self, LogTime};
use super::number::{Notation, NotationDetector};
use super::record::iter_lines;
use super::render::{self, Style};
use super::request::{Request, TimeColumn};
use super::time_format::TimeFormat;
use super::time_parser::TimeParser;
use super::year::YearInference;
use super::{time_check, time_text};

/// Columns are indices into `layout.columns`.
pub(super) struct ParsePlan {
    pub(super) layout: Layout,
    pub(super) time: Option<TimePlan>,
    pub(super) key_columns: Vec<usize>,
    pub(super) number_columns: Vec<usize>,
    pub(super) text_columns: Vec<usize>,
    /// Unlike in the window engine, `Condition::column` is a column of the input.
    pub(super) conditions: Vec<Condition>,
    pub(super) notation: Notation,
    /// The cell count that includes every requested column.
    pub(super) min_cell_count: usize,
    pub(super) echo: Option<EchoPlan>,
    /// The requested keys that have no value in the head. It is an error if no later row has
    /// one either.
    pub(super) valueless_columns: Vec<usize>,
    pub(super) skips_bad_rows: bool,
    pub(super) omits_texts: bool,
}

pub(super) struct TimePlan {
    pub(super) column: usize,
    /// The columns that are appended to `column`, such as a time of day and a zone.
    pub(super) suffix_columns: Vec<usize>,
    pub(super) parser: TimeParser,
    /// If `None`, a time without a year is an error.
    pub(super) year_inference: Option<YearInference>,
    /// The times of the selected rows.
    pub(super) range: Range<i64>,
    /// Whether the batches have times, as opposed to only `range` needing them.
    pub(super) is_stored: bool,
}

/// How whole input rows are formatted for output.
pub(super) struct EchoPlan {
    pub(super) style: Style,
    pub(super) columns: Vec<EchoColumn>,
    /// Whether a row that needs no escaping can be copied unchanged.
    pub(super) allows_verbatim: bool,
}

pub(super) struct EchoColumn {
    /// The delimiter or JSON key before the cell.
    pub(super) prefix: Vec<u8>,
    /// `None` if this input lacks the column.
    pub(super) input_index: Option<usize>,
}

impl ParsePlan {
    /// `head` ends with a complete record. `first_columns` are the columns of the first input,
    /// which determine the CSV output, or `None` if this is the first input. `modification_time`
    /// is `None` for a stream.
    pub(super) fn new(
        mut layout: Layout,
        head: &[u8],
        request: &Request,
        first_columns: Option<&[String]>,
        modification_time: Option<SystemTime>,
    ) -> Result<Self, String> {
        let syntax = &layout.dialect.syntax;
        if request.log_format.is_none() && syntax.is_built_in_log(logs::COMBINED) {
            logs::check_status_position(iter_lines(head, layout.dialect.newline))?;
        }
        let resolve_columns = |names: &[String]| -> Result<Vec<usize>, String> {
            let names = names.iter();
            names.map(|name| layout.resolve_column(name)).collect()
        };
        let key_columns = resolve_columns(&request.key_columns)?;
        let number_columns = resolve_columns(&request.number_columns)?;
        let text_columns = resolve_columns(&request.text_columns)?;
        let mut conditions = Vec::new();
        let mut parsed_number_columns = number_columns.clone();
        let mut value_columns = [&key_columns[..], &number_columns, &text_columns].concat();
        for condition in &request.conditions {
            let column = layout.resolve_column(&condition.column)?;
            let predicate = condition.predicate.clone();
            value_columns.push(column);
            if matches!(predicate, Predicate::Number { .. }) {
                parsed_number_columns.push(column);
            }
            conditions.push(Condition { column, predicate });
        }
        let mut time_source = select_time_source(&layout, head, request)?;
        let time_columns = &time_source.columns;
        let read_columns = [&value_columns[..], time_columns].concat();
        let min_cell_count = read_columns.iter().max().map_or(0, |column| column + 1);
        let mut valueless_columns = match syntax {
            Syntax::JsonLines | Syntax::Logfmt => value_columns,
            _ => Vec::new(),
        };

        let mut notation_detector = NotationDetector::new(syntax.clone());
        let time_format = &mut time_source.format;
        layout.visit_rows_while(head, |record| {
            notation_detector.add_row(record, &parsed_number_columns);
            // One unambiguous date determines the order of day and month for all rows.
            if let (TimeFormat::Auto, Some(&column)) = (&time_format, time_columns.first()) {
                *time_format = time_text::infer_date_order(record.cell(column)).unwrap_or_default();
            }
            valueless_columns.retain(|&column| is_missing(record.cell(column)));
            true
        });
        let notation = match request.decimal_mark {
            Some(mark) => Notation::Known(mark),
            None => notation_detector.infer_notation(),
        };
        let time = TimePlan::new(&layout, head, time_source, request, modification_time)?;
        let echo = request
            .echo_style
            .map(|style| EchoPlan::new(style, &layout, first_columns))
            .transpose()?;
        if let (None, Syntax::Log(format)) = (&echo, &mut layout.dialect.syntax) {
            *format = format.project_columns(&read_columns).into();
        }
        Ok(Self {
            layout,
            time,
            key_columns,
            number_columns,
            text_columns,
            conditions,
            notation,
            min_cell_count,
            echo,
            valueless_columns,
            skips_bad_rows: request.skips_bad_rows,
            omits_texts: request.omits_texts,
        })
    }

    pub(super) fn year_inference(&self) -> Option<&YearInference> {
        self.time.as_ref()?.year_inference.as_ref()
    }

    /// Whether a trimmed cell that is used as text is missing. Only tables write `null` for that.
    #[inline]
    pub(super) fn is_missing_text(&self, cell: &[u8]) -> bool {
        is_missing(cell)
            || is_null(cell) && matches!(self.layout.dialect.syntax, Syntax::Delimited(_))
    }
}

/// The time columns that `request` selects, and what it or the log format specifies about them.
fn select_time_source(layout: &Layout, head: &[u8], request: &Request) -> Result<LogTime, String> {
    let log_time = layout.describe_log_time().unwrap_or_default();
    let columns = match request.parsed_time() {
        TimeColumn::Unused => Vec::new(),
        TimeColumn::Detected if log_time.columns.is_empty() => {
            vec![layout.detect_time_column(head)?]
        }
        TimeColumn::Detected => log_time.columns.clone(),
        TimeColumn::Named(names) if *names == ["time"] && log_time.columns.len() > 1 => {
            log_time.columns.clone()
        }
        TimeColumn::Named(names) => {
            let columns = names.iter().map(|name| layout.resolve_column(name));
            columns.collect::<Result<_, _>>()?
        }
    };
    let is_log_time = columns == log_time.columns;
    Ok(LogTime {
        columns,
        format: match &request.time_format {
            TimeFormat::Auto if is_log_time => log_time.format,
            format => format.clone(),
        },
        is_utc: is_log_time && log_time.is_utc,
    })
}

impl TimePlan {
    /// Returns `None` if `source` has no columns. Fails if the times in `head` are ambiguous.
    fn new(
        layout: &Layout,
        head: &[u8],
        source: LogTime,
        request: &Request,
        modification_time: Option<SystemTime>,
    ) -> Result<Option<Self>, String> {
        let Some((&column, suffix_columns)) = source.columns.split_first() else {
            return Ok(None);
        };
        let format = source.format;
        let name = &layout.columns[column];
        let normalized_name = normalize_name(name);
        let is_utc =
            source.is_utc || normalized_name.ends_with("utc") || normalized_name.ends_with("gmt");
        let zone = if is_utc {
            TimeZone::UTC
        } else {
            request.zone.clone()
        };
        if suffix_columns.is_empty() && format.infers_unit() {
            time_check::check_numeric_dates(layout, head, column)?;
        }
        if suffix_columns.is_empty() && *request.parsed_time() == TimeColumn::Detected {
            time_check::check_companion_columns(layout, head, column, &format, &zone)?;
        }
        let syntax = &layout.dialect.syntax;
        let mut infers_year = request.year.is_some() || syntax.is_built_in_log(logs::SYSLOG);
        if !infers_year && matches!(syntax, Syntax::Log(_)) {
            layout.visit_rows_while(head, |record| {
                let cell = record.join_cells(column, suffix_columns);
                infers_year = time_text::parse_without_year(&cell, &format).is_some();
                !infers_year
            });
        }
        let parser = TimeParser {
            requires_zone: zone == TimeZone::UTC && time_check::contains_local_zone(name),
            is_date_column: normalized_name.contains("date"),
            ..TimeParser::new(format, zone)
        };
        Ok(Some(Self {
            column,
            suffix_columns: suffix_columns.into(),
            parser,
            year_inference: infers_year.then_some(YearInference {
                first_year: request.year,
                modification_time,
            }),
            range: request.time_range.clone().unwrap_or(i64::MIN..i64::MAX),
            is_stored: request.reads_time(),
        }))
    }
}

impl EchoPlan {
    fn new(
        style: Style,
        layout: &Layout,
        first_columns: Option<&[String]>,
    ) -> Result<Self, String> {
        // JSON output names each value, so its rows may have different columns.
        let target_columns =
            first_columns.filter(|&columns| style != Style::Json && columns != layout.columns);
        let input_indices = match target_columns {
            Some(columns) => map_columns(layout, columns)?,
            None => (0..layout.columns.len()).map(Some).collect(),
        };
        let names = render::deduplicate_names(target_columns.unwrap_or(&layout.columns).iter());
        let columns = style
            .format_cell_prefixes(&names)
            .into_iter()
            .zip(input_indices)
            .map(|(prefix, input_index)| EchoColumn {
                prefix,
                input_index,
            })
            .collect();
        let syntax = &layout.dialect.syntax;
        let allows_verbatim = match style {
            Style::Csv => target_columns.is_none() && matches!(syntax, Syntax::Delimited(b',')),
            Style::Json => matches!(syntax, Syntax::JsonLines),
            Style::Terminal => false,
        };
        Ok(Self {
            style,
            columns,
            allows_verbatim,
        })
    }
}

/// The index in `layout` of each of `target_columns`. Fails if `layout` has any other column.
fn map_columns(layout: &Layout, target_columns: &[String]) -> Result<Vec<Option<usize>>, String> {
    let indices: Vec<Option<usize>> = target_columns
        .iter()
        .map(|name| layout.resolve_column(name).ok())
        .collect();
    match (0..layout.columns.len()).find(|&column| !indices.contains(&Some(column))) {
        Some(extra_column) => Err(format!(
            "the column {} is not in the first file; pass --json, or process the files separately",
            quote_text(&layout.columns[extra_column])
        )),
        None => Ok(indices),
    }
}
