//! The problems that verify, repair and pull report. Variant and field names are JSON keys.

use std::fmt;

use serde::Serialize;

use super::handle::Store;
use super::index::Pack;
use crate::mirror::backend::Folder;
use crate::printable::Printable;

/// A problem with the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "finding", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    /// A host is unreachable.
    Unreachable {
        /// The host's name.
        host: String,
        /// The error message.
        reason: String,
    },
    /// An object is missing from a host, or is corrupt.
    Damaged {
        /// The host's name.
        host: String,
        /// The object's path on the host.
        object: String,
    },
    /// A host lacks intact replicas of blocks that are assigned to it.
    Lacking {
        /// The host's name.
        host: String,
        /// The number of blocks.
        blocks: u64,
    },
    /// A host marks a version as forgotten, but a majority does not, so the version is kept.
    MinorityMarker {
        /// The host's name.
        host: String,
        /// The marker's path on the host.
        object: String,
        /// The version, as `NAME@NUMBER`.
        version: String,
    },
    /// A file cannot be restored from the reachable hosts.
    Lost {
        /// The version, as `NAME@NUMBER`.
        version: String,
        /// The file's path in the version, or `.` if the manifest itself is lost.
        path: String,
    },
}

impl Finding {
    pub(crate) fn from_damaged_pack(store: &Store, pack: &Pack) -> Self {
        let host = &store.hosts[pack.host_index];
        Self::Damaged {
            host: host.name().into(),
            object: host.format_object_path(Folder::Packs, pack.name()),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let line = match self {
            Self::Unreachable { host, reason } => format!("host {host} is unreachable: {reason}"),
            Self::Damaged { host, object } => {
                format!("host {host}: {object} is damaged or missing")
            }
            Self::Lacking { host, blocks } => format!("host {host} lacks {blocks} of its blocks"),
            Self::MinorityMarker {
                host,
                object,
                version,
            } => format!(
                "host {host} marks {version} as forgotten, but no majority does, so it is kept; run `rollsync mirror forget {version}`, or delete {object} there"
            ),
            Self::Lost { version, path } => format!("{version}: {path} cannot be rebuilt"),
        };
        Printable(line.as_bytes()).fmt(formatter)
    }
}
