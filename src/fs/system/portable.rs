//! The implementation for Unix systems other than Linux.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::beneath::open_without_symlinks;
use super::common::{SAFE_OPEN_FLAGS, XattrTarget};
use crate::fs::{Status, VolumeKind};

/// Without `O_PATH`, a directory can be opened only if it is readable.
pub(crate) const PATH_ONLY_FLAGS: OFlags = OFlags::RDONLY.union(SAFE_OPEN_FLAGS);
pub(crate) const NO_ATIME_FLAGS: OFlags = OFlags::empty();
pub(crate) const HAS_XATTR_NAMESPACES: bool = false;

pub(crate) fn read_boot_id() -> Option<Vec<u8>> {
    None
}

pub(crate) fn read_fd_path(_file: BorrowedFd) -> io::Result<Vec<u8>> {
    Err(Errno::NOTSUP.into())
}

pub(crate) fn read_mount_table() -> io::Result<Vec<u8>> {
    Err(Errno::NOTSUP.into())
}

pub(crate) fn read_status(
    directory: BorrowedFd,
    name: &[u8],
    flags: AtFlags,
) -> io::Result<Status> {
    Ok(sys::statat(directory, name, flags)?.into())
}

pub(crate) fn read_uncached_status(file: BorrowedFd) -> io::Result<Status> {
    read_fd_status(file)
}

pub(crate) fn read_fd_status(file: BorrowedFd) -> io::Result<Status> {
    Ok(sys::fstat(file)?.into())
}

pub(crate) fn open_beneath(root: BorrowedFd, path: &[u8], flags: OFlags) -> io::Result<OwnedFd> {
    open_without_symlinks(root, path, flags, PATH_ONLY_FLAGS)
}

pub(crate) fn read_directory_names(
    directory: BorrowedFd,
    mut on_name: impl FnMut(&[u8]),
) -> Result<(), Errno> {
    for entry in sys::Dir::read_from(directory)? {
        on_name(entry?.file_name().to_bytes());
    }
    Ok(())
}

pub(crate) fn set_mode(file: BorrowedFd, mode: Mode) -> Result<(), Errno> {
    sys::fchmod(file, mode)
}

pub(crate) fn set_mode_at(directory: BorrowedFd, name: &[u8], mode: Mode) -> io::Result<()> {
    Ok(sys::chmodat(
        directory,
        name,
        mode,
        AtFlags::SYMLINK_NOFOLLOW,
    )?)
}

/// No xattr call takes a directory and a name, so attributes are supported only for the file types
/// that can be opened without side effects.
pub(crate) fn resolve_xattr_target(
    directory: BorrowedFd,
    name: &[u8],
) -> Result<XattrTarget, Errno> {
    let stat = sys::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile | FileType::Directory => sys::openat(
            directory,
            name,
            PATH_ONLY_FLAGS | OFlags::NOFOLLOW,
            Mode::empty(),
        )
        .map(XattrTarget::File),
        _ => Err(Errno::NOTSUP),
    }
}

pub(crate) fn create_unnamed_file(_directory: BorrowedFd, _mode: Mode) -> Option<OwnedFd> {
    None
}

pub(crate) fn link_unnamed_file(
    _file: &File,
    _directory: BorrowedFd,
    _name: &[u8],
) -> Result<(), Errno> {
    Err(Errno::NOTSUP)
}

pub(crate) fn punch_hole(_file: &File, _offset: u64, _len: u64) -> bool {
    false
}

pub(crate) fn allocate_space(_file: &File, _len: u64) -> Result<(), Errno> {
    Err(Errno::NOTSUP)
}

pub(crate) fn start_writeback(_file: &File, _range: Range<u64>) {}

pub(crate) fn is_cached(_file: &File, _offset: u64) -> bool {
    false
}

/// `sync` may return before the writes are complete. A full flush of any file on the disk waits for
/// them.
pub(crate) fn flush_volume(directory: BorrowedFd) -> io::Result<()> {
    sys::sync();
    File::from(directory.try_clone_to_owned()?).sync_all()
}

pub(crate) fn syncfs_reports_errors() -> bool {
    false
}

pub(crate) fn read_volume_kind(_directory: BorrowedFd) -> VolumeKind {
    VolumeKind::Other
}

pub(crate) fn has_casefold_flag(_directory: BorrowedFd) -> bool {
    false
}

pub(crate) fn set_pipe_size(_pipe: BorrowedFd, _len: usize) {}

pub(crate) fn advise_huge_pages<T>(_memory: &mut [T]) {}

/// Only Linux has files in memory, so this is an unlinked temporary file.
pub(crate) fn create_memory_file() -> io::Result<std::fs::File> {
    tempfile::tempfile()
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_directory_can_be_listed_twice_and_a_symlink_has_no_xattr_target() {
        let temp_directory = tempfile::tempdir().unwrap();
        std::fs::write(temp_directory.path().join("file"), "").unwrap();
        std::os::unix::fs::symlink("file", temp_directory.path().join("link")).unwrap();
        let directory = File::open(temp_directory.path()).unwrap();
        for _ in 0..2 {
            let mut names = Vec::new();
            read_directory_names(directory.as_fd(), |name| {
                names.push(name.escape_ascii().to_string())
            })
            .unwrap();
            names.sort();
            assert_eq!(names, [".", "..", "file", "link"]);
        }
        let resolve_target = |name| resolve_xattr_target(directory.as_fd(), name);
        assert!(matches!(resolve_target(b"file"), Ok(XattrTarget::File(_))));
        assert!(matches!(resolve_target(b"link"), Err(Errno::NOTSUP)));
    }
}
