//! The choice of a protocol version.

use crate::sync::error::{Cause, Error};
use crate::sync::options::Options;
use crate::sync::transport::rsync::session::{MAX_VERSION, MIN_VERSION};

/// Returns the highest version that this end offers.
pub(super) fn get_offered_version(options: &Options) -> Result<u8, Error> {
    match options.rsync.max_version.unwrap_or(MAX_VERSION) {
        version @ MIN_VERSION..=MAX_VERSION => Ok(version),
        version => Err(Error::new(
            Cause::Usage,
            format!("--protocol={version} is not between {MIN_VERSION} and {MAX_VERSION}"),
        )),
    }
}

pub(super) fn encode_version(version: u8) -> [u8; 4] {
    u32::from(version).to_le_bytes()
}

/// Returns the highest version that both ends support.
pub(super) fn select_version(offered_version: u8, peer_version: u8) -> Result<u8, Error> {
    if peer_version < MIN_VERSION {
        return Err(Error::new(
            Cause::Incompatible,
            format!(
                "the peer supports rsync's protocol up to version {peer_version}, but at least {MIN_VERSION} is required"
            ),
        ));
    }
    Ok(offered_version.min(peer_version))
}
