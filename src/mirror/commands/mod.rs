//! One module for each command. A command is a function of a [`Store`](super::store::Store).

pub(super) mod diff;
pub(super) mod forget;
pub(super) mod hosts;
pub(super) mod init;
pub(super) mod list;
pub(super) mod passphrase;
pub(super) mod pull;
pub(super) mod push;
pub(super) mod repack;
pub(super) mod retention;
pub(super) mod status;
pub(super) mod verify;
