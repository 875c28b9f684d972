//! Deltas between directory trees.
//!
//! [`diff()`] writes one delta for a whole tree. [`patch()`] builds the new tree from it, beside the
//! old one or in place, and [`check()`] verifies that it could. [`inspect()`] reports which files
//! the delta's bytes belong to.
//!
//! ```
//! use rollsync::tree::{self, PatchOptions, TreeState};
//!
//! let directory = tempfile::tempdir()?;
//! let (old, new) = (directory.path().join("old"), directory.path().join("new"));
//! std::fs::create_dir(&old)?;
//! std::fs::create_dir(&new)?;
//! std::fs::write(old.join("draft.txt"), "the same content")?;
//! std::fs::write(new.join("final.txt"), "the same content")?;
//!
//! let mut delta = Vec::new();
//! tree::diff(&old, &new, &mut delta, &Default::default())?;
//!
//! let options = PatchOptions::default().overwrite(true);
//! tree::patch(&old, &delta, &old, &options)?;
//! assert!(old.join("final.txt").exists() && !old.join("draft.txt").exists());
//! assert_eq!(tree::patch(&old, &delta, &old, &options)?.initial_state, TreeState::Patched);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chunks;
mod diff;
mod digest;
mod inspect;
mod manifest;
mod patch;
mod paths;
mod root;
mod scan;

pub use diff::{DiffSummary, diff};
pub(crate) use inspect::any_file;
pub use inspect::{EntryCost, Inspection, inspect};
pub use manifest::{Change, ChangeCounts};
pub use patch::{PatchOptions, PatchSummary, TreeState, check, patch};
