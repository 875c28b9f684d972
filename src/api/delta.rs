//! Computes a delta from a signature and the new file.

use super::input::buffer_short_stream;
use crate::concurrency::Workers;
use crate::delta::{Signature, Tally, generate_ops};
use crate::error::{Error, Result};
use crate::format::{DeltaEncoding, Format, write_delta};
use crate::fs::{Input, Output};
use crate::transform::TransformCounts;

/// The maximum zstd compression level.
pub const MAX_COMPRESS_LEVEL: u8 = 22;

/// Options for [`delta`].
#[derive(Clone, Debug)]
pub struct DeltaOptions {
    compress_level: u8,
}

impl Default for DeltaOptions {
    fn default() -> Self {
        Self { compress_level: 3 }
    }
}

impl DeltaOptions {
    /// Sets the zstd level, up to [`MAX_COMPRESS_LEVEL`]. The default is 3, and 0 disables
    /// compression. librsync deltas are never compressed.
    pub fn compress_level(self, compress_level: u8) -> Self {
        Self { compress_level }
    }
}

/// Statistics of a delta that was written, applied or inspected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeltaStats {
    /// The delta's format. Only native deltas are verified.
    pub format: Format,
    /// The length of the delta file in bytes.
    pub delta_len: u64,
    /// The number of bytes of the new file that each kind of operation produces.
    pub tally: Tally,
    /// The parts of archives and executables that the delta transforms.
    pub transforms: TransformCounts,
}

/// Writes to `out` a delta that transforms the old file of `signature` into `new`. The delta has
/// the same format as `signature`.
///
/// ```
/// use rollsync::{DeltaOptions, Signature, SignatureOptions, delta};
///
/// let signature = Signature::of(b"abcdefgh", &SignatureOptions::default().block_size(4))?;
/// let stats = delta(&signature, b"efgh-abcd", &mut Vec::new(), &DeltaOptions::default())?;
/// assert_eq!((stats.tally.copied, stats.tally.literal), (8, 1));
/// # Ok::<(), rollsync::Error>(())
/// ```
pub fn delta<'a>(
    signature: &Signature,
    new: impl Into<Input<'a>>,
    out: impl Into<Output<'a>>,
    options: &DeltaOptions,
) -> Result<DeltaStats> {
    let format = signature.format();
    let old_len = signature.old_len().unwrap_or(0);
    let encoding = select_encoding(format, old_len, options.compress_level)?;
    let new = new.into().open("new file")?;
    let mut sink = out
        .into()
        .open("delta", None, &[signature.origin, new.access_info])?;
    let mut new = buffer_short_stream(new)?;
    let new = &mut new;
    let new_len = new.len();
    let tally = Workers::scope(new_len, |workers| {
        write_delta(encoding, &mut sink, workers, new_len, |emit| {
            generate_ops(signature, new, workers, emit)
        })
    })?;
    Ok(DeltaStats {
        format,
        tally,
        transforms: TransformCounts::default(),
        delta_len: sink.finish()?,
    })
}

/// Fails if `compress_level` is out of range, even for a format that does not use it.
pub(super) fn select_encoding(
    format: Format,
    old_len: u64,
    compress_level: u8,
) -> Result<DeltaEncoding> {
    if compress_level > MAX_COMPRESS_LEVEL {
        return Err(Error::invalid_option(format!(
            "the compression level must be between 0 and {MAX_COMPRESS_LEVEL}, not {compress_level}"
        )));
    }
    match format {
        Format::Native => Ok(DeltaEncoding::Native {
            old_len,
            compress_level,
        }),
        Format::Librsync => Ok(DeltaEncoding::Librsync),
    }
}
