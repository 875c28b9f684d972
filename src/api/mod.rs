//! The public delta functions and their options. They connect files, the engine and the formats.

mod delta;
mod diff;
mod diff_options;
mod file_delta;
mod file_patch;
mod input;
mod inspect;
mod patch;
mod same_entry;
mod signature;

pub use delta::{DeltaOptions, DeltaStats, MAX_COMPRESS_LEVEL, delta};
pub use diff::diff;
pub use diff_options::DiffOptions;
pub(crate) use file_delta::{DiffData, write_file_delta};
pub(crate) use file_patch::{PatchLimits, apply_file_delta};
pub use inspect::{Inspection, inspect};
pub(crate) use inspect::{inspect_decoded, inspect_file_delta};
pub use patch::{PatchOptions, patch};
pub use signature::{LibrsyncSums, SignatureOptions, SignatureStats, SumSize, signature};
