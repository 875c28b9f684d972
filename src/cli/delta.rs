//! `rollsync delta`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use rollsync::{DeltaOptions, Signature};

use super::common::GlobalOptions;
use super::files::{self, Destination, OutputArguments};
use super::report::Report;
use super::{progress, values};

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync delta old.sig new.img new.delta
  ssh host rollsync signature old.img | rollsync delta - new.img > new.delta")]
pub struct Arguments {
    /// The signature of the old file, in the native or librsync format, or - for standard input
    sig: PathBuf,
    /// The new file or block device, or - for standard input
    new: PathBuf,
    /// The delta to write, in the format of the signature [default: standard output]
    delta: Option<PathBuf>,
    /// The zstd level of a native delta, up to 22; 0 disables compression [default: 3]
    #[arg(long, value_name = "LEVEL", value_parser = values::build_compress_level_parser())]
    compress_level: Option<u8>,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let start_time = Instant::now();
    let mut options = DeltaOptions::default();
    if let Some(level) = arguments.compress_level {
        options = options.compress_level(level);
    }
    let (signature, new) = files::create_input_pair(&arguments.sig, &arguments.new)?;
    let destination = Destination::new(arguments.delta.as_deref());
    let output = destination
        .create_output(&arguments.output)?
        .on_progress(progress::create_callback("matching", common.quiet));
    let stats = rollsync::delta(&Signature::read_from(signature)?, new, output, &options)?;
    Report::default()
        .with_delta(&stats)
        .print(common, &destination, start_time)
}
