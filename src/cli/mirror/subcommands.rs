//! Converts the arguments of each subcommand to a library call, and prints the result.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use rollsync::mirror::{Access, ErrorKind, Mirrors, Tidied};
use serde_json::json;

use super::access::build_access;
use super::arguments::{Arguments, Command};
use super::diff::run_diff;
use super::forget::run_forget;
use super::init::run_init;
use super::members::{build_members, retry_if_hosts_change, warn_about_weights};
use super::output;
use super::passphrase::PassphraseSource;
use super::pull::run_pull;
use super::push::run_push;
use super::reporter::Reporter;
use crate::cli::failure::ReportedError;
use crate::cli::hosts::HostAttributes;
use crate::cli::{GlobalOptions, entry, stdio};

pub fn run_subcommand(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let reporter = &Reporter::new(common);
    let access = &build_access(arguments);
    let passphrase_file = arguments.passphrase_file.as_deref();
    let passphrase = PassphraseSource::for_store(passphrase_file);
    let open_store = || open_store(&arguments.config, access, passphrase);
    match &arguments.command {
        Command::Init(init) => run_init(&arguments.config, init, access, passphrase, reporter),
        Command::Push(push) => run_push(open_store()?, push, access, reporter),
        Command::Pull(pull) => run_pull(&open_store()?, pull, passphrase_file, reporter),
        Command::Diff { old, new } => run_diff(&open_store()?, old, new, reporter),
        Command::List { name } => run_list(&open_store()?, name.as_deref(), reporter),
        Command::Status => run_status(&open_store()?, reporter),
        Command::Verify { deep } => run_verify(open_store()?, *deep, access, reporter),
        Command::Repair => run_repair(open_store()?, access, reporter),
        Command::Prune { compact } => run_prune(open_store()?, *compact, access, reporter),
        Command::Passphrase {
            new_passphrase_file,
        } => {
            let source = PassphraseSource::for_change(new_passphrase_file.as_deref());
            run_passphrase(open_store()?, source, reporter)
        }
        Command::Add { host, traits } => run_add(open_store()?, host, traits, access, reporter),
        Command::Remove { name } => run_remove(open_store()?, name, reporter),
        Command::Forget(forget) => run_forget(&open_store()?, forget, reporter),
    }
}

fn open_store(config_path: &Path, access: &Access, source: PassphraseSource) -> Result<Mirrors> {
    match Mirrors::open(config_path, access) {
        Err(error) if error.kind() == ErrorKind::Passphrase => {
            let passphrase = source.read_or_prompt(false, &error.to_string())?;
            Ok(Mirrors::open_with_passphrase(
                config_path,
                access,
                &passphrase,
            )?)
        }
        result => Ok(result?),
    }
}

fn run_passphrase(
    mut mirrors: Mirrors,
    source: PassphraseSource,
    reporter: &Reporter,
) -> Result<()> {
    ensure!(
        mirrors.config().encrypted,
        "the store is not encrypted, and only `rollsync mirror init` can choose that"
    );
    mirrors.change_passphrase(&source.read_or_prompt(true, "the new passphrase is missing")?)?;
    reporter.print_host_errors(&mirrors);
    reporter.print_result(&json!({ "changed": true }), "the passphrase is changed")
}

fn run_list(mirrors: &Mirrors, selector: Option<&str>, reporter: &Reporter) -> Result<()> {
    let result = print_listing(mirrors, selector, reporter);
    reporter.print_host_errors(mirrors);
    result
}

fn print_listing(mirrors: &Mirrors, selector: Option<&str>, reporter: &Reporter) -> Result<()> {
    let mut stdout = BufWriter::new(stdio::stdout());
    let time_zone = TimeZone::system();
    let write_result = match selector {
        Some(version) if version.contains('@') => {
            let mut write_result = Ok(());
            mirrors.entries(version, |item| {
                if write_result.is_err() {
                    return;
                }
                write_result = if reporter.is_json() {
                    writeln!(stdout, "{}", entry::add_item_fields(json!({}), &item))
                } else {
                    writeln!(stdout, "{}", output::format_entry(&item, &time_zone))
                };
            })?;
            write_result
        }
        name if reporter.is_json() => mirrors
            .versions(name)?
            .iter()
            .try_for_each(|version| writeln!(stdout, "{}", output::version_to_json(version))),
        name => {
            let table = output::format_versions(&mirrors.versions(name)?, &time_zone);
            write!(stdout, "{table}")
        }
    };
    write_result
        .and_then(|()| stdout.flush())
        .context("standard output")
}

fn run_status(mirrors: &Mirrors, reporter: &Reporter) -> Result<()> {
    warn_if_config_is_stale(mirrors, reporter);
    let status = mirrors.status()?;
    reporter.print_result(&status, &output::format_status(&status))
}

fn run_verify(
    mut mirrors: Mirrors,
    deep: bool,
    access: &Access,
    reporter: &Reporter,
) -> Result<()> {
    let verify =
        |mirrors: &mut Mirrors| mirrors.verify(deep, reporter.create_progress_bar("reading"));
    let findings = retry_if_hosts_change(
        &mut mirrors,
        access,
        reporter,
        "verify",
        verify,
        Vec::is_empty,
    )?;
    warn_if_config_is_stale(&mirrors, reporter);
    let text = output::format_verify_result(&findings, deep);
    reporter.print_result(&json!({ "findings": findings }), &text)?;
    ensure!(findings.is_empty(), ReportedError(1));
    Ok(())
}

fn run_repair(mut mirrors: Mirrors, access: &Access, reporter: &Reporter) -> Result<()> {
    let repair = |mirrors: &mut Mirrors| mirrors.repair(reporter.create_progress_bar("repairing"));
    let is_final = |summary: &Tidied| summary.findings.is_empty();
    let summary =
        retry_if_hosts_change(&mut mirrors, access, reporter, "repair", repair, is_final)?;
    reporter.print_result(&summary, &output::format_repair_result(&summary))?;
    ensure!(
        summary.findings.is_empty(),
        "the repair could not fix {}",
        output::format_count(summary.findings.len() as u64, "finding")
    );
    Ok(())
}

fn run_prune(
    mut mirrors: Mirrors,
    compact: bool,
    access: &Access,
    reporter: &Reporter,
) -> Result<()> {
    let prune = |mirrors: &mut Mirrors| {
        let progress = reporter.create_progress_bar("pruning");
        if compact {
            mirrors.compact(progress)
        } else {
            mirrors.prune(progress)
        }
    };
    let summary = retry_if_hosts_change(&mut mirrors, access, reporter, "prune", prune, |_| true)?;
    reporter.print_result(&summary, &output::format_prune_result(&summary))
}

fn run_add(
    mut mirrors: Mirrors,
    assignment: &(String, String),
    traits: &HostAttributes,
    access: &Access,
    reporter: &Reporter,
) -> Result<()> {
    let (name, _) = assignment;
    let assignments = std::slice::from_ref(assignment);
    let member = build_members(assignments, traits, &mirrors.config().hosts)?.remove(0);
    let is_s3 = member.location.starts_with("s3://");
    let movement = mirrors.add(member, access)?;
    if is_s3 && !mirrors.config().encrypted {
        reporter.print_warning("the store is not encrypted, so the S3 service can read its files");
    }
    warn_about_weights(&mirrors, reporter)?;
    reporter.print_host_errors(&mirrors);
    let text = format!("added {name}; {}", output::format_movement(&movement));
    reporter.print_result(&movement, &text)
}

fn run_remove(mut mirrors: Mirrors, name: &str, reporter: &Reporter) -> Result<()> {
    let movement = mirrors.remove(name)?;
    reporter.print_host_errors(&mirrors);
    let text = format!(
        "{name} is leaving; {}, and then remove it",
        output::format_movement(&movement)
    );
    reporter.print_result(&movement, &text)
}

fn warn_if_config_is_stale(mirrors: &Mirrors, reporter: &Reporter) {
    if let Err(error) = mirrors.check_is_current() {
        reporter.print_warning(error);
    }
}
