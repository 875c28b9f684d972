//! Builds a file from the tokens of its reply, and verifies it.

use std::ops::Range;

use super::basis::BasisData;
use super::state::{Payload, PendingFile};
use crate::sync::error::{Error, IoContext};
use crate::sync::job_limits::LARGE_FILE_THRESHOLD;
use crate::sync::receiver::{DestinationWriter, Outcome, Transfer, TransferError};
use crate::sync::transport::rsync::delta::{
    Checksums, Digest, FileDigest, SumHeader, Token, TokenDecoder,
};
use crate::sync::transport::rsync::wire::{Input, convert_error};

/// The length in which a large file is built, which stays in the cache.
const CHUNK_LEN: usize = 256 << 10;

/// Reads the tokens and the digest for `pending`. A small file is returned for a worker to write,
/// and a large one is written as it arrives.
pub(super) fn receive_content(
    writer: &DestinationWriter,
    input: &mut Input,
    decoder: &mut TokenDecoder,
    checksums: &Checksums,
    pending: &mut PendingFile,
) -> Result<Payload, Error> {
    let transfer = &mut pending.part.transfer;
    let (partial, resumed) = match pending.partial.take() {
        Some(partial) => (Some((partial.reader, partial.len)), partial.resumed),
        None => (None, None),
    };
    let mut reader = ContentReader {
        input,
        decoder,
        checksums,
        header: pending.header,
        basis: BasisData::open(transfer, partial, pending.header.basis_len() > 0),
        digest: Some(checksums.start_digest()),
        uncopied: 0..0,
        len: 0,
        literal_len: 0,
        is_identity: true,
        has_end_token: false,
        is_verified: false,
    };
    // The start of the content that equals the basis, and is neither in `chunk` nor written.
    let mut prefix_len = 0;
    match pending.verifies_append {
        Some(true) => reader.uncopied = 0..pending.header.basis_len(),
        Some(false) => prefix_len = pending.header.basis_len(),
        None => {}
    }
    reader.len = prefix_len;
    let is_small = !transfer.is_large() && prefix_len == 0;
    let mut chunk = Vec::new();
    if is_small {
        chunk.reserve_exact(transfer.target.metadata.len as usize);
        reader.read_chunk(&mut chunk, LARGE_FILE_THRESHOLD as usize + 1)?;
    }
    // Nothing is written for as long as the file may turn out to equal its basis.
    while reader.is_identity && !reader.is_finished() && reader.basis.is_plain() {
        prefix_len += chunk.len() as u64;
        transfer.report_progress(prefix_len);
        writer.context().session.check_cancelled()?;
        chunk.clear();
        reader.read_chunk(&mut chunk, CHUNK_LEN)?;
    }
    if reader.is_finished() {
        if reader.update_transfer(transfer).is_err() {
            return Ok(Payload::Finished(Outcome::Retry));
        }
        if reader.is_identity && reader.basis.is_plain() && reader.len == transfer.basis_len() {
            return Ok(Payload::SameAsBasis);
        }
        if prefix_len == 0 && resumed.is_none() {
            return Ok(Payload::Content(chunk));
        }
    }
    let outcome = writer.transfers().run_transfer(transfer, |transfer| {
        writer
            .files()
            .write_file(transfer, resumed, |file, transfer| {
                if prefix_len > 0 {
                    writer.transfers().keep_prefix(file, transfer, prefix_len)?;
                    // The copy is not hashed again, so the basis must still be the one that was.
                    if !writer.context().options.in_place && transfer.open_basis().is_err() {
                        return Err(TransferError::Changed);
                    }
                }
                loop {
                    file.write_bytes(&chunk).context("write the file")?;
                    transfer.report_progress(file.position());
                    if reader.is_finished() {
                        return reader.update_transfer(transfer);
                    }
                    writer.context().session.check_cancelled()?;
                    chunk.clear();
                    if let Err(error) = reader.read_chunk(&mut chunk, CHUNK_LEN) {
                        // What has arrived can be resumed.
                        let _ = file.write_bytes(&chunk);
                        return Err(error.into());
                    }
                }
            })
    });
    while !reader.is_finished() {
        writer.context().session.check_cancelled()?;
        chunk.clear();
        reader.read_chunk(&mut chunk, CHUNK_LEN)?;
    }
    Ok(Payload::Finished(outcome))
}

struct ContentReader<'r, 'i, 'a> {
    input: &'r mut Input<'i, 'a>,
    decoder: &'r mut TokenDecoder,
    checksums: &'r Checksums,
    header: SumHeader,
    basis: BasisData,
    /// `None` once the sender's digest has been read.
    digest: Option<FileDigest>,
    /// The range of the basis that the tokens so far have named, and that is yet to be read.
    uncopied: Range<u64>,
    /// The length of the content before `uncopied`.
    len: u64,
    literal_len: u64,
    /// Whether the content so far is the start of the basis.
    is_identity: bool,
    has_end_token: bool,
    is_verified: bool,
}

impl ContentReader<'_, '_, '_> {
    fn is_finished(&self) -> bool {
        self.digest.is_none()
    }

    /// Appends content to the empty `chunk`, until it has about `target_len` bytes or the file ends.
    fn read_chunk(&mut self, chunk: &mut Vec<u8>, target_len: usize) -> Result<(), Error> {
        while chunk.len() < target_len && !(self.has_end_token && self.uncopied.is_empty()) {
            let room = (target_len - chunk.len()) as u64;
            if self.has_end_token || self.uncopied.end - self.uncopied.start >= room {
                self.copy_blocks(chunk, room);
            } else {
                self.read_token(chunk)?;
            }
        }
        if let Some(digest) = &mut self.digest {
            digest.update(chunk);
        }
        if let Some(digest) = self
            .digest
            .take_if(|_| self.has_end_token && self.uncopied.is_empty())
        {
            let expected = Digest::read(self.input, self.checksums.kind).map_err(convert_error)?;
            self.is_verified = digest.finish() == expected && self.basis.is_intact;
        }
        Ok(())
    }

    /// Moves up to `max_len` bytes of `uncopied` into `chunk`.
    fn copy_blocks(&mut self, chunk: &mut Vec<u8>, max_len: u64) {
        let start = self.uncopied.start;
        let end = self.uncopied.end.min(start.saturating_add(max_len));
        if start < end {
            self.is_identity &= start == self.len;
            self.basis.append_range(start..end, chunk);
            self.len += end - start;
            self.uncopied.start = end;
        }
    }

    /// Consecutive blocks accumulate in `uncopied`, so that one read fetches them all.
    fn read_token(&mut self, chunk: &mut Vec<u8>) -> Result<(), Error> {
        let blocks = match self.decoder.read_token(self.input).map_err(convert_error)? {
            Token::Blocks(blocks) => blocks,
            Token::Literal(bytes) => {
                let uncopied = std::mem::take(&mut self.uncopied);
                self.len += uncopied.end - uncopied.start + bytes.len() as u64;
                self.basis.append_range(uncopied, chunk);
                chunk.extend_from_slice(bytes);
                self.literal_len += bytes.len() as u64;
                self.is_identity = false;
                return Ok(());
            }
            Token::End => {
                self.has_end_token = true;
                return Ok(());
            }
        };
        let range = self.header.byte_range(blocks.clone()).ok_or_else(|| {
            Error::protocol(format_args!(
                "a reply refers to blocks {blocks:?}, which the basis lacks"
            ))
        })?;
        if self.decoder.needs_matched_data() {
            self.add_to_history(range.clone())?;
        }
        if self.uncopied.end == range.start {
            self.uncopied.end = range.end;
        } else {
            self.copy_blocks(chunk, u64::MAX);
            self.uncopied = range;
        }
        Ok(())
    }

    /// Passes each block in `range` to a decompressor that refers to matched data.
    fn add_to_history(&mut self, range: Range<u64>) -> Result<(), Error> {
        let block_len = u64::from(self.header.block_len());
        let mut block = Vec::new();
        for start in range.clone().step_by(block_len.max(1) as usize) {
            block.clear();
            self.basis
                .append_range(start..range.end.min(start + block_len), &mut block);
            self.decoder
                .add_matched_block(&block)
                .map_err(convert_error)?;
        }
        Ok(())
    }

    /// Records the finished content in `transfer`. Fails if it is not verified.
    fn update_transfer(&self, transfer: &mut Transfer) -> Result<(), TransferError> {
        if !self.is_verified {
            return Err(TransferError::Changed);
        }
        transfer.is_as_listed &= transfer.target.metadata.len == self.len;
        transfer.target.metadata.len = self.len;
        transfer.literal_len = self.literal_len;
        if transfer.has_source_shrunk() {
            return Err(TransferError::Changed);
        }
        Ok(())
    }
}
