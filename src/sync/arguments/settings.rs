//! Resolves flags and path operands into a request and its options.

use std::ffi::OsString;

use super::connection::Environment;
use super::display::DisplayOptions;
use super::error::{ArgumentError, Result};
use super::parser::RsyncArguments;
use super::paths::{Endpoint, parse_remote_list, read_file_list};
use super::state::State;
use crate::remote::Host;
use crate::sync::options::Options;
use crate::sync::{Direction, Request};

/// The meaning of a command line.
pub struct Settings<R = Request> {
    /// The paths and the remote host, or a server's paths.
    pub request: R,
    /// Whether the remote host is an rsync daemon.
    pub is_daemon: bool,
    /// Whether the request only lists a daemon's modules.
    pub is_module_list: bool,
    /// The options of the transfer.
    pub options: Options,
    /// The options of the output.
    pub display: DisplayOptions,
}

impl Settings {
    /// Applies the flags of `arguments` in order, and reads the files of rules and paths that they
    /// name.
    pub fn resolve(arguments: &RsyncArguments, environment: Environment) -> Result<Self> {
        Self::resolve_from(arguments, State::new(environment))
    }

    /// Like [`resolve`](Self::resolve), for the command line of a link named `rsync`.
    pub fn resolve_for_link(arguments: &RsyncArguments, environment: Environment) -> Result<Self> {
        let mut state = State::new(environment);
        state.options.rsync.accepts_rounded_times = true;
        Self::resolve_from(arguments, state)
    }

    fn resolve_from(arguments: &RsyncArguments, mut state: State) -> Result<Self> {
        arguments.apply_flags(&mut state)?;
        if state.connection.is_sender {
            return Err(ArgumentError::ServerOnlyFlag("sender"));
        }
        if !state.connection.confinement_roots.is_empty() {
            return Err(ArgumentError::ServerOnlyFlag("confine-root"));
        }

        let (sources, destination) = split_operands(&arguments.paths)?;
        state.display.is_list_only |= destination.is_empty();
        let sources = Endpoint::parse(sources)?;
        let destination = Endpoint::parse(destination)?;
        let location = sources.location.as_ref().or(destination.location.as_ref());
        let is_daemon = location.is_some_and(|location| location.is_daemon);
        let is_module_list = is_daemon && sources.paths.iter().all(|path| path.is_empty());
        let has_receiver_flags =
            location.is_none() && !state.options.rsync.remote_options.is_empty();
        let receiver_options = has_receiver_flags.then(|| resolve_receiver_options(&mut state));
        state.apply_deferred_flags();
        let mut request = build_request(&mut state, sources, destination)?;
        if let Some(options) = receiver_options {
            request = request.with_receiver_options(options?);
        }
        Ok(Self {
            request,
            is_daemon,
            is_module_list,
            options: state.options,
            display: state.display,
        })
    }
}

/// Returns the options of a local copy's receiver, which also gets the flags of `-M`.
fn resolve_receiver_options(state: &mut State) -> Result<Options> {
    let mut receiver = state.clone();
    receiver.options.munge_links = false;
    RsyncArguments::parse_words(&state.options.rsync.remote_options)?.apply_flags(&mut receiver)?;
    receiver.apply_deferred_flags();
    // Both ends are one process, with one log.
    if state.display.log_file.is_none() {
        state.display.log_file = receiver.display.log_file;
        state.display.log_file_format = receiver.display.log_file_format;
    }
    Ok(receiver.options)
}

/// Splits `operands` into the sources and at most one destination.
fn split_operands(operands: &[OsString]) -> Result<(&[OsString], &[OsString])> {
    match operands {
        [] => Err(ArgumentError::MissingPaths),
        // `:PATH` continues a list of remote sources.
        [first, .., last]
            if !last.as_encoded_bytes().starts_with(b":") || Host::split(first).is_none() =>
        {
            Ok(operands.split_at(operands.len() - 1))
        }
        _ => Ok((operands, &[])),
    }
}

/// Builds the request, and sets the fields of `state.display` that depend on the paths.
fn build_request(state: &mut State, sources: Endpoint, destination: Endpoint) -> Result<Request> {
    let display = &mut state.display;
    let files_from = state.deferred.files_from.as_ref();
    if sources.location.is_none() {
        match sources.paths[..] {
            [source] if !state.options.relative => display.set_source_prefix(source),
            _ if state.options.relative && files_from.is_none() => {
                display.set_absolute_roots(&sources.paths);
            }
            _ => {}
        }
    }

    let mut request = match destination.paths.first() {
        Some(path) if !display.is_list_only => Request::new(sources.paths, path),
        _ => Request::listing(sources.paths),
    };
    let remote = match (sources.location, destination.location) {
        (Some(_), Some(_)) => return Err(ArgumentError::BothRemote),
        (Some(location), None) => Some((Direction::Pull, location)),
        (None, Some(location)) => Some((Direction::Push, location)),
        (None, None) => None,
    };
    if let Some(value) = files_from {
        let is_null_separated = state.deferred.null_separated;
        request = match parse_remote_list(value, remote.as_ref().map(|(_, location)| location))? {
            Some(path) => request.only_remote_list(path, is_null_separated),
            None => request.only(read_file_list(value, is_null_separated)?),
        };
    }
    let connection = &state.connection;
    let environment = &state.environment;
    if !remote
        .as_ref()
        .is_some_and(|(_, location)| location.is_daemon)
    {
        connection.reject_daemon_flags()?;
    }
    let Some((direction, location)) = remote else {
        return Ok(request);
    };
    display.direction = Some(direction);
    connection.apply_to_client(&mut state.options, display, environment)?;
    Ok(if location.is_daemon {
        let daemon = connection.build_daemon(location.port, environment)?;
        request.daemon(direction, location.host, daemon)
    } else {
        request.remote(
            direction,
            location.host,
            connection.build_shell(environment),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::options::{Check, Delete};

    fn resolve_command_line(command_line: &str) -> Result<Settings> {
        let words: Vec<_> = command_line.split_whitespace().map(Into::into).collect();
        let environment = Environment {
            shell: Default::default(),
            read_umask: || 0o022,
            get_variable: |_| None,
            prompt_password: || Ok(String::new()),
        };
        let arguments = RsyncArguments::parse_words(&words).unwrap();
        Settings::resolve(&arguments, environment)
    }

    fn resolve_options(flags: &str) -> Options {
        let settings = resolve_command_line(&format!("{flags} source destination"));
        settings.unwrap().options
    }

    #[test]
    fn later_flag_overrides_earlier_flag() {
        assert!(!resolve_options("-a --no-o").owner);
        assert!(resolve_options("--no-o -a").owner);
        assert!(!resolve_options("-a --no-recursive").recursive);
        assert!(resolve_options("--no-recursive -a").recursive);
    }

    #[test]
    fn files_from_removes_recursion_from_archive() {
        let options = resolve_options("-a --files-from=/dev/null");
        assert!(!options.recursive);
        assert!(options.directories);
        assert!(options.relative);
    }

    #[test]
    fn checksum_overrides_other_checks_in_any_order() {
        assert_eq!(resolve_options("-c --size-only -I").check, Check::Content);
        assert_eq!(resolve_options("-I --size-only -c").check, Check::Content);
        assert_eq!(resolve_options("--size-only -I").check, Check::Size);
    }

    #[test]
    fn delete_time_overrides_plain_delete() {
        let options = resolve_options("--delete-after --delete");
        assert_eq!(options.delete, Some(Delete::After));
    }

    #[test]
    fn backup_directory_implies_backup_without_suffix() {
        assert_eq!(resolve_options("--backup-dir=x").backup.unwrap().suffix, "");
        assert_eq!(resolve_options("-b").backup.unwrap().suffix, "~");
    }

    #[test]
    fn unsupported_flag_is_reported_before_invalid_value() {
        let result = resolve_command_line("--max-size=big -N source destination");
        assert!(matches!(
            result,
            Err(ArgumentError::UnsupportedFlag {
                name: "crtimes",
                ..
            })
        ));
    }

    #[test]
    fn single_path_is_listed() {
        let settings = resolve_command_line("host:path").unwrap();
        assert!(settings.display.is_list_only);
        assert_eq!(settings.display.direction, Some(Direction::Pull));
    }
}
