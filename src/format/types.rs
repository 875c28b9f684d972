//! Types and limits that both formats share.

use crate::delta::Signature;
use crate::hash::digest::Fingerprint;

/// The maximum offset in a file, and its maximum length.
pub(crate) const MAX_FILE_LEN: u64 = i64::MAX as u64;

/// The file format of a signature or delta.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// rollsync's format: compressed, checksummed, and verified by `patch`.
    #[default]
    Native,
    /// The format of librsync and `rdiff`. Its deltas have no digest, so `patch` cannot verify
    /// them.
    Librsync,
}

impl Signature {
    /// Returns the format of the signature, which is also the format of deltas computed from it.
    pub fn format(&self) -> Format {
        if self.params.is_native() {
            Format::Native
        } else {
            Format::Librsync
        }
    }
}

/// The content of a delta other than its operations. Both fields are `None` for a librsync delta.
#[derive(Default)]
pub(crate) struct DeltaMetadata {
    pub(crate) old_len: Option<u64>,
    pub(crate) new_fingerprint: Option<Fingerprint>,
}
