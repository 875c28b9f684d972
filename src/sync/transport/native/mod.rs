//! rollsync's own protocol, which `docs/protocol.md` specifies.

pub(in crate::sync) mod client;
#[cfg(test)]
mod golden_tests;
pub(in crate::sync) mod messages;
mod path_list;
mod receiver;
mod sender;
pub(in crate::sync) mod server;
pub(in crate::sync) mod session;
mod wire;
