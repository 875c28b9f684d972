//! Reads the manifest from the start of a delta.

use super::decode::decode_manifest;
use super::model::Manifest;
use crate::error::{Error, ErrorKind, FileKind, Result};
use crate::format::{DecodeError, Decoder, SectionKind, SectionOrigin};
use crate::fs::Source;

pub(in crate::tree) struct StoredManifest {
    pub(in crate::tree) manifest: Manifest,
    /// The hash of the encoded manifest. It identifies the delta, as the manifest has the digests
    /// of both trees.
    pub(in crate::tree) id: [u8; 32],
    pub(in crate::tree) origin: SectionOrigin,
}

impl StoredManifest {
    /// Returns the manifest of the tree delta `source`, and the decoder for its file delta.
    pub(in crate::tree) fn read<'a>(source: &'a mut Source) -> Result<(Self, Decoder<'a>)> {
        let wrong_kind_error = Error::at(
            &source.name,
            ErrorKind::WrongKind {
                expected: FileKind::TreeDelta,
                found: FileKind::FileDelta,
            },
        );
        let mut decoder = Decoder::new(source, FileKind::Delta)?;
        let stored = Self::take(&mut decoder)?.ok_or(wrong_kind_error)?;
        Ok((stored, decoder))
    }

    /// Returns `None` unless `decoder` reads a tree delta.
    pub(in crate::tree) fn take(decoder: &mut Decoder) -> Result<Option<Self>> {
        let Some(section) = decoder.take_section(SectionKind::Tree) else {
            return Ok(None);
        };
        let manifest = decode_manifest(&section.bytes)
            .map_err(|error| section.origin.create_damaged_error(error))?;
        Ok(Some(Self {
            manifest,
            id: blake3::hash(&section.bytes).into(),
            origin: section.origin,
        }))
    }

    /// Fails unless the file delta's new data, which has `len` bytes, is as long as the manifest
    /// says.
    pub(in crate::tree) fn check_payload_len(&self, len: u64) -> Result<()> {
        if len == self.manifest.payload_len() {
            Ok(())
        } else {
            Err(self.create_content_error(format_args!("they have {len} bytes")))
        }
    }

    /// Reports that the file delta's new data is not what the manifest describes.
    pub(in crate::tree) fn create_content_error(&self, detail: std::fmt::Arguments) -> Error {
        self.origin.create_damaged_error(DecodeError::new(
            "new files do not match the manifest",
            format_args!("expected {} bytes; {detail}", self.manifest.payload_len()),
        ))
    }
}
