//! Directory access relative to file descriptors, which follows symlinks only on request.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, Weak};

use rustix::fs::{self as sys, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::fd_budget::FdBudget;
use super::node::Node;
use super::paths::join_path;
use super::stat::{InodeId, Kind, Status};
use super::system::{NO_ATIME_FLAGS, PATH_ONLY_FLAGS, SAFE_OPEN_FLAGS, open_beneath, read_status};
use super::trusted_symlinks::open_with_trusted_symlinks;
use crate::concurrency::lock_mutex;

/// Keeps a directory open.
pub(crate) type DirectoryHandle = Arc<OpenDirectory>;

/// The file descriptor of a directory.
#[derive(Debug)]
pub(crate) struct OpenDirectory {
    descriptor: OwnedFd,
    /// Set if the descriptor budget allows it, so that opening a sibling takes one system call.
    _parent_handle: Option<DirectoryHandle>,
}

impl AsFd for OpenDirectory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// A lazily opened directory. It uses a file descriptor only while a [`DirectoryHandle`] to it
/// exists, so any number of references can be queued.
#[derive(Debug)]
pub(crate) struct DirectoryRef {
    parent: Option<Arc<DirectoryRef>>,
    /// The path relative to `parent`, or to the working directory if there is no parent.
    name: Box<[u8]>,
    /// True if `name` is a path that the user gave, in which symlinks are followed.
    is_user_path: bool,
    /// True if a path in which symlinks are followed must stay beneath its parent directory.
    is_confined: bool,
    /// True if a path that is resolved directly from this directory may contain only symlinks of
    /// root or the effective user.
    checks_symlink_owners: bool,
    keeps_parent_open: bool,
    cached_handle: Mutex<Weak<OpenDirectory>>,
}

/// How the symlinks in a path are resolved.
#[derive(Clone, Copy)]
enum Resolution {
    NoFollow,
    Follow,
    /// Follows symlinks, but fails if the path leaves the directory at which it starts.
    FollowBeneath,
}

impl DirectoryRef {
    /// Returns the base for the user's paths: the working directory, or a `root` to which they are
    /// confined.
    pub(crate) fn base(root: Option<&[u8]>) -> Arc<Self> {
        Arc::new(Self {
            parent: None,
            name: root.unwrap_or_default().into(),
            is_user_path: true,
            is_confined: root.is_some(),
            checks_symlink_owners: false,
            keeps_parent_open: FdBudget::from_rlimit().can_keep_parents_open(),
            cached_handle: Mutex::default(),
        })
    }

    /// Returns this directory as a base whose [paths](Self::resolve_path) cannot be opened if they
    /// contain a symlink of a user other than root and the effective one.
    pub(crate) fn with_symlink_owner_check(&self) -> Arc<Self> {
        Arc::new(Self {
            parent: self.parent.clone(),
            name: self.name.clone(),
            checks_symlink_owners: true,
            cached_handle: Mutex::default(),
            ..*self
        })
    }

    /// Refers to the subdirectory `name`. Opening it fails if `name` is a symlink.
    pub(crate) fn resolve_child(self: &Arc<Self>, name: &[u8]) -> Arc<Self> {
        Arc::new(self.new_descendant(name))
    }

    /// Refers to the directory at `path`, relative to this one. Opening it follows symlinks.
    pub(crate) fn resolve_path(self: &Arc<Self>, path: &[u8]) -> Arc<Self> {
        Arc::new(Self {
            is_user_path: true,
            ..self.new_descendant(path)
        })
    }

    fn new_descendant(self: &Arc<Self>, name: &[u8]) -> Self {
        Self {
            parent: Some(Arc::clone(self)),
            name: name.into(),
            is_user_path: false,
            is_confined: self.is_confined,
            checks_symlink_owners: false,
            keeps_parent_open: self.keeps_parent_open,
            cached_handle: Mutex::default(),
        }
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.is_confined
    }

    /// Iterates over this directory and its physical ancestors, with their inode IDs. Ends at the
    /// root, or before the first directory that cannot be opened.
    pub(crate) fn ancestors(self: &Arc<Self>) -> impl Iterator<Item = (Arc<Self>, InodeId)> {
        let add_inode_id = |directory: Arc<Self>| {
            let inode_id = directory.open().and_then(Status::from_fd).ok()?.inode_id;
            Some((directory, inode_id))
        };
        let first = add_inode_id(Arc::clone(self));
        std::iter::successors(first, move |(directory, child_id)| {
            let parent = match &directory.parent {
                Some(parent) if !directory.is_user_path => Arc::clone(parent),
                // Confinement is checked for a whole path, so `..` is appended to the path.
                Some(parent) => parent.resolve_path(&join_path(&directory.name, b"..")),
                None => directory.resolve_path(b".."),
            };
            add_inode_id(parent).filter(|(_, parent_id)| parent_id != child_id)
        })
    }

    /// Returns the path of the entry `name`, for messages. It omits the root of a confined
    /// directory.
    pub(crate) fn format_path(&self, name: &[u8]) -> Vec<u8> {
        let directory_path = match &self.parent {
            Some(parent) => parent.format_path(&self.name),
            None => Vec::new(),
        };
        join_path(&directory_path, name)
    }

    /// Returns the path of the entry `name`, relative to the ancestor that was resolved directly from
    /// the [base](Self::base).
    pub(crate) fn format_relative_path(&self, name: &[u8]) -> Vec<u8> {
        match &self.parent {
            Some(parent) if parent.parent.is_some() => {
                join_path(&parent.format_relative_path(&self.name), name)
            }
            _ => name.to_vec(),
        }
    }

    /// Returns the existing handle, or opens the directory. A directory without read permission is
    /// opened only for path resolution.
    pub(crate) fn open(&self) -> io::Result<DirectoryHandle> {
        let mut cached_handle = lock_mutex(&self.cached_handle);
        if let Some(handle) = cached_handle.upgrade() {
            return Ok(handle);
        }
        let parent_handle = self.parent.as_deref().map(Self::open).transpose()?;
        let checks_owners = self.is_user_path
            && (self.parent.as_ref()).is_some_and(|parent| parent.checks_symlink_owners);
        let open_with = |access_flags: OFlags| {
            let flags = access_flags | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let resolution = self.choose_resolution(self.is_user_path);
            match &parent_handle {
                None => Ok(sys::open(dot_if_empty(&self.name), flags, Mode::empty())?),
                Some(parent) if checks_owners => {
                    open_checked_path(parent.as_fd(), &self.name, flags, resolution)
                }
                Some(parent) => open_at(parent.as_fd(), &self.name, flags, resolution),
            }
        };
        let descriptor = match open_with(OFlags::RDONLY) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::ACCESS) => {
                open_with(PATH_ONLY_FLAGS)?
            }
            result => result?,
        };
        let handle = Arc::new(OpenDirectory {
            descriptor,
            _parent_handle: parent_handle.filter(|_| self.keeps_parent_open),
        });
        *cached_handle = Arc::downgrade(&handle);
        Ok(handle)
    }

    /// Opens the regular file `name` for reading.
    pub(crate) fn open_file(
        &self,
        name: &[u8],
        follow_symlinks: bool,
    ) -> io::Result<(File, Status)> {
        let resolution = self.choose_resolution(follow_symlinks);
        require_regular_file(self.open_entry(name, OFlags::RDONLY, resolution)?)
    }

    /// Opens the device `name` for reading. The status has the length of the device's content.
    pub(crate) fn open_device(
        &self,
        name: &[u8],
        follow_symlinks: bool,
    ) -> io::Result<(File, Status)> {
        let resolution = self.choose_resolution(follow_symlinks);
        require_device(self.open_entry(name, OFlags::RDONLY, resolution)?)
    }

    /// Opens `name` for reading, unless it is a symlink. The caller must check the file's type.
    pub(crate) fn open_file_unchecked(&self, name: &[u8]) -> io::Result<File> {
        self.open_entry(name, OFlags::RDONLY, Resolution::NoFollow)
    }

    /// Opens the regular file `name` for reading and writing, without following a symlink.
    pub(crate) fn open_file_writable(&self, name: &[u8]) -> io::Result<(File, Status)> {
        require_regular_file(self.open_entry(name, OFlags::RDWR, Resolution::NoFollow)?)
    }

    /// Opens the block device `name` without following a symlink. On Linux, it fails with `EBUSY`
    /// if the device is mounted or otherwise claimed.
    pub(crate) fn claim_device(
        &self,
        name: &[u8],
        access_mode: OFlags,
    ) -> io::Result<(File, Status)> {
        require_device(self.open_entry(name, access_mode | OFlags::EXCL, Resolution::NoFollow)?)
    }

    fn open_entry(&self, name: &[u8], flags: OFlags, resolution: Resolution) -> io::Result<File> {
        let handle = self.open()?;
        open_at(handle.as_fd(), name, flags | SAFE_OPEN_FLAGS, resolution).map(File::from)
    }

    /// Reads the status of the entry `name`. `handle` must be this directory's.
    pub(crate) fn read_status(
        &self,
        handle: &DirectoryHandle,
        name: &[u8],
        follow_symlinks: bool,
    ) -> io::Result<Status> {
        match self.choose_resolution(follow_symlinks) {
            Resolution::NoFollow => Node::Entry(handle.as_fd(), name).read_status(),
            Resolution::Follow => read_status(handle.as_fd(), name, AtFlags::empty()),
            resolution @ Resolution::FollowBeneath => {
                let flags = PATH_ONLY_FLAGS | OFlags::CLOEXEC;
                Status::from_fd(open_at(handle.as_fd(), name, flags, resolution)?)
            }
        }
    }

    fn choose_resolution(&self, follow_symlinks: bool) -> Resolution {
        if !follow_symlinks {
            Resolution::NoFollow
        } else if self.is_confined {
            Resolution::FollowBeneath
        } else {
            Resolution::Follow
        }
    }
}

/// Opens a new, readable descriptor for `directory`, with its own offset and locks.
pub(crate) fn reopen_directory(directory: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(sys::openat(directory, ".", flags, Mode::empty())?)
}

/// Returns up to `max_len` bytes of the regular file `name`, without following a symlink.
pub(crate) fn read_file_start(
    directory: impl AsFd,
    name: &[u8],
    max_len: u64,
) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | SAFE_OPEN_FLAGS;
    let descriptor = open_at(directory.as_fd(), name, flags, Resolution::NoFollow)?;
    let (file, _) = require_regular_file(descriptor.into())?;
    let mut content = Vec::new();
    file.take(max_len).read_to_end(&mut content)?;
    Ok(content)
}

/// Keeps reads of `file` from updating its access time, if this process is permitted to.
pub(crate) fn suppress_atime_updates(file: &File) {
    let _ = sys::fcntl_setfl(file, OFlags::NONBLOCK | NO_ATIME_FLAGS);
}

fn require_regular_file(file: File) -> io::Result<(File, Status)> {
    let status = Status::read_uncached(&file)?;
    match status.kind {
        Kind::File => Ok((file, status)),
        Kind::Directory => Err(Errno::ISDIR.into()),
        _ => Err(io::Error::other("not a regular file")),
    }
}

fn require_device(file: File) -> io::Result<(File, Status)> {
    let status = Status::from_fd(&file)?;
    if !status.kind.is_device() {
        return Err(io::Error::other("not a device"));
    }
    let len = sys::seek(&file, sys::SeekFrom::End(0))?;
    sys::seek(&file, sys::SeekFrom::Start(0))?;
    Ok((file, Status { len, ..status }))
}

fn dot_if_empty(path: &[u8]) -> &[u8] {
    if path.is_empty() { b"." } else { path }
}

/// An absolute `path` starts at the root of the confinement too.
fn to_confined_path(path: &[u8]) -> &[u8] {
    let slash_count = path.iter().take_while(|&&byte| byte == b'/').count();
    dot_if_empty(&path[slash_count..])
}

/// Like [`open_at`] for a directory, but fails at a symlink of an untrusted user.
fn open_checked_path(
    parent: BorrowedFd,
    path: &[u8],
    flags: OFlags,
    resolution: Resolution,
) -> io::Result<OwnedFd> {
    if !matches!(resolution, Resolution::FollowBeneath) {
        return open_with_trusted_symlinks(parent, path, flags);
    }
    let confined = open_at(parent, path, flags, resolution)?;
    let checked = open_with_trusted_symlinks(parent, to_confined_path(path), flags)?;
    if Status::from_fd(&confined)?.inode_id != Status::from_fd(checked)?.inode_id {
        return Err(io::Error::other("the path changed while it was resolved"));
    }
    Ok(confined)
}

fn open_at(
    parent: BorrowedFd,
    path: &[u8],
    flags: OFlags,
    resolution: Resolution,
) -> io::Result<OwnedFd> {
    let open_path = |path, flags| Ok(sys::openat(parent, path, flags, Mode::empty())?);
    match resolution {
        Resolution::NoFollow => open_path(path, flags | OFlags::NOFOLLOW),
        Resolution::Follow => open_path(dot_if_empty(path), flags),
        Resolution::FollowBeneath => open_beneath(parent, to_confined_path(path), flags),
    }
}
