//! The backend for a directory on another machine, which `rollsync serve` exposes over a remote
//! shell.

mod append_only;
mod client;
mod protocol;
mod server;

pub(super) use client::SshHost;
pub(crate) use server::{WriteAccess, serve_mirror_client};
