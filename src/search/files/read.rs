//! Reads small files, large files and pipes, each with a suitable strategy.

use std::fs::File;
use std::io::{self, IsTerminal, Read};

use rustix::fs::{FileType, Stat, fstat};

use crate::fs::{Blocking, Input, enlarge_pipe_buffer, read_full};

/// A file up to this length is searched whole by one thread. A larger one is split across all
/// threads.
const MAX_SMALL_FILE_LEN: usize = 1 << 20;

/// Rejects the output file as an input, since it would grow indefinitely while it is searched.
pub struct OutputFileCheck(Option<Stat>);

impl OutputFileCheck {
    pub fn new(output: Option<Stat>) -> Self {
        Self(output.filter(is_regular_file))
    }

    /// Returns the `Stat` of `file`, or an error if `file` is the output file.
    pub fn stat_input(&self, file: &File) -> io::Result<Stat> {
        let stat = fstat(file)?;
        let get_file_id = |stat: &Stat| (stat.st_dev, stat.st_ino);
        if self.0.as_ref().map(get_file_id) == Some(get_file_id(&stat)) {
            return Err(io::Error::other("the input file is also the output"));
        }
        Ok(stat)
    }
}

/// Reads a regular file of up to 1 MiB into `buffer`. Returns `None` for any other file.
pub fn read_small_file<'a>(
    mut file: File,
    stat: &Stat,
    buffer: &'a mut Vec<u8>,
) -> io::Result<Option<&'a [u8]>> {
    /// The kernel copies faster to an address that is aligned to a cache line.
    const CACHE_LINE_LEN: usize = 64;
    if !is_regular_file(stat) || stat.st_size as u64 > MAX_SMALL_FILE_LEN as u64 {
        return Ok(None);
    }
    if buffer.is_empty() {
        *buffer = vec![0; MAX_SMALL_FILE_LEN + CACHE_LINE_LEN];
    }
    let start = buffer.as_ptr().addr().wrapping_neg() % CACHE_LINE_LEN;
    // Files in /proc report a length of 0, regardless of their content.
    let max_len = if stat.st_size == 0 {
        MAX_SMALL_FILE_LEN + 1
    } else {
        stat.st_size as usize
    };
    let len = read_full(&mut file, &mut buffer[start..][..max_len])?;
    Ok((len <= MAX_SMALL_FILE_LEN).then(|| &buffer[start..][..len]))
}

#[inline]
pub fn is_regular_file(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile
}

/// Whether `stat` describes a FIFO or a socket.
pub fn is_pipe(stat: &Stat) -> bool {
    matches!(
        FileType::from_raw_mode(stat.st_mode),
        FileType::Fifo | FileType::Socket
    )
}

/// Converts `file` to an input, which is read through a [`PipeReader`] if it is a pipe or terminal.
pub fn create_input(file: File, stat: &Stat) -> Input<'static> {
    if is_pipe(stat) || file.is_terminal() {
        Input::reader(PipeReader::new(file))
    } else {
        file.into()
    }
}

/// Fills the caller's buffer only if more data is available. The search flushes its results after a
/// short read, so none are withheld while the pipe is idle.
pub struct PipeReader(File);

impl PipeReader {
    /// Also enlarges the kernel's buffer, if `file` is a pipe.
    pub fn new(file: File) -> Self {
        enlarge_pipe_buffer(&file);
        Self(file)
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let would_drain = rustix::io::ioctl_fionread(&self.0)
            .is_ok_and(|available_len| available_len <= buffer.len() as u64);
        let len = buffer.len() - usize::from(would_drain && buffer.len() > 1);
        Blocking(&self.0).read(&mut buffer[..len])
    }
}
