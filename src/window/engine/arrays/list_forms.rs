//! How exact quantiles and distinct counts are computed from a short list of values.

use crate::window::engine::batch::Row;
use crate::window::engine::distinct_texts::DistinctTexts;
use crate::window::engine::key::PackedText;
use crate::window::engine::row_summary::RowSummary;
use crate::window::engine::sink::Cell;
use crate::window::stream::{Accepts, Quantile, interpolate};

/// A value, and the time of its pane.
#[derive(Clone, Copy)]
pub struct Entry<V> {
    pub(super) value: V,
    pub(super) time: i64,
}

/// A value that is too long for an [`Entry`].
pub struct ValueTooLong;

/// The equivalent of a summary for a list of entries.
pub trait ListForm: Copy + Send + 'static {
    type Value: Copy + Send;
    type Summary: RowSummary;

    /// The value of `row` in `column`, unless it is missing.
    fn read_value(row: Row, column: Option<usize>) -> Result<Option<Self::Value>, ValueTooLong>;

    /// Merges the last of `entries`, which is new, into the others. Returns the resulting length.
    fn merge_last_entry(entries: &mut [Entry<Self::Value>]) -> usize;

    fn compute_cell(self, entries: &[Entry<Self::Value>]) -> Cell;

    fn create_summary(self) -> Self::Summary;

    fn add_to_summary(summary: &mut Self::Summary, value: Self::Value);
}

/// Keeps the entries sorted by value, which puts any NaN at one of the ends.
#[derive(Clone, Copy)]
pub struct QuantileForm {
    fraction: f64,
}

impl QuantileForm {
    pub fn from_summary(summary: &Quantile) -> Self {
        Self {
            fraction: summary.fraction(),
        }
    }
}

impl ListForm for QuantileForm {
    type Value = f64;
    type Summary = Quantile;

    #[inline(always)]
    fn read_value(row: Row, column: Option<usize>) -> Result<Option<f64>, ValueTooLong> {
        Ok(column.and_then(|column| row.number(column)))
    }

    #[inline(always)]
    fn merge_last_entry(entries: &mut [Entry<f64>]) -> usize {
        if let Some((&new_entry, others)) = entries.split_last() {
            let index =
                others.partition_point(|entry| entry.value.total_cmp(&new_entry.value).is_le());
            entries.copy_within(index..entries.len() - 1, index + 1);
            entries[index] = new_entry;
        }
        entries.len()
    }

    #[inline(always)]
    fn compute_cell(self, entries: &[Entry<f64>]) -> Cell {
        let get_value = |rank: usize| Some(entries.get(rank)?.value);
        let mut ends = entries.first().into_iter().chain(entries.last());
        if ends.any(|entry| entry.value.is_nan()) {
            return Cell::Number(f64::NAN);
        }
        Quantile::convert_output(interpolate(self.fraction, entries.len(), |rank| {
            (entries[rank].value, get_value(rank + 1))
        }))
    }

    fn create_summary(self) -> Quantile {
        Quantile::new(self.fraction).expect("the fraction is that of a summary")
    }

    fn add_to_summary(summary: &mut Quantile, value: f64) {
        summary.add(value);
    }
}

/// Keeps one entry for each text, with the time of its newest pane.
#[derive(Clone, Copy)]
pub struct DistinctForm;

impl ListForm for DistinctForm {
    type Value = PackedText;
    type Summary = DistinctTexts;

    #[inline(always)]
    fn read_value(row: Row, column: Option<usize>) -> Result<Option<PackedText>, ValueTooLong> {
        let text = column.and_then(|column| row.text(column));
        text.map(|text| PackedText::new(text).ok_or(ValueTooLong))
            .transpose()
    }

    #[inline(always)]
    fn merge_last_entry(entries: &mut [Entry<PackedText>]) -> usize {
        if let Some((new_entry, others)) = entries.split_last_mut()
            && let Some(equal_entry) = others
                .iter_mut()
                .find(|entry| entry.value.to_bits() == new_entry.value.to_bits())
        {
            equal_entry.time = new_entry.time;
            return others.len();
        }
        entries.len()
    }

    #[inline(always)]
    fn compute_cell(self, entries: &[Entry<PackedText>]) -> Cell {
        DistinctTexts::convert_output(entries.len() as u64)
    }

    fn create_summary(self) -> DistinctTexts {
        DistinctTexts::default()
    }

    fn add_to_summary(summary: &mut DistinctTexts, value: PackedText) {
        summary.add_packed_text(value);
    }
}
