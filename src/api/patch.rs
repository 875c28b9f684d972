//! Applies a delta to the old file, and verifies the result.

use std::path::Path;

use super::delta::DeltaStats;
use super::file_patch::{PatchLimits, apply_file_delta};
use super::same_entry::may_replace_input;
use crate::error::{ErrorKind, FileKind, Result};
use crate::format::{Decoder, Format, MAX_FILE_LEN, peek_new_len};
use crate::fs::{Input, Output, RandomAccessInput, Sink, Source};

/// Options for [`patch`].
#[derive(Clone, Debug, Default)]
pub struct PatchOptions {
    max_size: Option<u64>,
    allows_unverified_in_place: bool,
}

impl PatchOptions {
    /// Fails if the output would exceed `bytes`. A delta of a few bytes can describe a file of any
    /// size, so set this for untrusted deltas.
    pub fn max_size(self, bytes: u64) -> Self {
        Self {
            max_size: Some(bytes),
            ..self
        }
    }

    /// Sets whether the result of a librsync delta may replace the old file. The default is
    /// `false`: such a delta has no digest, so applying it twice or to the wrong file silently
    /// corrupts the file.
    pub fn allow_unverified_in_place(self, allow: bool) -> Self {
        Self {
            allows_unverified_in_place: allow,
            ..self
        }
    }
}

/// Applies `delta`, of either format, to `old`, and writes the new file to `out`.
///
/// The result of a native delta is verified against the length and digest in the delta. `old` must
/// be seekable. `out` may be the path of `old` if the delta is native or the [options allow
/// it](PatchOptions::allow_unverified_in_place).
///
/// ```
/// use rollsync::{ErrorKind, Signature, delta, patch};
///
/// let (old, new) = (vec![1; 5000], vec![1; 6000]);
/// let mut changes = Vec::new();
/// delta(&Signature::of(&old, &Default::default())?, &new, &mut changes, &Default::default())?;
///
/// let error = patch(&vec![2; 5000], &changes, &mut Vec::new(), &Default::default()).unwrap_err();
/// assert!(matches!(error.kind(), ErrorKind::WrongOldFile));
/// # Ok::<(), rollsync::Error>(())
/// ```
pub fn patch<'a>(
    old: impl Into<Input<'a>>,
    delta: impl Into<Input<'a>>,
    out: impl Into<Output<'a>>,
    options: &PatchOptions,
) -> Result<DeltaStats> {
    let old: Input = old.into();
    let out: Output = out.into();
    let old_path = old.as_path().map(Path::to_owned);
    let output_path = out.as_path().map(Path::to_owned);
    let old = old.open("old file")?;
    let requires_digest = || match (&old.access_info, &output_path) {
        (Some(origin), Some(output_path)) if !options.allows_unverified_in_place => {
            may_replace_input(origin, old_path.as_deref(), output_path)
        }
        _ => false,
    };
    let old_file = old.as_random_access()?;
    let mut delta = delta.into().open("delta")?;
    let mut sink = out.open("output", old.access_info, &[delta.access_info])?;
    let limit = [options.max_size, sink.device_capacity()]
        .into_iter()
        .flatten()
        .fold(MAX_FILE_LEN, u64::min);
    if sink.device_capacity().is_some() {
        // A device cannot be replaced by a rename, so the result is verified before the first
        // write.
        log::debug!("the output is a block device; verifying the delta before writing");
        delta = delta.into_spooled()?;
        apply_delta(
            old_file,
            &mut delta,
            &mut sink.null_sink(),
            limit,
            requires_digest,
        )?;
    }
    let stats = apply_delta(old_file, &mut delta, &mut sink, limit, requires_digest)?;
    sink.finish()?;
    Ok(stats)
}

/// Writes at most `limit` bytes to `sink`. `requires_digest` is called only for a librsync delta,
/// which is refused if it returns true.
fn apply_delta(
    old: &RandomAccessInput,
    delta: &mut Source,
    sink: &mut Sink,
    limit: u64,
    requires_digest: impl Fn() -> bool,
) -> Result<DeltaStats> {
    let new_len = peek_new_len(delta);
    if new_len.is_some_and(|len| len > limit) {
        return Err(sink.make_error(ErrorKind::TooLarge { limit }));
    }
    let work_len = new_len.or(delta.len().map(|len| len + old.len()));
    let decoder = Decoder::new(delta, FileKind::Delta)?;
    if decoder.format != Format::Native && requires_digest() {
        return Err(sink.make_error(ErrorKind::UnverifiedInPlace));
    }
    let limits = PatchLimits {
        max_len: limit,
        expected_len: new_len,
        work_len,
    };
    apply_file_delta(old, decoder, sink, limits)
}
