//! Reads on a separate thread, so that decompression overlaps with its consumer, and so that the
//! consumer can wait for a stream with a timeout.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use rollsync::internal::ObjectPool;

/// Small enough that a block and its parsed values fit in the L2 cache.
pub(super) const BLOCK_LEN: usize = 256 << 10;
const MAX_QUEUED_BLOCKS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum SourceKind {
    /// A regular file, whose reads never wait for a writer.
    File,
    Stream,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReadStatus {
    /// Data was read, and more may follow.
    Data,
    /// A stream had no data within the timeout.
    TimedOut,
    /// The input has ended. A final partial block may have been read.
    EndOfInput,
}

/// A buffer whose bytes from `start` to `end` have not been consumed. The thread sends an empty
/// block at the end of the input.
#[derive(Default)]
struct Block {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

pub struct ReadAhead {
    /// `None` only while this is dropped.
    receiver: Option<Receiver<io::Result<Block>>>,
    /// `None` for a stream, whose thread may block indefinitely and so cannot be joined.
    file_thread: Option<JoinHandle<()>>,
    buffer_pool: Arc<ObjectPool<Vec<u8>>>,
    block: Block,
    has_ended: bool,
    /// An error that is returned after the data that preceded it.
    deferred_error: Option<io::Error>,
}

impl ReadAhead {
    pub fn spawn(source: impl Read + Send + 'static, kind: SourceKind) -> io::Result<Self> {
        let (sender, receiver) = sync_channel(MAX_QUEUED_BLOCKS);
        let buffer_pool = Arc::new(ObjectPool::default());
        let thread_pool = Arc::clone(&buffer_pool);
        let thread = std::thread::Builder::new()
            .spawn(move || send_blocks(source, &thread_pool, &sender))?;
        Ok(Self {
            receiver: Some(receiver),
            file_thread: (kind == SourceKind::File).then_some(thread),
            buffer_pool,
            block: Block::default(),
            has_ended: false,
            deferred_error: None,
        })
    }

    /// Waits up to `timeout` for data, and appends about [`BLOCK_LEN`] bytes of it to `buffer`.
    pub(super) fn append_available(
        &mut self,
        buffer: &mut Vec<u8>,
        timeout: Duration,
    ) -> io::Result<ReadStatus> {
        let initial_len = buffer.len();
        let status = self.fill_block(timeout)?;
        while self.block.start < self.block.end {
            buffer.extend_from_slice(&self.block.buffer[self.block.start..self.block.end]);
            self.block.start = self.block.end;
            if buffer.len() < initial_len + BLOCK_LEN {
                self.deferred_error = self.fill_block(Duration::ZERO).err();
            }
        }
        Ok(status)
    }

    /// Receives the next block, unless the current one has data.
    fn fill_block(&mut self, timeout: Duration) -> io::Result<ReadStatus> {
        if self.block.start < self.block.end {
            return Ok(ReadStatus::Data);
        }
        if let Some(cause) = self.deferred_error.take() {
            return Err(cause);
        }
        if self.has_ended {
            return Ok(ReadStatus::EndOfInput);
        }
        let receiver = self.receiver.as_ref().expect("only drop takes receiver");
        let block = match receiver.recv_timeout(timeout) {
            Ok(block) => block?,
            Err(RecvTimeoutError::Timeout) => return Ok(ReadStatus::TimedOut),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(io::Error::other("the reading thread has failed"));
            }
        };
        if block.end == 0 {
            self.has_ended = true;
            return Ok(ReadStatus::EndOfInput);
        }
        let previous_block = std::mem::replace(&mut self.block, block);
        self.buffer_pool.put(previous_block.buffer);
        Ok(ReadStatus::Data)
    }
}

/// Sends the content of `source` until it ends or fails, or the receiver is dropped.
fn send_blocks(
    mut source: impl Read,
    buffer_pool: &ObjectPool<Vec<u8>>,
    sender: &SyncSender<io::Result<Block>>,
) {
    loop {
        let mut buffer = buffer_pool.take().unwrap_or_default();
        buffer.resize(BLOCK_LEN, 0);
        let block = match source.read(&mut buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            result => result.map(|end| Block {
                buffer,
                start: 0,
                end,
            }),
        };
        let has_more = block.as_ref().is_ok_and(|block| block.end > 0);
        if sender.send(block).is_err() || !has_more {
            return;
        }
    }
}

/// A file fills the buffer. A stream fills it only if more data is available, because the search
/// flushes its results after a short read.
impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_stream = self.file_thread.is_none();
        let mut filled_len = 0;
        while filled_len < buffer.len() {
            let timeout = if is_stream && filled_len > 0 {
                Duration::ZERO
            } else {
                Duration::MAX
            };
            match self.fill_block(timeout) {
                Ok(ReadStatus::Data) => {}
                Ok(_) => break,
                Err(cause) if filled_len == 0 => return Err(cause),
                Err(cause) => {
                    self.deferred_error = Some(cause);
                    break;
                }
            }
            let available = &self.block.buffer[self.block.start..self.block.end];
            let free_len = buffer.len() - filled_len;
            let withholds_byte = is_stream && available.len() == free_len && buffer.len() > 1;
            let len = available.len().min(free_len) - usize::from(withholds_byte);
            buffer[filled_len..][..len].copy_from_slice(&available[..len]);
            self.block.start += len;
            filled_len += len;
            if withholds_byte {
                break;
            }
        }
        Ok(filled_len)
    }
}

/// Standard input shares its file offset, so the thread must stop before a second pass seeks.
impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.receiver = None;
        if let Some(thread) = self.file_thread.take() {
            _ = thread.join();
        }
    }
}
