//! The digest of a file: a two-level BLAKE3 hash tree that omits zeros.
//!
//! The file is split into `leaves` of [`LEAF_LEN`] bytes. The digest hashes the `number` and the
//! `hash` of each leaf that is not all zeros, followed by the file's length `len`. Leaves can be
//! hashed in parallel, and holes need not be read.

use super::blake3_batch::Hash;
use super::runs::is_zero;

pub(crate) const LEAF_LEN: usize = 64 << 10;

const CONTEXT: &str = "rollsync 2027-01-02 file digest v1";

/// The length and digest of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    pub(crate) len: u64,
    pub(crate) digest: Hash,
}

impl Fingerprint {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        const BATCH_LEN: usize = 64 * LEAF_LEN;
        let mut digester = Digester::new();
        for (offset, batch) in (0..).step_by(BATCH_LEN).zip(bytes.chunks(BATCH_LEN)) {
            digester.append(&LeafHashes::from_bytes(offset, batch));
        }
        digester.finish(bytes.len() as u64)
    }
}

/// The numbers and hashes of the nonzero leaves in one range of a file.
pub(crate) struct LeafHashes(Vec<u8>);

impl LeafHashes {
    /// Hashes `bytes`, which must start at the leaf boundary `offset`, and end at a leaf boundary
    /// or at the end of the file.
    pub(crate) fn from_bytes(offset: u64, bytes: &[u8]) -> Self {
        debug_assert!(offset.is_multiple_of(LEAF_LEN as u64));
        let numbered_leaves = (offset / LEAF_LEN as u64..).zip(bytes.chunks(LEAF_LEN));
        let mut records = Vec::new();
        for (number, leaf) in numbered_leaves.filter(|(_, leaf)| !is_zero(leaf)) {
            records.extend_from_slice(&number.to_le_bytes());
            records.extend_from_slice(blake3::hash(leaf).as_bytes());
        }
        Self(records)
    }
}

/// Combines [`LeafHashes`] in file order. Ranges of zeros may be omitted.
pub(crate) struct Digester(blake3::Hasher);

impl Digester {
    pub(crate) fn new() -> Self {
        Self(blake3::Hasher::new_derive_key(CONTEXT))
    }

    pub(crate) fn append(&mut self, leaves: &LeafHashes) {
        self.0.update(&leaves.0);
    }

    pub(crate) fn finish(mut self, len: u64) -> Fingerprint {
        Fingerprint {
            len,
            digest: self.0.update(&len.to_le_bytes()).finalize().into(),
        }
    }
}
