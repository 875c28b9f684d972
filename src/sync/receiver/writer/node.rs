//! Creates files, symlinks and special files under a name that must not exist.

use std::fs::File;
use std::io;

use rustix::fs::{self as sys, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::fs::{DirectoryHandle, Kind, OutputFile};

pub(super) fn create_file(directory: &DirectoryHandle, name: &[u8], mode: u32) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(sys::openat(directory, name, flags, Mode::from_raw_mode(mode as _))?.into())
}

/// A symlink, device, FIFO or socket.
pub(super) struct SpecialFile<'a> {
    pub(super) kind: Kind,
    pub(super) symlink_target: &'a [u8],
    /// The major and minor number.
    pub(super) device: (u32, u32),
}

impl SpecialFile<'_> {
    /// Creates the regular file that represents this entry under `--fake-super`. It contains the
    /// target of a symlink, and is otherwise empty.
    pub(super) fn create_placeholder(
        &self,
        directory: &DirectoryHandle,
        name: &[u8],
        mode: u32,
        requires_flush: bool,
    ) -> io::Result<()> {
        let mut file = OutputFile::new(create_file(directory, name, mode)?, 0);
        file.write_bytes(self.symlink_target)?;
        if requires_flush {
            file.flush_and_close()
        } else {
            file.close()
        }
    }

    pub(super) fn create(
        &self,
        directory: &DirectoryHandle,
        name: &[u8],
        mode: u32,
    ) -> io::Result<()> {
        let file_type = match self.kind {
            Kind::Symlink => return Ok(sys::symlinkat(self.symlink_target, directory, name)?),
            Kind::BlockDevice => FileType::BlockDevice,
            Kind::CharacterDevice => FileType::CharacterDevice,
            Kind::Fifo => FileType::Fifo,
            Kind::Socket => FileType::Socket,
            Kind::File | Kind::Directory => return Err(Errno::INVAL.into()),
        };
        let (major, minor) = self.device;
        let mode = Mode::from_raw_mode(mode as _);
        Ok(sys::mknodat(
            directory,
            name,
            file_type,
            mode,
            sys::makedev(major, minor),
        )?)
    }
}
