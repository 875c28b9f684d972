//! The one write path of regular files: open, fill, set the metadata, close.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::fs::{self as sys, AtFlags};

use super::backup::{BackupCause, BackupWriter};
use super::device::write_device;
use super::lock::is_held_by_other_run;
use super::metadata::MetadataError;
use super::node::create_file;
use super::outcome::{Outcome, WrittenFile};
use super::probe::Prober;
use super::state::WriterState;
use super::temp_path::{DropAction, PartialDirectory, TempPath};
use crate::concurrency::{get_thread_count, lock_mutex};
use crate::fs::{
    DirectoryRef, Kind, Node, OutputFile, Status, Time, UnflushedFile, is_storage_full,
    try_lock_file,
};
use crate::printable::Printable;
use crate::sync::error::{IoContext, IoError};
use crate::sync::file_list::NO_ID;
use crate::sync::receiver::transfer::{Transfer, TransferError};

const OWNER_READ_WRITE: u32 = 0o600;
const GROUP_PERMISSIONS: u32 = 0o070;

/// An open file that is about to receive a transfer's content.
pub(crate) struct PendingFile {
    file: OutputFile,
    /// `None` if the file is written in place.
    temp_path: Option<TempPath>,
}

/// The part of a file that an earlier run has written.
pub(crate) struct PartialFile {
    /// A separate descriptor: closing a duplicate of the writer's could consume a write error.
    pub(crate) reader: File,
    pub(crate) len: u64,
    /// `None` if that run is still alive, so that the file can only be read.
    pub(crate) resumed: Option<PendingFile>,
}

/// A temporary file that may be resumed.
struct PartialCandidate {
    directory: Arc<DirectoryRef>,
    name: Box<[u8]>,
    file: File,
    status: Status,
}

pub(crate) struct FileWriter<'a> {
    state: &'a WriterState<'a>,
}

impl<'a> FileWriter<'a> {
    pub(super) fn new(state: &'a WriterState<'a>) -> Self {
        Self { state }
    }

    /// Opens a new file for `transfer`, or continues `resumed`, and calls `write_content`, which
    /// must write and verify the content. The result is ready for the committer.
    pub(crate) fn write_file(
        &self,
        transfer: &mut Transfer,
        resumed: Option<PendingFile>,
        write_content: impl FnOnce(&mut OutputFile, &mut Transfer) -> Result<(), TransferError>,
    ) -> Result<Outcome, TransferError> {
        if transfer.writes_device() {
            return write_device(self.state, transfer, write_content);
        }
        let options = self.state.options;
        let fd_budget = self.state.context.fd_budget;
        let is_resumed = resumed.is_some();
        let PendingFile {
            mut file,
            mut temp_path,
        } = match resumed.map_or_else(|| self.open_file(transfer), Ok) {
            // Another run with `--inplace` has just created the file.
            Err(error) if error.source.kind() == io::ErrorKind::AlreadyExists => {
                return Err(TransferError::Changed);
            }
            result => result?,
        };
        let requires_flush = self
            .state
            .durability
            .requires_file_flush(&transfer.target.parent);
        file.set_sparse(options.sparse || transfer.target.metadata.is_sparse && !options.no_holes);
        file.set_write_behind(requires_flush);
        let allocation_result = if options.preallocate && !options.sparse {
            file.preallocate(transfer.target.metadata.len)
        } else {
            Ok(())
        };
        let result = allocation_result
            .context("preallocate the file")
            .map_err(Into::into)
            .and_then(|()| {
                write_content(&mut file, transfer)?;
                file.finish().context("write the file")?;
                self.apply_metadata(&file, transfer)?;
                let unflushed = if requires_flush {
                    UnflushedFile::defer_flush(file, &transfer.target.parent.volume, fd_budget)
                } else {
                    file.close().map(|()| None)
                };
                Ok(unflushed.context("write the file")?)
            });
        match result {
            Ok(unflushed) => {
                if let Some(temp_path) = &mut temp_path
                    && !fd_budget.can_keep_job_directories_open(get_thread_count())
                {
                    temp_path.release_directory();
                }
                Ok(Outcome::Written(WrittenFile {
                    unflushed,
                    temp_path,
                }))
            }
            // A file that could not be written is not resumed: it may be the cause, or fill the
            // disk.
            Err(TransferError::Destination(error)) => {
                if let Some(temp_path) = &mut temp_path {
                    temp_path.drop_action = DropAction::Remove;
                }
                if is_resumed && !is_storage_full(&error.source) {
                    Err(TransferError::Changed)
                } else {
                    Err(error.into())
                }
            }
            Err(error) => Err(error),
        }
    }

    /// Opens a new temporary file, or with `--inplace` the target itself.
    fn open_file(&self, transfer: &mut Transfer) -> Result<PendingFile, IoError> {
        let options = self.state.options;
        let existing = options
            .in_place
            .then(|| transfer.target.read_status().ok())
            .flatten();
        // A write in place would reach the other names of a file with hard links.
        if let Some(status) = existing
            && status.kind == Kind::File
            && !Prober::new(self.state).may_have_other_links(&transfer.target.parent, &status)
            && let Some(pending) = self.open_in_place(transfer)?
        {
            return Ok(pending);
        }
        let target = &transfer.target;
        // Where the umask or a default ACL is to decide the mode, the kernel applies them at
        // creation.
        let mode = if !options.permissions && transfer.old_mode.is_none() {
            target.metadata.mode & 0o777 | OWNER_READ_WRITE
        } else {
            OWNER_READ_WRITE
        };
        let creates_target = options.in_place && existing.is_none();
        let (mut temp_path, handle) = if creates_target {
            self.state.reserve_temp_path(target)?
        } else {
            self.state.reserve_file_path(target)?
        };
        let (file, temp_path) = if creates_target {
            temp_path.drop_action = DropAction::Nothing;
            (
                create_file(&handle, &target.name, mode).context("create the file")?,
                None,
            )
        } else {
            let create = || create_file(&handle, &temp_path.name, mode);
            // An earlier attempt of this run may have left a file under the name.
            let result = create().or_else(|cause| {
                match sys::unlinkat(&handle, &*temp_path.name, AtFlags::empty()) {
                    Ok(()) => create(),
                    Err(_) => Err(cause),
                }
            });
            let file = result.context(if options.in_place {
                "create a temporary file, which --inplace needs for a file that may have other hard links"
            } else {
                "create a temporary file"
            })?;
            if transfer.is_large() {
                try_lock_file(&file);
                temp_path.drop_action = self.select_resume_action(transfer);
            }
            (file, Some(temp_path))
        };
        let node = Node::Fd(file.as_fd());
        // The wrong group must not read the file meanwhile. The error is reported with the other
        // metadata.
        if mode & GROUP_PERMISSIONS != 0
            && target.metadata.group != NO_ID
            && !options.fake_super
            && node.set_owner(None, Some(target.metadata.group)).is_err()
        {
            let mode = node.read_status().context("stat the new file")?.mode;
            node.set_mode_if_supported(mode & (!GROUP_PERMISSIONS | mode << 3))
                .context("set the permissions")?;
        }
        Ok(PendingFile {
            file: OutputFile::new(file, 0),
            temp_path,
        })
    }

    /// Backs up and opens the file that has the target's name. Returns `None` if it has gained a
    /// hard link.
    fn open_in_place(&self, transfer: &mut Transfer) -> Result<Option<PendingFile>, IoError> {
        let target = &transfer.target;
        if target.replaced_stamp.is_none() {
            target.parent.check_new_name(&target.name)?;
        }
        let (file, status) = open_for_writing(&target.parent.location, &target.name)
            .context("open the file for writing")?;
        if status.link_count > 1 {
            return Ok(None);
        }
        if self.state.options.backup.is_some() && transfer.backed_up_stamp.is_none() {
            // The backup of a file that another run is writing would replace that run's backup.
            if !try_lock_file(&file) {
                let cause = io::Error::other("another process has locked the file");
                return Err(IoError::new("create the backup", cause));
            }
            let is_needed = |status: &Status| match target.replaced_stamp {
                Some(stamp) if stamp == status.to_content_stamp() => true,
                Some(_) => {
                    (status.len, status.mtime) != (target.metadata.len, target.metadata.modified)
                }
                None => false,
            };
            transfer.backed_up_stamp = BackupWriter::new(self.state).back_up_durably(
                &target.parent,
                &target.name,
                BackupCause::Overwrite,
                is_needed,
            )?;
        }
        Ok(Some(PendingFile {
            file: OutputFile::new(file, status.len),
            temp_path: None,
        }))
    }

    /// Returns how the temporary file of `transfer` is kept if the transfer does not complete.
    fn select_resume_action(&self, transfer: &Transfer) -> DropAction {
        match PartialDirectory::resolve(self.state.context.session, &transfer.target.parent) {
            Some(directory) => DropAction::MoveToPartialDirectory {
                directory,
                name: transfer.target.name.clone(),
            },
            None => DropAction::KeepForResume,
        }
    }

    /// Finds the longest partial file of a large `transfer`, and takes it over unless its run is
    /// alive.
    pub(crate) fn find_partial_file(&self, transfer: &Transfer) -> Option<PartialFile> {
        let state = self.state;
        let target = &transfer.target;
        if !transfer.is_large() || state.options.in_place {
            return None;
        }
        let partial_directory = PartialDirectory::resolve(state.context.session, &target.parent);
        let stale_names = lock_mutex(&target.parent.stale_files).find_names(&target.name);
        let beside_target = stale_names
            .into_iter()
            .map(|name| (&target.parent.location, name));
        let in_partial_directory = partial_directory
            .iter()
            .map(|partial| (&partial.location, target.name.clone()));
        let temp_directory = state.find_temp_directory(target);
        let in_temp_directory = temp_directory.iter().flat_map(|(directory, seed)| {
            let names = lock_mutex(&directory.stale_files).find_names(seed);
            names.into_iter().map(|name| (&directory.location, name))
        });
        let candidate = beside_target
            .chain(in_temp_directory)
            .chain(in_partial_directory)
            .filter_map(|(directory, name)| {
                let (file, status) = directory.open_file_writable(&name).ok()?;
                Some(PartialCandidate {
                    directory: Arc::clone(directory),
                    name,
                    file,
                    status,
                })
            })
            // Another owner, or the holder of another link, could write to the finished file.
            .filter(|candidate| {
                candidate.status.owner == state.context.metadata.user_id
                    && candidate.status.link_count == 1
            })
            .max_by_key(|candidate| candidate.status.len)?;
        let (reader, _) = candidate.directory.open_file(&candidate.name, false).ok()?;
        let mut partial = PartialFile {
            reader,
            len: candidate.status.len,
            resumed: None,
        };
        log::debug!(
            "found {} bytes to resume in {}",
            partial.len,
            Printable(&candidate.directory.format_path(&candidate.name))
        );
        if is_held_by_other_run(&target.parent, &candidate.name, &state.temp_names)
            || !try_lock_file(&candidate.file)
        {
            return Some(partial);
        }
        let (mut temp_path, handle) = state.reserve_file_path(target).ok()?;
        temp_path.drop_action = DropAction::Nothing;
        if sys::renameat(
            candidate.directory.open().ok()?,
            &*candidate.name,
            &handle,
            &*temp_path.name,
        )
        .is_err()
        {
            return Some(partial);
        }
        temp_path.drop_action = self.select_resume_action(transfer);
        if let Some(partial_directory) = &partial_directory {
            partial_directory.remove_if_empty();
        }
        partial.resumed = Some(PendingFile {
            file: OutputFile::new(candidate.file, partial.len),
            temp_path: Some(temp_path),
        });
        Some(partial)
    }

    /// Sets the metadata of a file whose content is complete. If the file system only refuses the
    /// metadata, the error is reported and the file is still published.
    fn apply_metadata(&self, file: &OutputFile, transfer: &mut Transfer) -> Result<(), IoError> {
        let target = &transfer.target;
        let node = Node::Fd(file.as_fd());
        let options = self.state.options;
        // An update in place writes nothing if the content is equal. As in rsync, the file still
        // gets the current time, unless it belongs to another user.
        if options.in_place && !options.times && !transfer.only_breaks_links() {
            let _ = node.set_mtime(Time::now());
        }
        let status = node.read_status().context("stat the new file")?;
        let default_mode = status.mode & (target.metadata.mode | !OWNER_READ_WRITE);
        let mode = self
            .state
            .context
            .metadata
            .select_mode(transfer.old_mode.unwrap_or(default_mode), &target.metadata);
        let applier = self.state.metadata_applier();
        match applier.apply_with_exact_mtime(
            node,
            &status,
            &target.metadata,
            mode,
            &target.parent.volume,
        ) {
            Ok(()) => {}
            // A network file system writes the content back first, so this may be a write error.
            Err(MetadataError::Status(error)) if !is_refusal(&error.source) => return Err(error),
            Err(error) => {
                transfer.lacks_xattrs = matches!(error, MetadataError::Xattrs(_));
                self.state.report_target_error(target, error.into());
            }
        }
        Ok(())
    }
}

/// Opens the file `name` for reading and writing, even if its mode denies that to its owner.
fn open_for_writing(directory: &DirectoryRef, name: &[u8]) -> io::Result<(File, Status)> {
    directory.open_file_writable(name).or_else(|cause| {
        let handle = directory.open()?;
        let node = Node::Entry(handle.as_fd(), name);
        let mode = node.read_status()?.mode;
        if cause.kind() != io::ErrorKind::PermissionDenied
            || node.set_mode(mode | OWNER_READ_WRITE).is_err()
        {
            return Err(cause);
        }
        let result = directory.open_file_writable(name);
        node.set_mode(mode).and(result)
    })
}

/// Returns true if `cause` means that a metadata change is not permitted or not supported.
fn is_refusal(cause: &io::Error) -> bool {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    matches!(cause.kind(), InvalidInput | PermissionDenied | Unsupported)
}
