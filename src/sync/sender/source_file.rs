//! A file in the file list, which the sender can open.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;

use super::follow::ResolvedEntry;
use crate::concurrency::lock_mutex;
use crate::fs::{DirectoryRef, FileVersion, Kind, Status, Time, suppress_atime_updates};
use crate::sync::event::Problem;
use crate::sync::file_list::Metadata;
use crate::sync::source_reader::{QUIET_PERIOD, SourceReader};

/// A file's state when it was listed. One is kept for each entry in flight, so it is compact.
#[derive(Clone)]
pub(super) struct ListedFile {
    pub(super) directory: Arc<DirectoryRef>,
    pub(super) content: Content,
    pub(super) follows_symlinks: bool,
    pub(super) len: u64,
    pub(super) modified_seconds: i64,
    pub(super) modified_nanos: u32,
    pub(super) version: FileVersion,
    /// Whether its entry has a hard link group.
    pub(super) is_hard_link: bool,
    /// Whether its directory is reached through a symlink, so that it must not be removed.
    pub(super) is_below_symlink: bool,
}

/// Where the content of an entry is read from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    RegularFile {
        /// Whether it was being written when it was listed.
        was_busy: bool,
    },
    /// With `--copy-devices`.
    Device,
    /// The entry is not listed as a regular file.
    None,
    /// With `--delete-missing-args`: there is no source.
    Missing,
}

impl ListedFile {
    /// `metadata` is the file list's description of `source`, which is `None` if it is missing.
    pub(super) fn new(
        directory: &Arc<DirectoryRef>,
        metadata: &Metadata,
        source: Option<&ResolvedEntry>,
    ) -> Self {
        Self {
            directory: Arc::clone(directory),
            content: match source {
                None => Content::Missing,
                Some(_) if metadata.kind != Kind::File => Content::None,
                Some(source) if source.status.kind.is_device() => Content::Device,
                Some(source) => Content::RegularFile {
                    was_busy: source.status.mtime.age() < QUIET_PERIOD,
                },
            },
            follows_symlinks: source.is_some_and(ResolvedEntry::follows_symlinks),
            len: metadata.len,
            modified_seconds: metadata.modified.seconds,
            modified_nanos: metadata.modified.nanos,
            version: source
                .map(|source| source.status.to_version())
                .unwrap_or_default(),
            is_hard_link: metadata.extras().hard_link_group.is_some(),
            is_below_symlink: false,
        }
    }

    pub(super) fn modified(&self) -> Time {
        Time {
            seconds: self.modified_seconds,
            nanos: self.modified_nanos,
        }
    }
}

/// The version of each file when it was last opened, by file number.
#[derive(Default)]
pub(super) struct ReadVersions(Mutex<HashMap<u64, FileVersion>>);

impl ReadVersions {
    pub(super) fn remove_range(&self, file_numbers: Range<u64>) {
        let mut versions = lock_mutex(&self.0);
        for number in file_numbers {
            versions.remove(&number);
        }
    }
}

pub(crate) struct SourceFile {
    pub(super) listed: ListedFile,
    pub(super) name: Box<[u8]>,
    /// The entry's number in the file list.
    pub(super) number: u64,
    /// `--open-noatime`.
    pub(super) keeps_access_time: bool,
    /// `--append`, which does not read what the destination already has.
    pub(super) is_append_only: bool,
    /// Present with `--remove-source-files`.
    pub(super) read_versions: Option<Arc<ReadVersions>>,
}

impl SourceFile {
    pub(crate) fn listed_len(&self) -> u64 {
        self.listed.len
    }

    pub(crate) fn listed_mtime(&self) -> Time {
        self.listed.modified()
    }

    pub(crate) fn name(&self) -> &[u8] {
        &self.name
    }

    pub(crate) fn directory(&self) -> &DirectoryRef {
        &self.listed.directory
    }

    /// Opens the file so that it can be read whole even if it keeps growing.
    pub(crate) fn open(&self) -> io::Result<SourceReader> {
        self.open_with(|file, status| {
            if self.is_append_only {
                SourceReader::from_file(file, status, &self.name).map(SourceReader::trust_growth)
            } else if status.len == self.listed.len {
                SourceReader::from_file(file, status, &self.name)
            } else {
                // Counting from the listing makes the waits for many busy logs overlap.
                let busy_duration = match self.listed.content {
                    Content::RegularFile { was_busy: true } => self.listed_mtime().age(),
                    _ => Duration::ZERO,
                };
                SourceReader::from_resized_file(file, status, &self.name, busy_duration)
            }
        })
    }

    /// Opens the file without waiting for its writer. Any later growth counts as a change.
    pub(crate) fn open_immediately(&self) -> io::Result<SourceReader> {
        self.open_with(|file, status| SourceReader::from_file(file, status, &self.name))
    }

    /// `create_reader` is called for a regular file.
    fn open_with(
        &self,
        create_reader: impl FnOnce(File, Status) -> io::Result<SourceReader>,
    ) -> io::Result<SourceReader> {
        let listed = &self.listed;
        let (file, status) = match listed.content {
            Content::RegularFile { .. } => listed
                .directory
                .open_file(&self.name, listed.follows_symlinks)?,
            Content::Device => listed
                .directory
                .open_device(&self.name, listed.follows_symlinks)?,
            Content::None | Content::Missing => return Err(io::Error::other("not a regular file")),
        };
        if self.keeps_access_time {
            suppress_atime_updates(&file);
        }
        if listed.content == Content::Device {
            let status = Status {
                kind: Kind::File,
                mtime: listed.modified(),
                ..status
            };
            return Ok(SourceReader::from_device(file, status));
        }
        let reader = create_reader(file, status)?;
        if let Some(versions) = &self.read_versions {
            lock_mutex(&versions.0).insert(self.number, reader.status.to_version());
        }
        Ok(reader)
    }

    /// Returns the file's version when it was last opened, or else when it was listed.
    pub(super) fn last_seen_version(&self) -> FileVersion {
        self.read_versions
            .as_ref()
            .and_then(|versions| lock_mutex(&versions.0).get(&self.number).copied())
            .unwrap_or(self.listed.version)
    }

    /// Returns true if `status` matches the file list entry. Only then do the other entries of its
    /// hard link group have the same content.
    pub(crate) fn is_as_listed(&self, status: &Status) -> bool {
        let listed = &self.listed;
        // A file system without hard links may renumber its inodes at any time.
        status.len == listed.len
            && status.mtime == listed.modified()
            && (!listed.is_hard_link || listed.version.matches_status(status))
    }

    /// Returns true if the source's own name, without following a symlink, still refers to the
    /// listed file.
    pub(in crate::sync) fn is_name_unchanged(&self) -> bool {
        let directory = self.directory();
        directory
            .open()
            .and_then(|handle| directory.read_status(&handle, &self.name, false))
            .is_ok_and(|status| self.listed.version.has_same_stamp(&status))
    }

    /// Returns true if the source may be a symlink that is listed as a hard link to its target.
    pub(in crate::sync) fn may_be_symlink_to_hard_link(&self) -> bool {
        self.listed.follows_symlinks && self.listed.is_hard_link
    }

    /// Returns the modification time in `status` if the file differs from its file list entry.
    pub(in crate::sync) fn changed_mtime(&self, status: &Status) -> Option<Time> {
        (!self.is_as_listed(status)).then_some(status.mtime)
    }

    pub(crate) fn to_problem(&self, operation: &'static str, error: io::Error) -> Problem {
        Problem::from_source_error(self.directory().format_path(&self.name), operation, error)
    }
}
