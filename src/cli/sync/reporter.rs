//! Converts the events and the summary of a run to output.

use std::io::{self, IsTerminal};
use std::time::Instant;

use anyhow::Result;
use rollsync::internal::{InfoWord, Settings};
use rollsync::sync::{
    Action, Delete, Direction, Event, Item, Notice, Options, PeerMessage, Progress, Report,
    Severity, Summary,
};

use super::bar::TransferBar;
use super::console::Console;
use super::dialect::Dialect;
use super::item_lines::{ItemLines, is_changed};
use super::json;
use super::log_file::LogFile;
use super::notice_lines::NoticeLines;
use super::progress_lines::ProgressLines;
use super::text::{NumberFormat, SummaryFormatter};
use crate::cli::common::GlobalOptions;

#[derive(Clone, Copy, PartialEq)]
enum ProgressMode {
    Off,
    /// `--progress`.
    PerFile,
    /// `--info=progress2`.
    Total,
}

pub struct Reporter {
    console: Console,
    dialect: Dialect,
    item_lines: ItemLines,
    notice_lines: NoticeLines,
    progress_lines: ProgressLines,
    summary_formatter: SummaryFormatter,
    progress_mode: ProgressMode,
    /// 1 prints the totals, and 2 also the statistics.
    stats_level: u8,
    is_list_only: bool,
    is_dry_run: bool,
    start_time: Instant,
    /// The heading, until a daemon's message of the day has been printed.
    pending_heading: Option<String>,
    /// The large file whose name was printed at its first progress line, before its item event.
    announced_path: Option<Vec<u8>>,
}

impl Reporter {
    /// Parses the output formats, opens the log file, and prints the heading.
    pub fn new(settings: &Settings, common: &GlobalOptions, dialect: Dialect) -> Result<Self> {
        let display = &settings.display;
        let progress_mode = match display.get_info_level(InfoWord::Progress) {
            _ if common.quiet => ProgressMode::Off,
            0 => ProgressMode::Off,
            1 => ProgressMode::PerFile,
            2.. => ProgressMode::Total,
        };
        let stats_level = match display.get_explicit_info_level(InfoWord::Statistics) {
            _ if settings.is_module_list => 0,
            None if common.stats => 2,
            _ => display.get_info_level(InfoWord::Statistics),
        };
        let item_lines = ItemLines::new(settings, common.quiet)?;
        let log_file = display.log_file.as_deref().map(LogFile::open).transpose()?;
        let has_bar = !common.quiet
            && !common.json
            && progress_mode == ProgressMode::Off
            && !display.is_list_only
            && io::stderr().is_terminal();
        let bar = has_bar.then(TransferBar::default);
        let mut console = Console::new(common, display, log_file, bar);
        let (mut pending_heading, log_heading) = format_headings(settings);
        if let Some(heading) = pending_heading.take_if(|_| !settings.is_daemon) {
            console.print_text_line(&heading);
        }
        console.log_line(log_heading);

        let number_format = NumberFormat::from_level(display.human_readable_level);
        let is_dry_run = settings.options.dry_run;
        Ok(Self {
            console,
            dialect,
            item_lines,
            notice_lines: NoticeLines::new(settings),
            progress_lines: ProgressLines::new(number_format),
            summary_formatter: SummaryFormatter {
                number_format,
                is_dry_run,
            },
            progress_mode,
            stats_level,
            is_list_only: display.is_list_only,
            is_dry_run,
            start_time: Instant::now(),
            pending_heading,
            announced_path: None,
        })
    }

    /// Sets the `options` that select the events which this reporter needs.
    pub fn request_events(&self, options: &mut Options) {
        let needs_items = self.item_lines.is_enabled()
            || self.console.is_json && !self.console.is_quiet
            || self.notice_lines.prints_details()
            || self.is_list_only;
        options.report = if !needs_items {
            Report::Nothing
        } else if self.item_lines.prints_unchanged() || self.notice_lines.prints_details() {
            Report::Everything
        } else {
            Report::Changes
        };
        options.report_checksums = self.item_lines.prints_checksums();
        options.file_progress =
            self.progress_mode == ProgressMode::PerFile && !self.console.is_json;
        // Progress events also flush the buffered item lines periodically.
        options.progress =
            needs_items || self.console.bar.is_some() || self.progress_mode != ProgressMode::Off;
    }

    pub fn print_event(&mut self, event: &Event) {
        if !matches!(event, Event::PeerMessage(_)) {
            self.print_pending_heading();
        }
        if self.console.is_json {
            self.print_json_event(event);
        }
        match event {
            Event::Item(item) => self.print_item(item),
            Event::Notice(notice, path) => self.print_notice(*notice, path),
            Event::Problem(problem) => self.print_error_line(&self.dialect.format_problem(problem)),
            Event::Progress(progress) => self.print_progress(progress),
            Event::PeerMessage(message) => self.print_peer_message(message),
            Event::Diagnostic(line) => self.console.print_text_line(line),
            Event::Basis(path, basis_path) => {
                let line = self.item_lines.formatter.format_basis(path, basis_path);
                self.console.print_text_line(&line);
            }
            _ => {}
        }
        if self.console.is_buffer_full() || !matches!(event, Event::Item(_)) {
            self.console.flush();
        }
    }

    pub fn print_summary(&mut self, summary: &Summary) {
        self.print_pending_heading();
        let console = &mut self.console;
        console.bar = None;
        let elapsed = self.start_time.elapsed();
        if console.is_json {
            console.print_json_line(&json::encode_summary(summary, elapsed));
        }
        if self.stats_level > 1 {
            let statistics = self.summary_formatter.format_statistics(summary);
            console.print_text_line(&format!("\n{statistics}"));
        }
        let total_lines = self.summary_formatter.format_totals(summary, elapsed);
        if self.stats_level > 0 {
            console.print_text_line(&format!("\n{}", total_lines.join("\n")));
        }
        for line in &total_lines {
            console.log_line(line);
        }
        console.terminate_progress_line();
        console.flush();
    }

    /// Prints `line` on standard error and in the log file.
    pub fn print_error_line(&mut self, line: &str) {
        self.console.print_error_line(line);
    }

    pub fn has_write_error(&self) -> bool {
        self.console.write_error.is_some()
    }

    /// Returns the first error from writing to standard output or the log file.
    pub fn take_write_error(&mut self) -> Option<io::Error> {
        self.console.write_error.take()
    }

    fn print_pending_heading(&mut self) {
        if let Some(heading) = self.pending_heading.take() {
            self.console.print_text_line(&heading);
        }
    }

    fn print_json_event(&mut self, event: &Event) {
        let is_selected = match event {
            Event::Progress(_) => self.progress_mode != ProgressMode::Off,
            Event::Problem(_) => true,
            Event::Item(item) if self.notice_lines.prints_details() && !self.is_list_only => {
                !self.console.is_quiet && (is_changed(item) || self.item_lines.prints_unchanged())
            }
            _ => !self.console.is_quiet,
        };
        if is_selected && let Some(object) = json::encode_event(event) {
            self.console.print_json_line(&object);
        }
    }

    fn print_item(&mut self, item: &Item) {
        if self.is_list_only {
            let line = self.item_lines.formatter.format_listing(item);
            self.console.print_text_line(&line);
            return;
        }
        if !self.is_dry_run
            && let Some(line) = self.item_lines.format_log_line(item)
        {
            self.console.log_line(&line);
        }
        if self.announced_path.as_ref() == Some(&item.path) {
            self.announced_path = None;
        } else {
            self.print_item_line(item);
        }
        if item.action == Action::Transferred
            && self.progress_mode == ProgressMode::PerFile
            && !self.is_dry_run
        {
            let line = self.progress_lines.finish_file(item);
            self.console.print_final_progress_line(&line);
        }
    }

    fn print_item_line(&mut self, item: &Item) {
        if let Some(line) = self.item_lines.format_output_line(item) {
            self.console.print_text_line(&line);
        }
    }

    fn print_notice(&mut self, notice: Notice, path: &[u8]) {
        if notice == Notice::NoEarlierCopy {
            let path = self.item_lines.formatter.escape(path);
            let flag = self.notice_lines.basis_flag;
            self.print_error_line(&self.dialect.format_missing_basis_directory(flag, &path));
        } else if let Some(line) = self
            .notice_lines
            .format_line(notice, path, &self.item_lines)
        {
            self.console.print_text_line(&line);
            self.console.log_line(&line);
        }
    }

    fn print_peer_message(&mut self, message: &PeerMessage) {
        let is_info = message.severity == Severity::Info;
        for line in message.text.split_inclusive(|&byte| byte == b'\n') {
            let line = self.item_lines.formatter.escape(line.trim_suffix(b"\n"));
            let console = &mut self.console;
            if console.is_json && !(is_info && console.is_quiet) {
                console.print_json_line(&json::encode_peer_line(message.severity, &line));
            }
            if is_info {
                if self
                    .notice_lines
                    .is_peer_line_selected(&line, &self.item_lines)
                {
                    console.print_text_line(&line);
                }
                console.log_line(&line);
            } else {
                console.print_error_line(&line);
            }
        }
    }

    fn print_progress(&mut self, progress: &Progress) {
        self.progress_lines.record_progress(progress);
        let elapsed = self.start_time.elapsed();
        match (self.progress_mode, progress.current.as_deref()) {
            _ if self.console.is_json || self.is_dry_run => {}
            (ProgressMode::Total, _) => {
                let line = self.progress_lines.format_total_progress(elapsed);
                self.console.print_progress_line(&line);
            }
            (ProgressMode::PerFile, Some((item, written_bytes))) => {
                if self.announced_path.as_ref() != Some(&item.path) {
                    self.announced_path = Some(item.path.clone());
                    self.print_item_line(item);
                }
                let line = self
                    .progress_lines
                    .format_file_progress(item, *written_bytes);
                self.console.print_progress_line(&line);
            }
            _ => {}
        }
        if let Some(bar) = &mut self.console.bar {
            bar.update(progress, elapsed);
        }
    }
}

/// Returns the heading on standard output, if any, and the one in the log file.
fn format_headings(settings: &Settings) -> (Option<String>, &'static str) {
    let (heading, log_heading) = match settings.display.direction {
        Some(Direction::Pull) => ("receiving incremental file list", "receiving file list"),
        _ => ("sending incremental file list", "building file list"),
    };
    let is_printed = settings.display.get_info_level(InfoWord::FileList) > 0
        && settings.options.recursive
        && !settings.is_module_list;
    let options = &settings.options;
    // With these options, rsync lists all files first.
    let heading = if options.rsync.no_incremental_recursion
        || matches!(options.delete, Some(Delete::Before | Delete::After))
        || options.delay_updates
        || options.prune_empty_directories
    {
        format!("{log_heading} ... done")
    } else {
        heading.into()
    };
    (is_printed.then_some(heading), log_heading)
}
