//! Converts the arguments to a search plan, a decoding and an output style.

use std::io::{self, IsTerminal};

use anyhow::Result;
use rollsync::internal::lines::{BinaryMode, OutputOptions};
use rollsync::internal::search::{PatternSet, PlanOptions, ReportMode, SearchPlan};
use rollsync::search::{Algorithm, Boundary, FinderOptions};

use super::arguments::{
    AlgorithmName, Arguments, ColorChoice, FileArguments, MatchingArguments, OutputArguments,
};
use crate::cli::GlobalOptions;
use crate::cli::records::Decoding;

pub struct Settings {
    pub plan: SearchPlan,
    pub decoding: Decoding,
    /// Whether to report the compressed files that are searched without decompression.
    pub reports_compressed_files: bool,
    pub style: Style,
}

/// When output lines are prefixed with the file name.
#[derive(Clone, Copy)]
pub enum FileNames {
    Always,
    Never,
    /// Only for files found by directory traversal.
    IfDiscovered,
}

pub struct Style {
    pub json: bool,
    pub file_names: FileNames,
    pub nul_after_name: bool,
    pub line_numbers: bool,
    pub byte_offsets: bool,
    /// Whether `--` is printed between lines that are not adjacent.
    pub separates_groups: bool,
    pub color: bool,
    pub is_terminal: bool,
}

impl Settings {
    /// `path_count` is the number of path operands.
    pub fn new(
        arguments: &Arguments,
        pattern_set: PatternSet,
        path_count: usize,
        common: &GlobalOptions,
    ) -> Result<Self> {
        let Arguments {
            matching,
            output,
            files,
            ..
        } = arguments;
        let style = Style::new(output, path_count, common);
        let mode = select_report_mode(output, common);
        let searches_lines = !pattern_set.has_needles();
        let decompress = files.decompress || mode == ReportMode::CountByPattern && searches_lines;
        let context = output.context.or(output.context_digits.0);
        let options = PlanOptions {
            finder: build_finder_options(matching),
            mode,
            invert: matching.invert_match,
            binary_mode: select_binary_mode(files),
            // As in grep, a negative count means no limit.
            max_count: matching
                .max_count
                .and_then(|count| u64::try_from(count).ok()),
            output: OutputOptions {
                whole_lines: !output.only_matching,
                marks_matches: output.only_matching || style.color || style.json,
                overlapping: matching.overlapping,
                line_numbers: output.line_number || style.json,
                before_context: output.before_context.or(context).unwrap_or(0),
                after_context: output.after_context.or(context).unwrap_or(0),
            },
        };
        Ok(Self {
            plan: SearchPlan::new(pattern_set, options)?,
            decoding: Decoding {
                decompress,
                transcode: searches_lines && (decompress || matching.line_regexp),
            },
            reports_compressed_files: searches_lines
                && !decompress
                && !files.no_messages
                && mode != ReportMode::Quiet,
            style,
        })
    }
}

fn select_report_mode(output: &OutputArguments, common: &GlobalOptions) -> ReportMode {
    if output.silent || common.quiet {
        ReportMode::Quiet
    } else if output.files_with_matches {
        ReportMode::FilesWithMatches
    } else if output.files_without_match {
        ReportMode::FilesWithoutMatch
    } else if output.count {
        ReportMode::Count
    } else if output.count_by_pattern || output.missing {
        ReportMode::CountByPattern
    } else {
        ReportMode::Matches
    }
}

fn select_binary_mode(files: &FileArguments) -> BinaryMode {
    if files.text {
        BinaryMode::Text
    } else if files.skip_binary {
        BinaryMode::Skip
    } else {
        BinaryMode::Suppress
    }
}

fn build_finder_options(matching: &MatchingArguments) -> FinderOptions {
    let boundary = if matching.line_regexp {
        Boundary::Line
    } else if matching.word_regexp {
        Boundary::Word
    } else {
        Boundary::None
    };
    let algorithm = match matching.algorithm {
        AlgorithmName::Auto => Algorithm::Auto,
        AlgorithmName::RabinKarp => Algorithm::RabinKarp,
    };
    FinderOptions::default()
        .ignore_case(matching.ignore_case)
        .boundary(boundary)
        .algorithm(algorithm)
}

impl Style {
    fn new(output: &OutputArguments, path_count: usize, common: &GlobalOptions) -> Self {
        let is_terminal = io::stdout().is_terminal();
        let file_names = if output.no_filename {
            FileNames::Never
        } else if output.with_filename || path_count > 1 {
            FileNames::Always
        } else {
            FileNames::IfDiscovered
        };
        let context_options = [
            output.before_context,
            output.after_context,
            output.context,
            output.context_digits.0,
        ];
        let color = match output.color {
            ColorChoice::Auto => is_terminal && is_color_allowed_by_environment(),
            ColorChoice::Always => true,
            ColorChoice::Never => false,
        };
        Self {
            json: common.json,
            file_names,
            nul_after_name: output.null,
            line_numbers: output.line_number,
            byte_offsets: output.byte_offset,
            separates_groups: !common.json && context_options.iter().any(Option::is_some),
            color: color && !common.json,
            is_terminal,
        }
    }
}

fn is_color_allowed_by_environment() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_some_and(|terminal| terminal != "dumb")
}
