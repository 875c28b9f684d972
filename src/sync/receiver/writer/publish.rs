//! Renames complete entries to their final names. The order is: flush, backup, rename.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::{AtFlags, unlinkat};

use super::backup::{BackupCause, BackupWriter};
use super::directories::OpenedDirectory;
use super::outcome::{FinishedJob, Outcome, WrittenFile};
use super::state::WriterState;
use super::temp_path::{DropAction, TempPath};
use crate::concurrency::lock_mutex;
use crate::fs::{FlushBatch, FlushError, Node, Status, UnflushedFile};
use crate::sync::error::{Error, IoError};
use crate::sync::receiver::directory::RSYNC_STAGING_NAME;
use crate::sync::receiver::target::Target;
use crate::sync::receiver::transfer::Transfer;

/// Whether, with `-b`, the entry under a name is backed up before it is replaced.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BackupPolicy {
    Create,
    /// The entry is replaced by a copy of itself.
    Skip,
    /// The entry with this content stamp has its backup already.
    SkipIfStamp(u64),
}

pub(crate) struct Publisher<'a> {
    state: &'a WriterState<'a>,
    backups: BackupWriter<'a>,
}

fn iter_results(jobs: &mut [FinishedJob]) -> impl Iterator<Item = &mut (Transfer, Outcome)> {
    jobs.iter_mut().flat_map(|job| &mut job.results)
}

impl<'a> Publisher<'a> {
    pub(super) fn new(state: &'a WriterState<'a>) -> Self {
        Self {
            state,
            backups: BackupWriter::new(state),
        }
    }

    /// Renames `temp_path` to the target's name. The entry that has that name by now is first
    /// backed up according to `policy`.
    pub(super) fn publish_entry(
        &self,
        temp_path: TempPath,
        target: &Target,
        policy: BackupPolicy,
    ) -> Result<(), IoError> {
        if target.replaced_stamp.is_none() {
            target.parent.check_new_name(&target.name)?;
        }
        let is_needed = |status: &Status| match policy {
            BackupPolicy::Skip => false,
            BackupPolicy::SkipIfStamp(stamp) if stamp == status.to_content_stamp() => false,
            BackupPolicy::SkipIfStamp(_) | BackupPolicy::Create => {
                self.backups.is_backup_needed(target, &temp_path, status)
            }
        };
        self.backups.back_up_durably(
            &target.parent,
            &target.name,
            BackupCause::Replacement,
            is_needed,
        )?;
        temp_path.rename_to(&target.parent, &target.name)
    }

    /// Makes the written files of `jobs` durable, and returns the jobs. After an error, it removes
    /// all their temporary files: data that the disk has lost may still be in the page cache, and
    /// must not be resumed.
    pub(crate) fn flush_jobs(&self, mut jobs: Vec<FinishedJob>) -> Result<Vec<FinishedJob>, Error> {
        let files = iter_results(&mut jobs).filter_map(|(transfer, outcome)| match outcome {
            Outcome::Written(written) => Some((&transfer.target, written.unflushed.take()?)),
            _ => None,
        });
        let Err((target, cause)) = UnflushedFile::flush_all(files.collect()) else {
            return Ok(jobs);
        };
        let path = target.parent.location.format_path(&target.name);
        for (_, outcome) in iter_results(&mut jobs) {
            if let Outcome::Written(written) = outcome
                && let Some(temp_path) = &mut written.temp_path
            {
                temp_path.drop_action = DropAction::Remove;
            }
        }
        Err(FlushError { path, cause }.into())
    }

    /// Publishes the written files of `jobs`, and updates their outcomes. With `--delay-updates`,
    /// files under temporary names stay [`Outcome::Written`].
    pub(crate) fn publish_jobs(&self, jobs: &mut [FinishedJob]) {
        let delays_updates = self.state.options.delay_updates;
        if !delays_updates {
            self.back_up_replaced_files(iter_results(jobs));
        }
        let mut _directory_handle = None;
        for (transfer, outcome) in iter_results(jobs) {
            let Outcome::Written(WrittenFile { temp_path, .. }) = outcome else {
                continue;
            };
            if delays_updates && let Some(temp_path) = temp_path {
                temp_path.release_directory();
                continue;
            }
            _directory_handle = transfer.target.parent.open().ok();
            *outcome = match self.publish_file(transfer, temp_path.take()) {
                Ok(()) => Outcome::Published,
                // Another run has resumed or removed the temporary file.
                Err(error) if error.source.kind() == io::ErrorKind::NotFound => Outcome::Retry,
                Err(error) => {
                    self.state.report_target_error(&transfer.target, error);
                    Outcome::Failed
                }
            };
        }
    }

    /// Publishes a file that `--delay-updates` has held, and updates `outcome`. There is no retry.
    pub(crate) fn publish_delayed_file(&self, transfer: &mut Transfer, outcome: &mut Outcome) {
        let Outcome::Written(written) = outcome else {
            return;
        };
        *outcome = match self.publish_file(transfer, written.temp_path.take()) {
            Ok(()) => {
                self.remove_rsync_staged_file(&transfer.target);
                Outcome::Published
            }
            Err(error) => {
                self.state.report_target_error(&transfer.target, error);
                Outcome::Failed
            }
        };
    }

    /// Removes the copy of `target` that an interrupted `rsync --delay-updates` has left, and the
    /// staging directory once it is empty. Errors are ignored, as the update is complete.
    fn remove_rsync_staged_file(&self, target: &Target) {
        let parent = &target.parent;
        if lock_mutex(&parent.stale_files).has_stale_rsync_staging()
            && let Ok(handle) = parent.open()
            && let Ok(staging) =
                OpenedDirectory::open(&parent.location.resolve_child(RSYNC_STAGING_NAME))
            && !self.state.context.is_source(staging.status.inode_id)
            && let Ok(status) = Node::Entry(staging.handle.as_fd(), &target.name).read_status()
            && !self.state.context.is_source(status.inode_id)
        {
            let _ = unlinkat(&staging.handle, &*target.name, AtFlags::empty());
            let _ = unlinkat(handle, RSYNC_STAGING_NAME, AtFlags::REMOVEDIR);
        }
    }

    /// Backs up what the written files among `results` will replace, with one flush for all. A
    /// backup that fails here is attempted again, and reported, when its file is published.
    pub(crate) fn back_up_replaced_files<'r>(
        &self,
        results: impl Iterator<Item = &'r mut (Transfer, Outcome)>,
    ) {
        if self.state.options.backup.is_none() {
            return;
        }
        let mut flush = FlushBatch::default();
        let mut backed_up = Vec::new();
        for (transfer, outcome) in results {
            let Outcome::Written(WrittenFile {
                temp_path: Some(temp_path),
                ..
            }) = outcome
            else {
                continue;
            };
            let target = &transfer.target;
            let is_needed = |status: &Status| {
                !transfer.only_breaks_links()
                    && self.backups.is_backup_needed(target, temp_path, status)
            };
            let cause = BackupCause::Replacement;
            if let Ok(stamp) =
                self.backups
                    .back_up(&target.parent, &target.name, cause, is_needed, &mut flush)
            {
                backed_up.push((transfer, stamp));
            }
        }
        if let Err(error) = flush.flush_all() {
            return self.state.context.session.abort(error.into());
        }
        for (transfer, stamp) in backed_up {
            transfer.backed_up_stamp = stamp;
        }
    }

    /// `temp_path` is `None` for a file that was written in place.
    fn publish_file(
        &self,
        transfer: &mut Transfer,
        temp_path: Option<TempPath>,
    ) -> Result<(), IoError> {
        let target = &transfer.target;
        if transfer.link_target.is_some() {
            // Under its temporary name, no other run can have replaced the file.
            let status = match &temp_path {
                Some(temp_path) => temp_path.directory.read_status(&temp_path.name),
                None => target.read_status(),
            };
            transfer.result_stamp = status.ok().map(Status::to_content_stamp);
        }
        let policy = match transfer.backed_up_stamp {
            _ if transfer.only_breaks_links() => BackupPolicy::Skip,
            Some(stamp) => BackupPolicy::SkipIfStamp(stamp),
            None => BackupPolicy::Create,
        };
        if let Some(temp_path) = temp_path {
            self.publish_entry(temp_path, target, policy)?;
        }
        self.backups.unpin_backups(target);
        Ok(())
    }
}
