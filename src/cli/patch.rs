//! `rollsync patch`.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use clap::Args;
use rollsync::tree::{self, TreeState};
use rollsync::{Format, Output, PatchOptions};

use super::common::GlobalOptions;
use super::failure::{self, UsageError};
use super::files::{self, Destination, OutputArguments};
use super::report::Report;
use super::{progress, values};

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync patch old.img new.delta new.img
  rollsync patch -f disk.img new.delta disk.img    # replaces disk.img atomically
  rollsync patch app-1.0/ update.delta app-1.1/    # builds a new directory
  rollsync patch -f app/ update.delta app/         # updates a directory in place
  rollsync patch --check app/ update.delta")]
pub struct Arguments {
    /// The old file, block device or directory; it cannot be a pipe
    old: PathBuf,
    /// The delta, in the native or librsync format, or - for standard input
    delta: PathBuf,
    /// The new file or directory to write; with -f it may be OLD [default: standard output]
    out: Option<PathBuf>,
    /// Fail if the new file, or the files of the new directory in total, exceed SIZE, such as 4096, 500M or 2GiB
    #[arg(long, value_name = "SIZE", value_parser = values::parse_size)]
    max_size: Option<u64>,
    /// Allow a librsync delta, which cannot be verified, to replace OLD; requires -f
    #[arg(long)]
    unverified_in_place: bool,
    /// Verify that the delta applies, and write nothing
    #[arg(long)]
    check: bool,
    /// In a directory, apply the delta's owners, groups and set-ID bits; only for a trusted delta
    #[arg(long)]
    set_owners: bool,
    #[command(flatten)]
    output: OutputArguments,
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let start_time = Instant::now();
    if files::is_directory(&arguments.old) {
        return patch_tree(arguments, common, start_time);
    }
    let mut options =
        PatchOptions::default().allow_unverified_in_place(arguments.unverified_in_place);
    if let Some(max_size) = arguments.max_size {
        options = options.max_size(max_size);
    }
    let (old, delta) = files::create_input_pair(&arguments.old, &arguments.delta)?;
    let destination = Destination::new(arguments.out.as_deref());
    let output = if arguments.check {
        Output::writer(io::sink())
    } else {
        destination.create_output(&arguments.output)?
    };
    let output = output.on_progress(progress::create_callback("patching", common.quiet));
    let stats = rollsync::patch(old, delta, output, &options)?;
    let report = Report::default()
        .with_delta(&stats)
        .with("verified", stats.format == Format::Native);
    if !arguments.check {
        return report.print(common, &destination, start_time);
    }
    if stats.format != Format::Native {
        let message =
            "a librsync delta has no digest, so only its structure and offsets are checked";
        failure::report_path_warning(files::get_input_name(&arguments.delta), message, common);
    }
    report.print(
        common,
        &Destination::Path(arguments.old.clone()),
        start_time,
    )
}

fn patch_tree(arguments: &Arguments, common: &GlobalOptions, start_time: Instant) -> Result<()> {
    let mut options = tree::PatchOptions::default()
        .overwrite(arguments.output.force)
        .fsync(!arguments.output.no_fsync)
        .set_owners(arguments.set_owners);
    if let Some(max_size) = arguments.max_size {
        options = options.max_size(max_size);
    }
    let old = &arguments.old;
    let delta = files::create_input(&arguments.delta)?;
    let out = (arguments.out.as_deref()).filter(|path| !files::is_stdio_path(path));
    let summary = match out {
        _ if arguments.check => tree::check(old, delta, out, &options)?,
        Some(out) => tree::patch(old, delta, out, &options)?,
        None => bail!(UsageError(
            "OLD is a directory, so OUT must name the new directory; to update OLD in place, repeat it and add -f"
        )),
    };
    let out = out.unwrap_or(old);
    for path in &summary.modified_paths {
        let message = "modified or missing; left as it is, as the delta does not need it";
        failure::report_path_warning(path, message, common);
    }
    let state = match summary.initial_state {
        TreeState::Unpatched => "unpatched",
        TreeState::Interrupted => "interrupted",
        TreeState::Patched => "patched",
    };
    let count = summary.withheld_set_id_count;
    if summary.initial_state == TreeState::Patched {
        failure::report_path_warning(out, "already patched", common);
    } else if count > 0 {
        let message = format!("entries whose set-ID bits need --set-owners: {count}");
        failure::report_path_warning(out, &message, common);
    }
    if arguments.check && summary.initial_state == TreeState::Interrupted {
        failure::report_path_warning(out, "interrupted; run the patch again to finish it", common);
    }
    Report::default()
        .with("initial_state", state)
        .with("new_bytes", summary.new_len)
        .with_changes(summary.changes)
        .with("left_modified", summary.modified_paths.len())
        .with("verified", summary.modified_paths.is_empty())
        .print(common, &Destination::Path(out.into()), start_time)
}
