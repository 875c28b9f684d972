//! The operations of a delta.

use crate::error::Result;

/// An operation of a delta. Each operation appends bytes to the new file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op<'a> {
    /// Appends bytes of the old file.
    Copy {
        /// The offset of the first byte in the old file.
        offset: u64,
        /// The number of bytes.
        len: u64,
    },
    /// Appends bytes of the old file, and adds a difference to each, modulo 256.
    Add {
        /// The offset of the first byte in the old file.
        offset: u64,
        /// One difference per byte.
        differences: &'a [u8],
    },
    /// Appends bytes that are stored in the delta.
    Literal(&'a [u8]),
    /// Appends this many zeros.
    Zeros(u64),
}

impl Op<'_> {
    /// Returns the number of bytes that the operation appends to the new file.
    pub fn output_len(&self) -> u64 {
        match *self {
            Self::Copy { len, .. } | Self::Zeros(len) => len,
            Self::Add {
                differences: bytes, ..
            }
            | Self::Literal(bytes) => bytes.len() as u64,
        }
    }

    /// Returns the offset in the old file of a copy or add, and `None` for other operations.
    pub fn old_offset(&self) -> Option<u64> {
        match *self {
            Self::Copy { offset, .. } | Self::Add { offset, .. } => Some(offset),
            Self::Literal(_) | Self::Zeros(_) => None,
        }
    }

    /// Splits the operation after `max_head_len` bytes of output. Either part may be empty.
    pub(crate) fn split_at(self, max_head_len: u64) -> (Self, Self) {
        let head_len = max_head_len.min(self.output_len());
        match self {
            Self::Copy { offset, len } => (
                Self::Copy {
                    offset,
                    len: head_len,
                },
                Self::Copy {
                    offset: offset + head_len,
                    len: len - head_len,
                },
            ),
            Self::Zeros(len) => (Self::Zeros(head_len), Self::Zeros(len - head_len)),
            Self::Literal(bytes) => {
                let (head, tail) = bytes.split_at(head_len as usize);
                (Self::Literal(head), Self::Literal(tail))
            }
            Self::Add {
                offset,
                differences,
            } => {
                let (head, tail) = differences.split_at(head_len as usize);
                (
                    Self::Add {
                        offset,
                        differences: head,
                    },
                    Self::Add {
                        offset: offset + head_len,
                        differences: tail,
                    },
                )
            }
        }
    }
}

/// The number of bytes of a new file that each kind of operation produces. For an archive, the
/// operations produce its decompressed form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Bytes copied from the old file.
    pub copied: u64,
    /// Bytes stored in the delta, before compression: literals and differences.
    pub literal: u64,
    /// Bytes in runs of zeros.
    pub zeros: u64,
    /// The number of copy operations.
    pub copies: u64,
    /// Bytes that are compressed again after the operations.
    pub decompressed: u64,
    /// Bytes that result from that compression.
    pub recompressed: u64,
}

impl Tally {
    /// Returns the length of the new file.
    pub fn new_len(&self) -> u64 {
        self.copied + self.literal + self.zeros + self.recompressed - self.decompressed
    }

    pub(crate) fn add_op(&mut self, op: Op) {
        let counter = match op {
            Op::Copy { .. } => &mut self.copied,
            Op::Add { .. } | Op::Literal(_) => &mut self.literal,
            Op::Zeros(_) => &mut self.zeros,
        };
        *counter += op.output_len();
        self.copies += u64::from(matches!(op, Op::Copy { .. }));
    }
}

/// Merges contiguous copies and consecutive runs of zeros, and drops empty operations.
#[derive(Default)]
pub(crate) struct OpMerger {
    pending: Option<Op<'static>>,
}

impl OpMerger {
    pub(crate) fn push(&mut self, op: Op, mut emit: impl FnMut(Op) -> Result<()>) -> Result<()> {
        match (&mut self.pending, op) {
            _ if op.output_len() == 0 => {}
            (Some(Op::Zeros(len)), Op::Zeros(next_len)) => *len += next_len,
            (
                Some(Op::Copy { offset, len }),
                Op::Copy {
                    offset: next_offset,
                    len: next_len,
                },
            ) if *offset + *len == next_offset => *len += next_len,
            _ => {
                self.flush(&mut emit)?;
                match op {
                    Op::Copy { offset, len } => self.pending = Some(Op::Copy { offset, len }),
                    Op::Zeros(len) => self.pending = Some(Op::Zeros(len)),
                    Op::Add { .. } | Op::Literal(_) => emit(op)?,
                }
            }
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self, emit: impl FnOnce(Op) -> Result<()>) -> Result<()> {
        self.pending.take().map_or(Ok(()), emit)
    }
}
