//! The events that a sync reports to its caller, and its final summary.

use std::fmt;
use std::io;

use serde::{Deserialize, Serialize};

use super::error::{IoError, format_path_message};
use crate::fs::{Kind, Time};

/// An event during a sync. Paths are bytes, because they may come from another operating system.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Event {
    /// An entry was processed.
    Item(Item),
    /// A warning or a note about a path. It does not count as a failure.
    Notice(Notice, Vec<u8>),
    /// An operation on one entry failed. The sync continues.
    Problem(Problem),
    /// The progress so far, reported a few times a second.
    Progress(Progress),
    /// The file at the first path is built from a moved or similar file, at the second path.
    Basis(Vec<u8>, Vec<u8>),
    /// Text from a peer that uses rsync's protocol.
    PeerMessage(PeerMessage),
    /// A line that `report_methods` or `report_matches` of [`RsyncOptions`](super::RsyncOptions)
    /// has requested.
    Diagnostic(String),
}

/// Text that rsync would print for its peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PeerMessage {
    /// How serious the message is.
    pub severity: Severity,
    /// One or more lines, usually with a final newline. It may contain control characters.
    pub text: Vec<u8>,
}

impl PeerMessage {
    /// Creates a message with `text`, which should end with a newline.
    pub fn new(severity: Severity, text: impl Into<Vec<u8>>) -> Self {
        let text = text.into();
        Self { severity, text }
    }
}

/// How serious a [`PeerMessage`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Severity {
    /// rsync prints it on standard output.
    Info,
    /// rsync prints it on standard error. It does not count as a failure.
    Warning,
    /// Part of the transfer failed. It counts in [`Summary::failures`].
    Error,
}

/// A protocol between two hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    /// rollsync's own protocol.
    Native,
    /// rsync's protocol.
    Rsync,
}

/// An entry, and the action taken for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// The path relative to the transfer root. The root itself is `.`.
    pub path: Vec<u8>,
    /// The file type.
    pub kind: Kind,
    /// The action taken.
    pub action: Action,
    /// How the source differed from the existing destination entry.
    pub differences: Differences,
    /// The target of a symlink, or the path that a hard link was created to.
    pub target: Option<Vec<u8>>,
    /// The length in bytes.
    pub len: u64,
    /// The number of bytes that were sent as literals, before compression.
    pub literal: u64,
    /// The permission bits.
    pub mode: u32,
    /// The user ID, if owners are preserved.
    pub owner: Option<u32>,
    /// The group ID, if it is preserved.
    pub group: Option<u32>,
    /// The modification time.
    pub modified: Time,
    /// With `report_checksums`, the XXH128 hash of a file that was transferred or compared.
    pub checksum: Option<[u8; 16]>,
}

/// The action taken for an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// The content was left unchanged. The metadata may have been updated.
    Kept,
    /// The content was updated.
    Transferred,
    /// The entry was created without a transfer, like a directory or a symlink.
    Created,
    /// The entry was created as a hard link.
    Linked,
    /// The entry was deleted.
    Deleted,
}

/// The set of properties in which a source entry differed from the destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Differences(pub(super) u16);

impl Differences {
    /// The destination had no entry of the same type.
    pub const NEW: Self = Self(1);
    /// The checksum, symlink target or device number.
    pub const CONTENT: Self = Self(2);
    /// The length.
    pub const SIZE: Self = Self(4);
    /// The modification time. Without `times`, it is set to the current time.
    pub const TIME: Self = Self(8);
    /// The permission bits.
    pub const PERMISSIONS: Self = Self(16);
    /// The owner.
    pub const OWNER: Self = Self(32);
    /// The group.
    pub const GROUP: Self = Self(64);
    /// The access control lists.
    pub const ACL: Self = Self(128);
    /// The extended attributes.
    pub const XATTRS: Self = Self(256);
    /// The access time.
    pub const ACCESS_TIME: Self = Self(512);

    /// Returns true if any member of `other` is in the set.
    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Returns true if the set is empty.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(super) fn with(self, other: Self, differs: bool) -> Self {
        Self(self.0 | if differs { other.0 } else { 0 })
    }
}

impl std::ops::BitOr for Differences {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.with(other, true)
    }
}

/// The meaning of an [`Event::Notice`] for its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Notice {
    /// The destination was created.
    CreatedDestination,
    /// A directory of `link_dest` does not exist.
    NoEarlierCopy,
    /// A directory was named, and neither `recursive` nor `directories` is set.
    SkippedDirectory,
    /// The entry was skipped, because the options do not preserve its file type.
    SkippedSpecial,
    /// This part of the source is the destination itself.
    SkippedDestination,
    /// The directory was not deleted, because it contains an entry that is kept.
    NotEmpty,
    /// Part of the source could not be listed, so deletion has stopped.
    DeletionStopped,
    /// `only_existing` skipped an entry other than a directory. Like the notices up to
    /// [`RemovedSource`](Self::RemovedSource), it requires `Report::Everything`.
    SkippedNewFile,
    /// `only_existing` skipped a directory.
    SkippedNewDirectory,
    /// `ignore_existing` skipped the entry.
    SkippedExisting,
    /// The file is longer than `max_size`.
    SkippedTooLarge,
    /// The file is shorter than `min_size`.
    SkippedTooSmall,
    /// `update` skipped the file, because it is newer at the destination.
    SkippedNewer,
    /// `one_file_system` omitted this mount point from the file list.
    SkippedMountPoint,
    /// `one_file_system` kept this mount point of the destination from deletion.
    KeptMountPoint,
    /// The entry was moved or copied to its backup.
    BackedUp,
    /// The source was removed after its transfer.
    RemovedSource,
    /// The symlink points outside the tree, and was skipped.
    SkippedUnsafeSymlink,
    /// The symlink points outside the tree, so its target was copied.
    FollowedUnsafeSymlink,
}

/// The failure of an operation on one entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// The path on the side where the failure occurred.
    pub path: Vec<u8>,
    /// The operation that failed, and the reason.
    pub message: String,
    /// Whether the only cause is that a source was deleted during the sync.
    pub has_vanished: bool,
}

impl Problem {
    pub(super) fn new(path: Vec<u8>, message: impl fmt::Display) -> Self {
        Self {
            path,
            message: message.to_string(),
            has_vanished: false,
        }
    }

    /// The failure of `operation` on a source that has been listed. `NotFound` means that it
    /// vanished.
    pub(super) fn from_source_error(
        path: Vec<u8>,
        operation: &'static str,
        error: io::Error,
    ) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self {
                has_vanished: true,
                ..Self::new(path, "the file has vanished")
            },
            _ => Self::new(path, IoError::new(operation, error)),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&format_path_message(&self.path, &self.message))
    }
}

/// The progress of a sync.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// The number of file bytes transferred so far.
    pub bytes: u64,
    /// The total length of the files known so far to need a transfer.
    pub total_bytes: u64,
    /// The number of files transferred so far.
    pub transfers: u64,
    /// The number of entries processed so far.
    pub entries: u64,
    /// The number of entries listed so far.
    pub total_entries: u64,
    /// Whether the totals are final.
    pub is_listed: bool,
    /// The large file that the sync is waiting for, and the number of its bytes written so far.
    pub current: Option<Box<(Item, u64)>>,
}

/// A count for each type of entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Regular files.
    pub files: u64,
    /// Directories.
    pub directories: u64,
    /// Symlinks.
    pub symlinks: u64,
    /// Block and character devices.
    pub devices: u64,
    /// Named pipes and sockets.
    pub specials: u64,
}

impl Counts {
    /// Returns the sum over all types.
    pub fn total(&self) -> u64 {
        [self.directories, self.symlinks, self.devices, self.specials]
            .into_iter()
            .fold(self.files, u64::saturating_add)
    }

    pub(super) fn increment(&mut self, kind: Kind) {
        *match kind {
            Kind::File => &mut self.files,
            Kind::Directory => &mut self.directories,
            Kind::Symlink => &mut self.symlinks,
            Kind::BlockDevice | Kind::CharacterDevice => &mut self.devices,
            Kind::Fifo | Kind::Socket => &mut self.specials,
        } += 1;
    }
}

/// The result of a sync that was not aborted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The entries in the file list.
    pub listed: Counts,
    /// The entries that were new at the destination.
    pub created: Counts,
    /// The entries that were deleted.
    pub deleted: Counts,
    /// The number of deletions skipped because of `max_delete`.
    pub spared: u64,
    /// The number of files that were transferred, including those whose content proved to be equal.
    pub transfers: u64,
    /// The total length of the listed files and symlinks.
    pub total_bytes: u64,
    /// The total length of the transferred files.
    pub transferred_bytes: u64,
    /// The part of `transferred_bytes` that was sent or copied. The rest was reused from the
    /// destination.
    pub literal_bytes: u64,
    /// The number of bytes that this side wrote to the connection or, in a local sync, copied.
    pub sent_bytes: u64,
    /// The number of bytes that this side read from the connection.
    pub received_bytes: u64,
    /// The number of [`Problem`]s other than vanished files. If it is not 0, the copy is
    /// incomplete.
    pub failures: u64,
    /// The number of sources that were deleted during the sync.
    pub vanished: u64,
    /// The protocol and its version, if one side was on a remote host.
    pub protocol: Option<(Protocol, u8)>,
}
