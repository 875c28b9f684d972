//! Recognises the format of a log from its head.

use std::sync::Arc;

use indexmap::IndexSet;

use super::dialect::Syntax;
use super::layout::{Layout, normalize_name};
use super::logs::{
    APACHE_ERROR, LineCells, LineKind, LogFormat, LogFormatOption, SYSLOG, list_formats, logfmt,
    w3c,
};
use super::record::iter_lines;
use super::request::Request;
use super::time_format::TimeFormat;
use super::time_text::{is_formatted_time, parse_without_year};

pub(super) const MAX_COLUMNS: usize = 20_000;
/// The number of lines on which the formats are compared.
const SAMPLE_LINE_COUNT: usize = 100;

/// The layout that `--log-format` or a W3C directive declares.
pub(super) fn find_declared_layout(
    head: &[u8],
    newline: u8,
    request: &Request,
) -> Result<Option<Layout>, String> {
    Ok(match &request.log_format {
        Some(LogFormatOption::Template(format)) => Some(build_log_layout(format, newline)),
        Some(LogFormatOption::Logfmt) => Some(build_logfmt_layout(head, newline, request)?),
        Some(LogFormatOption::W3c(fields)) => build_w3c_layout(Arc::clone(fields), head, newline)?,
        None => build_w3c_layout(Arc::default(), head, newline)?,
    })
}

/// The most likely format of the lines from `offset` of `head`, if the first is a row of a log.
pub(super) fn detect_format(
    head: &[u8],
    offset: usize,
    newline: u8,
    request: &Request,
) -> Result<Option<Layout>, String> {
    let iter_sample = || {
        let lines = iter_lines(&head[offset..], newline);
        lines.take(SAMPLE_LINE_COUNT)
    };
    let first_line = iter_sample().next().unwrap_or_default();
    let mut cells = LineCells::default();
    let starts_log = |(name, format): &(&str, Arc<LogFormat>)| {
        // Apache's startup message would otherwise pass for the header of a table.
        is_convincing_row(name, format, first_line, &mut cells)
            || *name == APACHE_ERROR
                && !first_line.is_empty()
                && format.classify_line(first_line, &mut cells) == Some(LineKind::Ignored)
    };
    if !list_formats().iter().any(starts_log) {
        // The title of a table may consist of pairs too.
        let votes = iter_sample().filter(|line| !line.is_empty());
        let count_votes = || {
            votes
                .map(|line| {
                    if logfmt::is_convincing_line(line) {
                        1
                    } else {
                        -1
                    }
                })
                .sum::<i32>()
        };
        return (logfmt::is_convincing_line(first_line) && count_votes() > 0)
            .then(|| build_logfmt_layout(head, newline, request))
            .transpose();
    }
    let rank_format = |(name, format): &(&str, Arc<LogFormat>)| {
        if !iter_sample().any(|line| is_convincing_row(name, format, line, &mut cells)) {
            return None;
        }
        let matches = iter_sample().filter_map(|line| format.classify_line(line, &mut cells));
        // Other logs are sent through syslog, and should win despite some unrelated lines.
        let score = matches.count() * if *name == SYSLOG { 1 } else { 2 };
        let layout = build_log_layout(format, newline);
        Some(((has_requested_columns(&layout, request), score), layout))
    };
    // `max_by_key` returns the last maximum, so `rev` gives ties to the preferred format.
    let candidates = list_formats().iter().rev().filter_map(rank_format);
    Ok(candidates
        .max_by_key(|&(rank, _)| rank)
        .map(|(_, layout)| layout))
}

/// Whether `line` is a row of the built-in `format` with a valid time. Almost any text matches
/// syslog's template after its time, so that row must also name a program. Other programs put
/// fields in brackets as Apache does, but their times do not start with a weekday.
fn is_convincing_row(name: &str, format: &LogFormat, line: &[u8], cells: &mut LineCells) -> bool {
    if format.classify_line(line, cells) != Some(LineKind::Row) {
        return false;
    }
    let (buffer, spans) = cells.finish(line);
    let get_cell = |name| {
        let column = format.columns.iter().position(|column| column == name);
        column.map_or_default(|column| spans[column].slice(buffer))
    };
    let time = get_cell("time");
    (name != SYSLOG || !get_cell("program").is_empty())
        && (name != APACHE_ERROR || time.first().is_some_and(u8::is_ascii_alphabetic))
        && (parse_without_year(time, &TimeFormat::Auto).is_some() || is_formatted_time(time))
}

fn has_requested_columns(layout: &Layout, request: &Request) -> bool {
    let mut names = request.value_columns();
    names.all(|name| !layout.find_columns(name).is_empty())
}

/// Whether `layout` is syslog, and lacks a requested column.
pub(super) fn is_incomplete_syslog(layout: &Layout, request: &Request) -> bool {
    layout.dialect.syntax.is_built_in_log(SYSLOG) && !has_requested_columns(layout, request)
}

fn build_log_layout(format: &Arc<LogFormat>, newline: u8) -> Layout {
    Layout::without_header(
        Syntax::Log(Arc::clone(format)),
        newline,
        format.columns.clone(),
    )
}

/// Returns `None` if neither `fields` nor a directive in `head` names a field.
fn build_w3c_layout(
    fields: w3c::FieldList,
    head: &[u8],
    newline: u8,
) -> Result<Option<Layout>, String> {
    let columns = w3c::collect_columns(&fields, head, newline)?;
    Ok(
        (!columns.is_empty())
            .then(|| Layout::without_header(Syntax::W3c(fields), newline, columns)),
    )
}

fn build_logfmt_layout(head: &[u8], newline: u8, request: &Request) -> Result<Layout, String> {
    build_keyed_layout(Syntax::Logfmt, head, newline, request, logfmt::visit_keys)
}

/// The layout of a syntax whose lines name their fields. The columns are the keys that `visit_keys`
/// finds in `head`, in order of first occurrence, and then the other requested names, which may
/// occur later.
pub(super) fn build_keyed_layout(
    syntax: Syntax,
    head: &[u8],
    newline: u8,
    request: &Request,
    mut visit_keys: impl FnMut(&[u8], &mut dyn FnMut(&str)),
) -> Result<Layout, String> {
    let mut keys = IndexSet::<String>::new();
    for line in iter_lines(head, newline) {
        visit_keys(line, &mut |key| {
            if !keys.contains(key) {
                keys.insert(key.into());
            }
        });
    }
    let normalized_keys = Vec::from_iter(keys.iter().map(|key| normalize_name(key)));
    let is_absent = |name: &&String| !normalized_keys.contains(&normalize_name(name));
    keys.extend(request.value_columns().filter(is_absent).cloned());
    if keys.len() > MAX_COLUMNS {
        return Err(format!(
            "the rows have more than {MAX_COLUMNS} distinct keys"
        ));
    }
    Ok(Layout::without_header(
        syntax,
        newline,
        keys.into_iter().collect(),
    ))
}
