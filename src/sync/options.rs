//! The options of a sync.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::chmod::Chmod;
use super::event::Protocol;
use super::rsync_options::RsyncOptions;
use super::rules::Rules;

const DEFAULT_COMPRESS_LEVEL: u8 = 3;

/// The options of a [`Request`](super::Request). Each names its rsync equivalent. The default is
/// rsync without options, except that data is compressed and flushed to disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// `-r`: recurse into directories.
    pub recursive: bool,
    /// `-d`: copy directories without their contents, unless they are named with a trailing slash.
    pub directories: bool,
    /// `-R`: recreate each source's full path at the destination.
    pub relative: bool,
    /// `--no-implied-dirs`: with `relative`, do not copy the metadata of a source path's parents.
    pub no_implied_directories: bool,
    /// `-l`: copy symlinks as symlinks.
    pub symlinks: bool,
    /// `-L`: copy the targets of symlinks.
    pub follow_symlinks: bool,
    /// `-k`: copy a symlink to a directory as that directory.
    pub copy_directory_links: bool,
    /// `--copy-unsafe-links`: copy the target of a symlink that points outside the transfer.
    pub copy_unsafe_links: bool,
    /// `--safe-links`: neither copy nor back up a symlink that points outside the transfer.
    pub safe_links: bool,
    /// `--munge-links`: store symlinks with a prefix that makes them unusable, and remove that
    /// prefix when sending. It affects only the host on which it is set.
    pub munge_links: bool,
    /// `--insecure-links`: follow the symlinks of any user in the destination's path and in those of
    /// the directory options. It affects only the host on which it is set, and no confined server.
    pub insecure_links: bool,
    /// `-K`: follow a symlink to a directory in the destination.
    pub keep_directory_links: bool,
    /// `-H`: preserve hard links.
    pub hard_links: bool,
    /// `-p`: preserve permissions.
    pub permissions: bool,
    /// `-E`: without `permissions`, preserve whether a file is executable.
    pub executability: bool,
    /// `-U`: preserve access times.
    pub access_times: bool,
    /// `--open-noatime`: do not update the access times of the files that are read.
    pub open_without_access_time: bool,
    /// `-t`: preserve modification times.
    pub times: bool,
    /// `-O`: do not preserve the modification times of directories.
    pub omit_directory_times: bool,
    /// `-J`: do not preserve the modification times of symlinks.
    pub omit_symlink_times: bool,
    /// `-o`: preserve owners, if the receiver is root.
    pub owner: bool,
    /// `-g`: preserve the groups that the receiver is permitted to set.
    pub group: bool,
    /// `--numeric-ids`: match owners and groups by number, not by name.
    pub numeric_ids: bool,
    /// `--devices`: copy device files, if the receiver is root.
    pub devices: bool,
    /// `--specials`: copy named pipes and sockets.
    pub specials: bool,
    /// `-X`: preserve extended attributes.
    pub xattrs: bool,
    /// `-XX`: with `xattrs`, also copy the attributes in which `--fake-super` stores metadata.
    pub fake_super_xattrs: bool,
    /// `-A`: preserve access control lists. Requires `permissions`.
    pub acls: bool,
    /// `-S`: turn runs of zeros into holes, even where the source has none.
    pub sparse: bool,
    /// `--no-sparse`: write zeros even where the source has holes.
    pub no_holes: bool,
    /// `-x`: 1 copies mount points as empty directories, and 2 omits them.
    pub one_file_system: u8,
    /// `--chmod`: changes to each mode, in order.
    pub chmod: Vec<Chmod>,
    /// `--chown`: the user name or ID that replaces every owner.
    pub new_owner: Option<String>,
    /// `--chown`: the group name or ID that replaces every group.
    pub new_group: Option<String>,
    /// `--usermap`: comma-separated `FROM:TO` pairs that map owners.
    pub user_map: Option<String>,
    /// `--groupmap`: comma-separated `FROM:TO` pairs that map groups.
    pub group_map: Option<String>,
    /// `--super`: whether the receiver attempts what only root may do. By default, it does if it is
    /// root.
    pub super_user: Option<bool>,
    /// `--fake-super`: store what only root may set in extended attributes, and read it from them.
    /// It affects only the host on which it is set.
    pub fake_super: bool,
    /// `--copy-devices`: copy the content of a device as a regular file.
    pub copy_devices: bool,
    /// `--write-devices`: write a file's content into a device that has its name. Requires
    /// `in_place`.
    pub write_devices: bool,
    /// `--mkpath`: create the destination's missing parents.
    pub make_path: bool,

    /// The rules of `--filter`, `--include`, `--exclude` and related options.
    pub rules: Rules,
    /// `-C`: exclude the files that CVS ignores, after all of `rules`.
    pub cvs_exclude: bool,
    /// What happens if a named source does not exist.
    pub missing_sources: MissingSources,
    /// `-m`: omit directories that have no file below them.
    pub prune_empty_directories: bool,
    /// The check that decides whether a file can be skipped.
    pub check: Check,
    /// `--modify-window`: times this many seconds apart count as equal. With 0, fractions of a
    /// second are ignored.
    pub modify_window: Option<u32>,
    /// `-u`: skip files that are newer at the destination.
    pub update: bool,
    /// `--existing`: skip entries that do not exist at the destination.
    pub only_existing: bool,
    /// `--ignore-existing`: skip entries that exist at the destination.
    pub ignore_existing: bool,
    /// `--max-size`: skip files longer than this many bytes.
    pub max_size: Option<u64>,
    /// `--min-size`: skip files shorter than this many bytes.
    pub min_size: Option<u64>,

    /// `--delete`: when to delete destination entries that are not in the source.
    pub delete: Option<Delete>,
    /// `--delete-excluded`: also delete excluded entries, unless their rule names the receiver's
    /// side.
    pub delete_excluded: bool,
    /// `--max-delete`: the maximum number of entries to delete.
    pub max_delete: Option<u64>,
    /// `--force`: delete a non-empty directory if a file replaces it.
    pub force: bool,
    /// `--ignore-errors`: continue deleting after part of the source could not be listed.
    pub ignore_errors: bool,
    /// `-n`: report the changes without making them.
    pub dry_run: bool,
    /// `--link-dest`: directories, relative to the destination, whose unchanged files are
    /// hard-linked.
    pub link_dest: Vec<OsString>,
    /// `--compare-dest`: directories, relative to the destination, whose unchanged files are not
    /// created in the destination.
    pub compare_dest: Vec<OsString>,
    /// `--copy-dest`: directories, relative to the destination, whose unchanged files are copied.
    pub copy_dest: Vec<OsString>,
    /// `-y`: 1 looks for a basis with a similar name in a new file's directory, and 2 also in the
    /// directories of `link_dest`, `compare_dest` and `copy_dest`.
    pub fuzzy: u8,
    /// `-b`: back up entries that are replaced or deleted.
    pub backup: Option<Backup>,
    /// `--inplace`: overwrite destination files directly. An interruption leaves a mix of old and
    /// new data.
    pub in_place: bool,
    /// Extend shorter destination files in place, and skip the others. Requires `in_place`.
    pub append: Option<Append>,
    /// `-T`: the directory for temporary files, relative to the destination.
    pub temp_directory: Option<OsString>,
    /// `--preallocate`: allocate a file's disk space before writing it.
    pub preallocate: bool,
    /// `--partial-dir`: the directory for a partially transferred file, relative to that
    /// file's directory.
    pub partial_directory: Option<OsString>,
    /// `--delay-updates`: rename all updated files into place at the end.
    pub delay_updates: bool,
    /// `--remove-source-files`: remove each source that is not a directory, once its copy is
    /// durable.
    pub remove_source_files: bool,
    /// `-W`: whether to send changed files without computing a delta. By default, only a local copy
    /// does.
    pub whole_file: Option<bool>,
    /// `-B`: the length in bytes of the blocks that are matched.
    pub block_size: Option<u32>,
    /// `--no-fsync`: do not flush written data to disk.
    pub no_fsync: bool,

    /// `--compress-level`: the zstd level on the connection. 0 disables compression. The default is 3,
    /// which the native protocol raises while the link is slower than the compressor.
    pub compress_level: Option<u8>,
    /// `--bwlimit`: the maximum number of bytes per second in each direction.
    pub bandwidth: Option<u64>,
    /// `--timeout`: abort if no data arrives from the peer for this long.
    pub timeout: Option<Duration>,
    /// `--transport`: the protocol for a remote host. By default, it is the native one if the host
    /// has rollsync.
    pub protocol: Option<Protocol>,
    /// The options that apply only to rsync's protocol.
    pub rsync: RsyncOptions,

    /// Which entries are reported as [`Event::Item`](super::Event::Item).
    pub report: Report,
    /// Whether [`Event::Progress`](super::Event::Progress) is reported.
    pub progress: bool,
    /// With `progress`: whether it is also reported before each transferred file.
    pub file_progress: bool,
    /// Whether items have [`Item::checksum`](super::Item::checksum), which reads each file again.
    pub report_checksums: bool,
    /// Whether [`Event::Basis`](super::Event::Basis) is reported.
    pub report_bases: bool,
}

/// The check that decides whether a destination file with the source's length can be skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Check {
    /// Skip it if the modification time is equal.
    #[default]
    Time,
    /// `--size-only`: always skip it.
    Size,
    /// `-c`: skip it if the content is equal.
    Content,
    /// `-I`: never skip it.
    Never,
}

/// What happens if a named source does not exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MissingSources {
    /// It is reported as a failure.
    #[default]
    Report,
    /// `--ignore-missing-args`: it is skipped.
    Ignore,
    /// `--delete-missing-args`: its counterpart in the destination is deleted.
    Delete,
}

/// Whether the existing part of an appended file is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Append {
    /// `--append`: it may be assumed to equal the start of the source.
    Trust,
    /// `--append-verify`: it is verified, and the file is transferred again if it differs.
    Verify,
}

/// What is done with an unchanged file of a reference directory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReferenceMode {
    Link,
    Compare,
    Copy,
}

impl ReferenceMode {
    pub(super) fn flag_name(self) -> &'static str {
        match self {
            Self::Link => "--link-dest",
            Self::Compare => "--compare-dest",
            Self::Copy => "--copy-dest",
        }
    }
}

/// When to delete extraneous destination entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delete {
    /// Like `During`. If renamed files can be detected, like `Delay` while the disk has enough
    /// space.
    Whenever,
    /// Before anything is transferred.
    Before,
    /// In each directory as it is reached.
    During,
    /// At the end, by the filter rules in effect when each directory was reached.
    Delay,
    /// At the end, by the filter rules in effect at the end.
    After,
}

/// The location of backups of replaced and deleted entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backup {
    /// `--backup-dir`, relative to the destination. With `None`, each backup is in its file's
    /// directory.
    pub directory: Option<OsString>,
    /// `--suffix`: appended to the name of each backup.
    pub suffix: OsString,
}

/// Which entries are reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Report {
    /// No entries.
    #[default]
    Nothing,
    /// The entries that are changed or deleted.
    Changes,
    /// All entries, including those that are up to date.
    Everything,
}

impl Options {
    /// Returns the options of rsync's `-a`.
    pub fn archive() -> Self {
        Self {
            recursive: true,
            symlinks: true,
            permissions: true,
            times: true,
            owner: true,
            group: true,
            devices: true,
            specials: true,
            ..Self::default()
        }
    }

    /// Returns true if the receiver preserves what only root may set.
    pub(super) fn acts_as_super_user(&self) -> bool {
        let is_root = || rustix::process::geteuid().is_root();
        (self.super_user).unwrap_or_else(|| self.fake_super || is_root())
    }

    /// Iterates over the lists of reference directories that are not empty.
    pub(super) fn iter_reference_lists(
        &self,
    ) -> impl Iterator<Item = (ReferenceMode, &[OsString])> {
        [
            (ReferenceMode::Link, &self.link_dest[..]),
            (ReferenceMode::Compare, &self.compare_dest[..]),
            (ReferenceMode::Copy, &self.copy_dest[..]),
        ]
        .into_iter()
        .filter(|(_, paths)| !paths.is_empty())
    }

    /// Returns the reference directories: those of `link_dest`, `compare_dest` or `copy_dest`.
    pub(super) fn find_references(&self) -> (ReferenceMode, &[OsString]) {
        let first_list = self.iter_reference_lists().next();
        first_list.unwrap_or((ReferenceMode::Link, &[]))
    }

    pub(super) fn effective_compress_level(&self) -> u8 {
        self.compress_level.unwrap_or(DEFAULT_COMPRESS_LEVEL)
    }
}
