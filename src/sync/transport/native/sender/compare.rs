//! Serves `Compare` jobs: checks the receiver's digests against the source files.

use std::io;

use super::responder::Responder;
use crate::hash::strong::Key;
use crate::sync::digest::{Digest, compute_file_digests};
use crate::sync::sender::SourceFile;
use crate::sync::source_reader::{SourceReader, file_changed_error};
use crate::sync::transport::native::messages::{CompareResult, FileResult};

pub(super) fn compare_files(
    responder: &Responder,
    sources: &[SourceFile],
    basis_digests: &[Digest],
) -> Vec<CompareResult> {
    let key = &responder.context.key;
    // Keeps a directory open across consecutive files in it.
    let mut _directory_handle = None;
    let read_small_file = |index: usize, output: &mut [u8]| {
        _directory_handle = sources[index].directory().open().ok();
        open_if_as_listed(&sources[index])?.read_verified(output)
    };
    let source_digests = responder.buffers.with_object(|buffer| {
        compute_file_digests(
            key,
            sources.iter().map(SourceFile::listed_len),
            buffer.get_or_insert_default(),
            read_small_file,
            |index| digest_large_file(&sources[index], key),
        )
    });
    source_digests
        .into_iter()
        .zip(basis_digests)
        .zip(sources)
        .map(|((source_digest, basis_digest), source)| {
            match source_digest.map_err(|error| responder.handle_read_error(source, 0, error)) {
                Ok(source_digest) if source_digest == *basis_digest => CompareResult::Same,
                Err(FileResult::Unreadable) => CompareResult::Unreadable,
                _ => CompareResult::Different,
            }
        })
        .collect()
}

/// A source that differs from its file list entry must not compare as equal, because the receiver
/// would apply the listed modification time.
fn open_if_as_listed(source: &SourceFile) -> io::Result<SourceReader> {
    let reader = source.open()?;
    if !source.is_as_listed(&reader.status) {
        return Err(file_changed_error());
    }
    Ok(reader)
}

fn digest_large_file(source: &SourceFile, key: &Key) -> io::Result<Digest> {
    let reader = open_if_as_listed(source)?;
    let digest = reader.compute_digest(key)?;
    if !reader.is_unmodified(|| Ok(reader.compute_digest(key)? == digest))? {
        return Err(file_changed_error());
    }
    Ok(digest)
}
