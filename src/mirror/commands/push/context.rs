//! What the threads of one upload attempt share.

use super::chunker::Chunker;
use super::content_writer::Content;
use super::parent::{FileKey, ParentVersion};
use super::regions::RegionPlanner;
use crate::sync::Event;
use crate::sync::archive::MetadataReader;

pub(super) struct UploadContext<'a> {
    pub(super) file_chunker: &'a Chunker<'a>,
    pub(super) manifest_chunker: &'a Chunker<'a>,
    pub(super) parent: &'a ParentVersion<'a>,
    pub(super) metadata_reader: MetadataReader,
    pub(super) is_quick: bool,
    pub(super) is_directory: bool,
    pub(super) on_event: &'a (dyn Fn(Event) + Sync),
}

impl<'a> UploadContext<'a> {
    /// `key` is `None` if the parent version has no files, or if the source has no path.
    pub(super) fn plan_file(&self, key: Option<&FileKey>) -> RegionPlanner<'a> {
        self.parent.plan_file(key.filter(|_| self.is_directory))
    }

    pub(super) fn start_file(&self, key: Option<&FileKey>) -> Content<'a> {
        Content::new(self.file_chunker, self.plan_file(key))
    }
}
