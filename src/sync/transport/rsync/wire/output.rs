//! Buffers the data that a session writes, and frames it.

use std::io::{self, Write};

use super::item::{IndexCodec, ItemHeader, Marker};
use super::link::{Link, MessageTag};
use super::numbers::WriteWire;
use crate::sync::error::Error;

/// Buffered data is sent once it reaches this length, so that the peer has work.
const SEND_THRESHOLD: usize = 64 << 10;
const MAX_FRAME_LEN: usize = 256 << 10;

pub(crate) struct Output<'a> {
    link: &'a Link<'a>,
    buffer: Vec<u8>,
    indexes: IndexCodec,
}

impl<'a> Output<'a> {
    pub(crate) fn new(link: &'a Link<'a>) -> Self {
        Self {
            link,
            buffer: Vec::new(),
            indexes: IndexCodec::new(link.version()),
        }
    }

    pub(crate) fn link(&self) -> &'a Link<'a> {
        self.link
    }

    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    pub(crate) fn put_marker(&mut self, marker: Marker) {
        self.indexes.encode(marker, &mut self.buffer);
    }

    pub(crate) fn put_item(&mut self, item: &ItemHeader) {
        self.put_marker(Marker::Entry(item.index));
        item.encode_details(&mut self.buffer);
    }

    pub(crate) fn send_buffer(&mut self) -> Result<(), Error> {
        let result = self.send_data(&self.buffer);
        self.buffer.clear();
        result
    }

    pub(crate) fn send_if_full(&mut self) -> Result<(), Error> {
        if self.buffer.len() >= SEND_THRESHOLD {
            self.send_buffer()?;
        }
        Ok(())
    }

    /// Appends `bytes`, which are not copied if they are long.
    pub(crate) fn write_data(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if bytes.len() < SEND_THRESHOLD {
            self.buffer.extend_from_slice(bytes);
            return self.send_if_full();
        }
        self.send_buffer()?;
        self.send_data(bytes)
    }

    fn send_data(&self, data: &[u8]) -> Result<(), Error> {
        for frame in data.chunks(MAX_FRAME_LEN) {
            if self.link.is_output_multiplexed() {
                self.link.send_message(MessageTag::Data, frame)?;
            } else {
                self.link.stream.write_all(&[frame])?;
            }
        }
        Ok(())
    }
}

impl WriteWire for Output<'_> {
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_data(bytes).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send_buffer().map_err(io::Error::other)
    }
}
