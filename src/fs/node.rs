//! Reads a file's status, and sets its owner, mode and times.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{self as sys, AtFlags, Gid, Mode, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use super::stat::{Status, Time};
use super::system;

impl Status {
    /// Reads the status of an open file.
    pub(crate) fn from_fd(file: impl AsFd) -> io::Result<Self> {
        system::read_fd_status(file.as_fd())
    }

    /// Reads the status of an open file, bypassing the attribute cache of a network mount. A stale
    /// cached length would also truncate reads.
    pub(crate) fn read_uncached(file: impl AsFd) -> io::Result<Self> {
        system::read_uncached_status(file.as_fd())
    }
}

/// A file whose metadata is read or set. Operations on a symlink apply to the symlink itself.
#[derive(Clone, Copy)]
pub(crate) enum Node<'a> {
    /// An open file.
    Fd(BorrowedFd<'a>),
    /// A directory, and the name of one of its entries.
    Entry(BorrowedFd<'a>, &'a [u8]),
}

impl Node<'_> {
    pub(crate) fn read_status(self) -> io::Result<Status> {
        match self {
            Self::Fd(file) => Status::from_fd(file),
            Self::Entry(directory, name) => {
                system::read_status(directory, name, AtFlags::SYMLINK_NOFOLLOW)
            }
        }
    }

    /// Sets the IDs that are not `None`.
    pub(crate) fn set_owner(self, owner: Option<u32>, group: Option<u32>) -> io::Result<()> {
        // To `chown`, this ID means "do not change".
        if [owner, group].contains(&Some(u32::MAX)) {
            return Err(Errno::INVAL.into());
        }
        let owner = owner.map(Uid::from_raw);
        let group = group.map(Gid::from_raw);
        Ok(match self {
            Self::Fd(file) => sys::fchown(file, owner, group),
            Self::Entry(directory, name) => {
                sys::chownat(directory, name, owner, group, AtFlags::SYMLINK_NOFOLLOW)
            }
        }?)
    }

    pub(crate) fn set_mtime(self, time: Time) -> io::Result<()> {
        self.set_times(Some(time), None)
    }

    /// Keeps the modification time if `mtime` is `None`. The access time defaults to the current
    /// time, as libfuse 2 ignores the whole call if that is omitted.
    pub(crate) fn set_times(self, mtime: Option<Time>, atime: Option<Time>) -> io::Result<()> {
        let to_timespec = |time: Option<Time>, default_nanos| Timespec {
            tv_sec: time.map_or(0, |time| time.seconds),
            tv_nsec: time.map_or(default_nanos, |time| time.nanos as _),
        };
        let times = Timestamps {
            last_access: to_timespec(atime, sys::UTIME_NOW),
            last_modification: to_timespec(mtime, sys::UTIME_OMIT),
        };
        Ok(match self {
            Self::Fd(file) => sys::futimens(file, &times),
            Self::Entry(directory, name) => {
                sys::utimensat(directory, name, &times, AtFlags::SYMLINK_NOFOLLOW)
            }
        }?)
    }

    /// Like [`set_mode`](Self::set_mode), but succeeds on a file system that stores no modes. Use
    /// it for a mode that the user did not request, on a file that this process created: only such
    /// a file system refuses that.
    pub(crate) fn set_mode_if_supported(self, mode: u32) -> io::Result<()> {
        let result = self.set_mode(mode);
        match result.as_ref().err().and_then(Errno::from_io_error) {
            Some(Errno::PERM | Errno::NOTSUP | Errno::NOSYS) => Ok(()),
            _ => result,
        }
    }

    pub(crate) fn set_mode(self, mode: u32) -> io::Result<()> {
        let mode = Mode::from_raw_mode(mode as _);
        match self {
            Self::Fd(file) => Ok(system::set_mode(file, mode)?),
            Self::Entry(directory, name) => system::set_mode_at(directory, name, mode),
        }
    }
}
