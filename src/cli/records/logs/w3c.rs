//! The W3C Extended Log File Format of IIS and CloudFront. A `#Fields` directive names the fields
//! of the rows after it, and a file may have several.

use std::sync::Arc;

use indexmap::IndexSet;
use memchr::{memchr, memmem};

use super::super::record::BYTE_ORDER_MARK;
use super::cells::LineCells;
use super::conversion::{Conversion, NO_COLUMN};
use super::extent::Extent;
use super::format::{LineKind, LogFormat, LogTime};
use super::template::{Field, Step};

const DIRECTIVE: &[u8] = b"#Fields:";
/// Each directive's names are looked up among the columns, so their number must be small.
const MAX_COLUMNS: usize = 500;

/// The text after `#Fields:`. It is empty before the first directive.
pub type FieldList = Arc<[u8]>;

/// The field list of each directive in `text`. Exchange's logs list their fields with commas, and
/// are CSV.
fn iter_field_lists(text: &[u8], newline: u8) -> impl Iterator<Item = &[u8]> {
    memmem::find_iter(text, DIRECTIVE).filter_map(move |index| {
        let preceding_text = text[..index].trim_suffix(BYTE_ORDER_MARK);
        if preceding_text.last().is_some_and(|&byte| byte != newline) {
            return None;
        }
        let rest = &text[index + DIRECTIVE.len()..];
        let fields = rest[..memchr(newline, rest).unwrap_or(rest.len())].trim_ascii();
        (!fields.contains(&b',')).then_some(fields)
    })
}

/// The field list that applies after `text`, if `text` has a directive.
pub fn find_last_field_list(text: &[u8], newline: u8) -> Option<FieldList> {
    iter_field_lists(text, newline).last().map(Arc::from)
}

fn iter_names(fields: &[u8]) -> impl Iterator<Item = String> {
    let names = fields.split(u8::is_ascii_whitespace);
    let names = names.filter(|name| !name.is_empty());
    names.map(|name| String::from_utf8_lossy(name).into())
}

/// The names of `initial_fields` and of all directives in `head`, in order of first occurrence.
pub fn collect_columns(
    initial_fields: &[u8],
    head: &[u8],
    newline: u8,
) -> Result<Vec<String>, String> {
    let lists = [initial_fields]
        .into_iter()
        .chain(iter_field_lists(head, newline));
    let names = IndexSet::<String>::from_iter(lists.flat_map(iter_names));
    if names.len() > MAX_COLUMNS {
        return Err(format!(
            "the #Fields directives name more than {MAX_COLUMNS} fields"
        ));
    }
    Ok(names.into_iter().collect())
}

/// The format defines `date` and `time` as UTC. Other times, such as `time-local`, are not.
pub fn describe_time(columns: &[String]) -> LogTime {
    let time = LogTime::from_column_names(columns);
    LogTime {
        is_utc: !time.columns.is_empty(),
        ..time
    }
}

/// Splits the lines of one chunk, and follows its directives.
pub struct Splitter {
    fields: FieldList,
    /// Tabs allow values that contain spaces or are empty.
    tab_separated: LogFormat,
    blank_separated: LogFormat,
    /// A field of the current directive that is not a column.
    unknown_field: Option<String>,
}

impl Splitter {
    pub fn new(fields: FieldList, columns: &[String]) -> Self {
        let mut unknown_field = None;
        let mut field_columns = Vec::new();
        for name in iter_names(&fields).take(MAX_COLUMNS) {
            let column = columns.iter().position(|column| *column == name);
            field_columns.push(column.unwrap_or(NO_COLUMN));
            if column.is_none() {
                unknown_field = Some(name);
            }
        }
        let field_count = field_columns.len();
        let build_format = |extent, separator: &[u8]| {
            let build_step = |(index, &column)| {
                Step::Field(Field {
                    extent,
                    conversion: Conversion::Unquote,
                    columns: [column, NO_COLUMN, NO_COLUMN],
                    suffix: if index + 1 < field_count {
                        separator.into()
                    } else {
                        Vec::new()
                    },
                })
            };
            LogFormat {
                description: format!("the {field_count} fields of its #Fields directive"),
                columns: columns.into(),
                time: LogTime::default(),
                row_steps: field_columns.iter().enumerate().map(build_step).collect(),
                ignored_steps: Vec::new(),
            }
        };
        Self {
            fields,
            tab_separated: build_format(Extent::Until(*b"\t\t"), b"\t"),
            blank_separated: build_format(Extent::Value, b""),
            unknown_field,
        }
    }

    pub fn unknown_field(&self) -> Option<&str> {
        self.unknown_field.as_deref()
    }

    #[inline]
    pub fn split_line(&mut self, line: &[u8], cells: &mut LineCells) -> Result<LineKind, String> {
        if line.starts_with(b"#") {
            if let Some(fields) = find_last_field_list(line, b'\n')
                && fields != self.fields
            {
                *self = Self::new(fields, &self.blank_separated.columns);
            }
            return Ok(LineKind::Ignored);
        }
        if self.fields.is_empty() {
            return Err("no #Fields directive precedes the line; pass it with --log-format".into());
        }
        if memchr(b'\t', line).is_some()
            && let Some(kind) = self.tab_separated.classify_line(line, cells)
        {
            return Ok(kind);
        }
        self.blank_separated.split_line(line, cells)
    }
}
