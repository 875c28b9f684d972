//! The flags and environment variables that concern the connection to a remote host.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};

use super::display::DisplayOptions;
use super::error::{ArgumentError, Result};
use crate::remote::Shell;
use crate::sync::options::Options;
use crate::sync::{Daemon, DaemonRoute, IpVersion, Password};

/// The `--info` words whose lines a server prints. The client prints those of the others.
const SERVER_INFO_WORDS: [&str; 8] = [
    "backup", "copy", "misc", "mount", "nonreg", "remove", "skip", "symsafe",
];
/// More than a daemon accepts, so that the request reports a longer file.
const MAX_EARLY_INPUT_LEN: u64 = 64 << 10;

/// The process state on which the meaning of flags depends.
#[derive(Clone)]
pub struct Environment {
    /// The remote shell, before `-e` and `--remote-path` are applied.
    pub shell: Shell,
    /// Returns the umask. It is called only for `--chmod`.
    pub read_umask: fn() -> u32,
    /// Returns the value of an environment variable.
    pub get_variable: fn(&str) -> Option<OsString>,
    /// Asks the user for a daemon's password.
    pub prompt_password: fn() -> io::Result<String>,
}

impl Environment {
    fn get_nonempty_variable(&self, name: &str) -> Option<OsString> {
        (self.get_variable)(name).filter(|value| !value.is_empty())
    }

    fn get_level_variable(&self, name: &str) -> u8 {
        let value = self.get_nonempty_variable(name).unwrap_or_default();
        value.to_string_lossy().parse().unwrap_or(0)
    }
}

/// The connection's flags whose effect depends on other flags, or on the paths.
#[derive(Clone, Default)]
pub(super) struct ConnectionFlags {
    /// Whether `-e` is given. A daemon is not reached through the shell of `RSYNC_RSH`.
    pub(super) has_shell: bool,
    pub(super) daemon: Daemon,
    pub(super) early_input_file: Option<OsString>,
    /// The number of `-z` flags.
    pub(super) compress_count: u8,
    /// `--compress-level`, as given.
    pub(super) compress_level: Option<i32>,
    pub(super) secluded_arguments: Option<bool>,
    pub(super) unquoted_arguments: Option<u8>,
    /// `--sender`.
    pub(super) is_sender: bool,
    /// The value of each `--confine-root`.
    pub(super) confinement_roots: Vec<OsString>,
}

impl ConnectionFlags {
    /// Sets the options that a client and a server derive alike.
    pub(super) fn apply_to(&self, options: &mut Options) {
        let rsync = &mut options.rsync;
        if self.compress_count > 1 {
            rsync.compress_choice.get_or_insert("zlibx".into());
        }
        rsync.compress = match rsync.compress_choice.as_deref() {
            Some("none") => {
                options.compress_level = Some(0);
                false
            }
            Some("zlib" | "zlibx") => self.compress_level != Some(0),
            Some(_) => true,
            None => self.compress_count > 0 || self.compress_level.is_some_and(|level| level != 0),
        };
        if !rsync.compress {
            rsync.compress_choice = None;
        }
        // Blocks cannot be matched without a checksum.
        let checksum_choice = rsync.checksum_choice.as_deref();
        if checksum_choice.is_some_and(|choice| choice.starts_with("none")) {
            options.whole_file = Some(true);
        }
        rsync.secluded_arguments = self.secluded_arguments == Some(true);
    }

    /// Sets the options for the command line of a remote rsync.
    pub(super) fn apply_to_client(
        &self,
        options: &mut Options,
        display: &DisplayOptions,
        environment: &Environment,
    ) -> Result {
        let rsync = &mut options.rsync;
        rsync.unquoted_arguments = match self.unquoted_arguments {
            Some(1..) if rsync.secluded_arguments => return Err(ArgumentError::ConflictingQuoting),
            Some(level) => level,
            None if rsync.secluded_arguments => 0,
            None => environment.get_level_variable("RSYNC_OLD_ARGS"),
        };
        if self.secluded_arguments.is_none() && rsync.unquoted_arguments == 0 {
            rsync.secluded_arguments = environment.get_level_variable("RSYNC_PROTECT_ARGS") > 0;
        }
        rsync.verbosity = display.verbosity;
        let words = display.info_items.iter().flat_map(|item| item.split(','));
        rsync.info_words = words
            .map(str::to_ascii_lowercase)
            .filter(|word| SERVER_INFO_WORDS.contains(&word.trim_end_matches(char::is_numeric)))
            .collect();
        Ok(())
    }

    pub(super) fn build_shell(&self, environment: &Environment) -> Shell {
        let mut shell = environment.shell.clone();
        match self.daemon.ip_version {
            Some(IpVersion::V4) => shell.add_ssh_option("-4"),
            Some(IpVersion::V6) => shell.add_ssh_option("-6"),
            None => {}
        }
        shell
    }

    /// Fails if a flag that only a daemon uses is given.
    pub(super) fn reject_daemon_flags(&self) -> Result {
        if matches!(self.daemon.password, Password::File(_)) {
            return Err(ArgumentError::DaemonOnlyFlag("password-file"));
        }
        if self.daemon.connect_timeout.is_some() {
            return Err(ArgumentError::DaemonOnlyFlag("contimeout"));
        }
        Ok(())
    }

    /// `url_port` overrides `--port`.
    pub(super) fn build_daemon(
        &self,
        url_port: Option<u16>,
        environment: &Environment,
    ) -> Result<Daemon> {
        let get_variable = |name| environment.get_nonempty_variable(name);
        let mut daemon = self.daemon.clone();
        daemon.port = url_port.or(daemon.port);
        daemon.default_user = get_variable("USER").or_else(|| get_variable("LOGNAME"));
        if self.has_shell {
            daemon.route = DaemonRoute::Shell(self.build_shell(environment));
        } else if let Some(program) = get_variable("RSYNC_CONNECT_PROG") {
            daemon.route = DaemonRoute::Program(program);
        } else if let Some(proxy) = get_variable("RSYNC_PROXY") {
            daemon.route = DaemonRoute::Proxy(proxy.to_string_lossy().into());
        }
        if matches!(daemon.password, Password::Missing) {
            daemon.password = (environment.get_variable)("RSYNC_PASSWORD").map_or(
                Password::Prompt(environment.prompt_password),
                Password::Text,
            );
        }
        if let Some(path) = &self.early_input_file {
            daemon.early_input = read_early_input(path)?;
        }
        Ok(daemon)
    }
}

fn read_early_input(path: &OsStr) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_EARLY_INPUT_LEN).read_to_end(&mut content))
        .map_err(|source| ArgumentError::ReadEarlyInput {
            path: path.into(),
            source,
        })?;
    Ok(content)
}
