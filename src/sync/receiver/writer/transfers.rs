//! Completes a transfer from a local file, and turns a transfer's errors into its outcome.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use rustix::fs::{AtFlags, unlinkat};

use super::backup::BackupWriter;
use super::hard_links::HardLinkWriter;
use super::metadata::copy_metadata;
use super::outcome::Outcome;
use super::output_file::FileWriter;
use super::state::WriterState;
use crate::fs::{Node, OutputFile, Status, Time};
use crate::sync::error::{IoContext, IoError};
use crate::sync::event::Action;
use crate::sync::receiver::transfer::{ContentMatch, Reuse, Transfer, TransferError};
use crate::sync::source_reader::{SourceReader, is_file_changed_error};

pub(crate) struct TransferWriter<'a> {
    state: &'a WriterState<'a>,
}

impl<'a> TransferWriter<'a> {
    pub(super) fn new(state: &'a WriterState<'a>) -> Self {
        Self { state }
    }

    /// Calls `complete` on `transfer`, unless the run has failed. An error is reported, or becomes
    /// a retry.
    pub(crate) fn run_transfer(
        &self,
        transfer: &mut Transfer,
        complete: impl FnOnce(&mut Transfer) -> Result<Outcome, TransferError>,
    ) -> Outcome {
        let session = self.state.context.session;
        match session
            .check_cancelled()
            .map_err(TransferError::Fatal)
            .and_then(|()| complete(transfer))
        {
            Ok(outcome) => return outcome,
            Err(TransferError::Changed) => return Outcome::Retry,
            Err(TransferError::Destination(error))
                if transfer.retry_count == 0
                    && self
                        .state
                        .try_free_space(&transfer.target.parent, &error.source) =>
            {
                return Outcome::Retry;
            }
            Err(TransferError::Destination(error)) => {
                self.state.report_target_error(&transfer.target, error)
            }
            Err(TransferError::SourceUnreadable) => {}
            Err(TransferError::Source(problem)) => session.report_problem(problem),
            Err(TransferError::Fatal(error)) => session.abort(error),
        }
        Outcome::Failed
    }

    /// Runs a transfer whose basis is known to have the source's content.
    pub(crate) fn run_basis_reuse(&self, transfer: &mut Transfer) -> Outcome {
        self.run_transfer(transfer, |transfer| self.reuse_basis(transfer, None))
    }

    /// Completes a transfer whose basis has the source's content. `basis_file` is the basis, if
    /// it is open.
    pub(crate) fn reuse_basis(
        &self,
        transfer: &mut Transfer,
        basis_file: Option<&File>,
    ) -> Result<Outcome, TransferError> {
        transfer.content_match = ContentMatch::Same;
        if transfer.reuse == Reuse::Omit && !self.state.is_dry_run {
            return self.omit_target(transfer).map(|()| Outcome::Reused);
        }
        if self.state.is_dry_run
            || transfer.reuse != Reuse::Copy && self.try_reuse_inode(transfer, basis_file)?
        {
            return Ok(Outcome::Reused);
        }
        let reader = transfer.open_basis().or(Err(TransferError::Changed))?;
        self.copy_file(transfer, &reader)
    }

    /// Removes the entry that a transfer would have replaced, as `--compare-dest` has the file.
    fn omit_target(&self, transfer: &Transfer) -> Result<(), TransferError> {
        let target = &transfer.target;
        let (Some(stamp), Ok(status)) = (target.replaced_stamp, target.read_status()) else {
            return Ok(());
        };
        let parent = &target.parent;
        if (self.state.context).is_source_entry(parent.identity, &target.name, &status) {
            return Ok(());
        }
        if status.to_content_stamp() != stamp || transfer.open_basis().is_err() {
            return Err(TransferError::Changed);
        }
        parent.mark_modified();
        if !BackupWriter::new(self.state).back_up_before_deletion(parent, &target.name, &status)? {
            let handle = parent.open().context("open the parent directory")?;
            unlinkat(handle, &*target.name, AtFlags::empty()).context("delete the entry")?;
        }
        Ok(())
    }

    /// Advances the new `file` of `transfer` past the first `len` bytes of its basis. They are
    /// copied only if `file` is not the basis itself.
    pub(crate) fn keep_prefix(
        &self,
        file: &mut OutputFile,
        transfer: &Transfer,
        len: u64,
    ) -> Result<(), TransferError> {
        if len == 0 {
            return Ok(());
        }
        let status = Status::from_fd(&*file).context("stat the file")?;
        let basis_status = transfer.basis.as_ref().map(|basis| &basis.status);
        if basis_status.is_some_and(|basis| basis.inode_id == status.inode_id && len <= status.len)
        {
            file.skip_to(len);
            return Ok(());
        }
        let basis = transfer.open_basis().or(Err(TransferError::Changed))?;
        let session = self.state.context.session;
        let check_cancelled = |_| session.check_cancelled().map_err(io::Error::other);
        let result = file.copy_from(&basis.file, len, false, check_cancelled);
        session.check_cancelled()?;
        Ok(result.context("copy the file")?)
    }

    /// Makes the basis's inode the target. Returns false if the target needs a copy instead.
    fn try_reuse_inode(
        &self,
        transfer: &mut Transfer,
        basis_file: Option<&File>,
    ) -> Result<bool, TransferError> {
        let state = self.state;
        let target = &transfer.target;
        let (directory, name) = transfer.basis_location();
        let handle = directory.open().or(Err(TransferError::Changed))?;
        let node = match basis_file {
            Some(file) => Node::Fd(file.as_fd()),
            None => Node::Entry(handle.as_fd(), name),
        };
        let status = (node.read_status().ok())
            .filter(|status| transfer.is_planned_basis(status))
            .ok_or(TransferError::Changed)?;
        let change = transfer.change_if_same;
        if transfer.reuse == Reuse::HardLink {
            // This fails across file systems, at the link limit, and where hard links are
            // unsupported.
            if HardLinkWriter::new(state)
                .link_to_link_dest(target, directory, name, &status)
                .is_err()
            {
                return Ok(false);
            }
        } else if change.action != Action::Kept || !change.differences.is_empty() {
            // The file may have gained a hard link since it was planned.
            if status.link_count > 1 {
                return Ok(false);
            }
            if !state.options.times && change.action == Action::Transferred {
                node.set_mtime(Time::now())
                    .context("set the modification time")?;
            }
            let mode = state.context.metadata.select_mode(
                state.context.metadata.overlay_status(node, status).mode,
                &target.metadata,
            );
            state
                .metadata_applier()
                .apply_with_exact_mtime(
                    node,
                    &status,
                    &target.metadata,
                    mode,
                    &target.parent.volume,
                )
                .map_err(IoError::from)?;
        }
        if transfer.link_target.is_some() {
            let current = node
                .read_status()
                .ok()
                .filter(|current| current.inode_id == status.inode_id);
            transfer.result_stamp = current.map(Status::to_content_stamp);
        }
        Ok(true)
    }

    /// Completes `transfer` with a copy of the local file `source`.
    pub(crate) fn copy_source(
        &self,
        transfer: &mut Transfer,
        source: &SourceReader,
    ) -> Result<Outcome, TransferError> {
        if self.state.is_dry_run {
            return Ok(Outcome::Reused);
        }
        if transfer.has_source_shrunk() {
            return Err(TransferError::Changed);
        }
        transfer.literal_len = source.status.len - transfer.append_offset().unwrap_or(0);
        self.copy_file(transfer, source)
    }

    fn copy_file(
        &self,
        transfer: &mut Transfer,
        reader: &SourceReader,
    ) -> Result<Outcome, TransferError> {
        let context = &self.state.context;
        let file_writer = FileWriter::new(self.state);
        let resumed = file_writer
            .find_partial_file(transfer)
            .and_then(|partial| partial.resumed);
        file_writer.write_file(transfer, resumed, |file, transfer| {
            let trusted_len = transfer.trusted_len(context.options);
            self.keep_prefix(file, transfer, trusted_len)?;
            let copy_result = file.copy_from(
                &reader.file,
                reader.status.len,
                context.options.sparse,
                |written_len| {
                    transfer.report_progress(written_len);
                    context.session.check_cancelled().map_err(io::Error::other)
                },
            );
            context.session.check_cancelled()?;
            let is_consistent = copy_result.and_then(|()| file.finish()).and_then(|()| {
                reader.is_unmodified(|| {
                    reader.has_same_suffix(file.as_file(), trusted_len, &context.buffers)
                })
            });
            match is_consistent {
                Ok(true) => {}
                Err(cause) if !is_file_changed_error(&cause) => {
                    return Err(IoError::new("copy the file", cause).into());
                }
                Ok(false) | Err(_) => return Err(TransferError::Changed),
            }
            if transfer.only_breaks_links() {
                let original = Node::Fd(reader.file.as_fd());
                copy_metadata(original, &reader.status, Node::Fd(file.as_fd()))
                    .context("copy the metadata")?;
            }
            Ok(())
        })
    }
}
