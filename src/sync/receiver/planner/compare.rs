//! Compares a target with an entry of the destination or of a reference tree, without reading any
//! content.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::io::Errno;

use super::open_directory::OpenDirectory;
use crate::fs::{
    DirectoryHandle, DirectoryRef, Kind, Node, Status, Time, VolumeKind, read_file_start,
};
use crate::sync::error::IoError;
use crate::sync::event::Differences;
use crate::sync::options::{Check, ReferenceMode};
use crate::sync::receiver::context::ReceiverContext;
use crate::sync::receiver::target::Target;
use crate::sync::receiver::transfer::{ContentMatch, Reuse};
use crate::sync::receiver::writer::DestinationWriter;

/// An existing entry, and how it compares with a target.
#[derive(Clone, Copy)]
pub(super) struct Comparison {
    pub(super) status: Status,
    pub(super) content_match: ContentMatch,
    pub(super) differences: Differences,
}

impl Comparison {
    /// Returns true if the metadata is equal, and the content is not known to differ.
    pub(super) fn is_exact(&self) -> bool {
        self.content_match != ContentMatch::Different && self.differences.is_empty()
    }
}

/// The entry of a reference tree that is closest to a target.
pub(super) struct ReferenceCandidate {
    pub(super) directory: Arc<DirectoryRef>,
    pub(super) comparison: Comparison,
}

/// Compares entries with one target. Each entry is the target's name in the directory `handle`.
pub(super) struct TargetComparator<'c> {
    writer: &'c DestinationWriter<'c>,
    context: &'c ReceiverContext<'c>,
    target: &'c Target,
}

impl<'c> TargetComparator<'c> {
    pub(super) fn new(writer: &'c DestinationWriter<'c>, target: &'c Target) -> Self {
        Self {
            writer,
            context: writer.context(),
            target,
        }
    }

    /// Returns the status of the entry under the target's name in `parent`, with what
    /// `--fake-super` has stored for it.
    pub(super) fn find_existing_entry(
        &self,
        parent: &OpenDirectory,
    ) -> Result<Option<Status>, IoError> {
        let entry = parent
            .handle
            .as_ref()
            .zip(parent.find_entry(&self.target.name)?);
        Ok(entry.map(|(handle, status)| self.overlay_status(handle, status)))
    }

    fn overlay_status(&self, handle: &DirectoryHandle, status: Status) -> Status {
        let node = Node::Entry(handle.as_fd(), &self.target.name);
        self.context.metadata.overlay_status(node, status)
    }

    fn has_symlink_target(&self, handle: &DirectoryHandle) -> io::Result<bool> {
        let name = &*self.target.name;
        let expected = &self.target.metadata.extras().symlink_target;
        match rustix::fs::readlinkat(handle, name, Vec::new()) {
            Err(Errno::INVAL) if self.context.options.fake_super => {
                Ok(read_file_start(handle, name, expected.len() as u64 + 1)? == *expected)
            }
            result => Ok(result?.as_bytes() == expected),
        }
    }

    /// The quick check of an entry that has `status` and the target's type.
    pub(super) fn match_content(&self, handle: &DirectoryHandle, status: &Status) -> ContentMatch {
        let metadata = &self.target.metadata;
        let is_same = match metadata.kind {
            Kind::File => return self.match_file_content(status),
            Kind::Symlink => self.has_symlink_target(handle).unwrap_or(false),
            Kind::BlockDevice | Kind::CharacterDevice => {
                status.device_number == metadata.extras().device
            }
            Kind::Directory | Kind::Fifo | Kind::Socket => true,
        };
        if is_same {
            ContentMatch::Same
        } else {
            ContentMatch::Different
        }
    }

    /// The quick check of a regular file that has `status`.
    pub(super) fn match_file_content(&self, status: &Status) -> ContentMatch {
        let options = self.context.options;
        let has_rounded_mtime =
            || (self.context.metadata).has_rounded_mtime(status, self.target.metadata.modified);
        match options.check {
            _ if status.len != self.target.metadata.len => ContentMatch::Different,
            Check::Never => ContentMatch::Different,
            Check::Time if !self.has_mtime(status) && !has_rounded_mtime() => {
                ContentMatch::Different
            }
            Check::Content => ContentMatch::Unknown,
            // Length and mtime are no proof, and the source is about to be removed.
            _ if options.remove_source_files => ContentMatch::Unknown,
            Check::Time | Check::Size => ContentMatch::Same,
        }
    }

    pub(super) fn has_mtime(&self, status: &Status) -> bool {
        let Target {
            metadata, parent, ..
        } = self.target;
        self.context
            .metadata
            .has_mtime(status, metadata.modified, &parent.volume)
    }

    pub(super) fn find_differences(
        &self,
        handle: &DirectoryHandle,
        status: &Status,
    ) -> Differences {
        let Target {
            metadata,
            parent,
            name,
            ..
        } = self.target;
        self.context.metadata.find_differences(
            Node::Entry(handle.as_fd(), name),
            status,
            metadata,
            &parent.volume,
        )
    }

    fn compare(&self, handle: &DirectoryHandle, status: Status) -> Comparison {
        Comparison {
            status,
            content_match: self.match_content(handle, &status),
            differences: self.find_differences(handle, &status),
        }
    }

    /// Compares the `existing` entry of `parent`, if it is a regular file.
    pub(super) fn compare_existing_file(
        &self,
        parent: &OpenDirectory,
        existing: Option<Status>,
    ) -> Option<Comparison> {
        let status = existing.filter(|status| status.kind == Kind::File)?;
        Some(self.compare(parent.handle.as_ref()?, status))
    }

    /// Returns true if the entry of `parent` with `status` is known to need no change.
    pub(super) fn is_up_to_date(&self, parent: &OpenDirectory, status: &Status) -> bool {
        status.kind == self.target.metadata.kind
            && parent.handle.as_ref().is_some_and(|handle| {
                self.match_content(handle, status) == ContentMatch::Same
                    && self.find_differences(handle, status).is_empty()
            })
    }

    /// Adds the mtime to `differences` if it is not preserved, as a recreated entry gets the
    /// current time.
    pub(super) fn add_recreation_differences(&self, differences: Differences) -> Differences {
        let preserves_mtime = self
            .context
            .metadata
            .preserves_mtime(self.target.metadata.kind);
        differences.with(Differences::TIME, !preserves_mtime)
    }

    /// Returns true if the target can remain the inode with `status`, whose content is equal.
    pub(super) fn can_keep_inode(&self, status: &Status, needs_new_metadata: bool) -> bool {
        let Target {
            metadata, parent, ..
        } = self.target;
        // A union mount may be showing the source itself, from one of its layers.
        let source_device = metadata.extras().parent.map(|parent| parent.device);
        let may_be_union = parent.volume.kind == VolumeKind::Overlay
            || parent.volume.kind == VolumeKind::Fuse
                && source_device.is_some_and(|device| device != parent.volume.device);
        if self.context.options.remove_source_files && may_be_union {
            return false;
        }
        // New metadata would show under the other names, which may be a snapshot's or a source's.
        !needs_new_metadata || !self.writer.prober().may_have_other_links(parent, status)
    }

    /// How an exact match in a reference directory becomes the target.
    pub(super) fn select_reference_reuse(&self) -> Reuse {
        let options = self.context.options;
        match options.find_references().0 {
            ReferenceMode::Link => Reuse::HardLink,
            // The match may be the source itself, so it does not count as a copy.
            ReferenceMode::Compare if !options.remove_source_files => Reuse::Omit,
            ReferenceMode::Compare | ReferenceMode::Copy => Reuse::Copy,
        }
    }

    /// Returns the first exact match, or else the first whose content may be equal, or else the
    /// first.
    pub(super) fn find_reference_candidate(
        &self,
        parent: &OpenDirectory,
    ) -> Option<ReferenceCandidate> {
        let metadata = &self.target.metadata;
        let mut best: Option<ReferenceCandidate> = None;
        for reference in &parent.references {
            let status = Node::Entry(reference.handle.as_fd(), &self.target.name).read_status();
            let status = status.map(|status| self.overlay_status(&reference.handle, status));
            let Some(status) = status.ok().filter(|status| status.kind == metadata.kind) else {
                continue;
            };
            let mut comparison = self.compare(&reference.handle, status);
            comparison.differences = comparison.differences.without(Differences::ACCESS_TIME);
            // tar and zip truncate the mtime to seconds, so in that case the content has to decide.
            let truncated_mtime = Time {
                nanos: 0,
                ..metadata.modified
            };
            if status.kind == Kind::File
                && comparison.differences.has(Differences::TIME)
                && (status.len, status.mtime) == (metadata.len, truncated_mtime)
                && self.context.options.check != Check::Never
            {
                comparison.content_match = ContentMatch::Unknown;
                comparison.differences = comparison.differences.without(Differences::TIME);
            }
            let candidate = ReferenceCandidate {
                directory: Arc::clone(&reference.location),
                comparison,
            };
            if comparison.is_exact() {
                return Some(candidate);
            }
            let is_better = best.as_ref().is_none_or(|best| {
                best.comparison.content_match == ContentMatch::Different
                    && comparison.content_match != ContentMatch::Different
            });
            if is_better {
                best = Some(candidate);
            }
        }
        best
    }
}
