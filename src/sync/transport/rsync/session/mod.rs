//! One session of rsync's protocol, from the agreed version to the final exchange.

mod client;
mod role;
mod rule_exchange;
mod server;

pub(in crate::sync) use client::{format_capabilities, run_client, select_append, select_check};
pub(in crate::sync) use role::{PathList, Role};
pub use server::ServerReporter;
pub(in crate::sync) use server::{ServerEnvironment, run_server};

pub(in crate::sync) const MIN_VERSION: u8 = 29;
pub(in crate::sync) const MAX_VERSION: u8 = 32;
