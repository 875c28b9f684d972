//! Prints the results of a search in the selected output format.

use std::os::unix::ffi::OsStrExt;

use rollsync::internal::search::{Entry, EntryKind, InputResult, ReportMode, SearchPlan, Totals};
use rollsync::{Input, Result};

use super::json::JsonPrinter;
use super::output_buffer::OutputBuffer;
use super::plain::PlainPrinter;
use super::printer::Printer;
use super::settings::{FileNames, Settings};

/// Searches `input`, which is the content of `entry`, and prints its results to `output`.
pub fn search_and_print(
    settings: &Settings,
    entry: &Entry,
    input: Input,
    output: &mut OutputBuffer,
) -> Result<InputResult> {
    let plan = &settings.plan;
    let name = entry.path().as_os_str().as_bytes();
    if settings.style.json {
        return search_with_printer(
            plan,
            entry,
            input,
            &mut JsonPrinter::new(plan, output, name),
        );
    }
    let prefixes_name = match settings.style.file_names {
        FileNames::Always => true,
        FileNames::Never => false,
        FileNames::IfDiscovered => entry.kind == EntryKind::Discovered,
    };
    let mut printer = PlainPrinter::new(settings, output).with_file_name(name, prefixes_name);
    search_with_printer(plan, entry, input, &mut printer)
}

fn search_with_printer(
    plan: &SearchPlan,
    entry: &Entry,
    input: Input,
    printer: &mut impl Printer,
) -> Result<InputResult> {
    let result = plan.search_input(input, entry.kind, printer)?;
    match (plan.mode, result.summary.selected_count) {
        (ReportMode::Count, count) => printer.print_count(count),
        (ReportMode::FilesWithMatches, 1..) | (ReportMode::FilesWithoutMatch, 0) => {
            printer.print_file_name()
        }
        _ => {}
    }
    Ok(result)
}

/// Which patterns are listed after all files have been searched.
#[derive(Clone, Copy)]
pub enum PatternListing {
    Occurring,
    Missing,
}

/// Prints the patterns of `totals.pattern_counts` that `listing` selects, and returns their number.
pub fn print_pattern_counts(
    settings: &Settings,
    totals: &Totals,
    listing: PatternListing,
    output: &mut OutputBuffer,
) -> u64 {
    let plan = &settings.plan;
    if settings.style.json {
        print_counts_with_printer(
            plan,
            totals,
            listing,
            &mut JsonPrinter::new(plan, output, b""),
        )
    } else {
        print_counts_with_printer(
            plan,
            totals,
            listing,
            &mut PlainPrinter::new(settings, output),
        )
    }
}

fn print_counts_with_printer(
    plan: &SearchPlan,
    totals: &Totals,
    listing: PatternListing,
    printer: &mut impl Printer,
) -> u64 {
    let mut printed_count = 0;
    for (pattern, &count) in totals.pattern_counts.iter().enumerate() {
        let is_listed = match listing {
            PatternListing::Occurring => count > 0,
            PatternListing::Missing => count == 0 && !plan.is_duplicate_pattern(pattern),
        };
        if is_listed {
            printer.print_pattern_count(pattern, count);
            printed_count += 1;
        }
    }
    printed_count
}
