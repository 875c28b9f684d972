//! Validates a signature or delta, and reports its content.

use std::ops::Range;

use super::delta::DeltaStats;
use crate::concurrency::Workers;
use crate::delta::{Op, Signature, Tally};
use crate::error::{FileKind, Result};
use crate::format::Decoder;
use crate::fs::Input;
use crate::transform::{Plan, TransformCounts};

/// The content of a signature or delta file.
#[derive(Clone, Debug)]
pub enum Inspection {
    /// A signature.
    Signature {
        /// The parsed signature.
        signature: Signature,
        /// The length of the signature file in bytes.
        len: u64,
    },
    /// A delta.
    Delta {
        /// The format and sizes of the delta.
        stats: DeltaStats,
        /// The length of the old file, which only native deltas record.
        old_len: Option<u64>,
        /// The digest of the new file, which only native deltas record.
        digest: Option<[u8; 32]>,
    },
}

/// Reads and validates a signature or delta of either format. For a delta, calls `visit` with each
/// operation and its offset in the new file; an error from `visit` stops the reading. A long
/// literal may be split into several operations. If the delta has [transforms](DeltaStats::transforms),
/// the operations and their offsets refer to the transformed files.
///
/// ```
/// use rollsync::{Inspection, Op, diff, inspect};
///
/// let mut changes = Vec::new();
/// diff(b"", b"hello", &mut changes, &Default::default())?;
/// let inspection = inspect(&changes, |offset, op| {
///     assert_eq!((offset, op), (0, Op::Literal(b"hello")));
///     Ok(())
/// })?;
/// assert!(matches!(inspection, Inspection::Delta { old_len: Some(0), .. }));
/// # Ok::<(), rollsync::Error>(())
/// ```
pub fn inspect<'a>(
    file: impl Into<Input<'a>>,
    visit: impl FnMut(u64, Op) -> Result<()>,
) -> Result<Inspection> {
    let mut source = file.into().open("file")?;
    let file_len = source.len();
    let decoder = Decoder::new(&mut source, FileKind::SignatureOrDelta)?;
    inspect_decoded(decoder, file_len, visit)
}

/// Like [`inspect`], for a file of `file_len` bytes whose magic number has been read.
pub(crate) fn inspect_decoded(
    mut decoder: Decoder,
    file_len: Option<u64>,
    mut visit: impl FnMut(u64, Op) -> Result<()>,
) -> Result<Inspection> {
    if decoder.kind == FileKind::Signature {
        return Ok(Inspection::Signature {
            signature: decoder.read_signature()?,
            len: decoder.position(),
        });
    }
    inspect_file_delta(decoder, file_len, |offset, _, op| visit(offset, op))
}

/// Calls `visit` with each operation's offset in the transformed data, the range of the new file
/// that it corresponds to, and the operation itself.
pub(crate) fn inspect_file_delta(
    mut decoder: Decoder,
    file_len: Option<u64>,
    mut visit: impl FnMut(u64, Range<u64>, Op) -> Result<()>,
) -> Result<Inspection> {
    let plan = decoder.take_transforms()?.map(Plan::decode).transpose()?;
    let to_new_offset =
        |offset| (plan.as_ref()).map_or(offset, |(plan, _)| plan.to_new_offset(offset));
    let mut tally = Tally::default();
    let mut metadata = Workers::scope(file_len, |workers| {
        decoder.read_delta(workers, |op| {
            let start = tally.new_len();
            tally.add_op(op);
            visit(
                start,
                to_new_offset(start)..to_new_offset(tally.new_len()),
                op,
            )
        })
    })?;
    let mut transforms = TransformCounts::default();
    if let Some((plan, origin)) = &plan {
        plan.check_expanded_len(tally.new_len(), origin)?;
        plan.add_compression(&mut tally);
        transforms = plan.counts();
        metadata.old_len = Some(plan.old_len);
        metadata.new_fingerprint = plan.new_fingerprint.or(metadata.new_fingerprint);
    }
    let stats = DeltaStats {
        format: decoder.format,
        delta_len: decoder.position(),
        tally,
        transforms,
    };
    Ok(Inspection::Delta {
        stats,
        old_len: metadata.old_len,
        digest: metadata
            .new_fingerprint
            .map(|fingerprint| fingerprint.digest),
    })
}
