//! Applies a tree delta.
//!
//! ```text
//! scan ─▶ verify the old files ─▶ stage the content ─▶ check for conflicts ─┐
//!        remove the staging file ◀─ write ◀─ delete ◀─ name the staging file ┘
//! ```
//!
//! Nothing changes before the staging file has its name. From then on, each path holds its old
//! entry, its new entry or nothing, and the staging file has all else that is needed to finish.

mod access;
mod basis;
mod content;
mod layout;
mod options;
mod permissions;
mod placement;
mod plan;
mod remove;
mod run;
mod splitter;
mod staging;
mod verify;
mod write;

use std::path::Path;

pub use options::{PatchOptions, PatchSummary, TreeState};

use self::run::{Mode, run_patch};
use crate::error::Result;
use crate::fs::Input;

/// Applies the tree delta `delta` to the directory `old`, and writes the new tree to `out`.
///
/// `out` is created if it is missing. With [`PatchOptions::overwrite`] it may be `old`, which is
/// then updated in place. Nothing changes until the old files and the new content are verified.
/// Entries that the delta does not know stay where they are, and are not copied to another `out`.
/// After an interruption, the same call finishes the patch.
///
/// The delta need not be trusted: nothing outside `old` and `out` is accessed.
pub fn patch<'a>(
    old: impl AsRef<Path>,
    delta: impl Into<Input<'a>>,
    out: impl AsRef<Path>,
    options: &PatchOptions,
) -> Result<PatchSummary> {
    run_patch(
        old.as_ref(),
        delta.into(),
        out.as_ref(),
        options,
        Mode::Write,
    )
}

/// Makes every check of [`patch`] with the output `out`, and writes nothing.
///
/// Without `out`, it checks an update in place, and also fails for an entry that such an update
/// would leave [modified](PatchSummary::modified_paths).
pub fn check<'a>(
    old: impl AsRef<Path>,
    delta: impl Into<Input<'a>>,
    out: Option<&Path>,
    options: &PatchOptions,
) -> Result<PatchSummary> {
    let old = old.as_ref();
    let mode = out.map_or(Mode::StrictCheck, |_| Mode::Check);
    run_patch(old, delta.into(), out.unwrap_or(old), options, mode)
}
