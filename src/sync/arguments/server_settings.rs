//! Resolves the command line of `rsync --server`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use super::connection::Environment;
use super::error::{ArgumentError, Result};
use super::flags::SERVER;
use super::parser::RsyncArguments;
use super::settings::Settings;
use super::state::State;
use crate::remote::read_secluded_arguments;
use crate::sync::error::{Cause, Error};
use crate::sync::options::Append;
use crate::sync::transport::rsync::launch::{RsyncServer, ServerRequest};

/// The flags that would let a confined server's client name a file that is opened unchecked.
const UNCONFINED_FLAGS: [&str; 4] = ["secluded-args", "filter", "exclude-from", "include-from"];

/// Whether `arguments` contain `--server`.
pub fn is_server_request(arguments: &RsyncArguments) -> bool {
    arguments.flags.iter().any(|flag| flag.is_use_of(&SERVER))
}

impl Settings<RsyncServer> {
    /// Resolves a server's `arguments`. With `-s`, it reads the rest of them from `input`, which
    /// must not be buffered.
    pub fn resolve_server(
        arguments: &RsyncArguments,
        environment: Environment,
        input: impl std::io::Read,
    ) -> Result<Self> {
        let count_uses = |arguments: &RsyncArguments, name| {
            let flags = arguments.flags.iter();
            flags
                .filter(|occurrence| occurrence.flag.name == name)
                .count()
        };
        let is_confined = count_uses(arguments, "confine-root") > 0;
        let mut unconfined_flags = UNCONFINED_FLAGS.into_iter();
        if is_confined
            && let Some(name) = unconfined_flags.find(|name| count_uses(arguments, name) > 0)
        {
            return Err(ArgumentError::UnconfinedFlag(name));
        }
        let mut state = State::new(environment);
        arguments.apply_flags(&mut state)?;
        let mut append_count = count_uses(arguments, "append");
        let mut operands = arguments.paths.clone();
        if state.connection.secluded_arguments == Some(true) {
            let words = read_secluded_arguments(input).map_err(|error| {
                let message = format!("cannot read the client's arguments: {error}");
                Error::new(Cause::Connection, message)
            })?;
            let secluded = parse_secluded_arguments(words)?;
            secluded.apply_flags(&mut state)?;
            append_count += count_uses(&secluded, "append");
            operands = secluded.paths;
        }
        // This is how a client passes --append-verify.
        if append_count > 1 {
            state.options.append = Some(Append::Verify);
        }
        // And this is how it passes -ii.
        if state.display.out_format.as_deref() == Some("%i%I".as_ref()) {
            state.display.out_format = None;
            state.display.itemize_level = 2;
        }
        state.apply_deferred_flags();
        let request = build_server_request(&state, &operands)?;
        Ok(Self {
            request: RsyncServer::new(request, &mut state.options)?,
            options: state.options,
            display: state.display,
            is_daemon: false,
            is_module_list: false,
        })
    }
}

fn parse_secluded_arguments(mut words: Vec<OsString>) -> Result<RsyncArguments> {
    // This is a global option of the command line, and does not affect a server.
    words.retain(|word| word != "--stats");
    RsyncArguments::parse_words(&words)
}

fn build_server_request(state: &State, operands: &[OsString]) -> Result<ServerRequest> {
    let connection = &state.connection;
    // The first operand is the directory that the others are relative to.
    let mut paths = match operands {
        [directory, paths @ ..] if directory == "." => paths.to_vec(),
        _ => return Err(ArgumentError::MissingServerDirectory),
    };
    if paths.is_empty() {
        paths.push(".".into());
    }
    let confinement_root = match &connection.confinement_roots[..] {
        [] => None,
        [root] => Some(root.clone()),
        _ => return Err(ArgumentError::RepeatedConfinement),
    };
    // A client passes its capabilities as the value of -e, after an optional version and a dot.
    let shell = state.environment.shell.command.as_bytes();
    let capabilities = shell.rsplit(|&byte| byte == b'.').next();
    let capabilities = capabilities.filter(|_| connection.has_shell);
    Ok(ServerRequest {
        is_sender: connection.is_sender,
        is_list_only: state.display.is_list_only,
        paths,
        capabilities: capabilities.unwrap_or_default().into(),
        files_from: state.deferred.files_from.clone(),
        is_null_separated: state.deferred.null_separated,
        confinement_root,
        log_file: state.display.log_file.clone(),
    })
}
