//! Walks the sources depth first, merged into one tree, and splits it into batches.

mod candidates;
mod enter;
mod level;
mod prune;
mod walker;

pub(super) use walker::{WalkMode, Walker};
