//! Everything that modifies the destination. The planner decides and the transports supply data,
//! but only this module creates, renames or deletes, and so only this module implements
//! `--dry-run`.

mod backup;
mod backup_pin;
mod backup_root;
mod delete;
mod device;
mod directories;
mod durability;
mod entries;
mod fake_metadata;
mod hard_links;
mod lock;
mod marker;
mod metadata;
mod node;
mod outcome;
mod output_file;
mod probe;
mod publish;
mod reclaim;
mod removal_pin;
mod source_removal;
mod state;
mod temp_directory;
mod temp_path;
mod transfers;

use std::io;
use std::sync::Arc;

use backup::BackupWriter;
use backup_root::BackupRoot;
pub(super) use backup_root::EMPTY_SUFFIX_ERROR;
pub(super) use delete::{Deleter, DeletionBatch, DeletionCounts};
use directories::DirectoryWriter;
pub(super) use directories::{DirectoryFinalization, OpenedDirectory, ResolvedDirectory};
use durability::Durability;
use entries::EntryWriter;
pub(super) use entries::Replaced;
use hard_links::HardLinkWriter;
use marker::SourceDirectoryDetector;
pub(crate) use outcome::{FinishedJob, Outcome};
use output_file::FileWriter;
pub(crate) use output_file::{PartialFile, PendingFile};
pub(super) use probe::Prober;
use publish::Publisher;
pub(super) use source_removal::RemovalQueue;
pub(super) use state::MtimeAction;
use state::WriterState;
use temp_directory::TempDirectory;
use transfers::TransferWriter;

use super::context::ReceiverContext;
use super::directory::DestinationDirectory;
use super::target::Target;
use super::transport::Transport;
use crate::fs::{DirectoryRef, InodeId, Status};
use crate::sync::error::{Error, IoError};

/// The entry point to the writer's components. Any thread may use it.
pub(crate) struct DestinationWriter<'a> {
    state: WriterState<'a>,
}

impl<'a> DestinationWriter<'a> {
    pub(super) fn new(context: ReceiverContext<'a>) -> Result<Self, Error> {
        WriterState::new(context).map(|state| Self { state })
    }

    pub(crate) fn context(&self) -> &ReceiverContext<'a> {
        &self.state.context
    }

    /// Returns false if the content of a changed file would be discarded, so that nobody needs to
    /// find a basis for it or fetch it.
    pub(crate) fn needs_file_data(&self) -> bool {
        !self.state.is_dry_run
    }

    /// Returns true if written files keep their temporary names until the end of the run.
    pub(super) fn delays_updates(&self) -> bool {
        self.state.options.delay_updates && !self.state.is_dry_run
    }

    /// Reports an error with the entry `name` of `directory`. A full disk fails the run.
    pub(super) fn report_error(
        &self,
        directory: &Arc<DestinationDirectory>,
        name: &[u8],
        error: IoError,
    ) {
        self.state.report_error(directory, name, error);
    }

    pub(super) fn report_target_error(&self, target: &Target, error: IoError) {
        self.state.report_target_error(target, error);
    }

    /// Prepares the `--temp-dir` at `location` for the destination `root_identity`.
    pub(super) fn open_temp_directory(
        &self,
        location: &Arc<DirectoryRef>,
        root_identity: Option<InodeId>,
    ) -> io::Result<()> {
        let state = &self.state;
        location.open()?;
        if let Some(root_identity) = root_identity.filter(|_| !state.is_dry_run) {
            let process = &state.context.metadata;
            let directory =
                TempDirectory::open(location, root_identity, &state.temp_names, process)?;
            state.temp_directory.get_or_init(|| directory);
        }
        Ok(())
    }

    /// Fails unless `target` can be written into the `existing` device under its name. Returns the
    /// device's status, with its capacity as the length.
    pub(super) fn check_device(
        &self,
        target: &Target,
        existing: &Status,
    ) -> Result<Status, IoError> {
        device::check_device(&self.state, target, existing)
    }

    pub(crate) fn transfers(&self) -> TransferWriter<'_> {
        TransferWriter::new(&self.state)
    }

    pub(crate) fn files(&self) -> FileWriter<'_> {
        FileWriter::new(&self.state)
    }

    pub(super) fn publisher(&self) -> Publisher<'_> {
        Publisher::new(&self.state)
    }

    pub(super) fn entries(&self) -> EntryWriter<'_> {
        EntryWriter::new(&self.state)
    }

    pub(super) fn hard_links(&self) -> HardLinkWriter<'_> {
        HardLinkWriter::new(&self.state)
    }

    pub(super) fn directories(&self) -> DirectoryWriter<'_> {
        DirectoryWriter::new(&self.state)
    }

    pub(super) fn prober(&self) -> Prober<'_> {
        Prober::new(&self.state)
    }

    pub(super) fn durability(&self) -> &Durability {
        &self.state.durability
    }

    pub(super) fn backup_root(&self) -> &BackupRoot {
        &self.state.backup_root
    }

    pub(super) fn new_deleter(&'a self, transport: &'a dyn Transport) -> Deleter<'a> {
        Deleter::new(&self.state)
            .with_source_detector(SourceDirectoryDetector::new(&self.state, transport))
            .with_backup_hook(|state, directory, name, status| {
                BackupWriter::new(state).back_up_before_deletion(directory, name, status)
            })
    }

    pub(super) fn new_removal_queue(&'a self, transport: &'a dyn Transport) -> RemovalQueue<'a> {
        RemovalQueue::new(&self.state, transport)
    }
}
