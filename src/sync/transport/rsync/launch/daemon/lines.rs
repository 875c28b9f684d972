//! Reads the text lines that precede a session, from a daemon or a proxy.

use std::io::Read;

use crate::remote::{ConnectionError, Stream};

const MAX_LINE_LEN: usize = 8 << 10;
/// Enough for the list of a daemon with many thousands of modules.
const MAX_TOTAL_LEN: u64 = 4 << 20;

/// Returns the next line without its terminator. It does not read past that line.
pub(super) fn read_line(mut stream: &Stream) -> Result<Vec<u8>, ConnectionError> {
    if stream.received_bytes() > MAX_TOTAL_LEN {
        return Err(ConnectionError::ProtocolViolation(format!(
            "more than {MAX_TOTAL_LEN} bytes of text precede the session"
        )));
    }
    let mut line = Vec::new();
    while line.len() <= MAX_LINE_LEN {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        if byte == *b"\n" {
            line.pop_if(|last| *last == b'\r');
            return Ok(line);
        }
        line.extend(byte);
    }
    Err(ConnectionError::ProtocolViolation(format!(
        "a line is longer than {MAX_LINE_LEN} bytes"
    )))
}
