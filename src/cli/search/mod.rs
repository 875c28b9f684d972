//! `rollsync search`.

mod arguments;
mod batch;
mod context_digits;
mod decode;
mod driver;
mod globs;
mod json;
mod output_buffer;
mod patterns;
mod plain;
mod printer;
mod rechunker;
mod report;
mod settings;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use rollsync::Error;
use rollsync::internal::search::{
    Operand, OutputFileCheck, ReportMode, SearchPlan, Totals, is_pipe, is_regular_file,
};
use rustix::fs::fstat;

pub use arguments::Arguments;
use decode::CompressedFiles;
use driver::Driver;
use output_buffer::{FlushPolicy, OutputBuffer};
use patterns::load_patterns;
use report::{PatternListing, print_pattern_counts};
use settings::Settings;

use super::allocator;
use super::failure::{self, ReportedError};
use super::report::Report;
use super::{GlobalOptions, files};

const EXIT_NOTHING_SELECTED: ReportedError = ReportedError(1);
const EXIT_ERROR: ReportedError = ReportedError(2);
const MEMORY_ADVICE: &str =
    "memory use grows with the patterns, with -B or -C, and with the length of a line from a pipe";

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let start_time = Instant::now();
    allocator::exit_when_out_of_memory(MEMORY_ADVICE, EXIT_ERROR.0, common.json);
    let loaded = load_patterns(arguments)?;
    if !arguments.files.no_messages {
        for warning in &loaded.warnings {
            failure::report_warning(warning, common.json);
        }
    }
    let operands = resolve_operands(arguments, loaded.paths);
    let settings = &Settings::new(arguments, loaded.pattern_set, loaded.paths.len(), common)?;
    let plan = &settings.plan;
    let stdout = files::open_stdout()?;
    let prints_many_lines = plan.mode == ReportMode::Matches && plan.limit > 1;
    let flush_policy = if settings.style.is_terminal || arguments.output.line_buffered {
        FlushPolicy::EveryRecord
    } else {
        FlushPolicy::WhenFull
    };
    let mut driver = Driver {
        arguments,
        settings,
        output_check: &OutputFileCheck::new(fstat(&stdout).ok().filter(|_| prints_many_lines)),
        output: OutputBuffer::with_writer(stdout, flush_policy),
        totals: plan.create_totals(),
        error_count: 0,
        compressed_files: CompressedFiles::default(),
    };
    if plan.can_skip_inputs() {
        log::debug!("the patterns and options cannot select a line; no file is opened");
    } else {
        driver.search_operands(&operands);
    }
    let Driver {
        mut output,
        mut totals,
        error_count,
        compressed_files,
        ..
    } = driver;
    if arguments.output.missing {
        totals.selected_count =
            print_pattern_counts(settings, &totals, PatternListing::Missing, &mut output);
    } else {
        print_pattern_counts(settings, &totals, PatternListing::Occurring, &mut output);
    }
    match output.finish() {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        result => result.map_err(|cause| Error::at(Path::new("standard output"), cause))?,
    }
    if settings.reports_compressed_files
        && let Some(warning) = compressed_files.format_warning()
    {
        failure::report_warning(&warning, common.json);
    }
    build_stats_report(plan, &totals).print_stats(common, start_time)?;
    match (totals.selected_count, error_count) {
        (1.., _) if plan.mode == ReportMode::Quiet => Ok(()),
        (_, 1..) => Err(EXIT_ERROR.into()),
        (0, _) => Err(EXIT_NOTHING_SELECTED.into()),
        _ => Ok(()),
    }
}

/// Converts `paths` to operands. If it is empty, returns the default: standard input, or the
/// current directory for `-r` without redirected input.
fn resolve_operands<'a>(arguments: &'a Arguments, paths: &'a [OsString]) -> Vec<Operand<'a>> {
    let standard_input = Operand::StandardInput {
        label: arguments.output.label.as_ref(),
    };
    if paths.is_empty() {
        let is_recursive = arguments.files.recursive || arguments.files.dereference_recursive;
        return if is_recursive && !is_stdin_redirected() {
            vec![Operand::CurrentDirectory]
        } else {
            vec![standard_input]
        };
    }
    paths
        .iter()
        .map(Path::new)
        .map(|path| {
            if files::is_stdio_path(path) {
                standard_input
            } else {
                Operand::Path(path)
            }
        })
        .collect()
}

fn is_stdin_redirected() -> bool {
    fstat(io::stdin()).is_ok_and(|stat| is_regular_file(&stat) || is_pipe(&stat))
}

fn build_stats_report(plan: &SearchPlan, totals: &Totals) -> Report {
    let selected_count = match plan.mode {
        ReportMode::CountByPattern => totals.pattern_counts.iter().sum(),
        _ => totals.selected_count,
    };
    Report::default()
        .with("patterns", plan.pattern_count())
        .with("files", totals.file_count)
        .with("files_selected", totals.selected_file_count)
        .with("selected", selected_count)
}
