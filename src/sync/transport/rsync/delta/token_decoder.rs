//! Reads the tokens of a file.

use std::io::{self, BufRead};
use std::ops::Range;

use super::compression::{
    ABSOLUTE_BLOCK_FLAG, ABSOLUTE_RUN_FLAG, CHUNK_FLAG, Compression, CompressionKind, END_FLAG,
    FLAG_VALUE_MASK, RELATIVE_BLOCK_FLAG, RELATIVE_RUN_FLAG,
};
use super::decompressor::Decompressor;
use super::input::{read_array, read_i32, violation_error};

/// The length of a zstd block. A longer literal is returned in pieces.
const MAX_LITERAL_LEN: usize = 128 << 10;
/// The limit for a run that is merged from uncompressed tokens. It is that of a compressed run.
const MAX_RUN_LEN: usize = 1 << 16;

/// An instruction that appends to the new file.
#[derive(Debug, PartialEq)]
pub(in crate::sync) enum Token<'a> {
    /// From 1 byte to 128 KiB.
    Literal(&'a [u8]),
    /// From 1 to 65,536 consecutive blocks. The caller must check that the basis has them.
    Blocks(Range<u32>),
    /// The file is complete, and its digest follows.
    End,
}

/// The receiver's token state for one session.
pub(in crate::sync) struct TokenDecoder {
    kind: CompressionKind,
    version: u8,
    decompressor: Option<Decompressor>,
    literal: Vec<u8>,
    /// The unread length of the current uncompressed literal.
    remaining_len: usize,
    /// The base of a relative block number.
    last_block: u32,
}

impl TokenDecoder {
    pub(in crate::sync) fn new(compression: Compression, version: u8) -> Self {
        let kind = compression.effective_kind();
        Self {
            kind,
            version,
            decompressor: Decompressor::new(kind),
            literal: vec![0; MAX_LITERAL_LEN],
            remaining_len: 0,
            last_block: 0,
        }
    }

    pub(in crate::sync) fn read_token(
        &mut self,
        reader: &mut impl BufRead,
    ) -> io::Result<Token<'_>> {
        let Some(decompressor) = &mut self.decompressor else {
            return self.read_uncompressed_token(reader);
        };
        let flag = loop {
            let len = decompressor.decompress(&mut self.literal)?;
            if len > 0 {
                return Ok(Token::Literal(&self.literal[..len]));
            }
            let [flag] = read_array(reader)?;
            if flag & !FLAG_VALUE_MASK != CHUNK_FLAG {
                break flag;
            }
            let [low] = read_array(reader)?;
            let chunk_len = u16::from_be_bytes([flag & FLAG_VALUE_MASK, low]);
            decompressor.read_chunk(reader, chunk_len.into())?;
        };
        decompressor.finish_literal()?;
        if flag == END_FLAG {
            decompressor.finish_file();
            self.last_block = 0;
            return Ok(Token::End);
        }
        let blocks = read_block_run(reader, flag, self.last_block)?;
        self.last_block = blocks.end - 1;
        Ok(Token::Blocks(blocks))
    }

    /// Returns true if each block of a [`Token::Blocks`] must be passed to `add_matched_block`
    /// before the next token is read.
    pub(in crate::sync) fn needs_matched_data(&self) -> bool {
        self.kind == CompressionKind::Zlib
    }

    /// Adds the content of one matched block to the decompressor's history.
    pub(in crate::sync) fn add_matched_block(&mut self, block: &[u8]) -> io::Result<()> {
        match (self.needs_matched_data(), &mut self.decompressor) {
            (true, Some(decompressor)) => decompressor.add_matched_block(block, self.version),
            _ => Ok(()),
        }
    }

    /// An uncompressed token is a 32-bit integer: the length of the literal that follows, the
    /// complement of a block number, or 0 at the end.
    fn read_uncompressed_token(&mut self, reader: &mut impl BufRead) -> io::Result<Token<'_>> {
        if self.remaining_len == 0 {
            match read_i32(reader)? {
                0 => return Ok(Token::End),
                token @ ..0 => return merge_block_tokens(reader, !token as u32).map(Token::Blocks),
                len => self.remaining_len = len as usize,
            }
        }
        let literal = &mut self.literal[..self.remaining_len.min(MAX_LITERAL_LEN)];
        reader.read_exact(literal)?;
        self.remaining_len -= literal.len();
        Ok(Token::Literal(literal))
    }
}

/// Consumes the buffered tokens of the blocks that follow `first_block`, so that the caller can
/// copy them at once. At least the end token follows, so this waits for nothing optional.
fn merge_block_tokens(reader: &mut impl BufRead, first_block: u32) -> io::Result<Range<u32>> {
    let buffered = match reader.fill_buf() {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => &[],
        result => result?,
    };
    let merged_count = (buffered.as_chunks().0.iter())
        .zip(first_block + 1..i32::MAX as u32)
        .take(MAX_RUN_LEN - 1)
        .take_while(|&(token, block)| u32::from_le_bytes(*token) == !block)
        .count();
    reader.consume(merged_count * size_of::<u32>());
    Ok(first_block..first_block + 1 + merged_count as u32)
}

/// Reads the rest of a compressed block token that starts with `flag`.
fn read_block_run(reader: &mut impl BufRead, flag: u8, last_block: u32) -> io::Result<Range<u32>> {
    let first_block = match flag {
        ABSOLUTE_BLOCK_FLAG | ABSOLUTE_RUN_FLAG => i64::from(read_i32(reader)?),
        RELATIVE_BLOCK_FLAG.. => i64::from(last_block) + i64::from(flag & FLAG_VALUE_MASK),
        _ => return Err(violation_error(format!("unknown token flag {flag:#04x}"))),
    };
    let extra_count = match flag {
        ABSOLUTE_RUN_FLAG | RELATIVE_RUN_FLAG.. => u16::from_le_bytes(read_array(reader)?),
        _ => 0,
    };
    let end = first_block + 1 + i64::from(extra_count);
    if first_block < 0 || end > i32::MAX.into() {
        return Err(violation_error(format!(
            "a token refers to blocks {first_block}..{end}, outside the range 0..{}",
            i32::MAX
        )));
    }
    Ok(first_block as u32..end as u32)
}
