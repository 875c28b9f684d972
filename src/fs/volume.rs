//! The properties of a mounted file system that decide how it is written and flushed.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock};

use rustix::fs::{self as sys, AtFlags, Mode, OFlags};

use super::directory::{DirectoryRef, reopen_directory};
use super::node::Node;
use super::stat::Time;
use super::system;
use super::temp_name::TempNameGenerator;
use super::volume_kind::VolumeKind;

impl VolumeKind {
    /// Detects the kind of the file system that contains `directory`.
    pub(crate) fn from_directory(directory: impl AsFd) -> Self {
        system::read_volume_kind(directory.as_fd())
    }
}

/// A mounted file system.
#[derive(Clone, Debug, Default)]
pub(crate) struct Volume {
    pub(crate) device: u64,
    pub(crate) kind: VolumeKind,
    /// `syncfs` reports the write errors that occurred after its descriptor was opened, so this one
    /// is opened before anything is written. `None` if the directory is unreadable.
    descriptor: Option<Arc<OwnedFd>>,
    /// The cached results of the probes, which clones share.
    hides_links: Arc<OnceLock<bool>>,
    follows_symlinks: Arc<OnceLock<bool>>,
}

impl Volume {
    /// Opens the volume of `directory`, whose device number is `device`.
    pub(crate) fn open(directory: impl AsFd, device: u64) -> Self {
        Self {
            device,
            kind: VolumeKind::from_directory(&directory),
            descriptor: reopen_directory(directory).ok().map(Arc::new),
            ..Self::default()
        }
    }

    /// Returns true if two different names in `directory` may refer to one entry.
    pub(crate) fn may_fold_names(&self, directory: impl AsFd) -> bool {
        !self.kind.is_native() || system::has_casefold_flag(directory.as_fd())
    }

    /// Returns true if the file system creates hard links but reports a link count of 1 for each,
    /// as sshfs does. The first call tests that in `directory`, with temporary names from
    /// `temp_names`.
    pub(crate) fn probe_hidden_links(
        &self,
        directory: &DirectoryRef,
        temp_names: &TempNameGenerator,
    ) -> bool {
        !self.kind.is_native()
            && *self.hides_links.get_or_init(|| {
                let result = test_link_count(directory, temp_names);
                log::debug!("device {} hides hard links: {result:?}", self.device);
                result.unwrap_or(false)
            })
    }

    /// Determines the result of [`follows_symlinks`](Self::follows_symlinks). The first call tests
    /// it in `directory`, with temporary names from `temp_names`.
    pub(crate) fn probe_symlinks(&self, directory: &DirectoryRef, temp_names: &TempNameGenerator) {
        if self.kind == VolumeKind::Fuse {
            self.follows_symlinks.get_or_init(|| {
                let result = test_dangling_symlink(directory, temp_names);
                log::debug!("device {} follows symlinks: {result:?}", self.device);
                result.unwrap_or(true)
            });
        }
    }

    /// Returns true if setting a symlink's owner or mtime may change its target instead, as over
    /// SFTP.
    pub(crate) fn follows_symlinks(&self) -> bool {
        self.kind == VolumeKind::Fuse && self.follows_symlinks.get() != Some(&false)
    }

    /// Returns true if [`flush`](Self::flush) also reports the write errors of files that are
    /// closed.
    pub(super) fn reports_write_errors(&self) -> bool {
        matches!(self.kind, VolumeKind::Journaled | VolumeKind::CopyOnWrite)
            && self.descriptor.is_some()
            && system::syncfs_reports_errors()
    }

    /// Flushes the whole file system. Only on a [native](VolumeKind::is_native) one does that equal
    /// `fsync` of every file.
    pub(super) fn flush(&self) -> io::Result<()> {
        match &self.descriptor {
            Some(descriptor) => system::flush_volume(descriptor.as_fd()),
            None => {
                sys::sync();
                Ok(())
            }
        }
    }
}

/// Returns true if a new hard link in `directory` has a link count below 2.
fn test_link_count(directory: &DirectoryRef, temp_names: &TempNameGenerator) -> io::Result<bool> {
    let handle = directory.open()?;
    let file_name = temp_names.generate_name(b"/file");
    let link_name = temp_names.generate_name(b"/link");
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::RUSR | Mode::WUSR;
    drop(sys::openat(&handle, &*file_name, flags, mode)?);
    let is_linked =
        sys::linkat(&handle, &*file_name, &handle, &*link_name, AtFlags::empty()).is_ok();
    let status = directory
        .open_file(&link_name, false)
        .map(|(_, status)| status);
    for name in [file_name, link_name] {
        let _ = sys::unlinkat(&handle, &*name, AtFlags::empty());
    }
    Ok(is_linked && status?.link_count < 2)
}

/// Returns true if setting the mtime of a dangling symlink in `directory` fails.
fn test_dangling_symlink(
    directory: &DirectoryRef,
    temp_names: &TempNameGenerator,
) -> io::Result<bool> {
    let handle = directory.open()?;
    let name = temp_names.generate_name(b"/symlink");
    sys::symlinkat(&*temp_names.generate_name(b"/absent"), &handle, &*name)?;
    let result = Node::Entry(handle.as_fd(), &name).set_mtime(Time::now());
    let _ = sys::unlinkat(&handle, &*name, AtFlags::empty());
    Ok(result.is_err())
}
