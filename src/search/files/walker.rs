//! Expands operands into batches of files, in a deterministic order.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use walkdir::cursor::Cursor;

use super::entry::{Entry, EntryKind};
use crate::error::Error;
use crate::fs::FdBudget;

/// Large enough that the cost of a job is small compared with that of opening its files.
const MAX_BATCH_LEN: usize = 128;
/// The maximum number of directory descriptors that one batch holds.
const MAX_BATCH_DIRECTORIES: usize = 8;
/// The maximum number of descriptors used by a full queue of batches and the standard streams.
const RESERVED_DESCRIPTORS: usize = 240;

/// Whether files must be opened one at a time, and by path instead of relative to their directory.
#[inline]
pub fn is_descriptor_limit_low(descriptors: FdBudget) -> bool {
    descriptors.remaining_after(RESERVED_DESCRIPTORS) == 0
}

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    StandardInput {
        label: &'a Path,
    },
    /// A file, or a directory to search recursively.
    Path(&'a Path),
    /// The current directory. The paths of its files have no `./` prefix.
    CurrentDirectory,
}

/// Selects what is searched. `name` is the name of a directory entry, or the path of an operand.
pub trait NameFilter {
    fn allows_file(&self, name: &OsStr) -> bool;
    fn allows_directory(&self, name: &OsStr) -> bool;
}

pub struct WalkOptions<'a, N> {
    pub filter: &'a N,
    /// Whether symlinks inside directories are followed. Operands are always followed.
    pub follows_symlinks: bool,
    pub descriptors: FdBudget,
}

/// Files to search and traversal errors, in output order.
pub type EntryBatch = Vec<Result<Entry, Error>>;

/// Calls `on_batch` with each batch of the files of `operands`, until it returns an error.
pub fn walk_operands<E>(
    operands: &[Operand],
    options: WalkOptions<impl NameFilter>,
    on_batch: impl FnMut(EntryBatch) -> Result<(), E>,
) -> Result<(), E> {
    let mut walker = Walker {
        options,
        batch: EntryBatch::new(),
        batch_directory_count: 0,
        on_batch,
    };
    for &operand in operands {
        match operand {
            Operand::StandardInput { label } => {
                walker.push_entry(Ok(Entry::from_operand(label, EntryKind::StandardInput)))?
            }
            Operand::Path(path) => walker.visit_path(path)?,
            Operand::CurrentDirectory => {
                walker.walk_directory(Path::new("."), Some(Path::new(".")))?
            }
        }
    }
    walker.flush_batch()
}

struct Walker<'a, N, F> {
    options: WalkOptions<'a, N>,
    batch: EntryBatch,
    batch_directory_count: usize,
    on_batch: F,
}

impl<N: NameFilter, E, F: FnMut(EntryBatch) -> Result<(), E>> Walker<'_, N, F> {
    fn visit_path(&mut self, path: &Path) -> Result<(), E> {
        let filter = self.options.filter;
        let metadata = match path.metadata() {
            Ok(metadata) => metadata,
            Err(cause) => return self.push_entry(Err(Error::at(path, cause))),
        };
        if metadata.is_dir() {
            if filter.allows_directory(path.components().as_path().as_os_str()) {
                self.walk_directory(path, None)?;
            }
        } else if filter.allows_file(path.as_os_str()) {
            let kind = if metadata.is_file() {
                EntryKind::RegularOperand
            } else {
                EntryKind::SpecialOperand
            };
            self.push_entry(Ok(Entry::from_operand(path, kind)))?;
        }
        Ok(())
    }

    /// Adds the regular files below `root`, sorted by name, with `omitted_prefix` removed from
    /// their paths. Skips special files, and symlinks unless `follows_symlinks` is set.
    fn walk_directory(&mut self, root: &Path, omitted_prefix: Option<&Path>) -> Result<(), E> {
        let to_display_path = |path: &Path| {
            omitted_prefix
                .and_then(|prefix| path.strip_prefix(prefix).ok())
                .unwrap_or(path)
                .to_owned()
        };
        let WalkOptions {
            filter,
            follows_symlinks,
            descriptors,
        } = self.options;
        let mut cursor = Cursor::builder()
            .follow_links(follows_symlinks)
            .max_open(descriptors.remaining_after(RESERVED_DESCRIPTORS))
            .min_depth(1)
            .sort_by_file_name()
            .build(root);
        let mut parent = None;
        // The depth of the files in `parent`, or 0 if `parent` is stale.
        let mut file_depth = 0;
        while let Some(step) = cursor.next() {
            let step = match step {
                Ok(step) => step,
                // The target of a symlink loop is an ancestor, which is already being searched.
                Err(error) if error.loop_ancestor().is_some() => {
                    log::debug!(
                        "skipping the symlink loop at {:?}",
                        error.path().unwrap_or(root)
                    );
                    continue;
                }
                Err(error) => {
                    let path = to_display_path(error.path().unwrap_or(root));
                    let cause = error
                        .into_io_error()
                        .unwrap_or_else(|| rustix::io::Errno::LOOP.into());
                    self.push_entry(Err(Error::at(&path, cause)))?;
                    continue;
                }
            };
            let child = step.dir_entry();
            if child.file_type().is_dir() {
                file_depth = 0;
                if !filter.allows_directory(child.file_name()) {
                    cursor.skip_current_dir();
                }
            } else if child.file_type().is_file() && filter.allows_file(child.file_name()) {
                if file_depth != child.depth() && !is_descriptor_limit_low(descriptors) {
                    if self.batch_directory_count == MAX_BATCH_DIRECTORIES {
                        self.flush_batch()?;
                    }
                    // If the descriptor cannot be duplicated, the file is opened by its path.
                    parent = step
                        .parent()
                        .and_then(|parent| parent.try_clone().ok())
                        .map(Arc::new);
                    file_depth = child.depth();
                    self.batch_directory_count += 1;
                }
                self.push_entry(Ok(Entry {
                    path: to_display_path(child.path()),
                    kind: EntryKind::Discovered,
                    parent: parent.clone(),
                    is_symlink: child.path_is_symlink(),
                }))?;
            }
        }
        Ok(())
    }

    fn push_entry(&mut self, entry: Result<Entry, Error>) -> Result<(), E> {
        self.batch.push(entry);
        if self.batch.len() < MAX_BATCH_LEN {
            Ok(())
        } else {
            self.flush_batch()
        }
    }

    fn flush_batch(&mut self) -> Result<(), E> {
        self.batch_directory_count = 0;
        let batch = std::mem::take(&mut self.batch);
        if batch.is_empty() {
            Ok(())
        } else {
            (self.on_batch)(batch)
        }
    }
}
