//! Parses numbers in programming and spreadsheet notations.

use clap::ValueEnum;
use jiff::SignedDuration;
use rollsync::internal::window::Span;

use super::cell::{is_missing_number, quote_text};
use super::dialect::Syntax;
use super::digits::parse_digits;
use super::record::Record;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// The number notation of an input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Notation {
    /// Set by `--decimal`, or by a value that is valid with only one decimal mark.
    Known(DecimalMark),
    /// Nothing indicates a decimal comma, so `1.234` has a decimal point.
    Plain,
    /// The table may have a decimal comma, so `1.234` is ambiguous.
    Ambiguous,
    /// Like `Plain`, and a duration such as `18ms` is its number of seconds.
    Logfmt,
}

/// The number of rows in which all columns are inspected, not only the requested ones.
const FULLY_INSPECTED_ROW_COUNT: usize = 1000;

/// Infers the [`Notation`] from the first rows of an input.
pub(super) struct NotationDetector {
    syntax: Syntax,
    mark: Option<DecimalMark>,
    /// Whether another column has a decimal comma, or a date such as `13.03.2024`.
    has_european_cell: bool,
    row_count: usize,
    /// The kinds of value that each requested column has had.
    columns: Vec<ValueKinds>,
}

#[derive(Clone, Copy, Default)]
struct ValueKinds {
    has_integer: bool,
    has_three_digit_integer: bool,
    has_three_decimals: bool,
    has_trailing_zero: bool,
}

impl NotationDetector {
    pub(super) fn new(syntax: Syntax) -> Self {
        Self {
            syntax,
            mark: None,
            has_european_cell: false,
            row_count: 0,
            columns: Vec::new(),
        }
    }

    /// Inspects `record`. `number_columns` are the columns that are requested as numbers.
    pub(super) fn add_row(&mut self, record: &Record, number_columns: &[usize]) {
        if self.mark.is_some() || number_columns.is_empty() {
            return;
        }
        self.columns
            .resize(number_columns.len(), ValueKinds::default());
        for (kinds, &column) in self.columns.iter_mut().zip(number_columns) {
            let (_, cell) = strip_export_sign(record.cell(column));
            if cell.iter().any(|byte| b".,".contains(byte)) {
                self.mark = self.mark.or_else(|| infer_decimal_mark(cell));
                kinds.has_three_decimals |= has_three_decimals(cell);
                kinds.has_trailing_zero |= cell.ends_with(b"0");
            } else if let [b'1'..=b'9', ..] = cell {
                kinds.has_integer = true;
                kinds.has_three_digit_integer |= cell.len() == 3;
            }
        }
        self.row_count += 1;
        if !self.has_european_cell && self.row_count <= FULLY_INSPECTED_ROW_COUNT {
            self.has_european_cell = record.iter_cells().any(is_european);
        }
    }

    pub(super) fn infer_notation(&self) -> Notation {
        // A program writes a fixed number of decimals or no trailing zeros, and a column with
        // `987` is far more likely to contain 1234 than 1.234.
        let suggests_grouping = |kinds: &ValueKinds| {
            kinds.has_three_decimals
                && (kinds.has_three_digit_integer || kinds.has_integer && kinds.has_trailing_zero)
        };
        match (self.mark, &self.syntax) {
            (_, Syntax::Logfmt) => Notation::Logfmt,
            (Some(mark), _) => Notation::Known(mark),
            (None, &Syntax::Delimited(delimiter))
                if delimiter == b';'
                    || self.has_european_cell
                    || self.columns.iter().any(suggests_grouping) =>
            {
                Notation::Ambiguous
            }
            _ => Notation::Plain,
        }
    }
}

#[inline]
fn has_three_decimals(cell: &[u8]) -> bool {
    matches!(cell, [.., b'.', _, _, _])
}

/// Whether `cell` is a date such as `13.03.2024`, or has a decimal comma, possibly with a unit.
fn is_european(cell: &[u8]) -> bool {
    if let [
        b'0'..=b'3',
        _,
        b'.',
        b'0' | b'1',
        _,
        b'.',
        b'1' | b'2',
        b'9' | b'0',
        _,
        _,
        ..,
    ] = cell
    {
        return true;
    }
    cell.contains(&b',')
        && str::from_utf8(cell).is_ok_and(|text| {
            let number = text.trim_matches(|character: char| !character.is_ascii_digit());
            infer_decimal_mark(number.as_bytes()) == Some(DecimalMark::Comma)
        })
}

/// Parses the untrimmed cell at `span` of `buffer`. Returns `None` for a missing value.
#[inline(always)]
pub(super) fn parse_optional_number(
    buffer: &[u8],
    span: Span,
    notation: Notation,
) -> Result<Option<f64>, String> {
    if let Some(integer) = parse_digits(buffer, span) {
        return Ok(Some(integer as i64 as f64));
    }
    let cell = span.slice(buffer).trim_ascii();
    if is_missing_number(cell) {
        return Ok(None);
    }
    parse_number(cell, notation).map(Some)
}

/// Parses `cell`. Fails if it is ambiguous in `notation`, or contradicts it.
pub(super) fn parse_number(cell: &[u8], notation: Notation) -> Result<f64, String> {
    if let Some(number) = parse_plain_number(cell, notation) {
        return Ok(number);
    }
    if notation == Notation::Logfmt
        && let Some(seconds) = parse_seconds(cell)
    {
        return Ok(seconds);
    }
    let (sign, number) = strip_export_sign(cell);
    parse_plain_number(number, notation)
        .map_or_else(|| parse_localized_number(number, notation), Ok)
        .map(|number| sign * number)
        .map_err(|reason| format!("{} {reason}", quote_text(cell)))
}

#[inline(always)]
fn parse_plain_number(cell: &[u8], notation: Notation) -> Option<f64> {
    let may_be_plain = match notation {
        Notation::Known(mark) => mark == DecimalMark::Point,
        Notation::Plain | Notation::Logfmt => true,
        Notation::Ambiguous => !has_three_decimals(cell),
    };
    may_be_plain.then(|| fast_float2::parse(cell).ok())?
}

/// Parses a duration as Go writes it, such as `1m2.5s` or `350µs`.
fn parse_seconds(cell: &[u8]) -> Option<f64> {
    let text = str::from_utf8(cell)
        .ok()
        .filter(|text| text.ends_with('s'))?;
    let duration: SignedDuration = text.parse().ok()?;
    Some(duration.as_nanos() as f64 / 1e9)
}

/// Removes what exports add to a number: an apostrophe that keeps it from being a formula, and the
/// parentheses or trailing minus of a negative amount. Returns the sign that these imply.
#[inline]
fn strip_export_sign(cell: &[u8]) -> (f64, &[u8]) {
    match cell.trim_prefix(b"'") {
        [b'(', magnitude @ .., b')'] | [magnitude @ .., b'-']
            if matches!(magnitude.trim_ascii(), [b'0'..=b'9' | b'.' | b',', ..]) =>
        {
            (-1.0, magnitude.trim_ascii())
        }
        number => (1.0, number),
    }
}

/// Parses a number with separators. The error completes a sentence that starts with the cell.
fn parse_localized_number(cell: &[u8], notation: Notation) -> Result<f64, String> {
    if let Notation::Known(mark) = notation
        && let Some(number) = parse_with_mark(cell, mark)
    {
        return Ok(number);
    }
    let candidates =
        [DecimalMark::Point, DecimalMark::Comma].map(|mark| parse_with_mark(cell, mark));
    let reason = match (candidates, notation) {
        ([None, None], _) => "is not a number".into(),
        (_, Notation::Known(DecimalMark::Point)) => {
            "is not a number with a decimal point; see --decimal".into()
        }
        (_, Notation::Known(DecimalMark::Comma)) => {
            "is not a number with a decimal comma; see --decimal".into()
        }
        ([Some(point), Some(comma)], _) if point != comma => {
            format!("could be {point} or {comma}; pass --decimal point or --decimal comma")
        }
        // An earlier `1.234` may already have been parsed with a decimal point.
        ([None, Some(_)], Notation::Plain | Notation::Logfmt) => {
            "has a decimal comma, but the first rows have none; pass --decimal comma".into()
        }
        ([Some(number), _] | [_, Some(number)], _) => return Ok(number),
    };
    Err(reason)
}

/// The decimal mark of `cell`, if it is valid with only one.
fn infer_decimal_mark(cell: &[u8]) -> Option<DecimalMark> {
    match [DecimalMark::Point, DecimalMark::Comma].map(|mark| parse_with_mark(cell, mark)) {
        [Some(_), None] => Some(DecimalMark::Point),
        [None, Some(_)] => Some(DecimalMark::Comma),
        _ => None,
    }
}

/// Parses `cell` with the decimal `mark`, and with optional separators between groups of 3 digits.
fn parse_with_mark(cell: &[u8], mark: DecimalMark) -> Option<f64> {
    let (decimal_separator, group_separator) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let text = str::from_utf8(cell).ok()?;
    let (sign, text) = match text.strip_prefix(['-', '−']) {
        Some(magnitude) => ("-", magnitude),
        None => ("", text.trim_prefix('+')),
    };
    let (integer, fraction) = match text.split_once(decimal_separator) {
        Some((integer, fraction)) => (integer, format!(".{fraction}")),
        None => (text, String::new()),
    };
    let mut groups = integer.split([group_separator, ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let mut digits = String::from(groups.next()?);
    let allows_groups = (1..=3).contains(&digits.len()) && !digits.starts_with('0');
    for group in groups {
        if !allows_groups || group.len() != 3 || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        digits.push_str(group);
    }
    if digits.starts_with(['+', '-']) {
        return None;
    }
    fast_float2::parse(format!("{sign}{digits}{fraction}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ambiguous_numbers_require_a_decimal_mark() {
        for text in [
            "1234.5",
            "1,234.5",
            "1.234,5",
            "1 234,5",
            "1\u{202f}234,5",
            "1'234.5",
            "1234,5",
            "+1.2345e3",
            "1,2345e3",
        ] {
            assert_eq!(
                parse_number(text.as_bytes(), Notation::Ambiguous),
                Ok(1234.5),
                "{text}"
            );
        }
        assert_eq!(
            parse_number("−0,125".as_bytes(), Notation::Ambiguous),
            Ok(-0.125)
        );
        assert!(
            parse_number(b"1,234", Notation::Ambiguous)
                .unwrap_err()
                .contains("--decimal")
        );
        assert_eq!(
            parse_number(b"1,234", Notation::Known(DecimalMark::Point)),
            Ok(1234.0)
        );
        assert_eq!(
            parse_number(b"1.234", Notation::Known(DecimalMark::Comma)),
            Ok(1234.0)
        );
        for text in ["12 ms", "1,2,3", "--1", "1.2.3", "1 2"] {
            assert!(
                parse_number(text.as_bytes(), Notation::Ambiguous).is_err(),
                "{text}"
            );
        }
    }
}
