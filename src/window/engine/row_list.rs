//! Rows that outlive the call in which an operator received them.

use std::ops::Range;
use std::sync::Arc;

use super::batch::{Batch, MAX_GROUP_LEN, Row};

/// A list of rows that keeps their batches alive. Adjacent rows of a batch share one entry.
#[derive(Default)]
pub struct RowList(Vec<RowRange>);

struct RowRange {
    batch: Arc<Batch>,
    indices: Range<usize>,
}

impl RowList {
    /// Appends `rows`.
    #[inline]
    pub fn extend_from_slice(&mut self, rows: &[Row]) {
        let is_adjacent = |left: &Row, right: &Row| {
            left.index + 1 == right.index && Arc::ptr_eq(left.batch, right.batch)
        };
        for run in rows.chunk_by(is_adjacent) {
            let Row { batch, index } = run[0];
            match self.0.last_mut() {
                Some(last) if Arc::ptr_eq(&last.batch, batch) && last.indices.end == index => {
                    last.indices.end += run.len();
                }
                _ => self.0.push(RowRange {
                    batch: Arc::clone(batch),
                    indices: index..index + run.len(),
                }),
            }
        }
    }

    /// The rows, in the order in which they were pushed.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        let ranges = self.0.iter();
        ranges.flat_map(|range| range.batch.rows_in(range.indices.clone()))
    }

    /// Calls `on_group` with up to [`MAX_GROUP_LEN`] consecutive rows at a time, and with their
    /// indices in the list.
    pub(super) fn visit_groups(&self, mut on_group: impl FnMut(&[Row], Range<usize>)) {
        let mut group = Vec::new();
        let mut group_start = 0;
        for range in &self.0 {
            let mut start = range.indices.start;
            while start < range.indices.end {
                let end = range.indices.end.min(start + MAX_GROUP_LEN - group.len());
                group.extend(range.batch.rows_in(start..end));
                start = end;
                if group.len() == MAX_GROUP_LEN {
                    on_group(&group, group_start..group_start + MAX_GROUP_LEN);
                    group_start += MAX_GROUP_LEN;
                    group.clear();
                }
            }
        }
        if !group.is_empty() {
            on_group(&group, group_start..group_start + group.len());
        }
    }

    /// Whether the list has no rows.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes all rows.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
