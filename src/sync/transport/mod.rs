//! The transports that connect a sender to a receiver.

pub(crate) mod archive;
pub(super) mod local;
pub(super) mod native;
pub(super) mod remote_transfer;
pub(crate) mod rsync;
