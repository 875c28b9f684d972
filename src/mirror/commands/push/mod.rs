//! `push`: stores a file, tree, device or stream as a new version.
//!
//! `upload` writes the packs, and `commit` then writes the manifest root and the record. An attempt
//! is repeated if a host fails, or if a reused block is lost.

mod aligner;
mod archiver;
mod batch;
mod chunker;
mod commit;
mod content_writer;
mod context;
mod hard_links;
mod pack_checker;
mod parent;
mod refiner;
mod regions;
mod replicas;
mod single_file;
mod small_files;
mod source;
mod sqlite;
mod tracker;
mod upload;
mod version_writer;

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use self::commit::Committer;
use self::replicas::{PackLog, RequiredReplicas};
use self::source::PushSource;
use self::upload::{Omissions, Uploader};
use crate::concurrency::{lock_mutex, spawn_thread};
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::id::RunId;
use crate::mirror::format::lease::LeaseKind;
use crate::mirror::format::manifest_root::ManifestRoot;
use crate::mirror::format::version::{Version, VersionKey};
use crate::mirror::store::Store;
use crate::mirror::store::connection::HostConnection;
use crate::mirror::store::history::History;
use crate::mirror::store::layout::publish_layout;
use crate::mirror::store::leases::run_with_lease;
use crate::mirror::store::placement::BlockPlacement;
use crate::sync::{Event, Rules};

const MAX_ATTEMPTS: usize = 4;

/// The options of [`Mirrors::push`](crate::mirror::Mirrors::push).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PushOptions {
    /// The filter rules that exclude parts of a tree.
    pub rules: Rules,
    /// Continue without unreachable hosts, provided that each block gets this many replicas.
    pub min_replicas: Option<usize>,
    /// Skip reading the files whose length and modification time match the latest version, and skip
    /// verifying the checksums of reused packs. The run time then depends only on the changes.
    pub quick: bool,
    /// Store mount points within a tree as empty directories.
    pub one_file_system: bool,
}

/// The result of a push.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    /// The new version.
    pub version: Version,
    /// The number of replicas of each of the version's blocks.
    pub replicas: usize,
    /// The number of blocks of files that were uploaded, whole or as deltas.
    pub uploaded_blocks: u64,
    /// The number of bytes written, summed over all hosts.
    pub uploaded_bytes: u64,
}

/// The state that all attempts of one push share.
struct Push<'a, 's> {
    store: &'a Store,
    name: &'a str,
    source: PushSource<'s>,
    options: &'a PushOptions,
    run_id: RunId,
    on_event: &'a (dyn Fn(Event) + Sync),
    pack_log: PackLog,
    uploaded_blocks: u64,
}

pub(crate) fn push_version(
    store: &Store,
    name: &str,
    path: &Path,
    options: &PushOptions,
    listener: impl FnMut(Event) + Send,
) -> Result<Pushed> {
    VersionKey::validate_name(name)?;
    let source = PushSource::resolve(store, path, &options.rules, options.one_file_system)?;
    push_source(store, name, source, options, listener)
}

pub(crate) fn push_stream(
    store: &Store,
    name: &str,
    stream: &mut (dyn Read + Send),
    options: &PushOptions,
    listener: impl FnMut(Event) + Send,
) -> Result<Pushed> {
    VersionKey::validate_name(name)?;
    push_source(store, name, PushSource::Stream(stream), options, listener)
}

fn push_source(
    store: &Store,
    name: &str,
    source: PushSource,
    options: &PushOptions,
    listener: impl FnMut(Event) + Send,
) -> Result<Pushed> {
    let listener = Mutex::new(listener);
    let (lease_kind, attempt_count) = match source {
        PushSource::Stream(_) => (LeaseKind::StreamPush, 1),
        PushSource::Tree(_) | PushSource::Device(_) => (LeaseKind::Push, MAX_ATTEMPTS),
    };
    let mut push = Push {
        store,
        name,
        source,
        options,
        run_id: RunId::generate()?,
        on_event: &|event| lock_mutex(&listener)(event),
        pack_log: PackLog::default(),
        uploaded_blocks: 0,
    };
    choose_placement(store, options).map_err(note_no_version)?;
    publish_layout(store)?;
    run_with_lease(store, lease_kind, push.run_id, || {
        push.run_attempts(attempt_count)
    })
}

fn note_no_version(error: Error) -> Error {
    error.with_suffix(". There is no new version")
}

impl Push<'_, '_> {
    fn run_attempts(&mut self, attempt_count: usize) -> Result<Pushed> {
        let Self { store, options, .. } = *self;
        let mut last_error = None;
        for attempt in 1..=attempt_count {
            log::debug!(
                "pushing {}, attempt {attempt} of {attempt_count}",
                self.name
            );
            let placement = choose_placement(store, options).map_err(note_no_version)?;
            let host_indices = store.select_hosts(HostConnection::accepts_writes);
            let (version, omissions) = match self.run_attempt(&placement, &host_indices) {
                Ok(Some(result)) => result,
                Err(error) if !has_any_failed(store, &host_indices) => return Err(error),
                result => {
                    last_error = result.err();
                    continue;
                }
            };
            // Fails if too many hosts rejected the record.
            choose_placement(store, options).map_err(|error| {
                error.with_suffix(format!(
                    ". {version} may be recorded on too few hosts until a repair"
                ))
            })?;
            omissions.check_is_empty(&version)?;
            return Ok(Pushed {
                version,
                replicas: placement.replica_count,
                uploaded_blocks: self.uploaded_blocks,
                uploaded_bytes: self.pack_log.written_bytes,
            });
        }
        choose_placement(store, options).map_err(note_no_version)?;
        Err(note_no_version(last_error.or_else(|| store.host_errors().next()).unwrap_or_else(|| {
            Error::other("stored blocks that this push relied on were damaged or deleted; push again")
        })))
    }

    /// Writes a version to the hosts with `host_indices`. Returns `None` if the push must restart.
    fn run_attempt(
        &mut self,
        placement: &BlockPlacement,
        host_indices: &[usize],
    ) -> Result<Option<(Version, Omissions)>> {
        let store = self.store;
        // If another push commits meanwhile, the index may lack blocks of the parent version. They
        // are then uploaded again, as lost blocks are.
        let pack_log = &self.pack_log;
        let (history, mut index) =
            store.join_requests(|| History::read(store), || pack_log.read_index(store));
        let history = history?;
        if has_any_failed(store, host_indices) {
            return Ok(None);
        }
        let uploader = Uploader {
            store,
            name: self.name,
            run_id: self.run_id,
            is_quick: self.options.quick,
            placement,
            on_event: self.on_event,
        };
        let uploaded = std::thread::scope(|scope| {
            // The version may reuse packs that a killed push never flushed.
            let flush_thread = spawn_thread(scope, || store.flush_hosts()).map_err(Error::other)?;
            let upload_result = uploader.upload_version(&mut self.source, &history, &index);
            flush_thread.join().expect("the flush thread panicked")?;
            upload_result
        })?;
        let summary = uploaded.summarize();
        self.uploaded_blocks += uploaded.version.used_blocks.file_block_count;
        self.pack_log
            .record_checks(&mut index, &uploaded.pack_checks);
        let mut replicas = RequiredReplicas::new(store, placement, self.run_id, &mut self.pack_log);
        replicas.add_upload(&index, uploaded.version.used_blocks, uploaded.written_packs);
        let cache = Arc::clone(&index.cache);
        drop(index);
        if has_any_failed(store, host_indices) {
            return Ok(None);
        }
        // Each round excludes at least one more pack.
        while !self.options.quick && !replicas.check_checksums()? {
            if !replicas.replace_packs()? {
                return Ok(None);
            }
        }

        let committer = Committer {
            store,
            host_indices,
            root: ManifestRoot {
                summary,
                run_ids: replicas.list_runs(),
                pieces: uploaded.version.manifest_pieces,
            },
        };
        let Some(manifest) = committer.write_manifest(self.name, history, &mut replicas)? else {
            return Ok(None);
        };
        self.pack_log.written_bytes += manifest.written_bytes;
        let Some(version) = committer.write_record(&manifest)? else {
            return Ok(None);
        };
        committer.update_caches(&cache, &manifest);
        Ok(Some((version, uploaded.omissions)))
    }
}

fn has_any_failed(store: &Store, host_indices: &[usize]) -> bool {
    host_indices
        .iter()
        .any(|&host_index| !store.hosts[host_index].is_available())
}

/// The placement among the writable hosts. Fails if they do not satisfy `options.min_replicas`.
fn choose_placement(store: &Store, options: &PushOptions) -> Result<BlockPlacement> {
    let placement = BlockPlacement::for_writable_hosts(store)?;
    match options.min_replicas {
        None => {
            for host in store.hosts.iter().filter(|host| !host.is_leaving()) {
                host.check_is_available().map_err(|error| {
                    error.with_suffix(". A push needs every host, unless --min-replicas N is given")
                })?;
            }
        }
        Some(min_replicas) if placement.replica_count < min_replicas => {
            let mut message = format!(
                "--min-replicas is {min_replicas}, but only {} can be stored",
                placement.replica_count
            );
            for error in store.host_errors() {
                message = format!("{message}; {}", error.message());
            }
            return Err(Error::new(ErrorKind::Host, message));
        }
        Some(_) => {}
    }
    Ok(placement)
}
