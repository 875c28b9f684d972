//! `rollsync window`: arguments, output and dispatch. The computation is in the library's
//! `window::engine`.

mod aggregates;
mod axis;
mod best;
mod burn;
mod condition;
mod driver;
mod errors;
mod hop_session;
mod io_options;
mod limit;
mod page;
mod page_writer;
mod plot;
#[cfg(feature = "redis")]
mod redis_limiter;
mod roll;
mod series;
mod table;

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::cli::allocator;
use crate::cli::common::GlobalOptions;
pub use errors::LateRowsError;

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync window roll --last 5m --agg mean:latency,p99:latency metrics.csv
  rollsync window hop --size 24h --every 3m --agg count,distinct:host access.log
  tail -f access.log | rollsync window burn --slo 99.9 --bad 'status>=500'")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Roll(roll::Arguments),
    Hop(hop_session::HopArguments),
    Session(hop_session::SessionArguments),
    Best(best::Arguments),
    Limit(limit::Arguments),
    Burn(burn::Arguments),
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    allocator::exit_when_out_of_memory(errors::MEMORY_HINT, 1, common.json);
    allocator::retain_freed_buffers();
    match &arguments.command {
        Command::Roll(arguments) => roll::run(arguments, common),
        Command::Hop(arguments) => hop_session::run_hop(arguments, common),
        Command::Session(arguments) => hop_session::run_session(arguments, common),
        Command::Best(arguments) => best::run(arguments, common),
        Command::Limit(arguments) => limit::run(arguments, common),
        Command::Burn(arguments) => burn::run(arguments, common),
    }
}
