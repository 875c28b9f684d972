//! The entries of the completion queue.

use crate::sync::event::Item;
use crate::sync::receiver::hard_link::PendingLink;
use crate::sync::receiver::target::{Change, Target};
use crate::sync::receiver::transfer::Transfer;
use crate::sync::receiver::writer::{DirectoryFinalization, Outcome};

/// Payloads are boxed because most steps in the queue are `Reserved`.
pub(crate) enum Step {
    /// A placeholder for a transfer in flight. It blocks the steps behind it.
    Reserved,
    /// A transfer has ended.
    Transfer(Box<(Transfer, Outcome)>),
    Report(Box<Item>),
    /// The target needed no transfer, and its source can be removed.
    RemoveSource(Box<Target>),
    HardLink(Box<PendingLink>),
    /// A symlink or special file was created in place of a failed hard link.
    SpecialFileCopied(Box<(Target, Change)>),
    /// That creation failed too, and the error is reported.
    Failed,
    FinalizeDirectory(Box<DirectoryFinalization>),
    /// The file list is complete up to this cumulative memory cost.
    Acknowledge(u64),
}

impl Step {
    /// Returns true if `--delay-updates` holds this step until the end of the run.
    pub(super) fn is_delayable(&self) -> bool {
        match self {
            Self::Transfer(result) => matches!(**result, (_, Outcome::Written(_))),
            Self::HardLink(_) | Self::FinalizeDirectory(_) => true,
            _ => false,
        }
    }

    pub(super) fn as_transfer(&mut self) -> Option<&mut (Transfer, Outcome)> {
        match self {
            Self::Transfer(result) => Some(result),
            _ => None,
        }
    }
}

/// A hard link that could not be created.
pub(crate) struct FailedLink {
    /// The step that is reserved for the copy that replaces it.
    pub(crate) step_index: u64,
    pub(crate) link: PendingLink,
}
