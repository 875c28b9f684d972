//! `rollsync mirror pull`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::HumanBytes;
use rollsync::mirror::{Mirrors, PullOptions, Pulled};
use rollsync::sync::{Action, Differences, Event, Item};
use rollsync::{Printable, sync};
use serde_json::json;

use super::exclusion::ExcludeArguments;
use super::output::format_count;
use super::reporter::Reporter;
use crate::cli::failure::UsageError;
use crate::cli::files::{is_stdio_path, open_stdout};
use crate::cli::{entry, stdio};

#[derive(Args)]
pub struct PullArguments {
    /// The version to restore; NAME alone selects the latest
    #[arg(value_name = "NAME[@VERSION]")]
    name: String,
    /// The destination file, directory or block device, or - for standard output
    dest: PathBuf,
    /// Restore only this file or directory, given relative to the root of the version
    #[arg(long, value_name = "INSIDE")]
    path: Option<PathBuf>,
    /// Overwrite existing files whose content differs, or a block device
    #[arg(short, long)]
    force: bool,
    /// With -f, delete everything in DEST that the version lacks, even what the push excluded,
    /// unless --exclude protects it
    #[arg(long)]
    delete: bool,
    #[command(flatten)]
    exclusions: ExcludeArguments,
    /// Only show what would change
    #[arg(short = 'n', long)]
    dry_run: bool,
}

impl PullArguments {
    fn to_options(&self) -> Result<PullOptions> {
        let mut options = PullOptions::default();
        options.inside.clone_from(&self.path);
        options.force = self.force;
        options.delete = self.delete;
        options.rules = self.exclusions.to_rules()?;
        options.dry_run = self.dry_run;
        Ok(options)
    }
}

pub fn run_pull(
    mirrors: &Mirrors,
    arguments: &PullArguments,
    passphrase_file: Option<&Path>,
    reporter: &Reporter,
) -> Result<()> {
    let PullArguments { name, dest, .. } = arguments;
    ensure!(
        sync::Host::split(dest.as_ref()).is_none() || dest.exists(),
        UsageError("DEST must be a local path; if it contains a colon, put ./ before it")
    );
    let mut options = arguments.to_options()?;
    options
        .protected_paths
        .extend(passphrase_file.map(PathBuf::from));
    let is_json = reporter.is_json();
    let mut report_event = reporter.create_listener("pulling");
    let mut write_result = Ok(());
    let listener = |event| match event {
        Event::Item(item) if write_result.is_ok() => write_result = print_item(&item, is_json),
        _ => report_event(event),
    };
    let result = if is_stdio_path(dest) {
        mirrors.pull_to_writer(name, open_stdout()?, &options, listener)
    } else {
        mirrors.pull(name, dest, &options, listener)
    };
    drop(report_event);
    reporter.print_host_errors(mirrors);
    let pulled = result?;
    write_result.context("standard output")?;
    for finding in &pulled.findings {
        reporter.print_warning(format!("{finding}; run `rollsync mirror repair`"));
    }
    if !pulled.complete {
        reporter.print_incomplete_warning(&pulled.version);
    }
    ensure!(pulled.failures == 0, format_failure(&pulled, &options));
    let text = format_result(&pulled, &options);
    if is_stdio_path(dest) {
        reporter.print_result_to_stderr(&pulled, &text)
    } else {
        reporter.print_result(&pulled, &text)
    }
}

/// Prints a change that a dry run has found.
fn print_item(item: &Item, is_json: bool) -> io::Result<()> {
    let action = match item.action {
        Action::Deleted => "delete",
        _ if item.differences.has(Differences::NEW) => "create",
        Action::Kept => "update",
        Action::Transferred | Action::Created | Action::Linked => "replace",
    };
    if is_json {
        let object = entry::add_item_fields(json!({ "action": action }), item);
        writeln!(stdio::stdout(), "{object}")
    } else {
        writeln!(stdio::stdout(), "{action:7}  {}", Printable(&item.path))
    }
}

fn format_failure(pulled: &Pulled, options: &PullOptions) -> String {
    let outcome = match pulled.deleted {
        _ if options.dry_run => "would not be restored completely",
        0 if options.delete => "was not restored completely, and nothing was deleted",
        _ => "was not restored completely",
    };
    let errors = format_count(pulled.failures, "error");
    format!("{} {outcome}; see the {errors} above", pulled.version)
}

fn format_result(pulled: &Pulled, options: &PullOptions) -> String {
    let Pulled {
        version, deleted, ..
    } = pulled;
    let files = format_count(pulled.files, "file");
    let fetched = HumanBytes(pulled.fetched_bytes);
    match (options.dry_run, options.delete) {
        (true, true) => format!("{version}: would restore {files}, and delete {deleted}"),
        (true, false) => format!("{version}: would restore {files}"),
        (false, true) => {
            format!("{version}: restored {files}, deleted {deleted}, and fetched {fetched}")
        }
        (false, false) => format!("{version}: restored {files}, and fetched {fetched}"),
    }
}
