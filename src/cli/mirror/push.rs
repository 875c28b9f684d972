//! `rollsync mirror push`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rollsync::mirror::{Access, Mirrors, PushOptions, Pushed};
use serde_json::json;

use super::exclusion::ExcludeArguments;
use super::members::retry_if_hosts_change;
use super::reporter::Reporter;
use super::{output, passphrase};
use crate::cli::failure::UsageError;
use crate::cli::files::{is_stdio_path, open_input_file};

#[derive(Args)]
pub struct PushArguments {
    /// The name to store the version under
    name: String,
    /// The file, directory or block device to store, or - for standard input
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    path: Option<PathBuf>,
    /// Store the output of this command, provided that it succeeds
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    exclusions: ExcludeArguments,
    /// Do not descend into other file systems
    #[arg(short = 'x', long)]
    one_file_system: bool,
    /// Continue without unreachable hosts, provided that each block gets N replicas
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    min_replicas: Option<u8>,
    /// Read only files whose length or modification time has changed, and skip verifying reused
    /// packs
    #[arg(long)]
    quick: bool,
}

pub fn run_push(
    mut mirrors: Mirrors,
    arguments: &PushArguments,
    access: &Access,
    reporter: &Reporter,
) -> Result<()> {
    // Built once, because --exclude-from may name a pipe, which a retry would find empty.
    let mut options = PushOptions::default();
    options.min_replicas = arguments.min_replicas.map(usize::from);
    options.quick = arguments.quick;
    options.one_file_system = arguments.one_file_system;
    options.rules = arguments.exclusions.to_rules()?;
    let name = &arguments.name;
    let create_listener = || reporter.create_listener("pushing");
    let pushed: Pushed = match &arguments.path {
        None => mirrors.push_stream(
            name,
            CommandOutput::new(&arguments.command),
            &options,
            create_listener(),
        )?,
        Some(path) if is_stdio_path(path) => {
            ensure!(
                !io::stdin().is_terminal(),
                UsageError("standard input is a terminal; redirect it, or name a file to push")
            );
            let input = open_input_file(path).context("standard input")?;
            mirrors.push_stream(name, input, &options, create_listener())?
        }
        Some(path) => {
            let push =
                |mirrors: &mut Mirrors| mirrors.push(name, path, &options, create_listener());
            retry_if_hosts_change(&mut mirrors, access, reporter, "push", push, |_| true)?
        }
    };
    reporter.print_host_errors(&mirrors);
    let mut result = json!(pushed);
    result["version"] = output::version_to_json(&pushed.version);
    reporter.print_result(&result, &output::format_push_result(&pushed))
}

/// The standard output of a command, which ends in an error unless the command succeeds. The command
/// starts at the first read, when the hosts are known to be reachable.
struct CommandOutput {
    command: Command,
    child: Option<Child>,
}

impl CommandOutput {
    /// `words` must not be empty.
    fn new(words: &[OsString]) -> Self {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdout(Stdio::piped());
        for variable in passphrase::VARIABLES {
            command.env_remove(variable);
        }
        Self {
            command,
            child: None,
        }
    }
}

impl Read for CommandOutput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let child = match &mut self.child {
            Some(child) => child,
            None => {
                let child = self.command.spawn().map_err(|error| {
                    let program = self.command.get_program().display();
                    io::Error::other(format!("cannot run {program}: {error}"))
                })?;
                self.child.insert(child)
            }
        };
        let len = child
            .stdout
            .as_mut()
            .expect("stdout is piped")
            .read(buffer)?;
        if len > 0 || buffer.is_empty() {
            return Ok(len);
        }
        let status = child.wait()?;
        if !status.success() {
            let program = self.command.get_program().display();
            return Err(io::Error::other(format!("{program} has failed ({status})")));
        }
        Ok(0)
    }
}

impl Drop for CommandOutput {
    /// If the push has failed first, closing the pipe lets the command clean up and exit.
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            child.stdout = None;
            let _ = child.wait();
        }
    }
}
