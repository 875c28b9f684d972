//! Decides which symlinks among the sources are followed.

use std::io;

use crate::fs::{DirectoryHandle, DirectoryRef, Kind, Status};
use crate::sync::options::Options;
use crate::sync::symlinks::is_unsafe_symlink;

/// What a name in a source directory resolves to.
#[derive(Clone, Copy)]
pub(super) struct ResolvedEntry {
    pub(super) status: Status,
    pub(super) follow: Follow,
}

/// Whether, and why, a symlink with an entry's name is followed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Follow {
    No,
    Yes,
    /// Because of `--copy-unsafe-links`, which reports it.
    Unsafe,
}

impl ResolvedEntry {
    pub(super) fn follows_symlinks(&self) -> bool {
        self.follow != Follow::No
    }
}

/// Returns true if a symlink that is found by a scan may be followed.
pub(super) fn may_follow_symlinks(options: &Options) -> bool {
    options.follow_symlinks || options.copy_directory_links || options.copy_unsafe_links
}

/// Reads the status of `name` in `directory`, whose path in the transfer is `directory_path`.
pub(super) fn resolve_entry(
    options: &Options,
    directory: &DirectoryRef,
    handle: &DirectoryHandle,
    directory_path: &[u8],
    name: &[u8],
    always_follows: bool,
) -> io::Result<ResolvedEntry> {
    let resolve = |follow| {
        let status = directory.read_status(handle, name, follow != Follow::No)?;
        io::Result::Ok(ResolvedEntry { status, follow })
    };
    if always_follows || options.follow_symlinks {
        return resolve(Follow::Yes);
    }
    let entry = resolve(Follow::No)?;
    if entry.status.kind != Kind::Symlink {
        return Ok(entry);
    }
    if options.copy_directory_links
        && let Ok(target) = resolve(Follow::Yes)
        && target.status.kind == Kind::Directory
    {
        return Ok(target);
    }
    if options.copy_unsafe_links {
        let target = rustix::fs::readlinkat(handle, name, Vec::new())?;
        let components = directory_path.split(|&byte| byte == b'/');
        let depth = components.filter(|component| !component.is_empty()).count();
        if is_unsafe_symlink(target.as_bytes(), depth) {
            return resolve(Follow::Unsafe);
        }
    }
    Ok(entry)
}
