//! Predictions, and their application to the old data.

use std::ops::Range;

use super::base_relocations::rebuild_table;
use super::reference::{Reference, update_word};
use super::region::{AddressSpace, Region, RegionKind};
use super::scan::{scan_regions, split_ranges};
use super::shift_map::{ShiftEntry, ShiftMap};
use crate::concurrency::map_if_large;

/// How to rewrite the references of the executables in the old data.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Predictions {
    /// Sorted by `range`, and disjoint.
    pub(super) executables: Vec<Prediction>,
}

/// How to rewrite the references of one executable.
#[derive(Debug, PartialEq)]
pub(super) struct Prediction {
    /// The position of the executable in the old data.
    pub(super) range: Range<usize>,
    pub(super) space: AddressSpace,
    /// Sorted, disjoint, and within the executable.
    pub(super) regions: Vec<Region>,
    /// For each region, the lengths of alternating runs of changes that are made and skipped. The
    /// last run is implicit, and a change is a reference whose predicted word differs.
    pub(super) change_runs: Vec<Vec<u32>>,
    pub(super) shifts: Vec<ShiftEntry>,
}

impl Predictions {
    /// Returns the number of executables.
    pub(crate) fn len(&self) -> usize {
        self.executables.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.executables.is_empty()
    }

    /// Rewrites the references in `old`. Executables that are not within `old` are ignored.
    pub(crate) fn apply(&self, old: &mut [u8]) {
        let ranges = self
            .executables
            .iter()
            .map(|prediction| prediction.range.clone());
        let byte_count: usize = ranges.clone().map(|range| range.len()).sum();
        let items = split_ranges(old, ranges).zip(&self.executables).collect();
        map_if_large(byte_count as u64, items, |(executable, prediction)| {
            prediction.apply(executable)
        });
    }
}

impl Prediction {
    pub(super) fn apply(&self, executable: &mut [u8]) {
        let map = ShiftMap::new(&self.shifts);
        scan_regions(
            executable,
            &self.regions,
            &self.space,
            |index, bytes, references| {
                let region = &self.regions[index];
                if region.kind == RegionKind::BaseRelocations {
                    rebuild_table(bytes, region.base, &map);
                } else {
                    rewrite_references(bytes, &references, &map, &self.change_runs[index]);
                }
            },
        );
    }
}

/// Returns the predicted value of `word`, which contains `reference`.
#[inline(always)]
pub(super) fn predict_word(reference: &Reference, word: u32, map: &ShiftMap) -> u32 {
    reference.relocate_word(
        word,
        map.get_shift(reference.target),
        map.get_shift(reference.origin),
    )
}

fn rewrite_references(bytes: &mut [u8], references: &[Reference], map: &ShiftMap, runs: &[u32]) {
    let mut runs = runs.iter().copied();
    let mut remaining_count = runs.next().unwrap_or(u32::MAX);
    let mut is_skipping = false;
    for reference in references {
        while remaining_count == 0 {
            remaining_count = runs.next().unwrap_or(u32::MAX);
            is_skipping = !is_skipping;
        }
        update_word(bytes, reference.index as usize, |word| {
            let predicted = predict_word(reference, word, map);
            remaining_count -= u32::from(predicted != word);
            if is_skipping { word } else { predicted }
        });
    }
}
