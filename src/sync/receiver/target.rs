//! A file list entry with its location in the destination, and the change that is reported for it.

use std::io;
use std::sync::Arc;

use super::directory::DestinationDirectory;
use crate::fs::Status;
use crate::sync::event::{Action, Differences, Item, Problem};
use crate::sync::file_list::Metadata;

/// An entry that the destination is to have. Directories are not targets.
pub(crate) struct Target {
    /// The entry's index in the file list.
    pub(crate) index: u64,
    pub(crate) parent: Arc<DestinationDirectory>,
    pub(super) name: Box<[u8]>,
    /// The source's metadata, with the owner, group and mode mapped for the destination.
    pub(crate) metadata: Metadata,
    /// The content stamp of the entry that had `name` at planning time, if there was one.
    pub(crate) replaced_stamp: Option<u64>,
}

impl Target {
    /// Reads the status of the entry that currently has the target's name.
    pub(super) fn read_status(&self) -> io::Result<Status> {
        self.parent.read_status(&self.name)
    }

    pub(super) fn to_problem(&self, message: impl std::fmt::Display) -> Problem {
        self.parent.to_problem(&self.name, message)
    }

    pub(super) fn to_item(&self, change: Change) -> Item {
        change.to_item(self.parent.reported_path(&self.name), &self.metadata)
    }
}

/// What is reported for an entry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Change {
    pub(crate) action: Action,
    pub(crate) differences: Differences,
}

impl Change {
    pub(super) fn new(action: Action, differences: Differences) -> Self {
        Self {
            action,
            differences,
        }
    }

    pub(super) fn without_differences(action: Action) -> Self {
        Self::new(action, Differences::default())
    }

    /// Returns true if the entry is reported at `Report::Changes`: it was transferred, or
    /// `differences` is not empty. An exact `--link-dest` match is neither.
    pub(super) fn is_modification(self) -> bool {
        self.action == Action::Transferred || !self.differences.is_empty()
    }

    pub(super) fn to_item(self, path: Vec<u8>, metadata: &Metadata) -> Item {
        metadata.to_item(path, self.action, self.differences)
    }
}
