//! The [`Operator`](super::Operator) of each subcommand.

pub mod best;
pub mod burn;
pub mod hop;
pub mod limit;
pub mod roll;
pub mod roll_windows;
#[cfg(feature = "cli")]
pub mod session;
