//! Chooses where a backup goes: the directory, and a name there that overwrites nothing of value.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};

use rustix::fs::{self as sys, AtFlags, Mode};
use rustix::io::Errno;

use crate::concurrency::lock_mutex;
use crate::fs::{
    DirectoryHandle, DirectoryRef, Kind, Node, Status, Volume, create_directory_all,
    get_last_component,
};
use crate::sync::receiver::context::ReceiverContext;
use crate::sync::receiver::directory::{
    BackupDirectory, DestinationDirectory, ReservedNames, to_name_key,
};
use crate::sync::receiver::writer::backup_pin::{find_pin, get_name_ending};
use crate::sync::receiver::writer::backup_root::{BackupRoot, EMPTY_SUFFIX_ERROR};

pub(super) struct BackupLocator<'a> {
    pub(super) context: &'a ReceiverContext<'a>,
    pub(super) root: &'a BackupRoot,
}

impl BackupLocator<'_> {
    fn suffix(&self) -> &[u8] {
        let backup = self.context.options.backup.as_ref();
        backup.map_or(&[], |backup| backup.suffix.as_bytes())
    }

    /// Returns the name in `backup_directory` for the backup of `name` in `directory`. That is
    /// `name` plus the suffix, unless it would replace a source, the copy of one, another backup
    /// of this run, or a pinned backup.
    pub(super) fn choose_name(
        &self,
        directory: &DestinationDirectory,
        name: &[u8],
        backup_directory: &BackupDirectory,
        reserved: &mut ReservedNames,
    ) -> io::Result<Vec<u8>> {
        let suffix = self.suffix();
        let may_fold_names = backup_directory.may_fold_names;
        let handle = backup_directory.location.open()?;
        // An existing entry may be a source, the copy of one, or all that remains of one that was
        // moved.
        let mut protects_all = backup_directory.is_in_source
            || self.root.is_in_file_list()
            || self.context.options.remove_source_files;
        // Every candidate ends with the suffix, which protects it from `--delete`.
        let ending = get_name_ending(self.context.options);
        let is_available = |candidate: &Vec<u8>| {
            let key = to_name_key(candidate, may_fold_names);
            let is_listed =
                backup_directory.identity == directory.identity && reserved.listed.contains(&key);
            let Ok(status) = Node::Entry(handle.as_fd(), candidate).read_status() else {
                return !is_listed;
            };
            if let Some(pin_name) =
                find_pin(self.context.options, &handle, candidate, may_fold_names)
            {
                reserved.pins.entry(name.into()).or_default().push(pin_name);
                // The pinned content may itself have been backed up to one of the later names.
                protects_all = true;
            }
            !(protects_all
                || is_listed
                || backup_directory.has_other_spelling(&handle, candidate)
                || self
                    .context
                    .is_source_entry(backup_directory.identity, candidate, &status)
                || reserved.written.contains(&key))
        };
        let numbered_names =
            (1_u64..).map(|number| [name, format!(".~{number}").as_bytes(), ending].concat());
        let chosen = [[name, suffix].concat(), [name, suffix, ending].concat()]
            .into_iter()
            .chain(numbered_names)
            .find(is_available)
            .expect("a directory has fewer than 2^64 entries");
        if may_fold_names || chosen.len() > name.len() + suffix.len() || name.ends_with(ending) {
            reserved
                .written
                .insert(to_name_key(&chosen, may_fold_names));
        }
        Ok(chosen)
    }

    /// Returns the backup directory of `directory`, which is created if necessary.
    pub(super) fn open_directory(
        &self,
        directory: &DestinationDirectory,
    ) -> io::Result<Arc<BackupDirectory>> {
        let mut cached = lock_mutex(&directory.backups.directory);
        if let Some(backup_directory) = &*cached {
            return Ok(Arc::clone(backup_directory));
        }
        let backup_directory = match (self.root.path.get(), &directory.parent) {
            (None, _) => self.use_same_directory(directory),
            (Some(path), None) => self.open_root(directory, path)?,
            (Some(_), Some(parent)) => self.open_child(directory, self.open_directory(parent)?)?,
        };
        Ok(Arc::clone(cached.insert(Arc::new(backup_directory))))
    }

    /// Without `--backup-dir`, backups are beside their files.
    fn use_same_directory(&self, directory: &DestinationDirectory) -> BackupDirectory {
        let is_source = |ancestor: &DestinationDirectory| {
            !ancestor.is_root()
                && ancestor
                    .identity
                    .is_some_and(|identity| self.context.is_source(identity))
        };
        BackupDirectory {
            location: Arc::clone(&directory.location),
            volume: directory.volume.clone(),
            parent: None,
            identity: directory.identity,
            may_fold_names: directory.may_fold_names,
            stored_names: OnceLock::new(),
            is_in_source: directory.ancestors().any(is_source),
        }
    }

    fn open_root(
        &self,
        destination_root: &DestinationDirectory,
        path: &[u8],
    ) -> io::Result<BackupDirectory> {
        let base_directory = &self.context.session.destination_base;
        create_directory_all(base_directory, path)?;
        let root = self.inspect_directory(base_directory.resolve_path(path), None)?;
        self.root
            .identity
            .get_or_init(|| root.identity.unwrap_or_default());
        // A path that did not exist at the start may turn out to resolve to the destination.
        if self.suffix().is_empty() && root.identity == destination_root.identity {
            return Err(io::Error::other(EMPTY_SUFFIX_ERROR));
        }
        Ok(root)
    }

    fn open_child(
        &self,
        directory: &DestinationDirectory,
        backup_parent: Arc<BackupDirectory>,
    ) -> io::Result<BackupDirectory> {
        let name = get_last_component(&directory.path);
        let location = backup_parent.location.resolve_child(name);
        if location.open().is_err() {
            let handle = backup_parent.location.open()?;
            // An earlier backup of a file may have the name.
            let is_source = Node::Entry(handle.as_fd(), name)
                .read_status()
                .is_ok_and(|status| self.context.is_source(status.inode_id));
            let options = self.context.options;
            let is_pinned =
                || find_pin(options, &handle, name, backup_parent.may_fold_names).is_some();
            if !backup_parent.is_in_source && !is_source && !is_pinned() {
                let _ = sys::unlinkat(&handle, name, AtFlags::empty());
            }
            match sys::mkdirat(&handle, name, Mode::RWXU) {
                Ok(()) => self.copy_directory_metadata(&directory.open()?, &location.open()?)?,
                Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        self.inspect_directory(location, Some(backup_parent))
    }

    fn inspect_directory(
        &self,
        location: Arc<DirectoryRef>,
        parent: Option<Arc<BackupDirectory>>,
    ) -> io::Result<BackupDirectory> {
        let handle = location.open()?;
        let identity = Status::from_fd(&handle)?.inode_id;
        let volume = match &parent {
            Some(parent) if parent.volume.device == identity.device => parent.volume.clone(),
            _ => Volume::open(&handle, identity.device),
        };
        Ok(BackupDirectory {
            may_fold_names: volume.may_fold_names(&handle),
            stored_names: OnceLock::new(),
            is_in_source: self.context.is_source(identity)
                || parent.as_ref().is_some_and(|parent| parent.is_in_source),
            identity: Some(identity),
            location,
            volume,
            parent,
        })
    }

    fn copy_directory_metadata(
        &self,
        original: &DirectoryHandle,
        copy: &DirectoryHandle,
    ) -> io::Result<()> {
        let ReceiverContext {
            options, metadata, ..
        } = self.context;
        let node = Node::Fd(copy.as_fd());
        let status = Status::from_fd(original)?;
        for xattr in metadata
            .xattr_filter
            .read_xattrs(Node::Fd(original.as_fd()), Kind::Directory)?
        {
            node.set_xattr(&xattr)?;
        }
        let owner = (options.owner && metadata.is_root()).then_some(status.owner);
        let group = options.group.then_some(status.group);
        let mode = match node.set_owner(owner, group) {
            Ok(()) => status.mode | 0o700,
            Err(_) => 0o700,
        };
        node.set_mode_if_supported(mode)
    }
}
