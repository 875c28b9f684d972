//! A directory of the destination, with the state that the planner and the writer share about it.

mod backup_state;
mod spelling;
mod stale_files;

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

pub(super) use backup_state::{BackupDirectory, BackupState, ReservedNames, to_name_key};
pub(super) use spelling::{AliasedEntries, Spelling};
pub(super) use stale_files::{LOCK_FILE_SEED, RSYNC_STAGING_NAME, StaleTempFiles};

use crate::fs::{
    DirectoryHandle, DirectoryRef, InodeId, NameList, Node, Status, Volume, get_last_component,
    is_canonically_equivalent, join_path, reopen_directory,
};
use crate::sync::error::IoError;
use crate::sync::event::Problem;
use crate::sync::file_list::NO_ID;
use crate::sync::filter::Filter;

const SET_GROUP_ID: u32 = 0o2000;

pub(crate) struct DestinationDirectory {
    /// `None` for the root of the destination.
    pub(super) parent: Option<Arc<DestinationDirectory>>,
    pub(super) location: Arc<DirectoryRef>,
    /// The path relative to the root.
    pub(super) path: Vec<u8>,
    /// If a single source is copied to another name: the source's name, which reports use.
    pub(super) source_name: Option<Box<[u8]>>,
    pub(super) volume: Volume,
    /// `None` if the directory does not exist.
    pub(super) identity: Option<InodeId>,
    /// The group that a new file in this directory gets.
    pub(super) default_group: u32,
    /// Whether two different names may refer to one entry.
    pub(super) may_fold_names: bool,
    pub(super) aliased_entries: AliasedEntries,
    pub(super) backups: BackupState,
    pub(super) stale_files: Mutex<StaleTempFiles>,
    is_modified: AtomicBool,
}

impl DestinationDirectory {
    pub(super) fn new_root(location: Arc<DirectoryRef>, source_name: Option<Box<[u8]>>) -> Self {
        Self {
            parent: None,
            location,
            path: Vec::new(),
            source_name,
            volume: Volume::default(),
            identity: None,
            default_group: NO_ID,
            may_fold_names: false,
            aliased_entries: AliasedEntries::default(),
            backups: BackupState::default(),
            stale_files: Mutex::default(),
            is_modified: AtomicBool::new(false),
        }
    }

    pub(super) fn new_child(self: &Arc<Self>, name: &[u8], location: Arc<DirectoryRef>) -> Self {
        Self {
            parent: Some(Arc::clone(self)),
            path: self.reported_path(name),
            volume: self.volume.clone(),
            ..Self::new_root(location, None)
        }
    }

    /// Records that the directory exists with `status`. `process_group` is the effective group ID.
    pub(super) fn set_status(
        &mut self,
        handle: &DirectoryHandle,
        status: &Status,
        process_group: u32,
    ) {
        if self.is_root() || self.volume.device != status.inode_id.device {
            self.volume = Volume::open(handle, status.inode_id.device);
        }
        self.identity = Some(status.inode_id);
        self.may_fold_names = self.volume.may_fold_names(handle);
        self.default_group = if status.mode & SET_GROUP_ID == 0 {
            process_group
        } else {
            status.group
        };
    }

    pub(super) fn is_root(&self) -> bool {
        self.parent.is_none()
    }

    pub(super) fn root(self: &Arc<Self>) -> &Arc<Self> {
        let mut directory = self;
        while let Some(parent) = &directory.parent {
            directory = parent;
        }
        directory
    }

    /// This directory, and each one above it up to the root.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |directory| directory.parent.as_deref())
    }

    /// Returns this directory's rules, with the `dir-merge` files below the root as they are now.
    pub(super) fn load_filter(&self, root_filter: &Filter) -> Result<Filter, Problem> {
        let ancestors: Vec<_> = self.ancestors().collect();
        let mut filter = root_filter.clone();
        for ancestor in ancestors.into_iter().rev().skip(1) {
            filter = filter
                .to_subdirectory(get_last_component(&ancestor.path))
                .load_merge_files(&ancestor.location)?;
        }
        Ok(filter)
    }

    /// Opens the directory. While the handle is held, further calls make no system call.
    pub(crate) fn open(&self) -> io::Result<DirectoryHandle> {
        self.location.open()
    }

    /// The path under which the entry `name` is reported. An empty `name` is the directory itself.
    pub(super) fn reported_path(&self, name: &[u8]) -> Vec<u8> {
        let source_name = self.source_name.as_deref().filter(|_| !name.is_empty());
        let path = join_path(&self.path, source_name.unwrap_or(name));
        if path.is_empty() { b".".into() } else { path }
    }

    pub(super) fn to_problem(&self, name: &[u8], message: impl std::fmt::Display) -> Problem {
        Problem::new(self.location.format_path(name), message)
    }

    pub(super) fn read_status(&self, name: &[u8]) -> io::Result<Status> {
        Node::Entry(self.open()?.as_fd(), name).read_status()
    }

    /// Lists the directory through a new descriptor, which leaves the shared one's offset alone.
    pub(super) fn read_names(&self) -> io::Result<NameList> {
        NameList::read_directory(reopen_directory(self.open()?)?)
    }

    /// Fails if `name`, which was absent at planning time, now resolves to an entry with another
    /// spelling.
    pub(super) fn check_new_name(&self, name: &[u8]) -> Result<(), IoError> {
        let is_alias = self.may_fold_names
            && self.read_status(name).is_ok()
            && self.read_names().is_ok_and(|names| {
                !names
                    .iter()
                    .any(|other| is_canonically_equivalent(other, name))
            });
        if is_alias {
            Err(Spelling::Unknown.to_error())
        } else {
            Ok(())
        }
    }

    /// Records that an entry may have been added or removed, which changes the directory's mtime.
    pub(super) fn mark_modified(&self) {
        self.is_modified.store(true, Relaxed);
    }

    pub(super) fn is_modified(&self) -> bool {
        self.is_modified.load(Relaxed)
    }
}
