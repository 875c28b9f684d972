//! Chooses the directories in which rename detection may search.

use std::sync::Arc;

use super::destination_root::DestinationRoot;
use super::open_directory::OpenDirectory;
use super::rename_detector::{RenameDetector, SearchRoot};
use crate::fs::DirectoryRef;
use crate::sync::context::SessionContext;
use crate::sync::file_list::Batch;
use crate::sync::filter::{Filter, Side};
use crate::sync::options::Options;
use crate::sync::receiver::context::RenameScope;

pub(super) struct RenameSearch<'a> {
    options: &'a Options,
    scope: RenameScope,
    /// The sender's rules for the root. If they cannot be read, nothing is searched.
    sender_filter: Option<Filter>,
    pub(super) detector: RenameDetector,
}

impl<'a> RenameSearch<'a> {
    pub(super) fn new(options: &'a Options, scope: RenameScope) -> Self {
        Self {
            options,
            scope,
            sender_filter: None,
            detector: RenameDetector::default(),
        }
    }

    pub(super) fn load_sender_filter(&mut self, root: &DestinationRoot, session: &SessionContext) {
        self.sender_filter = root.load_filter(session, Side::Sender).ok();
    }

    /// Adds the `entered` directory if it is the root, or with `-R` one that the user has named.
    pub(super) fn add_directory(
        &mut self,
        entered: &OpenDirectory,
        parent: Option<&OpenDirectory>,
    ) {
        let is_search_root = match parent {
            None => {
                entered.is_complete
                    || self.scope == RenameScope::WithSiblings
                    || self.options.relative
            }
            Some(parent) => self.options.relative && entered.is_complete && !parent.is_complete,
        };
        let Some(root_filter) = self.sender_filter.as_ref().filter(|_| is_search_root) else {
            return;
        };
        let filter = (entered.directory.path)
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty())
            .fold(root_filter.clone(), |filter, name| {
                filter.to_subdirectory(name)
            });
        let max_depth = if entered.is_complete && self.options.recursive {
            SearchRoot::UNLIMITED_DEPTH
        } else {
            0
        };
        for directory in iter_previous_versions(entered) {
            self.detector.add_root(SearchRoot {
                directory: Arc::clone(directory),
                filter: filter.clone(),
                max_depth,
            });
        }
    }

    /// Without `-R`, the directories that the user has named are the subdirectories in a `batch` of
    /// an incomplete `root`. They are added at once, so that a file can move to an earlier one.
    pub(super) fn add_named_directories(&mut self, root: &OpenDirectory, batch: &Batch) {
        let Some(root_filter) = &self.sender_filter else {
            return;
        };
        if root.is_complete || !self.options.recursive || self.options.relative {
            return;
        }
        for directory in iter_previous_versions(root) {
            for name in &batch.subdirectories {
                self.detector.add_root(SearchRoot {
                    directory: directory.resolve_child(name),
                    filter: root_filter.to_subdirectory(name),
                    max_depth: SearchRoot::UNLIMITED_DEPTH,
                });
            }
        }
    }
}

/// The reference directories of `directory`, and the directory itself if it existed before the
/// run.
fn iter_previous_versions(directory: &OpenDirectory) -> impl Iterator<Item = &Arc<DirectoryRef>> {
    let existing = directory
        .handle
        .as_ref()
        .map(|_| &directory.directory.location);
    directory
        .references
        .iter()
        .map(|reference| &reference.location)
        .chain(existing)
}
