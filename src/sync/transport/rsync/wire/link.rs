//! The connection of a session, as all of its threads share it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use bitflags::bitflags;

use super::negotiation::Parameters;
use crate::remote::Stream;
use crate::sync::context::AbortHook;
use crate::sync::error::Error;
use crate::sync::event::{PeerMessage, Severity};

/// A frame's header is 24 bits of length, and then its tag plus this number.
pub(super) const TAG_BASE: u8 = 7;
/// rsync rejects a message of 5 KiB or more.
const MAX_TEXT_LEN: usize = 4096;
/// The peer's timeout if this end has none. A daemon can have one of its own.
const ASSUMED_PEER_TIMEOUT: Duration = Duration::from_secs(20);

/// The type of a multiplexed frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MessageTag {
    Data = 0,
    TransferError = 1,
    Info = 2,
    Error = 3,
    Warning = 4,
    ErrorFlags = 22,
    Timeout = 33,
    NoOperation = 42,
    Exit = 86,
    Success = 100,
    Deleted = 101,
    NotSent = 102,
}

impl MessageTag {
    pub(super) fn from_number(number: u8) -> Option<Self> {
        let tags = [
            Self::Data,
            Self::TransferError,
            Self::Info,
            Self::Error,
            Self::Warning,
            Self::ErrorFlags,
            Self::Timeout,
            Self::NoOperation,
            Self::Exit,
            Self::Success,
            Self::Deleted,
            Self::NotSent,
        ];
        tags.into_iter().find(|&tag| tag as u8 == number)
    }

    fn to_header(self, payload_len: usize) -> [u8; 4] {
        (u32::from(TAG_BASE + self as u8) << 24 | payload_len as u32).to_le_bytes()
    }
}

bitflags! {
    /// The kinds of failure that an end has had.
    #[derive(Clone, Copy, Default)]
    pub(crate) struct ErrorFlags: u32 {
        /// It stops deletion at the receiver.
        const GENERAL = 1 << 0;
        const VANISHED = 1 << 1;
        const DELETION_LIMIT = 1 << 2;
    }
}

impl ErrorFlags {
    /// Returns the failure that rsync's exit `status` stands for, unless it means an aborted run.
    pub(crate) fn from_exit_status(status: u8) -> Option<Self> {
        match status {
            23 => Some(Self::GENERAL),
            24 => Some(Self::VANISHED),
            25 => Some(Self::DELETION_LIMIT),
            _ => None,
        }
    }
}

pub(crate) struct Link<'a> {
    pub(crate) stream: &'a Stream<'a>,
    pub(crate) parameters: Parameters,
    pub(crate) is_server: bool,
    /// Whether the client's output is in frames. The server's always is.
    is_client_multiplexed: bool,
    peer_error_flags: AtomicU32,
    /// Whether the sender has left a request unanswered.
    pub(crate) has_skipped_files: AtomicBool,
    /// The status with which the peer has announced its exit.
    pub(crate) peer_exit_status: OnceLock<u8>,
}

impl<'a> Link<'a> {
    /// `client_sends_removals` is true in a pull with `--remove-source-files`, whose client needs
    /// messages even in protocol 29.
    pub(crate) fn new(
        stream: &'a Stream<'a>,
        parameters: Parameters,
        is_server: bool,
        client_sends_removals: bool,
    ) -> Self {
        Self {
            stream,
            parameters,
            is_server,
            is_client_multiplexed: parameters.version >= 30 || client_sends_removals,
            peer_error_flags: AtomicU32::new(0),
            has_skipped_files: AtomicBool::new(false),
            peer_exit_status: OnceLock::new(),
        }
    }

    pub(crate) fn version(&self) -> u8 {
        self.parameters.version
    }

    pub(super) fn is_input_multiplexed(&self) -> bool {
        !self.is_server || self.is_client_multiplexed
    }

    pub(super) fn is_output_multiplexed(&self) -> bool {
        self.is_server || self.is_client_multiplexed
    }

    pub(crate) fn peer_error_flags(&self) -> ErrorFlags {
        ErrorFlags::from_bits_truncate(self.peer_error_flags.load(Relaxed))
    }

    pub(crate) fn add_peer_error_flags(&self, flags: ErrorFlags) {
        self.peer_error_flags.fetch_or(flags.bits(), Relaxed);
    }

    /// Writes one frame. The output must be multiplexed, and `payload` shorter than 16 MiB.
    pub(crate) fn send_message(&self, tag: MessageTag, payload: &[u8]) -> Result<(), Error> {
        Ok(self
            .stream
            .write_all(&[&tag.to_header(payload.len()), payload])?)
    }

    pub(crate) fn send_number(&self, tag: MessageTag, number: u32) -> Result<(), Error> {
        self.send_message(tag, &number.to_le_bytes())
    }

    pub(crate) fn send_text(&self, message: &PeerMessage) -> Result<(), Error> {
        let tag = match message.severity {
            Severity::Error => MessageTag::TransferError,
            Severity::Warning if self.version() >= 30 => MessageTag::Warning,
            Severity::Warning | Severity::Info => MessageTag::Info,
        };
        // rsync escapes a newline that is not at the end of a message.
        let lines = message.text.split_inclusive(|&byte| byte == b'\n');
        let mut parts = lines.flat_map(|line| line.chunks(MAX_TEXT_LEN));
        parts.try_for_each(|part| self.send_message(tag, part))
    }

    /// Runs `task`, and meanwhile sends empty frames, so that the peer does not time out.
    pub(crate) fn with_keepalive<T>(&self, task: impl FnOnce() -> T) -> T {
        if !self.is_output_multiplexed() {
            return task();
        }
        let peer_timeout = self.stream.timeout().unwrap_or(ASSUMED_PEER_TIMEOUT);
        let frame = MessageTag::Data.to_header(0);
        self.stream.with_keepalive(&frame, peer_timeout, task)
    }
}

impl AbortHook for Link<'_> {
    /// The session notifies the peer once its threads have stopped.
    fn on_abort(&self, _error: Error, _is_first: bool) {
        self.stream.stop_after(Duration::ZERO);
    }
}
