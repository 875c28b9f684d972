//! `--no-implied-dirs`: follows the destination's symlinks among the parents of a source path.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use foldhash::HashSet;
use rustix::io::Errno;

use crate::fs::{DirectoryRef, InodeId, Kind, Node, Status, fold_name};
use crate::sync::file_list::{Batch, compute_entry_identity};
use crate::sync::receiver::directory::DestinationDirectory;

/// The number of symlinks that Linux follows in one path.
const MAX_SYMLINK_COUNT: usize = 40;

/// The symlinks in the file list so far. The sender chooses their targets, so none is followed.
#[derive(Default)]
pub(super) struct ListedSymlinks(HashSet<InodeId>);

impl ListedSymlinks {
    pub(super) fn add_batch(&mut self, directory: &DestinationDirectory, batch: &Batch) {
        let Some(parent) = directory.identity else {
            return;
        };
        let symlinks = (batch.entries.iter()).filter(|entry| entry.metadata.kind == Kind::Symlink);
        self.0
            .extend(symlinks.map(|entry| compute_entry_identity(parent, &fold_name(&entry.name))));
    }

    /// Returns the directory that the entry `name` of `parent` resolves to. The result refers to it
    /// by a path without symlinks, so that no later symlink can redirect it.
    pub(super) fn resolve_directory(
        &self,
        parent: &Arc<DirectoryRef>,
        name: &[u8],
    ) -> io::Result<Arc<DirectoryRef>> {
        let mut directory = Arc::clone(parent);
        let mut pending_names = vec![name.to_vec()];
        let mut symlink_count = 0;
        while let Some(name) = pending_names.pop() {
            if matches!(&name[..], b"" | b"." | b"..") {
                directory = directory.resolve_path(&name);
                continue;
            }
            let handle = directory.open()?;
            if Node::Entry(handle.as_fd(), &name).read_status()?.kind != Kind::Symlink {
                directory = directory.resolve_child(&name);
                continue;
            }
            let identity = Status::from_fd(&handle)?.inode_id;
            if (self.0).contains(&compute_entry_identity(identity, &fold_name(&name))) {
                return Err(io::Error::other(
                    "it leads through a symlink of this transfer",
                ));
            }
            symlink_count += 1;
            if symlink_count > MAX_SYMLINK_COUNT {
                return Err(Errno::LOOP.into());
            }
            let target = rustix::fs::readlinkat(&handle, &name[..], Vec::new())?.into_bytes();
            if target.starts_with(b"/") {
                if directory.is_confined() {
                    return Err(io::Error::other(
                        "the path leads out of the server's --root",
                    ));
                }
                directory = directory.resolve_path(b"/");
            }
            pending_names.extend(target.rsplit(|&byte| byte == b'/').map(Vec::from));
        }
        Ok(directory)
    }
}
