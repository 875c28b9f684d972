//! Resolves a path through only those symlinks that root or the current user owns.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, openat, readlinkat};
use rustix::io::Errno;

use super::stat::{Kind, Status};
use super::system::PATH_ONLY_FLAGS;
use crate::printable::Printable;

/// The number of symlinks that Linux follows in one path.
const MAX_SYMLINK_COUNT: usize = 40;

/// Opens the directory `path`, relative to `base`, with `flags`. Fails at a symlink that belongs to
/// neither root nor the effective user, since its owner could redirect the caller's writes.
pub(super) fn open_with_trusted_symlinks(
    base: BorrowedFd,
    path: &[u8],
    flags: OFlags,
) -> io::Result<OwnedFd> {
    let search_flags = PATH_ONLY_FLAGS | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut pending_names = Vec::new();
    push_components(&mut pending_names, path);
    let mut current: Option<OwnedFd> = None;
    let mut symlink_count = 0;
    while let Some(name) = pending_names.pop() {
        let parent = current.as_ref().map_or(base, AsFd::as_fd);
        let flags = if pending_names.is_empty() {
            flags
        } else {
            search_flags
        };
        match openat(parent, &name[..], flags | OFlags::NOFOLLOW, Mode::empty()) {
            Ok(descriptor) => current = Some(descriptor),
            Err(Errno::NOTDIR | Errno::LOOP) => {
                let target = read_trusted_symlink(parent, &name)?;
                symlink_count += 1;
                if symlink_count > MAX_SYMLINK_COUNT {
                    return Err(Errno::LOOP.into());
                }
                if is_in_procfs(parent) {
                    // The text of a link such as `/proc/self/fd/3` need not be a usable path.
                    current = Some(openat(parent, &name[..], flags, Mode::empty())?);
                } else {
                    push_components(&mut pending_names, &target);
                }
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(current.expect("the last name was opened"))
}

/// Pushes the components of `path` in reverse order. There is at least one: `/` or `.`.
fn push_components(names: &mut Vec<Vec<u8>>, path: &[u8]) {
    let components = path.rsplit(|&byte| byte == b'/');
    names.extend(components.filter(|name| !name.is_empty()).map(Vec::from));
    match path {
        [] => names.push(b".".into()),
        [b'/', ..] => names.push(b"/".into()),
        _ => {}
    }
}

/// Returns the target of `name` in `parent`. Fails with `ENOTDIR` if it is not a symlink.
fn read_trusted_symlink(parent: BorrowedFd, name: &[u8]) -> io::Result<Vec<u8>> {
    // With a descriptor, the owner and the target are those of one inode.
    #[cfg(target_os = "linux")]
    let link = openat(
        parent,
        name,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    #[cfg(target_os = "linux")]
    let (status, target) = (Status::from_fd(&link)?, readlinkat(&link, "", Vec::new()));
    #[cfg(not(target_os = "linux"))]
    let (status, target) = (
        super::Node::Entry(parent, name).read_status()?,
        readlinkat(parent, name, Vec::new()),
    );
    if status.kind != Kind::Symlink {
        return Err(Errno::NOTDIR.into());
    }
    if status.owner != 0 && status.owner != rustix::process::geteuid().as_raw() {
        let message = format!(
            "the symlink {} belongs to user {}, who is neither root nor the current user; name its target instead",
            Printable(name),
            status.owner
        );
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    Ok(target?.into_bytes())
}

#[cfg(target_os = "linux")]
fn is_in_procfs(directory: BorrowedFd) -> bool {
    rustix::fs::fstatfs(directory).is_ok_and(|volume| volume.f_type == rustix::fs::PROC_SUPER_MAGIC)
}

#[cfg(not(target_os = "linux"))]
fn is_in_procfs(_: BorrowedFd) -> bool {
    false
}
