//! Searches all files in parallel, and prints the results in order.
//!
//! Workers search batches of small files into buffers. The calling thread writes those buffers, and
//! searches the files that the workers deferred.

use std::io::{self, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;

use rollsync::internal::search::{
    Entry, EntryKind, InputResult, Operand, OutputFileCheck, ReportMode, Totals, WalkOptions,
    is_descriptor_limit_low, is_regular_file, walk_operands,
};
use rollsync::internal::{FdBudget, ObjectPool, Queue, Workers};
use rollsync::{Error, Printable};

use super::arguments::Arguments;
use super::batch::{BatchResult, FileOutcome, MAX_BUFFERED_LEN, search_batch};
use super::decode::{CompressedFiles, decode_file};
use super::output_buffer::OutputBuffer;
use super::plain::PlainPrinter;
use super::report::search_and_print;
use super::settings::Settings;
use crate::cli::failure;

pub struct Driver<'a> {
    pub arguments: &'a Arguments,
    pub settings: &'a Settings,
    pub output_check: &'a OutputFileCheck,
    pub output: OutputBuffer,
    pub totals: Totals,
    /// The number of files and directories that could not be searched.
    pub error_count: u64,
    pub compressed_files: CompressedFiles,
}

/// The output is closed, or a quiet search has its result.
struct StopSearch;

impl Driver<'_> {
    pub fn search_operands(&mut self, operands: &[Operand]) {
        let Self {
            arguments,
            settings,
            output_check,
            ..
        } = *self;
        let read_buffers = &ObjectPool::default();
        let is_single_file = match operands {
            [Operand::StandardInput { .. }] => true,
            [Operand::Path(path)] => !path.is_dir(),
            _ => false,
        };
        let descriptors = FdBudget::from_rlimit();
        let has_few_descriptors = is_descriptor_limit_low(descriptors);
        if has_few_descriptors {
            log::debug!("the limit on open files is low; searching one file at a time");
        }
        let is_serial = is_single_file || has_few_descriptors;
        let options = WalkOptions {
            filter: &arguments.globs.0,
            follows_symlinks: arguments.files.dereference_recursive,
            descriptors,
        };
        let _: Result<(), StopSearch> = Workers::scope(is_serial.then_some(0), |workers| {
            let mut queue = Queue::new(workers, MAX_BUFFERED_LEN);
            walk_operands(operands, options, |batch| {
                queue.push(move || {
                    read_buffers.with_object(|buffer| {
                        search_batch(
                            settings,
                            output_check,
                            batch,
                            buffer.get_or_insert_default(),
                        )
                    })
                });
                queue
                    .pop_if_full()
                    .map_or(Ok(()), |batch| self.complete_batch(batch))
            })?;
            std::iter::from_fn(|| queue.pop()).try_for_each(|batch| self.complete_batch(batch))
        });
    }

    fn complete_batch(&mut self, batch: BatchResult) -> Result<(), StopSearch> {
        for outcome in batch.outcomes {
            match outcome {
                FileOutcome::Searched {
                    entry,
                    result,
                    output_range,
                    has_group,
                    is_compressed,
                } => {
                    if is_compressed {
                        self.compressed_files.add_file(entry.path());
                    }
                    if has_group {
                        PlainPrinter::new(self.settings, &mut self.output).begin_group();
                    }
                    self.output.push_bytes(&batch.output[output_range]);
                    self.output.end_record();
                    self.record_result(&entry, &result);
                }
                FileOutcome::Deferred(entry) => match self.search_entry(&entry) {
                    Ok(result) => self.record_result(&entry, &result),
                    Err(error) => self.report_error(error),
                },
                FileOutcome::Failed(error) => self.report_error(error),
            }
            let is_quiet = self.settings.plan.mode == ReportMode::Quiet;
            if self.output.is_closed() || is_quiet && self.totals.selected_count > 0 {
                return Err(StopSearch);
            }
        }
        Ok(())
    }

    fn search_entry(&mut self, entry: &Entry) -> Result<InputResult, Error> {
        let add_path = |cause: io::Error| Error::at(entry.path(), cause);
        // Opening or reading these may block.
        if matches!(
            entry.kind,
            EntryKind::StandardInput | EntryKind::SpecialOperand
        ) {
            self.output.flush();
        }
        let mut file = entry.open().map_err(add_path)?;
        let stat = self.output_check.stat_input(&file).map_err(add_path)?;
        if entry.kind == EntryKind::Discovered && !is_regular_file(&stat) {
            log::debug!(
                "skipping {:?}: not a regular file when opened",
                entry.path()
            );
            return Ok(InputResult::default());
        }
        let shares_file_offset = entry.kind == EntryKind::StandardInput && is_regular_file(&stat);
        let start_offset = shares_file_offset
            .then(|| file.stream_position().ok())
            .flatten();
        let decoded = decode_file(file, &stat, self.settings, entry.path()).map_err(add_path)?;
        let input = decoded.input.named(entry.path());
        let result = search_and_print(self.settings, entry, input, &mut self.output)?;
        if decoded.is_compressed.get() == Some(&true) {
            self.compressed_files.add_file(entry.path());
        }
        if decoded.has_file_offsets
            && let Some(start_offset) = start_offset
            && let Some(stop_offset) = result.summary.stop_offset
        {
            // The next process that reads standard input continues after the last selected line.
            entry
                .open()
                .and_then(|mut file| file.seek(SeekFrom::Start(start_offset + stop_offset)))
                .map_err(add_path)?;
        }
        Ok(result)
    }

    fn record_result(&mut self, entry: &Entry, result: &InputResult) {
        self.totals.add_result(result);
        if result.summary.is_suppressed {
            // grep counts the suppressed lines as a group.
            self.output.has_group = true;
            self.output.flush();
            let name = Printable(entry.path().as_os_str().as_bytes());
            failure::report_warning(
                &format!("{name}: binary file matches"),
                self.settings.style.json,
            );
        }
    }

    fn report_error(&mut self, error: Error) {
        self.error_count += 1;
        if !self.arguments.files.no_messages {
            self.output.flush();
            failure::report_error(&error.into(), "rollsync", self.settings.style.json);
        }
    }
}
