//! `rollsync man`.

use std::io;

use anyhow::Result;
use clap::{Arg, Args, Command};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::cli::files::print_document;

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync man | man -l -
  rollsync man > ~/.local/share/man/man1/rollsync.1")]
pub struct Arguments {}

pub fn run(root_command: Command) -> Result<()> {
    let mut command = root_command.disable_help_subcommand(true);
    command.build();
    let mut page = Vec::new();
    let man = Man::new(command.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    render_command(&command, command.get_name(), &mut page)?;
    render_subcommands(&command, command.get_name(), &mut page)?;
    print_document(&page)
}

/// Appends a section for each subcommand of `parent`, recursively.
fn render_subcommands(parent: &Command, parent_name: &str, page: &mut Vec<u8>) -> io::Result<()> {
    for command in parent
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        let name = format!("{parent_name} {}", command.get_name());
        let about = command.get_long_about().or(command.get_about());
        Roff::new()
            .control("SH", [name.to_uppercase().as_str()])
            .text(about.map(|about| roman(about.to_string())).as_slice())
            .to_writer(page)?;
        let mut sections = Vec::new();
        let hide_global_option = |option: Arg| {
            let is_hidden = option.is_hide_set() || option.is_global_set();
            option.hide(is_hidden)
        };
        render_command(
            &command.clone().mut_args(hide_global_option),
            &name,
            &mut sections,
        )?;
        let subsections = String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ");
        page.extend(subsections.bytes());
        render_subcommands(command, &name, page)?;
    }
    Ok(())
}

/// Appends the synopsis, examples, options and notes of `command`.
fn render_command(command: &Command, name: &str, page: &mut Vec<u8>) -> io::Result<()> {
    let man = Man::new(command.clone().bin_name(name.to_owned()));
    man.render_synopsis_section(page)?;
    let mut roff = Roff::new();
    if let Some(examples) = command.get_before_help().map(ToString::to_string) {
        roff.control("SH", ["EXAMPLES"]).control("nf", []);
        for line in examples.lines().filter(|&line| line != "Examples:") {
            roff.text([roman(line.trim_start())]);
        }
        roff.control("fi", []).to_writer(page)?;
    }
    man.render_options_section(page)?;
    if let Some(notes) = command.get_after_help() {
        Roff::new()
            .control("SH", ["NOTES"])
            .text([roman(notes.to_string())])
            .to_writer(page)?;
    }
    Ok(())
}
