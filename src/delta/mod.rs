//! The delta engine: signing, matching and patching. It is independent of any file format.

pub(crate) mod change_map;
pub(crate) mod diff;
mod generate;
pub(crate) mod index;
pub(crate) mod known_blocks;
pub(crate) mod matcher;
pub(crate) mod matches;
mod op;
mod params;
mod patch;
mod range_reader;
pub(crate) mod ranges;
mod refine;
pub(crate) mod remote_matcher;
mod sign;
mod signature;
mod signed_blocks;
mod tail;

pub(crate) use generate::generate_ops;
pub(crate) use matches::Match;
pub(crate) use op::OpMerger;
pub use op::{Op, Tally};
pub(crate) use params::SignatureParams;
pub use params::{MAX_BLOCK_SIZE, StrongHash, WeakSum};
pub(crate) use patch::Patcher;
pub(crate) use sign::compute_signature;
pub use signature::Signature;
