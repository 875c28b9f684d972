//! The native signature format.

use super::fields::{read_array, read_bytes, read_varint, write_varint};
use super::record::{
    PLAIN_VERSION, RecordId, RecordReader, SIGNATURE_MAGIC, read_version, write_header,
    write_record,
};
use crate::delta::{MAX_BLOCK_SIZE, Signature, SignatureParams, WeakSum};
use crate::error::Result;
use crate::format::decode_error::{DecodeError, check_range};
use crate::format::stream::{Reader, Writer};
use crate::format::types::MAX_FILE_LEN;
use crate::hash::strong::StrongSum;

/// A body record ends once its payload has this many bytes.
const TARGET_RECORD_LEN: usize = 256 << 10;
const MAX_RUN_ENTRIES: usize = 16 << 10;

pub(in crate::format) fn write_signature(signature: &Signature, writer: &mut Writer) -> Result<()> {
    let params = signature.params;
    let (StrongSum::Blake3(key), Some(old_len)) = (params.strong, signature.old_len) else {
        unreachable!("a native signature has a key and a length");
    };
    let mut payload = key.to_vec();
    for number in [
        old_len,
        params.block_len as u64,
        params.weak_len as u64,
        params.strong_len as u64,
    ] {
        write_varint(&mut payload, number);
    }
    write_header(writer, SIGNATURE_MAGIC, PLAIN_VERSION, &payload)?;

    payload.clear();
    let mut record_count = 0;
    let mut write_body_record = |payload: &mut Vec<u8>| -> Result<()> {
        record_count += 1;
        write_record(writer, RecordId::Body(record_count), payload)?;
        payload.clear();
        Ok(())
    };
    let mut next_block = 0;
    for (offset, entries) in signature.iter_extents() {
        let mut zero_blocks = offset / params.block_len as u64 - next_block;
        next_block += zero_blocks + (entries.len() / params.entry_len()) as u64;
        for run in entries.chunks(MAX_RUN_ENTRIES * params.entry_len()) {
            write_varint(&mut payload, std::mem::take(&mut zero_blocks));
            write_varint(&mut payload, (run.len() / params.entry_len()) as u64);
            payload.extend_from_slice(run);
            if payload.len() >= TARGET_RECORD_LEN {
                write_body_record(&mut payload)?;
            }
        }
    }
    if !payload.is_empty() {
        write_body_record(&mut payload)?;
    }
    write_varint(&mut payload, signature.signed_blocks() as u64);
    write_record(writer, RecordId::End, &payload)
}

pub(in crate::format) fn read_signature(reader: &mut Reader) -> Result<Signature> {
    read_version(reader, PLAIN_VERSION)?;
    let mut records = RecordReader::default();
    let header = records.read_record(reader)?;
    let mut parser = header.parse_payload(reader, SignatureParser::from_header)?;
    loop {
        let record = records.read_record(reader)?;
        if record.id == RecordId::End {
            record.parse_payload(reader, |payload| parser.parse_end(payload))?;
            return Ok(parser.signature);
        }
        record.parse_payload(reader, |payload| parser.parse_body(payload))?;
    }
}

struct SignatureParser {
    signature: Signature,
    old_len: u64,
    /// The number of the block after the last run.
    next_block: u64,
}

impl SignatureParser {
    fn from_header(payload: &mut &[u8]) -> Result<Self, DecodeError> {
        let key = read_array(payload)?;
        let mut read_field = |range, reason| check_range(read_varint(payload)?, range, reason);
        let old_len = read_field(0..=MAX_FILE_LEN, "invalid old file length")?;
        let block_len = read_field(1..=MAX_BLOCK_SIZE as u64, "invalid block size")?;
        let weak_len = read_field(4..=8, "invalid weak sum length")?;
        let strong_len = read_field(4..=32, "invalid strong sum length")?;
        let mut signature = Signature::empty(SignatureParams {
            weak: WeakSum::Adler,
            strong: StrongSum::Blake3(key),
            block_len: block_len as usize,
            weak_len: weak_len as usize,
            strong_len: strong_len as usize,
        });
        signature.old_len = Some(old_len);
        Ok(Self {
            signature,
            old_len,
            next_block: 0,
        })
    }

    fn block_len(&self) -> u64 {
        self.signature.params.block_len as u64
    }

    /// Returns the number of blocks in the old file, including blocks of zeros.
    fn block_count(&self) -> u64 {
        self.old_len.div_ceil(self.block_len())
    }

    fn parse_body(&mut self, payload: &mut &[u8]) -> Result<(), DecodeError> {
        let block_count = self.block_count();
        let entry_len = self.signature.params.entry_len() as u64;
        while !payload.is_empty() {
            let first_block = self.next_block.saturating_add(read_varint(payload)?);
            let run_len = read_varint(payload)?;
            self.next_block = first_block.saturating_add(run_len);
            if run_len == 0 || self.next_block > block_count {
                return Err(DecodeError::new(
                    "run of blocks is empty or extends past the end of the old file",
                    format_args!(
                        "first block {first_block}, run length {run_len}, block count {block_count}"
                    ),
                ));
            }
            let entries = read_bytes(payload, run_len.saturating_mul(entry_len))?;
            self.signature
                .append_entries(first_block * self.block_len(), entries)
                .map_err(|kind| DecodeError::new("too many entries", format_args!("{kind}")))?;
        }
        Ok(())
    }

    fn parse_end(&self, payload: &mut &[u8]) -> Result<(), DecodeError> {
        let expected = read_varint(payload)?;
        let found = self.signature.signed_blocks() as u64;
        if found != expected {
            return Err(DecodeError::new(
                "entry count does not match the end record",
                format_args!("found {found}, expected {expected}"),
            ));
        }
        let block_count = self.block_count();
        if !self.old_len.is_multiple_of(self.block_len()) && self.next_block != block_count {
            return Err(DecodeError::new(
                "short last block has no entry",
                format_args!("entries cover {} of {block_count} blocks", self.next_block),
            ));
        }
        Ok(())
    }
}
