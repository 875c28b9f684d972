//! Tests of the file transfer, with a minimal receiver.

mod invalid_input;
mod recorded_values;
mod round_trip;

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStrExt;

use tempfile::NamedTempFile;

use super::encoder::SentFile;
use super::*;
use crate::fs::DirectoryRef;
use crate::sync::source_reader::SourceReader;

const CHECKSUMS: Checksums = Checksums {
    kind: ChecksumKind::Xxh128,
    seed: -12345,
    version: 32,
    has_seed_order_fix: true,
};

fn with_default_level(kind: CompressionKind) -> Compression {
    Compression { kind, level: None }
}

fn generate_lines(lines: std::ops::Range<u32>) -> Vec<u8> {
    let lines = lines.map(|line| format!("this is line {line}\n"));
    lines.collect::<String>().into_bytes()
}

fn create_file(content: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content).unwrap();
    file
}

fn open_source(file: &NamedTempFile) -> SourceReader {
    let path = file.path();
    let directory = path.parent().unwrap().as_os_str().as_bytes();
    let directory = DirectoryRef::base(None).resolve_path(directory);
    SourceReader::open(&directory, path.file_name().unwrap().as_bytes(), false).unwrap()
}

/// Returns `header` and the sums of `basis`, as on the wire.
fn encode_sums(basis: &File, header: SumHeader, checksums: &Checksums) -> Vec<u8> {
    let mut bytes = Vec::new();
    header.write(&mut bytes);
    write_block_sums(basis, &header, checksums, &mut bytes).unwrap();
    bytes
}

fn decode_sums(mut bytes: &[u8], checksums: &Checksums) -> io::Result<BlockSums> {
    let header = SumHeader::read(&mut bytes, checksums)?;
    BlockSums::read(&mut bytes, header)
}

fn sign_basis(basis: &[u8], block_len: u32, checksums: &Checksums) -> BlockSums {
    let header = SumHeader::for_basis(basis.len() as u64, Some(block_len), true, checksums);
    let bytes = encode_sums(create_file(basis).as_file(), header, checksums);
    decode_sums(&bytes, checksums).unwrap()
}

/// Returns the file that the tokens in `reader` build, or `None` if they refer to a block that does
/// not exist or, with `is_in_place`, that is already overwritten.
fn apply_tokens(
    decoder: &mut TokenDecoder,
    reader: &mut impl BufRead,
    basis: &[u8],
    header: SumHeader,
    is_in_place: bool,
) -> io::Result<Option<Vec<u8>>> {
    let mut content = Vec::new();
    loop {
        let blocks = match decoder.read_token(reader)? {
            Token::End => return Ok(Some(content)),
            Token::Literal(literal) => {
                content.extend_from_slice(literal);
                continue;
            }
            Token::Blocks(blocks) => blocks,
        };
        let range = header.byte_range(blocks);
        let Some(range) = range.filter(|range| !is_in_place || range.start >= content.len() as u64)
        else {
            return Ok(None);
        };
        let bytes = &basis[range.start as usize..range.end as usize];
        content.extend_from_slice(bytes);
        if decoder.needs_matched_data() {
            for block in bytes.chunks(header.block_len() as usize) {
                decoder.add_matched_block(block)?;
            }
        }
    }
}

fn compute_digest(content: &[u8], checksums: &Checksums) -> Digest {
    let mut digest = checksums.start_digest();
    digest.update(content);
    digest.finish()
}

/// Both ends of a session.
struct Session {
    checksums: Checksums,
    encoder: DeltaEncoder,
    decoder: TokenDecoder,
}

/// One file's transfer, as both ends saw it.
struct Transfer {
    sent: SentFile,
    wire_bytes: Vec<u8>,
    /// The bytes that the tokens produce.
    content: Vec<u8>,
    digest: Digest,
}

impl Session {
    fn new(checksums: Checksums, kind: CompressionKind) -> Self {
        let compression = with_default_level(kind);
        Self {
            checksums,
            encoder: DeltaEncoder::new(checksums, compression),
            decoder: TokenDecoder::new(compression, checksums.version),
        }
    }

    fn transfer_source(
        &mut self,
        source: &SourceReader,
        basis: &[u8],
        sums: &BlockSums,
        mode: DeltaMode,
    ) -> Transfer {
        let mut wire_bytes = Vec::new();
        let sent = (self.encoder).send_file(source, sums, mode, &mut wire_bytes, &mut |_| Ok(()));
        let reader = &mut &wire_bytes[..];
        let is_in_place = mode == DeltaMode::InPlace;
        let content = apply_tokens(&mut self.decoder, reader, basis, sums.header(), is_in_place);
        let content = content
            .unwrap()
            .expect("a token refers to an unusable block");
        let digest = Digest::read(reader, self.checksums.kind).unwrap();
        assert!(reader.is_empty());
        Transfer {
            sent: sent.unwrap(),
            wire_bytes,
            content,
            digest,
        }
    }

    /// Sends `new` as a delta against `basis`, and asserts that it arrives intact.
    fn transfer(&mut self, basis: &[u8], new: &[u8], block_len: u32, mode: DeltaMode) -> Transfer {
        let sums = sign_basis(basis, block_len, &self.checksums);
        let transfer = self.transfer_source(&open_source(&create_file(new)), basis, &sums, mode);
        assert!(transfer.sent.failure.is_none(), "{:?}", transfer.sent);
        assert!(
            transfer.content == new,
            "block length {block_len}, {mode:?}"
        );
        assert_eq!(transfer.digest, compute_digest(new, &self.checksums));
        transfer
    }
}
