//! Resolves the user's destination path, and the paths of the options that are relative to it.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::input::SourceShape;
use super::open_directory::ReferenceDirectory;
use crate::fs::{DirectoryRef, Status, get_last_component, join_path};
use crate::sync::context::SessionContext;
use crate::sync::error::{Cause, Error, IoError};
use crate::sync::event::{Event, Notice, Problem};
use crate::sync::filter::{Filter, Side, make_absolute_path};
use crate::sync::receiver::writer::{DestinationWriter, EMPTY_SUFFIX_ERROR, OpenedDirectory};

/// The directory that the root of the file list maps to.
pub(super) struct DestinationRoot {
    pub(super) location: Arc<DirectoryRef>,
    path: Vec<u8>,
    /// `None` if the directory does not exist, as in a dry run.
    pub(super) opened: Option<OpenedDirectory>,
    pub(super) is_created: bool,
    /// The name that a single source is copied to, if the destination path names the copy itself.
    pub(super) new_name: Option<Box<[u8]>>,
    pub(super) references: Vec<ReferenceDirectory>,
    /// Whether the file list covers all entries of the root. Set when the root is entered.
    pub(super) is_complete: bool,
}

impl DestinationRoot {
    /// Finds or creates the root for `path`. Without a `path`, or with an empty source, nothing is
    /// opened.
    pub(super) fn resolve(
        writer: &DestinationWriter,
        path: Option<&[u8]>,
        shape: SourceShape,
    ) -> Result<Self, Error> {
        let session = writer.context().session;
        let mut root = Self {
            location: Arc::clone(&session.destination_base),
            path: Vec::new(),
            opened: None,
            is_created: false,
            new_name: None,
            references: Vec::new(),
            is_complete: false,
        };
        if let Some(path) = path.filter(|_| shape != SourceShape::Empty) {
            root.set_path(session, path, shape)?;
            root.open_or_create(writer)?;
            root.open_references(session);
            root.resolve_backup_root(writer)?;
            root.open_temp_directory(writer)?;
        }
        Ok(root)
    }

    /// Decides, as rsync does, whether `path` is the directory to copy into or the name of the
    /// copy.
    fn set_path(
        &mut self,
        session: &SessionContext,
        path: &[u8],
        shape: SourceShape,
    ) -> Result<(), Error> {
        let name = get_last_component(path);
        let error_kind = session
            .destination_base
            .resolve_path(path)
            .open()
            .err()
            .map(|cause| cause.kind());
        let is_file = error_kind == Some(io::ErrorKind::NotADirectory);
        let is_missing = error_kind == Some(io::ErrorKind::NotFound);
        let names_copy = shape == SourceShape::SingleFile && is_file
            || shape != SourceShape::Other && is_missing;
        if names_copy && !matches!(name, b"" | b"." | b"..") {
            self.new_name = Some(name.into());
            self.path = path[..path.len() - name.len()].into();
        } else if is_file {
            let message = "the destination must be a directory, as the source is a directory or several files";
            return Err(Error::for_path(Cause::Destination, path, message));
        } else {
            self.path = path.into();
        }
        self.location = session.destination_base.resolve_path(&self.path);
        Ok(())
    }

    fn open_or_create(&mut self, writer: &DestinationWriter) -> Result<(), Error> {
        let session = writer.context().session;
        let creates_parents = session.options.make_path;
        let mut result = OpenedDirectory::open(&self.location);
        let is_missing = result
            .as_ref()
            .is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound);
        if is_missing && (creates_parents || self.new_name.is_none()) {
            let exists = writer
                .directories()
                .create_root(&self.path)
                .map_err(|cause| {
                    let action = if cause.kind() == io::ErrorKind::NotFound && !creates_parents {
                        "create the directory (--mkpath creates its parents too)"
                    } else {
                        "create the directory"
                    };
                    Error::for_path(Cause::Storage, &self.path, IoError::new(action, cause))
                })?;
            let reported_path = self.path.trim_suffix(b"/").into();
            session.emit_event(Event::Notice(Notice::CreatedDestination, reported_path));
            self.is_created = true;
            if !exists {
                return Ok(());
            }
            result = OpenedDirectory::open(&self.location);
        }
        let opened = result.map_err(|cause| {
            Error::for_path(
                Cause::Destination,
                &self.path,
                IoError::new("open the directory", cause),
            )
        })?;
        self.opened = Some(opened);
        Ok(())
    }

    /// Joins `path` to the root's. If the root does not exist, the kernel cannot follow a `..` out
    /// of it, so the result is normalised here.
    fn resolve_relative_path(&self, base_directory: &Arc<DirectoryRef>, path: &[u8]) -> Vec<u8> {
        let joined = join_path(&self.path, path);
        if self.opened.is_none() && !path.starts_with(b"/") && !base_directory.is_confined() {
            make_absolute_path(base_directory, &joined)
        } else {
            joined
        }
    }

    fn open_references(&mut self, session: &SessionContext) {
        let base_directory = &session.destination_base;
        let (mode, paths) = session.options.find_references();
        for path in paths {
            let path = path.as_bytes();
            let location =
                base_directory.resolve_path(&self.resolve_relative_path(base_directory, path));
            match ReferenceDirectory::open(location) {
                Ok(directory) => self.references.push(directory),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                    session.emit_event(Event::Notice(Notice::NoEarlierCopy, path.into()));
                }
                Err(cause) => {
                    let error =
                        IoError::new(format!("open the {} directory", mode.flag_name()), cause);
                    session.report_problem(Problem::new(path.into(), error));
                }
            }
        }
    }

    fn open_temp_directory(&self, writer: &DestinationWriter) -> Result<(), Error> {
        let session = writer.context().session;
        let Some(option_path) = &session.options.temp_directory else {
            return Ok(());
        };
        let option_path = option_path.as_bytes();
        let base_directory = &session.destination_base;
        let path = self.resolve_relative_path(base_directory, option_path);
        let root_identity = self.opened.as_ref().map(|root| root.status.inode_id);
        writer
            .open_temp_directory(&base_directory.resolve_path(&path), root_identity)
            .map_err(|cause| {
                let error = IoError::new("use the --temp-dir directory", cause);
                Error::for_path(Cause::Usage, option_path, error)
            })
    }

    fn resolve_backup_root(&self, writer: &DestinationWriter) -> Result<(), Error> {
        let session = writer.context().session;
        let Some(backup) = &session.options.backup else {
            return Ok(());
        };
        let Some(option_path) = &backup.directory else {
            return Ok(());
        };
        let base_directory = &session.destination_base;
        let backup_root = writer.backup_root();
        let backup_path = (backup_root.path)
            .get_or_init(|| self.resolve_relative_path(base_directory, option_path.as_bytes()));
        let absolute_backup_path = make_absolute_path(base_directory, backup_path);
        let absolute_root_path = make_absolute_path(base_directory, &self.path);
        if let Some([relative_path @ .., b'/']) =
            absolute_backup_path.strip_prefix(&absolute_root_path[..])
        {
            backup_root
                .path_in_destination
                .get_or_init(|| relative_path.to_vec());
        }
        let is_destination = match base_directory
            .resolve_path(backup_path)
            .open()
            .and_then(Status::from_fd)
        {
            Ok(status) => {
                backup_root.identity.get_or_init(|| status.inode_id);
                (self.opened.as_ref()).is_some_and(|root| root.status.inode_id == status.inode_id)
            }
            Err(_) => absolute_backup_path == absolute_root_path,
        };
        if is_destination && backup.suffix.is_empty() {
            return Err(Error::for_path(
                Cause::Usage,
                &self.path,
                EMPTY_SUFFIX_ERROR,
            ));
        }
        Ok(())
    }

    /// Loads the filter rules of `side` for the root, with its `dir-merge` files as they are now.
    pub(super) fn load_filter(
        &self,
        session: &SessionContext,
        side: Side,
    ) -> Result<Filter, Problem> {
        Filter::new(session.options, side).anchor_at(
            &session.base_directory,
            &self.path,
            !self.is_complete,
        )
    }

    /// Loads the rules that protect from deletion. Reports the error and returns `None` if that
    /// fails.
    pub(super) fn load_deletion_filter(&self, session: &SessionContext) -> Option<Filter> {
        self.load_filter(session, Side::Receiver)
            .map_err(|problem| session.report_problem(problem))
            .ok()
    }
}
