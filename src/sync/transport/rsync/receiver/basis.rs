//! The data that a reply's block numbers refer to.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::sync::receiver::Transfer;

/// A partial file, if there is one, followed by the transfer's basis.
pub(super) struct BasisData {
    partial: Option<(File, u64)>,
    basis: Option<File>,
    /// False once a read has failed, so that the content must be requested again.
    pub(super) is_intact: bool,
}

impl BasisData {
    /// `partial` is the file and the length of its part. The basis is opened only if `is_used`.
    pub(super) fn open(transfer: &Transfer, partial: Option<(File, u64)>, is_used: bool) -> Self {
        let basis = is_used.then(|| transfer.open_basis().ok()).flatten();
        Self {
            partial,
            basis: basis.map(|basis| basis.file),
            is_intact: true,
        }
    }

    /// Returns true if the data is the transfer's basis alone.
    pub(super) fn is_plain(&self) -> bool {
        self.basis.is_some() && self.partial.is_none()
    }

    /// Appends the bytes in `range` to `output`, or arbitrary bytes if they cannot be read.
    pub(super) fn append_range(&mut self, range: Range<u64>, output: &mut Vec<u8>) {
        let start = output.len();
        output.resize(start + (range.end - range.start) as usize, 0);
        let partial_len = self.partial.as_ref().map_or(0, |&(_, len)| len);
        let split = partial_len.clamp(range.start, range.end);
        let (partial_bytes, basis_bytes) =
            output[start..].split_at_mut((split - range.start) as usize);
        let partial = self.partial.as_ref().map(|(file, _)| file);
        for (file, bytes, offset) in [
            (partial, partial_bytes, range.start),
            (
                self.basis.as_ref(),
                basis_bytes,
                split.saturating_sub(partial_len),
            ),
        ] {
            self.is_intact &= bytes.is_empty()
                || file.is_some_and(|file| file.read_exact_at(bytes, offset).is_ok());
        }
    }
}
