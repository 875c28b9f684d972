//! The plan and state of one regular file that needs more than a metadata update.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::hard_link::LinkTarget;
use super::target::{Change, Target};
use crate::fs::{DirectoryHandle, DirectoryRef, Kind, Status, join_path};
use crate::sync::error::{Error, IoError};
use crate::sync::event::{Action, Event, Item, Problem};
use crate::sync::job_limits::LARGE_FILE_THRESHOLD;
use crate::sync::options::{Append, Options};
use crate::sync::source_reader::{MAX_WRITE_DURATION, SourceReader};

/// How often a transfer or a backup is attempted while its files keep changing.
pub(super) const MAX_ATTEMPTS: u8 = 3;

pub(crate) struct Transfer {
    pub(crate) target: Target,
    /// The index of its step in the completion queue.
    pub(super) step_index: u64,
    /// Its 1-based position among all listed entries, including directories.
    pub(super) entry_number: u64,
    /// The content stamp of the entry under the target's name that has been backed up.
    pub(super) backed_up_stamp: Option<u64>,
    /// Whether the source was read as it was listed. Only then do its other names have this
    /// content.
    pub(crate) is_as_listed: bool,
    /// Whether the copy lacks an extended attribute, so that its source must not be removed.
    pub(super) lacks_xattrs: bool,
    /// For a link target, the content stamp of the file that has received the name.
    pub(super) result_stamp: Option<u64>,
    /// The mode of the file that this one is an update of.
    pub(super) old_mode: Option<u32>,
    pub(crate) basis: Option<Basis>,
    pub(crate) content_match: ContentMatch,
    /// How the basis is used if it has the source's content.
    pub(crate) reuse: Reuse,
    /// What is reported if the basis has the source's content.
    pub(crate) change_if_same: Change,
    /// What is reported otherwise.
    pub(crate) change: Change,
    /// Another basis to compare if `basis` differs.
    pub(crate) fallback: Option<Box<BasisCandidate>>,
    pub(crate) retry_count: u8,
    /// With `--append`, the length that the file under the target's name had at planning time.
    pub(super) existing_len: Option<u64>,
    /// The number of bytes that did not come from the basis.
    pub(crate) literal_len: u64,
    /// Present for a large file if progress is reported.
    pub(super) progress: Option<Arc<FileProgress>>,
    /// Present if other names are to be linked to this one.
    pub(super) link_target: Option<Arc<LinkTarget>>,
}

/// A file in the destination that may have much of a target's content.
pub(crate) struct Basis {
    /// `None` if the basis is the file that the target replaces.
    pub(crate) location: Option<Box<BasisLocation>>,
    pub(super) status: Status,
}

pub(crate) struct BasisLocation {
    directory: Arc<DirectoryRef>,
    name: Box<[u8]>,
}

impl Basis {
    /// The file with `status` that has the target's own name.
    pub(super) fn from_replaced_file(status: Status) -> Self {
        Self {
            location: None,
            status,
        }
    }

    pub(super) fn from_other_file(
        directory: Arc<DirectoryRef>,
        name: Box<[u8]>,
        status: Status,
    ) -> Self {
        Self {
            location: Some(Box::new(BasisLocation { directory, name })),
            status,
        }
    }
}

/// A basis, with the values that the [`Transfer`] fields of the same names take if it is chosen.
pub(crate) struct BasisCandidate {
    pub(super) basis: Basis,
    pub(super) content_match: ContentMatch,
    pub(super) reuse: Reuse,
    pub(super) change_if_same: Change,
}

/// Whether a basis has the source's content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ContentMatch {
    Same,
    Unknown,
    Different,
}

/// How a basis with the source's content becomes the target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reuse {
    UpdateMetadata,
    HardLink,
    Copy,
    /// The basis is in `--compare-dest`, so the destination is to have no entry.
    Omit,
}

/// The progress of one large file, shared between its worker and the event loop.
pub(super) struct FileProgress {
    pub(super) item: Item,
    pub(super) written_len: AtomicU64,
}

/// Why a transfer did not complete.
pub(crate) enum TransferError {
    /// The source or the basis changed, or verification failed. The transfer is retried.
    Changed,
    /// A local source cannot be read.
    Source(Problem),
    /// The sender cannot read the source, and has reported the cause.
    SourceUnreadable,
    Destination(IoError),
    /// The error ends the run.
    Fatal(Error),
}

impl From<IoError> for TransferError {
    fn from(error: IoError) -> Self {
        Self::Destination(error)
    }
}

impl From<Error> for TransferError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl Transfer {
    /// A transfer without a basis, which reports `change`.
    pub(super) fn new(target: Target, change: Change) -> Self {
        Self {
            target,
            step_index: 0,
            entry_number: 0,
            backed_up_stamp: None,
            is_as_listed: true,
            lacks_xattrs: false,
            result_stamp: None,
            old_mode: None,
            basis: None,
            content_match: ContentMatch::Different,
            reuse: Reuse::Copy,
            change_if_same: change,
            change,
            fallback: None,
            retry_count: 0,
            existing_len: None,
            literal_len: 0,
            progress: None,
            link_target: None,
        }
    }

    pub(super) fn select_basis(&mut self, candidate: BasisCandidate) {
        self.basis = Some(candidate.basis);
        self.content_match = candidate.content_match;
        self.reuse = candidate.reuse;
        self.change_if_same = candidate.change_if_same;
    }

    /// Prepares another attempt. It fetches the content, and prefers as its basis the file that has
    /// the target's name by now.
    pub(super) fn prepare_retry(&mut self) {
        if !self.writes_device()
            && let Ok(status) = self.target.read_status()
            && status.kind == Kind::File
        {
            self.basis = Some(Basis::from_replaced_file(status));
        }
        self.content_match = ContentMatch::Different;
        self.reuse = Reuse::Copy;
        self.retry_count += 1;
    }

    /// With `--append` or `--append-verify`, the length of the basis if the source is to be
    /// appended to it. A retry is not an append.
    pub(crate) fn append_offset(&self) -> Option<u64> {
        self.existing_len.filter(|_| self.retry_count == 0)
    }

    /// The length of the prefix that needs no verification, for a transport that can verify it.
    pub(crate) fn trusted_len(&self, options: &Options) -> u64 {
        let is_trusted = options.append == Some(Append::Trust) && !options.remove_source_files;
        self.append_offset().filter(|_| is_trusted).unwrap_or(0)
    }

    /// Returns true if the source has become shorter than the file that it was to be appended to.
    pub(crate) fn has_source_shrunk(&self) -> bool {
        self.existing_len
            .is_some_and(|len| self.target.metadata.len < len)
    }

    /// Returns true if the content goes into the block device that has the target's name.
    pub(super) fn writes_device(&self) -> bool {
        (self.basis.as_ref()).is_some_and(|basis| basis.status.kind == Kind::BlockDevice)
    }

    /// Returns true if the transfer is complete without an entry in the destination.
    pub(super) fn is_omitted(&self) -> bool {
        self.reuse == Reuse::Omit && self.content_match == ContentMatch::Same
    }

    pub(crate) fn is_large(&self) -> bool {
        self.target.metadata.len > LARGE_FILE_THRESHOLD
    }

    /// Returns true if the file is copied only so that new metadata does not reach its other hard
    /// links.
    pub(super) fn only_breaks_links(&self) -> bool {
        self.content_match == ContentMatch::Same && self.change_if_same.action == Action::Kept
    }

    /// The change to report once the transfer is complete.
    pub(super) fn final_change(&self) -> Change {
        if self.content_match == ContentMatch::Same {
            self.change_if_same
        } else {
            self.change
        }
    }

    pub(crate) fn report_progress(&self, written_len: u64) {
        if let Some(progress) = &self.progress {
            progress.written_len.store(written_len, Relaxed);
        }
    }

    pub(crate) fn has_mtime_of_basis(&self) -> bool {
        self.basis
            .as_ref()
            .is_some_and(|basis| basis.status.mtime == self.target.metadata.modified)
    }

    pub(crate) fn basis_len(&self) -> u64 {
        self.basis.as_ref().map_or(0, |basis| basis.status.len)
    }

    /// The directory and name of the basis.
    pub(super) fn basis_location(&self) -> (&DirectoryRef, &[u8]) {
        match self
            .basis
            .as_ref()
            .and_then(|basis| basis.location.as_deref())
        {
            Some(location) => (&location.directory, &location.name),
            None => (&self.target.parent.location, &self.target.name),
        }
    }

    /// Names the basis by its path in the transfer if it is beside the target, and otherwise in full.
    pub(super) fn to_basis_event(&self) -> Event {
        let parent = &self.target.parent;
        let (directory, name) = self.basis_location();
        let basis_path = if directory.format_path(b"") == parent.location.format_path(b"") {
            join_path(&parent.path, name)
        } else {
            directory.format_path(name)
        };
        Event::Basis(parent.reported_path(&self.target.name), basis_path)
    }

    /// Opens the basis. Fails with `NotFound` if it has changed since it was planned.
    pub(crate) fn open_basis(&self) -> io::Result<SourceReader> {
        let (directory, name) = self.basis_location();
        let reader = if self.writes_device() {
            let (device, status) = directory.open_device(name, false)?;
            SourceReader::from_device(device, status)
        } else {
            SourceReader::open(directory, name, false)?
        };
        if self.is_planned_basis(&reader.status) {
            Ok(reader)
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }

    /// Opens the basis for a comparison. A small file with no recent change is not checked here,
    /// which saves up to three system calls. Its reuse checks that it is still the planned file.
    pub(crate) fn open_basis_for_comparison(&self) -> io::Result<File> {
        let is_small_and_old = |Basis { status, .. }: &Basis| {
            status.kind == Kind::File
                && (1..=LARGE_FILE_THRESHOLD).contains(&status.len)
                && status.age() >= MAX_WRITE_DURATION
        };
        if self.basis.as_ref().is_some_and(is_small_and_old) {
            let (directory, name) = self.basis_location();
            directory.open_file_unchecked(name)
        } else {
            self.open_basis().map(|reader| reader.file)
        }
    }

    /// Fills `buffer` from the file that has the basis's name, without checking that it is
    /// unchanged. `directory_handle` keeps the directory open for the next call.
    pub(crate) fn read_basis(
        &self,
        buffer: &mut [u8],
        directory_handle: &mut Option<DirectoryHandle>,
    ) -> io::Result<()> {
        let (directory, name) = self.basis_location();
        *directory_handle = Some(directory.open()?);
        directory
            .open_file_unchecked(name)?
            .read_exact_at(buffer, 0)
    }

    /// Returns true if `current` has the content stamp that the basis had at planning time, or is
    /// the same device.
    pub(super) fn is_planned_basis(&self, current: &Status) -> bool {
        self.basis.as_ref().is_some_and(|Basis { status, .. }| {
            if status.kind == Kind::BlockDevice {
                (status.device_number, status.len) == (current.device_number, current.len)
            } else {
                status.to_content_stamp() == current.to_content_stamp()
            }
        })
    }
}
