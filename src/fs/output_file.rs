//! Writes a regular file sequentially, with holes, and checks the result of `close`. All regular
//! output files are written through this module.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::fs::FileExt;

use rustix::io::Errno;

use super::flush::flush_file;
use super::holes::find_next_data;
use super::system::{allocate_space, punch_hole, start_writeback};
use crate::concurrency::align_read_buffer;
use crate::hash::runs::{is_zero, split_page_runs};

const CHUNK_LEN: u64 = 256 << 10;
const KERNEL_COPY_LEN: u64 = 8 << 20;
/// Writeback is started after this many bytes.
const WRITE_BEHIND_LEN: u64 = 8 << 20;

/// A regular file that is written from start to end. Pages that already have the new content
/// are skipped.
///
/// A network file system may report a write error only to `close`, and only once. So the descriptor
/// is never duplicated, and the content is valid only after [`close`](Self::close) has succeeded.
pub(crate) struct OutputFile {
    file: File,
    /// The current length of the file.
    len: u64,
    position: u64,
    /// The number of bytes that were preallocated, which may be beyond `len`.
    allocated_len: u64,
    /// True for a block device, which has a fixed length and no holes.
    is_device: bool,
    /// True if pages of zeros become holes.
    is_sparse: bool,
    /// True if the file system has accepted a hole in this file.
    has_hole: bool,
    /// The offset up to which writeback has been started. `None` if write-behind is disabled.
    write_behind_end: Option<u64>,
    /// Holds the existing content while it is compared with the new content.
    compare_buffer: Vec<u8>,
}

#[derive(PartialEq)]
enum PageAction {
    /// The file already has this content.
    Skip,
    /// `is_equal` is true if the file already has these zeros, allocated or not.
    PunchHole {
        is_equal: bool,
    },
    Write,
}

impl OutputFile {
    /// Overwrites `file`, which has `len` bytes.
    pub(crate) fn new(file: File, len: u64) -> Self {
        Self {
            file,
            len,
            position: 0,
            allocated_len: 0,
            is_device: false,
            is_sparse: false,
            has_hole: false,
            write_behind_end: None,
            compare_buffer: Vec::new(),
        }
    }

    /// Overwrites the start of the block device `device`, which has `len` bytes.
    pub(crate) fn from_device(device: File, len: u64) -> Self {
        Self {
            is_device: true,
            ..Self::new(device, len)
        }
    }

    /// Appends to `file`, which has `len` bytes.
    pub(super) fn at_end(file: File, len: u64) -> Self {
        Self {
            position: len,
            ..Self::new(file, len)
        }
    }

    /// Sets whether pages of zeros become holes.
    pub(crate) fn set_sparse(&mut self, is_sparse: bool) {
        self.is_sparse = is_sparse && !self.is_device;
    }

    /// Allocates the disk space for `len` bytes, if the file system can. Only a lack of space is an
    /// error.
    pub(crate) fn preallocate(&mut self, len: u64) -> io::Result<()> {
        if len <= self.len {
            return Ok(());
        }
        self.allocated_len = len;
        match allocate_space(&self.file, len).map_err(io::Error::from) {
            Err(error) if is_storage_full(&error) => {
                // The failed call may have allocated all the space that was left.
                let _ = self.file.set_len(self.len);
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Keeps the existing content up to `position`, and continues from there.
    pub(crate) fn skip_to(&mut self, position: u64) {
        self.position = position;
    }

    /// Sets whether writeback starts during the writes, which shortens the final flush.
    pub(crate) fn set_write_behind(&mut self, is_enabled: bool) {
        self.write_behind_end = is_enabled.then_some(self.position);
    }

    pub(crate) fn as_file(&self) -> &File {
        &self.file
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Writes `bytes`, except for the pages that the file already has or that can be holes.
    pub(crate) fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut buffer = std::mem::take(&mut self.compare_buffer);
        let remaining_len = self.len.saturating_sub(self.position);
        let existing_len = remaining_len.min(bytes.len() as u64) as usize;
        let existing = align_read_buffer(&mut buffer, self.position, existing_len);
        self.file.read_exact_at(existing, self.position)?;
        let is_sparse = self.is_sparse;
        let choose_action = |offset: usize, page: &[u8]| {
            let is_equal = existing.get(offset..offset + page.len()) == Some(page);
            if is_sparse && is_zero(page) {
                PageAction::PunchHole { is_equal }
            } else if is_equal {
                PageAction::Skip
            } else {
                PageAction::Write
            }
        };
        for (action, run) in split_page_runs(bytes, choose_action) {
            let len = run.len() as u64;
            match action {
                PageAction::Skip => self.advance_position(len),
                PageAction::PunchHole { is_equal } if self.try_punch_hole(len) || is_equal => {
                    self.advance_position(len)
                }
                PageAction::PunchHole { .. } | PageAction::Write => self.write_dense(run)?,
            }
        }
        self.compare_buffer = buffer;
        Ok(())
    }

    fn write_dense(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.prepare_write()?;
        self.file.write_all_at(bytes, self.position)?;
        self.advance_position(bytes.len() as u64);
        self.len = self.len.max(self.position);
        Ok(())
    }

    /// Tests whether the file system supports holes, before the first write beyond the end. An
    /// object store mount discards the whole file after a non-sequential write.
    fn prepare_write(&mut self) -> io::Result<()> {
        if self.position > self.len && !self.has_hole {
            self.extend_to_position()?;
        }
        Ok(())
    }

    /// Extends the file with a hole, or with zeros where holes are not supported.
    fn extend_to_position(&mut self) -> io::Result<()> {
        match rustix::fs::ftruncate(&self.file, self.position) {
            Ok(()) => {
                self.has_hole = true;
                self.len = self.position;
                Ok(())
            }
            Err(errno @ (Errno::NOTSUP | Errno::NOSYS | Errno::PERM | Errno::INVAL)) => {
                log::trace!("cannot extend a file with ftruncate, writing zeros instead: {errno}");
                let zeros = vec![0; (self.position - self.len).min(CHUNK_LEN) as usize];
                while self.len < self.position {
                    let len = (self.position - self.len).min(CHUNK_LEN);
                    self.file.write_all_at(&zeros[..len as usize], self.len)?;
                    self.len += len;
                }
                Ok(())
            }
            Err(errno) => Err(errno.into()),
        }
    }

    pub(crate) fn write_zeros(&mut self, len: u64) -> io::Result<()> {
        let end = self.position.saturating_add(len);
        // The kernel would return `EINVAL` for such an offset, which does not explain the problem.
        if end > i64::MAX as u64 {
            return Err(Errno::FBIG.into());
        }
        let mut zeros = Vec::new();
        while self.position < end {
            if self.is_sparse {
                self.position = if self.position < self.len {
                    find_next_data(&self.file, self.position).min(end)
                } else {
                    end
                };
            }
            zeros.resize((end - self.position).min(CHUNK_LEN) as usize, 0);
            self.write_bytes(&zeros)?;
        }
        Ok(())
    }

    /// Copies the first `len` bytes of `source`, within the kernel or by sharing extents where it
    /// can. In a sparse file, the holes of `source` are preserved, and with `detect_zeros` its
    /// pages of zeros become holes too. `on_progress` receives the position, and aborts the copy by
    /// returning an error.
    pub(crate) fn copy_from(
        &mut self,
        source: &File,
        len: u64,
        detect_zeros: bool,
        mut on_progress: impl FnMut(u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut buffer = Vec::new();
        while self.position < len {
            let mut end = len;
            if self.is_sparse {
                self.write_zeros(find_next_data(source, self.position).min(len) - self.position)?;
                end = rustix::fs::seek(source, rustix::fs::SeekFrom::Hole(self.position))
                    .map_or(len, |hole| hole.max(self.position + 1).min(len));
            }
            if detect_zeros || self.position < self.len {
                let chunk_len = (end - self.position).min(CHUNK_LEN) as usize;
                let bytes = align_read_buffer(&mut buffer, self.position, chunk_len);
                source.read_exact_at(bytes, self.position)?;
                self.write_bytes(bytes)?;
            } else if self.position < end {
                self.copy_in_kernel(source, (end - self.position).min(KERNEL_COPY_LEN))?;
            }
            on_progress(self.position)?;
        }
        Ok(())
    }

    fn copy_in_kernel(&mut self, mut source: &File, len: u64) -> io::Result<()> {
        self.prepare_write()?;
        let mut file = &self.file;
        source.seek(SeekFrom::Start(self.position))?;
        file.seek(SeekFrom::Start(self.position))?;
        if io::copy(&mut source.take(len), &mut file)? < len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.advance_position(len);
        self.len = self.position;
        Ok(())
    }

    /// Truncates or extends the file to the current position. A device keeps its length.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        if self.is_device {
            return Ok(());
        }
        if self.len < self.position {
            self.extend_to_position()?;
        }
        if self.len.max(self.allocated_len) > self.position {
            self.file.set_len(self.position)?;
            self.len = self.position;
            self.allocated_len = 0;
        }
        Ok(())
    }

    pub(crate) fn close(self) -> io::Result<()> {
        close_file(self.file)
    }

    pub(crate) fn flush_and_close(self) -> io::Result<()> {
        flush_file(&self.file)?;
        self.close()
    }

    /// Makes the next `len` bytes read as zeros without writing them. Returns false if the file
    /// system cannot do that.
    fn try_punch_hole(&self, len: u64) -> bool {
        self.position >= self.len || punch_hole(&self.file, self.position, len)
    }

    fn advance_position(&mut self, len: u64) {
        self.position += len;
        if let Some(end) = &mut self.write_behind_end
            && self.position - *end >= WRITE_BEHIND_LEN
        {
            start_writeback(&self.file, *end..self.position);
            *end = self.position;
        }
    }
}

/// Writes every byte, without looking for zeros or for pages that already have the new content.
impl io::Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_dense(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsFd for OutputFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Closes `file`, and returns the error that dropping it would discard.
#[allow(unsafe_code)]
pub(super) fn close_file(file: File) -> io::Result<()> {
    // SAFETY: `into_raw_fd` gives up ownership of an open descriptor, which is not used again.
    Ok(unsafe { rustix::io::try_close(file.into_raw_fd()) }?)
}

/// Returns true if `error` reports a full file system or an exceeded quota.
pub(crate) fn is_storage_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_final_content_is_independent_of_the_previous_content() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut generate_runs = |count: usize| -> Vec<Vec<u8>> {
            (0..random.usize(..count))
                .map(|_| vec![random.u8(..3); random.usize(..20_000)])
                .collect()
        };
        for round in 0..200 {
            let old = generate_runs(8).concat();
            let new = generate_runs(8);
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&old).unwrap();
            let mut writer = OutputFile::new(file, old.len() as u64);
            writer.set_sparse(round % 2 == 0);
            for run in &new {
                if is_zero(run) && round % 3 == 0 {
                    writer.write_zeros(run.len() as u64).unwrap();
                } else {
                    writer.write_bytes(run).unwrap();
                }
            }
            writer.finish().unwrap();
            let mut file = writer.as_file();
            file.rewind().unwrap();
            let mut written = Vec::new();
            file.read_to_end(&mut written).unwrap();
            assert!(written == new.concat(), "round {round}");
        }
    }
}
