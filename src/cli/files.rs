//! Converts path arguments to inputs and outputs.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rollsync::internal::Blocking;
use rollsync::{Error, Input, Output};

use super::failure::{self, UsageError};
use super::stdio;

pub const STDIN_NAME: &str = "standard input";
pub const STDOUT_NAME: &str = "standard output";

/// Whether `path` is `-`, which means standard input or output.
pub fn is_stdio_path(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether `path` is a directory, or a symlink to one.
pub fn is_directory(path: &Path) -> bool {
    !is_stdio_path(path) && path.is_dir()
}

/// Returns a standard stream as a file. It has no line buffer, and a stream that is redirected to
/// a regular file is as fast as that file.
pub fn duplicate_stream(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Returns the name of the input at `path`, for messages.
pub fn get_input_name(path: &Path) -> &Path {
    if is_stdio_path(path) {
        Path::new(STDIN_NAME)
    } else {
        path
    }
}

/// Opens the file at `path` for reading, or standard input for `-`.
pub fn open_input_file(path: &Path) -> io::Result<Blocking<File>> {
    let file = if is_stdio_path(path) {
        duplicate_stream(io::stdin())
    } else {
        File::open(path)
    };
    file.map(Blocking)
}

/// Returns standard output without its line buffer.
pub fn open_stdout() -> Result<Blocking<File>> {
    duplicate_stream(io::stdout())
        .map(Blocking)
        .context(STDOUT_NAME)
}

/// Prints `document` on standard output. A broken pipe is not an error.
pub fn print_document(document: &[u8]) -> Result<()> {
    let mut stdout = stdio::stdout();
    let result = stdout.write_all(document).and_then(|()| stdout.flush());
    let result = result.map_err(|error| Error::at(STDOUT_NAME.as_ref(), error).into());
    failure::ignore_broken_pipe(result)
}

pub fn create_input(path: &Path) -> Result<Input<'static>> {
    if !is_stdio_path(path) {
        return Ok(Input::path(path));
    }
    let stdin = duplicate_stream(io::stdin()).context(STDIN_NAME)?;
    Ok(Input::from(stdin).named(STDIN_NAME))
}

pub fn create_input_pair(first: &Path, second: &Path) -> Result<(Input<'static>, Input<'static>)> {
    ensure!(
        !(is_stdio_path(first) && is_stdio_path(second)),
        UsageError("only one input can be standard input")
    );
    Ok((create_input(first)?, create_input(second)?))
}

// The options of every command that writes a file. A doc comment would replace the command's help.
#[derive(Args)]
pub struct OutputArguments {
    /// Replace the output file if it exists
    #[arg(short, long)]
    pub force: bool,
    /// Do not flush the output file to disk before it is moved into place
    #[arg(long)]
    pub no_fsync: bool,
}

/// The output of a command.
pub enum Destination {
    Stdout,
    Path(PathBuf),
}

impl Destination {
    /// No path, `-` and `/dev/stdout` all mean standard output.
    pub fn new(path: Option<&Path>) -> Self {
        match path {
            Some(path) if !is_stdio_path(path) && !is_stdout_alias(path) => Self::Path(path.into()),
            _ => Self::Stdout,
        }
    }

    pub fn create_output(&self, arguments: &OutputArguments) -> Result<Output<'static>> {
        let output = match self {
            Self::Path(path) => Output::path(path).overwrite(arguments.force),
            Self::Stdout => Output::from(open_stdout()?.0).named(STDOUT_NAME),
        };
        Ok(output.fsync(!arguments.no_fsync))
    }
}

/// Whether `path` is a symlink such as `/dev/stdout`, which means the stream and not the file that
/// it is redirected to.
fn is_stdout_alias(path: &Path) -> bool {
    let get_file_id = |metadata: io::Result<Metadata>| {
        let metadata = metadata.ok()?;
        Some((metadata.dev(), metadata.ino()))
    };
    let is_system_path = path.starts_with("/dev") || path.starts_with("/proc");
    is_system_path
        && path.is_symlink()
        && get_file_id(path.metadata())
            == get_file_id(duplicate_stream(io::stdout()).and_then(|stdout| stdout.metadata()))
}
