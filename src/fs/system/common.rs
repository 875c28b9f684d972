//! The definitions that the implementations for all platforms share.

use std::os::fd::OwnedFd;

use rustix::fs::OFlags;

/// Flags that make `open` safe even if the file was replaced by one of another type: it does not
/// wait for a FIFO's writer, and does not acquire a controlling terminal.
pub(crate) const SAFE_OPEN_FLAGS: OFlags = OFlags::NONBLOCK
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

/// The argument by which the xattr system calls refer to a directory entry.
#[allow(dead_code, reason = "each platform constructs only one variant")]
pub(crate) enum XattrTarget {
    Path(Vec<u8>),
    File(OwnedFd),
}
