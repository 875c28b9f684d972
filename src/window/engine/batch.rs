//! The engine's input: batches of parsed rows.

use std::ops::Range;
use std::sync::Arc;

/// Separates the cells of a multi-column key.
pub const KEY_SEPARATOR: u8 = 0;
/// The key of a row that has no key. It is not empty, because `memcmp` of some C libraries is 100
/// times slower on empty vectors.
pub const NO_KEY: &[u8] = &[KEY_SEPARATOR];
/// The maximum number of rows that an operator receives in one call.
pub(super) const MAX_GROUP_LEN: usize = 1024;
/// An operator that processes one row at a time prefetches the states of this many rows.
pub(super) const PREFETCH_ROW_COUNT: usize = 64;
/// Represents a missing number: a NaN that no text parses to.
pub const MISSING_NUMBER: f64 = f64::from_bits(0x7ff8_0000_dead_beef);

/// A range of bytes in a buffer that is shorter than 4 GiB.
#[derive(Clone, Copy)]
pub struct Span {
    /// The offset of the first byte.
    pub start: u32,
    /// The offset after the last byte.
    pub end: u32,
}

impl Span {
    /// A span of no bytes, which is valid in every buffer.
    pub const EMPTY: Self = Self { start: 0, end: 0 };

    /// The span `start..end`.
    #[inline(always)]
    pub fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    /// The span of `subslice`, which must be part of `buffer`.
    #[inline(always)]
    pub fn locate(subslice: &[u8], buffer: &[u8]) -> Self {
        let start = subslice.as_ptr().addr() - buffer.as_ptr().addr();
        Self::new(start, start + subslice.len())
    }

    /// Whether the span has no bytes.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    /// The bytes of the span in `buffer`.
    #[inline(always)]
    pub fn slice(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.start as usize..self.end as usize]
    }
}

/// Parsed rows. `times`, `keys` and `echoes` have one element per row, or none if not requested.
#[derive(Default)]
pub struct Batch {
    /// The buffer that every span refers to.
    bytes: Vec<u8>,
    row_count: usize,
    times: Vec<i64>,
    keys: Vec<Span>,
    echoes: Vec<Span>,
    /// In row-major order.
    numbers: Vec<f64>,
    /// In row-major order.
    texts: Vec<Span>,
    numbers_per_row: usize,
    texts_per_row: usize,
}

impl Batch {
    /// The number of rows.
    #[inline]
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The buffer that was passed to [`BatchBuilder::finish`].
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// All rows, in input order.
    #[inline]
    pub fn rows(self: &Arc<Self>) -> impl Iterator<Item = Row<'_>> {
        self.rows_in(0..self.row_count)
    }

    /// Whether the times of the rows at `indices` do not decrease.
    #[inline]
    pub(super) fn is_sorted_in(&self, indices: Range<usize>) -> bool {
        self.times.get(indices).is_none_or(<[i64]>::is_sorted)
    }

    #[inline]
    pub(super) fn rows_in(
        self: &Arc<Self>,
        indices: Range<usize>,
    ) -> impl Iterator<Item = Row<'_>> {
        indices.map(|index| Row { batch: self, index })
    }
}

/// One row of a [`Batch`].
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) batch: &'a Arc<Batch>,
    pub(super) index: usize,
}

impl<'a> Row<'a> {
    /// The row's time, or 0 if the batch has no times.
    #[inline]
    pub fn time(self) -> i64 {
        self.batch.times.get(self.index).copied().unwrap_or(0)
    }

    /// Whether the rows of the input are grouped by a key.
    #[inline]
    pub(super) fn has_key_column(self) -> bool {
        !self.batch.keys.is_empty()
    }

    /// The row's key, or [`NO_KEY`] if it is missing or the batch has no keys.
    #[inline]
    pub fn key(self) -> &'a [u8] {
        match self.batch.keys.get(self.index) {
            Some(span) if !span.is_empty() => span.slice(&self.batch.bytes),
            _ => NO_KEY,
        }
    }

    /// The value in the numeric column with index `column`, unless it is missing.
    #[inline]
    pub fn number(self, column: usize) -> Option<f64> {
        let number = self.batch.numbers[self.index * self.batch.numbers_per_row + column];
        (number.to_bits() != MISSING_NUMBER.to_bits()).then_some(number)
    }

    /// The value in the text column with index `column`, unless it is missing.
    #[inline]
    pub fn text(self, column: usize) -> Option<&'a [u8]> {
        let span = self.batch.texts[self.index * self.batch.texts_per_row + column];
        let text = span.slice(&self.batch.bytes);
        (!text.is_empty()).then_some(text)
    }

    /// The whole input row in the output format. A JSON object lacks its closing brace.
    ///
    /// # Panics
    ///
    /// If the batch has no echoes.
    #[inline]
    pub fn echo(self) -> &'a [u8] {
        self.batch.echoes[self.index].slice(&self.batch.bytes)
    }
}

/// Builds a [`Batch`] by rows or by columns. Spans refer to the buffer that is passed to
/// [`finish`](Self::finish).
pub struct BatchBuilder(Batch);

impl BatchBuilder {
    /// A builder for rows with the given numbers of numeric and text columns.
    #[inline]
    pub fn new(numbers_per_row: usize, texts_per_row: usize) -> Self {
        Self(Batch {
            numbers_per_row,
            texts_per_row,
            ..Batch::default()
        })
    }

    /// Reserves capacity for `row_count` rows with up to 4 numbers each.
    pub fn reserve_rows(&mut self, row_count: usize, has_times: bool, has_echoes: bool) {
        let batch = &mut self.0;
        batch.times.reserve(usize::from(has_times) * row_count);
        batch.echoes.reserve(usize::from(has_echoes) * row_count);
        (batch.numbers).reserve(batch.numbers_per_row.min(4) * row_count);
    }

    /// Sets the times of all rows.
    pub fn set_times(&mut self, times: Vec<i64>) {
        self.0.times = times;
    }

    /// Sets the numbers of all rows, in row-major order. Each may be [`MISSING_NUMBER`].
    pub fn set_numbers(&mut self, numbers: Vec<f64>) {
        self.0.numbers = numbers;
    }

    /// Sets the texts of all rows, in row-major order.
    pub fn set_texts(&mut self, texts: Vec<Span>) {
        self.0.texts = texts;
    }

    /// Sets the keys of all rows.
    pub fn set_keys(&mut self, keys: Vec<Span>) {
        self.0.keys = keys;
    }

    /// Sets the echoes of all rows.
    pub fn set_echoes(&mut self, echoes: Vec<Span>) {
        self.0.echoes = echoes;
    }

    /// The number of committed rows.
    #[inline]
    pub fn row_count(&self) -> usize {
        self.0.row_count
    }

    /// Sets the time of the current row.
    #[inline(always)]
    pub fn push_time(&mut self, time: i64) {
        self.0.times.push(time);
    }

    /// Appends a number to the current row. `None` is a missing value.
    #[inline(always)]
    pub fn push_number(&mut self, number: Option<f64>) {
        self.0.numbers.push(number.unwrap_or(MISSING_NUMBER));
    }

    /// Appends a text to the current row. An empty span is a missing value.
    #[inline(always)]
    pub fn push_text(&mut self, text: Span) {
        self.0.texts.push(text);
    }

    /// Sets the key of the current row. An empty span is a missing key.
    #[inline(always)]
    pub fn push_key(&mut self, key: Span) {
        self.0.keys.push(key);
    }

    /// Sets the [echo](Row::echo) of the current row.
    #[inline(always)]
    pub fn push_echo(&mut self, echo: Span) {
        self.0.echoes.push(echo);
    }

    /// Ends `row_count` rows, whose values have been pushed or set.
    #[inline(always)]
    pub fn commit_rows(&mut self, row_count: usize) {
        self.0.row_count += row_count;
    }

    /// Keeps the first `row_count` committed rows, and discards the others and the current row.
    #[inline]
    pub fn truncate(&mut self, row_count: usize) {
        let batch = &mut self.0;
        batch.row_count = row_count;
        batch.times.truncate(row_count);
        batch.keys.truncate(row_count);
        batch.echoes.truncate(row_count);
        batch.numbers.truncate(row_count * batch.numbers_per_row);
        batch.texts.truncate(row_count * batch.texts_per_row);
    }

    /// Returns the batch, whose spans refer to `bytes`.
    #[inline]
    pub fn finish(self, bytes: Vec<u8>) -> Batch {
        Batch { bytes, ..self.0 }
    }
}
