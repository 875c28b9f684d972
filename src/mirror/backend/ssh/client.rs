//! The client, which implements [`Host`] by sending requests to a server.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::protocol::{
    COMPRESSION_LEVEL, IDLE_TIMEOUT, MAX_ATTACHMENT_LEN, MAX_NAMES, READ_ONLY_MESSAGE, Reply,
    Request, make_denied_error,
};
use crate::concurrency::{Buffer, lock_mutex, map_ordered, split_into_batches};
use crate::delta::ranges::split_range;
use crate::mirror::backend::host::Host;
use crate::mirror::backend::object::{Folder, Object, Span, compute_crc32};
use crate::remote::{self, Connection, ConnectionSettings, Service, Shell, ShellProcess};

/// Bounds the memory that a server's listing can use.
const MAX_LISTED_OBJECTS: usize = 1 << 24;
/// A `Read` request is sent once it has this many bytes, and no span in it is longer. Its reply
/// therefore stays within [`MAX_ATTACHMENT_LEN`].
const READ_BATCH_LEN: u64 = MAX_ATTACHMENT_LEN / 2;
/// The number of requests that one call sends before it needs a reply.
const MAX_BATCHES_IN_FLIGHT: usize = 8;
/// How long to wait for the remote shell to exit after the connection is closed.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

/// A connection to a server. Requests are pipelined: any number of threads may have one in flight,
/// so that their round trips overlap.
pub(in crate::mirror::backend) struct SshHost {
    /// Declared before `_shell_process`, because closing the connection makes the server exit.
    connection: Connection<'static>,
    _shell_process: ShellProcessGuard,
    /// The number of requests that were sent. The lock is held while one is sent.
    request_count: Mutex<u64>,
    /// The number of replies that were received. The lock is held while one is received.
    reply_count: Mutex<u64>,
    reply_received: Condvar,
    /// Serialises listings, as the server keeps the remaining pages of only one.
    listing_lock: Mutex<()>,
    is_read_only: bool,
}

/// Ends the remote shell when it is dropped.
struct ShellProcessGuard(ShellProcess);

impl Drop for ShellProcessGuard {
    fn drop(&mut self) {
        self.0.wait_for_exit(EXIT_TIMEOUT);
    }
}

impl SshHost {
    /// Starts a server on `remote_host` through `shell`, and opens the store at `path`.
    pub(in crate::mirror::backend) fn connect(
        shell: &Shell,
        remote_host: &remote::Host,
        path: &[u8],
    ) -> io::Result<Self> {
        static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);
        let (mut shell_process, input, output) = shell.start_server(remote_host)?;
        let connection = Connection::new(input, output, &NEVER_CANCELLED)?;
        connection.configure(ConnectionSettings {
            rate_limit: None,
            timeout: Some(IDLE_TIMEOUT),
            compress_level: COMPRESSION_LEVEL,
        });
        let handshake_result = remote::connect(
            &connection,
            &mut connection.create_reader(),
            Service::Mirror,
        );
        if let Err(error) = handshake_result {
            drop(connection);
            let error =
                remote::diagnose_handshake_failure(error, &mut shell_process, remote_host, shell);
            return Err(io::Error::other(error));
        }
        let mut host = Self {
            connection,
            _shell_process: ShellProcessGuard(shell_process),
            request_count: Mutex::default(),
            reply_count: Mutex::default(),
            reply_received: Condvar::new(),
            listing_lock: Mutex::default(),
            is_read_only: false,
        };
        let request = Request::Open { path: path.into() };
        host.is_read_only = match host.send_request(&request, &[])?.0 {
            Reply::Done => false,
            Reply::ReadOnly => true,
            reply => return Err(make_unexpected_reply_error(&reply, "Done or ReadOnly")),
        };
        Ok(host)
    }

    /// Sends `object_parts` as `Append` requests, and then `request`. Returns the reply and its
    /// attachment, or an error if the reply is a failure.
    fn send_request(
        &self,
        request: &Request,
        object_parts: &[&[u8]],
    ) -> io::Result<(Reply, Buffer)> {
        let mut request_count = lock_mutex(&self.request_count);
        let send_result = object_parts
            .iter()
            .flat_map(|part| part.chunks(MAX_ATTACHMENT_LEN as usize))
            .try_for_each(|chunk| self.connection.send_with(&Request::Append, &[chunk]))
            .and_then(|()| self.connection.send(request));
        let request_index = *request_count;
        *request_count += 1;
        drop(request_count);

        // Replies arrive in the order of the requests.
        let mut reply_count = self
            .reply_received
            .wait_while(lock_mutex(&self.reply_count), |count| {
                *count != request_index
            })
            .unwrap_or_else(PoisonError::into_inner);
        let result = send_result.and_then(|()| self.connection.read_frame_unbuffered());
        if result.is_err() {
            // The position of the next frame is unknown, so all other requests must fail too.
            self.connection.stop_after(Duration::ZERO);
        }
        *reply_count += 1;
        drop(reply_count);
        self.reply_received.notify_all();

        let (reply, attachment) = result.map_err(io::Error::other)?;
        match reply {
            Reply::Failed {
                message,
                is_storage_full: true,
            } => Err(io::Error::new(io::ErrorKind::StorageFull, message)),
            Reply::Failed { message, .. } => Err(io::Error::other(message)),
            Reply::Denied { message } => Err(make_denied_error(message)),
            reply => Ok((reply, attachment)),
        }
    }

    /// Sends a request whose only successful reply is `Done`.
    fn send_command(&self, request: &Request, object_parts: &[&[u8]]) -> io::Result<()> {
        check_is_done(&self.send_request(request, object_parts)?.0)
    }

    /// Sends the result of `create_request` for each of `batches`, without waiting for the earlier
    /// replies. Passes each batch, its reply and the attachment to `on_reply`, in order.
    fn send_batches<T: Sync>(
        &self,
        batches: &[&[T]],
        create_request: impl Fn(&[T]) -> Request + Sync,
        mut on_reply: impl FnMut(&[T], Reply, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let send_batch = |index: usize| self.send_request(&create_request(batches[index]), &[]);
        map_ordered(
            batches.len(),
            MAX_BATCHES_IN_FLIGHT,
            send_batch,
            |results| {
                for (batch, result) in batches.iter().zip(results) {
                    let (reply, attachment) = result?;
                    on_reply(batch, reply, &attachment)?;
                }
                Ok(())
            },
        )
    }
}

fn check_is_done(reply: &Reply) -> io::Result<()> {
    match reply {
        Reply::Done => Ok(()),
        reply => Err(make_unexpected_reply_error(reply, "Done")),
    }
}

/// Appends each of `chunks` from the `attachment` of `reply` to the element of `results` for its
/// span. An unreadable chunk sets that element to `None`.
fn append_chunks(
    chunks: &[SpanChunk],
    reply: Reply,
    attachment: &[u8],
    results: &mut [Option<Vec<u8>>],
) -> io::Result<()> {
    let Reply::Read { is_span_read } = reply else {
        return Err(make_unexpected_reply_error(&reply, "Read"));
    };
    if is_span_read.len() < chunks.len() {
        return Err(make_count_error("Read", is_span_read.len(), chunks.len()));
    }
    let mut remaining_bytes = attachment;
    for (chunk, is_read) in chunks.iter().zip(is_span_read) {
        let result = &mut results[chunk.span_index];
        if !is_read {
            *result = None;
            continue;
        }
        let Some(bytes) = remaining_bytes.split_off(..chunk.span.len() as usize) else {
            return Err(make_protocol_error(format!(
                "the {} bytes of a Read reply do not include the range {:?} of {}",
                attachment.len(),
                chunk.span.range,
                chunk.span.name
            )));
        };
        if let Some(content) = result {
            content.extend_from_slice(bytes);
        }
    }
    Ok(())
}

/// A part of a requested span that is short enough for one `Read` request.
struct SpanChunk {
    /// The index of the whole span in the argument of [`Host::read`].
    span_index: usize,
    span: Span,
}

impl Host for SshHost {
    /// The second upload uses the link while the first waits for its reply.
    fn max_concurrent_uploads(&self) -> usize {
        2
    }

    fn create(&self) -> io::Result<()> {
        self.send_command(&Request::Create, &[])
    }

    fn list(&self, folder: Folder) -> io::Result<Vec<Object>> {
        let _listing_guard = lock_mutex(&self.listing_lock);
        let mut all_objects = Vec::new();
        let mut request = Request::List { folder };
        while all_objects.len() < MAX_LISTED_OBJECTS {
            let (reply, _) = self.send_request(&request, &[])?;
            let Reply::Objects { objects, has_more } = reply else {
                return Err(make_unexpected_reply_error(&reply, "Objects"));
            };
            if has_more && objects.is_empty() {
                return Err(make_protocol_error(format!(
                    "the listing of {} has an empty page before its end",
                    folder.name()
                )));
            }
            all_objects.extend(objects);
            if !has_more {
                return Ok(all_objects);
            }
            request = Request::ListMore;
        }
        Err(make_protocol_error(format!(
            "the listing of {} has more than {MAX_LISTED_OBJECTS} objects",
            folder.name()
        )))
    }

    fn read(&self, folder: Folder, spans: &[Span]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let mut results = vec![Some(Vec::new()); spans.len()];
        let mut chunks = Vec::new();
        for (span_index, span) in spans.iter().enumerate() {
            for range in split_range(span.range.clone(), READ_BATCH_LEN) {
                let name = span.name.clone();
                chunks.push(SpanChunk {
                    span_index,
                    span: Span { name, range },
                });
            }
        }
        let batches =
            split_into_batches(&chunks, MAX_NAMES, READ_BATCH_LEN, |chunk| chunk.span.len());
        self.send_batches(
            &Vec::from_iter(batches),
            |batch| Request::Read {
                folder,
                spans: batch.iter().map(|chunk| chunk.span.clone()).collect(),
            },
            |batch, reply, attachment| append_chunks(batch, reply, attachment, &mut results),
        )?;
        Ok(results)
    }

    fn write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        if self.is_read_only {
            return Err(make_denied_error(READ_ONLY_MESSAGE));
        }
        let request = Request::Write {
            folder,
            name: name.into(),
            checksum: compute_crc32(parts),
        };
        self.send_command(&request, parts)
    }

    fn delete(&self, folder: Folder, names: &[String]) -> io::Result<()> {
        self.send_batches(
            &Vec::from_iter(names.chunks(MAX_NAMES)),
            |batch| Request::Delete {
                folder,
                names: batch.into(),
            },
            |_, reply, _| check_is_done(&reply),
        )
    }

    fn flush(&self) -> io::Result<()> {
        self.send_command(&Request::Flush, &[])
    }

    fn checksums(&self, folder: Folder, objects: &[Object]) -> io::Result<Vec<Option<u32>>> {
        let mut all_checksums = Vec::new();
        self.send_batches(
            &Vec::from_iter(objects.chunks(MAX_NAMES)),
            |batch| Request::Checksums {
                folder,
                objects: batch.into(),
            },
            |batch, reply, _| {
                let Reply::Checksums { checksums } = reply else {
                    return Err(make_unexpected_reply_error(&reply, "Checksums"));
                };
                if checksums.len() != batch.len() {
                    return Err(make_count_error("Checksums", checksums.len(), batch.len()));
                }
                all_checksums.extend(checksums);
                Ok(())
            },
        )?;
        Ok(all_checksums)
    }
}

fn make_protocol_error(description: String) -> io::Error {
    io::Error::other(format!("protocol error: {description}"))
}

fn make_unexpected_reply_error(reply: &Reply, expected_name: &str) -> io::Error {
    make_protocol_error(format!(
        "expected the reply {expected_name}, but received {}",
        reply.name()
    ))
}

fn make_count_error(reply_name: &str, actual_count: usize, expected_count: usize) -> io::Error {
    make_protocol_error(format!(
        "a {reply_name} reply has {actual_count} results, but {expected_count} were requested"
    ))
}
