//! Atomic file creation: the content is written to a temporary file, which gets its final name only
//! once it is complete.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{self as sys, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::directory::reopen_directory;
use super::flush::{flush_directory, flush_file};
use super::name_list::NameList;
use super::node::Node;
use super::output_file::OutputFile;
use super::system::{PATH_ONLY_FLAGS, SAFE_OPEN_FLAGS, create_unnamed_file, link_unnamed_file};
use super::temp_name::{TempNameGenerator, compute_name_tag, parse_name_tag, try_lock_file};
use super::xattr::ACCESS_ACL_XATTR;
use crate::error::ErrorKind;
use crate::printable::Printable;

/// Attributes that hold a hash or signature of the old content, and would be invalid for the new.
const INTEGRITY_XATTRS: [&[u8]; 2] = [b"security.ima", b"security.evm"];

/// A temporary file that is removed unless it is [published](Self::publish).
pub(crate) struct StagedFile {
    pub(crate) file: OutputFile,
    location: Location,
}

/// The directory and the names of a [`StagedFile`]. Dropping it unlinks the temporary name.
struct Location {
    directory: OwnedFd,
    final_name: Box<[u8]>,
    /// `None` for an `O_TMPFILE` file, which the kernel removes even if the process is killed.
    temp_name: Option<Box<[u8]>>,
}

impl StagedFile {
    /// Creates a file that will be published as `path`, with `mode` less the umask.
    pub(super) fn create(path: &Path, mode: u32) -> io::Result<Self> {
        // `file_name` ignores a trailing `/` or `/.`, with which `path` can only be a directory.
        let final_name = path
            .file_name()
            .filter(|name| path.as_os_str().as_bytes().ends_with(name.as_bytes()))
            .ok_or(Errno::ISDIR)?;
        let parent_path = path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let flags = PATH_ONLY_FLAGS | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = sys::open(parent_path, flags, Mode::empty())?;
        Self::create_in(directory, final_name.to_owned(), mode)
    }

    /// Creates a file that will be published as `final_name` in `directory`, with `mode` less the
    /// umask.
    pub(crate) fn create_in(
        directory: OwnedFd,
        final_name: OsString,
        mode: u32,
    ) -> io::Result<Self> {
        let final_name = final_name.into_vec().into();
        let mode = Mode::from_raw_mode(mode as _);
        let Some(file) = create_unnamed_file(directory.as_fd(), mode) else {
            return Self::create_with_temp_name(directory, final_name, mode);
        };
        Ok(Self {
            file: OutputFile::new(file.into(), 0),
            location: Location {
                directory,
                final_name,
                temp_name: None,
            },
        })
    }

    fn create_with_temp_name(
        directory: OwnedFd,
        final_name: Box<[u8]>,
        mode: Mode,
    ) -> io::Result<Self> {
        // A directory may be writable but not readable. Its stale files then remain.
        if let Err(error) = remove_stale_temp_files(&directory, &final_name) {
            log::debug!(
                "cannot list stale temporary files of {}: {error}",
                Printable(&final_name)
            );
        }
        let temp_name = TempNameGenerator::new()?.generate_name(&final_name);
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = sys::openat(&directory, &*temp_name, flags, mode)?;
        try_lock_file(&file);
        Ok(Self {
            file: OutputFile::new(file.into(), 0),
            location: Location {
                directory,
                final_name,
                temp_name: Some(temp_name),
            },
        })
    }

    /// Copies the owner, group and extended attributes of `source`, and its mode without the bits
    /// of `forbidden_mode`.
    pub(crate) fn copy_metadata_from(
        &self,
        source: &File,
        forbidden_mode: u32,
    ) -> Result<(), ErrorKind> {
        let make_error = |what: String, cause: io::Error| ErrorKind::CannotKeep { what, cause };
        let node = Node::Fd(self.file.as_fd());
        let current_metadata = self.file.as_file().metadata()?;
        let source_metadata = source.metadata()?;
        let uid = source_metadata.uid();
        let gid = source_metadata.gid();
        if current_metadata.uid() != uid || current_metadata.gid() != gid {
            std::os::unix::fs::fchown(&self.file, Some(uid), Some(gid))
                .map_err(|cause| make_error("owner".into(), cause))?;
        }
        // The file may have inherited an ACL from its directory that `source` does not have.
        let _ = node.remove_xattr(ACCESS_ACL_XATTR);
        let mut xattrs =
            Node::Fd(source.as_fd()).read_xattrs(|name| !INTEGRITY_XATTRS.contains(&name))?;
        // The ACL is set last, as it may remove the write permission that the other attributes
        // need.
        xattrs.sort_by_key(|xattr| xattr.name == ACCESS_ACL_XATTR);
        for xattr in xattrs {
            node.set_xattr(&xattr).map_err(|cause| {
                make_error(format!("attribute {}", Printable(&xattr.name)), cause)
            })?;
        }
        let mode = source_metadata.mode() & 0o7777 & !forbidden_mode;
        // A file system with a fixed mode may refuse `chmod` even to that mode.
        if node.read_status()?.mode != mode {
            node.set_mode(mode)?;
        }
        Ok(())
    }

    /// Gives the file its final name. Without `replace`, an existing file is an error. With
    /// `fsync`, the content is flushed before the rename, and the directory after it.
    pub(crate) fn publish(self, replace: bool, fsync: bool) -> Result<(), ErrorKind> {
        let Self { file, mut location } = self;
        if fsync {
            flush_file(file.as_file())?;
        }
        location
            .close_and_rename(file, replace)
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::AlreadyExists => ErrorKind::Exists,
                _ => cause.into(),
            })?;
        if fsync {
            flush_directory(&location.directory)?;
        }
        Ok(())
    }
}

impl Location {
    fn close_and_rename(&mut self, file: OutputFile, replace: bool) -> io::Result<()> {
        let directory = self.directory.as_fd();
        let temp_name = match &self.temp_name {
            Some(temp_name) => temp_name,
            None => {
                if !replace {
                    link_unnamed_file(file.as_file(), directory, &self.final_name)?;
                    return file.close();
                }
                if self.try_replace_via_shared_name(file.as_file()) {
                    return file.close();
                }
                let temp_name = TempNameGenerator::new()?.generate_name(&self.final_name);
                link_unnamed_file(file.as_file(), directory, &temp_name)?;
                self.temp_name.insert(temp_name)
            }
        };
        // Some file systems store the content only at `close`, and some cannot rename an open file.
        file.close()?;
        if replace {
            sys::renameat(directory, &**temp_name, directory, &*self.final_name)?;
        } else {
            rename_without_replacing(directory, temp_name, &self.final_name)?;
        }
        self.temp_name = None;
        Ok(())
    }

    /// Links the unnamed `file` to a temporary name and renames that to the final name, as `linkat`
    /// cannot replace a file. Returns true on success.
    ///
    /// Every run uses the same temporary name, so the next run removes the file that a kill between
    /// the two steps leaves. A file with that name is complete, whichever run linked it.
    fn try_replace_via_shared_name(&self, file: &File) -> bool {
        let directory = self.directory.as_fd();
        let shared_name = &*TempNameGenerator::SHARED.generate_name(&self.final_name);
        let _ = sys::unlinkat(directory, shared_name, AtFlags::empty());
        if link_unnamed_file(file, directory, shared_name).is_err() {
            return false;
        }
        let is_renamed =
            sys::renameat(directory, shared_name, directory, &*self.final_name).is_ok();
        if !is_renamed {
            let _ = sys::unlinkat(directory, shared_name, AtFlags::empty());
        }
        is_renamed
    }
}

impl Drop for Location {
    fn drop(&mut self) {
        if let Some(temp_name) = &self.temp_name {
            let _ = sys::unlinkat(&self.directory, &**temp_name, AtFlags::empty());
        }
    }
}

/// Renames `from` to `to` in `directory`, and fails with `EEXIST` if `to` exists.
fn rename_without_replacing(directory: BorrowedFd, from: &[u8], to: &[u8]) -> io::Result<()> {
    match sys::renameat_with(directory, from, directory, to, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP | Errno::PERM) => {}
        result => return Ok(result?),
    }
    match sys::linkat(directory, from, directory, to, AtFlags::empty()) {
        Ok(()) => return Ok(sys::unlinkat(directory, from, AtFlags::empty())?),
        Err(Errno::EXIST) => return Err(Errno::EXIST.into()),
        Err(errno) => log::debug!(
            "the check that {} does not exist is not atomic, as RENAME_NOREPLACE is unsupported \
             and link failed: {errno}",
            Printable(to)
        ),
    }
    match sys::statat(directory, to, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(_) => Err(Errno::EXIST.into()),
        Err(Errno::NOENT) => Ok(sys::renameat(directory, from, directory, to)?),
        Err(errno) => Err(errno.into()),
    }
}

/// Removes the temporary files for `final_name` that killed runs have left, which are not locked.
fn remove_stale_temp_files(directory: &OwnedFd, final_name: &[u8]) -> io::Result<()> {
    let tag = compute_name_tag(final_name);
    // Over NFS, an exclusive lock requires a descriptor that is open for writing.
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | SAFE_OPEN_FLAGS;
    let names = NameList::read_directory(reopen_directory(directory)?)?;
    for name in names.iter() {
        if parse_name_tag(name) == Some(tag)
            && sys::openat(directory, name, flags, Mode::empty()).is_ok_and(try_lock_file)
        {
            log::debug!("removing the stale temporary file {}", Printable(name));
            let _ = sys::unlinkat(directory, name, AtFlags::empty());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::io::Write;

    use super::*;

    struct TestDirectory(tempfile::TempDir);

    impl TestDirectory {
        fn new() -> Self {
            Self(tempfile::tempdir().unwrap())
        }

        /// Stages the file `out` as on a file system without `O_TMPFILE`.
        fn stage_output(&self, content: &str) -> StagedFile {
            let directory = File::open(self.0.path()).unwrap().into();
            let mut staged =
                StagedFile::create_with_temp_name(directory, b"out"[..].into(), Mode::RWXU)
                    .unwrap();
            staged.file.write_all(content.as_bytes()).unwrap();
            staged
        }

        fn create_stale_file(&self, generator: &TempNameGenerator, final_name: &[u8]) {
            let temp_name = generator.generate_name(final_name);
            std::fs::write(self.0.path().join(OsStr::from_bytes(&temp_name)), "stale").unwrap();
        }

        /// Returns the number of files, and the content of `out`.
        fn read_state(&self) -> (usize, String) {
            let content = std::fs::read_to_string(self.0.path().join("out")).unwrap_or_default();
            (self.0.path().read_dir().unwrap().count(), content)
        }
    }

    #[test]
    fn a_file_with_a_temp_name_is_published_atomically() {
        let directory = TestDirectory::new();
        drop(directory.stage_output("dropped"));
        assert_eq!(directory.read_state(), (0, "".into()));

        let first = directory.stage_output("first");
        let second = directory.stage_output("second");
        assert_eq!(directory.read_state(), (2, "".into()));

        first.publish(false, true).unwrap();
        let result = second.publish(false, true);
        assert!(matches!(result, Err(ErrorKind::Exists)));
        assert_eq!(directory.read_state(), (1, "first".into()));

        directory.stage_output("third").publish(true, true).unwrap();
        assert_eq!(directory.read_state(), (1, "third".into()));
    }

    #[test]
    fn only_stale_temp_files_for_the_same_name_are_removed() {
        let directory = TestDirectory::new();
        directory.create_stale_file(&TempNameGenerator::new().unwrap(), b"out");
        directory.create_stale_file(&TempNameGenerator::new().unwrap(), b"other");
        directory.stage_output("new").publish(false, false).unwrap();
        assert_eq!(directory.read_state(), (2, "new".into()));

        directory.create_stale_file(&TempNameGenerator::SHARED, b"out");
        let staged = StagedFile::create(&directory.0.path().join("out"), 0o600).unwrap();
        staged.publish(true, false).unwrap();
        assert_eq!(directory.read_state(), (2, "".into()));
    }
}
