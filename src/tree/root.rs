//! Accesses the paths of a delta below one directory, and follows no symlink there.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;

use super::chunks::ChunkReader;
use super::paths::{Paths, ROOT};
use crate::concurrency::BufferPool;
use crate::error::{Error, ErrorKind, Result};
use crate::fs::{DirectoryHandle, DirectoryRef, NameList, Node, Status, reopen_directory};
use crate::sync::Problem;

pub(super) struct TreeRoot<'a> {
    pub(super) path: &'a Path,
    pub(super) paths: &'a Paths,
    pub(super) handle: DirectoryHandle,
    /// By entry index. Present for each entry that has children.
    directories: Vec<Option<Arc<DirectoryRef>>>,
    pub(super) buffers: BufferPool,
}

/// Keeps the last used directory open, so that its next entry takes no path resolution.
#[derive(Default)]
pub(super) struct OpenParent(Option<DirectoryHandle>);

/// Refers to the directory at `path`, in which symlinks are followed.
pub(super) fn resolve_user_path(path: &Path) -> Arc<DirectoryRef> {
    DirectoryRef::base(None).resolve_path(path.as_os_str().as_bytes())
}

/// Converts an error that sync has reported for one entry.
pub(super) fn convert_problem(problem: Problem) -> Error {
    let path = Path::new(OsStr::from_bytes(&problem.path));
    Error::at(path, io::Error::other(problem.message))
}

impl<'a> TreeRoot<'a> {
    pub(super) fn open(path: &'a Path, paths: &'a Paths) -> Result<Self> {
        let root = resolve_user_path(path);
        let handle = root.open().map_err(|cause| Error::at(path, cause))?;
        let mut directories = vec![None; paths.len()];
        directories[ROOT] = Some(root);
        let mut tree = Self {
            path,
            paths,
            handle,
            directories,
            buffers: BufferPool::default(),
        };
        for index in 2..paths.len() {
            if paths.parent(index) == index - 1 {
                tree.directories[index - 1] = Some(tree.directory(index - 1));
            }
        }
        Ok(tree)
    }

    /// Refers to the entry `index` as a directory.
    pub(super) fn directory(&self, index: usize) -> Arc<DirectoryRef> {
        self.directories[index].clone().unwrap_or_else(|| {
            let parent = self.directory(self.paths.parent(index));
            parent.resolve_child(self.paths.name(index))
        })
    }

    pub(super) fn format_path(&self, index: usize) -> PathBuf {
        if index == ROOT {
            return self.path.into();
        }
        self.path.join(self.paths.format_path(index))
    }

    /// Returns an error of `kind` that names the entry `index`.
    pub(super) fn make_error(&self, index: usize, kind: impl Into<ErrorKind>) -> Error {
        Error::at(&self.format_path(index), kind)
    }

    pub(super) fn open_parent(
        &self,
        index: usize,
        parent: &mut OpenParent,
    ) -> io::Result<DirectoryHandle> {
        let handle = self.directory(self.paths.parent(index)).open()?;
        parent.0 = Some(Arc::clone(&handle));
        Ok(handle)
    }

    /// Returns `None` if the entry does not exist, or if an ancestor is not a directory.
    pub(super) fn read_status(
        &self,
        index: usize,
        parent: &mut OpenParent,
    ) -> Result<Option<Status>> {
        let result = self.open_parent(index, parent).and_then(|handle| {
            if index == ROOT {
                Status::from_fd(handle)
            } else {
                Node::Entry(handle.as_fd(), self.paths.name(index)).read_status()
            }
        });
        match result.as_ref().err().and_then(Errno::from_io_error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            _ => result
                .map(Some)
                .map_err(|cause| self.make_error(index, cause)),
        }
    }

    /// Opens the regular file `index`, and returns it with its current status.
    pub(super) fn open_file(
        &self,
        index: usize,
        parent: &mut OpenParent,
    ) -> Result<(File, Status)> {
        let directory = self.directory(self.paths.parent(index));
        self.open_parent(index, parent)
            .and_then(|_| directory.open_file(self.paths.name(index), false))
            .map_err(|cause| self.make_error(index, cause))
    }

    /// Reads the regular file `index`, which must be unmodified since it had `status`.
    pub(super) fn read_file(
        &self,
        index: usize,
        status: Status,
        parent: &mut OpenParent,
    ) -> Result<ChunkReader<File>> {
        let (file, _) = self.open_file(index, parent)?;
        Ok(ChunkReader::from_file(file, status, &self.buffers))
    }

    /// Returns the names in the directory `index`, whether the delta knows them or not.
    pub(super) fn list_directory(&self, index: usize) -> Result<NameList> {
        let directory = self.directory(index).open().and_then(reopen_directory);
        (directory.and_then(NameList::read_directory))
            .map_err(|cause| self.make_error(index, cause))
    }
}
