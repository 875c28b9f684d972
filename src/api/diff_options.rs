//! The options of a diff, of files or of trees.

use crate::format::Format;

/// Options for [`diff`](crate::diff).
#[derive(Clone, Debug)]
pub struct DiffOptions {
    pub(crate) format: Format,
    pub(crate) compress_level: u8,
    pub(crate) has_transforms: bool,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self {
            format: Format::Native,
            compress_level: 6,
            has_transforms: true,
        }
    }
}

impl DiffOptions {
    /// Sets the delta's format. The default is native.
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Sets the zstd level, up to [`MAX_COMPRESS_LEVEL`](crate::MAX_COMPRESS_LEVEL). The default is
    /// 6, and 0 disables compression. librsync deltas are never compressed.
    pub fn compress_level(self, compress_level: u8) -> Self {
        Self {
            compress_level,
            ..self
        }
    }

    /// Sets whether a native delta may decompress archives and predict the addresses in
    /// executables. The default is `true`. Without that, the delta has format version 1, and its
    /// operations apply to the files' own bytes.
    pub fn transforms(self, has_transforms: bool) -> Self {
        Self {
            has_transforms,
            ..self
        }
    }
}
