//! Finds the holes of a sparse file.

use std::fs::File;
use std::ops::Range;

/// Returns the first offset from `offset` on that may hold data, or `u64::MAX` if only a hole
/// follows.
pub(super) fn find_next_data(file: &File, offset: u64) -> u64 {
    match rustix::fs::seek(file, rustix::fs::SeekFrom::Data(offset)) {
        Err(rustix::io::Errno::NXIO) => u64::MAX,
        result => result.unwrap_or(offset).max(offset),
    }
}

/// Returns the holes in `range` of `file`, relative to `range.start`. Each is shrunk to start and
/// end at multiples of `alignment`.
pub(crate) fn find_holes(file: &File, range: Range<u64>, alignment: u64) -> Vec<Range<u64>> {
    let len = range.end - range.start;
    let mut holes = Vec::new();
    let mut offset = 0;
    while offset < len {
        let data_offset = find_next_data(file, range.start + offset) - range.start;
        let end = data_offset.min(len) / alignment * alignment;
        if offset < end {
            holes.push(offset..end);
        }
        offset = end + alignment;
    }
    holes
}
