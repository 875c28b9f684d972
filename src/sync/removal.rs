//! What the sender and the receiver share so that neither deletes the only copy of a file.

use crate::fs::{TempNameGenerator, Time};
use crate::hash::strong::Key;

/// The prefix of the name that an entry has while a source is removed. After a kill, the next sync
/// treats that name as an ordinary file.
pub(super) const REMOVAL_PREFIX: &[u8] = b".rollsync-removing.";

/// A request to remove a source file whose copy is durable. `len` and `modified` describe the file
/// as it was copied.
pub(super) struct RemovalRequest {
    pub(super) file_number: u64,
    pub(super) len: u64,
    pub(super) modified: Time,
}

/// Returns the name of a marker: a temporary file that the receiver creates in a destination
/// directory. If the sender finds it in a source directory, the two are the same directory.
/// `number` is 0 while source files are removed.
pub(super) fn get_marker_name(key: &Key, number: u64) -> Box<[u8]> {
    TempNameGenerator::from_key(key).generate_name(format!("/marker{number}").as_bytes())
}
