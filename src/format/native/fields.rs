//! The fields of a record's payload: varints (unsigned LEB128) and byte strings. Each `read_*`
//! function consumes a field from the front of `input`.

use crate::format::decode_error::DecodeError;

pub(super) const MAX_VARINT_LEN: usize = 10;

pub(crate) fn write_varint(output: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        output.push(number as u8 | 0x80);
        number >>= 7;
    }
    output.push(number as u8);
}

#[inline]
pub(crate) fn read_varint(input: &mut &[u8]) -> Result<u64, DecodeError> {
    let mut number = 0;
    let mut byte = 0;
    for shift in (0..64).step_by(7) {
        byte = *input
            .split_off_first()
            .ok_or_else(|| create_truncated_error(1, 0))?;
        if shift == 63 && byte > 1 {
            break;
        }
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(create_overflow_error(byte))
}

#[inline]
pub(crate) fn read_bytes<'a>(input: &mut &'a [u8], len: u64) -> Result<&'a [u8], DecodeError> {
    usize::try_from(len)
        .ok()
        .and_then(|len| input.split_off(..len))
        .ok_or_else(|| create_truncated_error(len, input.len()))
}

pub(crate) fn read_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], DecodeError> {
    let (array, rest) = input
        .split_first_chunk()
        .ok_or_else(|| create_truncated_error(N as u64, input.len()))?;
    *input = rest;
    Ok(*array)
}

pub(crate) fn expect_empty(input: &[u8]) -> Result<(), DecodeError> {
    if input.is_empty() {
        Ok(())
    } else {
        Err(DecodeError::new(
            "unused bytes in a record",
            format_args!("found {}, expected 0", input.len()),
        ))
    }
}

/// Maps 0, −1, 1, −2, … to 0, 1, 2, 3, …, so that a small magnitude gives a short varint.
#[inline]
pub(crate) fn encode_zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

#[inline]
pub(crate) fn decode_zigzag(zigzag: u64) -> i64 {
    (zigzag >> 1 ^ (zigzag & 1).wrapping_neg()) as i64
}

#[cold]
fn create_truncated_error(required_len: u64, remaining_len: usize) -> DecodeError {
    DecodeError::new(
        "field extends past the end of its record",
        format_args!("required length {required_len}, remaining length {remaining_len}"),
    )
}

#[cold]
fn create_overflow_error(last_byte: u8) -> DecodeError {
    DecodeError::new(
        "varint exceeds 64 bits",
        format_args!("its tenth byte is {last_byte:#04x}, maximum 0x01"),
    )
}
