//! Confines a path to a root directory without the kernel's `RESOLVE_BENEATH`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

/// Opens `path` beneath `root` with `flags`, and fails at any symlink or `..`. The intermediate
/// directories are opened with `search_flags`.
pub(super) fn open_without_symlinks(
    root: BorrowedFd,
    path: &[u8],
    flags: OFlags,
    search_flags: OFlags,
) -> io::Result<OwnedFd> {
    let mut components = path
        .split(|&byte| byte == b'/')
        .filter(|component| !component.is_empty())
        .peekable();
    let mut current: Option<OwnedFd> = None;
    while let Some(component) = components.next() {
        if component == b".." {
            return Err(make_confinement_error());
        }
        let flags = if components.peek().is_some() {
            search_flags | OFlags::DIRECTORY | OFlags::CLOEXEC
        } else {
            flags
        };
        let parent = current.as_ref().map_or(root, AsFd::as_fd);
        match sys::openat(parent, component, flags | OFlags::NOFOLLOW, Mode::empty()) {
            Ok(descriptor) => current = Some(descriptor),
            Err(_) if is_symlink(parent, component) => return Err(make_confinement_error()),
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(current.ok_or(Errno::NOENT)?)
}

fn is_symlink(directory: BorrowedFd, name: &[u8]) -> bool {
    sys::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
        .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Symlink)
}

fn make_confinement_error() -> io::Error {
    io::Error::new(
        io::ErrorKind::PermissionDenied,
        "the path contains a symlink or `..`, which a server with --root cannot follow on this system",
    )
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;
    use crate::fs::DirectoryRef;
    use crate::fs::system::portable;

    #[test]
    fn a_confined_path_cannot_leave_its_root() {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path().join("root");
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        std::os::unix::fs::symlink(temp_directory.path(), root.join("out")).unwrap();
        std::os::unix::fs::symlink("..", root.join("up")).unwrap();
        let base = DirectoryRef::base(Some(root.as_os_str().as_bytes()));
        let handle = base.open().unwrap();
        let open_both_ways = |path: &str| {
            let path = path.as_bytes();
            [
                base.resolve_path(path).open().map(drop),
                portable::open_beneath(handle.as_fd(), path, OFlags::DIRECTORY).map(drop),
            ]
        };
        for path in ["a/b", "/a//b/"] {
            for result in open_both_ways(path) {
                result.expect(path);
            }
        }
        for path in ["..", "a/../..", "out", "up/root"] {
            for result in open_both_ways(path) {
                let error = result.expect_err(path);
                assert!(error.to_string().contains("--root"), "{path}: {error}");
            }
        }
    }
}
