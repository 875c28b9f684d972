//! The backend for a local directory, which has one subdirectory for each [`Folder`].

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::host::Host;
use super::object::{Folder, MAX_NAME_LEN, Object, Span, is_valid_name};
use crate::error::ErrorKind;
use crate::fs::{
    DirectoryHandle, DirectoryRef, FlushBatch, FlushReason, InodeId, Kind, NameList, Node,
    StagedFile, Status, TempNameGenerator, Time, Volume, VolumeKind, create_directory_all,
    flush_directory, is_temp_name, read_full,
};
use crate::printable::Printable;

const MAX_WRITE_ATTEMPTS: usize = 4;

/// A temporary file that has not changed for this long was left by a killed command.
const STALE_FILE_AGE: Duration = Duration::from_hours(24);
const CHECKSUM_BUFFER_LEN: usize = 256 << 10;

pub(super) struct DirectoryHost {
    base: Arc<DirectoryRef>,
    /// The path of `root`, relative to `base`.
    path: Vec<u8>,
    root: Arc<DirectoryRef>,
}

impl DirectoryHost {
    pub(super) fn new(base: &Arc<DirectoryRef>, path: &[u8]) -> Self {
        Self {
            base: Arc::clone(base),
            path: path.into(),
            root: base.resolve_path(path),
        }
    }

    /// Each call returns a new reference, and so a descriptor of its own: two threads cannot list a
    /// directory through one descriptor.
    fn resolve_folder(&self, folder: Folder) -> Arc<DirectoryRef> {
        self.root.resolve_child(folder.name().as_bytes())
    }

    /// Opens the directory of `folder`, and creates it if the store lacks it.
    fn open_or_create_namespace_directory(&self, folder: Folder) -> io::Result<DirectoryHandle> {
        if let Some(handle) = open_if_present(&self.resolve_folder(folder))? {
            return Ok(handle);
        }
        // An empty mount point, where nothing must be written, lacks the layout's directory too.
        self.resolve_folder(Folder::Layout).open()?;
        log::debug!("creating {} in {}", folder.name(), Printable(&self.path));
        let root = self.root.open()?;
        self.create_namespace_directory(&root, folder)?;
        flush_directory(root)?;
        self.resolve_folder(folder).open()
    }

    /// Creates the directory of `folder` in `root` unless it exists, and makes it private.
    fn create_namespace_directory(&self, root: &DirectoryHandle, folder: Folder) -> io::Result<()> {
        let directory = self.resolve_folder(folder);
        match rustix::fs::mkdirat(root, folder.name(), Mode::RWXU) {
            Ok(()) => inherit_owner(directory.open()?, root),
            Err(Errno::EXIST) => {
                // This fails on a file system without modes. Each object has mode 0600 anyway.
                let _ = Node::Fd(directory.open()?.as_fd()).set_mode(0o700);
                Ok(())
            }
            Err(errno) => Err(errno.into()),
        }
    }

    pub(super) fn has_namespace_directory(&self, folder: Folder) -> io::Result<bool> {
        Ok(open_if_present(&self.resolve_folder(folder))?.is_some())
    }

    /// Returns true if the root is missing, or is as empty as a new file system.
    pub(super) fn is_root_unused(&self) -> io::Result<bool> {
        let Some(root) = open_if_present(&self.base.resolve_path(&self.path))? else {
            return Ok(true);
        };
        let names = NameList::read_directory(&root)?;
        Ok(names.iter().all(|name| name == b"lost+found"))
    }

    /// Without `replace`, an existing object is an [`io::ErrorKind::AlreadyExists`] error.
    fn write_object(
        &self,
        folder: Folder,
        name: &str,
        parts: &[&[u8]],
        replace: bool,
    ) -> io::Result<()> {
        validate_name(name)?;
        let handle = self.open_or_create_namespace_directory(folder)?;
        let mut staged =
            StagedFile::create_in(handle.as_fd().try_clone_to_owned()?, name.into(), 0o600)?;
        inherit_owner(&staged.file, &handle)?;
        for part in parts {
            staged.file.write_all(part)?;
        }
        staged.publish(replace, true).map_err(|kind| match kind {
            ErrorKind::Io(cause) => cause,
            ErrorKind::Exists => io::Error::new(io::ErrorKind::AlreadyExists, kind),
            kind => io::Error::other(kind),
        })
    }

    /// Writes the object `name` unless it exists. Returns false if it exists with other content.
    pub(super) fn write_if_absent(
        &self,
        folder: Folder,
        name: &str,
        parts: &[&[u8]],
    ) -> io::Result<bool> {
        match self.write_object(folder, name, parts, false) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => return result.map(|()| true),
        }
        let directory = self.resolve_folder(folder);
        let result = has_content(&directory, name.as_bytes(), parts);
        let is_equal = ignore_object_error(name.as_bytes(), result)? == Some(true);
        // The object's writer has flushed its content, but may not have flushed its name yet.
        flush_directory(directory.open()?)?;
        Ok(is_equal)
    }

    /// Flushes the root and its ancestors on the same file system, any of which may be new.
    fn flush_ancestors(&self) -> io::Result<()> {
        let root_device = Status::from_fd(self.root.open()?)?.inode_id.device;
        for (directory, InodeId { device, .. }) in self.root.ancestors() {
            if device != root_device {
                break;
            }
            flush_directory(directory.open()?)?;
        }
        Ok(())
    }
}

impl Host for DirectoryHost {
    fn create(&self) -> io::Result<()> {
        create_directory_all(&self.base, &self.path)?;
        let root = self.root.open()?;
        // A directory that holds other files keeps its mode.
        if self.is_root_unused()? {
            let _ = Node::Fd(root.as_fd()).set_mode(0o700);
        }
        for folder in Folder::ALL {
            self.create_namespace_directory(&root, folder)?;
        }
        self.flush_ancestors()
    }

    fn list(&self, folder: Folder) -> io::Result<Vec<Object>> {
        let Some(handle) = open_if_present(&self.resolve_folder(folder))? else {
            return Ok(Vec::new());
        };
        invalidate_cached_listing(&handle)?;
        let names = NameList::read_directory(&handle)?;
        let object_names = names
            .iter()
            .filter_map(|name| str::from_utf8(name).ok())
            .filter(|name| is_valid_name(name));
        let mut objects = Vec::new();
        for name in object_names {
            match Node::Entry(handle.as_fd(), name.as_bytes()).read_status() {
                Ok(status) if status.kind == Kind::File => objects.push(Object {
                    name: name.into(),
                    len: status.len,
                }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(objects)
    }

    fn read(&self, folder: Folder, spans: &[Span]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let directory = self.resolve_folder(folder);
        let _directory_handle = open_for_reading(&directory, folder)?;
        let mut results = Vec::new();
        for object_spans in spans.chunk_by(|left, right| left.name == right.name) {
            let name = validate_name(&object_spans[0].name)?;
            let open_file = ignore_object_error(name, directory.open_file(name, false))?;
            for span in object_spans {
                results.push(match &open_file {
                    Some((file, status)) if span.range.end <= status.len => {
                        ignore_object_error(name, read_span(file, span))?
                    }
                    _ => None,
                });
            }
        }
        Ok(results)
    }

    fn write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        // A pack's name is always new. Without `replace`, an unnamed file is linked to its final
        // name directly, so a kill leaves no temporary file.
        let replace = folder != Folder::Packs;
        // Two writers of one name share a temporary name, so one may unlink the other's file.
        let has_lost_race = |result: &io::Result<()>| {
            replace
                && result
                    .as_ref()
                    .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let write_object = || self.write_object(folder, name, parts, replace);
        let mut results = (1..MAX_WRITE_ATTEMPTS).map(|_| write_object());
        results
            .find(|result| !has_lost_race(result))
            .unwrap_or_else(write_object)
    }

    fn delete(&self, folder: Folder, names: &[String]) -> io::Result<()> {
        let Some(handle) = open_if_present(&self.resolve_folder(folder))? else {
            return Ok(());
        };
        remove_stale_temp_files(&handle)?;
        for name in names {
            match rustix::fs::unlinkat(&handle, validate_name(name)?, AtFlags::empty()) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        flush_directory(handle)
    }

    fn flush(&self) -> io::Result<()> {
        let root = self.root.open()?;
        let device = Status::from_fd(&root)?.inode_id.device;
        let volume = Volume::open(&root, device);
        let mut batch = FlushBatch::default();
        batch.add_directory(&volume, &self.root, FlushReason::Required);
        for folder in Folder::ALL {
            let directory = self.resolve_folder(folder);
            let Some(handle) = open_if_present(&directory)? else {
                continue;
            };
            // `write` flushes an object before the rename, but another program may have copied the
            // store here without flushing it.
            for name in NameList::read_directory(&handle)?.iter() {
                if let Ok(status) = Node::Entry(handle.as_fd(), name).read_status()
                    && status.kind == Kind::File
                {
                    let reason = FlushReason::Found(&status);
                    batch.add_entry(&volume, &directory, name, status.kind, reason);
                }
            }
            batch.add_directory(&volume, &directory, FlushReason::Required);
        }
        batch.flush_all().map_err(|error| error.cause)
    }

    fn checksums(&self, folder: Folder, objects: &[Object]) -> io::Result<Vec<Option<u32>>> {
        let directory = self.resolve_folder(folder);
        let _directory_handle = open_for_reading(&directory, folder)?;
        let mut buffer = vec![0; CHECKSUM_BUFFER_LEN];
        let mut checksums = Vec::new();
        for object in objects {
            let name = validate_name(&object.name)?;
            let result = compute_file_checksum(&directory, name, &mut buffer);
            checksums.push(ignore_object_error(name, result)?);
        }
        Ok(checksums)
    }
}

/// Returns `None` if `directory` does not exist. A copy of a store may lack its empty directories.
fn open_if_present(directory: &DirectoryRef) -> io::Result<Option<DirectoryHandle>> {
    match directory.open() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// A missing directory is a failure of the whole host, unless `folder` is optional.
fn open_for_reading(
    directory: &DirectoryRef,
    folder: Folder,
) -> io::Result<Option<DirectoryHandle>> {
    if folder.is_optional() {
        open_if_present(directory)
    } else {
        directory.open().map(Some)
    }
}

/// If the process runs as root, sets the owner of `file` to that of `directory`, so that the
/// store's user can still read it.
fn inherit_owner(file: impl AsFd, directory: &DirectoryHandle) -> io::Result<()> {
    if rustix::process::geteuid().is_root() {
        // This may fail on NFS and exFAT.
        let _ = std::os::unix::fs::fchown(file, Some(Status::from_fd(directory)?.owner), None);
    }
    Ok(())
}

/// Without `O_TMPFILE`, a killed write leaves a temporary file. No later write removes it, as none
/// is for the same object name.
fn remove_stale_temp_files(directory: &DirectoryHandle) -> io::Result<()> {
    let names = NameList::read_directory(directory)?;
    for name in names.iter().filter(|name| is_temp_name(name)) {
        let status = Node::Entry(directory.as_fd(), name).read_status();
        if status.is_ok_and(|status| status.age() > STALE_FILE_AGE) {
            log::debug!("removing the stale temporary file {}", Printable(name));
            let _ = rustix::fs::unlinkat(directory, name, AtFlags::empty());
        }
    }
    Ok(())
}

/// sshfs serves a listing from its cache, without the objects that other clients have written,
/// until this client modifies the directory.
fn invalidate_cached_listing(directory: &DirectoryHandle) -> io::Result<()> {
    if VolumeKind::from_directory(directory) != VolumeKind::Fuse {
        return Ok(());
    }
    let name = TempNameGenerator::new()?.generate_name(b"");
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let is_created = rustix::fs::openat(directory, &*name, flags, Mode::RUSR).is_ok();
    if is_created {
        let _ = rustix::fs::unlinkat(directory, &*name, AtFlags::empty());
    } else {
        // A read-only or full host must still be listed. Setting the mtime also invalidates the
        // cache.
        let _ = Node::Fd(directory.as_fd()).set_mtime(Time::now());
    }
    Ok(())
}

fn validate_name(name: &str) -> io::Result<&[u8]> {
    if is_valid_name(name) {
        Ok(name.as_bytes())
    } else {
        // The name may come from a client, and must fit in the reply.
        let prefix = &name[..name.floor_char_boundary(MAX_NAME_LEN)];
        Err(io::Error::other(format!("invalid object name {prefix:?}")))
    }
}

/// Turns an error in reading the object `name` into `None`, as it is not a failure of the whole
/// host. A lack of descriptors or memory stays an error, so that it is not mistaken for corruption.
fn ignore_object_error<T>(name: &[u8], result: io::Result<T>) -> io::Result<Option<T>> {
    let error = match result {
        Ok(value) => return Ok(Some(value)),
        Err(error) => error,
    };
    if let Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) = Errno::from_io_error(&error) {
        return Err(error);
    }
    log::debug!("cannot read the object {}: {error}", Printable(name));
    Ok(None)
}

fn read_span(mut file: &File, span: &Span) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(span.len() as usize);
    file.seek(SeekFrom::Start(span.range.start))?;
    file.take(span.len()).read_to_end(&mut bytes)?;
    if bytes.len() as u64 != span.len() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

/// Returns true if the file `name` in `directory` is the concatenation of `parts`.
fn has_content(directory: &DirectoryRef, name: &[u8], parts: &[&[u8]]) -> io::Result<bool> {
    let (mut file, status) = directory.open_file(name, false)?;
    if status.len != parts.iter().map(|part| part.len() as u64).sum::<u64>() {
        return Ok(false);
    }
    let mut buffer = Vec::new();
    for part in parts {
        buffer.resize(part.len(), 0);
        file.read_exact(&mut buffer)?;
        if buffer != *part {
            return Ok(false);
        }
    }
    Ok(true)
}

fn compute_file_checksum(
    directory: &DirectoryRef,
    name: &[u8],
    buffer: &mut [u8],
) -> io::Result<u32> {
    let (mut file, _) = directory.open_file(name, false)?;
    let mut hasher = crc32fast::Hasher::new();
    while let len @ 1.. = read_full(&mut file, buffer)? {
        hasher.update(&buffer[..len]);
    }
    Ok(hasher.finalize())
}
