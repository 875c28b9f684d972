//! `rollsync diff`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use rollsync::{DiffOptions, Error, ErrorKind, tree};

use super::common::GlobalOptions;
use super::failure::{self, UsageError};
use super::files::{self, Destination, OutputArguments};
use super::report::Report;
use super::values::{self, FormatName};
use super::{progress, signals};

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync diff app-1.0 app-1.1 update.delta
  rollsync diff release-1.0/ release-1.1/ update.delta               # two directories
  rollsync diff --compress-level 19 app-1.0 app-1.1 update.delta    # slower and smaller")]
pub struct Arguments {
    /// The old file, block device or directory, or - for standard input
    old: PathBuf,
    /// The new file, block device or directory, or - for standard input
    new: PathBuf,
    /// The delta to write [default: standard output]
    delta: Option<PathBuf>,
    /// The format of the delta; only native deltas are compressed and can be verified
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: FormatName,
    /// The zstd level of a native delta, up to 22; 0 disables compression [default: 6]
    #[arg(long, value_name = "LEVEL", value_parser = values::build_compress_level_parser())]
    compress_level: Option<u8>,
    /// Treat archives and executables as plain bytes; a file's delta then has format version 1
    #[arg(long)]
    no_transforms: bool,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let start_time = Instant::now();
    let mut options = DiffOptions::default()
        .format(arguments.format.into())
        .transforms(!arguments.no_transforms);
    if let Some(level) = arguments.compress_level {
        ensure!(
            level == 0 || arguments.format == FormatName::Native,
            UsageError(
                "--compress-level must be 0 with --format librsync, which is never compressed"
            )
        );
        options = options.compress_level(level);
    }
    let (old, new) = files::create_input_pair(&arguments.old, &arguments.new)?;
    let destination = Destination::new(arguments.delta.as_deref());
    let output = destination
        .create_output(&arguments.output)?
        .on_progress(progress::create_callback("comparing", common.quiet));
    if are_directories(&arguments.old, &arguments.new)? {
        let summary = tree::diff(&arguments.old, &arguments.new, output, &options)?;
        for path in &summary.skipped_paths {
            failure::report_path_warning(
                path,
                "skipped: a delta carries no devices or sockets",
                common,
            );
        }
        return Report::default()
            .with_tree_delta(&summary.stats, summary.manifest_len, summary.changes)
            .print(common, &destination, start_time);
    }
    signals::install_truncation_handler([&arguments.old, &arguments.new], common.json);
    let stats = rollsync::diff(old, new, output, &options)?;
    Report::default()
        .with_delta(&stats)
        .print(common, &destination, start_time)
}

/// Returns true if both paths are directories, and fails if only one is.
fn are_directories(old: &Path, new: &Path) -> Result<bool> {
    let other = match (files::is_directory(old), files::is_directory(new)) {
        (true, false) => new,
        (false, true) => old,
        (is_directory, _) => return Ok(is_directory),
    };
    if !files::is_stdio_path(other) {
        other.metadata().map_err(|cause| Error::at(other, cause))?;
    }
    let message =
        "not a directory, but the other input is one; compare two files or two directories";
    Err(Error::at(
        files::get_input_name(other),
        ErrorKind::InvalidOption(message.into()),
    )
    .into())
}
