//! Keeps a forced pull away from the store's own files.

use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::fs::InodeId;
use crate::mirror::backend::Folder;
use crate::mirror::error::{Error, Result};
use crate::mirror::store::Store;
use crate::sync::Rules;

/// Linux's limit for the resolution of one path.
const MAX_SYMLINK_COUNT: usize = 40;

/// What a pull neither changes nor deletes.
pub(super) struct Protection {
    pub(super) rules: Rules,
    /// They cover the paths that no rule does: a bind mount, or a name in another case.
    pub(super) inodes: Vec<InodeId>,
}

impl Protection {
    pub(super) fn from_rules(rules: &Rules) -> Self {
        Self {
            rules: rules.clone(),
            inodes: Vec::new(),
        }
    }

    /// Adds the local hosts and the configuration file of `store`, `protected_paths`, and the
    /// symlinks that lead to them. Fails if the pull would write to them as its `destination`.
    pub(super) fn add_store(
        &mut self,
        store: &Store,
        protected_paths: &[PathBuf],
        destination: &Path,
        deletes_entries: bool,
    ) -> Result<()> {
        let destination_inode = read_inode_id(destination);
        let enclosing_inodes = list_enclosing_inodes(destination);
        let encloses_destination = |path: &Path| {
            read_inode_id(path).is_some_and(|inode| enclosing_inodes.contains(&inode))
        };
        let check_path = |path: &Path, is_affected: bool| {
            if !is_affected {
                return Ok(());
            }
            Err(Error::other(format!(
                "{}: a pull with -f must not change {}, which the store needs; pull to another path",
                destination.display(),
                path.display()
            )))
        };
        let local_hosts = store.hosts.iter().filter(|host| host.is_local());
        let host_paths = local_hosts.map(|host| Path::new(&host.member.location));
        for path in host_paths.clone() {
            // A host may be the root of a disk that has other directories too.
            let is_affected = encloses_destination(path)
                && (deletes_entries
                    || read_inode_id(path) == destination_inode
                    || (Folder::ALL.iter())
                        .any(|namespace| encloses_destination(&path.join(namespace.name()))));
            check_path(path, is_affected)?;
        }
        let other_paths = protected_paths.iter().chain([&store.config_path]);
        let other_paths = other_paths.map(PathBuf::as_path);
        for path in other_paths.clone() {
            check_path(path, encloses_destination(path))?;
        }
        for path in host_paths.chain(other_paths).flat_map(list_required_paths) {
            self.add_path(&path, destination_inode);
        }
        Ok(())
    }

    /// The parent of `path` must be canonical.
    fn add_path(&mut self, path: &Path, destination_inode: Option<InodeId>) {
        let Ok(metadata) = path.symlink_metadata() else {
            return;
        };
        self.inodes.push(to_inode_id(&metadata));
        let mut ancestors = path.ancestors().skip(1);
        if let Some(root) = ancestors.find(|ancestor| read_inode_id(ancestor) == destination_inode)
            && let Ok(relative_path) = path.strip_prefix(root)
        {
            (self.rules).prepend_path_exclusion(relative_path.as_os_str().as_bytes());
        }
    }
}

/// The target of `path`, and each symlink that is followed to reach it. Their parents are canonical.
fn list_required_paths(path: &Path) -> Vec<PathBuf> {
    let mut required_paths = Vec::from_iter(path.canonicalize());
    let mut pending_paths = Vec::from_iter(std::path::absolute(path));
    while let Some(path) = pending_paths.pop()
        && required_paths.len() <= MAX_SYMLINK_COUNT
    {
        for ancestor in path.ancestors() {
            if let Some(name) = ancestor.file_name()
                && let Some(Ok(parent)) = ancestor.parent().map(Path::canonicalize)
                && let symlink_path = parent.join(name)
                && let Ok(target) = symlink_path.read_link()
                && !required_paths.contains(&symlink_path)
            {
                required_paths.push(symlink_path);
                pending_paths.push(parent.join(target));
            }
        }
    }
    required_paths
}

/// The inodes of `path` and of its ancestors, as far as they exist.
fn list_enclosing_inodes(path: &Path) -> Vec<InodeId> {
    let path = Path::new(".").join(path);
    let existing_path = path.ancestors().find_map(|path| path.canonicalize().ok());
    let ancestors = existing_path.iter().flat_map(|path| path.ancestors());
    ancestors.filter_map(read_inode_id).collect()
}

fn read_inode_id(path: &Path) -> Option<InodeId> {
    path.metadata().ok().as_ref().map(to_inode_id)
}

pub(super) fn to_inode_id(metadata: &Metadata) -> InodeId {
    InodeId {
        device: metadata.dev(),
        inode: metadata.ino(),
    }
}
