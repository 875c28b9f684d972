//! Moves the boundaries between chunks of text, so that each chunk can be escaped independently.

/// Ensures that no chunk ends inside a UTF-8 character or with a carriage return.
#[derive(Default)]
pub struct Utf8Rechunker {
    remainder: Vec<u8>,
}

impl Utf8Rechunker {
    /// Calls `on_chunk` with the previous remainder and `chunk`, except for the new remainder.
    pub fn push_chunk(&mut self, chunk: &[u8], mut on_chunk: impl FnMut(&[u8])) {
        let joined;
        let chunk = if self.remainder.is_empty() {
            chunk
        } else {
            joined = [&self.remainder, chunk].concat();
            &joined
        };
        let is_incomplete = |&index: &usize| {
            chunk[index..] == *b"\r" || chunk[index].leading_ones() as usize > chunk.len() - index
        };
        let end = (chunk.len().saturating_sub(3)..chunk.len()).rfind(is_incomplete);
        let (complete, remainder) = chunk.split_at(end.unwrap_or(chunk.len()));
        on_chunk(complete);
        remainder.clone_into(&mut self.remainder);
    }

    /// Returns the bytes withheld from the last chunk. Call it at the end of the text.
    pub fn take_remainder(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.remainder)
    }
}
