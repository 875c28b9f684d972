//! The command line: arguments, printing, progress, the environment and exit codes.

mod allocator;
mod common;
mod delta;
mod diff;
mod entry;
mod failure;
mod files;
mod hosts;
mod inspect;
mod logging;
mod mirror;
mod patch;
mod place;
mod process;
mod progress;
mod rdiff;
mod records;
mod reference;
mod report;
mod search;
mod serve;
mod signals;
mod signature;
mod stdio;
mod suggestion;
mod sync;
mod values;
mod window;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use common::GlobalOptions;
use reference::{completions, man};
use sync::{Dialect, ExitStatus};

const FAILURE_STATUS: u8 = 1;
const USAGE_STATUS: u8 = 2;
/// grep's status for every error.
const SEARCH_ERROR_STATUS: u8 = 2;
const LATE_ROWS_STATUS: u8 = 3;

/// Verified file transfer, binary deltas and mirrors, fixed-string search, and sliding windows
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    before_help = "\
Examples:
  rollsync sync -a photos/ host:backup/       # copy a directory tree, as rsync does
  rollsync signature old.img old.sig          # on the host with the old file
  rollsync delta old.sig new.img new.delta    # on the host with the new file
  rollsync patch old.img new.delta new.img    # on the host with the old file",
    after_help = "Set ROLLSYNC_LOG=debug to print diagnostics on standard error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: GlobalOptions,
}

// Building the arguments of all commands would double the run time for a small file.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Write the block checksums of an old file, as input for `delta`
    Signature(signature::Arguments),
    /// Compute a delta from the signature of an old file and a new file
    Delta(delta::Arguments),
    /// Rebuild the new file from the old file and a delta, and verify it
    Patch(patch::Arguments),
    /// Compute a delta from the old and the new file; it is smaller than that of `delta`
    Diff(diff::Arguments),
    /// Describe a signature or delta in the native or librsync format
    Inspect(inspect::Arguments),
    /// Synchronise files and directories, locally or over ssh, with rsync's flags
    Sync(sync::Arguments),
    /// Run the server that `sync` and `mirror` start on a remote host over ssh
    Serve(serve::Arguments),
    /// Search files for one to many millions of fixed strings, as grep -F does
    Search(Box<search::Arguments>),
    /// Compute sliding-window aggregates over logs and tables
    Window(Box<window::Arguments>),
    /// Assign keys or blocks to hosts by rendezvous hashing
    Place(place::Arguments),
    /// Store versions of files and directories, replicated on several hosts
    Mirror(mirror::Arguments),
    /// Print a shell completion script
    Completions(completions::Arguments),
    /// Print the manual page for all commands
    Man(man::Arguments),
}

pub fn main() -> ExitCode {
    logging::init_logger();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let program = arguments.first().map(Path::new);
    let status = match program.and_then(Path::file_name) {
        Some(name) if name == "rdiff" => rdiff::main(),
        Some(name) if name == "rsync" => {
            run_command_line(&sync::convert_rsync_arguments(arguments), Dialect::Rsync)
        }
        // A client's `--rsync-path` names rollsync itself.
        _ if is_rsync_server_command(&arguments) => {
            run_command_line(&sync::convert_rsync_arguments(arguments), Dialect::Rsync)
        }
        _ => run_command_line(&arguments, Dialect::Rollsync),
    };
    log::debug!("exiting with status {status}");
    status.into()
}

/// Returns true if only global options, such as `-j 1`, precede `--server`.
fn is_rsync_server_command(arguments: &[OsString]) -> bool {
    let is_option = |word: &&OsString| matches!(word.as_encoded_bytes(), [b'-' | b'0'..=b'9', ..]);
    let mut options = arguments.iter().skip(1).take_while(is_option);
    options.any(|option| option == "--server")
}

/// Parses `arguments`, runs the command, reports its error and returns the exit status.
fn run_command_line(arguments: &[OsString], dialect: Dialect) -> u8 {
    let Cli { command, common } = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(mut error) if error.use_stderr() => {
            suggestion::add_command_suggestion(&mut error);
            return report_parser_error(&error, arguments, dialect);
        }
        Err(help_or_version) => {
            stdio::print_parser_message(&help_or_version);
            return 0;
        }
    };
    let Err(error) = run_command(&command, &common, dialect) else {
        return 0;
    };
    if let Some(&failure::ReportedError(status)) = error.downcast_ref() {
        return status;
    }
    failure::report_error(&error, "rollsync", common.json);
    if matches!(command, Command::Search(_)) {
        SEARCH_ERROR_STATUS
    } else if failure::is_usage_error(&error) {
        USAGE_STATUS
    } else if error.is::<window::LateRowsError>() {
        LATE_ROWS_STATUS
    } else {
        FAILURE_STATUS
    }
}

fn run_command(command: &Command, common: &GlobalOptions, dialect: Dialect) -> Result<()> {
    process::configure_process(common).map_err(|error| match command {
        Command::Sync(arguments) => sync::report_setup_error(&error, arguments, common, dialect),
        _ => error,
    })?;
    match command {
        Command::Signature(arguments) => signature::run(arguments, common),
        Command::Delta(arguments) => delta::run(arguments, common),
        Command::Patch(arguments) => patch::run(arguments, common),
        Command::Diff(arguments) => diff::run(arguments, common),
        Command::Inspect(arguments) => inspect::run(arguments, common),
        Command::Sync(arguments) if arguments.is_help_request() => {
            print_sync_help();
            Ok(())
        }
        Command::Sync(arguments) => sync::run(arguments, common, dialect),
        Command::Serve(arguments) => serve::run(arguments),
        Command::Search(arguments) => search::run(arguments, common),
        Command::Window(arguments) => window::run(arguments, common),
        Command::Place(arguments) => place::run(arguments, common),
        Command::Mirror(arguments) => mirror::run(arguments, common),
        Command::Completions(arguments) => completions::run(arguments, Cli::command()),
        Command::Man(_) => man::run(Cli::command()),
    }
}

fn print_sync_help() {
    if let Err(help) = Cli::try_parse_from(["rollsync", "sync", "--help"]) {
        stdio::print_parser_message(&help);
    }
}

/// Reports `arguments` that clap rejected, and returns the exit status.
fn report_parser_error(error: &clap::Error, arguments: &[OsString], dialect: Dialect) -> u8 {
    // The parser stops at the first error, which may come before `--json`.
    let mut options = arguments.iter().take_while(|argument| *argument != "--");
    let is_json = options.any(|option| option == "--json");
    let is_sync = is_sync_command(arguments);
    if is_json {
        let error = anyhow::Error::msg(failure::summarize_parser_error(error));
        failure::report_error(&error, "rollsync", true);
    } else if is_sync {
        sync::print_parser_error(error, dialect);
    } else {
        stdio::print_parser_message(error);
    }
    if is_sync {
        ExitStatus::USAGE.code()
    } else {
        USAGE_STATUS
    }
}

fn is_sync_command(arguments: &[OsString]) -> bool {
    let command = Cli::command().ignore_errors(true);
    let matches = command.try_get_matches_from(arguments);
    matches.is_ok_and(|matches| matches.subcommand_name() == Some("sync"))
}
