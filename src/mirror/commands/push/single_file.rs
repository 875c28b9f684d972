//! Reads a stream or a block device into a version with one file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

use super::content_writer::ContentError;
use super::version_writer::VersionWriter;
use crate::concurrency::{Buffer, BufferPool, spawn_thread};
use crate::fs::{RandomAccessInput, read_full};
use crate::mirror::error::{Error, Result};
use crate::mirror::format::piece::Piece;
use crate::sync::Event;
use crate::sync::archive::FileListChunk;

const READ_LEN: usize = 1 << 20;
/// The stream's producer can run this many reads ahead while a span is chunked.
const MAX_QUEUED_READS: usize = 16;

fn add_only_file(writer: &mut VersionWriter, name: &str, pieces: &[Piece]) -> Result<()> {
    writer.add_file(pieces)?;
    let len = pieces.iter().map(Piece::len).sum();
    writer.add_file_list(FileListChunk::from_single_file(name.as_bytes(), len))
}

/// Adds the content of the block device at `path` to `writer`, as the file `name`.
pub(super) fn archive_device(path: &Path, name: &str, writer: &mut VersionWriter) -> Result<()> {
    let mut chunk_device = || {
        let mut device = File::open(path)?;
        let len = device.seek(SeekFrom::End(0))?;
        writer.progress.total_bytes = len;
        writer.chunk_file(
            writer.context.start_file(None),
            &RandomAccessInput::from_file(device, len)?,
        )
    };
    match chunk_device() {
        Ok(pieces) => add_only_file(writer, name, &pieces),
        Err(ContentError::Source(error)) => Err(Error::from_io(path.display(), error)),
        Err(ContentError::Store(error)) => Err(error),
    }
}

/// Adds all that `stream` yields to `writer`, as the file `name`.
pub(super) fn archive_stream(
    stream: &mut (dyn Read + Send),
    name: &str,
    writer: &mut VersionWriter,
) -> Result<()> {
    let mut content = writer.context.start_file(None);
    let mut progress = writer.progress.clone();
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(MAX_QUEUED_READS);
        let read_thread =
            spawn_thread(scope, || read_stream(stream, sender)).map_err(Error::other)?;
        for bytes in receiver {
            content.buffer.extend_from_slice(&bytes);
            writer.content_writer.write_buffer(&mut content)?;
            progress.bytes += bytes.len() as u64;
            progress.total_bytes = progress.bytes;
            (writer.context.on_event)(Event::Progress(progress.clone()));
        }
        let result = read_thread.join().expect("the read thread panicked");
        result.map_err(|error| Error::from_io("cannot read the input", error))
    })?;
    let pieces = writer.content_writer.finish_buffer(content)?;
    add_only_file(writer, name, &pieces)
}

/// Sends the content of `stream` to `sender`, until either ends.
fn read_stream(mut stream: &mut (dyn Read + Send), sender: SyncSender<Buffer>) -> io::Result<()> {
    let buffers = BufferPool::default();
    loop {
        let mut buffer = buffers.take(READ_LEN);
        let len = read_full(&mut stream, &mut buffer)?;
        buffer.truncate(len);
        if sender.send(buffer).is_err() || len < READ_LEN {
            return Ok(());
        }
    }
}
