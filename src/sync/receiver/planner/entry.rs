//! Plans one entry that is not a directory.

use std::sync::Arc;

use super::checks::{
    check_not_own_source, check_replaceable, is_device_write, is_skipped_by_options,
};
use super::compare::TargetComparator;
use super::deletion::DeletionPlanner;
use super::file::{FileBases, find_renamed_basis, plan_device_write};
use super::fuzzy::FuzzyIndex;
use super::link_table::LinkTable;
use super::open_directory::OpenDirectory;
use super::rename_detector::RenameDetector;
use crate::concurrency::lock_mutex;
use crate::fs::{DirectoryHandle, Kind, Status};
use crate::sync::error::{Error, IoError};
use crate::sync::event::{Action, Differences};
use crate::sync::filter::Filter;
use crate::sync::receiver::completion::Step;
use crate::sync::receiver::context::ExistingContent;
use crate::sync::receiver::hard_link::{LinkTarget, PendingLink};
use crate::sync::receiver::queues::WorkQueues;
use crate::sync::receiver::target::{Change, Target};
use crate::sync::receiver::transfer::{ContentMatch, Reuse, Transfer};
use crate::sync::receiver::writer::{DestinationWriter, Replaced};

pub(super) struct EntryPlanner<'p, 'a> {
    pub(super) writer: &'a DestinationWriter<'a>,
    /// Whether there is no destination, so that entries are only reported.
    pub(super) is_list_only: bool,
    pub(super) queues: &'p mut WorkQueues<'a>,
    pub(super) deletions: &'p mut DeletionPlanner<'a>,
    pub(super) link_table: &'p mut LinkTable,
    pub(super) rename_detector: Option<&'p mut RenameDetector>,
    /// With `--fuzzy`, the sender's rules for the root.
    pub(super) fuzzy_filter: Option<&'p Filter>,
}

/// What has a target's name in the destination.
enum Lookup {
    /// The options exclude the target.
    Skipped,
    Found(Option<Status>),
}

impl EntryPlanner<'_, '_> {
    /// Returns true if neither `parent` nor a reference directory has an entry for `target`.
    pub(super) fn is_absent(&self, parent: &OpenDirectory, target: &Target) -> bool {
        matches!(parent.find_entry(&target.name), Ok(None))
            && TargetComparator::new(self.writer, target)
                .find_reference_candidate(parent)
                .is_none()
    }

    /// An error with this entry is reported. Only one that ends the run is returned.
    pub(super) fn plan_entry(
        &mut self,
        parent: &mut OpenDirectory,
        target: Target,
    ) -> Result<(), Error> {
        if target.metadata.extras().is_missing {
            self.deletions.plan_missing_source(parent, &target.name);
            return Ok(());
        }
        check_not_own_source(&target)?;
        if self.is_list_only {
            let change = Change::new(Action::Created, Differences::NEW);
            self.queues
                .completions
                .record_change(change, target.metadata.kind, || target.to_item(change));
            return Ok(());
        }
        match self.look_up_target(parent, &target) {
            Ok(Lookup::Skipped) => {}
            Ok(Lookup::Found(existing)) => self.plan_update(parent, target, existing),
            Err(error) => self.writer.report_target_error(&target, error),
        }
        Ok(())
    }

    /// Finds the entry under the target's name, and checks that it may be replaced.
    fn look_up_target(
        &self,
        parent: &mut OpenDirectory,
        target: &Target,
    ) -> Result<Lookup, IoError> {
        let context = self.writer.context();
        let kind = target.metadata.kind;
        let existing = TargetComparator::new(self.writer, target).find_existing_entry(parent)?;
        if kind == Kind::Symlink && context.options.symlinks {
            self.writer.prober().probe_symlinks(&parent.directory);
        }
        let is_skipped = is_skipped_by_options(self.writer, target, existing.as_ref());
        // This runs for a skipped target too, as it protects an entry with another spelling from
        // deletion.
        let check_result = existing.as_ref().map_or(Ok(()), |status| {
            check_replaceable(self.writer, parent, target, status)
        });
        if is_skipped {
            return Ok(Lookup::Skipped);
        }
        check_result?;
        lock_mutex(&parent.directory.stale_files).mark_obsolete(&target.name);
        if context.preserves_existing_content()
            && let (Some(status), Some(handle)) = (&existing, &parent.handle)
            && (status.kind != kind
                || TargetComparator::new(self.writer, target).match_content(handle, status)
                    == ContentMatch::Different)
        {
            return Err(ExistingContent::conflict_error());
        }
        Ok(Lookup::Found(existing))
    }

    /// `original` is the entry that had the target's name at the lookup.
    fn plan_update(
        &mut self,
        parent: &mut OpenDirectory,
        mut target: Target,
        original: Option<Status>,
    ) {
        let context = self.writer.context();
        let kind = target.metadata.kind;
        // A rename replaces anything but a directory atomically.
        let needs_removal = |status: &mut Status| {
            status.kind == Kind::Directory
                || context.options.in_place && kind == Kind::File && status.kind != kind
        };
        let mut existing = original;
        if let Some(status) =
            existing.filter(|status| is_device_write(self.writer, &target, status))
        {
            return self.plan_device(target, &status);
        }
        if let Some(status) = existing.take_if(needs_removal)
            && !self
                .deletions
                .remove_conflicting_entry(parent, &target.name, &status)
        {
            return;
        }
        target.replaced_stamp = existing.map(Status::to_content_stamp);
        // A link would replace an existing file without comparing its content.
        let may_link = !context.preserves_existing_content() || existing.is_none();
        let comparator = TargetComparator::new(self.writer, &target);
        let may_be_omitted = || {
            comparator.select_reference_reuse() == Reuse::Omit
                && (comparator.find_reference_candidate(parent))
                    .is_some_and(|candidate| candidate.comparison.is_exact())
        };
        // Through symlinks, a file can be listed more often than its link count.
        let options = context.options;
        let is_name_count_exact =
            !(options.follow_symlinks || options.copy_directory_links || options.copy_unsafe_links);
        let link_target = (target.metadata.extras().hard_link_group)
            .filter(|_| may_link && !may_be_omitted())
            .and_then(|group| {
                self.link_table
                    .take_link_target(group.id, is_name_count_exact)
            });
        match link_target {
            Some(_)
                if let Some(status) = existing
                    && self.may_be_linked_already(parent, &target, &status) =>
            {
                self.record_completion(
                    target,
                    Change::without_differences(Action::Kept),
                    Some(&status),
                );
            }
            Some(link_target) => self.plan_hard_link(parent, target, original, link_target),
            None if kind == Kind::File => self.plan_file(parent, target, existing),
            None => self.plan_special_file(parent, target, existing),
        }
    }

    /// Returns true if the entry with `status` is up to date, on a file system that hides hard
    /// links.
    fn may_be_linked_already(
        &self,
        parent: &OpenDirectory,
        target: &Target,
        status: &Status,
    ) -> bool {
        status.kind == target.metadata.kind
            && self.writer.prober().hides_hard_links(&target.parent)
            && TargetComparator::new(self.writer, target).is_up_to_date(parent, status)
    }

    fn plan_hard_link(
        &mut self,
        parent: &OpenDirectory,
        target: Target,
        existing: Option<Status>,
        link_target: Arc<LinkTarget>,
    ) {
        let comparator = TargetComparator::new(self.writer, &target);
        // A copy of a reference file is a new inode, so the link to it is a change.
        let is_copy = existing.is_none() && comparator.select_reference_reuse() != Reuse::HardLink;
        let previous = match (existing, &parent.handle) {
            (Some(status), Some(handle)) => Some((
                status.inode_id,
                comparator.find_differences(handle, &status),
            )),
            _ => comparator
                .find_reference_candidate(parent)
                .map(|candidate| {
                    (
                        candidate.comparison.status.inode_id,
                        candidate.comparison.differences,
                    )
                })
                .filter(|&(identity, _)| Some(identity) == link_target.identity),
        };
        let differences = match previous {
            Some((_, differences)) => comparator.add_recreation_differences(differences),
            None => Differences::NEW,
        };
        self.queues
            .completions
            .push(Step::HardLink(Box::new(PendingLink {
                target,
                link_target,
                previous_identity: previous.filter(|_| !is_copy).map(|(identity, _)| identity),
                differences,
                is_linked: false,
            })));
    }

    fn plan_device(&mut self, mut target: Target, status: &Status) {
        let candidate = match plan_device_write(self.writer, &target, status) {
            Ok(candidate) => candidate,
            Err(error) => return self.writer.report_target_error(&target, error),
        };
        target.replaced_stamp = Some(status.to_content_stamp());
        let mut transfer = Transfer::new(target, candidate.change_if_same);
        transfer.select_basis(candidate);
        transfer.step_index = self.queues.completions.reserve_step();
        self.queues.start_transfer(transfer);
    }

    fn plan_file(&mut self, parent: &mut OpenDirectory, target: Target, existing: Option<Status>) {
        let comparator = TargetComparator::new(self.writer, &target);
        let options = self.writer.context().options;
        let existing = comparator.compare_existing_file(parent, existing);
        // A copy from a reference directory is no improvement on an existing file.
        let reference = (existing.is_none() || comparator.select_reference_reuse() != Reuse::Copy)
            .then(|| comparator.find_reference_candidate(parent))
            .flatten();
        let bases = FileBases::new(existing, reference);
        if let (Some(existing), None, Some(handle)) =
            (&bases.existing, &bases.reference, &parent.handle)
            && existing.content_match == ContentMatch::Same
            && comparator.can_keep_inode(&existing.status, !existing.differences.is_empty())
        {
            return self.keep_entry(handle, target, &existing.status, existing.differences);
        }
        let mut transfer = bases.into_transfer(self.writer, target);
        transfer.step_index = self.queues.completions.reserve_step();
        let basis_identity = transfer.basis.as_ref().map(|basis| basis.status.inode_id);
        if !transfer.is_omitted() {
            transfer.link_target = self
                .link_table
                .add_link_target(&transfer.target, basis_identity);
        }
        if self.writer.needs_file_data() {
            // The listing reveals partial files to resume.
            parent.scan_entries(self.writer);
            lock_mutex(&parent.directory.stale_files).mark_obsolete(&transfer.target.name);
            let root_filter = self.fuzzy_filter;
            let find_similar_file = |target: &Target| {
                if parent.fuzzy_index.is_none() {
                    parent.fuzzy_index = Some(FuzzyIndex::new(
                        &parent.directory,
                        &parent.list_fuzzy_directories(options),
                        root_filter?,
                    ));
                }
                parent.fuzzy_index.as_ref()?.find_basis(target)
            };
            let detector = self.rename_detector.as_deref_mut();
            if find_renamed_basis(&mut transfer, detector, find_similar_file, options)
                && options.report_bases
            {
                self.writer
                    .context()
                    .session
                    .emit_event(transfer.to_basis_event());
            }
        }
        self.queues.start_transfer(transfer);
    }

    /// Plans a symlink, device, FIFO or socket.
    fn plan_special_file(
        &mut self,
        parent: &OpenDirectory,
        target: Target,
        existing: Option<Status>,
    ) {
        let comparator = TargetComparator::new(self.writer, &target);
        let kind = target.metadata.kind;
        // rsync itemizes a change within one of these classes as an update.
        let is_same_class = |status: &Status| {
            status.kind == kind
                || status.kind.is_device() && kind.is_device()
                || status.kind.is_special() && kind.is_special()
        };
        let to_recreation = |differences| {
            let differences = comparator.add_recreation_differences(differences);
            Change::new(
                Action::Created,
                differences.with(Differences::CONTENT, true),
            )
        };
        let mut change = Change::new(Action::Created, Differences::NEW);
        let mut equal_entry = None;
        if let (Some(status), Some(handle)) = (existing.filter(is_same_class), &parent.handle) {
            let differences = comparator.find_differences(handle, &status);
            if status.kind != kind
                || comparator.match_content(handle, &status) == ContentMatch::Different
            {
                change = to_recreation(differences);
            } else if comparator.can_keep_inode(&status, !differences.is_empty()) {
                return self.keep_entry(handle, target, &status, differences);
            } else {
                change = Change::new(Action::Kept, differences);
                equal_entry = Some(status);
            }
        } else if existing.is_none()
            && let Some(candidate) = comparator.find_reference_candidate(parent)
        {
            change = to_recreation(candidate.comparison.differences);
            let status = &candidate.comparison.status;
            let hard_links = self.writer.hard_links();
            match comparator.select_reference_reuse() {
                _ if !candidate.comparison.is_exact() => {}
                Reuse::Omit => {
                    let change = Change::without_differences(Action::Kept);
                    let completions = &mut self.queues.completions;
                    return completions.record_change(change, kind, || target.to_item(change));
                }
                Reuse::HardLink => {
                    let directory = &candidate.directory;
                    if hard_links
                        .link_to_link_dest(&target, directory, &target.name, status)
                        .is_ok()
                    {
                        let change = Change::without_differences(Action::Linked);
                        return self.complete_entry(target, change, Some(status));
                    }
                }
                _ => change = Change::without_differences(Action::Created),
            }
        }
        let replaced = match &equal_entry {
            Some(status) => Replaced::Equal(status),
            None => Replaced::from_existing(existing.as_ref()),
        };
        match self.writer.entries().create_special_file(&target, replaced) {
            Ok(()) => self.complete_entry(target, change, equal_entry.as_ref()),
            Err(error) => self.writer.report_target_error(&target, error),
        }
    }

    /// Keeps the entry with `status`, whose content is equal, and removes its metadata
    /// `differences`.
    fn keep_entry(
        &mut self,
        parent_handle: &DirectoryHandle,
        target: Target,
        status: &Status,
        differences: Differences,
    ) {
        match self
            .writer
            .entries()
            .update_metadata(parent_handle, &target, status, differences)
        {
            Ok(differences) => {
                self.complete_entry(target, Change::new(Action::Kept, differences), Some(status))
            }
            Err(error) => self.writer.report_target_error(&target, error),
        }
    }

    /// Records that `target` is complete without a transfer, and offers it to its other names.
    /// `previous` is the inode that it is, or is a copy of.
    fn complete_entry(&mut self, target: Target, change: Change, previous: Option<&Status>) {
        let identity = previous.map(|status| status.inode_id);
        if let Some(link_target) = self.link_table.add_link_target(&target, identity) {
            self.writer
                .hard_links()
                .record_entry(&link_target, &target, change, previous);
        }
        self.record_completion(target, change, previous);
    }

    fn record_completion(&mut self, target: Target, change: Change, previous: Option<&Status>) {
        self.writer
            .durability()
            .add_unwritten_entry(&target, change, previous);
        let completions = &mut self.queues.completions;
        completions.record_change(change, target.metadata.kind, || target.to_item(change));
        if self.writer.context().options.remove_source_files {
            completions.push(Step::RemoveSource(Box::new(target)));
        }
    }
}
