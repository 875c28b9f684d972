//! One file to search, and how it is opened.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memrchr;
use rustix::fs::{CWD, Mode, OFlags};
use walkdir::cursor::Dir;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    StandardInput,
    /// An operand that is a regular file.
    RegularOperand,
    /// An operand that is a pipe or device, which may be opened only once.
    SpecialOperand,
    /// A regular file found by directory traversal.
    Discovered,
}

pub struct Entry {
    pub(super) path: PathBuf,
    pub kind: EntryKind,
    /// The open parent directory of a discovered file. If `None`, the file is opened by `path`.
    pub(super) parent: Option<Arc<Dir>>,
    pub(super) is_symlink: bool,
}

impl Entry {
    pub(super) fn from_operand(path: &Path, kind: EntryKind) -> Self {
        Self {
            path: path.into(),
            kind,
            parent: None,
            is_symlink: false,
        }
    }

    /// Returns the path to display. For standard input, it is the label.
    #[inline]
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the file for reading. For standard input, duplicates the descriptor.
    pub fn open(&self) -> io::Result<File> {
        match self.kind {
            EntryKind::StandardInput => io::stdin().as_fd().try_clone_to_owned().map(File::from),
            EntryKind::RegularOperand | EntryKind::SpecialOperand => File::open(&self.path),
            EntryKind::Discovered => {
                let path = self.path.as_os_str().as_bytes();
                let file_name = &path[memrchr(b'/', path).map_or(0, |index| index + 1)..];
                let (base, relative_path) = match &self.parent {
                    Some(parent) => (parent.as_fd(), file_name),
                    None => (CWD, path),
                };
                // The file may have been replaced by a symlink or a FIFO since it was listed.
                let mut flags =
                    OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
                flags.set(OFlags::NOFOLLOW, !self.is_symlink);
                Ok(rustix::fs::openat(base, relative_path, flags, Mode::empty())?.into())
            }
        }
    }
}
