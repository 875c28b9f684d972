//! The native delta format: each body record is a frame. Frames are compressed and decompressed in
//! parallel, and encoded and decoded in order, because they share a [`Cursor`].

use zstd::zstd_safe::CCtx;

use super::fields::{read_array, read_varint, write_varint};
use super::frame::{Cursor, DecompressedFrame, Frame, HIGH_COMPRESS_LEVEL};
use super::record::{
    DELTA_MAGIC, PLAIN_VERSION, RecordId, RecordReader, write_header, write_record,
    write_record_parts,
};
use crate::concurrency::{BufferPool, ObjectPool, Queue, Workers};
use crate::delta::Op;
use crate::error::Result;
use crate::format::decode_error::DecodeError;
use crate::format::stream::{Reader, Writer};
use crate::format::types::DeltaMetadata;
use crate::fs::Source;
use crate::hash::digest::Fingerprint;

/// A frame ends once its streams hold this many bytes.
const FRAME_LEN: usize = 1 << 20;
/// Replaces `FRAME_LEN` from [`HIGH_COMPRESS_LEVEL`] up.
const LONG_FRAME_LEN: usize = 4 << 20;
/// A frame also ends once it has copied this many bytes, so that a `patch` that reads the delta
/// from a pipe can start early.
const MAX_FRAME_COPY_LEN: u64 = 256 << 20;

pub(in crate::format) struct DeltaWriter<'a, 'env> {
    queue: Queue<'a, 'env, CompressedFrame>,
    contexts: ObjectPool<CCtx<'static>>,
    compress_level: u8,
    frame_len: usize,
    frame: Frame,
    /// Written frames, whose buffers are reused.
    free_frames: Vec<Frame>,
    cursor: Cursor,
    frame_count: u64,
    /// The total length of the copies in `frame`.
    copied_len: u64,
}

struct CompressedFrame {
    frame: Frame,
    id: RecordId,
    checksum: u32,
}

impl<'a, 'env> DeltaWriter<'a, 'env> {
    /// Writes the header of a delta against an old file of `old_len` bytes.
    pub(in crate::format) fn start(
        writer: &mut Writer,
        workers: &'a Workers<'a, 'env>,
        old_len: u64,
        compress_level: u8,
    ) -> Result<Self> {
        let mut header = Vec::new();
        write_varint(&mut header, old_len);
        write_header(writer, DELTA_MAGIC, PLAIN_VERSION, &header)?;
        let frame_len = if compress_level < HIGH_COMPRESS_LEVEL {
            FRAME_LEN
        } else {
            LONG_FRAME_LEN
        };
        // A job holds a frame, its compressed form and zstd's tables. High levels need every core,
        // so they are exempt from the queue's memory limit.
        let job_bytes = match compress_level {
            ..5 => 4 * FRAME_LEN,
            5..HIGH_COMPRESS_LEVEL => 5 * FRAME_LEN,
            HIGH_COMPRESS_LEVEL.. => 1,
        };
        Ok(Self {
            queue: Queue::new(workers, job_bytes),
            contexts: ObjectPool::default(),
            compress_level,
            frame_len,
            frame: Frame::default(),
            free_frames: Vec::new(),
            cursor: Cursor::default(),
            frame_count: 0,
            copied_len: 0,
        })
    }

    pub(in crate::format) fn write_op(&mut self, writer: &mut Writer, mut op: Op) -> Result<()> {
        while op.output_len() > 0 {
            let head;
            (head, op) = match op {
                Op::Literal(_) | Op::Add { .. } => {
                    op.split_at((self.frame_len - self.frame.len()) as u64)
                }
                Op::Copy { .. } | Op::Zeros(_) => op.split_at(u64::MAX),
            };
            self.frame.push(head, &mut self.cursor);
            if let Op::Copy { len, .. } = head {
                self.copied_len += len;
            }
            if self.frame.len() >= self.frame_len || self.copied_len >= MAX_FRAME_COPY_LEN {
                self.submit_frame(writer)?;
            }
        }
        Ok(())
    }

    /// Writes the remaining frames, and the end record with the new file's `fingerprint`.
    pub(in crate::format) fn finish(
        mut self,
        writer: &mut Writer,
        fingerprint: Fingerprint,
    ) -> Result<()> {
        if self.frame.len() > 0 {
            self.submit_frame(writer)?;
        }
        while let Some(compressed) = self.queue.pop() {
            self.write_frame(writer, compressed)?;
        }
        let payload = [&fingerprint.len.to_le_bytes()[..], &fingerprint.digest].concat();
        write_record(writer, RecordId::End, &payload)
    }

    fn submit_frame(&mut self, writer: &mut Writer) -> Result<()> {
        self.frame_count += 1;
        self.copied_len = 0;
        let mut frame = std::mem::take(&mut self.frame);
        let id = RecordId::Body(self.frame_count);
        let compress_level = self.compress_level;
        let contexts = self.contexts.clone();
        self.queue.push(move || {
            contexts.with_object(|context| frame.compress(context, compress_level));
            let checksum = id.compute_checksum(&frame.payload_parts());
            CompressedFrame {
                frame,
                id,
                checksum,
            }
        });
        while let Some(compressed) = self.queue.pop_if_full() {
            self.write_frame(writer, compressed)?;
        }
        self.frame = self.free_frames.pop().unwrap_or_default();
        Ok(())
    }

    fn write_frame(&mut self, writer: &mut Writer, compressed: CompressedFrame) -> Result<()> {
        let mut frame = compressed.frame;
        write_record_parts(
            writer,
            compressed.id,
            &frame.payload_parts(),
            compressed.checksum,
        )?;
        frame.clear();
        self.free_frames.push(frame);
        Ok(())
    }
}

/// The result of reading and decompressing the body record at `offset`.
struct FrameResult {
    offset: u64,
    /// The outer error is a read error; the inner one is a violation of the format.
    frame: Result<Result<DecompressedFrame, DecodeError>>,
}

/// Reads the records that follow version 1.
pub(in crate::format) fn read_delta<'env, 'input: 'env>(
    reader: &mut Reader<'input>,
    workers: &Workers<'_, 'env>,
    mut on_op: impl FnMut(Op) -> Result<()>,
) -> Result<DeltaMetadata> {
    let mut records = RecordReader::default();
    let header = records.read_record(reader)?;
    let old_len = header.parse_payload(reader, read_varint)?;

    let mut cursor = Cursor::default();
    let mut emit_ops = |reader: &Reader, result: FrameResult| {
        let to_error = |error| reader.create_damaged_error(result.offset, error);
        let frame = result.frame?.map_err(to_error)?;
        let mut ops = frame.create_op_reader(&mut cursor);
        while let Some(op) = ops.read_op().map_err(to_error)? {
            if let Some(offset) = op.old_offset()
                && offset + op.output_len() > old_len
            {
                let error = create_copy_range_error(offset, op.output_len(), old_len);
                return Err(to_error(error));
            }
            on_op(op)?;
        }
        Ok(())
    };
    let mut queue = Queue::new(workers, LONG_FRAME_LEN);
    let buffers = BufferPool::default();
    let contexts = ObjectPool::default();
    let end_record = loop {
        let record = records.read_record(reader)?;
        if record.id == RecordId::End {
            break record;
        }
        let buffers = buffers.clone();
        let contexts = contexts.clone();
        let decompress = move |payload| {
            contexts
                .with_object(|context| DecompressedFrame::decompress(payload, context, &buffers))
        };
        queue.push(move || FrameResult {
            offset: record.offset,
            frame: record
                .read_payload()
                .map(|payload| payload.and_then(decompress)),
        });
        while let Some(result) = queue.pop_if_full() {
            emit_ops(reader, result)?;
        }
    };
    while let Some(result) = queue.pop() {
        emit_ops(reader, result)?;
    }
    let end_offset = end_record.offset;
    let fingerprint = end_record.parse_payload(reader, read_fingerprint)?;
    if fingerprint.len != cursor.new_len {
        let error = DecodeError::new(
            "total length of the operations does not match the end record",
            format_args!("found {}, expected {}", cursor.new_len, fingerprint.len),
        );
        return Err(reader.create_damaged_error(end_offset, error));
    }
    Ok(DeltaMetadata {
        old_len: Some(old_len),
        new_fingerprint: Some(fingerprint),
    })
}

#[cold]
fn create_copy_range_error(offset: u64, len: u64, old_len: u64) -> DecodeError {
    DecodeError::new(
        "copy extends past the end of the old file",
        format_args!("offset {offset}, length {len}, old file length {old_len}"),
    )
}

/// Parses the payload of the end record.
fn read_fingerprint(payload: &mut &[u8]) -> Result<Fingerprint, DecodeError> {
    Ok(Fingerprint {
        len: u64::from_le_bytes(read_array(payload)?),
        digest: read_array(payload)?,
    })
}

/// Returns the length of the new file, if `delta` has version 1, supports random access, and ends with
/// a valid end record.
pub(crate) fn peek_new_len(delta: &Source) -> Option<u64> {
    let file = delta.as_random_access().ok()?;
    // The new file's length, its digest, and the record's checksum.
    let mut trailer = [0; 8 + 32 + 4];
    let trailer_offset = file.len().checked_sub(trailer.len() as u64)?;
    file.read_at(trailer_offset, &mut trailer).ok()?;
    let mut prefix = [0; 5];
    file.read_at(0, &mut prefix).ok()?;
    let [magic @ .., version] = prefix;
    let (mut payload, checksum) = trailer.split_last_chunk()?;
    if magic != DELTA_MAGIC
        || version != PLAIN_VERSION
        || RecordId::End.compute_checksum(&[payload]) != u32::from_le_bytes(*checksum)
    {
        return None;
    }
    Some(read_fingerprint(&mut payload).ok()?.len)
}
