//! `rollsync window`: what each subcommand computes, and when it writes it.

mod errors;
pub mod live;
mod many_keys;
mod memory;
mod plot;
mod random_rows;
mod selection;
mod subcommands;
