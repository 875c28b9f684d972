//! Opens the sources that the user named, and drops those that are missing or excluded.

use std::io;
use std::sync::Arc;

use foldhash::HashSet;

use super::follow::resolve_entry;
use crate::fs::{
    DirectoryHandle, DirectoryRef, FdBudget, InodeId, Kind, Status, get_last_component,
};
use crate::sync::context::SessionContext;
use crate::sync::error::IoError;
use crate::sync::event::{Event, Notice, Problem};
use crate::sync::file_list::compute_entry_identity;
use crate::sync::file_list::selection::{NamedPath, PathForm, Selection};
use crate::sync::filter::{Filter, PathKind, Side};
use crate::sync::options::MissingSources;

/// The maximum number of source directories that are searched for a marker.
const MAX_DIRECTORY_COUNT: usize = 4096;
/// The maximum number of identities if the options remove only what is being replaced. The rest of
/// a long `--files-from` list is then not worth its memory.
const MAX_OPTIONAL_IDENTITY_COUNT: usize = 1 << 16;

/// The named sources that exist and are not excluded.
pub(super) struct Roots {
    pub(super) selection: Selection,
    /// One for each of `selection.base_paths`. `None` if it could not be opened.
    pub(super) bases: Vec<Option<Base>>,
    /// Keeps the bases open, so that a path that changes during the sync does not redirect them.
    _base_handles: Vec<DirectoryHandle>,
    /// On the same machine as the receiver: the identities of the named sources.
    pub(super) identities: Vec<InodeId>,
    /// If the sync may delete: the bases and the named directories.
    pub(super) directories: Vec<Arc<DirectoryRef>>,
    pub(super) has_errors: bool,
}

/// A directory that named paths are relative to.
pub(super) struct Base {
    pub(super) directory: Arc<DirectoryRef>,
    pub(super) status: Status,
    pub(super) filter: Filter,
}

impl Roots {
    pub(super) fn new(context: &SessionContext, mut selection: Selection) -> Self {
        let mut base_handles = Vec::new();
        let bases = open_bases(context, &selection, &mut base_handles);
        let mut checker = PathChecker::new(context, &bases);
        selection.retain(|named, path| checker.check_path(named, path));
        let PathChecker {
            identities,
            directories,
            has_errors,
            ..
        } = checker;
        Self {
            selection,
            bases,
            _base_handles: base_handles,
            identities,
            directories,
            has_errors,
        }
    }
}

/// Opens each base of `selection`, and reports those that fail. Adds their handles to `handles`, up
/// to the descriptor budget.
fn open_bases(
    context: &SessionContext,
    selection: &Selection,
    handles: &mut Vec<DirectoryHandle>,
) -> Vec<Option<Base>> {
    let filter = Filter::new(context.options, Side::Sender);
    let max_handle_count = FdBudget::from_rlimit().max_merged_directories();
    let transferred_bases: HashSet<u32> = selection.named_paths[selection.root_span().exact]
        .iter()
        .filter(|named| named.form == PathForm::TrailingSlash)
        .map(|named| named.base_index)
        .collect();
    let mut open_base = |index: u32, path: &[u8]| -> Result<Base, Problem> {
        let directory = context.base_directory.resolve_path(path);
        // Reading `.` fails without search permission, so that such a mode is not copied.
        let (status, handle) = directory
            .open()
            .and_then(|handle| Ok((directory.read_status(&handle, b".", false)?, handle)))
            .map_err(|error| {
                Problem::new(path.to_vec(), IoError::new("open the directory", error))
            })?;
        if handles.len() < max_handle_count {
            handles.push(handle);
        }
        let filter = filter.anchor_at(
            &context.base_directory,
            path,
            !transferred_bases.contains(&index),
        )?;
        Ok(Base {
            directory,
            status,
            filter,
        })
    };
    (0..)
        .zip(&selection.base_paths)
        .map(|(index, path)| {
            open_base(index, path)
                .map_err(|problem| context.report_problem(problem))
                .ok()
        })
        .collect()
}

/// Checks the named paths in order, and collects what the receiver must not destroy.
struct PathChecker<'a> {
    context: &'a SessionContext<'a>,
    bases: &'a [Option<Base>],
    identities: Vec<InodeId>,
    max_identity_count: usize,
    directories: Vec<Arc<DirectoryRef>>,
    max_directory_count: usize,
    /// The parent of the previous path, which the next one usually shares.
    cached_parent: Option<ParentDirectory>,
    has_errors: bool,
}

struct ParentDirectory {
    base_index: u32,
    path: Vec<u8>,
    directory: Arc<DirectoryRef>,
    handle: DirectoryHandle,
}

impl<'a> PathChecker<'a> {
    fn new(context: &'a SessionContext<'a>, bases: &'a [Option<Base>]) -> Self {
        let options = context.options;
        let may_delete = options.delete.is_some() || options.force;
        let max_directory_count = if may_delete { MAX_DIRECTORY_COUNT } else { 0 };
        let base_directories = bases
            .iter()
            .flatten()
            .map(|base| Arc::clone(&base.directory));
        Self {
            context,
            bases,
            identities: Vec::new(),
            max_identity_count: if may_delete || options.backup.is_some() {
                usize::MAX
            } else {
                MAX_OPTIONAL_IDENTITY_COUNT
            },
            directories: base_directories.take(max_directory_count).collect(),
            max_directory_count,
            cached_parent: None,
            has_errors: bases.iter().any(Option::is_none),
        }
    }

    /// Returns true if `path`, which is relative to its base, is to be listed.
    fn check_path(&mut self, named: &mut NamedPath, path: &[u8]) -> bool {
        let context = self.context;
        let Some(base) = &self.bases[named.base_index as usize] else {
            return false;
        };
        let status = match self.read_status(base, named, path) {
            Ok(status) => status,
            Err(error) if self.is_missing(base, named, path, &error) => {
                named.form = PathForm::Missing;
                let is_excluded = |kind| base.filter.is_argument_excluded(path, kind);
                return context.options.missing_sources == MissingSources::Delete
                    && !is_excluded(PathKind::File)
                    && !is_excluded(PathKind::Directory);
            }
            Err(error) => {
                self.has_errors |= error.kind() != io::ErrorKind::NotFound;
                context.report_problem(Problem::new(
                    base.directory.format_path(path),
                    IoError::new("stat", error),
                ));
                return false;
            }
        };
        let is_explicit = named.form != PathForm::ImpliedBase;
        if is_explicit {
            self.protect_source(base, path, &status);
        }
        let is_directory = status.kind == Kind::Directory;
        if !path.is_empty()
            && base
                .filter
                .is_argument_excluded(path, PathKind::from_is_directory(is_directory))
        {
            return false;
        }
        if is_directory && is_explicit && !context.options.recursive && !context.options.directories
        {
            let path = if path.is_empty() { b"." } else { path };
            context.emit_event(Event::Notice(Notice::SkippedDirectory, path.into()));
            return false;
        }
        true
    }

    /// Returns true if an option handles the `error` from reading the status of `path`.
    fn is_missing(
        &mut self,
        base: &Base,
        named: &NamedPath,
        path: &[u8],
        error: &io::Error,
    ) -> bool {
        let is_not_found = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        is_not_found(error)
            && match self.context.options.missing_sources {
                MissingSources::Report => false,
                MissingSources::Ignore => true,
                // A dangling symlink exists, and its target may only be unmounted.
                MissingSources::Delete => self
                    .open_parent(base, named, path)
                    .and_then(|parent| {
                        parent.directory.read_status(
                            &parent.handle,
                            get_last_component(path),
                            false,
                        )
                    })
                    .is_err_and(|error| is_not_found(&error)),
            }
    }

    fn read_status(&mut self, base: &Base, named: &NamedPath, path: &[u8]) -> io::Result<Status> {
        if path.is_empty() {
            return Ok(base.status);
        }
        let options = self.context.options;
        let parent = self.open_parent(base, named, path)?;
        let entry = resolve_entry(
            options,
            &parent.directory,
            &parent.handle,
            &parent.path,
            get_last_component(path),
            named.form == PathForm::TrailingSlash,
        )?;
        Ok(entry.status)
    }

    fn open_parent(
        &mut self,
        base: &Base,
        named: &NamedPath,
        path: &[u8],
    ) -> io::Result<&ParentDirectory> {
        let parent_path = &path[..path.len() - get_last_component(path).len()];
        let cached = self
            .cached_parent
            .take_if(|parent| parent.base_index == named.base_index && parent.path == parent_path);
        let parent = match cached {
            Some(parent) => parent,
            None => {
                let directory = base.directory.resolve_path(parent_path);
                ParentDirectory {
                    base_index: named.base_index,
                    path: parent_path.to_vec(),
                    handle: directory.open()?,
                    directory,
                }
            }
        };
        Ok(self.cached_parent.insert(parent))
    }

    /// Records the source at `path`, whose `status` has just been read.
    fn protect_source(&mut self, base: &Base, path: &[u8], status: &Status) {
        let is_directory = status.kind == Kind::Directory;
        if self.context.is_same_machine && self.identities.len() < self.max_identity_count {
            self.identities.push(status.inode_id);
            if !is_directory
                && status.link_count > 1
                && let Some(parent) = &self.cached_parent
                && let Ok(parent_status) = Status::from_fd(&parent.handle)
            {
                self.identities.push(compute_entry_identity(
                    parent_status.inode_id,
                    get_last_component(path),
                ));
            }
        }
        if is_directory && !path.is_empty() && self.directories.len() < self.max_directory_count {
            self.directories.push(base.directory.resolve_path(path));
        }
    }
}
