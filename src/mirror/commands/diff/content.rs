//! Compares the content of two stored files of equal length, which may be cut into different pieces.

use crate::hash::runs::is_zero;
use crate::mirror::commands::pull::source::Blocks;
use crate::mirror::format::piece::Piece;
use crate::mirror::store::block_list::BlockList;
use crate::sync::archive::{ContentChunk, ContentSource};

pub(super) enum ContentComparison {
    Equal,
    Different,
    /// The files are equal outside `unmatched`, which has the same `len` bytes of each.
    Unknown {
        unmatched: [BlockList; 2],
        len: u64,
    },
}

/// Compares two pieces of equal length. Returns `None` if only their bytes can tell.
fn are_pieces_equal(old: &Piece, new: &Piece) -> Option<bool> {
    match (old.content_id(), new.content_id()) {
        (Some(old_id), Some(new_id)) => Some(old_id == new_id),
        (None, None) => Some(true),
        _ => None,
    }
}

/// Compares the pieces of `files` that have the same offset and length.
pub(super) fn compare_pieces(blocks: &Blocks, files: [&BlockList; 2]) -> ContentComparison {
    let mut pieces = files.map(|file| blocks.iter_pieces(file).peekable());
    let mut unmatched = [BlockList::default(), BlockList::default()];
    // The two are equal whenever the next pieces start at the same offset.
    let mut unmatched_lens = [0_u64; 2];
    loop {
        if let [Some(old), Some(new)] = pieces.each_mut().map(|pieces| pieces.peek())
            && unmatched_lens[0] == unmatched_lens[1]
            && old.len() == new.len()
            && let Some(is_equal) = are_pieces_equal(old, new)
        {
            if !is_equal {
                return ContentComparison::Different;
            }
            pieces[0].next();
            pieces[1].next();
            continue;
        }
        let side = usize::from(unmatched_lens[1] < unmatched_lens[0]);
        let Some(piece) = pieces[side].next() else {
            break;
        };
        unmatched_lens[side] += piece.len();
        blocks.push_piece(&mut unmatched[side], piece);
    }
    match unmatched_lens[0] {
        0 => ContentComparison::Equal,
        len => ContentComparison::Unknown { unmatched, len },
    }
}

/// Reads each pair of `files`, and returns whether the two are equal. The result ends before the
/// first pair with an unavailable block.
pub(super) fn compare_content(blocks: &Blocks, files: &[&[BlockList; 2]]) -> Vec<bool> {
    let [old_files, new_files] =
        [0, 1].map(|side| Vec::from_iter(files.iter().map(|pair| (&pair[side], None))));
    let mut results = Vec::new();
    blocks.content().read_files(&old_files, &mut |old_chunks| {
        blocks.content().read_files(&new_files, &mut |new_chunks| {
            results = compare_files([old_chunks, new_chunks], files.len());
        });
    });
    results
}

type Chunks<'a> = &'a mut dyn Iterator<Item = ContentChunk>;

fn compare_files([old_chunks, new_chunks]: [Chunks; 2], file_count: usize) -> Vec<bool> {
    let mut results = Vec::new();
    while results.len() < file_count {
        let mut old = ChunkCursor::new(old_chunks);
        let mut new = ChunkCursor::new(new_chunks);
        let Some(is_equal) = compare_file(&mut old, &mut new) else {
            break;
        };
        results.push(is_equal);
        // The rest of the last file, which is the only one that may be large, is not fetched.
        if results.len() < file_count {
            old.skip_file();
            new.skip_file();
        }
    }
    results
}

/// Stops at the first difference. Returns `None` if a chunk before it is unavailable.
fn compare_file(old: &mut ChunkCursor, new: &mut ChunkCursor) -> Option<bool> {
    loop {
        let len = old.get_remaining_len()?.min(new.get_remaining_len()?);
        if len == 0 {
            return Some(old.is_at_end() && new.is_at_end());
        }
        let is_equal = match (old.take_bytes(len), new.take_bytes(len)) {
            (Some(old_bytes), Some(new_bytes)) => old_bytes == new_bytes,
            (Some(bytes), None) | (None, Some(bytes)) => is_zero(bytes),
            (None, None) => true,
        };
        if !is_equal {
            return Some(false);
        }
    }
}

/// A position in the chunks of one file.
struct ChunkCursor<'a> {
    chunks: Chunks<'a>,
    current: ContentChunk,
    /// The number of consumed bytes of `current`.
    offset: u64,
}

impl<'a> ChunkCursor<'a> {
    fn new(chunks: Chunks<'a>) -> Self {
        Self {
            chunks,
            current: ContentChunk::Zeros(0),
            offset: 0,
        }
    }

    fn is_at_end(&self) -> bool {
        matches!(self.current, ContentChunk::End)
    }

    /// Moves past exhausted chunks, and returns the length of the rest of the current one. That is 0
    /// at the end of the file, and `None` for an unavailable chunk.
    fn get_remaining_len(&mut self) -> Option<u64> {
        loop {
            let len = match &self.current {
                ContentChunk::Bytes(bytes) => bytes.len() as u64,
                ContentChunk::Zeros(len) => *len,
                ContentChunk::Unavailable => return None,
                ContentChunk::End => return Some(0),
            };
            if len > self.offset {
                return Some(len - self.offset);
            }
            self.current = self.chunks.next()?;
            self.offset = 0;
        }
    }

    /// Consumes `len` bytes of the current chunk. Returns `None` if it is a run of zeros.
    fn take_bytes(&mut self, len: u64) -> Option<&[u8]> {
        let start = self.offset;
        self.offset += len;
        match &self.current {
            ContentChunk::Bytes(bytes) => Some(&bytes[start as usize..self.offset as usize]),
            _ => None,
        }
    }

    fn skip_file(&mut self) {
        while !self.is_at_end() {
            self.current = self.chunks.next().unwrap_or(ContentChunk::End);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::concurrency::BufferPool;

    /// Chunks are separated by spaces. `$` is an end, `?` is unavailable, and a number is zeros.
    fn parse_chunks(text: &str) -> impl Iterator<Item = ContentChunk> {
        text.split(' ').map(|word| match (word, word.parse()) {
            ("$", _) => ContentChunk::End,
            ("?", _) => ContentChunk::Unavailable,
            (_, Ok(len)) => ContentChunk::Zeros(len),
            _ => {
                let mut buffer = BufferPool::default().take(word.len());
                buffer.copy_from_slice(word.as_bytes());
                ContentChunk::Bytes(buffer)
            }
        })
    }

    #[test]
    fn content_is_compared_regardless_of_chunk_boundaries() {
        let old = &mut parse_chunks("ab cd $ a 3 $ ax ? $ 2 3 $ 2 $ a ? $ a $");
        let new = &mut parse_chunks("a bcd $ a\0 2 $ a bc $ 5 $ \0b $ ab $ a $");
        let results = compare_files([old, new], 7);
        assert_eq!(results, [true, true, false, true, false]);
    }
}
