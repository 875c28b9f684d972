//! The options that every command accepts.

use std::num::NonZeroU16;

use clap::Args;

use super::values;

#[derive(Args, Default)]
#[command(next_help_heading = "General options")]
pub struct GlobalOptions {
    /// Use N threads [default: one per CPU core]
    #[arg(short = 'j', long, global = true, value_name = "N", value_parser = values::parse_thread_count)]
    pub threads: Option<NonZeroU16>,
    /// Print statistics when the command finishes
    #[arg(long, global = true)]
    pub stats: bool,
    /// Print results and errors as JSON, one object per line
    #[arg(long, global = true)]
    pub json: bool,
    /// Hide the progress bar; sync prints only errors, and search prints no results
    #[arg(short, long, global = true)]
    pub quiet: bool,
}
