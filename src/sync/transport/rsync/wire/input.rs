//! Reads the connection: data as one stream of bytes, and the messages between its frames.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use super::link::{ErrorFlags, Link, MessageTag, TAG_BASE};
use super::numbers::convert_error;
use crate::remote::ConnectionError;
use crate::sync::error::Error;
use crate::sync::event::{PeerMessage, Severity};

const BUFFER_LEN: usize = 256 << 10;
const HEADER_LEN: usize = 4;
/// rsync's own limit is lower.
const MAX_MESSAGE_LEN: usize = 16 << 10;

/// A message that the link does not handle by itself.
pub(crate) enum Message<'a> {
    Text(PeerMessage),
    /// The receiver has the file with this index, so its source may be removed.
    Success(u32),
    /// The receiver has deleted a path. That of a directory ends with a null byte.
    Deleted(&'a [u8]),
    /// The sender skips a requested file.
    NotSent,
}

pub(crate) trait MessageHandler {
    fn handle_message(&self, message: Message) -> Result<(), Error>;

    /// Called before each read that may block.
    fn prepare_to_wait(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// The buffered input of a session. A failed read leaves it consistent, so that the peer's last
/// messages can still be read.
pub(crate) struct Demultiplexer<'a> {
    link: &'a Link<'a>,
    buffer: Vec<u8>,
    /// The unread part of `buffer` is `start..end`.
    start: usize,
    end: usize,
    /// The number of data bytes, from `start` on, before the next frame header.
    frame_len: usize,
    is_multiplexed: bool,
    /// Whether the last read filled the buffer.
    has_backlog: bool,
}

impl<'a> Demultiplexer<'a> {
    pub(crate) fn new(link: &'a Link<'a>) -> Self {
        Self {
            link,
            buffer: vec![0; BUFFER_LEN],
            start: 0,
            end: 0,
            frame_len: 0,
            has_backlog: false,
            is_multiplexed: link.is_input_multiplexed(),
        }
    }

    /// Returns a reader of the data that passes messages to `handler`.
    pub(crate) fn with_handler<'i>(&'i mut self, handler: &'i dyn MessageHandler) -> Input<'i, 'a> {
        Input {
            source: self,
            handler,
        }
    }

    /// Reads until at least `len` bytes are buffered.
    fn buffer_bytes(&mut self, len: usize, handler: &dyn MessageHandler) -> Result<(), Error> {
        while self.end - self.start < len {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
            handler.prepare_to_wait()?;
            let mut stream = self.link.stream;
            match stream
                .read(&mut self.buffer[self.end..])
                .map_err(convert_error)?
            {
                0 => return Err(ConnectionError::Closed.into()),
                read_len => self.end += read_len,
            }
            self.has_backlog = self.end == BUFFER_LEN;
        }
        Ok(())
    }

    /// Reads until at least one byte of data is buffered.
    #[cold]
    fn wait_for_data(&mut self, handler: &dyn MessageHandler) -> Result<(), Error> {
        while self.is_multiplexed && self.frame_len == 0 {
            self.read_frame(handler)?;
        }
        self.buffer_bytes(1, handler)
    }

    fn read_frame(&mut self, handler: &dyn MessageHandler) -> Result<(), Error> {
        self.buffer_bytes(HEADER_LEN, handler)?;
        let header = &self.buffer[self.start..];
        let len = u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize;
        let number = header[3].wrapping_sub(TAG_BASE);
        let tag = MessageTag::from_number(number)
            .ok_or_else(|| Error::protocol(format_args!("a frame has the unknown tag {number}")))?;
        if tag == MessageTag::Data {
            self.start += HEADER_LEN;
            self.frame_len = len;
            return Ok(());
        }
        if len > MAX_MESSAGE_LEN {
            return Err(Error::protocol(format_args!(
                "a {tag:?} message has {len} bytes, and the limit is {MAX_MESSAGE_LEN}"
            )));
        }
        self.buffer_bytes(HEADER_LEN + len, handler)?;
        self.start += HEADER_LEN + len;
        self.dispatch_message(tag, &self.buffer[self.start - len..self.start], handler)
    }

    fn dispatch_message(
        &self,
        tag: MessageTag,
        payload: &[u8],
        handler: &dyn MessageHandler,
    ) -> Result<(), Error> {
        let parse_number = || {
            payload.try_into().map(u32::from_le_bytes).map_err(|_| {
                Error::protocol(format_args!(
                    "a {tag:?} message has {} bytes instead of 4",
                    payload.len()
                ))
            })
        };
        let to_text = |severity| Message::Text(PeerMessage::new(severity, payload));
        let message = match tag {
            MessageTag::TransferError => to_text(Severity::Error),
            MessageTag::Error | MessageTag::Warning => to_text(Severity::Warning),
            MessageTag::Info => to_text(Severity::Info),
            MessageTag::Success => Message::Success(parse_number()?),
            MessageTag::Deleted => Message::Deleted(payload),
            MessageTag::NotSent => Message::NotSent,
            MessageTag::ErrorFlags => {
                let flags = ErrorFlags::from_bits_truncate(parse_number()?);
                self.link.add_peer_error_flags(flags);
                return Ok(());
            }
            MessageTag::Exit => {
                // An empty message only acknowledges this end's own.
                if let Ok(status @ 1..) = parse_number() {
                    let _ = self.link.peer_exit_status.set(status.min(255) as u8);
                }
                return Err(ConnectionError::Closed.into());
            }
            MessageTag::Data | MessageTag::Timeout | MessageTag::NoOperation => return Ok(()),
        };
        handler.handle_message(message)
    }

    /// Discards data and handles messages, until the peer closes the connection or `timeout` passes.
    pub(crate) fn drain(&mut self, handler: &dyn MessageHandler, timeout: Duration) {
        self.link.stream.linger(timeout);
        let _ = io::copy(&mut self.with_handler(handler), &mut io::sink());
    }
}

/// The data of a session. The end of the connection is an error.
pub(crate) struct Input<'i, 'a> {
    source: &'i mut Demultiplexer<'a>,
    handler: &'i dyn MessageHandler,
}

impl Input<'_, '_> {
    /// Returns true if data arrives faster than it is read.
    pub(crate) fn has_backlog(&self) -> bool {
        self.source.has_backlog
    }

    /// Runs `task` on input that the peer writes outside of frames.
    pub(super) fn without_frames<T>(&mut self, task: impl FnOnce(&mut Self) -> T) -> T {
        let was_multiplexed = std::mem::replace(&mut self.source.is_multiplexed, false);
        let result = task(self);
        self.source.is_multiplexed = was_multiplexed;
        result
    }
}

impl BufRead for Input<'_, '_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let source = &mut *self.source;
        if source.start == source.end || source.is_multiplexed && source.frame_len == 0 {
            source
                .wait_for_data(self.handler)
                .map_err(io::Error::other)?;
        }
        let mut end = source.end;
        if source.is_multiplexed {
            end = end.min(source.start + source.frame_len);
        }
        Ok(&source.buffer[source.start..end])
    }

    #[inline]
    fn consume(&mut self, len: usize) {
        self.source.start += len;
        if self.source.is_multiplexed {
            self.source.frame_len -= len;
        }
    }
}

impl Read for Input<'_, '_> {
    #[inline]
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if output.is_empty() {
            return Ok(0);
        }
        let len = self.fill_buf()?.read(output)?;
        self.consume(len);
        Ok(len)
    }
}
