//! Entries that a source name resolves to under another spelling, where the file system folds
//! names.

use std::io;
use std::sync::Mutex;

use foldhash::HashSet;

use crate::concurrency::lock_mutex;
use crate::fs::{Kind, Status};
use crate::printable::Printable;
use crate::sync::error::IoError;

/// How the destination spells the entry that a source name resolves to.
pub(crate) enum Spelling {
    Same,
    Other(Box<[u8]>),
    /// The names are equal by a rule that rollsync does not model, such as a FAT short name.
    Unknown,
}

impl Spelling {
    /// The error for a source name that must not replace an entry with this spelling.
    pub(crate) fn to_error(&self) -> IoError {
        let other = match self {
            Self::Other(other) => Printable(other).to_string(),
            Self::Same | Self::Unknown => "another entry".into(),
        };
        let cause = format!(
            "it would replace {other}, as the destination's file system treats both names as equal; rename or delete one of them"
        );
        IoError::new("copy the entry", io::Error::other(cause))
    }
}

/// The entries of one directory that must not be deleted, although the file list spells them
/// differently.
#[derive(Default)]
pub(crate) struct AliasedEntries(Mutex<Aliases>);

#[derive(Default)]
struct Aliases {
    names: HashSet<Box<[u8]>>,
    /// The entries whose spelling is [unknown](Spelling::Unknown).
    unnamed: Vec<KindAndLen>,
}

#[derive(PartialEq)]
struct KindAndLen {
    kind: Kind,
    /// Only for a regular file.
    len: Option<u64>,
}

impl From<&Status> for KindAndLen {
    fn from(status: &Status) -> Self {
        Self {
            kind: status.kind,
            len: (status.kind == Kind::File).then_some(status.len),
        }
    }
}

impl AliasedEntries {
    pub(crate) fn add_names<'n>(&self, names: impl Iterator<Item = &'n [u8]>) {
        lock_mutex(&self.0).names.extend(names.map(Box::from));
    }

    /// Protects every entry with the type and length of `status`.
    pub(crate) fn add_unnamed(&self, status: &Status) {
        lock_mutex(&self.0).unnamed.push(status.into());
    }

    pub(crate) fn contains(&self, name: &[u8], status: &Status) -> bool {
        let aliases = lock_mutex(&self.0);
        aliases.names.contains(name) || aliases.unnamed.contains(&status.into())
    }
}
