//! The commands that generate reference material from clap's definition of the command line.

pub mod completions;
pub mod man;
