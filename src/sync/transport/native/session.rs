//! One side's message exchange in the native protocol, with event forwarding and shutdown.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::messages::Message;
use crate::concurrency::{Buffer, lock_mutex};
use crate::remote::{Connection, ConnectionSettings, FrameReader};
use crate::sync::context::{AbortHook, EventSink, SessionContext};
use crate::sync::error::{Cause, Error};
use crate::sync::event::Event;
use crate::sync::options::Options;

/// How long a side that has failed waits to send its error, or to receive the peer's.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_EVENTS_PER_REPORT: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Endpoint {
    /// Passes the events of each `Report` to its context.
    Client,
    /// Sends its events in `Report` messages: its session is the event sink of its context.
    Server,
}

/// The abort hook of a [`SessionContext`], and on a server also its event sink.
pub(in crate::sync) struct Session<'a> {
    connection: &'a Connection<'a>,
    endpoint: Endpoint,
    unsent_events: Mutex<Vec<Event>>,
    has_failed: AtomicBool,
}

impl<'a> Session<'a> {
    pub(super) fn new(connection: &'a Connection<'a>, endpoint: Endpoint) -> Self {
        Self {
            connection,
            endpoint,
            unsent_events: Mutex::default(),
            has_failed: AtomicBool::new(false),
        }
    }

    pub(in crate::sync) fn send(&self, message: &Message) -> Result<(), Error> {
        self.send_with(message, &[])
    }

    /// Sends `message` with the concatenation of the slices in `attachment`.
    pub(in crate::sync) fn send_with(
        &self,
        message: &Message,
        attachment: &[&[u8]],
    ) -> Result<(), Error> {
        Ok(self.connection.send_with(message, attachment)?)
    }

    /// Returns the next message and its attachment. A client passes the events of a `Report` to
    /// `context` instead. An `Abort` is recorded in `context` and returned as an error.
    pub(in crate::sync) fn receive(
        &self,
        context: &SessionContext,
        incoming: &mut FrameReader,
    ) -> Result<(Message, Buffer), Error> {
        loop {
            match incoming.read_frame()? {
                (Message::Report(events), _) if self.endpoint == Endpoint::Client => {
                    for event in events {
                        context.emit_event(event);
                    }
                }
                (Message::Abort(error), _) => {
                    self.has_failed.store(true, Relaxed);
                    context.record_peer_failure(error.clone());
                    return Err(error);
                }
                frame => return Ok(frame),
            }
        }
    }

    /// Sends the buffered events of a server that has failed. Its threads must have exited.
    pub(super) fn send_final_reports(&self) {
        self.connection.stream().linger(SHUTDOWN_TIMEOUT);
        self.flush_events();
    }

    /// Closes the client's output, which stops the server, and passes on the server's remaining
    /// events.
    pub(super) fn receive_final_reports(
        &self,
        context: &SessionContext,
        incoming: &mut FrameReader,
    ) {
        self.connection.stream().close_output();
        self.connection.stream().linger(SHUTDOWN_TIMEOUT);
        while let Ok((message, _)) = incoming.read_frame() {
            if let Message::Report(events) = message {
                for event in events {
                    context.emit_event(event);
                }
            }
        }
    }
}

/// Returns the next message before the transfer starts, when no `Report` is valid. An `Abort` is
/// returned as an error.
pub(super) fn receive_setup_message(incoming: &mut FrameReader) -> Result<Message, Error> {
    match incoming.read_frame()?.0 {
        Message::Abort(error) => Err(error),
        message => Ok(message),
    }
}

pub(super) fn get_connection_limits(options: &Options) -> ConnectionSettings {
    ConnectionSettings {
        rate_limit: options.bandwidth,
        timeout: options.timeout,
        compress_level: options.effective_compress_level(),
    }
}

impl EventSink for Session<'_> {
    fn emit_event(&self, event: Event) {
        let is_urgent = !matches!(event, Event::Item(_));
        let mut unsent_events = lock_mutex(&self.unsent_events);
        unsent_events.push(event);
        let is_due = is_urgent || unsent_events.len() >= MAX_EVENTS_PER_REPORT;
        drop(unsent_events);
        if is_due && !self.has_failed.load(Relaxed) {
            self.flush_events();
        }
    }

    fn flush_events(&self) {
        let mut unsent_events = lock_mutex(&self.unsent_events);
        let mut sent_count = 0;
        for events in unsent_events.chunks(MAX_EVENTS_PER_REPORT) {
            // A broken connection fails the session elsewhere. If it is only stopped,
            // `send_final_reports` sends these events.
            if self.send(&Message::Report(events.to_vec())).is_err() {
                break;
            }
            sent_count += events.len();
        }
        unsent_events.drain(..sent_count);
    }
}

impl AbortHook for Session<'_> {
    fn on_abort(&self, error: Error, is_first: bool) {
        self.has_failed.store(true, Relaxed);
        self.connection.stop_after(SHUTDOWN_TIMEOUT);
        // If `Abort` cannot be sent, the peer's own `Abort` may be waiting, so reads continue until
        // the timeout.
        if is_first && (error.cause == Cause::Timeout || self.send(&Message::Abort(error)).is_ok())
        {
            self.connection.stop_after(Duration::ZERO);
        }
    }
}
