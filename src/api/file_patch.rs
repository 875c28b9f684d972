//! Applies the delta of one file, with its transforms, and verifies the result.

use super::delta::DeltaStats;
use crate::concurrency::Workers;
use crate::delta::{Op, Patcher, Tally};
use crate::error::{ErrorKind, Result};
use crate::format::{DecodeError, Decoder, Format, SectionOrigin};
use crate::fs::{PatchSink, RandomAccessInput, Spool};
use crate::transform::{Plan, TransformCounts};

/// What is known of the new file before the delta is read.
#[derive(Clone, Copy)]
pub(crate) struct PatchLimits {
    /// A longer new file is an error.
    pub(crate) max_len: u64,
    /// Used for progress reports, as is `work_len` to decide on threads.
    pub(crate) expected_len: Option<u64>,
    pub(crate) work_len: Option<u64>,
}

impl PatchLimits {
    /// The limits for a new file of `len` bytes.
    pub(crate) fn from_len(len: u64) -> Self {
        Self {
            max_len: len,
            expected_len: Some(len),
            work_len: Some(len),
        }
    }
}

/// Writes the new file to `sink`, which must be discarded after an error.
pub(crate) fn apply_file_delta(
    old: &RandomAccessInput,
    mut decoder: Decoder,
    sink: &mut dyn PatchSink,
    limits: PatchLimits,
) -> Result<DeltaStats> {
    let plan = decoder.take_transforms()?.map(Plan::decode).transpose()?;
    let format = decoder.format;
    let result = match &plan {
        None => apply_operations(old, &mut decoder, sink, limits, |_| Ok(())),
        Some((plan, _)) if plan.new_len > limits.max_len => {
            let limit = limits.max_len;
            Err(sink.wrap_error(ErrorKind::TooLarge { limit }))
        }
        Some((plan, origin)) => apply_plan(old, &mut decoder, plan, origin, sink),
    };
    let is_wrong_file =
        (result.as_ref()).is_err_and(|error| matches!(error.kind(), ErrorKind::WrongOldFile));
    if is_wrong_file || result.is_ok() && format != Format::Native {
        // A concurrent change explains a digest mismatch. Without a digest, this is the only check.
        old.check_unchanged()?;
    }
    Ok(DeltaStats {
        format,
        delta_len: decoder.position(),
        tally: result?,
        transforms: plan.map_or_else(TransformCounts::default, |(plan, _)| plan.counts()),
    })
}

fn apply_plan(
    old: &RandomAccessInput,
    decoder: &mut Decoder,
    plan: &Plan,
    origin: &SectionOrigin,
    sink: &mut dyn PatchSink,
) -> Result<Tally> {
    let expanded_len = plan.expanded_new_len();
    let mut apply_to_basis = |sink: &mut dyn PatchSink| {
        let basis = plan.build_basis(old)?;
        let basis = basis.as_deref().map(|bytes| old.derive_input(bytes));
        let limits = PatchLimits::from_len(expanded_len);
        let check_len = |len: u64| plan.check_expanded_len(len.max(expanded_len), origin);
        let tally = apply_operations(
            basis.as_ref().unwrap_or(old),
            decoder,
            sink,
            limits,
            check_len,
        )?;
        plan.check_expanded_len(tally.new_len(), origin)
            .map(|()| tally)
    };
    let Some(expected_fingerprint) = plan.new_fingerprint else {
        return apply_to_basis(sink);
    };
    let mut spool = Spool::new(expanded_len)?;
    let mut tally = apply_to_basis(&mut spool)?;
    plan.add_compression(&mut tally);

    // The patcher computes the fingerprint, finds holes and reports progress.
    let no_basis = RandomAccessInput::from_bytes(&[]);
    let fingerprint = Workers::scope(Some(0), |workers| {
        let len = plan.new_len;
        let mut patcher = Patcher::new(&no_basis, sink, workers, true, len, Some(len));
        let mut emit = |bytes: &[u8]| patcher.push(Op::Literal(bytes));
        plan.compress_new_file(spool.finish()?, origin, &mut emit)?;
        patcher.finish()
    })?;
    if fingerprint != Some(expected_fingerprint) {
        return Err(origin.create_damaged_error(DecodeError::new(
            "rebuilt archive does not match the delta's digest",
            format_args!("its decompressed content does"),
        )));
    }
    Ok(tally)
}

/// Applies the operations of `decoder`. `check_len` receives the length that each one will give.
fn apply_operations(
    old: &RandomAccessInput,
    decoder: &mut Decoder,
    sink: &mut dyn PatchSink,
    limits: PatchLimits,
    check_len: impl Fn(u64) -> Result<()>,
) -> Result<Tally> {
    let is_native = decoder.format == Format::Native;
    let mut tally = Tally::default();
    Workers::scope(limits.work_len, |workers| {
        let mut patcher = Patcher::new(
            old,
            sink,
            workers,
            is_native,
            limits.max_len,
            limits.expected_len,
        );
        let metadata = decoder.read_delta(workers, |op| {
            check_len(tally.new_len() + op.output_len())?;
            patcher.push(op)?;
            tally.add_op(op);
            Ok(())
        })?;
        if patcher.finish()? != metadata.new_fingerprint {
            return Err(old.make_error(ErrorKind::WrongOldFile));
        }
        Ok(())
    })?;
    Ok(tally)
}
