//! The read-only state that all of a receiver's threads share.

use std::io;
use std::sync::OnceLock;

use super::directory::DestinationDirectory;
use super::metadata::MetadataComparator;
use super::source_set::SourceSet;
use crate::concurrency::ObjectPool;
use crate::fs::{FdBudget, InodeId, Status};
use crate::sync::context::SessionContext;
use crate::sync::error::IoError;
use crate::sync::event::{Event, Notice};
use crate::sync::file_list::compute_entry_identity;
use crate::sync::options::{Options, Report};

/// The receiver's behaviour that the transport chooses, as opposed to the user's [`Options`].
#[derive(Clone, Copy)]
pub(crate) struct ReceiverPolicy {
    /// `None` disables rename detection, for a source that is as cheap to read as a basis.
    pub(crate) rename_scope: Option<RenameScope>,
    pub(crate) existing_content: ExistingContent,
    /// Whether the user can enable [`Options::force`], so that an error may suggest it.
    pub(crate) has_force_option: bool,
}

/// Where rename detection searches for a basis.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RenameScope {
    /// Only in the directories that the file list covers completely.
    CompleteDirectories,
    /// Also among the other files of the destination's root.
    WithSiblings,
}

/// What happens to a destination entry whose type or content differs from the source's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ExistingContent {
    Replace,
    /// The entry is left unchanged, and [`Self::conflict_error`] is reported.
    Preserve,
}

impl ExistingContent {
    /// The error for an entry that [`Self::Preserve`] protects.
    pub(crate) fn conflict_error() -> IoError {
        let cause = "it exists and differs from the stored version; use --force to overwrite it";
        IoError::new("restore the entry", io::Error::other(cause))
    }
}

pub(crate) struct ReceiverContext<'a> {
    pub(crate) session: &'a SessionContext<'a>,
    pub(crate) options: &'a Options,
    pub(super) policy: ReceiverPolicy,
    pub(super) metadata: MetadataComparator<'a>,
    /// The sources that are on this machine. Set when the planner enters the root.
    pub(super) sources: OnceLock<SourceSet>,
    pub(super) fd_budget: FdBudget,
    pub(crate) buffers: ObjectPool<Vec<u8>>,
}

impl<'a> ReceiverContext<'a> {
    pub(super) fn new(
        session: &'a SessionContext<'a>,
        options: &'a Options,
        policy: ReceiverPolicy,
    ) -> Self {
        Self {
            session,
            options,
            policy,
            metadata: MetadataComparator::new(options),
            sources: OnceLock::new(),
            fd_budget: FdBudget::from_rlimit(),
            buffers: ObjectPool::default(),
        }
    }

    /// Emits `notice` for the entry `name` of `directory`, if everything is to be reported.
    pub(super) fn report_detail(
        &self,
        notice: Notice,
        directory: &DestinationDirectory,
        name: &[u8],
    ) {
        if self.options.report == Report::Everything {
            let path = directory.reported_path(name);
            self.session.emit_event(Event::Notice(notice, path));
        }
    }

    pub(super) fn preserves_existing_content(&self) -> bool {
        self.policy.existing_content == ExistingContent::Preserve
    }

    pub(super) fn is_source(&self, identity: InodeId) -> bool {
        self.sources
            .get()
            .is_some_and(|sources| sources.contains(identity))
    }

    /// Returns true if the entry `name` of the directory `parent`, which has `status`, is a source
    /// itself and not just another hard link to one.
    pub(super) fn is_source_entry(
        &self,
        parent: Option<InodeId>,
        name: &[u8],
        status: &Status,
    ) -> bool {
        self.is_source(status.inode_id)
            && (status.link_count == 1
                || parent
                    .is_some_and(|parent| self.is_source(compute_entry_identity(parent, name))))
    }
}
