//! Detects the layout of an input from its head: the bytes that have been read so far.

use super::cell::quote_text;
use super::detect_log::{self, MAX_COLUMNS, build_keyed_layout};
use super::dialect::{Dialect, Syntax};
use super::json_lines::FlatObject;
use super::layout::{Layout, is_time_name, take_first_lines};
use super::record::{iter_line_ranges, iter_lines, measure_complete_lines, trim_line_start};
use super::request::{Request, TimeColumn};
use super::time_text::is_formatted_time;

/// The number of non-blank lines that are searched for a header.
const MAX_HEADER_LINES: usize = 50;
/// In order of preference.
const DELIMITERS: [u8; 4] = *b",\t;|";

/// Returns `None` if more input is needed. If `is_final`, no more is provided, and `None` means
/// that `head` is blank.
pub(super) fn detect_layout(
    head: &[u8],
    is_final: bool,
    request: &Request,
) -> Result<Option<Layout>, String> {
    let has_only_carriage_returns = is_final && !head.contains(&b'\n') && head.contains(&b'\r');
    let newline = if has_only_carriage_returns {
        b'\r'
    } else {
        b'\n'
    };
    let head = if is_final {
        head
    } else {
        &head[..measure_complete_lines(head, newline)]
    };
    if head.trim_ascii().is_empty() {
        return Ok(None);
    }
    if let Some(layout) = detect_log::find_declared_layout(head, newline, request)? {
        return Ok(Some(layout));
    }
    let can_wait = !is_final && iter_lines(head, newline).nth(MAX_HEADER_LINES).is_none();
    // The `#Fields` directive of a W3C log may still follow.
    if can_wait && iter_lines(head, newline).all(|line| line.starts_with(b"#")) {
        return Ok(None);
    }
    let non_blank_lines = (0..)
        .zip(iter_line_ranges(head, newline))
        .filter(|(_, range)| !head[range.clone()].trim_ascii().is_empty());
    let mut fallback: Option<Layout> = None;
    for (line_index, range) in non_blank_lines.take(MAX_HEADER_LINES) {
        let line = trim_line_start(&head[range.clone()]);
        if fallback.is_none() && matches!(line.trim_ascii(), b"[" | b"{" | [b'[', b'{', b'"', ..]) {
            return Err(
                "the input is one JSON document, not JSON Lines; convert it with `jq -c '.[]'`"
                    .into(),
            );
        }
        if FlatObject::default().parse_line(line).is_ok() {
            return build_json_layout(head, newline, request).map(Some);
        }
        if let Some(layout) = detect_log::detect_format(head, range.start, newline, request)? {
            // The first lines of a stream may be HAProxy's notices, which are syslog lines too.
            let may_change = detect_log::is_incomplete_syslog(&layout, request);
            return Ok((!can_wait || !may_change).then_some(layout));
        }
        // `max_by_key` returns the last maximum, so `rev` gives ties to the preferred delimiter.
        let candidate = DELIMITERS
            .into_iter()
            .rev()
            .map(|delimiter| {
                let syntax = Syntax::Delimited(delimiter);
                parse_header(head, Dialect { syntax, newline }, range.start, line_index)
            })
            .max_by_key(|layout| layout.columns.len())
            .expect("DELIMITERS is not empty");
        if candidate.columns.len() > MAX_COLUMNS {
            let line_number = line_index + 1;
            return Err(format!(
                "line {line_number} has more than {MAX_COLUMNS} columns"
            ));
        }
        if satisfies_request(&candidate, head, request) {
            return Ok(Some(candidate));
        }
        let is_worse = |layout: &Layout| rank_header(layout) < rank_header(&candidate);
        if fallback.as_ref().is_none_or(is_worse) {
            fallback = Some(candidate);
        }
    }
    let Some(fallback) = fallback else {
        return Ok(None);
    };
    // A log has no header, so any number of other lines may precede its first row.
    for range in iter_line_ranges(head, newline).skip(MAX_HEADER_LINES) {
        if let Some(layout) = detect_log::detect_format(head, range.start, newline, request)? {
            return Ok(Some(layout));
        }
    }
    if head.contains(&0) {
        return Err(
            "the input contains NUL bytes; expected text, optionally compressed with gzip, zstd, xz or bzip2"
                .into(),
        );
    }
    if can_wait {
        return Ok(None);
    }
    if let Some(line) = find_unknown_log_line(&fallback, head) {
        return Err(format!(
            "the input is neither a table nor a log in a known format; describe its lines, such as {}, with --log-format, as in --log-format '$remote_addr [$time_local] \"$request\" $status' or '%h %t \"%r\" %>s'",
            quote_text(line)
        ));
    }
    if is_header_data(&fallback) {
        return Err("there is no header; add a first line that names the columns, or name them with --log-format, as in --log-format '$time,$level,$message'".into());
    }
    // `ParsePlan::new` reports which requested column the most likely header lacks.
    Ok(Some(fallback))
}

/// The layout whose header is the record at `offset` of `head`, after `line_index` lines.
fn parse_header(head: &[u8], dialect: Dialect, offset: usize, line_index: u64) -> Layout {
    let text = take_first_lines(&head[offset..], dialect.newline);
    let mut layout = Layout {
        dialect: dialect.clone(),
        columns: Vec::new(),
        body_offset: offset,
        preamble_line_count: line_index,
    };
    let mut record_count = 0;
    let line_count = dialect.split_records(text, &[], |record| {
        record_count += 1;
        if record_count == 1 {
            layout.columns = record
                .iter_cells()
                .take(MAX_COLUMNS + 1)
                .map(|cell| String::from_utf8_lossy(cell).into())
                .collect();
        } else if record_count == 2 {
            layout.body_offset += record.range.start;
            layout.preamble_line_count += record.line_index;
        }
    });
    if record_count == 1 {
        layout.body_offset = head.len();
        layout.preamble_line_count += line_count;
    }
    while layout.columns.last().is_some_and(String::is_empty) {
        layout.columns.pop();
    }
    layout
}

/// Whether the column names look like the values of a data row.
fn is_header_data(layout: &Layout) -> bool {
    let has_time_name = layout.columns.iter().any(|name| is_time_name(name));
    layout.columns.iter().any(|name| {
        is_formatted_time(name.as_bytes())
            || !has_time_name
                && (contains_clock_time(name.as_bytes())
                    || fast_float2::parse::<f64, _>(name).is_ok())
    })
}

/// Whether `text` contains a time of day with seconds, as almost every log line does.
fn contains_clock_time(text: &[u8]) -> bool {
    text.array_windows()
        .any(|&[a, colon, b, c, second_colon, d, e]| {
            [colon, second_colon] == *b"::" && [a, b, c, d, e].iter().all(u8::is_ascii_digit)
        })
}

/// A line that shows that `head` is a log, and that `fallback` is not the header of a table.
fn find_unknown_log_line<'a>(fallback: &Layout, head: &'a [u8]) -> Option<&'a [u8]> {
    let newline = fallback.dialect.newline;
    let names = &fallback.columns;
    let has_clock_time = |name: &String| contains_clock_time(name.as_bytes());
    let is_free_text = |name: &String| has_clock_time(name) && !is_formatted_time(name.as_bytes());
    let has_sentence = names.iter().any(|name| name.split_whitespace().count() > 3);
    let mut lines = iter_lines(head, newline).filter(|line| !line.trim_ascii().is_empty());
    if names.iter().any(is_free_text)
        || has_sentence && (names.len() == 1 || names.iter().any(has_clock_time))
    {
        return lines.next();
    }
    // The best candidate in a log may be a line of a stack trace. A table has at most a title
    // with a time above its header.
    let preamble = iter_lines(&head[..fallback.body_offset], newline);
    let mut timed_lines = preamble.filter(|line| contains_clock_time(line));
    let first_line = timed_lines.next();
    first_line.filter(|_| timed_lines.count() > 1)
}

/// A higher rank is a more likely header.
fn rank_header(layout: &Layout) -> impl Ord + use<> {
    (!is_header_data(layout), layout.columns.len())
}

/// Whether the header of `layout` has every requested column, and is not a title or note.
fn satisfies_request(layout: &Layout, head: &[u8], request: &Request) -> bool {
    let mut names: Vec<&String> = request.value_columns().collect();
    match request.parsed_time() {
        TimeColumn::Named(time_names) => names.extend(time_names),
        TimeColumn::Detected if layout.find_time_candidates(head).is_empty() => return false,
        _ => {}
    }
    if names.is_empty() {
        !(layout.columns.is_empty() || is_header_data(layout) || is_first_row_wider(layout, head))
    } else {
        let mut names = names.into_iter();
        names.all(|name| !layout.find_columns(name).is_empty())
    }
}

/// Whether the first non-blank row has more cells than the header. If the header has a single
/// column, every delimiter is tried.
fn is_first_row_wider(layout: &Layout, head: &[u8]) -> bool {
    let newline = layout.dialect.newline;
    let rows = take_first_lines(&head[layout.body_offset..], newline);
    let delimiters = match layout.dialect.syntax {
        Syntax::Delimited(delimiter) if layout.columns.len() > 1 => &[delimiter][..],
        _ => &DELIMITERS,
    };
    delimiters.iter().any(|&delimiter| {
        let syntax = Syntax::Delimited(delimiter);
        let mut last_column = None;
        Dialect { syntax, newline }.split_records(rows, &[], |record| {
            let has_value = |&column: &usize| !record.cell(column).is_empty();
            last_column = last_column.or_else(|| (0..record.cells.len()).rfind(has_value));
        });
        last_column.is_some_and(|column| column >= layout.columns.len())
    })
}

fn build_json_layout(head: &[u8], newline: u8, request: &Request) -> Result<Layout, String> {
    let mut object = FlatObject::default();
    build_keyed_layout(
        Syntax::JsonLines,
        head,
        newline,
        request,
        |line, add_key| {
            if object.parse_line(line).is_ok() {
                object.keys().for_each(add_key);
            }
        },
    )
}
