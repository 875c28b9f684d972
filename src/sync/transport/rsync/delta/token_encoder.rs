//! Writes the tokens of a file.

use std::io::{self, Write};
use std::ops::Range;

use super::compression::{
    ABSOLUTE_BLOCK_FLAG, ABSOLUTE_RUN_FLAG, Compression, END_FLAG, FLAG_VALUE_MASK,
    RELATIVE_BLOCK_FLAG, RELATIVE_RUN_FLAG,
};
use super::compressor::Compressor;

/// Some rsync releases reject a longer uncompressed literal.
const MAX_LITERAL_LEN: usize = 32 << 10;

/// The sender's token state for one session.
pub(super) struct TokenEncoder {
    compressor: Option<Compressor>,
    /// The compressed run that is not yet written, because the next blocks may extend it.
    pending_run: Range<u32>,
    /// The base of a relative block number.
    last_block: u32,
    /// Collects block tokens for one write.
    tokens: Vec<u8>,
}

impl TokenEncoder {
    pub(super) fn new(compression: Compression, version: u8) -> Self {
        Self {
            compressor: Compressor::new(compression, version),
            pending_run: 0..0,
            last_block: 0,
            tokens: Vec::new(),
        }
    }

    /// `literal` must not be empty.
    pub(super) fn write_literal(
        &mut self,
        literal: &[u8],
        output: &mut dyn Write,
    ) -> io::Result<()> {
        self.write_pending_run(output)?;
        if let Some(compressor) = &mut self.compressor {
            return compressor.write_literal(literal, output);
        }
        for piece in literal.chunks(MAX_LITERAL_LEN) {
            output.write_all(&(piece.len() as u32).to_le_bytes())?;
            output.write_all(piece)?;
        }
        Ok(())
    }

    /// Refers to the consecutive blocks from `first_block` on, whose content is `bytes`.
    pub(super) fn write_blocks(
        &mut self,
        first_block: u32,
        bytes: &[u8],
        block_len: usize,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let blocks = first_block..first_block + bytes.len().div_ceil(block_len) as u32;
        let Some(compressor) = &mut self.compressor else {
            self.tokens.clear();
            self.tokens
                .extend(blocks.flat_map(|block| (!block).to_le_bytes()));
            return output.write_all(&self.tokens);
        };
        compressor.flush(output)?;
        compressor.add_matched_blocks(bytes, block_len);
        if self.pending_run.end != blocks.start {
            self.write_pending_run(output)?;
            self.pending_run.start = blocks.start;
        }
        self.pending_run.end = blocks.end;
        Ok(())
    }

    /// Sends the block tokens so far. It does not flush the compressor, which would cost bytes.
    pub(super) fn flush_blocks(&mut self, output: &mut dyn Write) -> io::Result<()> {
        self.write_pending_run(output)?;
        output.flush()
    }

    pub(super) fn write_end(&mut self, output: &mut dyn Write) -> io::Result<()> {
        self.write_pending_run(output)?;
        self.pending_run = 0..0;
        self.last_block = 0;
        let Some(compressor) = &mut self.compressor else {
            return output.write_all(&0_u32.to_le_bytes());
        };
        compressor.flush(output)?;
        compressor.finish_file();
        output.write_all(&[END_FLAG])
    }

    fn write_pending_run(&mut self, output: &mut dyn Write) -> io::Result<()> {
        while !self.pending_run.is_empty() {
            let first_block = self.pending_run.start;
            let extra_count = u16::try_from(self.pending_run.len() - 1).unwrap_or(u16::MAX);
            let is_run = extra_count > 0;
            self.tokens.clear();
            match first_block.checked_sub(self.last_block) {
                Some(distance) if distance <= FLAG_VALUE_MASK.into() => {
                    let flag = if is_run {
                        RELATIVE_RUN_FLAG
                    } else {
                        RELATIVE_BLOCK_FLAG
                    };
                    self.tokens.push(flag | distance as u8);
                }
                _ => {
                    let flag = if is_run {
                        ABSOLUTE_RUN_FLAG
                    } else {
                        ABSOLUTE_BLOCK_FLAG
                    };
                    self.tokens.push(flag);
                    self.tokens.extend(first_block.to_le_bytes());
                }
            }
            if is_run {
                self.tokens.extend(extra_count.to_le_bytes());
            }
            output.write_all(&self.tokens)?;
            self.last_block = first_block + u32::from(extra_count);
            self.pending_run.start = self.last_block + 1;
        }
        Ok(())
    }
}
