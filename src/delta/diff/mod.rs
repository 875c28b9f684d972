//! Computes a delta from both files. Matches are confirmed and extended by comparing bytes.

mod comparison;
mod edit_script;
mod extend;
mod input;
mod old_blocks;
mod rounds;
mod segment_matches;

pub(crate) use input::{DiffInput, MIN_BLOCK_LEN, MIN_CODE_BLOCK_LEN, SEGMENT_LEN};
pub(crate) use rounds::compare_files;
