//! The arguments, defaults and exit codes of `rdiff`, used when the binary is run under that name.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use clap::{ArgAction, Parser};
use rollsync::{ErrorKind, FileKind, Output, PatchOptions, Printable, Signature, SignatureOptions};

use super::common::GlobalOptions;
use super::failure::{self, UsageError};
use super::files::{self, Destination, OutputArguments};
use super::report::Report;
use super::signature::ChecksumArguments;
use super::{process, stdio, values};

// librsync's result codes.
const IO_ERROR: u8 = 100;
const SYNTAX_ERROR: u8 = 101;
const INPUT_ENDED: u8 = 103;
const BAD_MAGIC: u8 = 104;
const CORRUPT: u8 = 106;
const BAD_PARAMETER: u8 = 108;

/// The rdiff-compatible interface of rollsync
#[derive(Parser)]
#[command(
    name = "rdiff",
    version = concat!("(rollsync ", env!("CARGO_PKG_VERSION"), ")"),
    args_override_self = true,
    disable_help_flag = true,
    max_term_width = 100,
    override_usage = "\
rdiff [OPTIONS] signature [BASIS [SIGNATURE]]
       rdiff [OPTIONS] delta SIGNATURE [NEWFILE [DELTA]]
       rdiff [OPTIONS] patch BASIS [DELTA [NEWFILE]]"
)]
struct Arguments {
    /// signature, delta or patch, or a prefix of one of them
    action: String,
    /// The inputs, then the output. An omitted file or - is standard input or output
    files: Vec<PathBuf>,
    /// Replace the output file if it exists
    #[arg(short, long)]
    force: bool,
    /// Allow a librsync delta, which cannot be verified, to replace BASIS; requires -f
    #[arg(long)]
    unverified_in_place: bool,
    /// Print sizes and the elapsed time on standard error
    #[arg(short, long, alias = "stats")]
    statistics: bool,
    /// The block size of the signature; 0 derives it from the file size
    #[arg(short, long, value_name = "BYTES", default_value_t = 0, value_parser = values::parse_c_integer::<usize>)]
    block_size: usize,
    #[command(flatten)]
    checksums: ChecksumArguments,
    /// Ignored; accepted for compatibility with rdiff
    #[arg(short, long)]
    verbose: bool,
    /// Ignored; accepted for compatibility with rdiff
    #[arg(short = 'I', long, value_name = "BYTES")]
    input_size: Option<String>,
    /// Ignored; accepted for compatibility with rdiff
    #[arg(short = 'O', long, value_name = "BYTES")]
    output_size: Option<String>,
    /// Print help
    #[arg(short, long, short_alias = '?', action = ArgAction::Help)]
    help: Option<bool>,
}

impl Arguments {
    /// Returns the file argument at `index`, or `-` if it is omitted.
    fn get_path(&self, index: usize) -> &Path {
        let path = self.files.get(index);
        path.map_or(Path::new("-"), PathBuf::as_path)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Signature,
    Delta,
    Patch,
}

impl Action {
    fn from_prefix(prefix: &str) -> Result<Self> {
        let actions = [
            ("signature", Self::Signature),
            ("delta", Self::Delta),
            ("patch", Self::Patch),
        ];
        match actions.iter().find(|(name, _)| name.starts_with(prefix)) {
            Some(&(_, action)) => Ok(action),
            None => {
                let error = anyhow!(UsageError("the action must be signature, delta or patch"));
                Err(error.context(Printable(prefix.as_bytes()).to_string()))
            }
        }
    }

    fn input_count(self) -> usize {
        match self {
            Self::Signature => 1,
            Self::Delta | Self::Patch => 2,
        }
    }
}

/// Runs the command line of the process, and returns the exit code.
pub fn main() -> u8 {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(message) => {
            stdio::print_parser_message(&message);
            return if message.use_stderr() {
                SYNTAX_ERROR
            } else {
                0
            };
        }
    };
    let Err(error) = run(&arguments) else {
        return 0;
    };
    failure::report_error(&error, "rdiff", false);
    get_exit_code(&error)
}

fn run(arguments: &Arguments) -> Result<()> {
    let start_time = Instant::now();
    let common = GlobalOptions {
        stats: arguments.statistics,
        ..GlobalOptions::default()
    };
    process::configure_process(&common)?;
    let action = Action::from_prefix(&arguments.action)?;
    ensure!(
        action == Action::Signature || !arguments.files.is_empty(),
        UsageError("delta requires a SIGNATURE argument, and patch a BASIS argument")
    );
    ensure!(
        arguments.files.len() <= action.input_count() + 1,
        UsageError("too many arguments")
    );
    let destination = Destination::new(Some(arguments.get_path(action.input_count())));
    let output = destination.create_output(&OutputArguments {
        force: arguments.force,
        no_fsync: false,
    })?;
    let report = match action {
        Action::Signature => write_signature(arguments, output)?,
        Action::Delta => write_delta(arguments, output)?,
        Action::Patch => write_new_file(arguments, output)?,
    };
    report.print(&common, &destination, start_time)
}

fn write_signature(arguments: &Arguments, output: Output) -> Result<Report> {
    let mut options = SignatureOptions::default().librsync(arguments.checksums.to_librsync_sums());
    if arguments.block_size > 0 {
        options = options.block_size(arguments.block_size);
    }
    let basis = files::create_input(arguments.get_path(0))?;
    let stats = rollsync::signature(basis, output, &options)?;
    Ok(Report::from_signature_stats(&stats))
}

fn write_delta(arguments: &Arguments, output: Output) -> Result<Report> {
    let (signature, new) = files::create_input_pair(arguments.get_path(0), arguments.get_path(1))?;
    let signature = Signature::read_from(signature)?;
    let stats = rollsync::delta(&signature, new, output, &Default::default())?;
    Ok(Report::default().with_delta(&stats))
}

fn write_new_file(arguments: &Arguments, output: Output) -> Result<Report> {
    let (basis, delta) = files::create_input_pair(arguments.get_path(0), arguments.get_path(1))?;
    let options = PatchOptions::default().allow_unverified_in_place(arguments.unverified_in_place);
    let stats = rollsync::patch(basis, delta, output, &options)?;
    Ok(Report::default().with_delta(&stats))
}

/// Returns the exit code that rdiff uses for `error`.
fn get_exit_code(error: &anyhow::Error) -> u8 {
    match failure::get_error_kind(error) {
        None if error.is::<UsageError>() => SYNTAX_ERROR,
        Some(ErrorKind::InvalidOption(_) | ErrorKind::TooManyBlocks { .. }) => BAD_PARAMETER,
        Some(
            ErrorKind::Truncated { .. }
            | ErrorKind::OldFileTooShort { .. }
            | ErrorKind::WrongKind {
                found: FileKind::Empty,
                ..
            },
        ) => INPUT_ENDED,
        Some(
            ErrorKind::WrongKind {
                expected: FileKind::Delta,
                ..
            }
            | ErrorKind::UnknownVersion(_),
        ) => BAD_MAGIC,
        Some(ErrorKind::WrongKind { .. } | ErrorKind::Damaged { .. } | ErrorKind::WrongOldFile) => {
            CORRUPT
        }
        _ => IO_ERROR,
    }
}
