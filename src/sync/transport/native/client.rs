//! The client side of the native protocol: over a remote shell, or over pipes in this process.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;

use super::messages::{Message, ServerRole, SessionRequest};
use super::path_list::{receive_paths, send_paths};
use super::receiver;
use super::sender::run_sender;
use super::session::{Endpoint, Session, get_connection_limits};
use crate::concurrency::spawn_thread;
use crate::fs::NameList;
use crate::remote::{
    self, Connection, ConnectionError, ConnectionSettings, FrameReader, Host, Service,
};
use crate::sync::context::SessionContext;
use crate::sync::error::{Cause, Error};
use crate::sync::event::{Protocol, Summary};
use crate::sync::file_list::FileListValidator;
use crate::sync::file_list::selection::Selection;
use crate::sync::file_list::wildcards::is_valid_expansion;
use crate::sync::filter::resolve_cvs_rules;
use crate::sync::rules::CvsSources;
use crate::sync::transport::remote_transfer::{
    ServerLink, get_exit_timeout, is_connection_failure,
};

pub(in crate::sync) enum ClientRole<'a> {
    /// Sends `selection` to `destination` on the server.
    Send {
        selection: Selection,
        destination: &'a OsStr,
    },
    /// Receives the server's files that match `patterns`. Without a `destination`, only lists them.
    Receive {
        patterns: NameList,
        files_from: Option<NameList>,
        destination: Option<&'a [u8]>,
    },
}

/// Runs a sender and a receiver in this process, connected by pipes. A local copy needs this to
/// compute deltas or to limit its rate.
pub(in crate::sync) fn run_over_pipes(
    sender_context: SessionContext,
    receiver_context: SessionContext,
    selection: Selection,
    destination: Option<&[u8]>,
) -> Result<Summary, Error> {
    let (sender_connection, receiver_connection) =
        create_connection_pair(sender_context.interrupt_flag()).map_err(ConnectionError::from)?;
    let limits = ConnectionSettings {
        timeout: None,
        ..get_connection_limits(sender_context.options)
    };
    sender_connection.configure(limits);
    receiver_connection.configure(limits);
    let sender_session = Session::new(&sender_connection, Endpoint::Client);
    let receiver_session = Session::new(&receiver_connection, Endpoint::Client);
    let sender_context = sender_context.with_peer(&sender_session, true);
    let receiver_context = receiver_context.with_peer(&receiver_session, true);
    let summary = std::thread::scope(|scope| {
        spawn_thread(scope, || {
            sender_context.run_supervised(|| {
                let incoming = &mut sender_connection.create_reader();
                run_sender(&sender_context, &sender_session, incoming, selection)
            })
        })
        .map_err(|error| Error::from_source(Cause::Launch, error))?;
        receiver_context.run_supervised(|| {
            let incoming = &mut receiver_connection.create_reader();
            receiver::receive(
                &receiver_context,
                &receiver_session,
                incoming,
                destination,
                None,
            )
        })
    })?;
    let sent_bytes = sender_connection.stream().sent_bytes();
    let received_bytes = sender_connection.stream().received_bytes();
    Ok(Summary {
        sent_bytes,
        received_bytes,
        ..summary
    })
}

fn create_connection_pair(interrupt: &AtomicBool) -> io::Result<(Connection<'_>, Connection<'_>)> {
    let (forward_reader, forward_writer) = io::pipe()?;
    let (backward_reader, backward_writer) = io::pipe()?;
    Ok((
        Connection::new(backward_reader.into(), forward_writer.into(), interrupt)?,
        Connection::new(forward_reader.into(), backward_writer.into(), interrupt)?,
    ))
}

/// Runs one session with the server on `host`, whose greeting has been read from `link`.
pub(in crate::sync) fn run_over_shell(
    context: SessionContext,
    role: ClientRole,
    link: ServerLink,
    host: &Host,
) -> Result<Summary, Error> {
    let ServerLink { stream, process } = link;
    let connection = Connection::from_stream(stream);
    connection.configure(get_connection_limits(context.options));
    let mut incoming = connection.create_reader();
    let result = remote::complete_handshake(&connection, &mut incoming, Service::Sync)
        .map_err(Error::from)
        .and_then(|is_same_machine| {
            connection.with_keepalive(|| {
                let session = Session::new(&connection, Endpoint::Client);
                let context = context.with_peer(&session, is_same_machine);
                run_session(&context, &session, &mut incoming, role)
            })
        });
    let sent_bytes = connection.stream().sent_bytes();
    let received_bytes = connection.stream().received_bytes();
    drop(incoming);
    drop(connection);
    if let Some(mut process) = process {
        process.wait_for_exit(get_exit_timeout(&result));
    }
    match result {
        Ok(summary) => Ok(Summary {
            sent_bytes,
            received_bytes,
            protocol: Some((Protocol::Native, remote::PROTOCOL_VERSION)),
            ..summary
        }),
        Err(error) if is_connection_failure(&error) => Err(error.with_prefix(host.name.as_bytes())),
        Err(error) => Err(error),
    }
}

fn run_session(
    context: &SessionContext,
    session: &Session,
    incoming: &mut FrameReader,
    role: ClientRole,
) -> Result<Summary, Error> {
    let server_role = match &role {
        ClientRole::Send { destination, .. } => ServerRole::Receive {
            destination: destination.into(),
        },
        ClientRole::Receive { files_from, .. } => ServerRole::Send {
            has_files_from: files_from.is_some(),
        },
    };
    let mut options = context.options.clone();
    if matches!(role, ClientRole::Send { .. }) {
        // The receiver must not delete what this host's CVS patterns exclude.
        resolve_cvs_rules(&mut options, CvsSources::ALL);
    }
    session.send(&Message::Begin(Box::new(SessionRequest {
        options,
        key: context.key,
        role: server_role,
    })))?;
    match role {
        ClientRole::Send { selection, .. } => run_sender(context, session, incoming, selection)
            .inspect_err(|error| {
                if !is_connection_failure(error) {
                    session.receive_final_reports(context, incoming);
                }
            }),
        ClientRole::Receive {
            patterns,
            files_from,
            destination,
        } => {
            let send_result = std::iter::once(&patterns)
                .chain(&files_from)
                .try_for_each(|paths| send_paths(session, paths));
            // A server that refuses the request sends `Abort` without reading the paths, so its
            // error takes precedence.
            let sources = receive_paths(incoming)?;
            send_result?;
            validate_expansion(&patterns, &sources)?;
            let selection =
                Selection::new(&sources, files_from.as_ref(), context.options.relative)?;
            drop(files_from);
            let validator = FileListValidator::new(context.options, selection);
            receiver::receive(context, session, incoming, destination, Some(validator))
        }
    }
}

/// Checks that each path in `sources` matches one of `patterns`, in the order of the patterns.
fn validate_expansion(patterns: &NameList, sources: &NameList) -> Result<(), Error> {
    let mut remaining_patterns = patterns.iter().peekable();
    for path in sources.iter() {
        while remaining_patterns
            .next_if(|pattern| !is_valid_expansion(pattern, path))
            .is_some()
        {}
        if remaining_patterns.peek().is_none() {
            return Err(Error::for_path(
                Cause::Connection,
                path,
                "the server expanded the source patterns to this path, which was not requested",
            ));
        }
    }
    Ok(())
}
