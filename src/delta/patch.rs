//! Applies operations to the old file, and computes the fingerprint of the result.
//!
//! The output is split into chunks of up to [`CHUNK_LEN`] bytes that start at leaf boundaries of
//! the digest. The calling thread copies literals and differences into the current `chunk`, and
//! records each copy or add in `reads`. A worker then performs the reads and hashes the leaves, and
//! the calling thread writes the chunks in order. Whole leaves of a run of zeros bypass the chunks.

use super::op::Op;
use crate::concurrency::{Buffer, BufferPool, Queue, Workers};
use crate::error::{ErrorKind, Result};
use crate::fs::{PatchSink, RandomAccessInput};
use crate::hash::digest::{Digester, Fingerprint, LEAF_LEN, LeafHashes};

const CHUNK_LEN: usize = 512 << 10;
/// A chunk with this many reads ends at the next leaf boundary, which bounds the size of `reads`.
const MAX_CHUNK_READS: usize = 16 << 10;
/// The cost of a system call, in bytes copied. Short reads that are at most this far apart share
/// one call.
const SYSCALL_COST: u64 = 4096;
const MAX_COALESCED_READ_LEN: u64 = 256 << 10;

pub(crate) struct Patcher<'a, 'env, 'old> {
    old: &'env RandomAccessInput<'old>,
    output: &'a mut dyn PatchSink,
    queue: Queue<'a, 'env, Result<OutputChunk>>,
    buffers: BufferPool,
    chunk: Option<PendingChunk>,
    /// The length of the new file so far, including `chunk`.
    len: u64,
    max_len: u64,
    expected_len: Option<u64>,
    digester: Option<Digester>,
}

/// A part of the new file that starts at a leaf boundary. `bytes` holds its literals and
/// differences; `reads` have not been performed yet.
struct PendingChunk {
    offset: u64,
    bytes: Buffer,
    len: usize,
    reads: Vec<PendingRead>,
}

struct PendingRead {
    old_offset: u64,
    /// The index of the destination in the chunk.
    chunk_index: u32,
    len: u32,
    /// True if the destination holds differences, to which the old bytes are added.
    is_add: bool,
}

enum OutputChunk {
    Data {
        bytes: Buffer,
        leaves: Option<LeafHashes>,
    },
    Zeros(u64),
}

impl<'a, 'env, 'old> Patcher<'a, 'env, 'old> {
    /// Creates a patcher that writes at most `max_len` bytes to `output`. `expected_len` is used
    /// only for progress reports.
    pub(crate) fn new(
        old: &'env RandomAccessInput<'old>,
        output: &'a mut dyn PatchSink,
        workers: &'a Workers<'a, 'env>,
        computes_fingerprint: bool,
        max_len: u64,
        expected_len: Option<u64>,
    ) -> Self {
        Self {
            old,
            output,
            queue: Queue::new(workers, 2 * CHUNK_LEN),
            buffers: BufferPool::default(),
            chunk: None,
            len: 0,
            max_len,
            expected_len,
            digester: computes_fingerprint.then(Digester::new),
        }
    }

    pub(crate) fn push(&mut self, mut op: Op) -> Result<()> {
        let len = op.output_len();
        let old_len = self.old.len();
        if len > self.max_len - self.len {
            let limit = self.max_len;
            return Err(self.output.wrap_error(ErrorKind::TooLarge { limit }));
        }
        if let Some(offset) = op.old_offset()
            && offset.saturating_add(len) > old_len
        {
            return Err(self.old.make_error(ErrorKind::OldFileTooShort {
                old_len,
                offset,
                len,
            }));
        }
        while op.output_len() > 0 {
            let len_to_boundary = self.len.wrapping_neg() % LEAF_LEN as u64;
            let head;
            (head, op) = match op {
                Op::Zeros(len) if len_to_boundary == 0 && len >= LEAF_LEN as u64 => {
                    let aligned_len = len - len % LEAF_LEN as u64;
                    self.submit_chunk()?;
                    self.submit_job(move || Ok(OutputChunk::Zeros(aligned_len)))?;
                    self.len += aligned_len;
                    op = Op::Zeros(len - aligned_len);
                    continue;
                }
                _ if len_to_boundary == 0 => op.split_at(LEAF_LEN as u64),
                _ => op.split_at(len_to_boundary),
            };
            let chunk = self.chunk.get_or_insert_with(|| PendingChunk {
                offset: self.len,
                bytes: self.buffers.take(CHUNK_LEN),
                len: 0,
                reads: Vec::new(),
            });
            chunk.push(head);
            self.len += head.output_len();
            if chunk.len == CHUNK_LEN
                || chunk.reads.len() >= MAX_CHUNK_READS && chunk.len.is_multiple_of(LEAF_LEN)
            {
                self.submit_chunk()?;
            }
        }
        Ok(())
    }

    /// Writes the remaining output, and returns its fingerprint if `computes_fingerprint` was set.
    pub(crate) fn finish(mut self) -> Result<Option<Fingerprint>> {
        self.submit_chunk()?;
        self.write_submitted_chunks()?;
        Ok(self.digester.map(|digester| digester.finish(self.len)))
    }

    /// Waits for all submitted chunks and writes them. The current chunk stays pending.
    pub(crate) fn write_submitted_chunks(&mut self) -> Result<()> {
        while let Some(chunk) = self.queue.pop() {
            self.write_chunk(chunk?)?;
        }
        Ok(())
    }

    fn submit_chunk(&mut self) -> Result<()> {
        let Some(chunk) = self.chunk.take() else {
            return Ok(());
        };
        let old = self.old;
        let hashes_leaves = self.digester.is_some();
        let buffers = self.buffers.clone();
        self.submit_job(move || {
            let offset = chunk.offset;
            let bytes = chunk.perform_reads(old, &buffers)?;
            let leaves = hashes_leaves.then(|| LeafHashes::from_bytes(offset, &bytes));
            Ok(OutputChunk::Data { bytes, leaves })
        })
    }

    fn submit_job(
        &mut self,
        job: impl FnOnce() -> Result<OutputChunk> + Send + 'env,
    ) -> Result<()> {
        self.queue.push(job);
        while let Some(chunk) = self.queue.pop_if_full() {
            self.write_chunk(chunk?)?;
        }
        Ok(())
    }

    fn write_chunk(&mut self, chunk: OutputChunk) -> Result<()> {
        self.output.update_progress(self.len, self.expected_len);
        match chunk {
            OutputChunk::Zeros(len) => self.output.write_zeros(len),
            OutputChunk::Data { bytes, leaves } => {
                if let Some((digester, leaves)) = self.digester.as_mut().zip(leaves) {
                    digester.append(&leaves);
                }
                self.output.write_sparse(&bytes)
            }
        }
    }
}

impl PendingChunk {
    fn push(&mut self, op: Op) {
        let start = self.len;
        let len = op.output_len() as usize;
        match op {
            Op::Literal(bytes)
            | Op::Add {
                differences: bytes, ..
            } => self.bytes[start..start + len].copy_from_slice(bytes),
            Op::Zeros(_) => self.bytes[start..start + len].fill(0),
            Op::Copy { .. } => {}
        }
        if let Some(old_offset) = op.old_offset() {
            let read = PendingRead {
                old_offset,
                chunk_index: start as u32,
                len: len as u32,
                is_add: matches!(op, Op::Add { .. }),
            };
            match self.reads.last_mut() {
                Some(last) if last.is_continued_by(&read) => last.len += read.len,
                _ => self.reads.push(read),
            }
        }
        self.len += len;
    }

    /// Reads the copied ranges from `old`, and returns the complete bytes of the chunk.
    fn perform_reads(mut self, old: &RandomAccessInput, buffers: &BufferPool) -> Result<Buffer> {
        self.bytes.truncate(self.len);
        if let Some(old) = old.as_slice() {
            for read in &self.reads {
                read.apply(&old[read.old_offset as usize..], &mut self.bytes);
            }
            return Ok(self.bytes);
        }
        self.reads.sort_by_key(|read| read.old_offset);
        let mut read_buffer = None;
        let mut reads = &self.reads[..];
        while let [first, later @ ..] = reads {
            let start = first.old_offset;
            if first.is_direct() {
                let destination =
                    &mut self.bytes[first.chunk_index as usize..][..first.len as usize];
                old.read_at(start, destination)?;
                reads = later;
                continue;
            }
            let mut end = first.old_end();
            let coalesced = later.iter().take_while(|read| {
                let is_near = read.old_offset <= end + SYSCALL_COST
                    && read.old_end() - start <= MAX_COALESCED_READ_LEN;
                let can_coalesce = is_near && !read.is_direct();
                if can_coalesce {
                    end = end.max(read.old_end());
                }
                can_coalesce
            });
            let group;
            (group, reads) = reads.split_at(1 + coalesced.count());
            let buffer = read_buffer.get_or_insert_with(|| buffers.take(CHUNK_LEN));
            let old_bytes = &mut buffer[..(end - start) as usize];
            old.read_at(start, old_bytes)?;
            for read in group {
                let index = (read.old_offset - start) as usize;
                read.apply(&old_bytes[index..], &mut self.bytes);
            }
        }
        Ok(self.bytes)
    }
}

impl PendingRead {
    fn old_end(&self) -> u64 {
        self.old_offset + u64::from(self.len)
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        self.old_end() == next.old_offset
            && self.chunk_index + self.len == next.chunk_index
            && self.is_add == next.is_add
    }

    /// Returns true if the read should go directly into the chunk, with its own system call.
    fn is_direct(&self) -> bool {
        !self.is_add && u64::from(self.len) >= 2 * SYSCALL_COST
    }

    /// `old_bytes` holds the old file from `self.old_offset` on.
    fn apply(&self, old_bytes: &[u8], chunk: &mut [u8]) {
        let source = &old_bytes[..self.len as usize];
        let destination = &mut chunk[self.chunk_index as usize..][..self.len as usize];
        if self.is_add {
            for (difference, byte) in destination.iter_mut().zip(source) {
                *difference = difference.wrapping_add(*byte);
            }
        } else {
            destination.copy_from_slice(source);
        }
    }
}
