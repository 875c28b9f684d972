//! Buffers output, either for a file or in memory until the preceding results have been written.

use std::fs::File;
use std::io::{self, Write};

use rollsync::internal::Blocking;

/// The number of bytes that are buffered before a write.
const WRITE_BUFFER_LEN: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlushPolicy {
    EveryRecord,
    WhenFull,
}

pub struct OutputBuffer {
    /// Callers may append directly, and then call [`flush_if_full`](Self::flush_if_full).
    pub bytes: Vec<u8>,
    /// Whether a group of lines has been printed, so that the next group needs a separator.
    pub has_group: bool,
    /// If `None`, the buffer closes when it exceeds `max_len` or is flushed.
    writer: Option<Blocking<File>>,
    max_len: usize,
    flush_policy: FlushPolicy,
    /// The first write error. Once it is set, output is discarded.
    error: Option<io::Error>,
}

impl OutputBuffer {
    pub fn with_writer(writer: Blocking<File>, flush_policy: FlushPolicy) -> Self {
        Self {
            writer: Some(writer),
            flush_policy,
            ..Self::in_memory(WRITE_BUFFER_LEN)
        }
    }

    pub fn in_memory(max_len: usize) -> Self {
        Self {
            bytes: Vec::new(),
            has_group: false,
            writer: None,
            max_len,
            flush_policy: FlushPolicy::WhenFull,
            error: None,
        }
    }

    #[inline(always)]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    #[inline(always)]
    pub fn push_number(&mut self, number: u64) {
        self.push_bytes(
            number
                .format_into(&mut core::fmt::NumBuffer::new())
                .as_bytes(),
        );
    }

    #[inline(always)]
    pub fn end_line(&mut self) {
        self.bytes.push(b'\n');
        self.end_record();
    }

    #[inline(always)]
    pub fn end_record(&mut self) {
        match self.flush_policy {
            FlushPolicy::EveryRecord => self.flush(),
            FlushPolicy::WhenFull => self.flush_if_full(),
        }
    }

    #[inline(always)]
    pub fn flush_if_full(&mut self) {
        if self.bytes.len() > self.max_len {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.error.is_none() {
            self.error = match &mut self.writer {
                Some(writer) => writer.write_all(&self.bytes).err(),
                None => Some(io::ErrorKind::StorageFull.into()),
            };
        }
        self.bytes.clear();
    }

    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.error.is_some()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush();
        self.error.map_or(Ok(()), Err)
    }
}
