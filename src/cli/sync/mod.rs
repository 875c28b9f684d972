//! `rollsync sync`. The library interprets rsync's flags; this module prints and sets the status.

mod bar;
mod console;
mod deadline;
mod dialect;
mod early_exit;
mod exit_status;
mod information;
mod item_lines;
mod json;
mod log_file;
mod notice_lines;
mod progress_lines;
mod reporter;
mod server;
mod text;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use clap::{ArgAction, Args};
use rollsync::internal::{Environment, RsyncArguments, Settings, is_server_request};
use rollsync::sync::{Direction, Shell};

use super::common::GlobalOptions;
use super::failure::{self, ReportedError};
use super::{process, signals};
pub use dialect::Dialect;
pub use early_exit::print_parser_error;
pub use exit_status::ExitStatus;
use exit_status::RunFailure;
use reporter::Reporter;

#[derive(Args)]
#[group(skip)]
#[command(
    override_usage = "rollsync sync [OPTIONS] SRC... DEST",
    before_help = "\
Examples:
  rollsync sync -a photos/ /mnt/backup/photos          # copy the contents of photos
  rollsync sync -av --delete site/ me@host:/var/www    # push, and delete extraneous files
  rollsync sync -aP host:disk.img .                    # pull only the changed blocks
  rollsync sync -a --link-dest=../monday ~/ tuesday    # snapshot, hard-linking unchanged files",
    after_help = "Most switches have --no- forms, as in -a --no-o or --no-times. Exit statuses are rsync's: \
        0 for success, 23 if some files failed, 24 if some vanished, and others if the run stopped.",
    version,
    disable_help_flag = true,
    args_override_self = true
)]
pub struct Arguments {
    #[command(flatten)]
    rsync: RsyncArguments,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

impl Arguments {
    pub fn is_help_request(&self) -> bool {
        self.rsync.is_help_request()
    }
}

/// Converts the command line of a link named `rsync` to the equivalent one for `rollsync`.
pub fn convert_rsync_arguments(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_sync = match &arguments[1..] {
        // A client's `--remote-path` names the link, unless `serve` is a path to list.
        [only] if only == "serve" => io::stdin().is_terminal() || Path::new(only).exists(),
        _ => true,
    };
    arguments[0] = "rollsync".into();
    if is_sync {
        arguments.insert(1, "sync".into());
    }
    arguments
}

/// Prints and logs an error that precedes the run. Returns the error that sets the exit status.
pub fn report_setup_error(
    error: &anyhow::Error,
    arguments: &Arguments,
    common: &GlobalOptions,
    dialect: Dialect,
) -> anyhow::Error {
    let status = early_exit::report_setup_error(error, &arguments.rsync, common, dialect);
    ReportedError(status.code()).into()
}

pub fn run(arguments: &Arguments, common: &GlobalOptions, dialect: Dialect) -> Result<()> {
    if information::print_if_requested(&arguments.rsync, dialect) {
        return Ok(());
    }
    if is_server_request(&arguments.rsync) {
        return run_server(arguments);
    }
    early_exit::install_out_of_memory_report(&arguments.rsync, common, dialect);
    let (settings, mut reporter) = prepare_run(arguments, common, dialect)
        .map_err(|error| report_setup_error(&error, arguments, common, dialect))?;
    let Some(RunFailure { status, message }) = run_transfer(settings, &mut reporter) else {
        return Ok(());
    };
    for line in dialect.format_exit(status, &message) {
        reporter.print_error_line(&line);
    }
    if common.json {
        failure::report_error(&anyhow::Error::msg(message), "rollsync", true);
    }
    Err(ReportedError(status.code()).into())
}

fn run_server(arguments: &Arguments) -> Result<()> {
    let status = match server::Server::prepare(&arguments.rsync, read_environment()) {
        Ok(server) => server.run(),
        Err(error) => Some(server::report_setup_error(&error)),
    };
    status.map_or(Ok(()), |status| Err(ReportedError(status.code()).into()))
}

fn read_environment() -> Environment {
    let mut shell = Shell::default();
    if let Some(command) = process::get_remote_shell() {
        shell.command = command;
    }
    Environment {
        shell,
        read_umask: process::read_umask,
        get_variable: |name| std::env::var_os(name),
        prompt_password: || rpassword::prompt_password("Password: "),
    }
}

fn prepare_run(
    arguments: &Arguments,
    common: &GlobalOptions,
    dialect: Dialect,
) -> Result<(Settings, Reporter)> {
    let mut settings = match dialect {
        Dialect::Rollsync => Settings::resolve(&arguments.rsync, read_environment())?,
        Dialect::Rsync => Settings::resolve_for_link(&arguments.rsync, read_environment())?,
    };
    let reporter = Reporter::new(&settings, common, dialect)?;
    reporter.request_events(&mut settings.options);
    Ok((settings, reporter))
}

/// Runs the transfer and prints its events. Returns `None` if it succeeds completely.
fn run_transfer(settings: Settings, reporter: &mut Reporter) -> Option<RunFailure> {
    let Settings {
        request,
        options,
        display,
        ..
    } = settings;
    log::debug!(
        "starting sync: direction {:?}, list only {}, dry run {}, check {:?}, delete {:?}",
        display.direction,
        display.is_list_only,
        options.dry_run,
        options.check,
        options.delete
    );
    process::raise_descriptor_limit();
    let interrupt_flag = signals::register_interrupt_flag();
    let deadline = match deadline::Deadline::start(display.stop_time, &interrupt_flag) {
        Ok(deadline) => deadline,
        Err(failure) => return Some(failure),
    };
    if display.direction == Some(Direction::Push) {
        // Only the server can report which files it has committed, so ssh must survive the signal.
        signals::block_interrupt_in_children();
    }
    let request = request.interrupted_by(Arc::clone(&interrupt_flag));
    let result = request.run(&options, |event| {
        reporter.print_event(&event);
        // A copy continues without its output, but the output is the only result of a listing.
        if display.is_list_only && reporter.has_write_error() {
            interrupt_flag.store(true, Relaxed);
        }
    });
    if let Ok(summary) = &result {
        reporter.print_summary(summary);
    }

    let write_error = reporter.take_write_error();
    let write_error_kind = write_error.as_ref().map(io::Error::kind);
    let is_broken_pipe = write_error_kind == Some(io::ErrorKind::BrokenPipe);
    match result {
        _ if is_broken_pipe && display.is_list_only => None,
        Err(_) if deadline.has_expired() => Some(RunFailure::from_deadline()),
        // The signal may also have ended ssh, which would be reported as a connection error.
        Err(_) if write_error.is_none() && interrupt_flag.load(Relaxed) => {
            Some(RunFailure::from_interrupt())
        }
        Err(error) => Some(RunFailure::from_error(&error)),
        Ok(summary) => RunFailure::from_summary(&summary).or_else(|| {
            let write_error = write_error.filter(|_| !is_broken_pipe)?;
            Some(RunFailure::from_write_error(&write_error))
        }),
    }
}
