//! Reversible transforms around the matcher and the patcher.
//!
//! ```text
//! old ─▶ inflate, layer by layer ─▶ predict addresses ─▶ basis ─┐
//!                                                    operations ┴▶ expanded new ─▶ deflate ─▶ new
//! ```
//!
//! Only diff parses archives and executables. It records what it found in a [`Plan`], which is all
//! that patch needs.

mod container;
mod deflate;
mod executable;
mod expansion;
mod inflate;
mod inventory;
mod layer;
mod plan;
mod planner;

pub(crate) use plan::Plan;
pub use plan::TransformCounts;
pub(crate) use planner::{Members, PlannedDiff, plan_transforms};
