//! Extended attributes, which on Linux include the POSIX ACLs.

use std::io;

use rustix::fs::{self as sys, XattrFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::node::Node;
use super::system::{XattrTarget, resolve_xattr_target};

/// The name of the attribute that holds a file's access ACL.
pub(crate) const ACCESS_ACL_XATTR: &[u8] = b"system.posix_acl_access";
/// The name of the attribute that holds the ACL that a directory's new entries inherit.
pub(crate) const DEFAULT_ACL_XATTR: &[u8] = b"system.posix_acl_default";

/// An extended attribute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Xattr {
    pub(crate) name: Vec<u8>,
    pub(crate) value: Vec<u8>,
}

/// Calls `$fd_call` with the descriptor of `$node`, or `$path_call` with its path. `$path_call`
/// must not follow a final symlink.
macro_rules! call_xattr {
    ($node:expr, $fd_call:path, $path_call:path, $($argument:expr),+) => {
        match $node {
            Node::Fd(file) => $fd_call(file, $($argument),+),
            Node::Entry(directory, name) => {
                resolve_xattr_target(directory, name).and_then(|target| match target {
                    XattrTarget::Path(path) => $path_call(path, $($argument),+),
                    XattrTarget::File(file) => $fd_call(file, $($argument),+),
                })
            }
        }
    };
}

impl Node<'_> {
    /// Reads the attributes whose names satisfy `is_selected`, sorted by name.
    pub(crate) fn read_xattrs(self, is_selected: impl Fn(&[u8]) -> bool) -> io::Result<Vec<Xattr>> {
        let list_names =
            |buffer: &mut [u8]| call_xattr!(self, sys::flistxattr, sys::llistxattr, buffer);
        let names = match read_with_growing_buffer(list_names) {
            Err(Errno::NOTSUP) => Vec::new(),
            result => result?,
        };
        let mut xattrs = Vec::new();
        for name in names.split(|&byte| byte == 0) {
            if !name.is_empty() && is_selected(name) {
                let value = read_with_growing_buffer(|buffer| {
                    call_xattr!(self, sys::fgetxattr, sys::lgetxattr, name, buffer)
                })?;
                xattrs.push(Xattr {
                    name: name.to_vec(),
                    value,
                });
            }
        }
        xattrs.sort();
        Ok(xattrs)
    }

    pub(crate) fn set_xattr(self, xattr: &Xattr) -> io::Result<()> {
        let name = &xattr.name[..];
        let value = &xattr.value;
        let flags = XattrFlags::empty();
        call_xattr!(self, sys::fsetxattr, sys::lsetxattr, name, value, flags)?;
        Ok(())
    }

    pub(crate) fn remove_xattr(self, name: &[u8]) -> io::Result<()> {
        call_xattr!(self, sys::fremovexattr, sys::lremovexattr, name)?;
        Ok(())
    }
}

/// Returns the bytes that `read_into` writes, retrying with a larger buffer on `ERANGE`. The first
/// buffer is small, because the kernel allocates one of the same size.
fn read_with_growing_buffer(
    read_into: impl Fn(&mut [u8]) -> Result<usize, Errno>,
) -> Result<Vec<u8>, Errno> {
    const MAX_LINUX_LEN: usize = 64 << 10;
    /// No transfer accepts a longer value or list of names.
    const MAX_TRANSFER_LEN: usize = 2 << 20;
    let try_read = |buffer: &mut [u8]| read_into(buffer).map(|len| buffer[..len].to_vec());
    let mut result = try_read(&mut [0; 512]);
    for len in [MAX_LINUX_LEN, MAX_TRANSFER_LEN] {
        if result == Err(Errno::RANGE) {
            result = try_read(&mut vec![0; len]);
        }
    }
    result
}
