//! A reusable buffer for the output of zstd.

use std::io::Cursor;

use zstd::zstd_safe::{SafeResult, compress_bound};

const PAGE_LEN: usize = 4096;

/// The compressed form of an input. It is empty if the input is better stored uncompressed.
#[derive(Default)]
pub(crate) struct CompressionBuffer {
    buffer: Vec<u8>,
    /// The length of the padding at the start of `buffer`.
    start: usize,
}

impl CompressionBuffer {
    pub(crate) fn as_slice(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub(crate) fn clear(&mut self) {
        self.buffer.clear();
        self.start = 0;
    }

    /// Replaces the content with what `compress` makes of `input`, if that is shorter.
    pub(crate) fn fill(
        &mut self,
        input: &[u8],
        compress: impl FnOnce(&mut Cursor<&mut Vec<u8>>) -> SafeResult,
    ) {
        self.clear();
        self.buffer.reserve(PAGE_LEN + compress_bound(input.len()));
        // zstd copies incompressible blocks. On Zen 3, that is four times slower if the offset in a
        // page of the destination is 1 to 31 bytes above that of the source, as it would be here.
        let output_address = input.as_ptr().addr().wrapping_add(PAGE_LEN / 2);
        self.start = output_address.wrapping_sub(self.buffer.as_ptr().addr()) % PAGE_LEN;
        self.buffer.resize(self.start, 0);
        let mut output = Cursor::new(&mut self.buffer);
        output.set_position(self.start as u64);
        if !compress(&mut output).is_ok_and(|len| len < input.len()) {
            self.clear();
        }
    }
}
