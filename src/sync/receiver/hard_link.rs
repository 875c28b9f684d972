//! Hard links. The first planned name of a source file is transferred, and the others link to it.

use std::sync::{Arc, OnceLock};

use super::directory::DestinationDirectory;
use super::target::{Change, Target};
use crate::fs::InodeId;
use crate::sync::event::{Action, Differences, Item};

/// The name that the other names of a hard-linked file are linked to.
pub(crate) struct LinkTarget {
    pub(super) parent: Arc<DestinationDirectory>,
    pub(super) name: Box<[u8]>,
    /// The inode that it is, or is copied from, unless it receives new content.
    pub(super) identity: Option<InodeId>,
    /// Set when its transfer ends. `None` if the transfer failed, or if the source was no longer
    /// the listed file: then the other names must not get its content.
    pub(super) result: OnceLock<Option<LinkTargetResult>>,
}

#[derive(Clone, Copy)]
pub(crate) struct LinkTargetResult {
    /// The content stamp of the file that this run has left under the link target's name.
    pub(super) stamp: u64,
    /// Whether that file is a new inode with new content.
    pub(super) is_rewritten: bool,
}

impl LinkTarget {
    pub(super) fn new(target: &Target, identity: Option<InodeId>) -> Arc<Self> {
        Arc::new(Self {
            parent: Arc::clone(&target.parent),
            name: target.name.clone(),
            identity,
            result: OnceLock::new(),
        })
    }

    /// The result, if the transfer has ended and the file can be linked to.
    pub(super) fn successful_result(&self) -> Option<LinkTargetResult> {
        self.result.get().copied().flatten()
    }
}

/// A hard link to create once its [`LinkTarget`] is complete.
pub(crate) struct PendingLink {
    pub(super) target: Target,
    pub(super) link_target: Arc<LinkTarget>,
    /// The inode that has the target's name in the destination, or else in `--link-dest`.
    pub(super) previous_identity: Option<InodeId>,
    /// How that inode differs from the target.
    pub(super) differences: Differences,
    pub(super) is_linked: bool,
}

impl PendingLink {
    /// Returns true if the name was already a link to the link target, whose content was not
    /// rewritten.
    pub(super) fn is_unchanged(&self) -> bool {
        self.previous_identity.is_some()
            && self.previous_identity == self.link_target.identity
            && (self.link_target.successful_result()).is_some_and(|result| !result.is_rewritten)
    }

    /// The item to report once the link exists.
    pub(super) fn to_item(&self) -> Item {
        if self.is_unchanged() {
            return self
                .target
                .to_item(Change::without_differences(Action::Linked));
        }
        let LinkTarget { parent, name, .. } = &*self.link_target;
        Item {
            target: Some(parent.reported_path(name)),
            ..self
                .target
                .to_item(Change::new(Action::Linked, self.differences))
        }
    }
}
