//! `rollsync completions`.

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

use crate::cli::files::print_document;

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync completions bash > ~/.local/share/bash-completion/completions/rollsync
  rollsync completions zsh > ~/.zfunc/_rollsync
  rollsync completions fish > ~/.config/fish/completions/rollsync.fish")]
pub struct Arguments {
    /// The shell to generate the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(arguments: &Arguments, mut root_command: Command) -> Result<()> {
    // The generator panics on a write error, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut root_command, "rollsync", &mut script);
    print_document(&script)
}
