//! The native protocol's frames over a [`Stream`].
//!
//! A frame is a header, a message and an attachment. Messages are small and structured; this module
//! compresses them and verifies their CRC. Attachments are bulk data, which the caller compresses
//! and verifies.

use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::zstd_safe::{self, CCtx, DCtx};

use super::error::ConnectionError;
use super::stream::Stream;
use crate::concurrency::{Buffer, BufferPool, ObjectPool};

const MAX_MESSAGE_LEN: usize = 4 << 20;
const MAX_ATTACHMENT_LEN: usize = 24 << 20;
/// Set in the header's message length if the message is compressed.
const COMPRESSED_FLAG: u32 = 1 << 31;
/// Messages up to this length are not compressed.
const COMPRESSION_THRESHOLD: usize = 64;
/// Shorter attachments get their own allocation, so that they do not occupy a large pooled buffer.
const MIN_POOLED_ATTACHMENT_LEN: usize = 4096;
const READ_BUFFER_LEN: usize = 64 << 10;

/// The message length, the attachment length, the message's CRC, and the CRC of those three.
/// Without the last, a corrupted length would make the reader wait for bytes that never arrive.
type Header = [[u8; 4]; 4];

const KEEPALIVE_FRAME: Header = [[0; 4]; 4];

fn encode_header(fields: [u32; 3]) -> Header {
    let [message_len, attachment_len, message_crc] = fields.map(u32::to_le_bytes);
    let header_crc = crc32fast::hash([message_len, attachment_len, message_crc].as_flattened());
    [
        message_len,
        attachment_len,
        message_crc,
        header_crc.to_le_bytes(),
    ]
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ConnectionSettings {
    /// The maximum number of bytes written per second.
    pub(crate) rate_limit: Option<u64>,
    pub(crate) timeout: Option<Duration>,
    /// The zstd level for messages. 0 disables compression.
    pub(crate) compress_level: u8,
}

/// A framed connection. Any number of threads may send.
pub(crate) struct Connection<'a> {
    stream: Stream<'a>,
    compress_level: AtomicU8,
    compressors: ObjectPool<CCtx<'static>>,
    attachment_buffers: BufferPool,
}

impl<'a> Connection<'a> {
    /// Setting `interrupt` makes every read and write fail.
    pub(crate) fn new(
        input: OwnedFd,
        output: OwnedFd,
        interrupt: &'a AtomicBool,
    ) -> io::Result<Self> {
        Stream::new(input, output, interrupt).map(Self::from_stream)
    }

    pub(crate) fn from_stream(stream: Stream<'a>) -> Self {
        Self {
            stream,
            compress_level: AtomicU8::new(0),
            compressors: ObjectPool::default(),
            attachment_buffers: BufferPool::default(),
        }
    }

    pub(crate) fn stream(&self) -> &Stream<'a> {
        &self.stream
    }

    pub(crate) fn configure(&self, settings: ConnectionSettings) {
        self.compress_level.store(settings.compress_level, Relaxed);
        self.stream.set_timeout(settings.timeout);
        self.stream.set_rate_limit(settings.rate_limit);
    }

    /// Makes every read and write fail once `delay` has passed.
    pub(crate) fn stop_after(&self, delay: Duration) {
        self.stream.stop_after(delay);
    }

    /// Returns a reader. It reads ahead, so a connection can have only one at a time.
    pub(crate) fn create_reader(&self) -> FrameReader<'_> {
        self.create_reader_with_capacity(READ_BUFFER_LEN)
    }

    /// Reads one frame without reading ahead, so that different threads can read successive frames.
    pub(crate) fn read_frame_unbuffered<M: DeserializeOwned>(
        &self,
    ) -> Result<(M, Buffer), ConnectionError> {
        self.create_reader_with_capacity(1).read_frame()
    }

    fn create_reader_with_capacity(&self, capacity: usize) -> FrameReader<'_> {
        FrameReader {
            reader: BufReader::with_capacity(capacity, &self.stream),
            decompressor: None,
            attachment_buffers: &self.attachment_buffers,
            is_within_frame: false,
        }
    }

    pub(crate) fn send(&self, message: &impl Serialize) -> Result<(), ConnectionError> {
        self.send_with(message, &[])
    }

    /// Sends `message` with the concatenation of the slices in `attachment`.
    pub(crate) fn send_with(
        &self,
        message: &impl Serialize,
        attachment: &[&[u8]],
    ) -> Result<(), ConnectionError> {
        let encoded = postcard::to_vec(message).map_err(io::Error::other)?;
        let attachment_len: usize = attachment.iter().map(|part| part.len()).sum();
        if encoded.len() > MAX_MESSAGE_LEN || attachment_len > MAX_ATTACHMENT_LEN {
            return Err(ConnectionError::MessageTooLong {
                message_len: encoded.len(),
                attachment_len,
            });
        }
        let (body, flag) = match self.compress_message(&encoded) {
            Some(compressed) => (compressed, COMPRESSED_FLAG),
            None => (encoded, 0),
        };
        let header = encode_header([
            body.len() as u32 | flag,
            attachment_len as u32,
            crc32fast::hash(&body),
        ]);
        let header_and_body = [header.as_flattened(), &body].concat();
        self.stream
            .write_all(&[&[&header_and_body[..]], attachment].concat())
    }

    /// Returns `None` if compression is disabled, or does not shorten `message`.
    fn compress_message(&self, message: &[u8]) -> Option<Vec<u8>> {
        let level = self.compress_level.load(Relaxed);
        if level == 0 || message.len() <= COMPRESSION_THRESHOLD {
            return None;
        }
        let mut compressed = Vec::with_capacity(zstd_safe::compress_bound(message.len()));
        let result = self.compressors.with_object(|compressor| {
            compressor.get_or_insert_with(CCtx::create).compress(
                &mut compressed,
                message,
                level.into(),
            )
        });
        result
            .is_ok_and(|len| len < message.len())
            .then_some(compressed)
    }

    /// Runs `task`, and meanwhile sends keepalive frames if this connection has a timeout, which
    /// the peer is assumed to share.
    pub(crate) fn with_keepalive<T>(&self, task: impl FnOnce() -> T) -> T {
        match self.stream.timeout() {
            Some(timeout) => self.with_keepalive_for(timeout, task),
            None => task(),
        }
    }

    /// Runs `task`, and meanwhile sends keepalive frames often enough for `peer_timeout`.
    pub(crate) fn with_keepalive_for<T>(
        &self,
        peer_timeout: Duration,
        task: impl FnOnce() -> T,
    ) -> T {
        self.stream
            .with_keepalive(KEEPALIVE_FRAME.as_flattened(), peer_timeout, task)
    }
}

pub(crate) struct FrameReader<'a> {
    pub(super) reader: BufReader<&'a Stream<'a>>,
    decompressor: Option<DCtx<'static>>,
    attachment_buffers: &'a BufferPool,
    /// Stays set after an error within a frame, since the start of the next frame is then unknown.
    is_within_frame: bool,
}

impl FrameReader<'_> {
    /// Returns the next message and its attachment. Skips keepalive frames.
    pub(crate) fn read_frame<M: DeserializeOwned>(
        &mut self,
    ) -> Result<(M, Buffer), ConnectionError> {
        if self.is_within_frame {
            return Err(ConnectionError::Closed);
        }
        let mut header = KEEPALIVE_FRAME;
        while header == KEEPALIVE_FRAME {
            self.is_within_frame = false;
            self.reader.fill_buf()?;
            self.is_within_frame = true;
            self.reader.read_exact(header.as_flattened_mut())?;
        }
        let [flagged_len, attachment_len, message_crc, _] = header.map(u32::from_le_bytes);
        if header != encode_header([flagged_len, attachment_len, message_crc]) {
            return Err(ConnectionError::ChecksumMismatch);
        }
        let message_len = (flagged_len & !COMPRESSED_FLAG) as usize;
        let attachment_len = attachment_len as usize;
        if message_len > MAX_MESSAGE_LEN || attachment_len > MAX_ATTACHMENT_LEN {
            return Err(ConnectionError::ProtocolViolation(format!(
                "a frame is too long: its message has {message_len} bytes (limit {MAX_MESSAGE_LEN}) \
                 and its attachment {attachment_len} (limit {MAX_ATTACHMENT_LEN})"
            )));
        }
        let mut body = vec![0; message_len];
        self.reader.read_exact(&mut body)?;
        if crc32fast::hash(&body) != message_crc {
            return Err(ConnectionError::ChecksumMismatch);
        }
        if flagged_len & COMPRESSED_FLAG != 0 {
            body = self.decompress_message(&body)?;
        }
        let Ok((message, [])) = postcard::take_from_bytes(&body) else {
            return Err(ConnectionError::ProtocolViolation(format!(
                "malformed message of {} bytes, which starts with {:02x?}",
                body.len(),
                &body[..body.len().min(4)]
            )));
        };
        let mut attachment = if attachment_len < MIN_POOLED_ATTACHMENT_LEN {
            BufferPool::default().take(attachment_len)
        } else {
            self.attachment_buffers.take(attachment_len)
        };
        self.reader.read_exact(&mut attachment)?;
        self.is_within_frame = false;
        Ok((message, attachment))
    }

    fn decompress_message(&mut self, compressed: &[u8]) -> Result<Vec<u8>, ConnectionError> {
        let Ok(Some(len)) = zstd_safe::get_frame_content_size(compressed) else {
            return Err(ConnectionError::ProtocolViolation(
                "a compressed message has no zstd header with a content size".into(),
            ));
        };
        if len > MAX_MESSAGE_LEN as u64 {
            return Err(ConnectionError::ProtocolViolation(format!(
                "a compressed message is too long: {len} bytes (limit {MAX_MESSAGE_LEN})"
            )));
        }
        let mut message = Vec::with_capacity(len as usize);
        self.decompressor
            .get_or_insert_with(DCtx::create)
            .decompress(&mut message, compressed)
            .map_err(|code| {
                ConnectionError::ProtocolViolation(format!(
                    "cannot decompress a message: {}",
                    zstd_safe::get_error_name(code)
                ))
            })?;
        Ok(message)
    }
}
