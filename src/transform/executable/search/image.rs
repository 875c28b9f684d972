//! An executable with its references, and a copy of it that does not depend on addresses.

use std::ops::Range;

use super::layout::Layout;
use crate::transform::executable::reference::{Field, Reference, update_word};
use crate::transform::executable::scan::scan_regions;

/// The number of bytes at a target that its label is computed from.
const LABELLED_CODE_LEN: usize = 32;
const LABELLED_DATA_LEN: usize = 16;

pub(super) struct Image<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) layout: Layout,
    /// The references of all regions. Each `index` is an offset in the executable.
    pub(super) references: Vec<Reference>,
}

impl<'a> Image<'a> {
    /// Also returns a copy of `bytes` whose references are masked. A reference in code is cleared.
    /// A table consists of little else than references, so each is replaced with a label: a hash of
    /// the bytes at its target.
    pub(super) fn scan(bytes: &'a [u8], layout: Layout) -> (Self, Vec<u8>) {
        let mut masked = bytes.to_vec();
        let regions = &layout.regions;
        let lists = scan_regions(
            &mut masked,
            regions,
            &layout.space,
            |number, bytes, mut references| {
                for reference in &mut references {
                    let mask = reference.field.get_mask();
                    update_word(bytes, reference.index as usize, |word| word & !mask);
                    reference.index += regions[number].offset;
                }
                references
            },
        );
        let mut references = Vec::with_capacity(lists.iter().map(Vec::len).sum());
        references.extend(lists.into_iter().flatten());
        let image = Self {
            bytes,
            layout,
            references,
        };
        image.write_labels(&mut masked);
        (image, masked)
    }

    /// Returns the indices of the references that start within `offsets`.
    pub(super) fn find_references(&self, offsets: Range<usize>) -> Range<usize> {
        let find = |offset| {
            self.references
                .partition_point(|reference| (reference.index as usize) < offset)
        };
        find(offsets.start)..find(offsets.end)
    }

    fn write_labels(&self, masked: &mut [u8]) {
        let mut sections: Vec<_> = self.layout.sections.iter().collect();
        sections.sort_by_key(|section| section.address);
        let find_label = |target: u32| {
            let count = sections.partition_point(|section| section.address <= target);
            let section = sections[..count].last()?;
            let content =
                masked[section.range.clone()].get((target - section.address) as usize..)?;
            let is_code = self.layout.space.code.contains(&target);
            Some(compute_label(content, is_code))
        };
        let tables = self
            .layout
            .regions
            .iter()
            .filter(|region| !region.kind.is_code());
        let labels: Vec<_> = tables
            .flat_map(|region| &self.references[self.find_references(region.range())])
            .filter(|reference| reference.field == Field::Word)
            .map(|reference| {
                (
                    reference.index,
                    find_label(reference.target).unwrap_or(0) | 1,
                )
            })
            .collect();
        for (index, label) in labels {
            update_word(masked, index as usize, |_| label);
        }
    }
}

/// Returns a hash of the start of `content`.
fn compute_label(content: &[u8], is_code: bool) -> u32 {
    let len = if is_code {
        LABELLED_CODE_LEN
    } else {
        LABELLED_DATA_LEN
    };
    let mut hash = 0_u64;
    for &chunk in content[..len.min(content.len())].as_chunks().0 {
        let chunk = u64::from_le_bytes(chunk);
        // What follows a string is unrelated to it. The lowest set bit marks the first zero byte.
        let zero_bytes = chunk.wrapping_sub(0x0101_0101_0101_0101) & !chunk & 0x8080_8080_8080_8080;
        let terminator = if is_code {
            0
        } else {
            zero_bytes.isolate_lowest_one()
        };
        hash = (hash.rotate_left(29) ^ chunk & terminator.wrapping_sub(1))
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        if terminator != 0 {
            break;
        }
    }
    (hash >> 32) as u32
}
