//! The container of both native formats: a magic number, a version, and checksummed records. The
//! records are one header, any number of body records, and one end record.

use super::fields::{MAX_VARINT_LEN, expect_empty, read_varint, write_varint};
use crate::concurrency::{Buffer, BufferPool};
use crate::error::{ErrorKind, FileKind, Result};
use crate::format::decode_error::{DecodeError, check_range};
use crate::format::stream::{DeferredRead, Reader, Writer};

pub(super) const SIGNATURE_MAGIC: [u8; 4] = *b"\x89RSS";
pub(super) const DELTA_MAGIC: [u8; 4] = *b"\x89RSD";
/// The version of a signature, and of a delta that consists of operations.
pub(super) const PLAIN_VERSION: u8 = 1;
/// The version of a delta that consists of a section and an inner delta.
pub(super) const SECTION_VERSION: u8 = 2;
/// The maximum length of a payload, and of the decompressed streams of a frame.
pub(super) const MAX_PAYLOAD_LEN: u64 = 8 << 20;

pub(in crate::format) fn detect_file_kind(magic: [u8; 4]) -> Option<FileKind> {
    match magic {
        SIGNATURE_MAGIC => Some(FileKind::Signature),
        DELTA_MAGIC => Some(FileKind::Delta),
        _ => None,
    }
}

/// Identifies a record within its file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RecordId {
    Header,
    /// Body records are numbered from 1.
    Body(u64),
    End,
}

impl RecordId {
    fn tag(self) -> u8 {
        match self {
            Self::Header => b'H',
            Self::Body(_) => b'B',
            Self::End => b'E',
        }
    }

    /// The checksum also covers the ID, which detects dropped and reordered records.
    pub(super) fn compute_checksum(self, payload_parts: &[&[u8]]) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        crc.update(&[self.tag()]);
        if let Self::Body(number) = self {
            crc.update(&number.to_le_bytes());
        }
        for part in payload_parts {
            crc.update(part);
        }
        crc.finalize()
    }
}

pub(super) fn write_record(writer: &mut Writer, id: RecordId, payload: &[u8]) -> Result<()> {
    write_record_parts(writer, id, &[payload], id.compute_checksum(&[payload]))
}

/// Writes a record whose `checksum` has already been computed.
pub(super) fn write_record_parts(
    writer: &mut Writer,
    id: RecordId,
    payload_parts: &[&[u8]],
    checksum: u32,
) -> Result<()> {
    let payload_len = payload_parts.iter().map(|part| part.len() as u64).sum();
    let mut prefix = vec![id.tag()];
    write_varint(&mut prefix, payload_len);
    writer.write(&prefix)?;
    for part in payload_parts {
        writer.write(part)?;
    }
    writer.write(&checksum.to_le_bytes())
}

/// Writes the magic number, the version and the header record.
pub(super) fn write_header(
    writer: &mut Writer,
    magic: [u8; 4],
    version: u8,
    payload: &[u8],
) -> Result<()> {
    writer.write(&magic)?;
    writer.write(&[version])?;
    write_record(writer, RecordId::Header, payload)
}

/// Reads the version that follows the magic number, and fails unless it is 1 to `max_version`.
pub(super) fn read_version(reader: &mut Reader, max_version: u8) -> Result<u8> {
    let [version] = reader.read_array()?;
    if (1..=max_version).contains(&version) {
        return Ok(version);
    }
    let error = reader.create_error(ErrorKind::UnknownVersion(version));
    Err(error.with_detail(format!("this build reads up to version {max_version}")))
}

/// A record whose payload has not been verified, and possibly not read. Any thread can do both.
pub(super) struct Record<'a> {
    pub(super) id: RecordId,
    /// The offset of the record in the file.
    pub(super) offset: u64,
    payload: Buffer,
    deferred_read: Option<DeferredRead<'a>>,
    checksum: u32,
}

impl Record<'_> {
    /// Returns the verified payload. The outer error is a read error; the inner one is a checksum
    /// mismatch.
    pub(super) fn read_payload(mut self) -> Result<Result<Buffer, DecodeError>> {
        if let Some(DeferredRead { file, offset }) = self.deferred_read {
            file.read_at(offset, &mut self.payload)?;
        }
        let stored = self.checksum;
        let computed = self.id.compute_checksum(&[&self.payload]);
        Ok(if computed == stored {
            Ok(self.payload)
        } else {
            Err(DecodeError::new(
                "record checksum mismatch",
                format_args!("stored {stored:#010x}, computed {computed:#010x}"),
            ))
        })
    }

    /// Calls `parse` with the verified payload, and fails unless it consumes all of it.
    pub(super) fn parse_payload<T>(
        self,
        reader: &Reader,
        parse: impl FnOnce(&mut &[u8]) -> Result<T, DecodeError>,
    ) -> Result<T> {
        let offset = self.offset;
        let result = self.read_payload()?.and_then(|payload| {
            let mut remaining = &payload[..];
            let value = parse(&mut remaining)?;
            expect_empty(remaining)?;
            Ok(value)
        });
        result.map_err(|error| reader.create_damaged_error(offset, error))
    }
}

/// Reads the records that follow the version.
#[derive(Default)]
pub(super) struct RecordReader {
    record_count: u64,
    buffers: BufferPool,
}

impl RecordReader {
    pub(super) fn read_record<'a>(&mut self, reader: &mut Reader<'a>) -> Result<Record<'a>> {
        let offset = reader.position();
        let [tag] = reader.read_array()?;
        let id = self
            .parse_tag(tag)
            .map_err(|error| reader.create_damaged_error(offset, error))?;

        let mut len_bytes = Vec::with_capacity(MAX_VARINT_LEN);
        while len_bytes.len() < MAX_VARINT_LEN && len_bytes.last().is_none_or(|&byte| byte >= 0x80)
        {
            len_bytes.extend(reader.read_array::<1>()?);
        }
        let len = read_varint(&mut &len_bytes[..])
            .and_then(|len| check_range(len, 0..=MAX_PAYLOAD_LEN, "record exceeds 8 MiB"))
            .map_err(|error| reader.create_damaged_error(offset, error))?;
        let mut payload = self.buffers.take(len as usize);
        let deferred_read = reader.defer_read(payload.len());
        if deferred_read.is_none() {
            reader.read_exact(&mut payload)?;
        }
        let checksum = u32::from_le_bytes(reader.read_array()?);
        if id == RecordId::End {
            reader.expect_end()?;
        }
        self.record_count += 1;
        Ok(Record {
            id,
            offset,
            payload,
            deferred_read,
            checksum,
        })
    }

    /// Returns the ID of the next record, if `tag` is valid at this position.
    fn parse_tag(&self, tag: u8) -> Result<RecordId, DecodeError> {
        let (valid_ids, expected): (&[RecordId], _) = if self.record_count == 0 {
            (&[RecordId::Header], "'H'")
        } else {
            (
                &[RecordId::Body(self.record_count), RecordId::End],
                "'B' or 'E'",
            )
        };
        let id = valid_ids.iter().copied().find(|id| id.tag() == tag);
        id.ok_or_else(|| {
            DecodeError::new(
                "invalid record tag",
                format_args!("found {tag:#04x}, expected {expected}"),
            )
        })
    }
}
