//! Determines how the output directory relates to the old tree.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::fs::{DirectoryRef, InodeId, Status};
use crate::tree::root::{TreeRoot, resolve_user_path};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placement {
    /// The output is the old tree.
    InPlace,
    /// The output is another directory that exists.
    Existing,
    Missing,
}

/// Fails if one of the two trees is inside the other.
pub(super) fn classify_output(old: &TreeRoot, output: &Path) -> Result<Placement> {
    let read_identity = |directory: &Arc<DirectoryRef>| -> io::Result<InodeId> {
        Ok(Status::from_fd(directory.open()?)?.inode_id)
    };
    let is_within = |directory: &Arc<DirectoryRef>, ancestor: InodeId| {
        directory
            .ancestors()
            .any(|(_, identity)| identity == ancestor)
    };
    let old_directory = resolve_user_path(old.path);
    let old_identity = read_identity(&old_directory).map_err(|cause| Error::at(old.path, cause))?;
    let directory = resolve_user_path(output);
    let (placement, is_nested) = match read_identity(&directory) {
        Ok(identity) if identity == old_identity => (Placement::InPlace, false),
        Ok(identity) => (
            Placement::Existing,
            is_within(&directory, old_identity) || is_within(&old_directory, identity),
        ),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            let parent = resolve_user_path(output.parent().unwrap_or(output));
            parent.open().map_err(|cause| Error::at(output, cause))?;
            (Placement::Missing, is_within(&parent, old_identity))
        }
        Err(cause) => return Err(Error::at(output, cause)),
    };
    if is_nested {
        return Err(Error::invalid_option(format!(
            "one of the old tree {:?} and the output {output:?} is inside the other",
            old.path
        )));
    }
    Ok(placement)
}

/// An output directory that this run has created. Dropping it removes it if it is still empty.
pub(super) struct CreatedDirectory<'a>(Option<&'a Path>);

impl<'a> CreatedDirectory<'a> {
    pub(super) fn create(path: &'a Path) -> Result<Self> {
        std::fs::create_dir(path).map_err(|cause| Error::at(path, cause))?;
        Ok(Self(Some(path)))
    }

    pub(super) fn keep_directory(&mut self) {
        self.0 = None;
    }
}

impl Drop for CreatedDirectory<'_> {
    fn drop(&mut self) {
        if let Some(path) = self.0 {
            let _ = std::fs::remove_dir(path);
        }
    }
}
