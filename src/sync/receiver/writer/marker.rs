//! Detects a destination directory that is also a source directory, which the sender reaches by
//! another route such as a network mount or another spelling. Inode numbers cannot show that.

use std::io;
use std::sync::Arc;

use rustix::fs::{AtFlags, unlinkat};

use super::node::create_file;
use super::state::{MtimeAction, WriterState};
use crate::fs::{Status, Time};
use crate::sync::error::{IoContext, IoError};
use crate::sync::file_list::SourceDirectory;
use crate::sync::receiver::directory::DestinationDirectory;
use crate::sync::receiver::transport::Transport;
use crate::sync::removal::get_marker_name;

/// A [marker file](get_marker_name) in one directory. Dropping it deletes the file.
pub(super) struct MarkerFile<'a> {
    state: &'a WriterState<'a>,
    directory: Arc<DestinationDirectory>,
    name: Box<[u8]>,
}

impl<'a> MarkerFile<'a> {
    pub(super) fn create(
        state: &'a WriterState<'a>,
        directory: &Arc<DestinationDirectory>,
        marker_number: u64,
    ) -> Result<Self, IoError> {
        // The guard exists before the file, so that it also cleans up after a partial failure.
        let marker = Self {
            state,
            directory: Arc::clone(directory),
            name: get_marker_name(&state.context.session.key, marker_number),
        };
        state.modify_directory(directory, MtimeAction::Restore, |handle, _| {
            match create_file(handle, &marker.name, 0o600) {
                // With `-K`, two paths can resolve to one directory.
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                result => result
                    .map(drop)
                    .context("create a marker file to check that this is not the source directory"),
            }
        })?;
        Ok(marker)
    }
}

impl Drop for MarkerFile<'_> {
    fn drop(&mut self) {
        let _ = self
            .state
            .modify_directory(&self.directory, MtimeAction::Restore, |handle, _| {
                unlinkat(handle, &*self.name, AtFlags::empty()).context("delete the marker file")
            });
    }
}

/// Asks the sender about directories that are about to be deleted.
pub(super) struct SourceDirectoryDetector<'a> {
    state: &'a WriterState<'a>,
    transport: &'a dyn Transport,
    /// The directories that the sender has reported.
    pub(super) source_directories: Vec<SourceDirectory>,
    start_time: Time,
    marker_count: u64,
}

impl<'a> SourceDirectoryDetector<'a> {
    pub(super) fn new(state: &'a WriterState<'a>, transport: &'a dyn Transport) -> Self {
        Self {
            state,
            transport,
            source_directories: Vec::new(),
            start_time: Time::now(),
            marker_count: 0,
        }
    }

    /// Returns true if `directory`, which has `status`, is a source that has another device or
    /// inode number at the sender. If the sender cannot be asked, it fails the run and returns
    /// true.
    pub(super) fn is_source(
        &mut self,
        directory: &Arc<DestinationDirectory>,
        status: &Status,
    ) -> bool {
        let mtime_seconds = status.mtime.seconds;
        // A request takes a round trip, so the mtime rules most directories out first.
        let may_be_same = |source: &SourceDirectory| {
            !(source.is_local && directory.volume.kind.is_native())
                && (mtime_seconds == source.modified_seconds
                    || mtime_seconds >= self.start_time.seconds)
        };
        if self.state.is_dry_run || !self.source_directories.iter().any(may_be_same) {
            return false;
        }
        // Each request has a new number, as the sender's file system may cache a failed lookup.
        self.marker_count += 1;
        // A full disk must not stop the deletions that would free space.
        let Ok(marker) = MarkerFile::create(self.state, directory, self.marker_count) else {
            return false;
        };
        let result = self.transport.find_marker(self.marker_count);
        drop(marker);
        result.unwrap_or_else(|error| {
            self.state.context.session.abort(error);
            true
        })
    }
}
