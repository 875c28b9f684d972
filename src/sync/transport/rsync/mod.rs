//! rsync's wire protocol, versions 29 to 32.

pub(in crate::sync) mod delta;
mod file_list;
pub(crate) mod launch;
mod receiver;
mod sender;
pub(crate) mod session;
mod wire;
