//! The names of temporary files: `.rollsync-TAG-RUN`.
//!
//! `TAG` is a hash of the final name, and `RUN` identifies the run that created the file. No two
//! runs write to the same name, so none can rename a file that another is still writing.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

const PREFIX: &[u8] = b".rollsync-";
const TAG_LEN: usize = 16;
const RUN_ID_LEN: usize = 12;

/// The hexadecimal digits in a temporary name that identify the final name.
pub(crate) type TempNameTag = [u8; TAG_LEN];

/// Returns the tag of the temporary names for `final_name`.
pub(crate) fn compute_name_tag(final_name: &[u8]) -> TempNameTag {
    take_prefix(&blake3::hash(final_name).to_hex())
}

/// Returns the tag in `temp_name`, or `None` if that is not a temporary name.
pub(crate) fn parse_name_tag(temp_name: &[u8]) -> Option<TempNameTag> {
    parse_temp_name(temp_name).map(|(tag, _)| tag)
}

pub(crate) fn is_temp_name(name: &[u8]) -> bool {
    parse_temp_name(name).is_some()
}

fn parse_temp_name(name: &[u8]) -> Option<(TempNameTag, TempNameGenerator)> {
    let (tag, suffix) = name.strip_prefix(PREFIX)?.split_first_chunk::<TAG_LEN>()?;
    let run_id: [u8; RUN_ID_LEN] = suffix.strip_prefix(b"-")?.try_into().ok()?;
    let is_hexadecimal = tag.iter().chain(&run_id).all(u8::is_ascii_hexdigit);
    is_hexadecimal.then_some((*tag, TempNameGenerator { run_id }))
}

fn take_prefix<const N: usize>(digits: &str) -> [u8; N] {
    let prefix = digits.as_bytes().first_chunk();
    *prefix.expect("`digits` has at least N bytes")
}

/// Generates the temporary names of one run.
#[derive(PartialEq)]
pub(crate) struct TempNameGenerator {
    run_id: [u8; RUN_ID_LEN],
}

impl TempNameGenerator {
    /// Generates the same names in every run, so they may be given only to complete files.
    pub(super) const SHARED: Self = Self {
        run_id: [b'0'; RUN_ID_LEN],
    };

    /// Chooses a random run ID.
    pub(crate) fn new() -> io::Result<Self> {
        let digits = format!(
            "{:016x}",
            u64::from_le_bytes(crate::hash::generate_random_bytes()?)
        );
        Ok(Self {
            run_id: take_prefix(&digits),
        })
    }

    /// Derives the run ID from `key`, so that both ends of a transfer generate the same names.
    pub(crate) fn from_key(key: &[u8]) -> Self {
        Self {
            run_id: take_prefix(&blake3::hash(key).to_hex()),
        }
    }

    /// Returns the generator that made `temp_name`, or `None` if that is not a temporary name.
    pub(crate) fn from_temp_name(temp_name: &[u8]) -> Option<Self> {
        parse_temp_name(temp_name).map(|(_, generator)| generator)
    }

    /// Returns this run's temporary name for `final_name`.
    pub(crate) fn generate_name(&self, final_name: &[u8]) -> Box<[u8]> {
        let parts = [PREFIX, &compute_name_tag(final_name), b"-", &self.run_id];
        parts.concat().into()
    }
}

/// Takes an exclusive `flock`, which marks `file` as in use until it is closed. Returns false only
/// if the lock is already held, and so true on a file system without locks.
pub(crate) fn try_lock_file(file: impl AsFd) -> bool {
    flock(file, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)
}
