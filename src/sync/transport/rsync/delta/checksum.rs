//! The strong checksums: of a block, of a transferred file, and of a file in the list.

use std::fs::File;
use std::hash::Hasher as _;
use std::io::{self, Read};
use std::ops::Range;

use md4::{Digest as _, Md4};
use md5::Md5;
use sha1::Sha1;
use twox_hash::{XxHash3_64, XxHash3_128, XxHash64};

use super::input::{READ_LEN, read_file_range};
use crate::delta::ranges::split_range;

/// The length of SHA-1, the longest digest.
const MAX_DIGEST_LEN: usize = 20;

/// A checksum algorithm that the peers can negotiate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sync) enum ChecksumKind {
    Xxh128,
    Xxh3,
    Xxh64,
    Md5,
    Md4,
    Sha1,
    /// Files are sent whole and are not verified.
    None,
}

impl ChecksumKind {
    /// All algorithms, in rsync's order of preference.
    pub(in crate::sync) const SUPPORTED: &[Self] = &[
        Self::Xxh128,
        Self::Xxh3,
        Self::Xxh64,
        Self::Md5,
        Self::Md4,
        Self::Sha1,
        Self::None,
    ];

    pub(in crate::sync) fn name(self) -> &'static str {
        match self {
            Self::Xxh128 => "xxh128",
            Self::Xxh3 => "xxh3",
            Self::Xxh64 => "xxh64",
            Self::Md5 => "md5",
            Self::Md4 => "md4",
            Self::Sha1 => "sha1",
            Self::None => "none",
        }
    }

    /// Parses `name`, ignoring case. `xxhash` is an alias of `xxh64`.
    pub(in crate::sync) fn from_name(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("xxhash") {
            return Some(Self::Xxh64);
        }
        let mut kinds = Self::SUPPORTED.iter().copied();
        kinds.find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    /// Returns the length of a digest on the wire.
    pub(in crate::sync) fn digest_len(self) -> usize {
        match self {
            Self::Sha1 => MAX_DIGEST_LEN,
            Self::Xxh128 | Self::Md5 | Self::Md4 => 16,
            Self::Xxh3 | Self::Xxh64 => 8,
            Self::None => 1,
        }
    }
}

/// A checksum in wire order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sync) struct Digest {
    /// Zero from `len` on.
    bytes: [u8; MAX_DIGEST_LEN],
    len: u8,
}

impl Digest {
    /// The digest of any content under [`ChecksumKind::None`].
    pub(super) const NONE: Self = Self {
        bytes: [0; MAX_DIGEST_LEN],
        len: 1,
    };

    fn from_bytes(digest: &[u8]) -> Self {
        let mut bytes = [0; MAX_DIGEST_LEN];
        bytes[..digest.len()].copy_from_slice(digest);
        let len = digest.len() as u8;
        Self { bytes, len }
    }

    pub(in crate::sync) fn read(reader: &mut impl Read, kind: ChecksumKind) -> io::Result<Self> {
        let bytes = &mut [0; MAX_DIGEST_LEN][..kind.digest_len()];
        reader.read_exact(bytes)?;
        Ok(Self::from_bytes(bytes))
    }

    pub(in crate::sync) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    /// Returns a digest of the same length that differs from `self`.
    pub(super) fn to_mismatching(mut self) -> Self {
        self.bytes[0] = !self.bytes[0];
        self
    }
}

/// The checksum parameters of a session.
#[derive(Clone, Copy, Debug)]
pub(in crate::sync) struct Checksums {
    pub kind: ChecksumKind,
    pub seed: i32,
    /// The protocol version.
    pub version: u8,
    /// Whether MD5 hashes the seed before a block instead of after it.
    pub has_seed_order_fix: bool,
}

impl Checksums {
    /// Starts the digest that follows the tokens of a file.
    pub(in crate::sync) fn start_digest(&self) -> FileDigest {
        let mut digest = FileDigest::new(self.kind);
        if self.kind == ChecksumKind::Md4 && self.version < 30 {
            digest.update(&self.seed.to_le_bytes());
        }
        digest
    }

    /// Returns the checksum that `--checksum` puts in the file list, for the first `len` bytes of
    /// `file`. Fails with `UnexpectedEof` if the file is shorter.
    pub(in crate::sync) fn hash_file(&self, file: &File, len: u64) -> io::Result<Digest> {
        if self.kind == ChecksumKind::None {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "--checksum cannot compare files with the checksum choice \"none\"",
            ));
        }
        let mut digest = FileDigest::new(self.kind);
        digest.update_from_file(file, 0..len)?;
        Ok(digest.finish())
    }

    /// Returns the strong sum of `block`, before truncation.
    pub(super) fn hash_block(&self, block: &[u8]) -> Digest {
        // xxHash takes the seed sign-extended. The other algorithms omit a seed of 0.
        let wide_seed = i64::from(self.seed) as u64;
        let seed_bytes = self.seed.to_le_bytes();
        let seed: &[u8] = if self.seed == 0 { &[] } else { &seed_bytes };
        match self.kind {
            ChecksumKind::Xxh128 => {
                Digest::from_bytes(&XxHash3_128::oneshot_with_seed(wide_seed, block).to_le_bytes())
            }
            ChecksumKind::Xxh3 => {
                Digest::from_bytes(&XxHash3_64::oneshot_with_seed(wide_seed, block).to_le_bytes())
            }
            ChecksumKind::Xxh64 => {
                Digest::from_bytes(&XxHash64::oneshot(wide_seed, block).to_le_bytes())
            }
            ChecksumKind::Md5 if self.has_seed_order_fix => hash_pair::<Md5>(seed, block),
            ChecksumKind::Md5 => hash_pair::<Md5>(block, seed),
            ChecksumKind::Md4 => hash_pair::<Md4>(block, seed),
            ChecksumKind::Sha1 => hash_pair::<Sha1>(seed, block),
            ChecksumKind::None => Digest::NONE,
        }
    }
}

fn hash_pair<H: md4::Digest>(first: &[u8], second: &[u8]) -> Digest {
    Digest::from_bytes(&H::new_with_prefix(first).chain_update(second).finalize())
}

/// The incremental checksum of a whole file.
pub(in crate::sync) struct FileDigest(Hasher);

enum Hasher {
    Xxh128(XxHash3_128),
    Xxh3(XxHash3_64),
    Xxh64(XxHash64),
    Md5(Md5),
    Md4(Md4),
    Sha1(Sha1),
    None,
}

impl FileDigest {
    fn new(kind: ChecksumKind) -> Self {
        Self(match kind {
            ChecksumKind::Xxh128 => Hasher::Xxh128(XxHash3_128::new()),
            ChecksumKind::Xxh3 => Hasher::Xxh3(XxHash3_64::new()),
            ChecksumKind::Xxh64 => Hasher::Xxh64(XxHash64::with_seed(0)),
            ChecksumKind::Md5 => Hasher::Md5(Md5::new()),
            ChecksumKind::Md4 => Hasher::Md4(Md4::new()),
            ChecksumKind::Sha1 => Hasher::Sha1(Sha1::new()),
            ChecksumKind::None => Hasher::None,
        })
    }

    pub(in crate::sync) fn update(&mut self, bytes: &[u8]) {
        match &mut self.0 {
            Hasher::Xxh128(hasher) => hasher.write(bytes),
            Hasher::Xxh3(hasher) => hasher.write(bytes),
            Hasher::Xxh64(hasher) => hasher.write(bytes),
            Hasher::Md5(hasher) => hasher.update(bytes),
            Hasher::Md4(hasher) => hasher.update(bytes),
            Hasher::Sha1(hasher) => hasher.update(bytes),
            Hasher::None => {}
        }
    }

    pub(super) fn update_from_file(&mut self, file: &File, range: Range<u64>) -> io::Result<()> {
        for chunk in split_range(range, READ_LEN) {
            self.update(&read_file_range(file, chunk)?);
        }
        Ok(())
    }

    pub(in crate::sync) fn finish(self) -> Digest {
        match self.0 {
            Hasher::Xxh128(hasher) => Digest::from_bytes(&hasher.finish_128().to_le_bytes()),
            Hasher::Xxh3(hasher) => Digest::from_bytes(&hasher.finish().to_le_bytes()),
            Hasher::Xxh64(hasher) => Digest::from_bytes(&hasher.finish().to_le_bytes()),
            Hasher::Md5(hasher) => Digest::from_bytes(&hasher.finalize()),
            Hasher::Md4(hasher) => Digest::from_bytes(&hasher.finalize()),
            Hasher::Sha1(hasher) => Digest::from_bytes(&hasher.finalize()),
            Hasher::None => Digest::NONE,
        }
    }
}
