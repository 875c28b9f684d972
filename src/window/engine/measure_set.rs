//! All aggregates of one window, as a single summary.

use smallvec::SmallVec;

use super::batch::Row;
use super::measure::Measure;
use super::sink::Cell;
use crate::concurrency::prefetch;
use crate::window::stream::{Accepts, Summary};

/// Measures that receive the same rows and share their panes.
pub struct MeasureSet(pub Vec<Measure>);

/// The value of each measure of a [`MeasureSet`].
pub type Cells = SmallVec<Cell, 4>;

// The derived `clone_from` would not reuse the allocation.
impl Clone for MeasureSet {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }

    #[inline]
    fn clone_from(&mut self, source: &Self) {
        self.0.clone_from(&source.0);
    }
}

impl Summary for MeasureSet {
    type Output = Cells;

    #[inline]
    fn seal(&mut self) {
        for measure in &mut self.0 {
            measure.seal();
        }
    }

    #[inline]
    fn evict(&mut self) {
        for measure in &mut self.0 {
            measure.evict();
        }
    }

    #[inline]
    fn prefetch(&self) {
        prefetch(&self.0[..]);
    }

    #[inline]
    fn value(&mut self) -> Cells {
        self.0.iter_mut().map(Measure::value).collect()
    }
}

impl Accepts<Row<'_>> for MeasureSet {
    #[inline]
    fn add(&mut self, row: Row) {
        for measure in &mut self.0 {
            measure.add(row);
        }
    }
}
