//! Creates hard links, for `-H` and `--link-dest`.
//!
//! With `-H`, a link is created only to the content that this run left under the link target's
//! name, which its content stamp identifies. Another run may have replaced that file since.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::{self as sys, AtFlags};

use super::outcome::Outcome;
use super::publish::{BackupPolicy, Publisher};
use super::state::WriterState;
use crate::fs::{DirectoryRef, Kind, Node, Status};
use crate::sync::error::{IoContext, IoError};
use crate::sync::event::Action;
use crate::sync::receiver::hard_link::{LinkTarget, LinkTargetResult, PendingLink};
use crate::sync::receiver::target::{Change, Target};
use crate::sync::receiver::transfer::Transfer;

/// In a dry run no file exists to take a stamp from, and every link is assumed to succeed.
const DRY_RUN_RESULT: LinkTargetResult = LinkTargetResult {
    stamp: 0,
    is_rewritten: false,
};
const CREATE_LINK: &str = "create the hard link";

pub(crate) struct HardLinkWriter<'a> {
    state: &'a WriterState<'a>,
}

impl<'a> HardLinkWriter<'a> {
    pub(super) fn new(state: &'a WriterState<'a>) -> Self {
        Self { state }
    }

    /// If `transfer` is a link target, records its `outcome` for the pending links.
    pub(crate) fn record_transfer(&self, transfer: &Transfer, outcome: &Outcome) {
        let Some(link_target) = &transfer.link_target else {
            return;
        };
        let stamp = transfer
            .result_stamp
            .filter(|_| outcome.is_complete() && transfer.is_as_listed);
        let is_rewritten =
            transfer.final_change().action == Action::Transferred && !self.state.options.in_place;
        self.record_result(link_target, || {
            stamp.map(|stamp| LinkTargetResult {
                stamp,
                is_rewritten,
            })
        });
    }

    /// Records that `target`, which is `link_target`, is complete without a transfer. `previous` is
    /// its status at planning time, if it existed.
    pub(crate) fn record_entry(
        &self,
        link_target: &LinkTarget,
        target: &Target,
        change: Change,
        previous: Option<&Status>,
    ) {
        self.record_result(link_target, || {
            let status = match previous {
                // `--fake-super` stores it as a regular file, which `previous` does not describe.
                _ if self.state.options.fake_super && target.metadata.kind != Kind::File => {
                    target.read_status().ok()?
                }
                Some(previous) if !change.is_modification() => *previous,
                // Another run may have replaced a regular file whose metadata was just set.
                _ => (target.read_status().ok()).filter(|current| {
                    current.kind != Kind::File || Some(current.inode_id) == link_target.identity
                })?,
            };
            Some(LinkTargetResult {
                stamp: status.to_content_stamp(),
                is_rewritten: false,
            })
        });
    }

    fn record_result(
        &self,
        link_target: &LinkTarget,
        get_result: impl FnOnce() -> Option<LinkTargetResult>,
    ) {
        let result = if self.state.is_dry_run {
            Some(DRY_RUN_RESULT)
        } else {
            get_result()
        };
        let _ = link_target.result.set(result);
    }

    /// Creates `link`, unless it exists. Returns false if the name needs a file of its own.
    pub(crate) fn try_create_link(&self, link: &mut PendingLink) -> bool {
        let Some(result) = link.link_target.successful_result() else {
            return false;
        };
        // A name that only follows its link target to a new inode has no old content to back up.
        let policy = if link.is_unchanged() {
            BackupPolicy::Skip
        } else {
            BackupPolicy::Create
        };
        let LinkTarget { parent, name, .. } = &*link.link_target;
        link.is_linked = link.is_linked
            || self.state.is_dry_run
            || (link.target.read_status())
                .is_ok_and(|current| current.to_content_stamp() == result.stamp)
            || self
                .replace_with_link(&link.target, &parent.location, name, result.stamp, policy)
                .is_ok();
        link.is_linked
    }

    /// Makes `target` a hard link to the entry `name` of `directory`, which has `status` and is in
    /// a `--link-dest` tree.
    pub(crate) fn link_to_link_dest(
        &self,
        target: &Target,
        directory: &DirectoryRef,
        name: &[u8],
        status: &Status,
    ) -> Result<(), IoError> {
        if self.state.is_dry_run {
            return Ok(());
        }
        // In a snapshot, nearly every link replaces nothing, so that case takes one system call.
        if target.replaced_stamp.is_none() {
            target.parent.mark_modified();
            let create_link = || -> io::Result<()> {
                let target_handle = target.parent.open()?;
                Ok(sys::linkat(
                    directory.open()?,
                    name,
                    target_handle,
                    &*target.name,
                    AtFlags::empty(),
                )?)
            };
            match create_link() {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                result => return result.context(CREATE_LINK),
            }
        }
        self.replace_with_link(
            target,
            directory,
            name,
            status.to_content_stamp(),
            BackupPolicy::Create,
        )
    }

    /// Makes `target` a hard link to the entry `name` of `directory`, if that still has
    /// `expected_stamp`.
    fn replace_with_link(
        &self,
        target: &Target,
        directory: &DirectoryRef,
        name: &[u8],
        expected_stamp: u64,
        policy: BackupPolicy,
    ) -> Result<(), IoError> {
        let (temp_path, target_handle) = self.state.reserve_temp_path(target)?;
        let handle = directory.open().context(CREATE_LINK)?;
        sys::linkat(
            &handle,
            name,
            &target_handle,
            &*temp_path.name,
            AtFlags::empty(),
        )
        .context(CREATE_LINK)?;
        let status = Node::Entry(handle.as_fd(), name)
            .read_status()
            .context(CREATE_LINK)?;
        if status.to_content_stamp() != expected_stamp {
            return Err(IoError::new(
                CREATE_LINK,
                io::Error::other("the link target has changed"),
            ));
        }
        let temp_name = temp_path.name.clone();
        Publisher::new(self.state).publish_entry(temp_path, target, policy)?;
        // A rename between two links of one inode leaves both.
        let _ = sys::unlinkat(&target_handle, &*temp_name, AtFlags::empty());
        Ok(())
    }
}
