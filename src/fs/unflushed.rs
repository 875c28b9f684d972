//! Flushes many written files together, without missing the write error of any.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::fd_budget::FdBudget;
use super::flush::MAX_FSYNC_FILES;
use super::output_file::OutputFile;
use super::volume::Volume;

/// The number of files that this process keeps open until they are flushed.
static OPEN_FILE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// One unit of [`OPEN_FILE_COUNT`].
struct OpenFilePermit;

impl OpenFilePermit {
    fn acquire(limit: usize) -> Option<Self> {
        let increment = |count| (count < limit).then_some(count + 1);
        OPEN_FILE_COUNT
            .try_update(Relaxed, Relaxed, increment)
            .ok()?;
        Some(Self)
    }
}

impl Drop for OpenFilePermit {
    fn drop(&mut self) {
        OPEN_FILE_COUNT.fetch_sub(1, Relaxed);
    }
}

/// A complete file that is not yet durable.
pub(crate) struct UnflushedFile {
    volume: Box<Volume>,
    /// `None` if the file is closed, in which case flushing the volume reports its write errors.
    open_file: Option<Box<OpenFile>>,
}

struct OpenFile {
    file: OutputFile,
    _permit: OpenFilePermit,
}

impl UnflushedFile {
    /// Defers the flush of `file` if that is safe on `volume`. Otherwise flushes and closes it at
    /// once, and returns `None`.
    pub(crate) fn defer_flush(
        file: OutputFile,
        volume: &Volume,
        fd_budget: FdBudget,
    ) -> io::Result<Option<Self>> {
        let may_close = volume.reports_write_errors();
        let limit = if !volume.kind.is_native() {
            0
        } else if may_close {
            fd_budget.max_unflushed_files().min(2 * MAX_FSYNC_FILES)
        } else {
            fd_budget.max_unflushed_files()
        };
        let open_file = match OpenFilePermit::acquire(limit) {
            Some(permit) => Some(Box::new(OpenFile {
                file,
                _permit: permit,
            })),
            None if may_close => file.close().map(|()| None)?,
            None => return file.flush_and_close().map(|()| None),
        };
        Ok(Some(Self {
            volume: Box::new(volume.clone()),
            open_file,
        }))
    }

    /// Makes all `files` durable, and closes them. An error is returned with the label of its file.
    pub(crate) fn flush_all<L>(files: Vec<(L, Self)>) -> Result<(), (L, io::Error)> {
        let prefer_syncfs = files.len() > MAX_FSYNC_FILES;
        let mut flushed_devices = Vec::new();
        for (label, file) in files {
            let result = file.flush(prefer_syncfs, &mut flushed_devices);
            result.map_err(|cause| (label, cause))?;
        }
        Ok(())
    }

    fn flush(self, prefer_syncfs: bool, flushed_devices: &mut Vec<u64>) -> io::Result<()> {
        let device = self.volume.device;
        if (prefer_syncfs || self.open_file.is_none()) && !flushed_devices.contains(&device) {
            self.volume.flush()?;
            flushed_devices.push(device);
        }
        let is_flushed = flushed_devices.contains(&device) && self.volume.reports_write_errors();
        match self.open_file {
            None => Ok(()),
            Some(open_file) if is_flushed => open_file.file.close(),
            Some(open_file) => open_file.file.flush_and_close(),
        }
    }
}
