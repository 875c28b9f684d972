//! The arguments that rsync's `-s` sends over the connection. Each ends with a null byte, and an
//! empty one ends the list.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;

/// The list starts with a program name, which a server ignores. Unlike `rsync`, this one differs
/// from the native version line in its first byte.
pub(super) const PROGRAM_NAME: u8 = b'-';
const MAX_TOTAL_LEN: usize = 64 << 20;
/// What each argument counts towards [`MAX_TOTAL_LEN`], in addition to its length.
const ARGUMENT_OVERHEAD: usize = 32;

/// Encodes `arguments`, none of which may be empty or contain a null byte.
pub(crate) fn encode_secluded_arguments(arguments: &[Vec<u8>]) -> Vec<u8> {
    let mut encoded = vec![PROGRAM_NAME, 0];
    for argument in arguments {
        encoded.extend(argument);
        encoded.push(0);
    }
    encoded.push(0);
    encoded
}

/// Returns the arguments after the program name. It does not read past the end of the list.
pub fn read_secluded_arguments(mut reader: impl Read) -> io::Result<Vec<OsString>> {
    let mut arguments = Vec::new();
    let mut argument = Vec::new();
    let mut total_len = 0;
    while total_len < MAX_TOTAL_LEN {
        let mut byte = [0];
        reader.read_exact(&mut byte)?;
        total_len += 1;
        match byte {
            [0] if argument.is_empty() => return Ok(arguments.into_iter().skip(1).collect()),
            [0] => {
                arguments.push(OsString::from_vec(std::mem::take(&mut argument)));
                total_len += ARGUMENT_OVERHEAD;
            }
            [byte] => argument.push(byte),
        }
    }
    Err(io::Error::new(
        io::ErrorKind::InvalidData,
        format!("the client's arguments are longer than {MAX_TOTAL_LEN} bytes"),
    ))
}
