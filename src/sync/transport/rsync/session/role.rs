//! What an end does in a session. It is the same for a client and a server.

use std::time::Duration;

use crate::fs::NameList;
use crate::remote::Stream;
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::{Event, Protocol, Summary};
use crate::sync::file_list::selection::Selection;
use crate::sync::options::Options;
use crate::sync::transport::rsync::receiver::{Assignment, Outbox, RequestCheck, run_receiver};
use crate::sync::transport::rsync::sender::run_sender;
use crate::sync::transport::rsync::wire::{
    Capabilities, Demultiplexer, Link, Message, MessageHandler, Parameters, read_path_list,
};

/// How long an end waits for the peer's last messages.
pub(super) const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The list of `--files-from`.
pub(in crate::sync) enum PathList {
    /// It has been read on this end.
    Local(NameList),
    /// The peer forwards it.
    FromPeer,
}

pub(in crate::sync) enum Role<'a> {
    Send {
        sources: NameList,
        files_from: Option<PathList>,
    },
    Receive {
        /// Without one, the sender's files are only listed.
        destination: Option<&'a [u8]>,
        /// The remote source paths as the user typed them, against which the file list is checked.
        requested: Option<NameList>,
        /// A list of `--files-from` that this end has read for the peer.
        forwarded_paths: Option<NameList>,
    },
}

impl<'a> Role<'a> {
    pub(super) fn is_sender(&self) -> bool {
        matches!(self, Self::Send { .. })
    }

    /// Negotiates the session. `offer` is the client's, and `None` on the client.
    pub(super) fn open_link<'s>(
        &self,
        stream: &'s Stream<'s>,
        options: &Options,
        version: u8,
        offer: Option<Capabilities>,
    ) -> Result<Link<'s>, Error> {
        stream.set_timeout(options.timeout);
        stream.set_rate_limit(options.bandwidth);
        let is_server = offer.is_some();
        let parameters = Parameters::negotiate(stream, options, version, self.is_sender(), offer)?;
        let is_pull = self.is_sender() == is_server;
        Ok(Link::new(
            stream,
            parameters,
            is_server,
            is_pull && options.remove_source_files,
        ))
    }

    /// Runs the transfer. The filter rules must have been exchanged.
    pub(super) fn run(
        self,
        context: &'a SessionContext<'a>,
        link: &Link,
        input: &mut Demultiplexer,
        outbox: &Outbox,
    ) -> Result<Summary, Error> {
        let options = context.options;
        match self {
            Self::Send {
                sources,
                files_from,
            } => link.with_keepalive(|| {
                let files_from = match files_from {
                    Some(PathList::Local(paths)) => Some(paths),
                    Some(PathList::FromPeer) => {
                        let handler = TextHandler((!link.is_server).then_some(context));
                        Some(read_path_list(
                            &mut input.with_handler(&handler),
                            link.version(),
                        )?)
                    }
                    None => None,
                };
                let selection = Selection::new(&sources, files_from.as_ref(), options.relative)?;
                drop((sources, files_from));
                run_sender(context, link, input, selection)
            }),
            Self::Receive {
                destination,
                requested,
                forwarded_paths,
            } => {
                let check = match requested {
                    Some(sources) => {
                        RequestCheck::new(options, &sources, forwarded_paths.as_ref())?
                    }
                    None => RequestCheck::None,
                };
                let assignment = Assignment {
                    destination,
                    check,
                    forwarded_paths,
                };
                run_receiver(context, link, input, outbox, assignment)
            }
        }
    }
}

/// Returns `options` as they apply in protocol `version`.
pub(super) fn adapt_options(mut options: Options, version: u8) -> Options {
    // Older versions send times in whole seconds.
    if version < 31 {
        options.modify_window.get_or_insert(0);
    }
    options
}

pub(super) fn add_link_statistics(summary: Summary, link: &Link) -> Summary {
    Summary {
        protocol: Some((Protocol::Rsync, link.version())),
        sent_bytes: link.stream.sent_bytes(),
        received_bytes: link.stream.received_bytes(),
        ..summary
    }
}

/// Passes a server's text to a client's context, and ignores every other message.
pub(super) struct TextHandler<'a>(pub(super) Option<&'a SessionContext<'a>>);

impl MessageHandler for TextHandler<'_> {
    fn handle_message(&self, message: Message) -> Result<(), Error> {
        if let (Some(context), Message::Text(text)) = (self.0, message) {
            context.emit_event(Event::PeerMessage(text));
        }
        Ok(())
    }
}
