//! Sliding windows.

pub mod command;
mod control;
mod input;
mod library;
mod output_schema;
#[cfg(feature = "redis")]
mod redis;
mod runner;
