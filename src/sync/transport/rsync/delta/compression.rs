//! The compression methods, and the token format that they share.
//!
//! In a compressed stream, each token starts with a flag byte:
//!
//! | flag | followed by | meaning |
//! |---|---|---|
//! | `0x00` | | the end of the file |
//! | `0x20` | a 32-bit block number | one block |
//! | `0x21` | a 32-bit block number, a 16-bit count | that block and `count` more |
//! | `0x40 + high` | `low`, then `256 * high + low` bytes | a chunk of compressed literal data |
//! | `0x80 + distance` | | the block `distance` after the last one referenced, or after block 0 |
//! | `0xc0 + distance` | a 16-bit count | that block and `count` more |

pub(super) const END_FLAG: u8 = 0x00;
pub(super) const ABSOLUTE_BLOCK_FLAG: u8 = 0x20;
pub(super) const ABSOLUTE_RUN_FLAG: u8 = 0x21;
pub(super) const CHUNK_FLAG: u8 = 0x40;
pub(super) const RELATIVE_BLOCK_FLAG: u8 = 0x80;
pub(super) const RELATIVE_RUN_FLAG: u8 = 0xc0;
/// The bits of a flag that hold a distance, or the high part of a chunk's length.
pub(super) const FLAG_VALUE_MASK: u8 = 0x3f;
pub(super) const MAX_CHUNK_LEN: usize = (1 << 14) - 1;
/// The end of each sync flush of deflate, which is not transmitted.
pub(super) const DEFLATE_FLUSH_TRAILER: [u8; 4] = [0, 0, 0xff, 0xff];
const DEFAULT_DEFLATE_LEVEL: i32 = 6;

/// A compression method that the peers can negotiate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sync) enum CompressionKind {
    /// One stream for the whole session.
    Zstd,
    /// Each chunk is an independent block.
    Lz4,
    /// One raw deflate stream for each file.
    Zlibx,
    /// Like `Zlibx`, and matched blocks enter the history.
    Zlib,
    None,
}

impl CompressionKind {
    /// All methods, in rsync's order of preference.
    pub(in crate::sync) const SUPPORTED: &[Self] =
        &[Self::Zstd, Self::Lz4, Self::Zlibx, Self::Zlib, Self::None];

    pub(in crate::sync) fn name(self) -> &'static str {
        match self {
            Self::Zstd => "zstd",
            Self::Lz4 => "lz4",
            Self::Zlibx => "zlibx",
            Self::Zlib => "zlib",
            Self::None => "none",
        }
    }

    /// Parses `name`, ignoring case.
    pub(in crate::sync) fn from_name(name: &str) -> Option<Self> {
        (Self::SUPPORTED.iter().copied()).find(|kind| name.eq_ignore_ascii_case(kind.name()))
    }
}

/// The compression parameters of a session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sync) struct Compression {
    pub kind: CompressionKind,
    /// `None` selects rsync's default for `kind`. A level outside the method's range is clamped.
    pub level: Option<i32>,
}

impl Compression {
    /// Returns the level that the compressor uses, or 0 if the method has no levels.
    pub(in crate::sync) fn effective_level(self) -> i32 {
        match (self.effective_kind(), self.level) {
            (CompressionKind::Zstd, level) => level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL),
            (CompressionKind::Lz4 | CompressionKind::None, _) => 0,
            (_, None | Some(-1)) => DEFAULT_DEFLATE_LEVEL,
            (_, Some(level)) => level.clamp(1, 9),
        }
    }

    /// Returns the method on the wire. With deflate, level 0 selects the uncompressed format.
    pub(super) fn effective_kind(self) -> CompressionKind {
        match (self.kind, self.level) {
            (CompressionKind::Zlib | CompressionKind::Zlibx, Some(0)) => CompressionKind::None,
            (kind, _) => kind,
        }
    }
}

/// Yields the slices that a matched `block` adds to the history of [`CompressionKind::Zlib`].
/// Before protocol 31, each slice of a long block starts at the block's first byte.
pub(super) fn split_history(block: &[u8], version: u8) -> impl Iterator<Item = &[u8]> {
    block.chunks(u16::MAX.into()).map(move |slice| {
        if version < 31 {
            &block[..slice.len()]
        } else {
            slice
        }
    })
}
