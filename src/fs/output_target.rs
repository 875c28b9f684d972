//! Opens the file behind an output: chooses between staging and writing in place, refuses to
//! overwrite an input, and restricts the mode to that of the inputs.

use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::output_file::OutputFile;
use super::permissions::AccessInfo;
use super::staged::StagedFile;
use super::stream::enlarge_pipe_buffer;
use crate::error::ErrorKind;

/// What a sink writes to.
pub(super) enum Target<'a> {
    Writer(Box<dyn Write + 'a>),
    BlockDevice {
        file: File,
        /// The number of bytes from the initial position to the end of the device.
        capacity: u64,
    },
    /// An open file that accepts only sequential writes, such as a pipe.
    Sequential(File),
    /// The end of a regular file that the caller opened.
    FileEnd(OutputFile),
    Staged {
        staged: StagedFile,
        /// True if an existing file at the final name may be replaced.
        replace: bool,
        metadata_source: Option<MetadataSource>,
    },
}

/// The replaced file, whose metadata is copied to its replacement.
pub(super) struct MetadataSource {
    pub(super) file: File,
    /// The mode bits that are not copied.
    pub(super) forbidden_mode: u32,
}

/// The files that an output is derived from.
#[derive(Clone, Copy)]
pub(super) struct InputFiles<'a> {
    /// The one input that the output is a new version of, and so may replace.
    pub(super) old_version: Option<AccessInfo>,
    pub(super) others: &'a [Option<AccessInfo>],
}

impl InputFiles<'_> {
    fn iter(&self) -> impl Iterator<Item = &AccessInfo> {
        self.old_version.iter().chain(self.others.iter().flatten())
    }

    /// Returns the mode for a new file. A new version of an executable file is executable.
    fn get_initial_mode(&self) -> u32 {
        match self.old_version {
            Some(old_version) if old_version.file_type.is_file() => {
                0o666 | old_version.mode & 0o111
            }
            _ => 0o666,
        }
    }

    /// Returns the mode bits that any of the inputs forbids for `output`.
    fn get_forbidden_mode(&self, output: Option<&AccessInfo>) -> u32 {
        self.iter()
            .fold(0, |mode, input| mode | input.get_forbidden_mode(output))
    }
}

impl Target<'_> {
    pub(super) fn as_regular_file(&mut self) -> Option<&mut OutputFile> {
        match self {
            Self::FileEnd(file) => Some(file),
            Self::Staged { staged, .. } => Some(&mut staged.file),
            _ => None,
        }
    }

    /// Stages a regular file for `path`, or opens the device or FIFO at `path`.
    pub(super) fn from_path(
        path: &Path,
        overwrite: bool,
        inputs: InputFiles,
    ) -> Result<Self, ErrorKind> {
        let existing = match fs::metadata(path) {
            Ok(existing) => existing,
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause.into()),
            Err(_) if path.is_symlink() && !overwrite => return Err(ErrorKind::Exists),
            Err(_) => {
                let mode = inputs.get_initial_mode();
                return Self::stage_new_file(&follow_symlinks(path)?, overwrite, mode, inputs);
            }
        };
        let file_type = existing.file_type();
        let mut other_inputs = inputs.others.iter().flatten();
        if file_type.is_dir() {
            Err(Errno::ISDIR.into())
        } else if other_inputs.any(|input| input.is_same_file(&existing)) {
            Err(ErrorKind::OutputIsInput)
        } else if (file_type.is_file() || file_type.is_block_device()) && !overwrite {
            Err(ErrorKind::Exists)
        } else if file_type.is_file() {
            Self::stage_replacement(&follow_symlinks(path)?, &existing, inputs)
        } else {
            let mut flags = OFlags::NOCTTY;
            // With `O_EXCL`, opening a mounted block device fails.
            flags.set(OFlags::EXCL, file_type.is_block_device());
            let file = File::options()
                .write(true)
                .custom_flags(flags.bits() as i32)
                .open(path)?;
            Self::from_file(file, inputs)
        }
    }

    /// Writes to `file` in place, from its current position.
    pub(super) fn from_file(mut file: File, inputs: InputFiles) -> Result<Self, ErrorKind> {
        let metadata = file.metadata()?;
        if file.is_terminal() {
            return Err(ErrorKind::Terminal);
        }
        if inputs.iter().any(|input| input.is_same_file(&metadata)) {
            return Err(ErrorKind::OutputIsInput);
        }
        if metadata.file_type().is_block_device() {
            let start = file.stream_position()?;
            let capacity = file.seek(SeekFrom::End(0))? - start;
            file.seek(SeekFrom::Start(start))?;
            return Ok(Self::BlockDevice { file, capacity });
        }
        // Seeking over zeros is correct only beyond the end of the file, and `O_APPEND` prevents
        // it.
        let is_append_only = rustix::fs::fcntl_getfl(&file)?.contains(OFlags::APPEND);
        if metadata.is_file() && !is_append_only && file.stream_position()? == metadata.len() {
            return Ok(Self::FileEnd(OutputFile::at_end(file, metadata.len())));
        }
        enlarge_pipe_buffer(&file);
        Ok(Self::Sequential(file))
    }

    /// Stages a file that has `mode`, without the bits that `inputs` forbid.
    fn stage_new_file(
        path: &Path,
        replace: bool,
        mode: u32,
        inputs: InputFiles,
    ) -> Result<Self, ErrorKind> {
        // The file's group is known only once the file exists. If that forbids more bits, the file
        // is created again, since `chmod` does not revoke descriptors that are already open.
        let mut staged = StagedFile::create(path, mode & !inputs.get_forbidden_mode(None))?;
        let file = staged.file.as_file();
        let access_info = AccessInfo::from_file(file, &file.metadata()?);
        let forbidden_mode = inputs.get_forbidden_mode(Some(&access_info));
        if access_info.mode & forbidden_mode != 0 {
            staged = StagedFile::create(path, mode & !forbidden_mode)?;
        }
        Ok(Self::Staged {
            staged,
            replace,
            metadata_source: None,
        })
    }

    /// Stages a file to replace the regular file at `path`, whose metadata is `existing`. Failure
    /// to preserve the metadata is an error only if the output is a new version of that file.
    fn stage_replacement(
        path: &Path,
        existing: &Metadata,
        inputs: InputFiles,
    ) -> Result<Self, ErrorKind> {
        let is_update = inputs
            .old_version
            .is_some_and(|old| old.is_same_file(existing));
        // An update keeps the file's mode, whatever the modes of the inputs are. The mode of a pipe
        // says nothing about its content, so it never restricts an existing mode.
        let restricting_inputs = inputs
            .iter()
            .filter(|input| !is_update && !input.file_type.is_fifo());
        match Self::stage_with_metadata(path, existing, restricting_inputs) {
            Err(error) if !is_update => {
                log::debug!("cannot preserve the metadata of {path:?}, using a new owner: {error}");
                // The current user owns the replacement, so the group and other bits apply to
                // different users. They are kept only if the file was readable by everyone.
                let is_world_readable = File::open(path).is_ok_and(|file| {
                    AccessInfo::from_file(&file, existing).get_forbidden_mode(None) == 0
                });
                let mode_mask = if is_world_readable { 0o777 } else { 0o700 };
                Self::stage_new_file(path, true, existing.mode() & mode_mask, inputs)
            }
            result => result,
        }
    }

    /// Stages a file that will get the metadata of the file at `path`, without the mode bits that
    /// `restricting_inputs` forbid.
    fn stage_with_metadata<'i>(
        path: &Path,
        existing: &Metadata,
        restricting_inputs: impl Iterator<Item = &'i AccessInfo>,
    ) -> Result<Self, ErrorKind> {
        let file = File::open(path)?;
        let access_info = AccessInfo::from_file(&file, existing);
        let forbidden_mode = restricting_inputs.fold(0, |mode, input| {
            mode | input.get_forbidden_mode(Some(&access_info))
        });
        // A write clears set-id bits and capabilities, so the metadata is copied after the last
        // one. Copying it to a throwaway file first detects a failure before any work is done.
        let probe_and_create = |mode: u32| -> Result<StagedFile, ErrorKind> {
            StagedFile::create(path, mode)?.copy_metadata_from(&file, forbidden_mode)?;
            Ok(StagedFile::create(path, mode)?)
        };
        // On a file system that refuses `chmod`, a file keeps the mode that it is created with.
        let staged = probe_and_create(0o600)
            .or_else(|_| probe_and_create(existing.mode() & 0o777 & !forbidden_mode))?;
        Ok(Self::Staged {
            staged,
            replace: true,
            metadata_source: Some(MetadataSource {
                file,
                forbidden_mode,
            }),
        })
    }
}

/// Returns the path at which the chain of symlinks from `path` ends, even if no file exists there.
fn follow_symlinks(path: &Path) -> io::Result<PathBuf> {
    const MAX_SYMLINK_DEPTH: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_SYMLINK_DEPTH {
        let Ok(target) = fs::read_link(&path) else {
            return Ok(path);
        };
        path.pop();
        path.push(target);
    }
    Err(Errno::LOOP.into())
}
