//! `rollsync mirror init`.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use rollsync::mirror::{self, Access, Encryption, Mirrors};
use rollsync::{Error, ErrorKind};

use super::members::{build_members, warn_about_weights};
use super::output;
use super::passphrase::PassphraseSource;
use super::reporter::Reporter;
use crate::cli::hosts::{HostAttributes, parse_assignment};

#[derive(Args)]
pub struct InitArguments {
    /// A host name and its location: a directory, [user@]host:path or
    /// s3://bucket/prefix[?endpoint=URL&region=REGION]
    #[arg(required = true, value_name = "NAME=LOCATION", value_parser = parse_assignment)]
    hosts: Vec<(String, String)>,
    /// The number of hosts that store each block [default: 2]
    #[arg(long, value_name = "N")]
    replicas: Option<usize>,
    #[command(flatten)]
    traits: HostAttributes,
    /// Encrypt the store, and prompt for the passphrase if none is given. Giving one implies this
    #[arg(long)]
    encrypt: bool,
    /// Do not encrypt the store, even if it has an S3 host or $ROLLSYNC_PASSPHRASE is set
    #[arg(long, conflicts_with = "encrypt")]
    no_encrypt: bool,
    /// Replace the configuration file if it exists
    #[arg(short, long)]
    force: bool,
}

pub fn run_init(
    config_path: &Path,
    arguments: &InitArguments,
    access: &Access,
    passphrase: PassphraseSource,
    reporter: &Reporter,
) -> Result<()> {
    ensure!(
        arguments.force || config_path.symlink_metadata().is_err(),
        Error::at(config_path, ErrorKind::Exists)
    );
    let members = build_members(&arguments.hosts, &arguments.traits, &[])?;
    let init_store = |encryption: &Encryption| {
        Mirrors::init_with_encryption(
            config_path,
            arguments.replicas,
            members.clone(),
            access,
            encryption,
        )
    };
    let encryption = if arguments.no_encrypt {
        Encryption::Disabled
    } else if arguments.encrypt {
        Encryption::Passphrase(passphrase.read_or_prompt(true, "--encrypt needs a passphrase")?)
    } else {
        passphrase
            .read_given()?
            .map_or(Encryption::Unspecified, Encryption::Passphrase)
    };
    let mirrors = match (init_store(&encryption), encryption) {
        (Err(error), Encryption::Unspecified) if error.kind() == mirror::ErrorKind::Passphrase => {
            init_store(&Encryption::Passphrase(
                passphrase.prompt(true, &error.to_string())?,
            ))?
        }
        (result, _) => result?,
    };
    // When joining a store, the hosts that were not given are unconnected by design.
    for error in mirrors.faults() {
        if arguments
            .hosts
            .iter()
            .any(|(name, _)| error.host() == Some(name))
        {
            reporter.print_warning(error);
        }
    }
    warn_about_weights(&mirrors, reporter)?;
    reporter.print_result(mirrors.config(), &output::format_config(mirrors.config()))
}
