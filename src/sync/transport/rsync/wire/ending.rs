//! The end of a session.
//!
//! The receiver ends each of three phases with a `Done` marker, which the sender repeats. With
//! incremental recursion, the marker that closes the last list also ends the first phase. A server
//! that sends then adds its statistics. The receiver may add its counts of deletions, and ends with
//! one more marker. From protocol 31 on, the sender repeats that too, and the receiver confirms it.

use std::io::Read;

use super::item::Marker;
use super::numbers::{ReadWire, WriteWire};
use super::output::Output;
use crate::sync::error::Error;
use crate::sync::event::Counts;

pub(crate) const PHASE_COUNT: u64 = 3;
/// rsync rejects a higher count.
const MAX_DELETION_COUNT: u64 = 1 << 28;

pub(crate) fn put_deletion_counts(output: &mut Output, counts: &Counts) {
    output.put_marker(Marker::DeletionCounts);
    for count in [
        counts.files,
        counts.directories,
        counts.symlinks,
        counts.devices,
        counts.specials,
    ] {
        output.put_varint(count.min(MAX_DELETION_COUNT) as u32);
    }
}

/// Reads what follows [`Marker::DeletionCounts`].
pub(crate) fn read_deletion_counts(input: &mut impl Read) -> Result<Counts, Error> {
    let mut read_count = || input.read_varint().map(u64::from);
    Ok(Counts {
        files: read_count()?,
        directories: read_count()?,
        symlinks: read_count()?,
        devices: read_count()?,
        specials: read_count()?,
    })
}
