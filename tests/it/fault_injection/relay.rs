//! Copies a stream, and injects a fault at a given offset.

use std::io::{self, Read, Write};

#[derive(Clone, Copy, Debug)]
pub enum StreamFault {
    Disconnect,
    FlipBits(u8),
}

pub fn relay_stream(
    mut reader: impl Read,
    mut writer: impl Write,
    fault: Option<(u64, StreamFault)>,
) -> io::Result<()> {
    if let Some((offset, stream_fault)) = fault {
        copy_stream(reader.by_ref().take(offset), &mut writer)?;
        let StreamFault::FlipBits(mask) = stream_fault else {
            return Ok(());
        };
        let mut byte = [0];
        reader.read_exact(&mut byte)?;
        writer.write_all(&[byte[0] ^ mask])?;
    }
    copy_stream(reader, writer)
}

/// Replaces `io::copy`, whose `splice` blocks a pipe's reader while it waits for input.
fn copy_stream(mut reader: impl Read, mut writer: impl Write) -> io::Result<()> {
    let mut bytes = vec![0; 64 << 10];
    while let len @ 1.. = reader.read(&mut bytes)? {
        writer.write_all(&bytes[..len])?;
    }
    Ok(())
}
