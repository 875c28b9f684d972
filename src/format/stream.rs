//! Buffered reading and writing of signature and delta files. Errors name the file and the offset.

use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use super::decode_error::DecodeError;
use crate::error::{Error, ErrorKind, Result};
use crate::fs::{RandomAccessInput, SequentialReader, Sink, Source};

const READ_BUFFER_LEN: usize = 64 << 10;
const WRITE_BUFFER_LEN: usize = 128 << 10;

pub(super) struct Reader<'a> {
    pub(super) name: PathBuf,
    input: BufReader<SequentialReader<'a>>,
    position: u64,
}

/// The location of bytes that were skipped, and that any thread can read later.
pub(super) struct DeferredRead<'a> {
    pub(super) file: &'a RandomAccessInput<'a>,
    pub(super) offset: u64,
}

impl<'a> Reader<'a> {
    pub(super) fn new(source: &'a mut Source) -> Self {
        Self {
            name: source.name.clone(),
            input: BufReader::with_capacity(READ_BUFFER_LEN, source.reader()),
            position: 0,
        }
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    pub(super) fn create_error(&self, kind: impl Into<ErrorKind>) -> Error {
        Error::at(&self.name, kind)
    }

    /// Reports `error` for the field, operation or record that starts at `offset`.
    pub(super) fn create_damaged_error(&self, offset: u64, error: DecodeError) -> Error {
        error.into_error(&self.name, offset)
    }

    pub(super) fn create_truncated_error(&self) -> Error {
        self.create_error(ErrorKind::Truncated { len: self.position })
    }

    /// `UnexpectedEof` means that the file became shorter after it was opened.
    fn convert_io_error(&self, cause: io::Error) -> Error {
        self.create_error(if cause.kind() == io::ErrorKind::UnexpectedEof {
            ErrorKind::Changed
        } else {
            cause.into()
        })
    }

    /// Reads until `buffer` is full or the file ends. Returns the number of bytes read.
    pub(super) fn read_up_to(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let len = crate::fs::read_full(&mut self.input, buffer)
            .map_err(|cause| self.convert_io_error(cause))?;
        self.position += len as u64;
        Ok(len)
    }

    pub(super) fn read_exact(&mut self, buffer: &mut [u8]) -> Result<()> {
        if self.read_up_to(buffer)? == buffer.len() {
            Ok(())
        } else {
            Err(self.create_truncated_error())
        }
    }

    pub(super) fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Skips the next `len` bytes and returns their location. Returns `None`, and skips nothing,
    /// unless the file supports random access and at least `READ_BUFFER_LEN` of the bytes are not
    /// buffered.
    pub(super) fn defer_read(&mut self, len: usize) -> Option<DeferredRead<'a>> {
        let buffered_len = self.input.buffer().len();
        if len < buffered_len + READ_BUFFER_LEN {
            return None;
        }
        let file = self.input.get_mut().skip_bytes(len - buffered_len)?;
        self.input.consume(buffered_len);
        let offset = self.position;
        self.position += len as u64;
        Some(DeferredRead { file, offset })
    }

    /// Calls `on_chunk` with consecutive chunks of the next `len` bytes.
    pub(super) fn read_chunks(
        &mut self,
        mut len: u64,
        mut on_chunk: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        while len > 0 {
            let chunk = match self.input.fill_buf() {
                Ok([]) => return Err(self.create_truncated_error()),
                Ok(buffered) => &buffered[..len.min(buffered.len() as u64) as usize],
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) => return Err(self.convert_io_error(cause)),
            };
            let chunk_len = chunk.len();
            on_chunk(chunk)?;
            self.input.consume(chunk_len);
            self.position += chunk_len as u64;
            len -= chunk_len as u64;
        }
        Ok(())
    }

    pub(super) fn expect_end(&mut self) -> Result<()> {
        let offset = self.position;
        let mut byte = [0];
        if self.read_up_to(&mut byte)? == 0 {
            return Ok(());
        }
        let error = DecodeError::new(
            "trailing data after the end marker",
            format_args!("found byte {:#04x}, expected end of file", byte[0]),
        );
        Err(self.create_damaged_error(offset, error))
    }
}

/// Buffers small writes. Writes longer than `WRITE_BUFFER_LEN` go directly to the sink.
pub(super) struct Writer<'a, 'out> {
    sink: &'a mut Sink<'out>,
    buffer: Vec<u8>,
}

impl<'a, 'out> Writer<'a, 'out> {
    pub(super) fn new(sink: &'a mut Sink<'out>) -> Self {
        Self {
            sink,
            buffer: Vec::new(),
        }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > WRITE_BUFFER_LEN {
            self.flush()?;
        }
        if bytes.len() > WRITE_BUFFER_LEN {
            return self.sink.write(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.sink.write(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    pub(super) fn report_progress(&mut self, position: u64, total_len: Option<u64>) {
        self.sink.report_progress(position, total_len);
    }
}
