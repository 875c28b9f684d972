//! Small files, concatenated in memory and sent as one delta.

use std::io;

use super::responder::Responder;
use crate::delta::remote_matcher::Matches;
use crate::fs::{RandomAccessInput, Time};
use crate::sync::digest::compute_bundle_digests;
use crate::sync::error::Error;
use crate::sync::job_limits::{LARGE_FILE_THRESHOLD, MAX_BUNDLE_LEN};
use crate::sync::sender::SourceFile;
use crate::sync::source_reader::{ensure_len, file_changed_error};
use crate::sync::transport::native::messages::{FileResult, Message};

/// The length that each file occupies in a bundle.
#[derive(Clone, Copy)]
pub(super) enum BundleLayout {
    /// The length in the file list, even if the file has changed or is unreadable. This keeps the
    /// offsets of matches valid between checksum rounds.
    ListedLens,
    /// The length when the file is opened, or 0 if that does not fit in the bundle.
    CurrentLens,
}

pub(super) struct Bundle {
    pub(super) bytes: Vec<u8>,
    lens: Vec<u64>,
    /// For each file that was read, its modification time if it differs from its file list entry.
    results: Vec<Result<Option<Time>, ReadFailure>>,
}

struct ReadFailure {
    current_len: u64,
    error: io::Error,
}

impl Bundle {
    /// Reads `sources`. The range of a file that cannot be read is filled with zeros.
    pub(super) fn read(
        responder: &Responder,
        sources: &[SourceFile],
        layout: BundleLayout,
    ) -> Self {
        let mut bytes = responder.buffers.take().unwrap_or_default();
        let mut lens = Vec::with_capacity(sources.len());
        let mut results = Vec::with_capacity(sources.len());
        let mut end = 0;
        // Keeps a directory open across consecutive files in it.
        let mut _directory_handle = None;
        for source in sources {
            _directory_handle = source.directory().open().ok();
            let start = end;
            let reader = source.open();
            let opened_len = reader.as_ref().ok().map(|reader| reader.status.len);
            let fits_bundle =
                |len: &u64| *len <= LARGE_FILE_THRESHOLD && start as u64 + len <= MAX_BUNDLE_LEN;
            let len = match layout {
                BundleLayout::ListedLens => source.listed_len(),
                BundleLayout::CurrentLens => opened_len.filter(fits_bundle).unwrap_or(0),
            };
            end += len as usize;
            let content = &mut ensure_len(&mut bytes, end)[start..];
            let result = match reader {
                Err(error) => Err(ReadFailure {
                    current_len: 0,
                    error,
                }),
                Ok(reader) => {
                    let read_result = if reader.status.len == len {
                        reader.read_verified(content)
                    } else {
                        Err(file_changed_error())
                    };
                    read_result
                        .map(|()| source.changed_mtime(&reader.status))
                        .map_err(|error| ReadFailure {
                            current_len: reader.current_len(),
                            error,
                        })
                }
            };
            if result.is_err() {
                content.fill(0);
            }
            lens.push(len);
            results.push(result);
        }
        bytes.truncate(end);
        Self {
            bytes,
            lens,
            results,
        }
    }

    /// Sends the bundle as the delta of `job`, and closes the job.
    pub(super) fn send(
        self,
        responder: &Responder,
        job: u32,
        sources: &[SourceFile],
        matches: &Matches,
    ) -> Result<(), Error> {
        let digests = compute_bundle_digests(&responder.context.key, &self.bytes, &self.lens);
        let results = sources
            .iter()
            .zip(digests)
            .zip(self.results)
            .map(|((source, digest), result)| match result {
                Ok(modified) => FileResult::Complete(digest, modified),
                Err(failure) => {
                    responder.handle_read_error(source, failure.current_len, failure.error)
                }
            })
            .collect();
        let frames = responder
            .encoder
            .encode_to_memory(&RandomAccessInput::from_bytes(&self.bytes), matches);
        responder.buffers.put(self.bytes);
        let _stream_guard = responder.start_stream(job, self.lens)?;
        for frame in frames {
            responder.encoder.send_frame(responder.session, frame)?;
        }
        responder.close_job(&Message::End { job, results })
    }
}
