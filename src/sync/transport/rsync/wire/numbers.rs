//! The encodings of integers and short strings. Fixed-size integers are little-endian.
//!
//! A variable-length integer starts with a byte whose leading one bits count the bytes that follow
//! beyond a minimum. Those bytes are the low end of the value, and the rest of the first byte is its
//! high end.

use std::io::{self, Read};

use crate::remote::ConnectionError;
use crate::sync::error::Error;

/// The first protocol version with variable-length integers.
const VARIABLE_LENGTH_VERSION: u8 = 30;
const MAX_EXTRA_LEN: usize = 6;
/// A string length with this bit in its first byte has a second byte.
const LONG_STRING_BIT: u8 = 0x80;

/// Returns the session error that `error`, from a read or write of the connection, stands for.
pub(crate) fn convert_error(error: io::Error) -> Error {
    error
        .downcast()
        .unwrap_or_else(|error| ConnectionError::from(error).into())
}

pub(crate) trait ReadWire: Read + Sized {
    fn read_fixed<const LEN: usize>(&mut self) -> Result<[u8; LEN], Error> {
        let mut bytes = [0; LEN];
        self.read_exact(&mut bytes).map_err(convert_error)?;
        Ok(bytes)
    }

    fn read_u8(&mut self) -> Result<u8, Error> {
        self.read_fixed().map(u8::from_le_bytes)
    }

    fn read_u16(&mut self) -> Result<u16, Error> {
        self.read_fixed().map(u16::from_le_bytes)
    }

    fn read_u32(&mut self) -> Result<u32, Error> {
        self.read_fixed().map(u32::from_le_bytes)
    }

    /// Reads a variable-length integer of at least `min_len` bytes.
    fn read_varlong(&mut self, min_len: usize) -> Result<u64, Error> {
        let first = self.read_u8()?;
        let extra_len = (first.leading_ones() as usize).min(MAX_EXTRA_LEN);
        let low_len = min_len - 1 + extra_len;
        let mut bytes = [0; 8];
        let Some(low_bytes) = bytes.get_mut(..low_len) else {
            return Err(Error::protocol(format_args!(
                "an integer has {low_len} bytes, and the limit is 8"
            )));
        };
        self.read_exact(low_bytes).map_err(convert_error)?;
        if let Some(high_byte) = bytes.get_mut(low_len) {
            *high_byte = first & (u8::MAX >> extra_len);
        }
        Ok(u64::from_le_bytes(bytes))
    }

    fn read_varint(&mut self) -> Result<u32, Error> {
        let value = self.read_varlong(1)?;
        u32::try_from(value)
            .map_err(|_| Error::protocol(format_args!("the integer {value} exceeds 32 bits")))
    }

    /// Reads a 32-bit integer in the encoding of protocol `version`.
    fn read_int(&mut self, version: u8) -> Result<u32, Error> {
        if version >= VARIABLE_LENGTH_VERSION {
            self.read_varint()
        } else {
            self.read_u32()
        }
    }

    /// Reads a length or a byte count in the encoding of protocol `version`.
    fn read_long(&mut self, version: u8) -> Result<u64, Error> {
        if version >= VARIABLE_LENGTH_VERSION {
            return self.read_varlong(3);
        }
        match self.read_u32()? {
            u32::MAX => self.read_fixed().map(u64::from_le_bytes),
            value => Ok(value.into()),
        }
    }

    /// Reads `len` bytes. Fails if that is more than `max_len`; `subject` names them in the error.
    fn read_bytes(&mut self, len: u32, max_len: usize, subject: &str) -> Result<Vec<u8>, Error> {
        if len as usize > max_len {
            return Err(Error::protocol(format_args!(
                "{subject} has {len} bytes, and the limit is {max_len}"
            )));
        }
        let mut bytes = vec![0; len as usize];
        self.read_exact(&mut bytes).map_err(convert_error)?;
        Ok(bytes)
    }

    /// Reads a string whose length is one byte.
    fn read_short_string(&mut self) -> Result<Vec<u8>, Error> {
        let len = self.read_u8()?;
        self.read_bytes(len.into(), u8::MAX.into(), "a name")
    }

    /// Reads a string whose length is one or two bytes.
    fn read_string(&mut self, max_len: usize, subject: &str) -> Result<Vec<u8>, Error> {
        let len = match self.read_u8()? {
            first @ ..LONG_STRING_BIT => first.into(),
            first => u16::from_be_bytes([first & !LONG_STRING_BIT, self.read_u8()?]),
        };
        self.read_bytes(len.into(), max_len, subject)
    }
}

impl<R: Read> ReadWire for R {}

/// The counterpart of [`ReadWire`].
pub(crate) trait WriteWire {
    fn put_bytes(&mut self, bytes: &[u8]);

    fn put_u8(&mut self, value: u8) {
        self.put_bytes(&[value]);
    }

    fn put_u16(&mut self, value: u16) {
        self.put_bytes(&value.to_le_bytes());
    }

    fn put_u32(&mut self, value: u32) {
        self.put_bytes(&value.to_le_bytes());
    }

    fn put_varlong(&mut self, value: u64, min_len: usize) {
        let mut extra_len = 0;
        let get_high_part = |extra_len| value.unbounded_shr(8 * (min_len - 1 + extra_len) as u32);
        while get_high_part(extra_len) >= 0x80 >> extra_len {
            extra_len += 1;
        }
        self.put_u8(!(u8::MAX >> extra_len) | get_high_part(extra_len) as u8);
        self.put_bytes(&value.to_le_bytes()[..min_len - 1 + extra_len]);
    }

    fn put_varint(&mut self, value: u32) {
        self.put_varlong(value.into(), 1);
    }

    fn put_int(&mut self, value: u32, version: u8) {
        if version >= VARIABLE_LENGTH_VERSION {
            self.put_varint(value);
        } else {
            self.put_u32(value);
        }
    }

    fn put_long(&mut self, value: u64, version: u8) {
        if version >= VARIABLE_LENGTH_VERSION {
            self.put_varlong(value, 3);
        } else if value <= i32::MAX as u64 {
            self.put_u32(value as u32);
        } else {
            self.put_u32(u32::MAX);
            self.put_bytes(&value.to_le_bytes());
        }
    }

    /// Truncates `text` to 255 bytes.
    fn put_short_string(&mut self, text: &[u8]) {
        let len = text.len().min(u8::MAX.into());
        self.put_u8(len as u8);
        self.put_bytes(&text[..len]);
    }

    /// `text` must be shorter than 32 KiB.
    fn put_string(&mut self, text: &[u8]) {
        let [high, low] = (text.len() as u16).to_be_bytes();
        if text.len() >= LONG_STRING_BIT.into() {
            self.put_u8(high | LONG_STRING_BIT);
        }
        self.put_u8(low);
        self.put_bytes(text);
    }
}

impl WriteWire for Vec<u8> {
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_varlong(value: u64, min_len: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.put_varlong(value, min_len);
        bytes
    }

    #[test]
    fn variable_length_integers_have_the_shortest_form() {
        assert_eq!(encode_varlong(0x7f, 1), [0x7f]);
        assert_eq!(encode_varlong(0x1fe, 1), [0x81, 0xfe]);
        assert_eq!(encode_varlong(0x4000, 1), [0xc0, 0x00, 0x40]);
        assert_eq!(
            encode_varlong(0xffff_ffff, 1),
            [0xf0, 0xff, 0xff, 0xff, 0xff]
        );
        assert_eq!(encode_varlong(0x1000, 3), [0x00, 0x00, 0x10]);
    }

    #[test]
    fn integers_of_every_width_round_trip() {
        for shift in 0..64 {
            for value in [1 << shift, u64::MAX >> shift] {
                for min_len in [3, 4] {
                    let bytes = encode_varlong(value, min_len);
                    let mut reader = &bytes[..];
                    assert_eq!(reader.read_varlong(min_len).unwrap(), value);
                    assert!(reader.is_empty());
                }
                for version in [29, 30] {
                    let mut bytes = Vec::new();
                    bytes.put_long(value, version);
                    bytes.put_int(value as u32, version);
                    let mut reader = &bytes[..];
                    assert_eq!(reader.read_long(version).unwrap(), value);
                    assert_eq!(reader.read_int(version).unwrap(), value as u32);
                }
            }
        }
    }
}
