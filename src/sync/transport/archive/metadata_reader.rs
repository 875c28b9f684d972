//! Reads the metadata of a file when its content is read.

use std::io;
use std::os::fd::AsFd;

use super::options::create_sync_options;
use crate::fs::{Kind, Node, Status, Time, Xattr};
use crate::sync::file_list::Metadata;
use crate::sync::filter::Side;
use crate::sync::source_reader::SourceReader;
use crate::sync::xattrs::XattrFilter;

/// Some file systems round their timestamps down by up to this many seconds.
const TIMESTAMP_GRANULARITY_SECONDS: i64 = 2;

/// Reads the metadata of open files, because a name may refer to another inode than when it was
/// listed.
pub(crate) struct MetadataReader {
    xattr_filter: XattrFilter,
    /// No later than the start of the listing.
    start_time: Time,
}

/// The metadata of a file at the time when it was read.
#[derive(Clone)]
pub(crate) struct FileMetadata {
    status: Status,
    /// Whether any later change to the file alters `status`.
    is_status_reliable: bool,
    /// `None` if the listed extended attributes are still valid.
    xattrs: Option<Vec<Xattr>>,
}

impl MetadataReader {
    pub(crate) fn new() -> Self {
        Self {
            xattr_filter: XattrFilter::new(&create_sync_options(), Side::Sender),
            start_time: Time::now(),
        }
    }

    pub(crate) fn read_metadata(&self, reader: &SourceReader) -> io::Result<FileMetadata> {
        // A file that reports a wrong size is read from a temporary copy, which lacks its
        // attributes.
        let should_read_xattrs = may_have_changed_since(&reader.status, self.start_time)
            && Status::from_fd(&reader.file)?.inode_id == reader.status.inode_id;
        let node = Node::Fd(reader.file.as_fd());
        let xattrs = should_read_xattrs.then(|| self.xattr_filter.read_xattrs(node, Kind::File));
        Ok(FileMetadata {
            status: reader.status,
            is_status_reliable: reader.is_status_reliable(),
            xattrs: xattrs.transpose()?,
        })
    }
}

impl FileMetadata {
    /// Returns true if `reader` has opened the same inode, and that has not changed since.
    pub(crate) fn is_current(&self, reader: &SourceReader) -> bool {
        self.is_status_reliable
            && reader.status.is_unchanged_from(&self.status)
            && reader.status.created_nanos == self.status.created_nanos
    }

    /// Overwrites the `listed` metadata of the file.
    pub(super) fn apply_to(self, listed: &mut Metadata) {
        listed.len = self.status.len;
        listed.modified = self.status.mtime;
        listed.mode = self.status.mode;
        listed.owner = self.status.owner;
        listed.group = self.status.group;
        if let Some(xattrs) = self.xattrs
            && xattrs != listed.extras().attributes
        {
            listed.extras.get_or_insert_default().attributes = xattrs;
        }
    }
}

/// Returns true if the inode with `status` may have been written, linked or renamed after `time`.
pub(crate) fn may_have_changed_since(status: &Status, time: Time) -> bool {
    status.ctime.seconds >= time.seconds - TIMESTAMP_GRANULARITY_SECONDS
}
