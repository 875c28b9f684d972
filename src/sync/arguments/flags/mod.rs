//! The tables of flags, one for each section of the help.

mod daemon;
mod metadata;
mod output;
mod rsync_protocol;
mod selection;
mod server;
mod transport;
mod unsupported;
mod update;

pub(super) use output::{DEBUG, HUMAN_READABLE, INFO, LOG_FILE, VERSION};
pub(super) use server::SERVER;

use super::flag::Flag;

pub(super) struct FlagGroup {
    /// `None` for the flags that the help omits.
    pub(super) heading: Option<&'static str>,
    pub(super) flags: &'static [Flag],
}

pub(super) const GROUPS: &[FlagGroup] = &[
    FlagGroup {
        heading: Some("File types and metadata"),
        flags: metadata::FLAGS,
    },
    FlagGroup {
        heading: Some("File selection"),
        flags: selection::FLAGS,
    },
    FlagGroup {
        heading: Some("Deleting and writing"),
        flags: update::FLAGS,
    },
    FlagGroup {
        heading: Some("Transport"),
        flags: transport::FLAGS,
    },
    FlagGroup {
        heading: Some("rsync's protocol"),
        flags: rsync_protocol::FLAGS,
    },
    FlagGroup {
        heading: Some("rsync daemons"),
        flags: daemon::FLAGS,
    },
    FlagGroup {
        heading: Some("Output"),
        flags: output::FLAGS,
    },
    FlagGroup {
        heading: None,
        flags: server::FLAGS,
    },
    FlagGroup {
        heading: None,
        flags: unsupported::FLAGS,
    },
];
