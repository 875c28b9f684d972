//! Detects the format of a signature or delta by its magic number, and reads it.

use super::native::{Section, SectionKind};
use super::stream::Reader;
use super::types::{DeltaMetadata, Format};
use super::{librsync, native};
use crate::concurrency::Workers;
use crate::delta::{Op, Signature};
use crate::error::{ErrorKind, FileKind, Result};
use crate::fs::Source;

/// A signature or delta whose magic number and sections have been read.
pub(crate) struct Decoder<'a> {
    pub(crate) format: Format,
    pub(crate) kind: FileKind,
    magic: [u8; 4],
    /// The sections of a native delta that have not been taken, outermost first.
    sections: Vec<Section>,
    reader: Reader<'a>,
}

impl<'a> Decoder<'a> {
    /// Reads the magic number of `source`, and fails unless it is of the `expected` kind.
    pub(crate) fn new(source: &'a mut Source, expected: FileKind) -> Result<Self> {
        let mut reader = Reader::new(source);
        let mut magic = [0; 4];
        let magic_len = reader.read_up_to(&mut magic)?;
        let found = match detect_format(magic) {
            Some((format, kind)) if expected == kind || expected == FileKind::SignatureOrDelta => {
                let sections = if (format, kind) == (Format::Native, FileKind::Delta) {
                    native::read_sections(&mut reader)?
                } else {
                    Vec::new()
                };
                return Ok(Self {
                    sections,
                    format,
                    kind,
                    magic,
                    reader,
                });
            }
            Some((_, kind)) => kind,
            None if magic_len == 0 => FileKind::Empty,
            None => FileKind::Other,
        };
        Err(reader.create_error(ErrorKind::WrongKind { expected, found }))
    }

    /// Returns the number of bytes read so far.
    pub(crate) fn position(&self) -> u64 {
        self.reader.position()
    }

    /// Returns the outermost remaining section if it is of `kind`.
    pub(crate) fn take_section(&mut self, kind: SectionKind) -> Option<Section> {
        (self.sections.first()?.kind == kind).then(|| self.sections.remove(0))
    }

    /// Returns the section that precedes the operations of a file, if there is one. Fails for the
    /// delta of a tree, unless its section has been taken.
    pub(crate) fn take_transforms(&mut self) -> Result<Option<Section>> {
        if self.take_section(SectionKind::Tree).is_some() {
            return Err(self.reader.create_error(ErrorKind::WrongKind {
                expected: FileKind::FileDelta,
                found: FileKind::TreeDelta,
            }));
        }
        Ok(self.take_section(SectionKind::Transforms))
    }

    pub(crate) fn read_signature(&mut self) -> Result<Signature> {
        match self.format {
            Format::Native => native::read_signature(&mut self.reader),
            Format::Librsync => librsync::read_signature(&mut self.reader, self.magic),
        }
    }

    /// Calls `on_op` with each operation. No operation is empty, and no offset in either file
    /// exceeds 2^63 - 1.
    pub(crate) fn read_delta<'env>(
        &mut self,
        workers: &Workers<'_, 'env>,
        on_op: impl FnMut(Op) -> Result<()>,
    ) -> Result<DeltaMetadata>
    where
        'a: 'env,
    {
        match self.format {
            Format::Native => native::read_delta(&mut self.reader, workers, on_op),
            Format::Librsync => {
                librsync::read_delta(&mut self.reader, on_op)?;
                Ok(DeltaMetadata::default())
            }
        }
    }
}

fn detect_format(magic: [u8; 4]) -> Option<(Format, FileKind)> {
    match native::detect_file_kind(magic) {
        Some(kind) => Some((Format::Native, kind)),
        None => librsync::detect_file_kind(magic).map(|kind| (Format::Librsync, kind)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::Input;

    /// Decodes `bytes` as a file named `input`, and returns the error message.
    fn get_error_message(bytes: &[u8]) -> String {
        let mut source = Input::from(bytes).open("input").unwrap();
        let result =
            Decoder::new(&mut source, FileKind::SignatureOrDelta).and_then(|mut decoder| {
                if decoder.kind == FileKind::Signature {
                    return decoder.read_signature().map(drop);
                }
                Workers::scope(Some(0), |workers| decoder.read_delta(workers, |_| Ok(()))).map(drop)
            });
        result.unwrap_err().to_string()
    }

    #[test]
    fn errors_give_offset_value_and_limit() {
        let cases: [(&[u8], &str); 6] = [
            (
                b"rs\x016\0\0\0\0\0\0\0\x08",
                "damaged near byte 4: invalid block size (found 0, expected 1 to 67108864)",
            ),
            (
                b"rs\x016\0\0\x01\0\0\0\0\x11",
                "damaged near byte 8: invalid strong sum length (found 17, expected 1 to 16)",
            ),
            (
                b"rs\x026\x01a\x55",
                "damaged near byte 6: unknown opcode (found 0x55, maximum 0x54)",
            ),
            (
                b"\x89RSD\x03",
                "unsupported format version 3 (this build reads up to version 2)",
            ),
            (
                b"\x89RSD\x01B",
                "damaged near byte 5: invalid record tag (found 0x42, expected 'H')",
            ),
            (
                b"\x89RSS\x01H\x81\x80\x80\x04",
                "damaged near byte 5: record exceeds 8 MiB (found 8388609, expected 0 to 8388608)",
            ),
        ];
        for (bytes, expected) in cases {
            assert_eq!(get_error_message(bytes), format!("input: {expected}"));
        }
    }
}
