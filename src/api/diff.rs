//! Computes a delta from the old and the new file.

use super::delta::DeltaStats;
use super::diff_options::DiffOptions;
use super::file_delta::{DiffData, write_file_delta};
use crate::delta::diff::SEGMENT_LEN;
use crate::error::Result;
use crate::format::Format;
use crate::fs::{Input, Output, RandomAccessInput};

/// Writes to `out` a delta that transforms `old` into `new`. It is much smaller than a delta
/// computed from a signature, and [`patch`](crate::patch) applies both in the same way.
///
/// gzip and zip archives are compared decompressed, and the addresses in executables are predicted,
/// if that makes the delta smaller. See [`DiffOptions::transforms`].
///
/// Files are memory-mapped, and streams are first copied to the temporary directory. If another
/// process truncates a mapped file, this process receives `SIGBUS`; pass a file that may be
/// truncated as a [reader](Input::reader).
///
/// ```
/// use rollsync::{diff, patch};
///
/// let old = b"It was the best of times, it was the worst of times.";
/// let new = b"It was the best of times, it was the blurst of times.";
/// let mut changes = Vec::new();
/// let stats = diff(old, new, &mut changes, &Default::default())?;
/// assert_eq!(stats.tally.literal, 3);
///
/// let mut rebuilt = Vec::new();
/// patch(old, &changes, &mut rebuilt, &Default::default())?;
/// assert_eq!(rebuilt, new);
/// # Ok::<(), rollsync::Error>(())
/// ```
pub fn diff<'a>(
    old: impl Into<Input<'a>>,
    new: impl Into<Input<'a>>,
    out: impl Into<Output<'a>>,
    options: &DiffOptions,
) -> Result<DeltaStats> {
    let old = old.into().open("old file")?;
    let new = new.into().open("new file")?;
    let mut sink = out
        .into()
        .open("delta", None, &[old.access_info, new.access_info])?;
    let old = old.into_spooled()?;
    let new = new.into_spooled()?;
    let old = old.as_random_access()?;
    let new = new.as_random_access()?;

    let find_holes = |file: &RandomAccessInput| {
        if options.format == Format::Native {
            file.find_holes(SEGMENT_LEN)
        } else {
            Vec::new()
        }
    };
    let old_bytes = old.map_into_memory()?;
    let new_bytes = new.map_into_memory()?;
    let result = write_file_delta(
        DiffData {
            bytes: &old_bytes,
            members: std::slice::from_ref(&(0..old_bytes.len())),
            holes: &find_holes(old),
        },
        DiffData {
            bytes: &new_bytes,
            members: std::slice::from_ref(&(0..new_bytes.len())),
            holes: &find_holes(new),
        },
        options,
        &mut sink,
    );
    // A concurrent change also explains a stream that no longer decompresses.
    old.check_unchanged()?;
    new.check_unchanged()?;
    let stats = result?;
    sink.finish()?;
    Ok(stats)
}
