//! The matcher of all log formats. It never backtracks out of an alternative that has matched, so
//! its time is linear in the length of the line.

use super::cells::LineCells;
use super::conversion::{Conversion, FieldColumns};
use super::extent::Extent;
use super::scan::has_prefix;

// An explicit tag is faster to dispatch on than a niche.
#[derive(Clone, Debug)]
#[repr(u8)]
pub(super) enum Step {
    Literal(Vec<u8>),
    Field(Field),
    /// The first alternative that matches. An empty last one makes the others optional.
    Choice(Vec<Alternative>),
    /// From here on, the line may end early: older writers have fewer fields, and syslog truncates.
    AllowEnd,
}

#[derive(Clone, Debug)]
pub(super) struct Alternative {
    /// Most alternatives fail at their first byte, so it is checked before `steps` are loaded.
    first_byte: Option<u8>,
    pub(super) steps: Vec<Step>,
}

impl From<Vec<Step>> for Alternative {
    fn from(steps: Vec<Step>) -> Self {
        let first_byte = match steps.first() {
            Some(Step::Literal(literal)) => literal.first().copied(),
            _ => None,
        };
        Self { first_byte, steps }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub(super) extent: Extent,
    pub(super) conversion: Conversion,
    pub(super) columns: FieldColumns,
    /// The literal that follows the field.
    pub(super) suffix: Vec<u8>,
}

/// The furthest point at which a line differs from a template.
#[derive(Clone, Copy)]
pub(super) struct Mismatch<'a> {
    pub(super) offset: usize,
    pub(super) expected: Expected<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Expected<'a> {
    Literal(&'a [u8]),
    /// The field of this column.
    Field(usize),
    EndOfLine,
}

/// Sets `cells` to the fields of `line`, which `steps` must match up to trailing whitespace.
#[inline]
pub(super) fn match_line<'a>(
    steps: &'a [Step],
    line: &[u8],
    cells: &mut LineCells,
) -> Result<(), Mismatch<'a>> {
    let mut matcher = Matcher {
        line,
        cells,
        allows_end: false,
        mismatch: Mismatch {
            offset: 0,
            expected: Expected::EndOfLine,
        },
    };
    if let Some(end) = matcher.match_steps(steps, 0) {
        if matcher.is_at_end(end) {
            return Ok(());
        }
        matcher.record_mismatch(end, Expected::EndOfLine);
    }
    Err(matcher.mismatch)
}

struct Matcher<'a, 'line> {
    line: &'line [u8],
    cells: &'line mut LineCells,
    allows_end: bool,
    mismatch: Mismatch<'a>,
}

impl<'a> Matcher<'a, '_> {
    /// Returns the end of the match at `offset`. After a mismatch, the cells of `steps` are empty.
    fn match_steps(&mut self, steps: &'a [Step], mut offset: usize) -> Option<usize> {
        for (index, step) in steps.iter().enumerate() {
            let result = match step {
                Step::Field(field) => self.match_field(field, offset),
                Step::Literal(literal) => self.match_literal(literal, offset),
                Step::Choice(alternatives) => self.match_choice(alternatives, offset).ok_or(offset),
                Step::AllowEnd => {
                    self.allows_end = true;
                    continue;
                }
            };
            match result {
                Ok(end) => offset = end,
                Err(end) if self.allows_end && self.is_at_end(end) => return Some(end),
                Err(_) => {
                    self.clear_cells(&steps[..index]);
                    if let Step::Field(field) = step {
                        self.clear_field(field);
                    }
                    return None;
                }
            }
        }
        Some(offset)
    }

    #[inline(always)]
    fn match_choice(&mut self, alternatives: &'a [Alternative], offset: usize) -> Option<usize> {
        let next_byte = self.line.get(offset).copied();
        alternatives
            .iter()
            .find_map(|Alternative { first_byte, steps }| {
                if first_byte.is_some() && *first_byte != next_byte {
                    None
                } else if steps.is_empty() {
                    Some(offset)
                } else {
                    self.match_steps(steps, offset)
                }
            })
    }

    /// Returns the end of the field's suffix. The error is the offset of the mismatch.
    #[inline(always)]
    fn match_field(&mut self, field: &'a Field, start: usize) -> Result<usize, usize> {
        use {Conversion::*, Extent::*};
        // The frequent kinds are specialised.
        match (&field.extent, field.conversion) {
            (&Until(stops), Verbatim) => self.match_kind(&Until(stops), Verbatim, field, start),
            (Digits, Verbatim) => self.match_kind(&Digits, Verbatim, field, start),
            (Number, Measurement) => self.match_kind(&Number, Measurement, field, start),
            (extent, conversion) => self.match_kind(extent, conversion, field, start),
        }
    }

    /// `extent` and `conversion` are those of `field`.
    #[inline(always)]
    fn match_kind(
        &mut self,
        extent: &Extent,
        conversion: Conversion,
        field: &'a Field,
        start: usize,
    ) -> Result<usize, usize> {
        let line = self.line;
        if let Some(end) = extent.find_end(line, start, &field.suffix)
            && let Some(()) = conversion.store_cells(line, start..end, &field.columns, self.cells)
        {
            return self.match_literal(&field.suffix, end);
        }
        self.record_mismatch(start, Expected::Field(field.columns[0]));
        Err(start)
    }

    #[inline(always)]
    fn match_literal(&mut self, literal: &'a [u8], start: usize) -> Result<usize, usize> {
        if has_prefix(&self.line[start..], literal) {
            return Ok(start + literal.len());
        }
        self.record_mismatch(start, Expected::Literal(literal));
        Err(start)
    }

    fn is_at_end(&self, offset: usize) -> bool {
        self.line[offset..].iter().all(u8::is_ascii_whitespace)
    }

    #[inline(always)]
    fn record_mismatch(&mut self, offset: usize, expected: Expected<'a>) {
        if offset >= self.mismatch.offset {
            self.mismatch = Mismatch { offset, expected };
        }
    }

    fn clear_cells(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Field(field) => self.clear_field(field),
                Step::Choice(alternatives) => {
                    for alternative in alternatives {
                        self.clear_cells(&alternative.steps);
                    }
                }
                Step::Literal(_) | Step::AllowEnd => {}
            }
        }
    }

    #[inline(always)]
    fn clear_field(&mut self, field: &Field) {
        for &column in &field.columns {
            self.cells.set_range(column, 0..0);
        }
    }
}
