//! A worker's job: searches a batch of small files, and buffers their output.

use std::ops::Range;

use rollsync::internal::search::{
    Entry, EntryBatch, EntryKind, InputResult, OutputFileCheck, read_small_file,
};
use rollsync::{Error, Input};

use super::decode::decode_in_memory;
use super::output_buffer::OutputBuffer;
use super::report::search_and_print;
use super::settings::Settings;
use crate::cli::records::Compression;

/// Once the results of a batch take this many bytes, its remaining files are deferred.
pub const MAX_BUFFERED_LEN: usize = 1 << 20;

pub struct BatchResult {
    /// One for each entry of the batch, in order.
    pub outcomes: Vec<FileOutcome>,
    pub output: Vec<u8>,
}

pub enum FileOutcome {
    Searched {
        entry: Entry,
        result: InputResult,
        /// This file's part of `BatchResult::output`.
        output_range: Range<usize>,
        /// Whether the output has a group of lines, which may need a separator before it.
        has_group: bool,
        /// Whether the file is compressed, and was searched without decompression.
        is_compressed: bool,
    },
    /// The calling thread must search the file: it is large, cannot be decoded, has too much
    /// output, or may block.
    Deferred(Entry),
    Failed(Error),
}

pub fn search_batch(
    settings: &Settings,
    output_check: &OutputFileCheck,
    batch: EntryBatch,
    read_buffer: &mut Vec<u8>,
) -> BatchResult {
    let mut remaining_len = MAX_BUFFERED_LEN;
    let mut file_output = OutputBuffer::in_memory(MAX_BUFFERED_LEN);
    let mut output = Vec::new();
    let mut search_file = |entry: Entry| {
        if remaining_len == 0
            || !matches!(
                entry.kind,
                EntryKind::RegularOperand | EntryKind::Discovered
            )
        {
            return Ok(FileOutcome::Deferred(entry));
        }
        let content = entry
            .open()
            .and_then(|file| {
                let stat = output_check.stat_input(&file)?;
                read_small_file(file, &stat, read_buffer)
            })
            .map_err(|cause| Error::at(entry.path(), cause))?;
        let Some(content) =
            content.and_then(|content| decode_in_memory(content, settings.decoding, entry.path()))
        else {
            return Ok(FileOutcome::Deferred(entry));
        };
        let content = &*content;
        let result = search_and_print(settings, &entry, Input::from(content), &mut file_output)?;
        if file_output.is_closed() {
            remaining_len = 0;
            return Ok(FileOutcome::Deferred(entry));
        }
        let output_len = file_output.bytes.len();
        remaining_len = remaining_len.saturating_sub(output_len + result.estimate_heap_size());
        let output_range = output.len()..output.len() + output_len;
        output.append(&mut file_output.bytes);
        Ok(FileOutcome::Searched {
            entry,
            result,
            output_range,
            has_group: std::mem::take(&mut file_output.has_group),
            is_compressed: Compression::detect(content).is_some(),
        })
    };
    let outcomes = batch
        .into_iter()
        .map(|entry| {
            entry
                .and_then(&mut search_file)
                .unwrap_or_else(FileOutcome::Failed)
        })
        .collect();
    BatchResult { outcomes, output }
}
