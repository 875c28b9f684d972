//! The ways in which network, object-store and foreign file systems differ from ext4.

use std::ffi::{OsStr, OsString};

use unicode_normalization::UnicodeNormalization;

/// The length beyond which a file exceeds the quota of [`Quirk::QuotaAtClose`] and
/// [`Quirk::QuotaAtFsync`].
pub const QUOTA_BYTES: u64 = 4096;

/// A behavior of [`mount_quirky`](super::mount_quirky).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    /// Writes beyond [`QUOTA_BYTES`] succeed. The next `close` of the descriptor that wrote fails
    /// with `EDQUOT`, and those bytes are lost.
    QuotaAtClose,
    /// As `QuotaAtClose`, at the next `fsync` of the descriptor that wrote.
    QuotaAtFsync,
    /// A write anywhere but at the end of the file, or a truncation that extends it, fails with
    /// `EOPNOTSUPP`.
    SequentialWrites,
    /// Renaming a file that is open for writing fails with `EBUSY`.
    NoRenameWhileOpen,
    /// `fsync` of a directory fails with `EINVAL`.
    NoDirectoryFsync,
    /// `renameat2` with any flag, such as `RENAME_NOREPLACE`, fails with `EINVAL`.
    NoRenameFlags,
    /// `link` fails with `EPERM`.
    NoHardLinks,
    /// `link` fails with `EMLINK` for a file that has this many names.
    LinkLimit(u64),
    /// Lookups ignore case. Names are stored as given.
    FoldCase,
    /// Lookups ignore the Unicode normalization form. Names are stored as given, as on APFS.
    FoldNormalization,
    /// Lookups ignore the Unicode normalization form. Names are stored as NFD, as on HFS+.
    StoreNfd,
    /// Each name of a file, and each spelling of that name, has a distinct inode number.
    InodePerSpelling,
    /// Each lookup of a non-directory returns a new inode number.
    InodePerLookup,
    /// Setting one time with `UTIME_OMIT` for the other succeeds and changes nothing.
    IgnoreUtimeOmit,
    /// `chown` and `chgrp` fail with `EPERM`.
    NoChown,
    /// `chmod` fails with `EPERM`.
    NoChmod,
}

/// The quirks of one mount.
pub struct Quirks(pub Vec<Quirk>);

impl Quirks {
    pub fn contains(&self, quirk: Quirk) -> bool {
        self.0.contains(&quirk)
    }

    pub fn is_link_limit_reached(&self, link_count: u64) -> bool {
        let is_reached =
            |quirk: &Quirk| matches!(quirk, Quirk::LinkLimit(limit) if link_count >= *limit);
        self.0.iter().any(is_reached)
    }

    /// Returns a key that all spellings of `name` share, or `None` if it has only one spelling.
    pub fn fold_name(&self, name: &OsStr) -> Option<String> {
        let name = name.to_str()?;
        let folds_form = self.contains(Quirk::FoldNormalization) || self.contains(Quirk::StoreNfd);
        match (self.contains(Quirk::FoldCase), folds_form) {
            (true, true) => Some(name.to_lowercase().nfd().collect()),
            (true, false) => Some(name.to_lowercase()),
            (false, true) => Some(name.nfd().collect()),
            (false, false) => None,
        }
    }

    /// Returns the name under which a new entry `name` is stored.
    pub fn to_stored_name(&self, name: &OsStr) -> OsString {
        match name.to_str() {
            Some(name) if self.contains(Quirk::StoreNfd) => name.nfd().collect::<String>().into(),
            _ => name.to_owned(),
        }
    }
}
