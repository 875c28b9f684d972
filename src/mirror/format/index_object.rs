//! Index objects: copies of many small parts of a host's other objects, which one request can read.
//!
//! An index object is only a cache. Its parts are copied verbatim, and a reader verifies them as it
//! would the originals. The table also has each part's checksum, because an unencrypted pack header
//! does not name its pack.

use serde::{Deserialize, Serialize};

use super::codec::Codec;
use super::envelope::{Magic, decode_object, encode_object};
use super::id::{ID_LEN, generate_id, is_hex};
use crate::mirror::backend::{Folder, Span};
use crate::mirror::error::Result;

const MAGIC: &Magic = b"\x89RSI";
const MAX_TABLE_LEN: u64 = 64 << 20;

/// Describes one cached part. The parts follow the table, in its order.
#[derive(Serialize, Deserialize)]
pub(crate) struct TableEntry {
    pub(crate) folder: Folder,
    pub(crate) span: Span,
}

/// A CRC-32 would be the same for all pack headers, because they end with their own.
pub(crate) fn compute_part_checksum(part: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(part)
}

/// The length of the table in the object `ID-LEN`, or `None` if `name` has another form.
pub(crate) fn parse_table_len(name: &str) -> Option<u64> {
    let (id, len) = name.split_once('-')?;
    let len = len.parse().ok()?;
    (is_hex(id, ID_LEN) && (1..=MAX_TABLE_LEN).contains(&len)).then_some(len)
}

/// Returns a new object name, and the table. Each of `entries` has the checksum of its part.
pub(crate) fn encode_table(
    codec: &Codec,
    entries: &[(TableEntry, u64)],
) -> Result<(String, Vec<u8>)> {
    let id = generate_id()?;
    let table = encode_object(codec, MAGIC, &id, &entries);
    Ok((format!("{id}-{}", table.len()), table))
}

/// Returns `None` if the `table` of the object `name` is corrupt.
pub(crate) fn decode_table(
    codec: &Codec,
    name: &str,
    table: &[u8],
) -> Option<Vec<(TableEntry, u64)>> {
    decode_object(codec, MAGIC, name.get(..ID_LEN)?, table)
}
