//! The first phase of a push: uploads the missing replicas of the files and of the manifest.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::archiver::archive_tree;
use super::chunker::{Chunker, REMOTE_THREAD_COUNT};
use super::content_writer::ContentWriter;
use super::context::UploadContext;
use super::pack_checker::PackChecker;
use super::parent::ParentVersion;
use super::single_file::{archive_device, archive_stream};
use super::source::PushSource;
use super::version_writer::{VersionWriter, WrittenVersion};
use crate::concurrency::run_with_min_threads;
use crate::mirror::backend::Object;
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::codec::ContentKind;
use crate::mirror::format::id::RunId;
use crate::mirror::format::version::{Version, VersionSummary};
use crate::mirror::store::Store;
use crate::mirror::store::block_reader::BlockReader;
use crate::mirror::store::history::History;
use crate::mirror::store::index::BlockIndex;
use crate::mirror::store::pack_writer::write_packs;
use crate::mirror::store::placement::BlockPlacement;
use crate::sync::Event;
use crate::sync::archive::{DirectoryWatch, MetadataReader};

/// The inputs of one upload attempt.
pub(super) struct Uploader<'a> {
    pub(super) store: &'a Store,
    pub(super) name: &'a str,
    pub(super) run_id: RunId,
    pub(super) is_quick: bool,
    pub(super) placement: &'a BlockPlacement,
    pub(super) on_event: &'a (dyn Fn(Event) + Sync),
}

/// A version whose packs are written, and whose manifest root is not.
pub(super) struct UploadedVersion {
    pub(super) version: WrittenVersion,
    /// By host index.
    pub(super) written_packs: Vec<Vec<Object>>,
    /// The index of each pack whose checksum was verified, and whether it is intact.
    pub(super) pack_checks: Vec<(usize, bool)>,
    pub(super) omissions: Omissions,
}

/// What a version lacks.
pub(super) struct Omissions {
    /// The number of files and directories that could not be read.
    failure_count: u64,
    /// The paths at which directories were renamed or removed before they were fully read.
    missed_directories: Vec<Vec<u8>>,
}

impl Uploader<'_> {
    /// Uploads the replicas that `index` lacks.
    pub(super) fn upload_version(
        &self,
        source: &mut PushSource,
        history: &History,
        index: &BlockIndex,
    ) -> Result<UploadedVersion> {
        let parent = &ParentVersion::load_latest(self.store, history, self.name, index);
        let reader = &BlockReader::new(self.store, index)?;
        let is_stream = matches!(source, PushSource::Stream(_));
        let pack_checker = PackChecker::new(self.store, index, is_stream && !self.is_quick);
        let has_remote_bases = parent.has_files() && !self.store.are_all_hosts_local();
        let create_chunker = |kind| {
            Chunker::new(
                kind,
                reader,
                self.placement,
                &pack_checker,
                parent.block_numbers(),
                has_remote_bases,
            )
        };
        let is_directory = source.is_directory();
        let watch =
            DirectoryWatch::new(matches!(source, PushSource::Tree(tree) if tree.one_file_system));
        let failure_count = AtomicU64::new(0);
        let context = &UploadContext {
            file_chunker: &create_chunker(ContentKind::File),
            manifest_chunker: &create_chunker(ContentKind::Manifest),
            parent,
            metadata_reader: MetadataReader::new(),
            is_quick: self.is_quick,
            is_directory,
            on_event: &|event| {
                watch.record_event(&event);
                // Files may vanish from a tree while it is read, but a single file is its whole
                // version.
                if matches!(&event, Event::Problem(problem) if !(problem.has_vanished && is_directory))
                {
                    failure_count.fetch_add(1, Relaxed);
                }
                (self.on_event)(event);
            },
        };
        let thread_count = if has_remote_bases {
            REMOTE_THREAD_COUNT
        } else {
            1
        };
        let (version, written_packs) = run_with_min_threads(thread_count, || {
            write_packs(self.store, self.run_id, |pack_writer| {
                let mut writer = VersionWriter::new(
                    context,
                    ContentWriter::new(pack_writer, index.blocks.len()),
                );
                match source {
                    PushSource::Tree(tree) => archive_tree(tree, &watch, &mut writer)?,
                    PushSource::Device(path) => archive_device(path, self.name, &mut writer)?,
                    PushSource::Stream(stream) => archive_stream(*stream, self.name, &mut writer)?,
                }
                writer.finish()
            })
        })?;
        let failure_count = failure_count.load(Relaxed);
        if version.manifest_pieces.is_empty() || (failure_count > 0 && !is_directory) {
            return Err(Error::other(
                "the source could not be read, so there is no new version",
            ));
        }
        Ok(UploadedVersion {
            version,
            written_packs,
            pack_checks: pack_checker.list_results(),
            omissions: Omissions {
                failure_count,
                missed_directories: watch.find_missed_directories(),
            },
        })
    }
}

impl UploadedVersion {
    pub(super) fn summarize(&self) -> VersionSummary {
        let Omissions {
            failure_count,
            missed_directories,
        } = &self.omissions;
        VersionSummary {
            file_count: self.version.progress.transfers,
            byte_count: self.version.progress.bytes,
            is_complete: *failure_count == 0 && missed_directories.is_empty(),
        }
    }
}

impl Omissions {
    /// Fails with [`ErrorKind::Incomplete`] if the stored `version` lacks anything.
    pub(super) fn check_is_empty(&self, version: &Version) -> Result<()> {
        let mut messages = Vec::new();
        if self.failure_count > 0 {
            messages.push(format!(
                "{} of the files could not be read, so {version} is stored without them, and marked incomplete; use --exclude to skip them",
                self.failure_count
            ));
        }
        if let Some((first, others)) = self.missed_directories.split_first() {
            let others = match others.len() {
                0 => String::new(),
                count => format!(" (and {count} more)"),
            };
            messages.push(format!(
                "{}{others}: a directory at or in this path was renamed or removed during the push, so {version} is stored without some of its files; push again",
                String::from_utf8_lossy(first)
            ));
        }
        if messages.is_empty() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Incomplete, messages.join(". ")))
    }
}
