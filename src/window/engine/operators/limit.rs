//! Applies rate limiters to rows.

use std::io;

use crate::window::control::{Limiter, Rate, SlidingCounter, SlidingLog, TokenBucket};
use crate::window::engine::batch::{PREFETCH_ROW_COUNT, Row};
use crate::window::engine::error::{Error, Result};
use crate::window::engine::operator::Operator;
use crate::window::engine::per_key::PerKey;
use crate::window::engine::sink::{Cell, RowSink};

/// A rate limiter for each key.
pub trait RowLimiter {
    /// Counts `row` if the rate allows it, and returns whether it does.
    fn try_acquire(&mut self, row: Row) -> Result<bool>;

    /// Hints that `rows` are processed next, so that their keys' states can be loaded into the
    /// cache.
    fn prefetch<'a>(&self, _rows: impl Iterator<Item = Row<'a>>) {}
}

impl<L: Limiter + Clone> RowLimiter for PerKey<L> {
    #[inline]
    fn try_acquire(&mut self, row: Row) -> Result<bool> {
        self.evict_idle(|limiter| limiter.is_idle(row.time()));
        let limiter = self.get_or_insert(row.key());
        Ok(limiter.acquire(row.time(), 1).is_allowed())
    }

    fn prefetch<'a>(&self, rows: impl Iterator<Item = Row<'a>>) {
        for limiter in self.prefetch_states(rows) {
            limiter.prefetch();
        }
    }
}

/// Writes each input row, and whether the limiter allows it.
pub struct LimitOperator<L>(pub L);

impl<L: RowLimiter> Operator for LimitOperator<L> {
    fn process_rows(&mut self, rows: &[Row], sink: &mut impl RowSink) -> Result<()> {
        for rows in rows.chunks(PREFETCH_ROW_COUNT) {
            self.0.prefetch(rows.iter().copied());
            let mut cells = [Cell::Missing; PREFETCH_ROW_COUNT];
            for (cell, &row) in cells.iter_mut().zip(rows) {
                *cell = Cell::Boolean(self.0.try_acquire(row)?);
            }
            sink.push_echoed_rows(rows, &cells[..rows.len()]);
        }
        Ok(())
    }
}

/// The totals of a [`CompareOperator`].
#[derive(Clone, Copy, Default)]
pub struct ComparisonTotals {
    /// All input rows.
    pub row_count: u64,
    /// The rows on which the limiters disagree.
    pub disagreement_count: u64,
    /// The rows that the sliding log, the sliding counter and the token bucket allow.
    pub allowed_counts: [u64; 3],
}

/// Writes the input rows on which the sliding log, the sliding counter and the token bucket
/// disagree, with the three decisions in that order.
pub struct CompareOperator<F> {
    sliding_log: PerKey<SlidingLog>,
    sliding_counter: PerKey<SlidingCounter>,
    token_bucket: PerKey<TokenBucket>,
    totals: ComparisonTotals,
    on_totals: F,
}

impl<F: FnMut(ComparisonTotals) -> io::Result<()>> CompareOperator<F> {
    /// `on_totals` is called at the end of the input, after the sink has been flushed.
    pub fn new(rate: Rate, on_totals: F) -> Self {
        Self {
            sliding_log: PerKey::new(SlidingLog::new(rate)),
            sliding_counter: PerKey::new(SlidingCounter::new(rate)),
            token_bucket: PerKey::new(TokenBucket::new(rate)),
            totals: ComparisonTotals::default(),
            on_totals,
        }
    }

    fn process_row(&mut self, row: Row, sink: &mut impl RowSink) -> Result<()> {
        let decisions = [
            self.sliding_log.try_acquire(row)?,
            self.sliding_counter.try_acquire(row)?,
            self.token_bucket.try_acquire(row)?,
        ];
        self.totals.row_count += 1;
        for (count, is_allowed) in self.totals.allowed_counts.iter_mut().zip(decisions) {
            *count += u64::from(is_allowed);
        }
        if decisions != [decisions[0]; 3] {
            self.totals.disagreement_count += 1;
            sink.push_echoed_rows(&[row], &decisions.map(Cell::Boolean));
        }
        Ok(())
    }
}

impl<F: FnMut(ComparisonTotals) -> io::Result<()>> Operator for CompareOperator<F> {
    fn process_rows(&mut self, rows: &[Row], sink: &mut impl RowSink) -> Result<()> {
        rows.iter().try_for_each(|&row| self.process_row(row, sink))
    }

    fn finish(&mut self, sink: &mut impl RowSink) -> Result<()> {
        sink.flush().map_err(Error::Write)?;
        (self.on_totals)(self.totals).map_err(Error::Write)
    }
}
