//! The signature and delta formats of librsync. All numbers are big-endian.

use super::decode_error::{DecodeError, check_op_bounds, check_range};
use super::stream::{Reader, Writer};
use crate::delta::{MAX_BLOCK_SIZE, Op, Signature, SignatureParams, WeakSum};
use crate::error::{FileKind, Result};
use crate::hash::strong::StrongSum;

const DELTA_MAGIC: [u8; 4] = *b"rs\x026";
const SIGNATURE_TYPES: [SignatureType; 4] = [
    SignatureType::new(b"rs\x016", WeakSum::Rollsum, StrongSum::Md4),
    SignatureType::new(b"rs\x017", WeakSum::Rollsum, StrongSum::Blake2),
    SignatureType::new(b"rs\x01F", WeakSum::RabinKarp, StrongSum::Md4),
    SignatureType::new(b"rs\x01G", WeakSum::RabinKarp, StrongSum::Blake2),
];
const WEAK_LEN: usize = 4;
/// The offsets of the header fields of a signature.
const BLOCK_LEN_OFFSET: u64 = 4;
const STRONG_LEN_OFFSET: u64 = 8;

const OP_END: u8 = 0x00;
/// An opcode from 1 to this value is the length of a literal.
const OP_MAX_SHORT_LITERAL: u8 = 0x40;
/// The opcode of a longer literal is this value plus the width code of its length.
const OP_LITERAL: u8 = 0x41;
/// The opcode of a copy is this value, plus 4 times the width code of its offset, plus the width
/// code of its length.
const OP_COPY: u8 = 0x45;
const OP_FIRST_RESERVED: u8 = 0x55;

/// The checksum algorithms that a magic number selects.
#[derive(Clone, Copy)]
struct SignatureType {
    magic: [u8; 4],
    weak: WeakSum,
    strong: StrongSum,
}

impl SignatureType {
    const fn new(magic: &[u8; 4], weak: WeakSum, strong: StrongSum) -> Self {
        Self {
            magic: *magic,
            weak,
            strong,
        }
    }

    fn from_magic(magic: [u8; 4]) -> Option<Self> {
        SIGNATURE_TYPES
            .into_iter()
            .find(|candidate| candidate.magic == magic)
    }
}

pub(super) fn detect_file_kind(magic: [u8; 4]) -> Option<FileKind> {
    if magic == DELTA_MAGIC {
        Some(FileKind::Delta)
    } else {
        SignatureType::from_magic(magic).map(|_| FileKind::Signature)
    }
}

/// Returns the parameters that `rdiff` uses for an old file of `old_len` bytes, with full-length
/// strong sums. `old_len` is `None` for a pipe, and `block_len` is `None` for the default.
pub(crate) fn get_rdiff_params(
    weak: WeakSum,
    strong: StrongSum,
    block_len: Option<usize>,
    old_len: Option<u64>,
) -> SignatureParams {
    let block_len = block_len.unwrap_or(match old_len {
        None => 2048,
        Some(..=0x1_0000) => 256,
        Some(len) => (len.isqrt() as usize & !127).min(MAX_BLOCK_SIZE),
    });
    SignatureParams {
        weak,
        strong,
        block_len,
        weak_len: WEAK_LEN,
        strong_len: strong.full_len(),
    }
}

/// Returns the minimum strong sum length that `rdiff` recommends for an old file of `old_len`
/// bytes.
pub(crate) fn get_min_strong_len(params: &SignatureParams, old_len: Option<u64>) -> usize {
    let min_len = old_len.map_or(12, |len| {
        let block_count = len / params.block_len as u64 + 1;
        2 + ((len + (1 << 24)).ilog2() + block_count.ilog2()).div_ceil(8)
    });
    (min_len as usize).min(params.strong.full_len())
}

pub(super) fn write_signature(signature: &Signature, writer: &mut Writer) -> Result<()> {
    let params = signature.params;
    let signature_type = SIGNATURE_TYPES
        .iter()
        .find(|candidate| candidate.weak == params.weak && candidate.strong == params.strong)
        .expect("a librsync signature uses only librsync's checksums");
    writer.write(&signature_type.magic)?;
    writer.write(&(params.block_len as u32).to_be_bytes())?;
    writer.write(&(params.strong_len as u32).to_be_bytes())?;
    for (_, entries) in signature.iter_extents() {
        writer.write(entries)?;
    }
    Ok(())
}

/// Reads the rest of a signature that starts with `magic`.
pub(super) fn read_signature(reader: &mut Reader, magic: [u8; 4]) -> Result<Signature> {
    const ENTRIES_PER_READ: usize = 2048;
    let SignatureType { weak, strong, .. } =
        SignatureType::from_magic(magic).expect("detect_file_kind accepted the magic number");
    let block_len = u64::from(u32::from_be_bytes(reader.read_array()?));
    let strong_len = u64::from(u32::from_be_bytes(reader.read_array()?));
    check_range(block_len, 1..=MAX_BLOCK_SIZE as u64, "invalid block size")
        .map_err(|error| reader.create_damaged_error(BLOCK_LEN_OFFSET, error))?;
    let max_strong_len = strong.full_len() as u64;
    check_range(strong_len, 1..=max_strong_len, "invalid strong sum length")
        .map_err(|error| reader.create_damaged_error(STRONG_LEN_OFFSET, error))?;
    let mut signature = Signature::empty(SignatureParams {
        weak,
        strong,
        block_len: block_len as usize,
        weak_len: WEAK_LEN,
        strong_len: strong_len as usize,
    });
    let entry_len = signature.params.entry_len();
    let mut entries = vec![0; ENTRIES_PER_READ * entry_len];
    loop {
        let len = reader.read_up_to(&mut entries)?;
        if !len.is_multiple_of(entry_len) {
            return Err(reader.create_truncated_error());
        }
        let offset = signature.signed_blocks() as u64 * block_len;
        signature
            .append_entries(offset, &entries[..len])
            .map_err(|kind| reader.create_error(kind))?;
        if len < entries.len() {
            return Ok(signature);
        }
    }
}

pub(super) fn start_delta(writer: &mut Writer) -> Result<()> {
    writer.write(&DELTA_MAGIC)
}

pub(super) fn end_delta(writer: &mut Writer) -> Result<()> {
    writer.write(&[OP_END])
}

/// `op` must be a copy or a literal; the format has no other operations.
pub(super) fn write_op(writer: &mut Writer, op: Op) -> Result<()> {
    match op {
        Op::Copy { offset, len } => {
            writer.write(&[OP_COPY + 4 * get_width_code(offset) + get_width_code(len)])?;
            write_number(writer, offset)?;
            write_number(writer, len)
        }
        Op::Literal(bytes) => {
            let len = op.output_len();
            if len <= OP_MAX_SHORT_LITERAL.into() {
                writer.write(&[len as u8])?;
            } else {
                writer.write(&[OP_LITERAL + get_width_code(len)])?;
                write_number(writer, len)?;
            }
            writer.write(bytes)
        }
        Op::Add { .. } | Op::Zeros(_) => {
            unreachable!("matching for librsync's format yields only copies and literals")
        }
    }
}

/// Returns the smallest `k` such that `number` fits in 2^`k` bytes.
fn get_width_code(number: u64) -> u8 {
    [8, 16, 32]
        .iter()
        .filter(|&&bits| number >> bits != 0)
        .count() as u8
}

fn write_number(writer: &mut Writer, number: u64) -> Result<()> {
    writer.write(&number.to_be_bytes()[8 - (1 << get_width_code(number))..])
}

fn read_number(reader: &mut Reader, width_code: u8) -> Result<u64> {
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes[8 - (1 << width_code)..])?;
    Ok(u64::from_be_bytes(bytes))
}

/// Reads the operations that follow the magic number. A long literal is split into several.
pub(super) fn read_delta(
    reader: &mut Reader,
    mut on_op: impl FnMut(Op) -> Result<()>,
) -> Result<()> {
    let mut new_len = 0_u64;
    loop {
        let op_position = reader.position();
        let [opcode] = reader.read_array()?;
        let (old_offset, len) = match opcode {
            OP_END => return reader.expect_end(),
            1..=OP_MAX_SHORT_LITERAL => (None, opcode.into()),
            OP_LITERAL..OP_COPY => (None, read_number(reader, opcode - OP_LITERAL)?),
            OP_COPY..OP_FIRST_RESERVED => (
                Some(read_number(reader, (opcode - OP_COPY) / 4)?),
                read_number(reader, (opcode - OP_COPY) % 4)?,
            ),
            OP_FIRST_RESERVED.. => {
                let error = DecodeError::new(
                    "unknown opcode",
                    format_args!(
                        "found {opcode:#04x}, maximum {:#04x}",
                        OP_FIRST_RESERVED - 1
                    ),
                );
                return Err(reader.create_damaged_error(op_position, error));
            }
        };
        check_op_bounds(old_offset.unwrap_or(0), new_len, len)
            .map_err(|error| reader.create_damaged_error(op_position, error))?;
        new_len += len;
        match old_offset {
            Some(offset) => on_op(Op::Copy { offset, len })?,
            None => reader.read_chunks(len, |bytes| on_op(Op::Literal(bytes)))?,
        }
    }
}
