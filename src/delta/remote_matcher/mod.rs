//! Refinement between two peers that each have one of the files.
//!
//! In each round, the peer with the new file ([`RemoteMatcher`]) requests the checksums of some
//! blocks of the old file. The other peer computes them ([`compute_checksums`]), and the first
//! searches the unmatched ranges of the new file for those blocks. Each peer validates the other's
//! messages.

mod address_mask;
mod matcher;
mod messages;
mod responder;

pub(crate) use super::range_reader::{compute_fingerprint, find_hole_matches};
pub(crate) use address_mask::{Architecture, MaskingReader};
pub(crate) use matcher::{Matches, RemoteMatcher};
pub(crate) use messages::{BasisInfo, ChecksumRequest, MAX_OLD_LEN};
pub(crate) use responder::compute_checksums;
