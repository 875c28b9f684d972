//! Writes one stored file sequentially: to a stream, or onto a block device.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::source::{AttemptStatus, Blocks, Fetcher, Selection, VersionSource};
use crate::delta::ranges::split_range;
use crate::fs::{DirectoryRef, Kind, OutputFile, split_path};
use crate::mirror::error::{Error, Result};
use crate::sync::archive::{ContentChunk, ContentSource};
use crate::sync::{Event, Progress};

const ZERO_BUFFER_LEN: u64 = 1 << 20;
/// The number of bytes between two progress events.
const PROGRESS_INTERVAL: u64 = 1 << 20;

/// A regular file in a version.
pub(super) struct StoredFile<'a> {
    source: &'a VersionSource,
    /// Empty if the version is this file.
    path: &'a Path,
    len: u64,
}

impl<'a> StoredFile<'a> {
    /// Finds the file at `path`, or the only entry of a version that is one file if `path` is empty.
    pub(super) fn find(source: &'a VersionSource, path: &'a Path) -> Result<Self> {
        let path_bytes = path.as_os_str().as_bytes();
        let mut found_item = None;
        // The first item of a tree is its root.
        source.for_each_item(|item| {
            if found_item.is_none() && (path_bytes.is_empty() || item.path == path_bytes) {
                found_item = Some(item);
            }
        })?;
        let item = found_item.ok_or_else(|| source.create_not_found_error(path))?;
        let version = &source.version;
        let problem = match item.kind {
            Kind::File => {
                return Ok(Self {
                    source,
                    path,
                    len: item.len,
                });
            }
            _ if path_bytes.is_empty() => format!("{version} is a directory"),
            _ => format!("{} in {version} is not a regular file", path.display()),
        };
        Err(Error::invalid(format!(
            "{problem}; select one regular file with --path"
        )))
    }

    /// Writes the content to `writer`, and flushes it. After an error, `writer` has a prefix of the
    /// content.
    pub(super) fn write_to(
        &mut self,
        fetcher: &mut Fetcher,
        writer: &mut dyn Write,
        listener: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let mut output = Output {
            writer,
            listener,
            written_len: 0,
            total_len: self.len,
        };
        let is_complete = fetcher.run_with_retries(|blocks| {
            let start_len = output.written_len;
            let result = self.write_remainder(blocks, &mut output);
            let status = match result {
                Ok(false) => AttemptStatus::from_failure(output.written_len > start_len),
                _ => AttemptStatus::Final,
            };
            (result, status)
        })??;
        if !is_complete {
            return Err(Error::other(format!(
                "stored data of {} is missing, corrupt or unreachable; {} of {} bytes were written",
                self.source.version, output.written_len, self.len
            )));
        }
        output.writer.flush().map_err(create_write_error)
    }

    /// Writes what `output` still lacks. Returns false if a block is unavailable.
    fn write_remainder(&mut self, blocks: &Blocks, output: &mut Output) -> Result<bool> {
        let selection = Selection {
            subtree: self.path,
            skipped_len: output.written_len,
        };
        let mut file = None;
        self.source.for_each_chunk(blocks, selection, |_, files| {
            file = file.take().or(files.into_iter().next());
            Ok(())
        })?;
        // A device must not be overwritten in part if the failure can be foreseen.
        let Some(file) = file.filter(|file| blocks.are_all_listed(file)) else {
            return Ok(false);
        };
        let remaining_len: u64 = blocks.iter_pieces(&file).map(|piece| piece.len()).sum();
        let mut result = Ok(());
        blocks
            .content()
            .read_files(&[(&file, None)], &mut |chunks| {
                result = output.write_chunks(chunks, self.len - remaining_len);
            });
        result.map_err(create_write_error)?;
        Ok(output.written_len == self.len)
    }

    /// Fails if the file cannot be written onto the block device `path`.
    pub(super) fn check_device(&self, path: &Path) -> Result<()> {
        self.claim_device(path, OFlags::RDONLY).map(drop)
    }

    /// Overwrites the start of the block device `path`, and flushes it.
    pub(super) fn write_to_device(
        &mut self,
        fetcher: &mut Fetcher,
        path: &Path,
        listener: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let mut device =
            OutputFile::from_device(self.claim_device(path, OFlags::WRONLY)?, self.len);
        device.set_write_behind(true);
        self.write_to(fetcher, &mut device, listener)
            .and_then(|()| device.flush_and_close().map_err(create_write_error))
            .map_err(|error| error.with_prefix(format_args!("{}: ", path.display())))
    }

    /// Opens the device exclusively, if it is large enough.
    fn claim_device(&self, path: &Path, access_mode: OFlags) -> Result<File> {
        let result = path.canonicalize().and_then(|device_path| {
            let (parent, name) = split_path(device_path.as_os_str().as_bytes());
            let parent = DirectoryRef::base(None).resolve_path(parent);
            parent.claim_device(name, access_mode)
        });
        let reason = match result {
            Ok((device, status)) if status.len >= self.len => return Ok(device),
            Ok((_, status)) => format!(
                "the device has {} bytes, but the file in {} has {}",
                status.len, self.source.version, self.len
            ),
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                "the device is mounted or in use".into()
            }
            Err(error) => return Err(Error::from_io(path.display(), error)),
        };
        Err(Error::other(format!("{}: {reason}", path.display())))
    }
}

struct Output<'a> {
    writer: &'a mut dyn Write,
    listener: &'a mut dyn FnMut(Event),
    written_len: u64,
    total_len: u64,
}

impl Output<'_> {
    /// Writes `chunks`, which start at `offset` of the file, up to the first that has no content.
    fn write_chunks(
        &mut self,
        chunks: &mut dyn Iterator<Item = ContentChunk>,
        mut offset: u64,
    ) -> io::Result<()> {
        let zeros = vec![0; ZERO_BUFFER_LEN.min(self.total_len) as usize];
        for chunk in chunks {
            match chunk {
                ContentChunk::Bytes(bytes) => self.write_bytes(&bytes, &mut offset)?,
                ContentChunk::Zeros(len) => {
                    for range in split_range(0..len, ZERO_BUFFER_LEN) {
                        self.write_bytes(
                            &zeros[..(range.end - range.start) as usize],
                            &mut offset,
                        )?;
                    }
                }
                ContentChunk::Unavailable | ContentChunk::End => break,
            }
        }
        Ok(())
    }

    /// Writes the part of `bytes` that no earlier attempt has written, and advances their `offset`.
    fn write_bytes(&mut self, bytes: &[u8], offset: &mut u64) -> io::Result<()> {
        let start_len = self.written_len;
        let repeated_len = (start_len - *offset).min(bytes.len() as u64);
        self.writer.write_all(&bytes[repeated_len as usize..])?;
        *offset += bytes.len() as u64;
        self.written_len = start_len.max(*offset);
        if self.written_len / PROGRESS_INTERVAL > start_len / PROGRESS_INTERVAL {
            (self.listener)(Event::Progress(Progress {
                bytes: self.written_len,
                total_bytes: self.total_len,
                is_listed: true,
                ..Progress::default()
            }));
        }
        Ok(())
    }
}

fn create_write_error(error: io::Error) -> Error {
    Error::from_io("cannot write the output", error)
}
