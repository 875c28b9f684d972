//! The data that a job's checksums cover and its operations copy from.

use crate::delta::remote_matcher::{BasisInfo, MAX_OLD_LEN};
use crate::fs::RandomAccessInput;
use crate::sync::context::Reserved;
use crate::sync::receiver::{ContentMatch, DestinationWriter, Job, JobKind, PendingFile, Transfer};
use crate::sync::source_reader::ensure_len;

/// A partial file follows the basis at a multiple of this, and so at a multiple of every usual
/// block length.
const PARTIAL_FILE_ALIGNMENT: u64 = 1 << 20;

pub(super) enum JobBasis<'a> {
    /// The concatenated bases of small files. `None` unless they have been read and fit the memory
    /// budget.
    Bundle(Option<Reserved<'a, Vec<u8>>>),
    Large {
        /// The basis, followed by any partial file of an earlier run.
        data: RandomAccessInput<'static>,
        /// That partial file, if this run continues it.
        resumed: Option<PendingFile>,
    },
}

/// Opens what the destination has of a large file, and describes it for the `Fetch` request.
pub(super) fn open_large_basis(
    writer: &DestinationWriter,
    transfer: &Transfer,
) -> (JobBasis<'static>, BasisInfo) {
    let options = writer.context().options;
    let uses_basis = options.whole_file != Some(true)
        && transfer.trusted_len(options) == 0
        && transfer.basis_len() <= MAX_OLD_LEN / 2;
    let basis = uses_basis
        .then(|| {
            transfer
                .open_basis()
                .and_then(|basis| basis.to_random_access_input())
                .ok()
        })
        .flatten();
    let is_overwritten =
        options.in_place && (transfer.basis.as_ref()).is_some_and(|basis| basis.location.is_none());
    let mut basis_info = BasisInfo {
        len: 0,
        overwritten_from: is_overwritten.then_some(0),
        needs_long_sums: options.in_place || transfer.retry_count > 0,
        may_be_identical: basis.is_some() && transfer.content_match == ContentMatch::Unknown,
    };
    let mut data = basis.unwrap_or_else(|| RandomAccessInput::from_bytes(&[]));
    let mut resumed = None;
    if let Some(partial) = writer.files().find_partial_file(transfer) {
        resumed = partial.resumed;
        if let Ok(partial_data) = RandomAccessInput::from_file(partial.reader, partial.len) {
            let offset = data.len().next_multiple_of(PARTIAL_FILE_ALIGNMENT);
            data = if offset == 0 {
                partial_data
            } else {
                data.concat_at(offset, partial_data)
            };
            basis_info.overwritten_from = resumed.is_some().then_some(offset);
            basis_info.may_be_identical = false;
        }
    }
    basis_info.len = data.len();
    (JobBasis::Large { data, resumed }, basis_info)
}

/// Returns the concatenated bases of a bundle: `cached`, or else read from the destination. A basis
/// that cannot be read becomes zeros, which match nothing.
pub(super) fn load_bundle_bases(
    writer: &DestinationWriter,
    job: &Job,
    cached: Option<Reserved<Vec<u8>>>,
) -> Vec<u8> {
    if let Some(cached) = cached {
        return cached.value;
    }
    let transfers = if job.kind == JobKind::Delta {
        &job.transfers[..]
    } else {
        &[]
    };
    let total_len = transfers.iter().map(Transfer::basis_len).sum::<u64>() as usize;
    let mut bytes = writer.context().buffers.take().unwrap_or_default();
    let mut unfilled = ensure_len(&mut bytes, total_len);
    let mut directory_handle = None;
    for transfer in transfers {
        let basis = unfilled
            .split_off_mut(..transfer.basis_len() as usize)
            .expect("`total_len` includes every basis");
        if transfer.read_basis(basis, &mut directory_handle).is_err() {
            basis.fill(0);
        }
    }
    bytes.truncate(total_len);
    bytes
}
