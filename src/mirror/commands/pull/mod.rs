//! `pull`: restores a version to a path, a block device or a stream.

mod content;
mod destination;
mod pass;
mod protection;
mod rollback;
pub(super) mod source;
mod stream;
mod tree;

use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use self::destination::{DestinationKind, classify_destination};
use self::pass::{PassOptions, Removal};
use self::protection::Protection;
use self::source::{Fetcher, VersionSource};
use self::stream::StoredFile;
use self::tree::TreeRestorer;
use crate::mirror::error::{Error, Result};
use crate::mirror::store::Store;
use crate::mirror::store::finding::Finding;
use crate::sync::{Event, Rules};

/// The options of [`Mirrors::pull`](crate::mirror::Mirrors::pull).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PullOptions {
    /// Restore only this file or directory, given relative to the root of the version.
    pub inside: Option<PathBuf>,
    /// Overwrite existing files whose content differs, or a block device.
    pub force: bool,
    /// Once every file is restored, delete the entries that the version lacks. A directory that has
    /// a file's name is replaced. It requires `force` and a complete version.
    ///
    /// A mount point that the version lacks is not emptied.
    pub delete: bool,
    /// Files within the destination that are neither overwritten nor deleted, such as the one with
    /// the passphrase. The store's local hosts and its configuration file are always protected.
    /// With `force`, a destination that is one of them is an error.
    pub protected_paths: Vec<PathBuf>,
    /// The paths, relative to the destination, that are neither restored nor deleted.
    pub rules: Rules,
    /// Change nothing, and report each change that would be made as an [`Event::Item`].
    pub dry_run: bool,
}

impl PullOptions {
    /// The normalized form of `inside`, which is empty for the whole version.
    fn to_subtree(&self) -> PathBuf {
        let components = self.inside.iter().flat_map(|path| path.components());
        components
            .filter(|component| !matches!(component, Component::RootDir | Component::CurDir))
            .collect()
    }

    fn check_no_delete(&self, destination_name: &str) -> Result<()> {
        if !self.delete {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "--delete does not apply to {destination_name}"
        )))
    }
}

/// The result of a pull.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pulled {
    /// The version, as `NAME@NUMBER`.
    pub version: String,
    /// [`Version::complete`](crate::mirror::Version::complete) of the version.
    pub complete: bool,
    /// The number of regular files in the restored part of the version.
    pub files: u64,
    /// The number of entries that were deleted.
    pub deleted: u64,
    /// The number of stored bytes read from hosts. The remaining content was already at the
    /// destination.
    pub fetched_bytes: u64,
    /// The number of reported problems. Unless it is 0, the restored copy is incomplete.
    pub failures: u64,
    /// The damaged packs that the pull encountered.
    pub findings: Vec<Finding>,
}

impl Pulled {
    /// The result of restoring one file.
    fn new(source: &VersionSource, fetcher: Fetcher) -> Self {
        Self {
            version: source.version.to_string(),
            complete: source.version.complete,
            files: 1,
            deleted: 0,
            fetched_bytes: fetcher.fetched_bytes,
            failures: 0,
            findings: fetcher.findings,
        }
    }
}

pub(crate) fn pull_version(
    store: &Store,
    selector: &str,
    destination: &Path,
    options: &PullOptions,
    mut listener: impl FnMut(Event) + Send,
) -> Result<Pulled> {
    if options.delete && !options.force {
        return Err(Error::invalid("--delete requires -f"));
    }
    let (source, mut fetcher) = VersionSource::open_with_fetcher(store, selector)?;
    if !(destination.metadata()).is_ok_and(|metadata| metadata.file_type().is_block_device()) {
        return pull_tree(store, source, fetcher, destination, options, &mut listener);
    }
    options.check_no_delete("a block device")?;
    let subtree = options.to_subtree();
    let mut file = StoredFile::find(&source, &subtree)?;
    if !options.force {
        return Err(Error::other(format!(
            "{} is a block device; use -f to overwrite it",
            destination.display()
        )));
    }
    if options.dry_run {
        file.check_device(destination)?;
    } else {
        file.write_to_device(&mut fetcher, destination, &mut listener)?;
    }
    Ok(Pulled::new(&source, fetcher))
}

pub(crate) fn pull_to_writer(
    store: &Store,
    selector: &str,
    writer: &mut dyn Write,
    options: &PullOptions,
    listener: &mut dyn FnMut(Event),
) -> Result<Pulled> {
    options.check_no_delete("a stream")?;
    let (source, mut fetcher) = VersionSource::open_with_fetcher(store, selector)?;
    let subtree = options.to_subtree();
    let mut file = StoredFile::find(&source, &subtree)?;
    if !options.dry_run {
        file.write_to(&mut fetcher, writer, listener)?;
    }
    Ok(Pulled::new(&source, fetcher))
}

fn pull_tree(
    store: &Store,
    source: VersionSource,
    fetcher: Fetcher,
    destination: &Path,
    options: &PullOptions,
    listener: &mut (dyn FnMut(Event) + Send),
) -> Result<Pulled> {
    let subtree = options.to_subtree();
    let destination_kind = classify_destination(destination, &source, &subtree)?;
    let mut protection = Protection::from_rules(&options.rules);
    if options.delete && !source.version.complete {
        return Err(Error::other(format!(
            "{} is incomplete, or its record is unreadable, so --delete could delete files that it should have; pull it without --delete",
            source.version
        )));
    }
    if options.force {
        protection.add_store(store, &options.protected_paths, destination, options.delete)?;
    }
    let pass_options = PassOptions {
        overwrite: options.force,
        restore_acls: source.has_acls(),
        rules: &protection.rules,
        protected_inodes: &protection.inodes,
        removal: Removal::Nothing,
        is_content_verified: false,
        dry_run: options.dry_run,
    };
    let mut restorer = TreeRestorer {
        source: &source,
        fetcher,
        subtree: &subtree,
        destination,
        keeps_root_permissions: matches!(destination_kind, DestinationKind::SharedDirectory),
    };
    let outcome = if options.delete {
        rollback::roll_back(&mut restorer, pass_options, listener)
    } else {
        restorer.restore(pass_options, listener)
    }?;
    let deleted = outcome.deleted_count;
    let summary = outcome.report(listener)?;
    Ok(Pulled {
        files: summary.listed.files,
        deleted,
        failures: summary.failures,
        ..Pulled::new(restorer.source, restorer.fetcher)
    })
}
