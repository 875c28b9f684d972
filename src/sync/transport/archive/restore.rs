//! The transport from a stored tree: the archive supplies the file list and the content.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::content::{ContentChunk, ContentSource, FileListSink};
use super::exclusion::ExclusionFilter;
use super::links::LinkSplitter;
use super::options::RestoreOptions;
use crate::concurrency::{BlockingPool, lock_mutex};
use crate::fs::{DirectoryRef, HAS_XATTR_NAMESPACES, InodeId, Kind, RandomAccessInput};
use crate::sync::context::{EventDispatcher, SessionContext};
use crate::sync::error::{Error, IoContext, IoError};
use crate::sync::event::{Event, Summary};
use crate::sync::file_list::{FileListPart, MAX_IN_FLIGHT_COST, ProtectedSources};
use crate::sync::options::Options;
use crate::sync::receiver::{
    ContentMatch, DestinationWriter, EmitFileList, ExistingContent, FinishedJob, Job, Outcome,
    Receiver, ReceiverPolicy, RenameScope, TICK_INTERVAL, Transfer, TransferError, Transport,
};
use crate::sync::removal::RemovalRequest;

/// Restores to `destination` the file list that `source` feeds, with the files' data from
/// `contents`.
pub(crate) fn restore_tree<C: ContentSource>(
    destination: &[u8],
    contents: &C,
    options: RestoreOptions,
    listener: &mut (dyn FnMut(Event) + Send),
    source: impl FnOnce(FileListSink<C::File>) -> Result<(), Error> + Send,
) -> Result<Summary, Error> {
    let existing_content = if options.overwrite {
        ExistingContent::Replace
    } else {
        ExistingContent::Preserve
    };
    let policy = ReceiverPolicy {
        // The restore of a single file must not read the files beside it.
        rename_scope: Some(RenameScope::CompleteDirectories),
        existing_content,
        has_force_option: false,
    };
    let included_source = |sink: FileListSink<C::File>| {
        if options.sync.rules.list.is_empty() {
            return source(sink);
        }
        let mut filter = ExclusionFilter::new(&options.sync.rules);
        source(&mut |mut chunk, files| {
            let files = filter.remove_excluded(&mut chunk, files)?;
            sink(chunk, files)
        })
    };
    restore_with_options(
        destination,
        contents,
        options.sync,
        policy,
        options.protected_inodes,
        listener,
        included_source,
    )
}

pub(super) fn restore_with_options<C: ContentSource>(
    destination: &[u8],
    contents: &C,
    options: &Options,
    policy: ReceiverPolicy,
    protected_inodes: &[InodeId],
    listener: &mut (dyn FnMut(Event) + Send),
    source: impl FnOnce(FileListSink<C::File>) -> Result<(), Error> + Send,
) -> Result<Summary, Error> {
    let is_cancelled = AtomicBool::new(false);
    let dispatcher = EventDispatcher::new(listener);
    let session = SessionContext::new(
        options,
        DirectoryRef::base(None),
        [0; 16],
        &is_cancelled,
        &dispatcher,
    )
    .with_archive();
    let adjusted_source = |sink: FileListSink<C::File>| {
        let mut link_splitter = LinkSplitter::default();
        source(&mut |mut chunk, files| {
            // A stored file list may link names that have different content.
            link_splitter.split_links(&mut chunk, |index| contents.hash_content(&files[index]));
            if !HAS_XATTR_NAMESPACES {
                chunk.restrict_modes_to_acls();
            }
            sink(chunk, files)
        })
    };
    run_receiver(
        &session,
        destination,
        policy,
        protected_inodes,
        contents,
        adjusted_source,
    )
    .map(|summary| dispatcher.add_problem_counts(summary))
}

fn run_receiver<C: ContentSource>(
    session: &SessionContext,
    destination: &[u8],
    policy: ReceiverPolicy,
    protected_inodes: &[InodeId],
    contents: &C,
    source: impl FnOnce(FileListSink<C::File>) -> Result<(), Error> + Send,
) -> Result<Summary, Error> {
    let receiver = Receiver::new(session, Some(destination), policy)?;
    let transport = ArchiveTransport {
        jobs: BlockingPool::new(),
        window: Mutex::new(FileWindow {
            files: BTreeMap::new(),
            acknowledged_cost: 0,
        }),
        acknowledged: Condvar::new(),
    };
    let restorer = FileRestorer {
        writer: receiver.writer(),
        contents,
        existing_content: policy.existing_content,
    };
    receiver.run(
        &transport,
        None,
        |emit| {
            emit(FileListPart::Sources(ProtectedSources {
                identities: protected_inodes.into(),
                directories: Vec::new(),
            }))?;
            transport.emit_file_list(session, source, emit)
        },
        &transport.jobs,
        |job| {
            let files = transport.find_files(&job)?;
            Ok(Some(restorer.run_job(job, &files)))
        },
    )
}

/// `F` is the archive's description of one file's content.
struct ArchiveTransport<F> {
    jobs: BlockingPool<Job>,
    window: Mutex<FileWindow<F>>,
    acknowledged: Condvar,
}

/// The regular files of the chunks that the receiver has not yet acknowledged.
struct FileWindow<F> {
    /// By entry index.
    files: BTreeMap<u64, WindowEntry<F>>,
    acknowledged_cost: u64,
}

struct WindowEntry<F> {
    /// The cost of the file list up to the end of the file's chunk.
    end_cost: u64,
    file: Arc<F>,
}

impl<F> ArchiveTransport<F> {
    /// Passes each chunk of `source` to `emit`, and blocks while the window is full.
    fn emit_file_list(
        &self,
        session: &SessionContext,
        source: impl FnOnce(FileListSink<F>) -> Result<(), Error>,
        emit: EmitFileList,
    ) -> Result<(), Error> {
        let mut total_cost = 0;
        let mut entry_count = 0;
        source(&mut |chunk, files| {
            let mut window = lock_mutex(&self.window);
            while total_cost - window.acknowledged_cost > MAX_IN_FLIGHT_COST / 2 {
                session.check_cancelled()?;
                (window, _) = self
                    .acknowledged
                    .wait_timeout(window, TICK_INTERVAL)
                    .unwrap_or_else(PoisonError::into_inner);
            }
            total_cost += chunk.memory_cost();
            let mut files = files.into_iter();
            for entry in chunk.batches.iter().flat_map(|batch| &batch.entries) {
                if entry.metadata.kind == Kind::File
                    && let Some(file) = files.next()
                {
                    let window_entry = WindowEntry {
                        end_cost: total_cost,
                        file: Arc::new(file),
                    };
                    window.files.insert(entry_count, window_entry);
                }
                entry_count += 1;
            }
            emit(FileListPart::Chunk(chunk))
        })?;
        emit(FileListPart::End)
    }

    /// Returns the stored file of each transfer of `job`.
    fn find_files(&self, job: &Job) -> Result<Vec<Arc<F>>, Error> {
        let window = lock_mutex(&self.window);
        let find_file = |transfer: &Transfer| {
            let index = transfer.target.index;
            match window.files.get(&index) {
                Some(entry) => Ok(Arc::clone(&entry.file)),
                None => Err(Error::protocol(format_args!(
                    "entry {index} is a file without content"
                ))),
            }
        };
        job.transfers.iter().map(find_file).collect()
    }
}

impl<F> Transport for ArchiveTransport<F> {
    fn start_job(&self, job: Job) {
        self.jobs.push(job);
    }

    fn acknowledge_file_list(&self, cost: u64) -> Result<(), Error> {
        let mut window = lock_mutex(&self.window);
        window.acknowledged_cost = cost;
        while let Some(first) = window.files.first_entry()
            && first.get().end_cost <= cost
        {
            first.remove();
        }
        self.acknowledged.notify_one();
        Ok(())
    }

    /// A restore never removes anything from the archive.
    fn remove_sources(&self, _removals: Vec<RemovalRequest>) -> Result<(), Error> {
        Ok(())
    }

    /// An archive has no source directories.
    fn find_marker(&self, _marker_number: u64) -> Result<bool, Error> {
        Ok(false)
    }
}

struct FileRestorer<'a, C> {
    writer: &'a DestinationWriter<'a>,
    contents: &'a C,
    existing_content: ExistingContent,
}

enum FileState {
    Finished(Outcome),
    /// The content must be read from the archive, as far as `basis` lacks it.
    NeedsContent {
        basis: Option<RandomAccessInput<'static>>,
    },
}

impl<C: ContentSource> FileRestorer<'_, C> {
    /// `files` has the stored file of each transfer of `job`.
    fn run_job(&self, mut job: Job, files: &[Arc<C::File>]) -> FinishedJob {
        let states: Vec<FileState> = job
            .transfers
            .iter_mut()
            .zip(files)
            .map(|(transfer, file)| self.compare_basis(transfer, file))
            .collect();
        let requests: Vec<_> = files
            .iter()
            .zip(&states)
            .filter_map(|(file, state)| match state {
                FileState::NeedsContent { basis } => Some((&**file, basis.as_ref())),
                FileState::Finished(_) => None,
            })
            .collect();
        let mut written_outcomes = Vec::new();
        self.contents.read_files(&requests, &mut |chunks| {
            let mut _directory_handle = None;
            for (transfer, state) in job.transfers.iter_mut().zip(&states) {
                if matches!(state, FileState::NeedsContent { .. }) {
                    _directory_handle = transfer.target.parent.open().ok();
                    written_outcomes.push(self.restore_file(transfer, chunks));
                }
            }
        });
        let mut written_outcomes = written_outcomes.into_iter();
        let mut outcomes = states.into_iter().map(|state| match state {
            FileState::Finished(outcome) => Some(outcome),
            FileState::NeedsContent { .. } => written_outcomes.next(),
        });
        FinishedJob::from_job(job, |_| {
            outcomes.next().flatten().unwrap_or(Outcome::Failed)
        })
    }

    /// Finishes `transfer` if its basis has the content of `file`, or must not be replaced.
    fn compare_basis(&self, transfer: &mut Transfer, file: &C::File) -> FileState {
        let transfers = self.writer.transfers();
        let basis = transfer.basis.as_ref().and_then(|_| {
            transfer
                .open_basis()
                .and_then(|basis| basis.to_random_access_input())
                .ok()
        });
        let is_same = match (transfer.content_match, &basis) {
            (ContentMatch::Same, _) => true,
            (ContentMatch::Unknown, Some(basis)) => {
                self.contents.matches_file(file, basis).unwrap_or(false)
            }
            _ => false,
        };
        if is_same {
            FileState::Finished(transfers.run_basis_reuse(transfer))
        } else if self.existing_content == ExistingContent::Preserve
            && transfer.target.replaced_stamp.is_some()
        {
            FileState::Finished(
                transfers.run_transfer(transfer, |_| Err(ExistingContent::conflict_error().into())),
            )
        } else if !self.writer.needs_file_data() {
            FileState::Finished(Outcome::Reused)
        } else {
            FileState::NeedsContent { basis }
        }
    }

    /// Writes the file of `transfer`, and consumes `chunks` up to that file's end.
    fn restore_file(
        &self,
        transfer: &mut Transfer,
        chunks: &mut dyn Iterator<Item = ContentChunk>,
    ) -> Outcome {
        let mut file_chunks = chunks
            .take_while(|chunk| !matches!(chunk, ContentChunk::End))
            .fuse();
        let transfers = self.writer.transfers();
        let outcome = transfers.run_transfer(transfer, |transfer| {
            self.write_chunks(transfer, &mut file_chunks)
        });
        if self.writer.context().session.check_cancelled().is_ok() {
            file_chunks.for_each(drop);
        }
        outcome
    }

    fn write_chunks(
        &self,
        transfer: &mut Transfer,
        chunks: &mut dyn Iterator<Item = ContentChunk>,
    ) -> Result<Outcome, TransferError> {
        let to_missing_error = |offset: u64| {
            let cause =
                format!("the stored data at offset {offset} is missing, corrupt or unreachable");
            IoError::new("rebuild the file", io::Error::other(cause)).into()
        };
        self.writer
            .files()
            .write_file(transfer, None, |file, transfer| {
                for chunk in chunks {
                    self.writer.context().session.check_cancelled()?;
                    let result = match chunk {
                        ContentChunk::Bytes(bytes) => file.write_bytes(&bytes),
                        ContentChunk::Zeros(len) => file.write_zeros(len),
                        ContentChunk::Unavailable | ContentChunk::End => {
                            return Err(to_missing_error(file.position()));
                        }
                    };
                    result.context("write the file")?;
                    transfer.report_progress(file.position());
                }
                if file.position() != transfer.target.metadata.len {
                    return Err(to_missing_error(file.position()));
                }
                Ok(())
            })
    }
}
