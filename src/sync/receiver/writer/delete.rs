//! Deletes extraneous entries, and entries whose type conflicts with the source's.

use std::cmp::Ordering;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::fs::{AtFlags, unlinkat};
use rustix::io::Errno;

use super::backup_pin::{find_pin, is_pin_name};
use super::marker::SourceDirectoryDetector;
use super::state::{MtimeAction, WriterState};
use crate::fs::{DirectoryHandle, Kind, NameList, Node, Status, is_temp_name};
use crate::printable::Printable;
use crate::sync::error::{IoContext, IoError};
use crate::sync::event::{Action, Counts, Differences, Event, Item, Notice};
use crate::sync::file_list::{SourceDirectory, compare_visit_order};
use crate::sync::filter::{Filter, PathKind};
use crate::sync::options::Report;
use crate::sync::receiver::directory::DestinationDirectory;

/// The longest path that a file list can hold is no deeper.
const MAX_DEPTH: usize = 2048;

/// Backs up an entry before its deletion, and returns true if that has removed its name. It is a
/// hook because the backup code itself deletes conflicting directories.
type BackupHook =
    fn(&WriterState, &Arc<DestinationDirectory>, &[u8], &Status) -> Result<bool, IoError>;

pub(crate) struct Deleter<'a> {
    state: &'a WriterState<'a>,
    backup_hook: Option<BackupHook>,
    source_detector: Option<SourceDirectoryDetector<'a>>,
    counts: DeletionCounts,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct DeletionCounts {
    pub(crate) deleted: Counts,
    /// The entries that `--max-delete` has kept.
    pub(crate) skipped_count: u64,
}

/// The entries of one directory that the source does not have.
pub(crate) struct DeletionBatch {
    pub(crate) directory: Arc<DestinationDirectory>,
    /// The rules that protect entries of `directory`.
    pub(crate) filter: Filter,
    pub(crate) names: NameList,
}

/// The result for several entries is the greatest of theirs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DeleteResult {
    Deleted,
    /// Only `--max-delete` has kept something.
    OverLimit,
    Kept,
}

/// An open directory whose entries are being deleted.
struct DeletionScope<'s> {
    directory: &'s Arc<DestinationDirectory>,
    handle: &'s DirectoryHandle,
    device: u64,
    filter: &'s Filter,
    /// 0 for a directory that stays, and above that for one that is itself being deleted.
    depth: usize,
}

/// An entry to delete. They sort in rsync's order: directories first, and each kind in reverse.
struct Candidate<'n> {
    name: &'n [u8],
    is_directory: bool,
}

impl Candidate<'_> {
    fn compare_deletion_order(&self, other: &Self) -> Ordering {
        other.is_directory.cmp(&self.is_directory).then_with(|| {
            if self.is_directory {
                compare_visit_order(other.name, self.name)
            } else {
                other.name.cmp(self.name)
            }
        })
    }
}

impl<'a> Deleter<'a> {
    pub(super) fn new(state: &'a WriterState<'a>) -> Self {
        Self {
            state,
            backup_hook: None,
            source_detector: None,
            counts: DeletionCounts::default(),
        }
    }

    pub(super) fn with_backup_hook(mut self, hook: BackupHook) -> Self {
        self.backup_hook = Some(hook);
        self
    }

    pub(super) fn with_source_detector(mut self, detector: SourceDirectoryDetector<'a>) -> Self {
        self.source_detector = Some(detector);
        self
    }

    pub(crate) fn add_source_directories(&mut self, directories: Vec<SourceDirectory>) {
        if let Some(detector) = &mut self.source_detector {
            detector.source_directories.extend(directories);
        }
    }

    pub(crate) fn counts(&self) -> DeletionCounts {
        self.counts
    }

    pub(crate) fn delete_batch(&mut self, batch: &DeletionBatch, mtime_action: MtimeAction) {
        let state = self.state;
        let directory = &batch.directory;
        let result = state.modify_directory(directory, mtime_action, |handle, status| {
            let scope = DeletionScope {
                directory,
                handle,
                device: status.inode_id.device,
                filter: &batch.filter,
                depth: 0,
            };
            Ok(self.delete_entries(&scope, &batch.names))
        });
        state.durability.add_changed_directory(directory);
        if let Err(error) = result {
            state.report_error(directory, b"", error);
        }
    }

    /// Removes the entry `name`, which has `status`, so that one of another type can be created. A
    /// directory's contents are deleted only under a `content_filter`. Returns true if the name is
    /// free, and otherwise reports the error.
    pub(crate) fn remove_conflicting_entry(
        &mut self,
        directory: &Arc<DestinationDirectory>,
        name: &[u8],
        status: &Status,
        content_filter: Option<&Filter>,
    ) -> bool {
        let result = match self.prepare_conflicting_entry(directory, name, status, content_filter) {
            Ok(()) => directory
                .open()
                .context("open the parent directory")
                .and_then(|handle| self.unlink_entry(directory, &handle, name, status)),
            Err(reason) => Err(IoError::new(
                "replace it with an entry of another type",
                io::Error::other(reason),
            )),
        };
        result
            .map_err(|error| self.state.report_error(directory, name, error))
            .is_ok()
    }

    /// Empties a conflicting directory if that is allowed. The error says why the entry must stay.
    fn prepare_conflicting_entry(
        &mut self,
        directory: &Arc<DestinationDirectory>,
        name: &[u8],
        status: &Status,
        content_filter: Option<&Filter>,
    ) -> Result<(), &'static str> {
        if self.is_protected(status) {
            return Err("it is a source of the transfer, or its backup or temporary directory");
        }
        if status.kind != Kind::Directory {
            return Ok(());
        }
        if let Some(filter) = content_filter {
            return match self.empty_directory(directory, filter, name, 1) {
                DeleteResult::Deleted => Ok(()),
                _ => Err("the directory has entries that are protected or could not be deleted"),
            };
        }
        match directory
            .location
            .resolve_child(name)
            .open()
            .and_then(NameList::read_directory)
        {
            Ok(names) if names.is_empty() => Ok(()),
            _ if self.state.context.policy.has_force_option => {
                Err("the directory is not empty; use --force to delete it")
            }
            _ => Err("the directory is not empty, and this command deletes nothing"),
        }
    }

    fn is_protected(&self, status: &Status) -> bool {
        self.state.context.is_source(status.inode_id)
            || self.state.backup_root.identity.get() == Some(&status.inode_id)
            || (self.state.temp_directory.get())
                .is_some_and(|directory| directory.parent_identity == status.inode_id)
    }

    fn delete_entries(&mut self, scope: &DeletionScope, names: &NameList) -> DeleteResult {
        let read_status = |name| Node::Entry(scope.handle.as_fd(), name).read_status();
        let mut candidates: Vec<Candidate> = names
            .iter()
            .map(|name| Candidate {
                name,
                is_directory: read_status(name).is_ok_and(|status| status.kind == Kind::Directory),
            })
            .collect();
        candidates.sort_unstable_by(Candidate::compare_deletion_order);
        let mut total_result = DeleteResult::Deleted;
        for candidate in candidates {
            let status = read_status(candidate.name);
            if self.state.context.session.check_cancelled().is_err() {
                return DeleteResult::Kept;
            }
            let result = match status {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => DeleteResult::Deleted,
                _ if is_excluded(scope, &candidate) => DeleteResult::Kept,
                Ok(status) if self.must_keep(scope, &candidate, &status) => DeleteResult::Kept,
                Ok(status) => self.delete_entry(scope, candidate.name, &status),
                Err(cause) => {
                    let error = IoError::new("stat the entry", cause);
                    self.state
                        .report_error(scope.directory, candidate.name, error);
                    DeleteResult::Kept
                }
            };
            total_result = total_result.max(result);
        }
        total_result
    }

    /// Returns true for a source, the backup directory, a pinned backup, an alias of a listed name,
    /// and with `-x` a mount point.
    fn must_keep(&self, scope: &DeletionScope, candidate: &Candidate, status: &Status) -> bool {
        let is_other_file_system = self.state.options.one_file_system > 0
            && (status.inode_id.device != scope.device || status.is_mount_point);
        if candidate.is_directory && is_other_file_system {
            let context = &self.state.context;
            context.report_detail(Notice::KeptMountPoint, scope.directory, candidate.name);
            return true;
        }
        let options = self.state.options;
        let may_fold_names = scope.directory.may_fold_names;
        let is_pinned = options.backup.is_some()
            && status.kind == Kind::File
            && (is_pin_name(candidate.name)
                || find_pin(options, scope.handle, candidate.name, may_fold_names).is_some());
        self.is_protected(status)
            || is_pinned
            || scope
                .directory
                .aliased_entries
                .contains(candidate.name, status)
            || candidate.is_directory
                && self
                    .state
                    .backup_root
                    .may_be_alias(scope.directory, candidate.name)
    }

    fn delete_entry(
        &mut self,
        scope: &DeletionScope,
        name: &[u8],
        status: &Status,
    ) -> DeleteResult {
        let state = self.state;
        let session = state.context.session;
        let directory = scope.directory;
        let report_not_empty = || {
            session.emit_event(Event::Notice(
                Notice::NotEmpty,
                directory.reported_path(name),
            ))
        };
        if status.kind == Kind::Directory {
            let result = self.empty_directory(directory, scope.filter, name, scope.depth + 1);
            if result != DeleteResult::Deleted {
                report_not_empty();
                return result;
            }
        }
        let is_at_limit = (state.options.max_delete)
            .is_some_and(|max_count| self.counts.deleted.total() >= max_count);
        if is_at_limit && !is_temp_name(name) {
            self.counts.skipped_count += 1;
            return DeleteResult::OverLimit;
        }
        if let Err(error) = self.unlink_entry(directory, scope.handle, name, status) {
            if error.source.kind() == io::ErrorKind::DirectoryNotEmpty {
                // It contains the backups of its former entries.
                report_not_empty();
            } else {
                state.report_error(directory, name, error);
            }
            return DeleteResult::Kept;
        }
        if !is_temp_name(name) {
            self.counts.deleted.increment(status.kind);
            if state.options.report > Report::Nothing {
                let item = to_deleted_item(directory.reported_path(name), status);
                session.emit_event(Event::Item(item));
            }
        }
        DeleteResult::Deleted
    }

    /// Deletes the contents of the subdirectory `name` of `parent`. `parent_filter` has the rules
    /// of `parent`.
    fn empty_directory(
        &mut self,
        parent: &Arc<DestinationDirectory>,
        parent_filter: &Filter,
        name: &[u8],
        depth: usize,
    ) -> DeleteResult {
        let state = self.state;
        let mut directory = parent.new_child(name, parent.location.resolve_child(name));
        let handle = directory.open();
        let status = handle.as_ref().ok().and_then(|handle| {
            let status = Status::from_fd(handle).ok()?;
            directory.set_status(handle, &status, state.context.metadata.group_id);
            Some(status)
        });
        let directory = Arc::new(directory);
        if let Some(status) = status
            && let Some(detector) = &mut self.source_detector
            && detector.is_source(&directory, &status)
        {
            return DeleteResult::Kept;
        }
        let result = state.modify_directory(&directory, MtimeAction::Ignore, |handle, status| {
            if depth > MAX_DEPTH {
                let cause = format!("it is more than {MAX_DEPTH} directories deep");
                return Err(IoError::new(
                    "delete the directory",
                    io::Error::other(cause),
                ));
            }
            let names = NameList::read_directory(handle).context("read the directory")?;
            let filter = match parent_filter
                .to_subdirectory(name)
                .load_merge_files(&directory.location)
            {
                Ok(filter) => filter,
                Err(problem) => {
                    state.context.session.report_problem(problem);
                    return Ok(DeleteResult::Kept);
                }
            };
            let scope = DeletionScope {
                directory: &directory,
                handle,
                device: status.inode_id.device,
                filter: &filter,
                depth,
            };
            Ok(self.delete_entries(&scope, &names))
        });
        let result = result.unwrap_or_else(|error| {
            state.report_error(&directory, b"", error);
            DeleteResult::Kept
        });
        // The removal of the directory itself becomes durable with the flush of its parent.
        let may_stay = result != DeleteResult::Deleted
            || state.options.backup.is_some()
            || state.options.max_delete.is_some();
        if may_stay {
            state.durability.add_changed_directory(&directory);
        }
        result
    }

    fn unlink_entry(
        &self,
        directory: &Arc<DestinationDirectory>,
        handle: &DirectoryHandle,
        name: &[u8],
        status: &Status,
    ) -> Result<(), IoError> {
        if self.state.is_dry_run {
            return Ok(());
        }
        log::debug!(
            "deleting {}",
            Printable(&directory.location.format_path(name))
        );
        directory.mark_modified();
        if let Some(back_up) = self.backup_hook
            && back_up(self.state, directory, name, status)?
        {
            return Ok(());
        }
        let flags = if status.kind == Kind::Directory {
            AtFlags::REMOVEDIR
        } else {
            AtFlags::empty()
        };
        match unlinkat(handle, name, flags) {
            Err(Errno::NOENT) => Ok(()),
            result => result.context("delete the entry"),
        }
    }
}

/// Perishable rules protect nothing in a directory that is itself being deleted.
fn is_excluded(scope: &DeletionScope, candidate: &Candidate) -> bool {
    let subject = PathKind::from_is_directory(candidate.is_directory);
    if scope.depth == 0 {
        scope.filter.is_excluded(candidate.name, subject)
    } else {
        scope
            .filter
            .is_excluded_ignoring_perishable(candidate.name, subject)
    }
}

fn to_deleted_item(path: Vec<u8>, status: &Status) -> Item {
    Item {
        path,
        kind: status.kind,
        action: Action::Deleted,
        differences: Differences::default(),
        target: None,
        len: status.len,
        literal: 0,
        mode: status.mode,
        owner: None,
        group: None,
        modified: status.mtime,
        checksum: None,
    }
}
