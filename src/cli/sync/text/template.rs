//! Parses the values of `--out-format` and `--log-file-format`.

use anyhow::{Result, bail};

use super::number::NumberFormat;

const MAX_FIELD_WIDTH: isize = 4096;
/// As in rsync, an escape with more modifiers is text.
const MAX_MODIFIER_COUNT: usize = 23;

/// A parsed format string.
pub struct Template {
    pub(super) segments: Vec<Segment>,
}

pub(super) enum Segment {
    Text(Vec<u8>),
    Field {
        field: Field,
        /// A negative width aligns the field to the left.
        width: isize,
        number_format: NumberFormat,
    },
}

/// The value that a `%` escape expands to.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    PercentSign,
    LiteralBytes,
    Permissions,
    Checksum,
    SourcePath,
    GroupId,
    Itemization,
    Len,
    LinkTarget,
    ModificationTime,
    Path,
    Operation,
    ProcessId,
    CurrentTime,
    UserId,
}

impl Field {
    fn from_letter(letter: u8) -> Option<Self> {
        Some(match letter {
            b'%' => Self::PercentSign,
            b'b' => Self::LiteralBytes,
            b'B' => Self::Permissions,
            b'C' => Self::Checksum,
            b'f' => Self::SourcePath,
            b'G' => Self::GroupId,
            b'i' => Self::Itemization,
            b'l' => Self::Len,
            b'L' => Self::LinkTarget,
            b'M' => Self::ModificationTime,
            b'n' => Self::Path,
            b'o' => Self::Operation,
            b'p' => Self::ProcessId,
            b't' => Self::CurrentTime,
            b'U' => Self::UserId,
            _ => return None,
        })
    }
}

impl Template {
    /// An unknown escape is kept as text.
    pub fn parse(mut format: &[u8]) -> Result<Self> {
        let mut segments = Vec::new();
        while let Some(percent_index) = memchr::memchr(b'%', format) {
            segments.push(Segment::Text(format[..percent_index].into()));
            let escape = &format[percent_index + 1..];
            let is_modifier = |byte: &&u8| b"'-0123456789".contains(byte);
            let (modifiers, rest) = escape.split_at(escape.iter().take_while(is_modifier).count());
            format = rest;
            let letter = rest
                .first()
                .copied()
                .filter(|_| modifiers.len() <= MAX_MODIFIER_COUNT);
            if letter == Some(b'c') {
                bail!("rsync's %c is not supported in --out-format or --log-file-format");
            }
            if let Some(field) = letter.and_then(Field::from_letter) {
                segments.push(build_field_segment(field, modifiers));
                format = &rest[1..];
            } else {
                segments.push(Segment::Text([b"%", modifiers].concat()));
            }
        }
        segments.push(Segment::Text(format.into()));
        Ok(Self { segments })
    }

    pub fn contains(&self, requested: Field) -> bool {
        self.segments
            .iter()
            .any(|segment| matches!(segment, Segment::Field { field, .. } if *field == requested))
    }
}

/// `modifiers` holds the width, and one `'` for each level of the number format.
fn build_field_segment(field: Field, modifiers: &[u8]) -> Segment {
    let width_text = String::from_utf8_lossy(modifiers).replace('\'', "");
    let width: isize = width_text.parse().unwrap_or(0);
    let quote_count = modifiers.len() - width_text.len();
    Segment::Field {
        field,
        width: width.clamp(-MAX_FIELD_WIDTH, MAX_FIELD_WIDTH),
        number_format: NumberFormat::from_level(quote_count.try_into().unwrap_or(u8::MAX)),
    }
}
