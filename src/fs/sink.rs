//! An opened output, which accepts bytes and runs of zeros in order and is published at the end.

use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;

use super::flush::flush_file;
use super::output_file::close_file;
use super::output_target::Target;
use super::stream::Blocking;
use crate::error::{Error, ErrorKind, Result};

const ZERO_CHUNK_LEN: u64 = 256 << 10;

/// The output of a patcher, which receives the new file from start to end.
pub(crate) trait PatchSink {
    /// Writes `bytes`. Pages of zeros become holes if the output supports them.
    fn write_sparse(&mut self, bytes: &[u8]) -> Result<()>;

    fn write_zeros(&mut self, len: u64) -> Result<()>;

    /// Receives the current length of the new file, and its final length if that is known.
    fn update_progress(&mut self, written_len: u64, total_len: Option<u64>);

    /// Returns an error of `kind` that names this output.
    fn wrap_error(&self, kind: ErrorKind) -> Error;
}

/// Receives the completed work and, if it is known, the total work, in bytes.
pub(super) type ProgressCallback<'a> = Box<dyn FnMut(u64, Option<u64>) + 'a>;

/// An opened [`Output`](super::Output).
pub(crate) struct Sink<'a> {
    /// The name for error messages.
    name: PathBuf,
    target: Target<'a>,
    /// True if a staged file or a block device is flushed at the end.
    fsync: bool,
    on_progress: Option<ProgressCallback<'a>>,
    /// The work of finished phases, which is added to each progress report.
    completed_work: u64,
    written_len: u64,
}

impl<'a> Sink<'a> {
    pub(super) fn new(
        name: PathBuf,
        mut target: Target<'a>,
        fsync: bool,
        on_progress: Option<ProgressCallback<'a>>,
    ) -> Self {
        let will_flush = fsync && matches!(target, Target::Staged { .. });
        if let Some(file) = target.as_regular_file() {
            file.set_sparse(true);
            file.set_write_behind(will_flush);
        }
        Self {
            name,
            target,
            fsync,
            on_progress,
            completed_work: 0,
            written_len: 0,
        }
    }

    /// Returns an error of `kind` that names this output.
    pub(crate) fn make_error(&self, kind: impl Into<ErrorKind>) -> Error {
        Error::at(&self.name, kind)
    }

    pub(crate) fn written_len(&self) -> u64 {
        self.written_len
    }

    /// Returns the number of bytes that fit, if the output is a block device. Writes to a device
    /// cannot be undone.
    pub(crate) fn device_capacity(&self) -> Option<u64> {
        match self.target {
            Target::BlockDevice { capacity, .. } => Some(capacity),
            _ => None,
        }
    }

    /// Returns a sink with the same name and progress callback that discards all bytes.
    pub(crate) fn null_sink(&mut self) -> Sink<'_> {
        let on_progress = self
            .on_progress
            .as_mut()
            .map(|callback| Box::new(callback) as ProgressCallback);
        let target = Target::Writer(Box::new(io::sink()));
        Sink::new(self.name.clone(), target, false, on_progress)
    }

    /// Reports that `done` of the current phase's `total` bytes are processed.
    pub(crate) fn report_progress(&mut self, done: u64, total: Option<u64>) {
        if let Some(on_progress) = &mut self.on_progress {
            on_progress(
                self.completed_work + done,
                total.map(|total| self.completed_work + total),
            );
        }
    }

    /// Adds the `work` of a finished phase to every later progress report.
    pub(crate) fn add_completed_work(&mut self, work: u64) {
        self.completed_work += work;
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let result = match &mut self.target {
            Target::Writer(writer) => writer.write_all(bytes),
            Target::BlockDevice { file, .. } | Target::Sequential(file) => {
                Blocking(file).write_all(bytes)
            }
            Target::FileEnd(file) => file.write_all(bytes),
            Target::Staged { staged, .. } => staged.file.write_all(bytes),
        };
        self.record_write(result, bytes.len() as u64)
    }

    /// Counts `len` written bytes if `result` is a success, and otherwise returns its error.
    fn record_write(&mut self, result: io::Result<()>, len: u64) -> Result<()> {
        result.map_err(|cause| self.make_error(cause))?;
        self.written_len += len;
        Ok(())
    }

    /// Completes the output, and returns its length. Dropping the sink instead publishes nothing.
    pub(crate) fn finish(self) -> Result<u64> {
        finish_target(self.target, self.fsync).map_err(|kind| Error::at(&self.name, kind))?;
        Ok(self.written_len)
    }
}

fn finish_target(mut target: Target, fsync: bool) -> Result<(), ErrorKind> {
    if let Some(file) = target.as_regular_file() {
        file.finish()?;
    }
    match target {
        Target::Writer(mut writer) => writer.flush()?,
        Target::Sequential(file) => close_file(file)?,
        Target::BlockDevice { file, .. } => {
            if fsync {
                flush_file(&file)?;
            }
            close_file(file)?;
        }
        Target::FileEnd(file) => {
            // The caller may continue to write through a duplicate of the descriptor.
            file.as_file().seek(SeekFrom::Start(file.position()))?;
            file.close()?;
        }
        Target::Staged {
            staged,
            replace,
            metadata_source,
        } => {
            if let Some(source) = metadata_source {
                staged.copy_metadata_from(&source.file, source.forbidden_mode)?;
            }
            staged.publish(replace, fsync)?;
        }
    }
    Ok(())
}

impl PatchSink for Sink<'_> {
    fn write_sparse(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(file) = self.target.as_regular_file() else {
            return self.write(bytes);
        };
        let result = file.write_bytes(bytes);
        self.record_write(result, bytes.len() as u64)
    }

    fn write_zeros(&mut self, mut len: u64) -> Result<()> {
        if let Some(file) = self.target.as_regular_file() {
            let result = file.write_zeros(len);
            return self.record_write(result, len);
        }
        let zeros = vec![0; len.min(ZERO_CHUNK_LEN) as usize];
        while len > 0 {
            let chunk_len = len.min(ZERO_CHUNK_LEN);
            self.write(&zeros[..chunk_len as usize])?;
            len -= chunk_len;
        }
        Ok(())
    }

    fn update_progress(&mut self, written_len: u64, total_len: Option<u64>) {
        self.report_progress(written_len, total_len);
    }

    fn wrap_error(&self, kind: ErrorKind) -> Error {
        self.make_error(kind)
    }
}
