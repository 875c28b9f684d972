//! Rewrites the references in old executables to their likely values in the new ones, so that moved
//! code and data match exactly. `docs/format-executables.md` specifies the result.
//!
//! Patch only decodes and applies [`Predictions`]. Everything in `search` runs in diff alone, and
//! may change between releases.

mod aarch64;
mod base_relocations;
mod encoding;
mod go;
mod prediction;
mod reference;
mod region;
mod scan;
mod search;
mod shift_map;
mod tables;
mod x86;

pub(crate) use prediction::Predictions;
pub(crate) use search::{find_predictions, is_executable};
