//! Prints results, warnings and progress, according to `--json`, `--stats` and `--quiet`.

use std::fmt::Display;
use std::io::Write;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use rollsync::Printable;
use rollsync::mirror::Mirrors;
use rollsync::sync::{Event, Notice};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::report::Report;
use crate::cli::{GlobalOptions, failure, progress, stdio};

pub struct Reporter<'a> {
    common: &'a GlobalOptions,
    start_time: Instant,
}

impl<'a> Reporter<'a> {
    pub fn new(common: &'a GlobalOptions) -> Self {
        Self {
            common,
            start_time: Instant::now(),
        }
    }

    pub fn is_json(&self) -> bool {
        self.common.json
    }

    /// Prints `result` as JSON, or else `text` and, for `--stats`, the numeric fields of `result`.
    pub fn print_result(&self, result: &impl Serialize, text: &str) -> Result<()> {
        self.write_result(stdio::stdout(), result, text)
    }

    /// Like [`print_result`](Self::print_result), for a command whose standard output has data.
    pub fn print_result_to_stderr(&self, result: &impl Serialize, text: &str) -> Result<()> {
        if self.common.quiet && !self.is_json() && !self.common.stats {
            return Ok(());
        }
        self.write_result(stdio::stderr(), result, text)
    }

    fn write_result(
        &self,
        mut writer: impl Write,
        result: &impl Serialize,
        text: &str,
    ) -> Result<()> {
        let Value::Object(mut fields) = json!(result) else {
            bail!("internal error: the result is not a JSON object")
        };
        if self.is_json() {
            return Report(fields).write_json(writer, self.start_time);
        }
        writeln!(writer, "{}", text.trim_end()).context("standard output")?;
        fields.retain(|_, value| value.is_number());
        Report(fields).print_stats(self.common, self.start_time)
    }

    pub fn print_incomplete_warning(&self, version: impl Display) {
        self.print_warning(format!(
            "{version} is incomplete, or its record is unreadable; it may lack files"
        ));
    }

    pub fn print_warning(&self, message: impl Display) {
        failure::report_warning(&message.to_string(), self.is_json());
    }

    /// Prints a warning for each host that is unreachable or has failed.
    pub fn print_host_errors(&self, mirrors: &Mirrors) {
        for error in mirrors.faults() {
            self.print_warning(error);
        }
    }

    /// A callback that shows the completed and total bytes under `label`.
    pub fn create_progress_bar(&self, label: &'static str) -> impl FnMut(u64, u64) + Send + use<> {
        let mut report_progress = progress::create_callback(label, self.common.quiet);
        move |completed, total| report_progress(completed, Some(total))
    }

    /// A callback that shows progress under `label`, and prints problems.
    pub fn create_listener(&self, label: &'static str) -> impl FnMut(Event) + Send + use<> {
        let mut report_progress = self.create_progress_bar(label);
        let json = self.is_json();
        move |event| match event {
            Event::Progress(progress) => report_progress(progress.bytes, progress.total_bytes),
            Event::Problem(problem) if problem.has_vanished => {
                failure::report_warning(&problem.to_string(), json)
            }
            Event::Problem(problem) => {
                failure::report_file_error(&problem.to_string(), &problem.path, json)
            }
            Event::Notice(Notice::SkippedSpecial, path) => {
                let path = Printable(&path);
                failure::report_warning(
                    &format!("{path}: skipped, because only root can create a device"),
                    json,
                )
            }
            _ => {}
        }
    }
}
