//! Enters a directory of the file list: finds its destination, and has the writer create or update
//! it.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use foldhash::HashSet;
use rustix::io::Errno;

use super::checks::check_spelling;
use super::collisions::CollisionDetector;
use super::deletion::DeletionPlanner;
use super::destination_root::DestinationRoot;
use super::implied::ListedSymlinks;
use super::open_directory::{OpenDirectory, ReferenceDirectory};
use crate::concurrency::lock_mutex;
use crate::fs::{DirectoryHandle, DirectoryRef, FlushReason, InodeId, Kind, Node, Status};
use crate::sync::error::{IoContext, IoError};
use crate::sync::event::{Action, Differences, Event, Notice};
use crate::sync::file_list::{DirectoryHeader, Metadata};
use crate::sync::options::MissingSources;
use crate::sync::receiver::completion::CompletionQueue;
use crate::sync::receiver::context::ExistingContent;
use crate::sync::receiver::directory::DestinationDirectory;
use crate::sync::receiver::source_set::SourceSet;
use crate::sync::receiver::target::Change;
use crate::sync::receiver::writer::{DestinationWriter, OpenedDirectory, ResolvedDirectory};

pub(super) struct DirectoryPlanner<'p, 'a> {
    pub(super) writer: &'a DestinationWriter<'a>,
    pub(super) root: &'p DestinationRoot,
    pub(super) completions: &'p mut CompletionQueue<'a>,
    pub(super) deletions: &'p mut DeletionPlanner<'a>,
    pub(super) listed_symlinks: &'p ListedSymlinks,
    /// The first pass of `--delete-before`, which creates, updates and reports nothing.
    pub(super) is_delete_pass: bool,
}

impl DirectoryPlanner<'_, '_> {
    /// `source_name` is the name of a single source that is copied to another name.
    /// `source_identities` are the sources that the sender has reported.
    pub(super) fn enter_root(
        &mut self,
        header: DirectoryHeader,
        source_name: Option<Box<[u8]>>,
        source_identities: HashSet<InodeId>,
    ) -> OpenDirectory {
        let context = self.writer.context();
        let options = context.options;
        let mut directory =
            DestinationDirectory::new_root(Arc::clone(&self.root.location), source_name);
        let mut opened = self.root.opened.clone();
        if let Some(opened) = &opened {
            directory.set_status(&opened.handle, &opened.status, context.metadata.group_id);
            self.writer
                .durability()
                .add_parent_of_root(&directory, &opened.status);
        }
        context
            .sources
            .get_or_init(|| self.build_source_set(&directory, &header, source_identities));
        let mut entered = OpenDirectory::new(Arc::new(directory));
        entered.references = self.root.references.clone();
        if options.delete.is_some()
            || options.force
            || options.missing_sources == MissingSources::Delete
        {
            entered.deletion_filter = self.root.load_deletion_filter(context.session);
        }
        // The first pass of `--delete-before` may have changed the status.
        if let Some(opened) = &mut opened
            && let Ok(status) = Status::from_fd(&opened.handle)
        {
            opened.status = status;
        }
        // As in rsync, a root that `--mkpath` has created is reported as if it had existed.
        let is_new = self.root.is_created && !options.make_path || opened.is_none();
        self.prepare_directory(entered, opened, is_new, header)
    }

    fn build_source_set(
        &self,
        root: &DestinationDirectory,
        header: &DirectoryHeader,
        identities: HashSet<InodeId>,
    ) -> SourceSet {
        let context = self.writer.context();
        let options = context.options;
        let mut sources = SourceSet::new(identities, root.identity, options);
        if options.recursive || options.directories {
            sources.add_overlap(&root.location);
        }
        // A `--backup-dir` that is excluded from the source has only backups, which may replace
        // each other.
        if let Some(path) = self.writer.backup_root().path.get()
            && let backup_root = context.session.destination_base.resolve_path(path)
            && !sources.is_excluded(&backup_root, &header.source_identities, options)
        {
            sources.add_overlap(&backup_root);
        }
        sources
    }

    pub(super) fn enter_subdirectory(
        &mut self,
        parent: &mut OpenDirectory,
        name: &[u8],
        header: DirectoryHeader,
    ) -> OpenDirectory {
        let Some(resolved) = self.resolve_or_report(parent, name, &header) else {
            return OpenDirectory::skipped(Arc::clone(&parent.directory));
        };
        let mut directory = parent.directory.new_child(name, resolved.location);
        if let Some(opened) = &resolved.opened {
            directory.set_status(
                &opened.handle,
                &opened.status,
                self.writer.context().metadata.group_id,
            );
        }
        let mut entered = OpenDirectory::new(Arc::new(directory));
        entered.references = (parent.references.iter())
            .filter_map(|reference| {
                ReferenceDirectory::open(reference.location.resolve_child(name)).ok()
            })
            .collect();
        entered.deletion_filter = parent
            .deletion_filter
            .as_ref()
            .map(|filter| filter.to_subdirectory(name));
        self.prepare_directory(entered, resolved.opened, resolved.is_new, header)
    }

    /// Returns `None` if the subdirectory `name` is skipped, after reporting any reason.
    fn resolve_or_report(
        &mut self,
        parent: &mut OpenDirectory,
        name: &[u8],
        header: &DirectoryHeader,
    ) -> Option<ResolvedDirectory> {
        let metadata = header.metadata.as_ref().filter(|_| !parent.is_skipped)?;
        let is_destination_itself = (self.root.opened.as_ref())
            .is_some_and(|root| header.source_identities.contains(&root.status.inode_id));
        if is_destination_itself {
            if !self.is_delete_pass {
                let notice = Event::Notice(
                    Notice::SkippedDestination,
                    parent.directory.reported_path(name),
                );
                self.writer.context().session.emit_event(notice);
            }
            return None;
        }
        self.resolve_subdirectory(parent, name, metadata, header)
            .unwrap_or_else(|error| {
                if !self.is_delete_pass {
                    self.writer.report_error(&parent.directory, name, error);
                }
                None
            })
    }

    /// Opens the subdirectory `name`, which is created if necessary. Returns `None` if it is
    /// skipped.
    fn resolve_subdirectory(
        &mut self,
        parent: &mut OpenDirectory,
        name: &[u8],
        metadata: &Metadata,
        header: &DirectoryHeader,
    ) -> Result<Option<ResolvedDirectory>, IoError> {
        let context = self.writer.context();
        let options = context.options;
        parent.check_collision(name)?;
        if parent.collisions.is_some()
            && let Some(status) = parent.find_entry(name)?
        {
            check_spelling(options, parent, name, &status, |_| {
                status.kind == Kind::Directory
            })?;
        }
        let to_existing = |location, opened| ResolvedDirectory {
            location,
            opened: Some(opened),
            is_new: false,
        };
        let follows_implied_symlink = header.is_implied
            && options.no_implied_directories
            && matches!(parent.find_entry(name)?, Some(status) if status.kind == Kind::Symlink);
        let parent_location = &parent.directory.location;
        let location = if options.keep_directory_links {
            parent_location.resolve_path(name)
        } else if follows_implied_symlink {
            (self
                .listed_symlinks
                .resolve_directory(parent_location, name))
            .context("follow the symlink")?
        } else {
            parent_location.resolve_child(name)
        };
        if parent.handle.is_some()
            && let Ok(opened) = OpenedDirectory::open(&location)
        {
            let identity = opened.status.inode_id;
            let is_source = header.is_complete && context.is_source(identity)
                || (options.keep_directory_links || follows_implied_symlink)
                    && self.is_symlink_into_source(parent, name, &location);
            if is_source && !header.source_identities.contains(&identity) {
                let cause = io::Error::other("it is a source of this transfer");
                return Err(IoError::new("write into the directory", cause));
            }
            return Ok(Some(to_existing(location, opened)));
        }
        let existing = parent.find_entry(name)?;
        if self.is_delete_pass {
            return Ok(None);
        }
        let may_create = match existing {
            Some(status) if status.kind == Kind::Directory => {
                let location = parent.directory.location.resolve_child(name);
                let opened = OpenedDirectory::open(&location).context("open the directory")?;
                return Ok(Some(to_existing(location, opened)));
            }
            Some(_) if header.is_implied => {
                return Err(IoError::new("open the directory", Errno::NOTDIR));
            }
            Some(_) if context.preserves_existing_content() => {
                return Err(ExistingContent::conflict_error());
            }
            Some(_) if options.ignore_existing => {
                context.report_detail(Notice::SkippedExisting, &parent.directory, name);
                false
            }
            Some(status) => self
                .deletions
                .remove_conflicting_entry(parent, name, &status),
            None if options.only_existing => {
                context.report_detail(Notice::SkippedNewDirectory, &parent.directory, name);
                false
            }
            None => true,
        };
        let metadata = (!header.is_implied).then_some(metadata);
        may_create
            .then(|| {
                self.writer
                    .directories()
                    .create_subdirectory(&parent.directory, name, metadata)
            })
            .transpose()
    }

    /// Returns true if `name` is a symlink, and the directory `location` that it resolves to is
    /// inside a source but not inside the destination.
    fn is_symlink_into_source(
        &self,
        parent: &OpenDirectory,
        name: &[u8],
        location: &Arc<DirectoryRef>,
    ) -> bool {
        let root_identity = parent.directory.root().identity;
        matches!(parent.find_entry(name), Ok(Some(status)) if status.kind == Kind::Symlink)
            && location
                .ancestors()
                .take_while(|&(_, identity)| Some(identity) != root_identity)
                .any(|(_, identity)| self.writer.context().is_source(identity))
    }

    /// Reports an `entered` directory, has its metadata applied, and loads its rules and entries.
    fn prepare_directory(
        &mut self,
        mut entered: OpenDirectory,
        opened: Option<OpenedDirectory>,
        is_new: bool,
        header: DirectoryHeader,
    ) -> OpenDirectory {
        let writer = self.writer;
        let context = writer.context();
        let directory = Arc::clone(&entered.directory);
        let existing = opened.as_ref().filter(|_| !is_new);
        entered.is_complete = header.is_complete;
        entered.collisions = directory.may_fold_names.then(CollisionDetector::default);
        if let Some(existing) = existing {
            let reason = FlushReason::Found(&existing.status);
            writer
                .durability()
                .add_directory(&directory.volume, &directory.location, reason);
        }
        // Nothing in a source is deleted, not even the entries that the rules leave out of the file
        // list.
        let is_source = |identity| {
            header.source_identities.contains(&identity)
                || header.is_complete && context.is_source(identity)
        };
        if directory.identity.is_some_and(is_source) {
            entered.deletion_filter = None;
        }
        if !self.is_delete_pass {
            if opened.is_some() {
                entered.finalization = writer
                    .directories()
                    .begin_directory(&directory, header.is_complete);
            }
            if let Some(metadata) = header.metadata.as_ref().filter(|_| !header.is_implied) {
                let change = self.find_change(&entered, existing, metadata);
                let to_item = || change.to_item(directory.reported_path(b""), metadata);
                self.completions
                    .record_change(change, Kind::Directory, to_item);
                if let (Some(finalization), Some(opened)) = (&mut entered.finalization, &opened) {
                    writer.directories().apply_metadata(
                        finalization,
                        opened,
                        is_new,
                        metadata,
                        change.differences,
                    );
                }
            }
        }
        let handle = opened.map(|opened| opened.handle);
        if is_new {
            entered._new_directory_handle = handle;
        } else {
            entered.handle = handle;
        }
        lock_mutex(&directory.stale_files).is_scanned = is_new;
        if entered.handle.is_some() && !directory.is_root() {
            entered.deletion_filter = entered.deletion_filter.take().and_then(|filter| {
                let result = filter.load_merge_files(&directory.location);
                result
                    .map_err(|problem| context.session.report_problem(problem))
                    .ok()
            });
        }
        // The root may have the `--delay-updates` lock file of a run that was killed.
        if entered.is_complete || context.options.delay_updates && directory.is_root() {
            entered.scan_entries(writer);
        }
        entered
    }

    /// Compares `metadata` with the `existing` directory, or else with its reference directories.
    fn find_change(
        &self,
        entered: &OpenDirectory,
        existing: Option<&OpenedDirectory>,
        metadata: &Metadata,
    ) -> Change {
        let context = self.writer.context();
        let comparator = &context.metadata;
        let volume = &entered.directory.volume;
        let find_differences = |handle: &DirectoryHandle, status: &Status| {
            let node = Node::Fd(handle.as_fd());
            let status = comparator.overlay_status(node, *status);
            comparator.find_differences(node, &status, metadata, volume)
        };
        if let Some(existing) = existing {
            return Change::new(
                Action::Kept,
                find_differences(&existing.handle, &existing.status),
            );
        }
        let reference_differences = entered.references.iter().filter_map(|reference| {
            let status = Status::from_fd(&reference.handle).ok()?;
            let time_differs =
                context.options.times && !comparator.has_mtime(&status, metadata.modified, volume);
            Some(find_differences(&reference.handle, &status).with(Differences::TIME, time_differs))
        });
        let differences = reference_differences
            .min_by_key(|differences| !differences.is_empty())
            .unwrap_or(Differences::NEW);
        let gets_current_time =
            !differences.is_empty() && !comparator.preserves_mtime(Kind::Directory);
        Change::new(
            Action::Created,
            differences.with(Differences::TIME, gets_current_time),
        )
    }
}
