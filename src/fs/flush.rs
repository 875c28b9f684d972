//! Makes files and directory entries durable, with `fsync` for a few entries and `syncfs` for many.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;

use super::directory::{DirectoryRef, reopen_directory};
use super::stat::{Kind, Status};
use super::volume::Volume;
use super::volume_kind::VolumeKind;

/// Up to this many files are flushed with `fsync`, which unlike `syncfs` does not wait for the
/// writes of other processes.
pub(super) const MAX_FSYNC_FILES: usize = 16;
/// Twice the time after which Linux writes dirty pages back by default.
const WRITEBACK_AGE: Duration = Duration::from_secs(60);
/// Bounds the memory of a [`FlushBatch`].
const MAX_PENDING_ENTRIES: usize = 4096;
/// Bounds the file descriptors of a [`FlushBatch`].
const MAX_PENDING_VOLUMES: usize = 8;

/// Existing files and directories that are to be made durable together.
#[derive(Default)]
pub(crate) struct FlushBatch {
    volumes: Vec<PendingVolume>,
}

struct PendingVolume {
    volume: Volume,
    /// True if the whole file system is to be flushed.
    needs_syncfs: bool,
    /// Never empty. The path of the first entry is also reported if `syncfs` fails.
    entries: Vec<PendingEntry>,
}

struct PendingEntry {
    directory: Arc<DirectoryRef>,
    /// A regular file in `directory`, or `None` for the directory itself.
    name: Option<Box<[u8]>>,
}

/// A failed flush.
pub(crate) struct FlushError {
    pub(crate) path: Vec<u8>,
    pub(crate) cause: io::Error,
}

/// Why an entry is flushed.
#[derive(Clone, Copy)]
pub(crate) enum FlushReason<'a> {
    /// This process changed the entry, or will destroy another copy of it.
    Required,
    /// The entry already existed with this status, and its writer may not have flushed it.
    Found(&'a Status),
}

impl FlushBatch {
    /// Adds the entries and the metadata of `directory`.
    pub(crate) fn add_directory(
        &mut self,
        volume: &Volume,
        directory: &Arc<DirectoryRef>,
        reason: FlushReason,
    ) {
        self.add_pending_entry(volume, directory, None, reason);
    }

    /// Adds the content and the metadata of the entry `name`, whose file type is `kind`.
    pub(crate) fn add_entry(
        &mut self,
        volume: &Volume,
        directory: &Arc<DirectoryRef>,
        name: &[u8],
        kind: Kind,
        reason: FlushReason,
    ) {
        let file_name = (kind == Kind::File).then_some(name);
        if let Some(pending) = self.add_pending_entry(volume, directory, file_name, reason) {
            // A symlink or a device cannot be opened for `fsync`.
            pending.needs_syncfs |= kind != Kind::File;
        }
    }

    /// Returns the pending state of `volume`, or `None` if the volume needs no flush.
    fn add_pending_entry(
        &mut self,
        volume: &Volume,
        directory: &Arc<DirectoryRef>,
        name: Option<&[u8]>,
        reason: FlushReason,
    ) -> Option<&mut PendingVolume> {
        if volume.kind == VolumeKind::Memory {
            return None;
        }
        let volume_index = self
            .volumes
            .iter()
            .position(|pending| pending.volume.device == volume.device);
        let pending = match volume_index {
            Some(index) => &mut self.volumes[index],
            None => self.volumes.push_mut(PendingVolume {
                volume: volume.clone(),
                needs_syncfs: false,
                entries: Vec::new(),
            }),
        };
        let mut recent_entries = pending.entries.iter().rev().take(MAX_FSYNC_FILES);
        if name.is_none()
            && recent_entries
                .any(|entry| entry.name.is_none() && Arc::ptr_eq(&entry.directory, directory))
        {
            return Some(pending);
        }
        let is_covered_by_syncfs = match reason {
            FlushReason::Required => volume.kind.is_native(),
            // Opening every unchanged file of a remote mount would cost more than copying it.
            FlushReason::Found(status) => {
                volume.kind != VolumeKind::Fuse || status.age() > WRITEBACK_AGE
            }
        };
        if is_covered_by_syncfs && pending.entries.len() >= MAX_FSYNC_FILES {
            pending.needs_syncfs = true;
        } else {
            pending.entries.push(PendingEntry {
                directory: Arc::clone(directory),
                name: name.map(Box::from),
            });
        }
        Some(pending)
    }

    /// Returns true if the batch should be [flushed](Self::flush_all) before more entries are
    /// added.
    pub(crate) fn is_full(&self) -> bool {
        let is_full = |pending: &PendingVolume| pending.entries.len() >= MAX_PENDING_ENTRIES;
        self.volumes.len() >= MAX_PENDING_VOLUMES || self.volumes.iter().any(is_full)
    }

    /// Flushes every entry that was added.
    pub(crate) fn flush_all(self) -> Result<(), FlushError> {
        for pending in self.volumes {
            if pending.needs_syncfs {
                let result = pending.volume.flush();
                result.map_err(|cause| pending.entries[0].to_error(cause))?;
            }
            if !(pending.needs_syncfs && pending.volume.kind.is_native()) {
                for entry in &pending.entries {
                    let result = entry.flush(&pending.volume);
                    result.map_err(|cause| entry.to_error(cause))?;
                }
            }
        }
        Ok(())
    }
}

impl PendingEntry {
    fn flush(&self, volume: &Volume) -> io::Result<()> {
        let result = match &self.name {
            Some(name) => self
                .directory
                .open_file_unchecked(name)
                .and_then(|file| flush_file(&file)),
            None => self.directory.open().and_then(flush_directory),
        };
        match result.as_ref().err().and_then(Errno::from_io_error) {
            // The entry's mode prevents opening it, even for the user who wrote it.
            Some(Errno::ACCESS | Errno::BADF) => volume.flush(),
            // The entry was deleted or replaced after it was added.
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(()),
            _ => result,
        }
    }

    fn to_error(&self, cause: io::Error) -> FlushError {
        let name = self.name.as_deref().unwrap_or_default();
        FlushError {
            path: self.directory.format_path(name),
            cause,
        }
    }
}

/// Calls `fsync`. Succeeds if the file system does not implement it for `file`.
pub(super) fn flush_file(file: &File) -> io::Result<()> {
    // On macOS only the standard library's call flushes the drive's cache.
    let result = file.sync_all();
    match result.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::INVAL | Errno::NOTSUP | Errno::NOSYS) => Ok(()),
        _ => result,
    }
}

/// Makes the entries of `directory` durable, as far as its file system supports that.
pub(crate) fn flush_directory(directory: impl AsFd) -> io::Result<()> {
    match reopen_directory(directory) {
        // A directory that cannot be read cannot be opened for `fsync`.
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            log::debug!("cannot open a directory for fsync, calling sync instead: {cause}");
            rustix::fs::sync();
            Ok(())
        }
        result => flush_file(&result?.into()),
    }
}
