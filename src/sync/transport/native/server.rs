//! The server side of the native protocol, which the remote shell starts.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::messages::{Message, ServerRole, SessionRequest};
use super::path_list::{receive_paths, send_paths};
use super::receiver;
use super::sender::run_sender;
use super::session::{Endpoint, Session, get_connection_limits, receive_setup_message};
use crate::fs::{DirectoryRef, NameList, expand_tilde};
use crate::remote::{Connection, FrameReader};
use crate::sync::context::SessionContext;
use crate::sync::error::{Cause, Error};
use crate::sync::event::Summary;
use crate::sync::file_list::selection::Selection;
use crate::sync::file_list::wildcards::expand_pattern;
use crate::sync::filter::resolve_cvs_rules;
use crate::sync::options::Options;
use crate::sync::rules::CvsSources;

/// Serves one session. An error after `Begin` is also sent to the client, if the connection allows.
pub(crate) fn serve(
    connection: &Connection,
    incoming: &mut FrameReader,
    base_directory: Arc<DirectoryRef>,
    read_only: bool,
    is_same_machine: bool,
    interrupt: &AtomicBool,
) -> Result<(), Error> {
    let SessionRequest {
        mut options,
        key,
        role,
    } = match receive_setup_message(incoming)? {
        Message::Begin(request) => *request,
        message => return Err(message.to_unexpected_error()),
    };
    adapt_options(&mut options, &base_directory);
    connection.configure(get_connection_limits(&options));
    let session = Session::new(connection, Endpoint::Server);
    let context = SessionContext::new(&options, base_directory, key, interrupt, &session)
        .with_peer(&session, is_same_machine);
    let result = connection.with_keepalive(|| {
        options.validate()?;
        check_permissions(&context, &role, read_only)?;
        context.base_directory.open().map_err(|error| {
            let message = format!("the server cannot open its base directory: {error}");
            Error::new(Cause::Destination, message).with_source(error)
        })?;
        match role {
            ServerRole::Receive { destination } => {
                let destination = expand_tilde(&context.base_directory, destination.as_bytes());
                receiver::receive(&context, &session, incoming, Some(&destination), None)
            }
            ServerRole::Send { has_files_from } => {
                serve_pull(&context, &session, incoming, has_files_from)
            }
        }
    });
    result.map(drop).inspect_err(|error| {
        context.abort(error.clone());
        session.send_final_reports();
    })
}

/// Expands `~` in the paths of `options`, and restricts them under `--root`.
fn adapt_options(options: &mut Options, base_directory: &Arc<DirectoryRef>) {
    if base_directory.is_confined() {
        // A device file would give access to data outside the root, and `-C` would read
        // `~/.cvsignore`.
        options.devices = false;
        resolve_cvs_rules(options, CvsSources::WITHOUT_FILES);
    }
    let backup_directory = options
        .backup
        .as_mut()
        .and_then(|backup| backup.directory.as_mut());
    let paths = (options.link_dest.iter_mut())
        .chain(&mut options.compare_dest)
        .chain(&mut options.copy_dest)
        .chain(&mut options.temp_directory)
        .chain(backup_directory);
    for path in paths {
        *path = OsString::from_vec(expand_tilde(base_directory, path.as_bytes()));
    }
}

/// Rejects a request that `--read-only` or `--root` forbids.
fn check_permissions(
    context: &SessionContext,
    role: &ServerRole,
    read_only: bool,
) -> Result<(), Error> {
    let options = context.options;
    let is_receiver = matches!(role, ServerRole::Receive { .. });
    let message = if read_only && is_receiver {
        "the server is read-only"
    } else if read_only && options.remove_source_files {
        "the server is read-only, so it does not allow --remove-source-files"
    } else if context.base_directory.is_confined() {
        return options.check_confinement(!is_receiver);
    } else {
        return Ok(());
    };
    Err(Error::new(Cause::Usage, message))
}

/// Expands the client's source patterns, returns the paths to it, and sends those sources.
fn serve_pull(
    context: &SessionContext,
    session: &Session,
    incoming: &mut FrameReader,
    has_files_from: bool,
) -> Result<Summary, Error> {
    let patterns = receive_paths(incoming)?;
    let files_from = has_files_from
        .then(|| receive_paths(incoming))
        .transpose()?;
    let mut sources = NameList::default();
    for pattern in patterns.iter() {
        for path in expand_pattern(&context.base_directory, pattern) {
            // `NameList` stores 16-bit lengths. `Selection::new` rejects a path that is truncated
            // here.
            sources.push(&path[..path.len().min(usize::from(u16::MAX))]);
        }
    }
    let selection = Selection::new(&sources, files_from.as_ref(), context.options.relative)?;
    drop(files_from);
    send_paths(session, &sources)?;
    run_sender(context, session, incoming, selection)
}
