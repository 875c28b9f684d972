//! The concatenation of two random-access inputs.

use std::io;
use std::path::Path;

use super::random_access::{RandomAccessInput, ReadAt, Storage};

/// Two inputs at fixed offsets. All other bytes read as zeros.
struct Concatenation([Part; 2]);

struct Part {
    start: u64,
    input: RandomAccessInput<'static>,
}

impl RandomAccessInput<'static> {
    /// Returns an input that consists of `self`, zeros up to `second_start`, and `second`.
    pub(crate) fn concat_at(self, second_start: u64, second: Self) -> Self {
        let len = second_start + second.len();
        let parts = [(0, self), (second_start, second)].map(|(start, input)| Part { start, input });
        let storage = Storage::Reader(Box::new(Concatenation(parts)));
        Self::new(Path::new(""), len, storage)
    }
}

impl ReadAt for Concatenation {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.fill(0);
        for Part { start, input } in &self.0 {
            let overlap_start = offset.max(*start);
            let overlap_end = (offset + buffer.len() as u64).min(start + input.len());
            if overlap_start < overlap_end {
                let range = (overlap_start - offset) as usize..(overlap_end - offset) as usize;
                input.read_exact_at(overlap_start - start, &mut buffer[range])?;
            }
        }
        Ok(())
    }
}
