//! Reads an SQLite database between two of its transactions.
//!
//! A busy database never stays unchanged for long enough to count as complete. But SQLite modifies
//! it only under an exclusive lock, and each commit changes a counter in its header. So if nobody
//! holds that lock between two reads with equal results, these show a committed state. That does
//! not hold in WAL mode, which locks another file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use rustix::process::{Flock, FlockOffsetType, FlockType, fcntl_getlk};

use crate::fs::Status;
use crate::sync::archive::{SourceFile, SourceReader};

const MAGIC: &[u8] = b"SQLite format 3\0";
/// The offset of the write version, and its value for a database with a rollback journal.
const WRITE_VERSION_OFFSET: usize = 18;
const ROLLBACK_JOURNAL_VERSION: u8 = 1;
/// The byte range that an exclusive lock covers.
const LOCK_OFFSET: u64 = (1 << 30) + 2;
const LOCK_LEN: u64 = 510;
const MAX_DATABASE_LEN: u64 = 256 << 20;
const COMPARE_CHUNK_LEN: usize = 256 << 10;
const TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(3);

/// Returns a committed state of `source`, with the reader that describes it. Returns `None` if it is
/// no such database, is too large to hold in memory, or changes too often.
pub(super) fn read_database(source: &SourceFile) -> Option<(SourceReader, Vec<u8>)> {
    let deadline = Instant::now() + TIMEOUT;
    let mut content = Vec::new();
    while Instant::now() < deadline {
        let reader = source.open_immediately().ok()?;
        let mut header = [0; WRITE_VERSION_OFFSET + 1];
        reader.file.read_exact_at(&mut header, 0).ok()?;
        let has_journal = header[WRITE_VERSION_OFFSET] == ROLLBACK_JOURNAL_VERSION;
        if !header.starts_with(MAGIC) || !has_journal || reader.status.len > MAX_DATABASE_LEN {
            return None;
        }
        content.resize(reader.status.len as usize, 0);
        if try_read_committed(&reader, &mut content).unwrap_or(false) {
            return Some((reader, content));
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
    None
}

fn try_read_committed(reader: &SourceReader, content: &mut [u8]) -> io::Result<bool> {
    let file = &reader.file;
    file.read_exact_at(content, 0)?;
    Ok(!is_locked_exclusively(file)?
        && has_content(file, content)?
        && Status::read_uncached(file)?.is_unchanged_from(&reader.status))
}

fn is_locked_exclusively(file: &File) -> io::Result<bool> {
    let shared_lock = Flock {
        start: LOCK_OFFSET,
        length: LOCK_LEN,
        pid: None,
        typ: FlockType::ReadLock,
        offset_type: FlockOffsetType::Set,
    };
    Ok(fcntl_getlk(file, &shared_lock)?.is_some())
}

fn has_content(file: &File, expected: &[u8]) -> io::Result<bool> {
    let mut buffer = vec![0; COMPARE_CHUNK_LEN];
    for (chunk, offset) in expected
        .chunks(COMPARE_CHUNK_LEN)
        .zip((0..).step_by(COMPARE_CHUNK_LEN))
    {
        let actual = &mut buffer[..chunk.len()];
        file.read_exact_at(actual, offset)?;
        if actual != chunk {
            return Ok(false);
        }
    }
    Ok(true)
}
