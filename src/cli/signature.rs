//! `rollsync signature`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use rollsync::{LibrsyncSums, SignatureOptions, StrongHash, SumSize, WeakSum};

use super::common::GlobalOptions;
use super::failure::UsageError;
use super::files::{self, Destination, OutputArguments};
use super::progress;
use super::report::Report;
use super::values::{self, FormatName};

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync signature old.img old.sig
  ssh host rollsync signature /srv/old.img > old.sig
  rollsync signature --format librsync old.img old.sig    # for rdiff")]
pub struct Arguments {
    /// The old file or block device, or - for standard input
    old: PathBuf,
    /// The signature to write [default: standard output]
    sig: Option<PathBuf>,
    /// The block size, such as 4096, 4k or 4KiB [default: derived from the file size]
    #[arg(short, long, value_name = "SIZE", value_parser = values::parse_block_size)]
    block_size: Option<usize>,
    /// Derive the hash key from TEXT instead of a random value, for a reproducible signature
    #[arg(long, value_name = "TEXT")]
    seed: Option<OsString>,
    /// The format of the signature and its deltas; only native deltas can be verified
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: FormatName,
    #[command(flatten)]
    output: OutputArguments,
    #[command(flatten, next_help_heading = "Options for --format librsync")]
    checksums: ChecksumArguments,
}

// The checksum options of `rdiff`. A doc comment would replace the command's help.
#[derive(Args, Default, PartialEq)]
pub struct ChecksumArguments {
    /// The strong hash algorithm [default: blake2]
    #[arg(short = 'H', long, value_enum, value_name = "ALG", ignore_case = true)]
    hash: Option<HashName>,
    /// The rolling checksum algorithm [default: rabinkarp]
    #[arg(short = 'R', long, value_enum, value_name = "ALG", ignore_case = true)]
    rollsum: Option<RollsumName>,
    /// Truncate each strong hash to BYTES; 0 keeps all bytes, and -1 the safe minimum [default: 0]
    #[arg(short = 'S', long, value_name = "BYTES", allow_negative_numbers = true, value_parser = values::parse_c_integer::<i64>)]
    sum_size: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum HashName {
    Blake2,
    Md4,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum RollsumName {
    Rabinkarp,
    Rollsum,
}

impl ChecksumArguments {
    pub fn to_librsync_sums(&self) -> LibrsyncSums {
        LibrsyncSums {
            weak: match self.rollsum {
                Some(RollsumName::Rollsum) => WeakSum::Rollsum,
                Some(RollsumName::Rabinkarp) | None => WeakSum::RabinKarp,
            },
            strong: match self.hash {
                Some(HashName::Md4) => StrongHash::Md4,
                Some(HashName::Blake2) | None => StrongHash::Blake2,
            },
            size: match self.sum_size.unwrap_or(0) {
                0 => SumSize::Whole,
                -1 => SumSize::Least,
                len => SumSize::Bytes(len.try_into().unwrap_or(usize::MAX)),
            },
        }
    }
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let start_time = Instant::now();
    let mut options = SignatureOptions::default();
    if let Some(block_size) = arguments.block_size {
        options = options.block_size(block_size);
    }
    if let Some(seed) = &arguments.seed {
        ensure!(
            arguments.format == FormatName::Native,
            UsageError("--format librsync has no hash key, so it takes no --seed")
        );
        options = options.seed(seed.as_encoded_bytes());
    }
    match arguments.format {
        FormatName::Librsync => options = options.librsync(arguments.checksums.to_librsync_sums()),
        FormatName::Native => ensure!(
            arguments.checksums == ChecksumArguments::default(),
            UsageError("-H, -R and -S need --format librsync")
        ),
    }
    let destination = Destination::new(arguments.sig.as_deref());
    let output = destination
        .create_output(&arguments.output)?
        .on_progress(progress::create_callback("signing", common.quiet));
    let stats = rollsync::signature(files::create_input(&arguments.old)?, output, &options)?;
    Report::from_signature_stats(&stats).print(common, &destination, start_time)
}
