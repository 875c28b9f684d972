//! The `rollsync` command.

mod cli;
mod records;

fn main() -> std::process::ExitCode {
    cli::main()
}
