//! Formats and prints errors and warnings.

use std::io::{self, Write};
use std::path::Path;

use rollsync::{ErrorKind, FileKind, Printable, mirror};
use serde_json::json;

use super::common::GlobalOptions;
use super::stdio;

/// An error in the arguments that clap cannot detect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub &'static str);

/// The exit status of a failure whose message, if any, is already printed.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
pub struct ReportedError(pub u8);

/// Returns the kind of `error` if it is a [`rollsync::Error`].
pub fn get_error_kind(error: &anyhow::Error) -> Option<&ErrorKind> {
    error.downcast_ref().map(rollsync::Error::kind)
}

pub fn is_usage_error(error: &anyhow::Error) -> bool {
    error.is::<UsageError>()
        || error.is::<rollsync::placement::Error>()
        || error.downcast_ref().map(mirror::Error::kind) == Some(mirror::ErrorKind::Invalid)
        || matches!(get_error_kind(error), Some(ErrorKind::InvalidOption(_)))
}

/// Whether the reader of the output has closed the pipe, as `head` does.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let io_error = match get_error_kind(error) {
        Some(ErrorKind::Io(io_error)) => Some(io_error),
        _ => error.downcast_ref::<io::Error>(),
    };
    io_error.is_some_and(|io_error| io_error.kind() == io::ErrorKind::BrokenPipe)
}

/// Treats a broken pipe as success, for a command whose only effect is its output.
pub fn ignore_broken_pipe(result: anyhow::Result<()>) -> anyhow::Result<()> {
    match result {
        Err(error) if is_broken_pipe(&error) => Ok(()),
        result => result,
    }
}

/// Prints `error` on standard error.
pub fn report_error(error: &anyhow::Error, program: &str, is_json: bool) {
    print_stderr_line(&format_error(error, program, is_json));
}

/// Prints an error for one `file`, after which the command continues with other files.
pub fn report_file_error(message: &str, file: &[u8], is_json: bool) {
    let file = String::from_utf8_lossy(file);
    print_stderr_line(&format_line(message, Some(&file), "rollsync", is_json));
}

/// Prints a warning on standard error.
pub fn report_warning(message: &str, is_json: bool) {
    print_stderr_line(&if is_json {
        json!({ "warning": message }).to_string()
    } else {
        format!("rollsync: {message}")
    });
}

/// Prints a warning about `path`, unless `--quiet` is given.
pub fn report_path_warning(path: &Path, message: &str, common: &GlobalOptions) {
    if !common.quiet {
        let path = Printable(path.as_os_str().as_encoded_bytes());
        report_warning(&format!("{path}: {message}"), common.json);
    }
}

/// A write error is ignored, since there is no other stream to report it on.
pub fn print_stderr_line(line: &str) {
    let _ = writeln!(stdio::stderr(), "{line}");
}

/// Formats `error`, its sources and any advice as one line without a line terminator.
pub fn format_error(error: &anyhow::Error, program: &str, is_json: bool) -> String {
    let message = match get_error_kind(error).and_then(get_advice) {
        Some(advice) => format!("{}; {advice}", format_chain(error)),
        None => format_chain(error),
    };
    let file = error.downcast_ref().and_then(rollsync::Error::file);
    let file = file.map(|file| file.to_string_lossy());
    format_line(&message, file.as_deref(), program, is_json)
}

/// Joins the messages of `error` and its sources. It stops at a sync or mirror error, whose message
/// already includes its source's, with control characters escaped.
pub fn format_chain(error: &anyhow::Error) -> String {
    let mut messages = Vec::new();
    for cause in error.chain() {
        messages.push(cause.to_string());
        if cause.is::<rollsync::sync::Error>() || cause.is::<rollsync::mirror::Error>() {
            break;
        }
    }
    messages.join(": ")
}

fn format_line(message: &str, file: Option<&str>, program: &str, is_json: bool) -> String {
    if is_json {
        json!({ "error": message, "file": file }).to_string()
    } else {
        format!("{program}: {message}")
    }
}

/// Returns the message of clap's `error` on one line, without the usage text that follows it.
pub fn summarize_parser_error(error: &clap::Error) -> String {
    if error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        return "a subcommand is required; --help lists them".into();
    }
    let text = error.to_string();
    let paragraphs: Vec<String> = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .take_while(|paragraph| {
            !paragraph.starts_with("Usage:") && !paragraph.starts_with("For more")
        })
        .map(|paragraph| Vec::from_iter(paragraph.lines().map(str::trim)).join(" "))
        .collect();
    paragraphs.join("; ")
}

fn get_advice(kind: &ErrorKind) -> Option<&'static str> {
    Some(match kind {
        ErrorKind::Exists => "use -f to replace it",
        ErrorKind::WrongOldFile => "is it patched already?",
        ErrorKind::UnverifiedInPlace => "name another output, or add --unverified-in-place",
        ErrorKind::Changed => "retry when no process is writing to it",
        ErrorKind::WrongKind {
            expected: FileKind::Signature,
            found: FileKind::Other,
        } => {
            "make one with `rollsync signature`, or compare two files with `rollsync diff OLD NEW`"
        }
        ErrorKind::WrongKind {
            expected: FileKind::Delta,
            found: FileKind::Other,
        } => "the order is `rollsync patch OLD DELTA [OUT]`",
        ErrorKind::WrongKind {
            found: FileKind::TreeDelta,
            ..
        } => "apply it with `rollsync patch OLD_DIR DELTA OUT_DIR`",
        ErrorKind::WrongKind {
            expected: FileKind::TreeDelta,
            ..
        } => "OLD is a directory, so name the old file instead",
        ErrorKind::TreeConflict => "move it out of the tree",
        _ => return None,
    })
}
