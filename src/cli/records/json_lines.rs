//! JSON Lines: one object per line. A key of a nested object is the column `outer.inner`.

use std::fmt;
use std::ops::Range;

use rollsync::internal::window::Span;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cell::find_column_from;

/// An object that is nested deeper than this is kept as text.
const MAX_DEPTH: usize = 8;

/// Each nested key repeats its outer keys, so the flattened keys can be far longer than their line.
const MAX_KEY_BYTES: usize = 64 << 20;

/// The flattened members of one line. The buffers are reused for the next line.
#[derive(Default)]
pub(super) struct FlatObject {
    key_buffer: String,
    value_buffer: Vec<u8>,
    members: Vec<Member>,
    /// The line with quotes around its non-finite numbers, if it has any.
    repaired_line: Option<Vec<u8>>,
}

struct Member {
    key: Range<usize>,
    value: Span,
}

impl FlatObject {
    pub(super) fn parse_line(&mut self, line: &[u8]) -> Result<(), String> {
        self.repaired_line = None;
        self.parse_strictly(line).or_else(|error| {
            let repaired_line = quote_non_finite_numbers(line).ok_or(error)?;
            self.parse_strictly(&repaired_line)?;
            self.repaired_line = Some(repaired_line);
            Ok(())
        })
    }

    pub(super) fn repaired_line(&self) -> Option<&[u8]> {
        self.repaired_line.as_deref()
    }

    fn parse_strictly(&mut self, line: &[u8]) -> Result<(), String> {
        self.key_buffer.clear();
        self.value_buffer.clear();
        self.members.clear();
        let mut deserializer = serde_json::Deserializer::from_slice(line);
        let visitor = MemberVisitor {
            object: self,
            outer_key: 0..0,
            depth: 0,
        };
        let result = deserializer.deserialize_map(visitor);
        result.and_then(|()| deserializer.end()).map_err(|cause| {
            // Only the caller has the line number within the file.
            let message = cause.to_string();
            message.replace(" at line 1 column ", " at column ")
        })
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        let members = self.members.iter();
        members.map(|member| &self.key_buffer[member.key.clone()])
    }

    pub(super) fn value_buffer(&self) -> &[u8] {
        &self.value_buffer
    }

    /// Sets `cells` to the values of `columns`, and returns the last key that is not in `columns`.
    pub(super) fn select_cells(&self, columns: &[String], cells: &mut Vec<Span>) -> Option<&str> {
        cells.clear();
        cells.resize(columns.len(), Span::EMPTY);
        let mut unknown_key = None;
        let mut next_column = 0;
        for (key, member) in self.keys().zip(&self.members) {
            match find_column_from(columns, key.as_bytes(), next_column) {
                Some(column) => {
                    cells[column] = member.value;
                    next_column = column + 1;
                }
                None => unknown_key = Some(key),
            }
        }
        unknown_key
    }
}

/// Python writes `NaN`, `Infinity` and `-Infinity` without quotes, which JSON does not allow.
/// Returns `None` if `line` has none of them outside its strings.
fn quote_non_finite_numbers(line: &[u8]) -> Option<Vec<u8>> {
    const TOKENS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
    let mut output = Vec::with_capacity(line.len() + 16);
    let mut is_in_string = false;
    let mut rest = line;
    while let Some(&byte) = rest.first() {
        let token = TOKENS
            .iter()
            .find(|token| !is_in_string && rest.starts_with(token));
        let plain_len = if byte == b'\\' { rest.len().min(2) } else { 1 };
        let (text, remainder) = rest.split_at(token.map_or(plain_len, |token| token.len()));
        let quote = token.map(|_| &b'"');
        output.extend(quote.into_iter().chain(text).chain(quote));
        is_in_string ^= byte == b'"';
        rest = remainder;
    }
    (output.len() > line.len()).then_some(output)
}

/// Appends the members of a JSON object to `object`.
struct MemberVisitor<'a> {
    object: &'a mut FlatObject,
    /// The key of the enclosing object, in `object.key_buffer`.
    outer_key: Range<usize>,
    depth: usize,
}

impl<'de> Visitor<'de> for MemberVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let Self {
            object,
            outer_key,
            depth,
        } = self;
        loop {
            let key_start = object.key_buffer.len();
            if depth > 0 {
                if key_start > MAX_KEY_BYTES {
                    return Err(Error::custom("the flattened nested keys exceed 64 MiB"));
                }
                object.key_buffer.extend_from_within(outer_key.clone());
                object.key_buffer.push('.');
            }
            let key_visitor = StrVisitor(|key: &str| object.key_buffer.push_str(key));
            if map.next_key_seed(key_visitor)?.is_none() {
                return Ok(());
            }
            let key = key_start..object.key_buffer.len();
            let raw_value = map.next_value::<&RawValue>()?;
            let value_start = object.value_buffer.len();
            match raw_value.get().as_bytes() {
                [b'{', ..] if depth < MAX_DEPTH => {
                    let visitor = MemberVisitor {
                        object,
                        outer_key: key,
                        depth: depth + 1,
                    };
                    raw_value.deserialize_map(visitor).map_err(Error::custom)?;
                    continue;
                }
                [b'"', ..] => {
                    StrVisitor(|text: &str| object.value_buffer.extend(text.as_bytes()))
                        .deserialize(raw_value)
                        .map_err(Error::custom)?;
                }
                b"null" => {}
                other => object.value_buffer.extend(other),
            }
            let value = Span::new(value_start, object.value_buffer.len());
            object.members.push(Member { key, value });
        }
    }
}

/// Passes a deserialised string to a callback, without allocating a copy.
struct StrVisitor<F>(F);

impl<'de, F: FnOnce(&str)> DeserializeSeed<'de> for StrVisitor<F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<F: FnOnce(&str)> Visitor<'_> for StrVisitor<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.0(text);
        Ok(())
    }
}
