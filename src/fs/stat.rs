//! The result of `stat`, in one form for every platform.

use std::hash::BuildHasher;
use std::time::{Duration, SystemTime};

use foldhash::quality::FixedState;
use rustix::fs::{FileType, RawMode, Stat};
use serde::{Deserialize, Serialize};

/// A timestamp, relative to the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time {
    /// Whole seconds, rounded down.
    pub seconds: i64,
    /// The nanoseconds that are added to `seconds`.
    pub nanos: u32,
}

impl Time {
    pub(crate) fn now() -> Self {
        let now = SystemTime::now()
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        Self {
            seconds: now.as_secs() as i64,
            nanos: now.subsec_nanos(),
        }
    }

    pub(crate) fn as_nanos(self) -> i128 {
        i128::from(self.seconds) * 1_000_000_000 + i128::from(self.nanos)
    }

    /// The absolute difference from the current time. The clock of a file server may put a
    /// timestamp in the future.
    pub(crate) fn age(self) -> Duration {
        let nanos = Self::now().as_nanos().abs_diff(self.as_nanos());
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }

    /// Returns `None` if the timestamp is outside the range of [`SystemTime`].
    pub fn to_system_time(self) -> Option<SystemTime> {
        let offset = Duration::from_secs(self.seconds.unsigned_abs());
        let start_of_second = if self.seconds < 0 {
            SystemTime::UNIX_EPOCH.checked_sub(offset)
        } else {
            SystemTime::UNIX_EPOCH.checked_add(offset)
        };
        start_of_second?.checked_add(Duration::from_nanos(self.nanos.into()))
    }
}

/// The type of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A block device.
    BlockDevice,
    /// A character device.
    CharacterDevice,
    /// A named pipe.
    Fifo,
    /// A Unix socket.
    Socket,
}

impl Kind {
    pub(super) fn from_mode(mode: RawMode) -> Self {
        match FileType::from_raw_mode(mode) {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Directory,
            FileType::Symlink => Self::Symlink,
            FileType::BlockDevice => Self::BlockDevice,
            FileType::CharacterDevice => Self::CharacterDevice,
            FileType::Fifo => Self::Fifo,
            FileType::Socket | FileType::Unknown => Self::Socket,
        }
    }

    /// Returns the bits of `st_mode` for this type. They are the same on every platform.
    pub(crate) fn to_mode_bits(self) -> u32 {
        match self {
            Self::Fifo => 0o010_000,
            Self::CharacterDevice => 0o020_000,
            Self::Directory => 0o040_000,
            Self::BlockDevice => 0o060_000,
            Self::File => 0o100_000,
            Self::Symlink => 0o120_000,
            Self::Socket => 0o140_000,
        }
    }

    /// Returns the type in `mode`, or `None` if its type bits are invalid.
    pub(crate) fn from_mode_bits(mode: u32) -> Option<Self> {
        let kind = Self::from_mode(mode as RawMode);
        (kind.to_mode_bits() == mode & !0o7777).then_some(kind)
    }

    /// Returns true for a block or character device.
    pub fn is_device(self) -> bool {
        matches!(self, Self::BlockDevice | Self::CharacterDevice)
    }

    /// Returns true for a named pipe or a socket.
    pub fn is_special(self) -> bool {
        matches!(self, Self::Fifo | Self::Socket)
    }
}

/// Identifies a file on this machine for as long as it exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct InodeId {
    pub(crate) device: u64,
    pub(crate) inode: u64,
}

/// The metadata of an inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub(crate) inode_id: InodeId,
    pub(crate) kind: Kind,
    /// The twelve permission bits.
    pub(crate) mode: u32,
    pub(crate) owner: u32,
    pub(crate) group: u32,
    pub(crate) link_count: u32,
    pub(crate) len: u64,
    /// The major and minor number of a block or character device.
    pub(crate) device_number: (u32, u32),
    /// True if fewer bytes are allocated than `len`.
    pub(crate) is_sparse: bool,
    pub(crate) mtime: Time,
    pub(crate) atime: Time,
    /// The time of the last change to the content or the metadata. No program can set it.
    pub(crate) ctime: Time,
    /// The inode's birth time in nanoseconds, which detects the reuse of an inode number. 0 if
    /// unknown.
    pub(crate) created_nanos: u64,
    /// True if the file is the root of a mount. False if unknown.
    pub(crate) is_mount_point: bool,
}

impl Status {
    /// Returns true if `earlier` describes the same inode, with the same length, mtime and ctime.
    pub(crate) fn is_unchanged_from(&self, earlier: &Self) -> bool {
        self.inode_id == earlier.inode_id
            && self.len == earlier.len
            && self.mtime == earlier.mtime
            && self.ctime == earlier.ctime
    }

    /// Hashes the fields that identify this inode and its content: device, inode number, birth
    /// time, type, length and modification time. Adding or removing a hard link does not change it.
    pub(crate) fn to_content_stamp(self) -> u64 {
        let fields = (
            self.inode_id,
            self.created_nanos,
            self.kind as u8,
            self.len,
            self.mtime,
        );
        FixedState::default().hash_one(fields)
    }

    pub(crate) fn to_version(self) -> FileVersion {
        FileVersion {
            content_stamp: self.to_content_stamp(),
            ctime_hash: FixedState::default().hash_one(self.ctime) as u32,
            link_count: self.link_count,
        }
    }

    /// The [age](Time::age) of the ctime.
    pub(crate) fn age(&self) -> Duration {
        self.ctime.age()
    }
}

/// A compact record of one state of one file. An inode number is not enough, as numbers are reused.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FileVersion {
    content_stamp: u64,
    ctime_hash: u32,
    link_count: u32,
}

impl FileVersion {
    /// Returns true if `status` describes the same file, with the same length and modification
    /// time.
    pub(crate) fn has_same_stamp(self, status: &Status) -> bool {
        self.content_stamp == status.to_content_stamp()
    }

    /// Returns true if `status` describes the same file, with no change except to its link count.
    pub(crate) fn matches_status(self, status: &Status) -> bool {
        let current = status.to_version();
        self.content_stamp == current.content_stamp
            && (self.ctime_hash == current.ctime_hash || self.link_count != current.link_count)
    }
}

impl From<Stat> for Status {
    // The fields' types differ between platforms.
    #[allow(clippy::unnecessary_cast)]
    fn from(stat: Stat) -> Self {
        let to_time = |seconds: i64, nanos: u32| Time { seconds, nanos };
        Self {
            inode_id: InodeId {
                device: stat.st_dev as u64,
                inode: stat.st_ino as u64,
            },
            kind: Kind::from_mode(stat.st_mode),
            mode: stat.st_mode as u32 & 0o7777,
            owner: stat.st_uid,
            group: stat.st_gid,
            link_count: stat.st_nlink as u32,
            len: stat.st_size as u64,
            device_number: (
                rustix::fs::major(stat.st_rdev),
                rustix::fs::minor(stat.st_rdev),
            ),
            is_sparse: (stat.st_blocks as u64).saturating_mul(512) < stat.st_size as u64,
            mtime: to_time(stat.st_mtime as i64, stat.st_mtime_nsec as u32),
            atime: to_time(stat.st_atime as i64, stat.st_atime_nsec as u32),
            ctime: to_time(stat.st_ctime as i64, stat.st_ctime_nsec as u32),
            created_nanos: 0,
            is_mount_point: false,
        }
    }
}
