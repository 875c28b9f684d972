//! Records what one end of rsync's protocol sends, and replays it to the other end.
//!
//! Each part of a recording has 2 bytes for how much the other end had sent before it, a frame's
//! tag byte or 0 for bytes outside frames, and the payload.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::rsync_ends::Connection;

const UNFRAMED: u8 = 0;
const TAG_BYTES: std::ops::RangeInclusive<u8> = 7..=109;
/// Longer than the sender's wait for a recently modified file to stop changing.
const RESPONSE_TIMEOUT: Duration = Duration::from_millis(100);
/// A mutation can make every later part wait for output that does not come.
const MAX_TIMEOUT_COUNT: usize = 4;

/// Connects `recorded` and `other`, and returns the parts that the end behind `recorded` sends.
pub fn record_parts(recorded: Connection, other: Connection) -> Vec<Vec<u8>> {
    let other_len = Mutex::new(0_u16);
    let mut parts = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            relay_chunks(other.input, recorded.output, |chunk| {
                *other_len.lock().unwrap() += u16::try_from(count_payload_bytes(chunk)).unwrap();
            });
        });
        relay_chunks(recorded.input, other.output, |chunk| {
            let position = other_len.lock().unwrap().to_le_bytes();
            for (tag, payload) in split_chunk(chunk) {
                parts.push([&position[..], &[tag], payload].concat());
            }
        });
    });
    parts
}

fn relay_chunks(mut input: File, mut output: impl Write, mut inspect: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(len @ 1..) = input.read(&mut buffer) {
        inspect(&buffer[..len]);
        let _ = output.write_all(&buffer[..len]);
    }
}

/// Omits the frame headers, whose number varies between runs.
fn count_payload_bytes(chunk: &[u8]) -> usize {
    split_chunk(chunk).map(|(_, payload)| payload.len()).sum()
}

/// Returns the unframed start of `chunk`, if it has one, and then its frames.
fn split_chunk(chunk: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let (start, frames) = (0..=chunk.len())
        .find_map(|start| Some((start, split_frames(&chunk[start..])?)))
        .unwrap();
    let unframed = (start > 0).then_some((UNFRAMED, &chunk[..start]));
    unframed.into_iter().chain(frames)
}

/// Returns the tag byte and the payload of each frame, unless `bytes` are not whole frames.
fn split_frames(mut bytes: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let (&[low, high, 0, tag], rest) = bytes.split_first_chunk()? else {
            return None;
        };
        let payload;
        (payload, bytes) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
        frames.push(TAG_BYTES.contains(&tag).then_some((tag, payload))?);
    }
    Some(frames)
}

/// Sends `parts`, each once the end has sent what preceded it, and then closes the connection.
pub fn replay_parts(parts: &[&[u8]], connection: Connection) {
    let Connection { input, output } = connection;
    let (len_sender, lens) = mpsc::channel();
    // The thread ends with the session, which the caller's watchdog may have to interrupt.
    std::thread::spawn(move || {
        relay_chunks(input, io::sink(), |chunk| {
            let _ = len_sender.send(count_payload_bytes(chunk));
        });
    });
    send_parts(parts, output, &lens);
}

/// `lens` has the payload length of each chunk that the end sends.
fn send_parts(parts: &[&[u8]], mut output: File, lens: &Receiver<usize>) {
    let mut received_len = 0;
    let mut skipped_position = 0;
    let mut timeout_count = 0;
    for part in parts {
        let Some((&[low, high, tag], payload)) = part.split_first_chunk() else {
            continue;
        };
        let position = usize::from(u16::from_le_bytes([low, high]));
        while received_len.max(skipped_position) < position && timeout_count < MAX_TIMEOUT_COUNT {
            // Only the first chunk has to wait for processes to start.
            let timeout = RESPONSE_TIMEOUT * if received_len == 0 { 20 } else { 1 };
            match lens.recv_timeout(timeout) {
                Ok(len) => received_len += len,
                Err(_) => {
                    timeout_count += 1;
                    skipped_position = position;
                }
            }
        }
        let header = (u32::from(tag) << 24 | payload.len() as u32).to_le_bytes();
        let header = if tag == UNFRAMED { &[][..] } else { &header };
        if output.write_all(&[header, payload].concat()).is_err() {
            return;
        }
    }
}
