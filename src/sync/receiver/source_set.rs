//! Recognises the sources of a transfer where they appear inside its destination.

use std::os::fd::AsFd;
use std::sync::Arc;

use foldhash::HashSet;

use crate::fs::{DirectoryRef, InodeId, Status, find_mount_aliases, read_fd_path, split_path};
use crate::sync::filter::{Filter, PathKind, Side};
use crate::sync::options::Options;

/// The files and directories that must not be deleted or overwritten. A directory stands for its
/// whole tree, except for the destination.
pub(crate) struct SourceSet {
    identities: HashSet<InodeId>,
    destination: Option<InodeId>,
    /// Whether a source ends at a mount point, as with `-x`.
    stops_at_mounts: bool,
}

impl SourceSet {
    /// `identities` are the sources that the sender has reported.
    pub(super) fn new(
        identities: HashSet<InodeId>,
        destination: Option<InodeId>,
        options: &Options,
    ) -> Self {
        Self {
            identities,
            destination,
            stops_at_mounts: options.one_file_system > 0,
        }
    }

    pub(super) fn contains(&self, identity: InodeId) -> bool {
        self.identities.contains(&identity)
    }

    /// Returns true if exactly one source contains `tree`, and the filter rules exclude `tree` from
    /// it. `root_origins` are the sources whose entries are at the root of the transfer.
    pub(super) fn is_excluded(
        &self,
        tree: &Arc<DirectoryRef>,
        root_origins: &[InodeId],
        options: &Options,
    ) -> bool {
        let find_exclusion = || {
            let mut sources = tree
                .ancestors()
                .filter(|(_, identity)| self.contains(*identity));
            let (source, identity) = sources.next()?;
            sources.next().is_none().then_some(())?;
            let is_root = root_origins.contains(&identity);
            // With `-R`, the source's path within the transfer is unknown here.
            let (mut directory, _) = source
                .ancestors()
                .nth(usize::from(!is_root))
                .filter(|_| is_root || !options.relative)?;
            let root_path = read_fd_path(directory.open().ok()?.as_fd()).ok()?;
            let tree_path = read_fd_path(tree.open().ok()?.as_fd()).ok()?;
            let names = tree_path
                .strip_prefix(&root_path[..])?
                .split(|&byte| byte == b'/');
            let mut filter = Filter::new(options, Side::Sender)
                .anchor_at(&DirectoryRef::base(None), &root_path, !is_root)
                .ok()?;
            for name in names.filter(|name| !name.is_empty()) {
                if filter.is_excluded(name, PathKind::Directory) {
                    return Some(());
                }
                directory = directory.resolve_child(name);
                filter = filter
                    .to_subdirectory(name)
                    .load_merge_files(&directory)
                    .ok()?;
            }
            None
        };
        find_exclusion().is_some()
    }

    /// Adds `tree` if it is inside a source, and each part of it that a bind mount shares with a
    /// source.
    pub(super) fn add_overlap(&mut self, tree: &Arc<DirectoryRef>) {
        if self.identities.is_empty() {
            return;
        }
        let Ok(handle) = tree.open() else {
            return;
        };
        if let Ok(status) = Status::from_fd(&handle) {
            self.add_if_in_source(&status, tree);
        }
        let working_directory = DirectoryRef::base(None);
        for alias in find_mount_aliases(&handle) {
            let (parent_path, name) = split_path(&alias);
            let parent = working_directory.resolve_path(parent_path);
            if let Ok(status) = parent
                .open()
                .and_then(|handle| parent.read_status(&handle, name, false))
            {
                self.add_if_in_source(&status, &parent);
            }
        }
    }

    /// Adds the entry with `status` if a source contains `directory`, which is that entry or its
    /// parent.
    fn add_if_in_source(&mut self, status: &Status, directory: &Arc<DirectoryRef>) {
        let is_in_source = directory
            .ancestors()
            .map(|(_, identity)| identity)
            .take_while(|&identity| Some(identity) != self.destination)
            .take_while(|identity| {
                !self.stops_at_mounts || identity.device == status.inode_id.device
            })
            .any(|identity| self.contains(identity));
        if is_in_source && Some(status.inode_id) != self.destination {
            self.identities.insert(status.inode_id);
        }
    }
}
