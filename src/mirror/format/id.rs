//! The random IDs of stores, packs and versions.

use serde::{Deserialize, Serialize};

use crate::hash::generate_random_bytes;
use crate::mirror::error::{Error, Result};

/// The number of hexadecimal digits in an ID.
pub(super) const ID_LEN: usize = 24;
const RUN_ID_LEN: usize = 8;

pub(crate) fn generate_id() -> Result<String> {
    let bytes: [u8; ID_LEN / 2] = generate_random_bytes().map_err(Error::other)?;
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}

/// Returns true if `text` consists of exactly `digit_count` hexadecimal digits.
pub(super) fn is_hex(text: &str, digit_count: usize) -> bool {
    text.len() == digit_count && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Identifies one run of a command. It is part of the IDs of the packs and the version that the run
/// writes. It serves only as a hint, so a collision is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RunId([u8; RUN_ID_LEN / 2]);

impl RunId {
    pub(crate) fn generate() -> Result<Self> {
        generate_random_bytes().map(Self).map_err(Error::other)
    }

    /// Parses the first digits of `id`.
    pub(super) fn from_prefix(id: &str) -> Option<Self> {
        let number = u32::from_str_radix(id.get(..RUN_ID_LEN)?, 16).ok()?;
        Some(Self(number.to_be_bytes()))
    }

    pub(super) fn to_hex(self) -> String {
        format!("{:08x}", u32::from_be_bytes(self.0))
    }

    /// A new ID of `digit_count` digits, which starts with this one.
    pub(super) fn generate_id(self, digit_count: usize) -> Result<String> {
        Ok(self.to_hex() + &generate_id()?[RUN_ID_LEN..digit_count])
    }
}
