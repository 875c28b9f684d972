//! Builds a format from the literals and variables of a server's format string.

use super::super::render::deduplicate_names;
use super::super::time_format::TimeFormat;
use super::conversion::{Conversion, NO_COLUMN};
use super::extent::Extent;
use super::format::{LogFormat, LogTime};
use super::template::{Field, Step};

pub(super) enum Part {
    Literal(String),
    /// nginx's `$is_args`: a `?` if the request has arguments.
    IsArgs,
    Variable(Variable),
}

pub(super) struct Variable {
    /// The column of each cell that `conversion` yields.
    pub(super) names: Vec<String>,
    pub(super) content: Content,
    pub(super) conversion: Conversion,
    /// Set if the variable is a time.
    pub(super) time_format: Option<TimeFormat>,
}

/// What is known about the values of a variable.
pub(super) enum Content {
    Text,
    /// Text that starts with this byte, unless it is empty.
    PrefixedText(u8),
    /// Text with as many separators as this example.
    Words(String),
    /// Text without spaces.
    Word,
    List,
    /// Text whose end can be found without a literal.
    Delimited(Extent),
}

impl Variable {
    pub(super) fn new(name: &str, content: Content) -> Self {
        Self {
            names: vec![name.into()],
            content,
            conversion: Conversion::Verbatim,
            time_format: None,
        }
    }

    pub(super) fn new_time(name: &str, content: Content, format: TimeFormat) -> Self {
        Self {
            time_format: Some(format),
            ..Self::new(name, content)
        }
    }

    pub(super) fn new_request() -> Self {
        Self {
            names: ["method", "path", "protocol"].map(String::from).into(),
            conversion: Conversion::Request,
            ..Self::new("", Content::Words("GET / HTTP/1.1".into()))
        }
    }

    pub(super) fn with_conversion(self, conversion: Conversion) -> Self {
        Self { conversion, ..self }
    }
}

impl Part {
    fn as_literal(&self) -> Option<&[u8]> {
        match self {
            Self::Literal(text) => Some(text.as_bytes()),
            _ => None,
        }
    }

    fn as_variable(&self) -> Option<&Variable> {
        match self {
            Self::Variable(variable) => Some(variable),
            _ => None,
        }
    }
}

/// Appends `text` to `parts`, so that no literals are adjacent.
pub(super) fn append_literal(parts: &mut Vec<Part>, text: &str) {
    match parts.last_mut() {
        Some(Part::Literal(literal)) => literal.push_str(text),
        _ if text.is_empty() => {}
        _ => parts.push(Part::Literal(text.into())),
    }
}

pub(super) fn build_format(parts: &[Part]) -> Result<LogFormat, String> {
    let variables = parts.iter().filter_map(Part::as_variable);
    let columns = deduplicate_names(variables.flat_map(|variable| &variable.names));
    let mut time = None;
    let mut steps = Vec::new();
    let mut column_count = 0;
    for (index, part) in parts.iter().enumerate() {
        match (part, steps.last_mut()) {
            (Part::Literal(text), Some(Step::Field(field))) => field.suffix = text.clone().into(),
            (Part::Literal(text), _) => steps.push(Step::Literal(text.clone().into())),
            (Part::IsArgs, _) => {
                let alternatives = [vec![Step::Literal(b"?".into())], Vec::new()];
                steps.push(Step::Choice(alternatives.map(Into::into).into()));
            }
            (Part::Variable(variable), _) => {
                if let (None, Some(format)) = (&time, &variable.time_format) {
                    time = Some(LogTime {
                        columns: vec![column_count],
                        format: format.clone(),
                        is_utc: false,
                    });
                }
                let mut field_columns = [NO_COLUMN; 3];
                for column in &mut field_columns[..variable.names.len()] {
                    *column = column_count;
                    column_count += 1;
                }
                steps.push(Step::Field(Field {
                    extent: select_extent(variable, &parts[..index], &parts[index + 1..])?,
                    conversion: variable.conversion,
                    columns: field_columns,
                    suffix: Vec::new(),
                }));
            }
        }
    }
    Ok(LogFormat {
        description: "the given format".into(),
        time: time.unwrap_or_else(|| LogTime::from_column_names(&columns)),
        columns,
        row_steps: steps,
        ignored_steps: Vec::new(),
    })
}

/// Determines the end of `variable` from the parts `before` and `after` it.
fn select_extent(variable: &Variable, before: &[Part], after: &[Part]) -> Result<Extent, String> {
    let next_literal = after.iter().find_map(Part::as_literal);
    let suffix = next_literal.unwrap_or_default();
    let terminator = suffix.first().copied().unwrap_or(b' ');
    if let Content::Delimited(extent) = variable.content {
        return Ok(extent);
    }
    match after.first() {
        None | Some(Part::Literal(_)) => {}
        Some(Part::IsArgs) => return Ok(Extent::BeforeArguments(terminator)),
        Some(&Part::Variable(Variable {
            content: Content::PrefixedText(first_byte),
            ..
        })) => return Ok(Extent::Until([first_byte, terminator])),
        Some(Part::Variable(next)) => {
            return Err(format!(
                "nothing separates {} from {}; replace them with one variable",
                variable.names[0], next.names[0]
            ));
        }
    }
    let preceding_bytes = before.iter().filter_map(Part::as_literal).flatten();
    let is_in_quotes = preceding_bytes.filter(|&&byte| byte == b'"').count() % 2 == 1;
    if is_in_quotes && terminator == b'"' {
        return Ok(Extent::Quoted(suffix.get(1).copied().unwrap_or(b' ')));
    }
    let next_variable = after.get(1).and_then(Part::as_variable);
    let precedes_time = next_variable
        .is_some_and(|next| matches!(next.content, Content::Delimited(Extent::LogTime)));
    Ok(match &variable.content {
        Content::Word => Extent::Until([b' ', terminator]),
        Content::List if terminator == b' ' => Extent::List,
        _ if suffix.is_empty() => Extent::Text,
        Content::Words(example) if example.as_bytes().contains(&terminator) => {
            let words = example.split(char::from(terminator));
            let word_count = words.filter(|word| !word.is_empty()).count();
            Extent::Words(u8::try_from(word_count.saturating_sub(1)).unwrap_or(u8::MAX))
        }
        _ if precedes_time && suffix != b" " => Extent::TextBeforeTime,
        _ => Extent::Text,
    })
}
