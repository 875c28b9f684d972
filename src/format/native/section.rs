//! Version 2 of the delta format: a section, which says how to prepare the old data and how to use
//! the result, followed by a complete inner delta.

use std::path::PathBuf;

use zstd::zstd_safe::DCtx;

use super::fields::{read_varint, write_varint};
use super::frame::decompress_stream;
use super::record::{
    DELTA_MAGIC, RecordId, RecordReader, SECTION_VERSION, read_version, write_header, write_record,
};
use crate::error::{Error, ErrorKind, Result};
use crate::format::decode_error::{DecodeError, check_range};
use crate::format::stream::{Reader, Writer};
use crate::fs::Sink;

/// Each body record holds this many bytes of the section, except for the last.
const CHUNK_LEN: usize = 4 << 20;

/// What a section describes. An inner delta may only have a section of a lower kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SectionKind {
    Transforms = 1,
    Tree = 2,
}

/// The decompressed content of a section.
pub(crate) struct Section {
    pub(crate) kind: SectionKind,
    pub(crate) bytes: Vec<u8>,
    pub(crate) origin: SectionOrigin,
}

impl Section {
    /// The maximum length of `bytes`.
    pub(crate) const MAX_LEN: u64 = 1 << 30;
}

/// The location of a section in its delta.
pub(crate) struct SectionOrigin {
    name: PathBuf,
    offset: u64,
    /// The offset of the inner delta.
    pub(crate) end: u64,
}

impl SectionOrigin {
    /// Reports a violation within the section.
    pub(crate) fn create_damaged_error(&self, error: DecodeError) -> Error {
        error.into_error(&self.name, self.offset)
    }
}

/// Starts a delta of version 2. The caller then writes the inner delta to `sink`.
pub(crate) fn write_section(
    sink: &mut Sink,
    kind: SectionKind,
    bytes: &[u8],
    compress_level: u8,
) -> Result<()> {
    if bytes.len() as u64 > Section::MAX_LEN {
        let limit = Section::MAX_LEN;
        let error = sink.make_error(ErrorKind::TooLarge { limit });
        return Err(error.with_detail(format!("its {kind:?} section has {} bytes", bytes.len())));
    }
    let mut writer = Writer::new(sink);
    let mut header = vec![kind as u8];
    write_varint(&mut header, bytes.len() as u64);
    write_header(&mut writer, DELTA_MAGIC, SECTION_VERSION, &header)?;
    for (number, chunk) in (1..).zip(bytes.chunks(CHUNK_LEN)) {
        let compressed = (compress_level > 0)
            .then(|| zstd::bulk::compress(chunk, compress_level.into()).ok())
            .flatten()
            .filter(|compressed| compressed.len() < chunk.len());
        let payload = compressed.as_deref().unwrap_or(chunk);
        write_record(&mut writer, RecordId::Body(number), payload)?;
    }
    writer.flush()
}

/// Reads from the version of a delta up to the header of its innermost delta, and returns the
/// sections between, outermost first.
pub(in crate::format) fn read_sections(reader: &mut Reader) -> Result<Vec<Section>> {
    let mut sections: Vec<Section> = Vec::new();
    while read_version(reader, SECTION_VERSION)? == SECTION_VERSION {
        let outer_kind = sections.last().map(|section| section.kind);
        sections.push(read_section(reader, outer_kind)?);
        let offset = reader.position();
        let magic = reader.read_array()?;
        if magic != DELTA_MAGIC {
            let error = DecodeError::new(
                "section is not followed by a delta",
                format_args!("found {magic:02x?}, expected {DELTA_MAGIC:02x?}"),
            );
            return Err(reader.create_damaged_error(offset, error));
        }
    }
    Ok(sections)
}

fn read_section(reader: &mut Reader, outer_kind: Option<SectionKind>) -> Result<Section> {
    let offset = reader.position();
    let mut records = RecordReader::default();
    let header = records.read_record(reader)?;
    let (kind, len) = header.parse_payload(reader, |payload| parse_header(payload, outer_kind))?;
    let mut bytes = Vec::new();
    let mut context = DCtx::create();
    while bytes.len() < len {
        let start = bytes.len();
        bytes.resize(len.min(start + CHUNK_LEN), 0);
        let chunk = &mut bytes[start..];
        let record = records.read_record(reader)?;
        record.parse_payload(reader, |payload| {
            let payload = std::mem::take(payload);
            if payload.len() != chunk.len() {
                return decompress_stream(&mut context, payload, chunk);
            }
            chunk.copy_from_slice(payload);
            Ok(())
        })?;
    }
    let origin = SectionOrigin {
        name: reader.name.clone(),
        offset,
        end: reader.position(),
    };
    Ok(Section {
        kind,
        bytes,
        origin,
    })
}

fn parse_header(
    payload: &mut &[u8],
    outer_kind: Option<SectionKind>,
) -> Result<(SectionKind, usize), DecodeError> {
    let kind = match (read_varint(payload)?, outer_kind) {
        (1, None | Some(SectionKind::Tree)) => SectionKind::Transforms,
        (2, None) => SectionKind::Tree,
        (number, _) => {
            return Err(DecodeError::new(
                "unknown or misplaced section",
                format_args!("found kind {number}, expected 2 before 1, each at most once"),
            ));
        }
    };
    let len = read_varint(payload)?;
    check_range(len, 0..=Section::MAX_LEN, "section exceeds 1 GiB")?;
    Ok((kind, len as usize))
}
