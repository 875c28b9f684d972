//! Reports the failures that the reporter cannot: invalid arguments and failed allocations.

use std::os::unix::ffi::OsStrExt;

use rollsync::Printable;
use rollsync::internal::{ArgumentError, RsyncArguments};

use super::dialect::Dialect;
use super::exit_status::ExitStatus;
use super::log_file::LogFile;
use crate::cli::allocator::FailureReport;
use crate::cli::common::GlobalOptions;
use crate::cli::{failure, stdio};

const OUT_OF_MEMORY_MESSAGE: &str =
    "out of memory; raise the memory limit, or use fewer rules or a shorter file list";

/// Prints an `error` from clap.
pub fn print_parser_error(error: &clap::Error, dialect: Dialect) {
    match dialect {
        Dialect::Rollsync => stdio::print_parser_message(error),
        Dialect::Rsync => {
            let message = failure::summarize_parser_error(error);
            let lines = dialect.format_exit(ExitStatus::USAGE, &message);
            failure::print_stderr_line(&lines.join("\n"));
        }
    }
}

/// Prints and logs an `error` that precedes the run, and returns its exit status.
pub fn report_setup_error(
    error: &anyhow::Error,
    arguments: &RsyncArguments,
    common: &GlobalOptions,
    dialect: Dialect,
) -> ExitStatus {
    let cause = error.downcast_ref().map(ArgumentError::cause);
    let status = cause.map_or(ExitStatus::USAGE, ExitStatus::from);
    let lines = dialect.format_exit(status, &crate::cli::failure::format_chain(error));
    if let Some(mut log_file) = open_log_file(arguments) {
        let _ = lines.iter().try_for_each(|line| log_file.write_line(line));
    }
    if common.json {
        failure::report_error(error, "rollsync", true);
    } else {
        failure::print_stderr_line(&lines.join("\n"));
    }
    status
}

/// Makes a failed allocation, as under `ulimit -v`, end the run with an error instead of an abort.
pub fn install_out_of_memory_report(
    arguments: &RsyncArguments,
    common: &GlobalOptions,
    dialect: Dialect,
) {
    let list_paths: Vec<String> = arguments
        .list_files()
        .map(|path| Printable(path.as_bytes()).to_string())
        .collect();
    let mut message = OUT_OF_MEMORY_MESSAGE.to_owned();
    if !list_paths.is_empty() {
        message += &format!(" ({})", list_paths.join(", "));
    }
    let lines = dialect.format_exit(ExitStatus::OUT_OF_MEMORY, &message);
    let log = open_log_file(arguments).map(|log_file| {
        let text = lines
            .iter()
            .map(|line| log_file.format_line(line))
            .collect();
        (log_file.into_file(), text)
    });
    let stderr_text = if common.json {
        failure::format_error(&anyhow::Error::msg(message), "rollsync", true)
    } else {
        lines.join("\n")
    };
    let report = FailureReport {
        stderr_text: stderr_text + "\n",
        log,
        status: ExitStatus::OUT_OF_MEMORY.code(),
    };
    report.install();
}

fn open_log_file(arguments: &RsyncArguments) -> Option<LogFile> {
    LogFile::open(arguments.log_file()?).ok()
}
