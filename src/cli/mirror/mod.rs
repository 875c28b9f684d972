//! `rollsync mirror`.

mod access;
mod arguments;
mod diff;
mod exclusion;
mod forget;
mod init;
mod members;
mod output;
mod passphrase;
mod pull;
mod push;
mod reporter;
mod subcommands;

use anyhow::Result;
use rollsync::mirror::{Error, ErrorKind};

pub use arguments::Arguments;
use arguments::Command;

use super::failure::{self, ReportedError};
use super::{GlobalOptions, process};

/// The exit status of a push whose version is incomplete. sync uses it for vanished files.
const INCOMPLETE_STATUS: u8 = 24;

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    process::raise_descriptor_limit();
    let result = subcommands::run_subcommand(arguments, common);
    if let Err(error) = &result
        && error.downcast_ref().map(Error::kind) == Some(ErrorKind::Incomplete)
    {
        failure::report_error(error, "rollsync", common.json);
        return Err(ReportedError(INCOMPLETE_STATUS).into());
    }
    match arguments.command {
        Command::List { .. } | Command::Diff { .. } | Command::Status => {
            failure::ignore_broken_pipe(result)
        }
        _ => result,
    }
}
