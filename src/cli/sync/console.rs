//! Writes a run's lines to standard output, standard error and the log file, around the bar.

use std::fmt::Display;
use std::io::{self, Write};

use rollsync::internal::DisplayOptions;
use serde_json::Value;

use super::bar::TransferBar;
use super::log_file::LogFile;
use super::text::push_8_bit_line;
use crate::cli::common::GlobalOptions;
use crate::cli::{failure, stdio};

const FLUSH_THRESHOLD: usize = 32 << 10;

pub struct Console {
    pub is_json: bool,
    pub is_quiet: bool,
    pub bar: Option<TransferBar>,
    /// The first error from writing to standard output or the log file.
    pub write_error: Option<io::Error>,
    log_file: Option<LogFile>,
    stdout_buffer: Vec<u8>,
    /// The length from which `stdout_buffer` is full.
    flush_threshold: usize,
    /// Whether `stdout_buffer` is written to standard error instead.
    uses_only_stderr: bool,
    is_8_bit_output: bool,
    /// Whether the last output is a progress line, which has no line terminator.
    is_progress_line_open: bool,
}

impl Console {
    pub fn new(
        common: &GlobalOptions,
        display: &DisplayOptions,
        log_file: Option<LogFile>,
        bar: Option<TransferBar>,
    ) -> Self {
        Self {
            is_json: common.json,
            is_quiet: common.quiet,
            bar,
            write_error: None,
            log_file,
            stdout_buffer: Vec::new(),
            flush_threshold: if display.is_unbuffered {
                0
            } else {
                FLUSH_THRESHOLD
            },
            uses_only_stderr: display.uses_only_stderr && !common.json,
            is_8_bit_output: display.is_8_bit_output,
            is_progress_line_open: false,
        }
    }

    /// Prints `line` on standard output, unless `--quiet` or `--json` is given.
    pub fn print_text_line(&mut self, line: &str) {
        if self.is_quiet || self.is_json {
            return;
        }
        if self.is_8_bit_output {
            self.terminate_progress_line();
            push_8_bit_line(&mut self.stdout_buffer, line);
        } else {
            self.buffer_line(line);
        }
    }

    pub fn print_json_line(&mut self, object: &Value) {
        self.buffer_line(object);
    }

    /// Prints `line`, which starts with a carriage return, so that the next one overwrites it.
    pub fn print_progress_line(&mut self, line: &str) {
        self.stdout_buffer.extend(line.bytes());
        self.is_progress_line_open = true;
    }

    /// Overwrites the open progress line with `line`, and terminates it.
    pub fn print_final_progress_line(&mut self, line: &str) {
        self.is_progress_line_open = false;
        self.print_text_line(line);
    }

    /// Logs `line`, and prints it on standard error unless `--json` is given.
    pub fn print_error_line(&mut self, line: &str) {
        self.log_line(line);
        self.terminate_progress_line();
        self.flush();
        if !self.is_json {
            self.suspend_bar(|| failure::print_stderr_line(line));
        }
    }

    pub fn log_line(&mut self, line: &str) {
        if let Some(log_file) = &mut self.log_file
            && let Err(error) = log_file.write_line(line)
        {
            self.write_error.get_or_insert(error);
        }
    }

    pub fn terminate_progress_line(&mut self) {
        if std::mem::take(&mut self.is_progress_line_open) {
            self.stdout_buffer.push(b'\n');
        }
    }

    pub fn is_buffer_full(&self) -> bool {
        self.stdout_buffer.len() >= self.flush_threshold
    }

    /// Flushes the log file, then standard output.
    pub fn flush(&mut self) {
        if let Some(log_file) = &mut self.log_file
            && let Err(error) = log_file.flush()
        {
            self.write_error.get_or_insert(error);
        }
        if self.stdout_buffer.is_empty() {
            return;
        }
        let result = self.suspend_bar(|| {
            if self.uses_only_stderr {
                return stdio::stderr().write_all(&self.stdout_buffer);
            }
            let mut stdout = stdio::stdout();
            stdout.write_all(&self.stdout_buffer)?;
            stdout.flush()
        });
        self.stdout_buffer.clear();
        if let Err(error) = result {
            self.write_error.get_or_insert(error);
        }
    }

    fn buffer_line(&mut self, line: impl Display) {
        self.terminate_progress_line();
        let _ = writeln!(self.stdout_buffer, "{line}");
    }

    fn suspend_bar<T>(&self, write: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}
