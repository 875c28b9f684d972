//! Detects properties of a file system by creating temporary entries. A dry run detects none.

use std::os::fd::AsFd;

use rustix::fs::{self as sys, AtFlags, Mode};

use super::node::create_file;
use super::state::WriterState;
use crate::fs::{Node, Status, VolumeKind};
use crate::sync::receiver::directory::DestinationDirectory;

pub(crate) struct Prober<'a> {
    state: &'a WriterState<'a>,
}

impl<'a> Prober<'a> {
    pub(super) fn new(state: &'a WriterState<'a>) -> Self {
        Self { state }
    }

    /// Returns true if the file system of `directory` reports a link count of 1 for hard-linked
    /// files.
    pub(crate) fn hides_hard_links(&self, directory: &DestinationDirectory) -> bool {
        if self.state.is_dry_run || directory.volume.kind.is_native() {
            return false;
        }
        directory.mark_modified();
        directory
            .volume
            .probe_hidden_links(&directory.location, &self.state.temp_names)
    }

    /// Returns true if a change to the entry with `status` in `directory` could show under another
    /// name.
    pub(crate) fn may_have_other_links(
        &self,
        directory: &DestinationDirectory,
        status: &Status,
    ) -> bool {
        status.link_count > 1 || self.hides_hard_links(directory)
    }

    /// Lets the volume of `directory` find out whether a change to a symlink's metadata follows the
    /// link.
    pub(crate) fn probe_symlinks(&self, directory: &DestinationDirectory) {
        if !self.state.is_dry_run && directory.volume.kind == VolumeKind::Fuse {
            directory.mark_modified();
            directory
                .volume
                .probe_symlinks(&directory.location, &self.state.temp_names);
        }
    }

    /// Returns whether a file that is created as `first_name` is found as `second_name`, in a
    /// temporary subdirectory of `directory`. `None` if that cannot be tested.
    pub(crate) fn are_names_equivalent(
        &self,
        directory: &DestinationDirectory,
        first_name: &[u8],
        second_name: &[u8],
    ) -> Option<bool> {
        if self.state.is_dry_run {
            return None;
        }
        let parent = directory.open().ok()?;
        let probe_name = self.state.temp_names.generate_name(b"/probe");
        sys::mkdirat(&parent, &*probe_name, Mode::RWXU).ok()?;
        directory.mark_modified();
        let result = directory
            .location
            .resolve_child(&probe_name)
            .open()
            .and_then(|probe| {
                drop(create_file(&probe, first_name, 0o600)?);
                let is_found = Node::Entry(probe.as_fd(), second_name)
                    .read_status()
                    .is_ok();
                let _ = sys::unlinkat(&probe, first_name, AtFlags::empty());
                Ok(is_found)
            });
        let _ = sys::unlinkat(&parent, &*probe_name, AtFlags::REMOVEDIR);
        result.ok()
    }
}
