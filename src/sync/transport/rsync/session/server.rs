//! The server's side of a session.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::role::{Role, SHUTDOWN_TIMEOUT, TextHandler, adapt_options, add_link_statistics};
use super::rule_exchange::receive_rules;
use crate::fs::DirectoryRef;
use crate::remote::Stream;
use crate::sync::context::{EventDispatcher, SessionContext};
use crate::sync::error::{Cause, Error};
use crate::sync::event::{Event, PeerMessage, Summary};
use crate::sync::filter::resolve_cvs_rules;
use crate::sync::options::{Options, Report};
use crate::sync::rules::CvsSources;
use crate::sync::transport::rsync::receiver::Outbox;
use crate::sync::transport::rsync::wire::{Capabilities, Demultiplexer, Link, MessageTag};

/// The wording of a server, which the command line supplies.
pub trait ServerReporter: Send {
    /// Receives each event, and returns the text that the client is to print for it, if any.
    fn format_event(&mut self, event: &Event) -> Option<PeerMessage>;

    /// Returns the text that the client is to print for `error`, which has ended the session.
    fn format_failure(&self, error: &Error) -> PeerMessage;

    /// Returns the exit status for `error`.
    fn get_exit_code(&self, error: &Error) -> u8;
}

/// The settings of a server that do not come from the client.
pub(in crate::sync) struct ServerEnvironment<'a> {
    /// The directory that paths are resolved from, and which may confine them.
    pub(in crate::sync) base_directory: Arc<DirectoryRef>,
    pub(in crate::sync) interrupt: &'a AtomicBool,
    pub(in crate::sync) reporter: &'a mut dyn ServerReporter,
}

/// Serves one session, after both ends have agreed on `version`. `capabilities` are the letters of
/// the client's `-e`. The client is told of an error, if the connection allows.
pub(in crate::sync) fn run_server(
    options: Options,
    stream: &Stream,
    version: u8,
    capabilities: &[u8],
    role: Role,
    mut environment: ServerEnvironment,
) -> Result<Summary, Error> {
    let options = adapt_options(options, version);
    let link = role.open_link(
        stream,
        &options,
        version,
        Some(Capabilities::from_letters(capabilities)),
    )?;
    let mut input = Demultiplexer::new(&link);
    let outbox = Outbox::default();
    let result = serve_transfer(options, &link, &mut input, &outbox, role, &mut environment);
    if let Err(error) = &result {
        stream.linger(SHUTDOWN_TIMEOUT);
        let status = environment.reporter.get_exit_code(error);
        if link.peer_exit_status.get().is_none() {
            let text = environment.reporter.format_failure(error);
            for message in outbox.take_unsent_text().iter().chain([&text]) {
                let _ = link.send_text(message);
            }
        }
        if version >= 31
            && link.send_number(MessageTag::Exit, status.into()).is_ok()
            && link.peer_exit_status.get().is_none()
        {
            // A client that cannot write would not read these messages.
            input.drain(&TextHandler(None), SHUTDOWN_TIMEOUT);
        }
    }
    match (result, link.peer_exit_status.get()) {
        // The client reports its own failure, so this is not a lost connection.
        (Err(error), Some(&status)) if error.cause == Cause::Connection => Err(Error::new(
            Cause::Shell(status),
            format!("the client failed with exit status {status}"),
        )),
        (result, _) => result.map(|summary| add_link_statistics(summary, &link)),
    }
}

fn serve_transfer(
    mut options: Options,
    link: &Link,
    input: &mut Demultiplexer,
    outbox: &Outbox,
    role: Role,
    environment: &mut ServerEnvironment,
) -> Result<Summary, Error> {
    let is_sender = role.is_sender();
    receive_rules(
        &mut input.with_handler(&TextHandler(None)),
        &mut options,
        link.version(),
        is_sender,
    )?;
    if environment.base_directory.is_confined() {
        // `~/.cvsignore` is outside the root.
        resolve_cvs_rules(&mut options, CvsSources::WITHOUT_FILES);
    }
    if !is_sender {
        // The client counts created entries from their items.
        options.report = options.report.max(Report::Changes);
    }
    let key = crate::hash::generate_random_bytes()
        .map_err(|error| Error::from_source(Cause::Launch, error))?;
    let mut listener = |event: Event| match (environment.reporter.format_event(&event), event) {
        // A broken connection fails the session elsewhere.
        (Some(message), _) if is_sender => drop(link.send_text(&message)),
        (_, _) if is_sender => {}
        (message, event) => {
            if let Some(message) = message {
                outbox.add_text(message);
            }
            if let Event::Item(item) = event {
                outbox.add_item(item, options.dry_run);
            }
        }
    };
    let dispatcher = EventDispatcher::new(&mut listener);
    let base_directory = Arc::clone(&environment.base_directory);
    let context = SessionContext::new(
        &options,
        base_directory,
        key,
        environment.interrupt,
        &dispatcher,
    )
    .with_peer(link, false);
    let summary = context.run_supervised(|| role.run(&context, link, input, outbox))?;
    Ok(dispatcher.add_problem_counts(summary))
}
