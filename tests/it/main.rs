//! The integration tests: one module for each feature.

mod command_line;
mod container;
mod corruption;
mod diagnostics;
mod diff;
mod examples;
mod fault_injection;
mod formats;
mod help;
mod inspect;
mod json_keys;
mod large_files;
mod librsync;
mod matching;
mod mirror;
mod mounts;
mod mutations;
mod nonblocking;
mod outputs;
mod parsers;
mod placement;
mod power_loss;
mod round_trip;
mod search;
mod servers;
mod structure;
mod support;
mod sync;
mod unverified_patch;
mod window;
mod window_control;
mod window_library;
#[cfg(feature = "redis")]
mod window_redis;
