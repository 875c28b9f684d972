//! The data model that all backends share: named objects in a fixed set of folders.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The maximum length of an object in bytes.
pub(in crate::mirror) const MAX_OBJECT_LEN: u64 = 2 << 30;
pub(super) const MAX_NAME_LEN: usize = 200;

/// A namespace of a store. Each holds objects, whose names consist of ASCII letters, digits and
/// `._-@`.
// The order of the variants is part of the ssh protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Folder {
    /// The layout, which identifies the store and this host, and lists all hosts.
    Layout,
    /// Packs of blocks.
    Packs,
    /// The manifest of each version, which lists its files and their blocks.
    Manifests,
    /// The records that commit versions.
    Versions,
    /// The markers of forgotten versions.
    Forgotten,
    /// The marks of packs that are about to be deleted.
    Doomed,
    /// Caches of the packs' headers. A store is complete without them.
    Index,
    /// Empty objects that announce running commands. A store is complete without them.
    Leases,
}

impl Folder {
    pub(in crate::mirror) const ALL: [Self; 8] = [
        Self::Layout,
        Self::Packs,
        Self::Manifests,
        Self::Versions,
        Self::Forgotten,
        Self::Doomed,
        Self::Index,
        Self::Leases,
    ];

    /// The folder's name in a directory or bucket.
    pub fn name(self) -> &'static str {
        match self {
            Self::Layout => "layout",
            Self::Packs => "packs",
            Self::Manifests => "manifests",
            Self::Versions => "versions",
            Self::Forgotten => "forgotten",
            Self::Doomed => "doomed",
            Self::Index => "index",
            Self::Leases => "leases",
        }
    }

    /// Returns true if the folder holds only caches or hints. A host may lack such a folder.
    pub(super) fn is_optional(self) -> bool {
        matches!(self, Self::Index | Self::Leases)
    }
}

/// An entry in the listing of a [`Folder`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Object {
    /// The object's name within its folder.
    pub name: String,
    /// The object's length in bytes.
    pub len: u64,
}

/// A byte range of an object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    /// The object's name within its folder.
    pub name: String,
    /// The offsets of the bytes. The range must not be empty.
    pub range: Range<u64>,
}

impl Span {
    /// Returns 0 for a reversed range, which a client may have sent.
    pub(in crate::mirror) fn len(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }
}

/// Returns true if `name` is a valid object name.
pub(in crate::mirror) fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&name.len())
        && !name.starts_with(['.', '-'])
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte))
}

/// Returns the CRC-32 of the concatenation of `parts`.
pub(in crate::mirror) fn compute_crc32(parts: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for part in parts {
        hasher.update(part);
    }
    hasher.finalize()
}
