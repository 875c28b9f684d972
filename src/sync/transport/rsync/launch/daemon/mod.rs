//! The client of an rsync daemon.

mod authentication;
mod config;
mod handshake;
mod lines;
mod route;
mod socket;

use std::os::unix::ffi::OsStrExt;

pub use config::{Daemon, DaemonRoute, IpVersion, Password};
use handshake::{HANDSHAKE_FAILURE, Handshake};

use super::client::run_session;
use super::login::refuse_native_protocol;
use super::server_arguments::{ServerArguments, format_path_operand};
use crate::remote::encode_secluded_arguments;
use crate::sync::context::SessionContext;
use crate::sync::error::{Cause, Error};
use crate::sync::event::{Protocol, Summary};
use crate::sync::options::Options;
use crate::sync::transport::remote_transfer::{Direction, RemoteTransfer};

const MAX_EARLY_INPUT_LEN: usize = 5 << 10;
/// The first version in which arguments end with a null byte instead of a newline.
const NULL_TERMINATOR_VERSION: u8 = 30;

pub(in crate::sync) fn run_with_daemon(
    context: SessionContext,
    mut transfer: RemoteTransfer,
    daemon: &Daemon,
) -> Result<Summary, Error> {
    if context.options.protocol == Some(Protocol::Native) {
        return Err(refuse_native_protocol("an rsync daemon"));
    }
    if daemon.early_input.len() > MAX_EARLY_INPUT_LEN {
        let message = format!("--early-input is longer than {MAX_EARLY_INPUT_LEN} bytes");
        return Err(Error::new(Cause::Usage, message));
    }
    let host = transfer.host;
    let module = get_module(&transfer)?;
    let link = route::open_link(&context, host, daemon)?;
    let handshake = Handshake {
        context: &context,
        stream: &link.stream,
        host,
        daemon,
    };
    let version = handshake.open_module(module).map_err(|mut error| {
        if error.cause == Cause::Connection {
            error.cause = HANDSHAKE_FAILURE;
        }
        error.with_prefix(host.name.as_bytes())
    })?;
    let Some(version) = version else {
        return Ok(Summary::default());
    };
    let arguments = encode_arguments(&transfer, module, context.options, version)?;
    link.stream.write_all(&[&arguments])?;
    if transfer.direction == Direction::Pull {
        let paths = transfer.sources.iter().map(|path| split_module(path).1);
        transfer.sources = paths
            .map(|path| if path.is_empty() { b"." } else { path })
            .collect();
    }
    run_session(context, transfer, link, version)
}

/// Returns the module's name, and the path within it.
fn split_module(path: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b'/', path) {
        Some(index) => (&path[..index], &path[index + 1..]),
        None => (path, b""),
    }
}

/// Returns the module of all remote paths. It is empty for the list of modules.
fn get_module<'a>(transfer: &'a RemoteTransfer) -> Result<&'a [u8], Error> {
    let paths = transfer.list_remote_paths();
    let module = paths.first().map_or(&[][..], |path| split_module(path).0);
    for path in paths {
        let is_list_request = path.is_empty() && transfer.direction == Direction::Pull;
        let message = if split_module(path).0 != module {
            "all sources must be in one module"
        } else if module.is_empty() && !is_list_request || module.contains(&b'\n') {
            "the remote path must start with a module name"
        } else {
            continue;
        };
        return Err(Error::for_path(Cause::Usage, path, message));
    }
    Ok(module)
}

/// Encodes the server's command line, which no shell parses.
fn encode_arguments(
    transfer: &RemoteTransfer,
    module: &[u8],
    options: &Options,
    version: u8,
) -> Result<Vec<u8>, Error> {
    let ServerArguments {
        mut leading,
        mut others,
    } = ServerArguments::for_daemon(transfer, options, version);
    // Without -s, some daemons remove an option's backslashes, and all split a path at ` MODULE/`.
    let has_backslash = others.iter().any(|option| option.contains(&b'\\'));
    let separator = [b" ", module, b"/"].concat();
    let paths = transfer.list_remote_paths();
    let has_separator = |path: &&[u8]| memchr::memmem::find(path, &separator).is_some();
    let is_ambiguous = has_backslash || paths.iter().any(has_separator);
    others.push(b".".into());
    for path in paths {
        let path = [module, b"/", split_module(path).1].concat();
        others.push(format_path_operand(&path));
    }
    let mut secluded = Vec::new();
    if options.rsync.secluded_arguments || is_ambiguous && options.rsync.unquoted_arguments == 0 {
        leading.push("-s".into());
        secluded = encode_secluded_arguments(&std::mem::take(&mut others));
    }
    let arguments = leading.into_iter().map(String::into_bytes).chain(others);
    let terminator = if version >= NULL_TERMINATOR_VERSION {
        0
    } else {
        b'\n'
    };
    let mut encoded = Vec::new();
    for argument in arguments {
        if argument.contains(&terminator) {
            let message = format!("protocol {version} cannot send this argument to a daemon");
            return Err(Error::for_path(Cause::Usage, &argument, message));
        }
        encoded.extend(argument);
        encoded.push(terminator);
    }
    encoded.push(terminator);
    encoded.extend(secluded);
    Ok(encoded)
}
