//! Compiles the notation of the built-in templates.
//!
//! | notation | meaning |
//! |---|---|
//! | `{name}`, `{name:kind}` | a field of one of [`KINDS`], by default a word; the name `_` discards it |
//! | `{a,b:kind}` | a field whose conversion yields several cells |
//! | `{name:00:00}` | a field with an [`Extent::Shape`] |
//! | `(a\|b)` | a choice |
//! | `{end?}` | from here on, the line may end early |
//! | `\(` | an escaped literal |

use super::super::cell::find_or_append;
use super::conversion::{Conversion, NO_COLUMN};
use super::extent::Extent;
use super::template::{Field, Step};

/// A word also ends at the first byte of its suffix.
const WORD: Extent = Extent::Until(*b"  ");
/// Seven unquoted fields follow it, from the version ID to the TLS version.
const S3_AGENT: Extent = Extent::QuotedBeforeWords(7);

#[rustfmt::skip]
const KINDS: [(&str, Extent, Conversion); 26] = [
    ("word",              WORD,                     Conversion::Verbatim),
    ("endpoint",          WORD,                     Conversion::Endpoint),
    ("name",              Extent::Until(*b" :"),    Conversion::Verbatim),
    ("tag",               Extent::Until(*b"[:"),    Conversion::Verbatim),
    ("item",              Extent::Until(*b",,"),    Conversion::Verbatim),
    ("text",              Extent::Text,             Conversion::Verbatim),
    ("quoted",            Extent::Quoted(b' '),     Conversion::Verbatim),
    ("quoted_item",       Extent::Quoted(b','),     Conversion::Verbatim),
    ("s3_agent",          S3_AGENT,                 Conversion::Verbatim),
    ("selector",          Extent::Selector,         Conversion::Verbatim),
    ("value",             Extent::Value,            Conversion::Unquote),
    ("digits",            Extent::Digits,           Conversion::Verbatim),
    ("integer",           Extent::Integer,          Conversion::Verbatim),
    ("size",              Extent::Integer,          Conversion::DashIsZero),
    ("status",            Extent::Status,           Conversion::Verbatim),
    ("measurement",       Extent::Number,           Conversion::Measurement),
    ("priority",          Extent::Digits,           Conversion::Priority),
    ("log_time",          Extent::LogTime,          Conversion::Verbatim),
    ("iso_time",          Extent::IsoTime,          Conversion::Verbatim),
    ("syslog_time",       Extent::SyslogTime,       Conversion::Verbatim),
    ("structured_data",   Extent::StructuredData,   Conversion::Verbatim),
    ("client",            Extent::Client,           Conversion::Client),
    ("request",           Extent::Quoted(b' '),     Conversion::Request),
    ("request_item",      Extent::Quoted(b','),     Conversion::Request),
    ("unescaped_request", Extent::UnescapedRequest, Conversion::Request),
    ("extra_fields",      Extent::ExtraFields,      Conversion::Verbatim),
];

/// Appends the names that `columns` lacks.
///
/// # Panics
///
/// If `template` is malformed.
pub(super) fn compile_template(mut template: &'static str, columns: &mut Vec<String>) -> Vec<Step> {
    let steps = compile_sequence(&mut template, columns);
    assert!(template.is_empty(), "unbalanced template at {template:?}");
    steps
}

/// Consumes `rest` up to a `|` or `)` of the enclosing choice.
fn compile_sequence(rest: &mut &'static str, columns: &mut Vec<String>) -> Vec<Step> {
    let mut steps = Vec::new();
    while !rest.is_empty() && !rest.starts_with(['|', ')']) {
        if rest.starts_with('(') {
            let mut alternatives = Vec::new();
            while let Some(alternative) = rest.strip_prefix(['(', '|']) {
                *rest = alternative;
                alternatives.push(compile_sequence(rest, columns).into());
            }
            *rest = rest.strip_prefix(')').expect("each choice is closed");
            steps.push(Step::Choice(alternatives));
        } else if let Some(field_start) = rest.strip_prefix('{') {
            let (field, remainder) = field_start.split_once('}').expect("each field is closed");
            *rest = remainder;
            steps.push(compile_field(field, columns));
        } else {
            let literal = rest.trim_prefix('\\');
            let (character, remainder) = literal.split_at(literal.ceil_char_boundary(1));
            *rest = remainder;
            append_literal(&mut steps, character.as_bytes());
        }
    }
    steps
}

fn compile_field(text: &'static str, columns: &mut Vec<String>) -> Step {
    if text == "end?" {
        return Step::AllowEnd;
    }
    let (names, kind) = text.split_once(':').unwrap_or((text, "word"));
    let (extent, conversion) = match KINDS.iter().find(|(name, ..)| *name == kind) {
        Some(&(_, extent, conversion)) => (extent, conversion),
        None if kind.contains('0') => (Extent::Shape(kind.as_bytes()), Conversion::Verbatim),
        None => panic!("unknown kind of field {kind:?}"),
    };
    let mut field_columns = [NO_COLUMN; 3];
    for (column, name) in field_columns.iter_mut().zip(names.split(',')) {
        if name != "_" {
            *column = find_or_append(columns, name);
        }
    }
    Step::Field(Field {
        extent,
        conversion,
        columns: field_columns,
        suffix: Vec::new(),
    })
}

fn append_literal(steps: &mut Vec<Step>, bytes: &[u8]) {
    match steps.last_mut() {
        Some(Step::Field(field)) => {
            if field.suffix.is_empty() && field.extent == WORD {
                field.extent = Extent::Until([b' ', bytes[0]]);
            }
            field.suffix.extend_from_slice(bytes);
        }
        Some(Step::Literal(literal)) => literal.extend_from_slice(bytes),
        _ => steps.push(Step::Literal(bytes.into())),
    }
}
