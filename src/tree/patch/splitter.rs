//! Splits the staged content into its files, and computes their fingerprints.

use std::path::Path;

use super::layout::StagedRange;
use crate::error::{Error, ErrorKind, Result};
use crate::fs::{OutputFile, PatchSink};
use crate::hash::digest::Fingerprint;
use crate::tree::chunks::Chunk;
use crate::tree::digest::FileDigester;

/// Receives the staged content from start to end. Bytes after the last file are ignored.
pub(super) struct FileSplitter<'a> {
    /// The files that are not complete.
    remaining_files: &'a [StagedRange],
    digester: FileDigester,
    fingerprints: Vec<Fingerprint>,
    /// Receives a copy of the content.
    output: Option<&'a mut OutputFile>,
    /// The name for error messages.
    name: &'a Path,
}

impl<'a> FileSplitter<'a> {
    pub(super) fn new(
        files: &'a [StagedRange],
        output: Option<&'a mut OutputFile>,
        name: &'a Path,
    ) -> Self {
        Self {
            remaining_files: files,
            digester: FileDigester::new(),
            fingerprints: Vec::new(),
            output,
            name,
        }
    }

    pub(super) fn write_chunk(&mut self, chunk: Chunk) -> Result<()> {
        match chunk {
            Chunk::Bytes(bytes) => self.write_sparse(&bytes),
            Chunk::Zeros(len) => self.write_zeros(len),
        }
    }

    /// Returns the fingerprints of the files that are complete.
    pub(super) fn finish(mut self) -> Vec<Fingerprint> {
        self.advance_file();
        self.fingerprints
    }

    /// Moves past the complete files, and returns the number of bytes that the next one lacks.
    fn advance_file(&mut self) -> Option<u64> {
        loop {
            let missing_len = self.remaining_files.first()?.len - self.digester.len();
            if missing_len > 0 {
                return Some(missing_len);
            }
            let digester = std::mem::replace(&mut self.digester, FileDigester::new());
            self.fingerprints.push(digester.finish());
            self.remaining_files = &self.remaining_files[1..];
        }
    }
}

impl PatchSink for FileSplitter<'_> {
    fn write_sparse(&mut self, mut bytes: &[u8]) -> Result<()> {
        if let Some(output) = &mut self.output {
            (output.write_bytes(bytes)).map_err(|cause| Error::at(self.name, cause))?;
        }
        while !bytes.is_empty()
            && let Some(missing_len) = self.advance_file()
        {
            let part;
            (part, bytes) = bytes.split_at(missing_len.min(bytes.len() as u64) as usize);
            self.digester.add_bytes(part);
        }
        Ok(())
    }

    fn write_zeros(&mut self, mut len: u64) -> Result<()> {
        if let Some(output) = &mut self.output {
            (output.write_zeros(len)).map_err(|cause| Error::at(self.name, cause))?;
        }
        while len > 0
            && let Some(missing_len) = self.advance_file()
        {
            self.digester.add_zeros(missing_len.min(len));
            len -= missing_len.min(len);
        }
        Ok(())
    }

    fn update_progress(&mut self, _written_len: u64, _total_len: Option<u64>) {}

    fn wrap_error(&self, kind: ErrorKind) -> Error {
        Error::at(self.name, kind)
    }
}
