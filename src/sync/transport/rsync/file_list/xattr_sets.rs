//! The distinct sets of extended attributes, which entries refer to by number.
//!
//! A file list has only the digest of a long value. The receiver requests the value by its number,
//! which counts from 1 within the set, and it may do so only once.

use std::io::Read;

use crate::fs::Xattr;
use crate::sync::error::Error;
use crate::sync::transport::rsync::delta::{ChecksumKind, Checksums, Digest};
use crate::sync::transport::rsync::wire::{Parameters, ReadWire, WriteWire, convert_error};

const MAX_INLINE_VALUE_LEN: usize = 32;
/// The limit on the names and values of one set.
const MAX_SET_LEN: usize = 1 << 20;
const DIGEST_KIND: ChecksumKind = ChecksumKind::Md5;

pub(crate) fn compute_value_digest(value: &[u8], parameters: &Parameters) -> Digest {
    let checksums = Checksums {
        kind: DIGEST_KIND,
        ..parameters.checksums
    };
    let mut digest = checksums.start_digest();
    digest.update(value);
    digest.finish()
}

pub(super) fn encode_xattr_set<'x>(
    xattrs: impl Iterator<Item = &'x Xattr> + Clone,
    parameters: &Parameters,
) -> Vec<u8> {
    let mut output = Vec::new();
    output.put_varint(xattrs.clone().count() as u32);
    for Xattr { name, value } in xattrs {
        output.put_varint(name.len() as u32 + 1);
        output.put_varint(value.len() as u32);
        output.put_bytes(name);
        output.put_u8(0);
        if value.len() > MAX_INLINE_VALUE_LEN {
            output.put_bytes(compute_value_digest(value, parameters).as_bytes());
        } else {
            output.put_bytes(value);
        }
    }
    output
}

/// Reads the numbers of a request or a reply, each relative to the last, and calls `read_value`
/// after each.
pub(crate) fn read_requested_numbers<R: Read>(
    input: &mut R,
    mut read_value: impl FnMut(&mut R, u32) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut number = 0u32;
    for _ in 0..MAX_SET_LEN {
        match input.read_varint()? {
            0 => return Ok(()),
            difference => number = number.wrapping_add(difference),
        }
        read_value(input, number)?;
    }
    Err(Error::protocol(format_args!(
        "an item has more than {MAX_SET_LEN} extended attributes"
    )))
}

/// A received set.
#[derive(Default)]
pub(crate) struct XattrSet {
    /// In the sender's order.
    pub(crate) xattrs: Vec<Xattr>,
    /// The position in `xattrs`, and the digest, of each value that is not known yet.
    pub(crate) missing_values: Vec<(usize, Digest)>,
    /// The total length of the names and values.
    pub(crate) len: usize,
}

impl XattrSet {
    pub(super) fn decode(input: &mut impl Read) -> Result<Self, Error> {
        let mut set = Self::default();
        for position in 0..input.read_varint()? as usize {
            let name_len = input.read_varint()?;
            let value_len = input.read_varint()?;
            let mut name = set.read_part(input, name_len)?;
            if name.pop() != Some(0) || name.is_empty() || name.contains(&0) {
                return Err(Error::protocol(format_args!(
                    "the name \"{}\" of an extended attribute is invalid",
                    name.escape_ascii()
                )));
            }
            let value = if value_len as usize > MAX_INLINE_VALUE_LEN {
                let digest = Digest::read(input, DIGEST_KIND).map_err(convert_error)?;
                set.missing_values.push((position, digest));
                // A dry run cannot request the value, and needs only something that differs.
                digest.as_bytes().to_vec()
            } else {
                set.read_part(input, value_len)?
            };
            set.xattrs.push(Xattr { name, value });
        }
        Ok(set)
    }

    /// Reads the requested value of `xattrs[position]`.
    pub(crate) fn read_value(
        &mut self,
        input: &mut impl Read,
        position: usize,
    ) -> Result<(), Error> {
        let len = input.read_varint()?;
        self.xattrs[position].value = self.read_part(input, len)?;
        Ok(())
    }

    fn read_part(&mut self, input: &mut impl Read, len: u32) -> Result<Vec<u8>, Error> {
        let subject = "the rest of a set of extended attributes";
        let bytes = input.read_bytes(len, MAX_SET_LEN - self.len, subject)?;
        self.len += bytes.len();
        Ok(bytes)
    }
}
