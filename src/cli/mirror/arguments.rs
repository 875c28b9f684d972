//! The arguments of `rollsync mirror`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::forget::ForgetArguments;
use super::init::InitArguments;
use super::pull::PullArguments;
use super::push::PushArguments;
use crate::cli::hosts::{HostAttributes, parse_assignment};

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync mirror init --encrypt a=/mnt/a b=host:store c=s3://bucket/store
  rollsync mirror push photos ~/photos        # becomes photos@1, photos@2, ...
  rollsync mirror pull photos@1 restored
  rollsync mirror verify --deep || rollsync mirror repair")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The configuration file, which lists the hosts
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        default_value = "mirrors.toml",
        help_heading = "Hosts"
    )]
    pub config: PathBuf,
    /// Read the passphrase of an encrypted store from FILE [default: $ROLLSYNC_PASSPHRASE, or a
    /// prompt]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Hosts")]
    pub passphrase_file: Option<PathBuf>,
    /// The remote shell for ssh hosts [default: $RSYNC_RSH, or ssh]
    #[arg(
        short = 'e',
        long,
        global = true,
        value_name = "COMMAND",
        help_heading = "Hosts"
    )]
    pub rsh: Option<OsString>,
    /// The command that runs rollsync on ssh hosts
    #[arg(long, global = true, value_name = "PROGRAM", help_heading = "Hosts")]
    pub remote_path: Option<OsString>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create a store on the given hosts, or join the store that they already hold
    #[command(before_help = "\
Examples:
  rollsync mirror init --encrypt a=/mnt/a b=/mnt/b c=host:store d=s3://bucket/store
  rollsync mirror init a=/mnt/a b=/mnt/b c=far:store --zone a=home,b=home
  rollsync mirror init c=host:store           # rebuild a lost mirrors.toml from any one host")]
    Init(InitArguments),
    /// Store a file, tree, device or stream as a new version of NAME
    #[command(before_help = "\
Examples:
  rollsync mirror push disk vm.img
  rollsync mirror push --exclude '*.tmp' --exclude /cache/ home ~
  rollsync mirror push --quick photos ~/photos
  rollsync mirror push dump -- pg_dump shop   # no version unless the command succeeds")]
    Push(PushArguments),
    /// Restore a file as DEST, or a tree into DEST
    #[command(before_help = "\
Examples:
  rollsync mirror pull -f disk vm.img         # the latest, reusing what vm.img has
  rollsync mirror pull --path docs/cv.pdf home@12 cv.pdf
  rollsync mirror pull -f --delete -n site@3 /srv/site    # preview a rollback
  rollsync mirror pull dump - | psql")]
    Pull(PullArguments),
    /// List the entries that differ between two versions
    #[command(before_help = "Examples:\n  rollsync mirror diff home@11 home@12")]
    Diff {
        /// The old version, as NAME@VERSION
        old: String,
        /// The new version; NAME alone selects the latest
        new: String,
    },
    /// List all versions, the versions of NAME, or the entries of one version
    #[command(before_help = "Examples:\n  rollsync mirror list\n  rollsync mirror list home@12")]
    List {
        /// NAME lists its versions; NAME@VERSION lists the entries of that version
        #[arg(value_name = "NAME[@VERSION]")]
        name: Option<String>,
    },
    /// Show what each host stores, and what a repair or prune would do
    #[command(before_help = "Examples:\n  rollsync mirror status --config offsite.toml")]
    Status,
    /// Check that every replica is on its assigned host, and fail if not
    #[command(before_help = "Examples:\n  rollsync mirror verify --deep || rollsync mirror repair")]
    Verify {
        /// Also read every block and verify its hash
        #[arg(long)]
        deep: bool,
    },
    /// Read every block, restore missing and damaged replicas, and move misplaced ones
    #[command(before_help = "Examples:\n  rollsync mirror remove b && rollsync mirror repair")]
    Repair,
    /// Add a host, or reinitialize one on a new disk; a repair then copies its blocks
    #[command(
        before_help = "Examples:\n  rollsync mirror add e=/mnt/e --weight e=2 && rollsync mirror repair"
    )]
    Add {
        /// A host name and its location: a directory, [user@]host:path or
        /// s3://bucket/prefix[?endpoint=URL&region=REGION]
        #[arg(value_name = "NAME=LOCATION", value_parser = parse_assignment)]
        host: (String, String),
        #[command(flatten)]
        traits: HostAttributes,
    },
    /// Mark a host, reachable or not, as leaving; a repair then moves its blocks and removes it
    #[command(before_help = "Examples:\n  rollsync mirror remove b && rollsync mirror repair")]
    Remove {
        /// The name of the host to remove
        name: String,
    },
    /// Forget versions permanently; a prune then frees their blocks
    #[command(before_help = "\
Examples:
  rollsync mirror forget home@{1..7} && rollsync mirror prune
  rollsync mirror forget -n home --keep-daily 7 --keep-weekly 5 --keep-monthly 12")]
    Forget(ForgetArguments),
    /// Delete the blocks that no version references
    #[command(before_help = "Examples:\n  rollsync mirror forget home@1 && rollsync mirror prune")]
    Prune {
        /// Also free every replica that a repair has left on its former host
        #[arg(long)]
        compact: bool,
    },
    /// Change the passphrase of an encrypted store
    #[command(
        before_help = "Examples:\n  rollsync mirror passphrase --passphrase-file old --new-passphrase-file new"
    )]
    Passphrase {
        /// Read the new passphrase from FILE [default: $ROLLSYNC_NEW_PASSPHRASE, or a prompt]
        #[arg(long, value_name = "FILE")]
        new_passphrase_file: Option<PathBuf>,
    },
}
