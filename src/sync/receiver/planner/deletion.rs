//! Decides which entries are extraneous, and when the writer deletes them.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::destination_root::DestinationRoot;
use super::open_directory::OpenDirectory;
use crate::fs::{Kind, NameList, Status};
use crate::sync::context::SessionContext;
use crate::sync::event::{Event, Notice};
use crate::sync::file_list::Batch;
use crate::sync::options::{Delete, MissingSources};
use crate::sync::receiver::scheduler::JobTotals;
use crate::sync::receiver::transport::Transport;
use crate::sync::receiver::writer::{Deleter, DeletionBatch, DestinationWriter, MtimeAction};

/// The space that a file may take beyond its length.
const FILE_OVERHEAD_BYTES: u64 = 4 << 10;
const FREE_SPACE_MARGIN: u64 = 1 << 20;

pub(super) struct DeletionPlanner<'a> {
    session: &'a SessionContext<'a>,
    pub(super) deleter: Deleter<'a>,
    postponed: Vec<DeletionBatch>,
    /// Whether an extraneous file may still serve as the basis of a renamed one.
    detects_renames: bool,
    /// Set once part of the source could not be listed.
    is_stopped: bool,
}

impl<'a> DeletionPlanner<'a> {
    pub(super) fn new(
        writer: &'a DestinationWriter<'a>,
        transport: &'a dyn Transport,
        detects_renames: bool,
    ) -> Self {
        Self {
            session: writer.context().session,
            deleter: writer.new_deleter(transport),
            postponed: Vec::new(),
            detects_renames,
            is_stopped: false,
        }
    }

    /// Deletes, now or later, the entries of `current` that `batch` shows to be extraneous.
    pub(super) fn plan_batch(
        &mut self,
        current: &mut OpenDirectory,
        batch: &Batch,
        is_delete_pass: bool,
    ) {
        let options = self.session.options;
        let Some(timing) = options
            .delete
            .filter(|&timing| is_delete_pass || timing != Delete::Before)
        else {
            return;
        };
        if batch.has_errors {
            self.stop();
        }
        let names = current.take_extraneous_names(batch);
        if names.is_empty() || batch.has_errors || self.is_stopped {
            return;
        }
        let Some(filter) = current.deletion_filter.clone() else {
            return;
        };
        let mut deletion = DeletionBatch {
            directory: Arc::clone(&current.directory),
            filter,
            names,
        };
        if timing == Delete::During || timing == Delete::Whenever && !self.detects_renames {
            return self.deleter.delete_batch(&deletion, MtimeAction::Ignore);
        }
        if timing == Delete::Whenever {
            self.delete_old_backups(&mut deletion);
        }
        if !deletion.names.is_empty() {
            self.postponed.push(deletion);
        }
    }

    /// Takes the names that end with the backup suffix out of `deletion`, and deletes those that no
    /// rule protects. At the end of the run, such a name may have one of this run's backups.
    fn delete_old_backups(&mut self, deletion: &mut DeletionBatch) {
        let backup = self.session.options.backup.as_ref();
        let Some(backup) = backup.filter(|backup| backup.directory.is_none()) else {
            return;
        };
        let is_backup = |name: &&[u8]| name.ends_with(backup.suffix.as_bytes());
        let old_backups = DeletionBatch {
            directory: Arc::clone(&deletion.directory),
            filter: deletion.filter.clone(),
            names: deletion.names.iter().filter(is_backup).collect(),
        };
        if !old_backups.names.is_empty() {
            deletion.names = deletion
                .names
                .iter()
                .filter(|name| !is_backup(name))
                .collect();
            self.deleter.delete_batch(&old_backups, MtimeAction::Ignore);
        }
    }

    /// Removes the entry `name` of `parent`, which has `status`, for one of another type. Returns
    /// true if the name is free. A directory's contents are deleted only where `parent` allows
    /// deletion.
    pub(super) fn remove_conflicting_entry(
        &mut self,
        parent: &OpenDirectory,
        name: &[u8],
        status: &Status,
    ) -> bool {
        let content_filter = (parent.deletion_filter.as_ref()).filter(|_| self.deletes_contents());
        self.deleter
            .remove_conflicting_entry(&parent.directory, name, status, content_filter)
    }

    /// Returns true if a directory that is not extraneous may be deleted with its contents.
    fn deletes_contents(&self) -> bool {
        self.session.options.delete.is_some() || self.session.options.force
    }

    /// With `--delete-missing-args`, deletes the entry `name` of `parent`, whose source is missing.
    pub(super) fn plan_missing_source(&mut self, parent: &OpenDirectory, name: &[u8]) {
        if self.session.options.missing_sources != MissingSources::Delete || self.is_stopped {
            return;
        }
        let (Some(filter), Ok(Some(status))) = (&parent.deletion_filter, parent.find_entry(name))
        else {
            return;
        };
        let directory = &parent.directory;
        let is_empty = || {
            let handle = directory.location.resolve_child(name).open();
            (handle.and_then(NameList::read_directory)).is_ok_and(|names| names.is_empty())
        };
        if status.kind == Kind::Directory && !self.deletes_contents() && !is_empty() {
            let notice = Event::Notice(Notice::NotEmpty, directory.reported_path(name));
            return self.session.emit_event(notice);
        }
        let deletion = DeletionBatch {
            directory: Arc::clone(directory),
            filter: filter.clone(),
            names: [name].into_iter().collect(),
        };
        self.deleter.delete_batch(&deletion, MtimeAction::Ignore);
    }

    /// Runs the deletions that were postponed only for rename detection, if the jobs `in_flight`
    /// might not fit on the disk without them.
    pub(super) fn ensure_free_space(&mut self, in_flight: JobTotals) {
        if self.session.options.delete != Some(Delete::Whenever) {
            return;
        }
        let Some(deletion) = self.postponed.last() else {
            return;
        };
        let Ok(space) = deletion
            .directory
            .open()
            .and_then(|handle| Ok(rustix::fs::fstatvfs(handle)?))
        else {
            return;
        };
        let available_bytes = space.f_bavail.saturating_mul(space.f_frsize);
        let required_bytes = (in_flight.byte_count)
            .saturating_add(in_flight.file_count * FILE_OVERHEAD_BYTES)
            .saturating_add(FREE_SPACE_MARGIN);
        if available_bytes < required_bytes {
            log::debug!(
                "deleting early: {available_bytes} bytes are free, and {required_bytes} may be needed"
            );
            self.run_postponed(MtimeAction::Restore);
        }
    }

    /// Runs the deletions of `--delete-before`.
    pub(super) fn finish_delete_pass(&mut self) {
        self.run_postponed(MtimeAction::Ignore);
    }

    /// Stops deleting after an error in the source, unless errors are ignored.
    pub(super) fn stop(&mut self) {
        let options = self.session.options;
        if options.ignore_errors || std::mem::replace(&mut self.is_stopped, true) {
            return;
        }
        self.session
            .emit_event(Event::Notice(Notice::DeletionStopped, Vec::new()));
        if matches!(options.delete, Some(Delete::Before | Delete::After)) {
            self.postponed.clear();
        }
    }

    /// Runs the deletions that wait for the end of the run.
    pub(super) fn finish(&mut self, root: &DestinationRoot, has_failed_transfer: bool) {
        if self.session.options.delete != Some(Delete::After) || self.postponed.is_empty() {
            return self.run_postponed(MtimeAction::Restore);
        }
        // `--delete-after` obeys the `dir-merge` files as the transfer has left them.
        let Some(root_filter) = root.load_deletion_filter(self.session) else {
            return;
        };
        // A file that is missing from the destination may be one that protects others.
        if has_failed_transfer && root_filter.has_dir_merge_rules() {
            self.stop();
        }
        for mut deletion in std::mem::take(&mut self.postponed) {
            if root_filter.has_dir_merge_rules() {
                match deletion.directory.load_filter(&root_filter) {
                    Ok(filter) => deletion.filter = filter,
                    Err(problem) => {
                        self.session.report_problem(problem);
                        continue;
                    }
                }
            }
            self.deleter.delete_batch(&deletion, MtimeAction::Restore);
        }
    }

    fn run_postponed(&mut self, mtime_action: MtimeAction) {
        for deletion in std::mem::take(&mut self.postponed) {
            self.deleter.delete_batch(&deletion, mtime_action);
        }
    }
}
