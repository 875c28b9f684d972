//! `rsync --server`, which an rsync client starts over a remote shell.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use rollsync::internal::{
    ArgumentError, Blocking, Environment, RsyncArguments, RsyncServer, ServerReporter, Settings,
};
use rollsync::sync::{Cause, Error, Event, Item, Notice, PeerMessage, Report, Severity};

use super::deadline::Deadline;
use super::dialect::Dialect;
use super::exit_status::{ExitStatus, RunFailure};
use super::item_lines::ItemLines;
use super::log_file::LogFile;
use super::notice_lines::NoticeLines;
use crate::cli::{allocator, failure, process, signals};

/// A client prints a server's messages as they are, and its callers search for rsync's wording.
const DIALECT: Dialect = Dialect::Rsync;

/// Prints an `error` from [`Server::prepare`]. It is not logged, since the log file may be outside
/// `--confine-root`.
pub fn report_setup_error(error: &anyhow::Error) -> ExitStatus {
    let cause = error.downcast_ref().map(ArgumentError::cause);
    let status = cause.map_or(ExitStatus::USAGE, ExitStatus::from);
    let lines = DIALECT.format_exit(status, &failure::format_chain(error));
    failure::print_stderr_line(&lines.join("\n"));
    status
}

pub struct Server {
    settings: Settings<RsyncServer>,
    reporter: Reporter,
    input: OwnedFd,
    output: OwnedFd,
}

impl Server {
    pub fn prepare(arguments: &RsyncArguments, environment: Environment) -> Result<Self> {
        // `Stdin` would buffer the bytes that follow the arguments of `-s`.
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut settings = Settings::resolve_server(arguments, environment, Blocking(&input))?;
        let log_path = settings.display.log_file.as_deref();
        let reporter = Reporter {
            item_lines: ItemLines::new(&settings, false)?,
            notice_lines: NoticeLines::new(&settings),
            log_file: log_path.map(LogFile::open).transpose()?,
            is_listing: settings.display.is_list_only && !settings.request.is_sender(),
            is_dry_run: settings.options.dry_run,
        };
        settings.options.report_checksums = reporter.item_lines.prints_checksums();
        settings.options.report = reporter.select_report(&settings);
        Ok(Self {
            settings,
            reporter,
            input: input.into(),
            output: io::stdout().as_fd().try_clone_to_owned()?,
        })
    }

    /// Serves the client, and prints why that failed. Returns `None` if it succeeds completely.
    pub fn run(mut self) -> Option<ExitStatus> {
        allocator::exit_when_out_of_memory(
            "raise the memory limit of the server",
            ExitStatus::OUT_OF_MEMORY.code(),
            false,
        );
        process::raise_descriptor_limit();
        let interrupt_flag = signals::register_interrupt_flag();
        let Settings {
            request,
            options,
            display,
            ..
        } = self.settings;
        let reporter = &mut self.reporter;
        let mut is_reported = false;
        let failure = match Deadline::start(display.stop_time, &interrupt_flag) {
            Err(failure) => failure,
            Ok(deadline) => {
                let result = request
                    .connect(options, self.input, self.output, &interrupt_flag)
                    .and_then(|session| {
                        let result = session.run(reporter);
                        let is_disconnected = |error: &Error| {
                            matches!(error.cause, Cause::Connection | Cause::Timeout)
                        };
                        is_reported = !result.as_ref().is_err_and(is_disconnected);
                        result
                    });
                match result {
                    Ok(summary) => RunFailure::from_summary(&summary)?,
                    Err(_) if deadline.has_expired() => RunFailure::from_deadline(),
                    Err(error) => RunFailure::from_error(&error),
                }
            }
        };
        let lines = DIALECT.format_exit(failure.status, &failure.message);
        for line in &lines {
            reporter.log_line(line);
        }
        // A session sends its errors to the client, which also explains an incomplete transfer.
        if !is_reported {
            failure::print_stderr_line(&lines.join("\n"));
        }
        Some(failure.status)
    }
}

/// Converts events to messages for the client, and writes the server's `--log-file`.
struct Reporter {
    item_lines: ItemLines,
    notice_lines: NoticeLines,
    log_file: Option<LogFile>,
    /// Whether the server lists the client's files.
    is_listing: bool,
    is_dry_run: bool,
}

impl Reporter {
    fn select_report(&self, settings: &Settings<RsyncServer>) -> Report {
        if self.is_listing
            || self.item_lines.prints_unchanged()
            || self.notice_lines.prints_details()
        {
            Report::Everything
        } else if settings.request.is_sender() && self.log_file.is_none() {
            Report::Nothing
        } else {
            // A client's statistics and log file need the changes, even if it prints none.
            Report::Changes
        }
    }

    /// As in rsync, a log file that cannot be written does not end the transfer.
    fn log_line(&mut self, line: &str) {
        if let Some(log_file) = &mut self.log_file
            && let Err(error) = log_file.write_line(line).and_then(|()| log_file.flush())
        {
            failure::print_stderr_line(&format!("rsync: cannot write the log file: {error}"));
            self.log_file = None;
        }
    }

    fn log_item(&mut self, item: &Item) {
        if !self.is_dry_run
            && let Some(line) = self.item_lines.format_log_line(item)
        {
            self.log_line(&line);
        }
    }
}

impl ServerReporter for Reporter {
    fn format_event(&mut self, event: &Event) -> Option<PeerMessage> {
        let items = &self.item_lines;
        let (severity, line) = match event {
            Event::Item(item) if self.is_listing => {
                (Severity::Info, items.formatter.format_listing(item))
            }
            Event::Item(item) => {
                self.log_item(item);
                return None;
            }
            Event::Diagnostic(line) => (Severity::Info, line.clone()),
            Event::Notice(Notice::NoEarlierCopy, path) => {
                let flag = self.notice_lines.basis_flag;
                let path = items.formatter.escape(path);
                let line = DIALECT.format_missing_basis_directory(flag, &path);
                (Severity::Warning, line)
            }
            Event::Notice(notice, path) => (
                Severity::Info,
                self.notice_lines.format_line(*notice, path, items)?,
            ),
            Event::Problem(problem) if problem.has_vanished => {
                (Severity::Warning, DIALECT.format_problem(problem))
            }
            Event::Problem(problem) => (Severity::Error, DIALECT.format_problem(problem)),
            _ => return None,
        };
        self.log_line(&line);
        Some(PeerMessage::new(severity, line + "\n"))
    }

    fn format_failure(&self, error: &Error) -> PeerMessage {
        let lines = DIALECT.format_exit(error.cause.into(), &error.to_string());
        PeerMessage::new(Severity::Warning, lines.join("\n") + "\n")
    }

    fn get_exit_code(&self, error: &Error) -> u8 {
        ExitStatus::from(error.cause).code()
    }
}
