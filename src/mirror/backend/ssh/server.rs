//! The server, which executes a client's requests on a [`DirectoryHost`].

use std::io;
use std::sync::Arc;

use super::append_only::AppendOnlyHost;
use super::protocol::{
    COMPRESSION_LEVEL, IDLE_TIMEOUT, MAX_ATTACHMENT_LEN, MAX_NAMES, READ_ONLY_MESSAGE, Reply,
    Request, make_denied_error,
};
use crate::concurrency::Buffer;
use crate::fs::{DirectoryRef, expand_tilde, is_storage_full};
use crate::mirror::backend::directory::DirectoryHost;
use crate::mirror::backend::host::Host;
use crate::mirror::backend::object::{MAX_OBJECT_LEN, Object, Span, compute_crc32};
use crate::printable::Printable;
use crate::remote::{Connection, ConnectionError, ConnectionSettings, FrameReader};

/// The maximum number of `Append` requests for one object.
const MAX_PARTS: usize = 1024;

/// The modifications that a server allows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WriteAccess {
    Full,
    AppendOnly,
    ReadOnly,
}

/// Serves one client until it closes the connection. The store's path is relative to `base`.
pub(crate) fn serve_mirror_client(
    connection: &Connection,
    incoming: &mut FrameReader,
    base: &Arc<DirectoryRef>,
    access: WriteAccess,
) -> Result<(), ConnectionError> {
    let Request::Open { path } = incoming.read_frame()?.0 else {
        return Err(ConnectionError::ProtocolViolation(
            "the first request is not Open".into(),
        ));
    };
    log::debug!("serving the mirror host {}", Printable(&path));
    let mut server = Server {
        host: DirectoryHost::new(base, &expand_tilde(base, &path)),
        access,
        appended_parts: Vec::new(),
        remaining_objects: Vec::new(),
    };
    connection.configure(ConnectionSettings {
        compress_level: COMPRESSION_LEVEL,
        ..ConnectionSettings::default()
    });
    let reply = if access == WriteAccess::ReadOnly {
        Reply::ReadOnly
    } else {
        Reply::Done
    };
    connection.send(&reply)?;
    loop {
        let (request, attachment) = match incoming.read_frame() {
            Err(ConnectionError::Closed) => return Ok(()),
            result => result?,
        };
        server.validate_request(&request)?;
        if let Request::Append = request {
            server.appended_parts.push(attachment);
            continue;
        }
        let response = connection
            .with_keepalive_for(IDLE_TIMEOUT, || server.execute_request(request))
            .unwrap_or_else(Response::from_error);
        let attachment: Vec<&[u8]> = response.attachment.iter().map(Vec::as_slice).collect();
        connection.send_with(&response.reply, &attachment)?;
    }
}

/// The state of one session.
struct Server {
    host: DirectoryHost,
    access: WriteAccess,
    /// The parts of the object for the next `Write`. Any other request discards them.
    appended_parts: Vec<Buffer>,
    /// The objects of the last listing that have not been sent.
    remaining_objects: Vec<Object>,
}

/// A reply and the parts of its attachment.
struct Response {
    reply: Reply,
    attachment: Vec<Vec<u8>>,
}

impl Response {
    fn from_reply(reply: Reply) -> Self {
        Self {
            reply,
            attachment: Vec::new(),
        }
    }

    fn from_error(error: io::Error) -> Self {
        let message = error.to_string();
        if error.kind() == io::ErrorKind::PermissionDenied {
            return Self::from_reply(Reply::Denied { message });
        }
        Self::from_reply(Reply::Failed {
            message,
            is_storage_full: is_storage_full(&error),
        })
    }
}

impl Server {
    /// Fails if `request` violates the protocol, which ends the session.
    fn validate_request(&self, request: &Request) -> Result<(), ConnectionError> {
        let violation = match request {
            Request::Open { .. } => "a second Open request".into(),
            Request::Append if self.access == WriteAccess::ReadOnly => READ_ONLY_MESSAGE.into(),
            Request::Append if self.appended_parts.len() >= MAX_PARTS => {
                format!("more than {MAX_PARTS} Append requests for one object")
            }
            Request::Append if self.get_appended_len() >= MAX_OBJECT_LEN => format!(
                "an Append request for an object that already has {} bytes; the limit is {MAX_OBJECT_LEN}",
                self.get_appended_len()
            ),
            Request::Read { spans, .. } if sum_span_lens(spans) > MAX_ATTACHMENT_LEN => format!(
                "a Read request for {} bytes; the limit is {MAX_ATTACHMENT_LEN}",
                sum_span_lens(spans)
            ),
            _ => return Ok(()),
        };
        Err(ConnectionError::ProtocolViolation(violation))
    }

    fn get_appended_len(&self) -> u64 {
        let parts = self.appended_parts.iter();
        parts.map(|part| part.len() as u64).sum()
    }

    fn execute_request(&mut self, request: Request) -> io::Result<Response> {
        let appended_parts = std::mem::take(&mut self.appended_parts);
        let is_append_only = self.access == WriteAccess::AppendOnly;
        let reply = match request {
            Request::Open { .. } | Request::Append => {
                unreachable!("`serve_mirror_client` handles this request")
            }
            Request::List { folder } => {
                self.remaining_objects = self.host.list(folder)?;
                self.take_listing_page()
            }
            Request::ListMore => self.take_listing_page(),
            Request::Read { folder, spans } => {
                let results = self.host.read(folder, &spans)?;
                let is_span_read = results.iter().map(Option::is_some).collect();
                return Ok(Response {
                    reply: Reply::Read { is_span_read },
                    attachment: results.into_iter().flatten().collect(),
                });
            }
            Request::Checksums { folder, objects } => Reply::Checksums {
                checksums: self.host.checksums(folder, &objects)?,
            },
            Request::Flush => {
                self.host.flush()?;
                Reply::Done
            }
            _ if self.access == WriteAccess::ReadOnly => {
                return Err(make_denied_error(READ_ONLY_MESSAGE));
            }
            Request::Create => {
                if is_append_only {
                    AppendOnlyHost(&self.host).create()?;
                } else {
                    self.host.create()?;
                }
                Reply::Done
            }
            Request::Write {
                folder,
                name,
                checksum,
            } => {
                let parts: Vec<&[u8]> = appended_parts.iter().map(|part| &part[..]).collect();
                if compute_crc32(&parts) != checksum {
                    return Err(io::Error::other(ConnectionError::ChecksumMismatch));
                }
                if is_append_only {
                    AppendOnlyHost(&self.host).write(folder, &name, &parts)?;
                } else {
                    self.host.write(folder, &name, &parts)?;
                }
                Reply::Done
            }
            Request::Delete { folder, names } => {
                if is_append_only {
                    AppendOnlyHost(&self.host).delete(folder, &names)?;
                } else {
                    self.host.delete(folder, &names)?;
                }
                Reply::Done
            }
        };
        Ok(Response::from_reply(reply))
    }

    fn take_listing_page(&mut self) -> Reply {
        let page_start = self.remaining_objects.len().saturating_sub(MAX_NAMES);
        Reply::Objects {
            objects: self.remaining_objects.split_off(page_start),
            has_more: page_start > 0,
        }
    }
}

fn sum_span_lens(spans: &[Span]) -> u64 {
    spans.iter().map(Span::len).fold(0, u64::saturating_add)
}
