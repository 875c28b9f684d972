//! Manifests: the file list of a version, and the pieces of each of its files.

use std::io::{self, BufRead, BufReader, Read};
use std::mem;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::envelope::serialize_value;
use super::piece::Piece;
use super::version::VersionKey;
use crate::mirror::error::{Error, Result};
use crate::sync::archive::{FileListChunk, StoredChunk};

pub(super) const MAX_MANIFEST_LEN: u64 = 16 << 30;
const MAX_RECORD_LEN: usize = 8 << 20;
/// 128 TiB of full blocks.
const MAX_PIECE_COUNT: usize = 1 << 28;
const MAX_PIECES_PER_RECORD: usize = 4096;
const MAX_FILES_PER_CHUNK: usize = 1 << 20;

/// The pieces of the regular files in a file list chunk precede that chunk.
#[derive(Serialize, Deserialize)]
enum Record<P> {
    /// The next pieces of the current file.
    Pieces {
        pieces: P,
        is_end_of_file: bool,
    },
    /// Discards the pieces of the current file. Only version 1 writes it.
    Restart,
    FileList(StoredChunk),
}

/// Encodes the records of a manifest.
#[derive(Default)]
pub(crate) struct ManifestWriter {
    piece_count: usize,
    written_len: u64,
}

impl ManifestWriter {
    /// Appends the `pieces` of the next regular file to `output`, and returns a hash of its content.
    pub(crate) fn write_file(
        &mut self,
        pieces: &[Piece],
        output: &mut Vec<u8>,
    ) -> Result<blake3::Hash> {
        self.piece_count += pieces.len();
        if self.piece_count >= MAX_PIECE_COUNT {
            return Err(Error::other(
                "a version must have fewer than 2^28 blocks; push the data in parts",
            ));
        }
        let mut remaining = pieces;
        loop {
            let (pieces, rest) = remaining.split_at(remaining.len().min(MAX_PIECES_PER_RECORD));
            let is_end_of_file = rest.is_empty();
            self.write_record(
                &Record::Pieces {
                    pieces,
                    is_end_of_file,
                },
                output,
            )?;
            if is_end_of_file {
                break;
            }
            remaining = rest;
        }
        let mut hasher = blake3::Hasher::new();
        for piece in pieces {
            piece.hash_into(&mut hasher);
        }
        Ok(hasher.finalize())
    }

    /// Appends `chunk`, whose regular files are those that were written since the previous chunk.
    pub(crate) fn write_file_list(
        &mut self,
        chunk: FileListChunk,
        output: &mut Vec<u8>,
    ) -> Result<()> {
        self.write_record(&Record::FileList(StoredChunk::from_model(chunk)), output)
    }

    fn write_record(&mut self, record: &Record<&[Piece]>, output: &mut Vec<u8>) -> Result<()> {
        let bytes = serialize_value(record);
        self.written_len += (size_of::<u32>() + bytes.len()) as u64;
        if bytes.len() > MAX_RECORD_LEN || self.written_len > MAX_MANIFEST_LEN {
            return Err(Error::other(format!(
                "a manifest of {} bytes, with a record of {} bytes, exceeds the limits of 16 GiB and 8 MiB; push the data in parts",
                self.written_len,
                bytes.len()
            )));
        }
        output.extend((bytes.len() as u32).to_le_bytes());
        output.extend(bytes);
        Ok(())
    }
}

/// A downloaded manifest whose checksums are valid. It stays in memory, because it is not
/// encrypted.
pub(crate) struct Manifest {
    key: VersionKey,
    body: Body,
}

enum Body {
    /// Manifests that are read together share their equal blocks.
    Blocks(Vec<Arc<[u8]>>),
    Zstd(Vec<u8>),
}

/// Reads the concatenation of blocks.
struct BlockChain<'a> {
    current: &'a [u8],
    remaining: std::slice::Iter<'a, Arc<[u8]>>,
}

impl Read for BlockChain<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.current = self.remaining.next().map_or(&[], |block| block);
        }
        self.current.read(buffer)
    }
}

impl Manifest {
    /// None of `blocks` may be empty.
    pub(crate) fn from_blocks(key: &VersionKey, blocks: Vec<Arc<[u8]>>) -> Self {
        Self {
            key: key.clone(),
            body: Body::Blocks(blocks),
        }
    }

    pub(super) fn from_zstd(key: &VersionKey, frame: Vec<u8>) -> Self {
        Self {
            key: key.clone(),
            body: Body::Zstd(frame),
        }
    }

    fn open_reader(&self) -> io::Result<impl BufRead> {
        let reader: Box<dyn Read> = match &self.body {
            Body::Blocks(blocks) => Box::new(BlockChain {
                current: &[],
                remaining: blocks.iter(),
            }),
            Body::Zstd(frame) => Box::new(zstd::Decoder::with_buffer(&frame[..])?),
        };
        Ok(BufReader::new(reader))
    }

    /// Calls `on_chunk` for each file list chunk.
    pub(crate) fn for_each_chunk(
        &self,
        mut on_chunk: impl FnMut(FileListChunk) -> Result<()>,
    ) -> Result<()> {
        self.for_each_chunk_with_files(|(), _| {}, |chunk, _| on_chunk(chunk))
    }

    /// Calls `on_chunk` for each file list chunk, with one `F` for each of its regular files.
    /// `add_piece` accumulates the pieces of a file into its `F`.
    pub(crate) fn for_each_chunk_with_files<F: Default>(
        &self,
        mut add_piece: impl FnMut(&mut F, Piece),
        mut on_chunk: impl FnMut(FileListChunk, Vec<F>) -> Result<()>,
    ) -> Result<()> {
        let malformed = |reason: String| malformed_error(&self.key, reason);
        let mut reader = self
            .open_reader()
            .map_err(|error| malformed(error.to_string()))?;
        let mut buffer = Vec::new();
        let mut files = Vec::new();
        let mut file_lens = Vec::new();
        let mut file = F::default();
        let mut file_len = 0_u64;
        let mut piece_count = 0;
        while let Some(record) =
            read_record(&mut reader, &mut buffer).map_err(|error| malformed(error.to_string()))?
        {
            if piece_count >= MAX_PIECE_COUNT || files.len() >= MAX_FILES_PER_CHUNK {
                return Err(malformed(format!(
                    "{piece_count} pieces, or {} files in one file list chunk, exceed the limit",
                    files.len()
                )));
            }
            match record {
                Record::Pieces {
                    pieces,
                    is_end_of_file,
                } => {
                    if let Some(piece) = pieces.iter().find(|piece| !piece.is_valid()) {
                        return Err(malformed(format!("invalid piece length {}", piece.len())));
                    }
                    piece_count += pieces.len();
                    for piece in pieces {
                        file_len = file_len.saturating_add(piece.len());
                        add_piece(&mut file, piece);
                    }
                    if is_end_of_file {
                        files.push(mem::take(&mut file));
                        file_lens.push(mem::take(&mut file_len));
                    }
                }
                Record::Restart => {
                    file = F::default();
                    file_len = 0;
                }
                Record::FileList(stored_chunk) => {
                    let chunk = stored_chunk.into_model();
                    if !chunk.file_lens().eq(file_lens.drain(..)) {
                        return Err(malformed("file lengths do not match the pieces".into()));
                    }
                    on_chunk(chunk, mem::take(&mut files))?;
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn malformed_error(key: &VersionKey, reason: impl std::fmt::Display) -> Error {
    Error::other(format!("the manifest of {key} is malformed: {reason}"))
}

/// Reads the next record through `buffer`. Returns `None` at the end of the input.
fn read_record(
    reader: &mut impl BufRead,
    buffer: &mut Vec<u8>,
) -> io::Result<Option<Record<Vec<Piece>>>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut len_bytes = [0; 4];
    reader.read_exact(&mut len_bytes)?;
    let len = u32::from_le_bytes(len_bytes) as usize;
    if len > MAX_RECORD_LEN {
        let message = format!("record length {len} exceeds the limit of {MAX_RECORD_LEN}");
        return Err(io::Error::other(message));
    }
    buffer.resize(len, 0);
    reader.read_exact(buffer)?;
    postcard::from_bytes(buffer)
        .map(Some)
        .map_err(|error| io::Error::other(format!("invalid record: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_have_their_specified_bytes() {
        let delta = Piece::Delta {
            content_id: [8; 32],
            len: 5,
            delta_id: [9; 32],
            base_id: [10; 32],
        };
        let pieces = [Piece::Block([7; 32], 300), Piece::zeros(258), delta];
        let mut writer = ManifestWriter::default();
        let mut output = Vec::new();
        writer.write_file(&pieces, &mut output).unwrap();
        writer
            .write_file_list(FileListChunk::default(), &mut output)
            .unwrap();

        let expected: [&[u8]; _] = [
            &[145, 0, 0, 0, 0, 3, 0], // Length, pieces record, piece count, block piece.
            &[7; 32],
            &[0xac, 2],                   // Block length.
            &[1, 2, 1, 0, 0, 0, 0, 0, 0], // 258 zeros.
            &[2],                         // Delta piece.
            &[8; 32],
            &[5],
            &[9; 32],
            &[10; 32],
            &[1],                   // End of file.
            &[3, 0, 0, 0, 2, 0, 0], // Length, file list record, no ID names, no batches.
        ];
        assert_eq!(output, expected.concat());
    }
}
