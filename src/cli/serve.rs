//! `rollsync serve`.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use rollsync::ServeOptions;
use rollsync::sync::Cause;

use super::failure::{ReportedError, UsageError};
use super::sync::ExitStatus;
use super::{allocator, process, signals};

#[derive(Args)]
#[command(before_help = r#"Examples, as lines of ~/.ssh/authorized_keys:
  restrict,command="rollsync serve --root /srv/backup" ssh-ed25519 AAAA...
  restrict,command="rollsync serve --root /srv/store --append-only" ssh-ed25519 AAAA...
  restrict,command="rollsync serve --root /srv/site --read-only" ssh-ed25519 AAAA..."#)]
pub struct Arguments {
    /// Resolve every path relative to DIR, and reject paths that lead outside it
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Reject every request that would modify a file
    #[arg(long)]
    read_only: bool,
    /// Let `mirror` add to a store, but not delete, replace or forget anything; `sync` can only read
    #[arg(long)]
    append_only: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if io::stdin().is_terminal() {
        bail!(UsageError(
            "standard input is a terminal; `rollsync sync` starts `rollsync serve` over ssh"
        ));
    }
    if let Some(root) = &arguments.root
        && root.as_os_str().is_empty()
    {
        bail!(UsageError("--root is empty"));
    }
    allocator::exit_when_out_of_memory(
        "raise the memory limit of `rollsync serve`",
        ExitStatus::OUT_OF_MEMORY.code(),
        false,
    );
    process::raise_descriptor_limit();
    let mut options = ServeOptions::default();
    options.root = arguments.root.clone();
    options.read_only = arguments.read_only;
    options.append_only = arguments.append_only;
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    let interrupt_flag = signals::register_interrupt_flag();
    match rollsync::serve(input, output, &options, &interrupt_flag) {
        Ok(()) => Ok(()),
        // Every other error has been sent to the client, which prints it.
        Err(error) if error.cause == Cause::Incompatible => Err(error.into()),
        Err(error) => Err(ReportedError(ExitStatus::from(error.cause).code()).into()),
    }
}
