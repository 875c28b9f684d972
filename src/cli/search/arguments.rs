//! The options of `rollsync search`. They have grep's names wherever grep has the option.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::UnknownArgumentValueParser;
use clap::{Arg, ArgAction, ArgGroup, Args, ValueEnum};

use super::context_digits::{CONTEXT_DIGITS_GROUP, ContextDigits};
use super::globs::GlobArguments;

/// The options that apply only to a line-oriented search.
const LINE_OPTIONS: [&str; 5] = [
    "invert_match",
    "after_context",
    "before_context",
    "context",
    CONTEXT_DIGITS_GROUP,
];

/// Builds hidden arguments for grep's unsupported options, which fail with advice.
fn build_unsupported_options() -> [Arg; 9] {
    const REGEX_ADVICE: &str = "patterns are always fixed strings; pass alternatives with -e or -f";
    const NULL_DATA_ADVICE: &str =
        "the line terminator is always a line feed; convert the input with `tr '\\0' '\\n'`";
    const FILE_TYPE_ADVICE: &str = "directories are always searched recursively, and devices only if named on the command line";
    const SEPARATOR_ADVICE: &str = "the group separator is always `--`";
    [
        (Some('E'), "extended-regexp", REGEX_ADVICE),
        (Some('G'), "basic-regexp", REGEX_ADVICE),
        (Some('P'), "perl-regexp", REGEX_ADVICE),
        (Some('z'), "null-data", NULL_DATA_ADVICE),
        (Some('d'), "directories=ACTION", FILE_TYPE_ADVICE),
        (Some('D'), "devices=ACTION", FILE_TYPE_ADVICE),
        (None, "exclude-from=FILE", "pass each glob with --exclude"),
        (None, "group-separator=TEXT", SEPARATOR_ADVICE),
        (None, "no-group-separator", SEPARATOR_ADVICE),
    ]
    .map(|(short, long, advice)| {
        let (long, value) = long.split_once('=').unwrap_or((long, ""));
        let message = format!("grep's --{long} is not supported: {advice}");
        Arg::new(long)
            .short(short)
            .long(long)
            .action(ArgAction::Set)
            .value_names((!value.is_empty()).then_some(value))
            .num_args(usize::from(!value.is_empty()))
            .default_missing_value("")
            .value_parser(UnknownArgumentValueParser::suggest(message))
            .hide(true)
    })
}

#[derive(Args)]
#[command(
    before_help = "\
Examples:
  rollsync search -n spin_lock src                       # one string, in a directory tree
  rollsync search -f leaked-keys.txt access.log          # any of a million strings
  rollsync search -wf ids.txt --count-by-pattern logs    # how often each ID occurs as a word
  rollsync search -wf ids.txt --missing logs             # the IDs that do not occur
  rollsync search --hex '7f 45 4c 46' disk.img           # the offsets of a byte sequence",
    after_help = "The exit code is 0 if a line or match was selected, 1 if none was, and 2 after an error.",
    override_usage = "rollsync search [OPTIONS] PATTERN [PATH]...\n       \
        rollsync search [OPTIONS] <-e PATTERN | -f FILE | --hex HEX | --needle-file FILE>... [PATH]...",
    disable_help_flag = true,
    args_override_self = true,
    args = build_unsupported_options(),
    group = ArgGroup::new("needles")
        .args(["hex", "needle_file"])
        .multiple(true)
        .conflicts_with_all(LINE_OPTIONS)
        .conflicts_with_all(["regexp", "file", "word_regexp", "line_regexp", "line_number", "skip_binary"]),
)]
pub struct Arguments {
    /// The pattern (unless -e, -f, --hex or --needle-file is given), then the files and directories
    /// to search [default: standard input]
    #[arg(value_name = "PATH")]
    pub operands: Vec<OsString>,

    /// Search for PATTERN; each of its lines is a separate pattern
    #[arg(
        short = 'e',
        long,
        value_name = "PATTERN",
        allow_hyphen_values = true,
        help_heading = "Patterns"
    )]
    pub regexp: Vec<OsString>,
    /// Read patterns from FILE, one per line (- for standard input); blank lines are ignored
    #[arg(short, long, value_name = "FILE", help_heading = "Patterns")]
    pub file: Vec<PathBuf>,
    /// Search for the bytes HEX, in hexadecimal, and print the offset of each match
    #[arg(long, value_name = "HEX", help_heading = "Patterns")]
    pub hex: Vec<String>,
    /// Search for the whole content of FILE, and print the offset of each match
    #[arg(long, value_name = "FILE", help_heading = "Patterns")]
    pub needle_file: Vec<PathBuf>,

    #[command(flatten)]
    pub matching: MatchingArguments,
    #[command(flatten)]
    pub output: OutputArguments,
    #[command(flatten)]
    pub files: FileArguments,
    #[command(flatten)]
    pub globs: GlobArguments,

    /// Print help
    #[arg(long, action = ArgAction::Help, help_heading = "General options")]
    help: Option<bool>,
}

#[derive(Args)]
#[command(next_help_heading = "Matching")]
pub struct MatchingArguments {
    /// Ignore case, in ASCII and UTF-8
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Match whole words only
    #[arg(short, long)]
    pub word_regexp: bool,
    /// Match whole lines only, ignoring a byte-order mark and the CR of a CRLF
    #[arg(short = 'x', long)]
    pub line_regexp: bool,
    /// Select the lines without a match
    #[arg(short = 'v', long)]
    pub invert_match: bool,
    /// Stop reading each file after N selected lines (N matches with --hex or --needle-file)
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    pub max_count: Option<i64>,
    /// Also report matches that overlap each other
    #[arg(long)]
    pub overlapping: bool,
    /// The search algorithm; it does not affect the results
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub algorithm: AlgorithmName,
    /// Accepted for compatibility with grep; patterns are always fixed strings
    #[arg(short = 'F', long)]
    fixed_strings: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArguments {
    /// Print the number of selected lines in each file (of matches with --hex or --needle-file)
    #[arg(short, long)]
    pub count: bool,
    /// Print the number of occurrences of each pattern that occurs, followed by the pattern
    #[arg(
        long,
        conflicts_with_all = LINE_OPTIONS,
        conflicts_with_all = ["count", "files_with_matches", "files_without_match", "max_count", "skip_binary"],
    )]
    pub count_by_pattern: bool,
    /// Print each pattern that occurs in none of the files
    #[arg(
        long,
        conflicts_with_all = LINE_OPTIONS,
        conflicts_with_all = ["count", "count_by_pattern", "files_with_matches", "files_without_match", "max_count", "skip_binary", "quiet", "silent"],
    )]
    pub missing: bool,
    /// Print only the names of the files with a selected line
    #[arg(short = 'l', long, overrides_with = "files_without_match")]
    pub files_with_matches: bool,
    /// Print only the names of the files without a selected line
    #[arg(short = 'L', long)]
    pub files_without_match: bool,
    /// Print only the matches, one per line
    #[arg(short, long)]
    pub only_matching: bool,
    /// Print nothing, and stop at the first selected line (same as -q)
    #[arg(long)]
    pub silent: bool,
    /// Print line numbers
    #[arg(short = 'n', long)]
    pub line_number: bool,
    /// Print byte offsets
    #[arg(short, long)]
    pub byte_offset: bool,
    /// Always print file names
    #[arg(short = 'H', long, overrides_with = "no_filename")]
    pub with_filename: bool,
    /// Never print file names
    #[arg(short = 'h', long)]
    pub no_filename: bool,
    /// Print NAME as the file name of standard input
    #[arg(long, value_name = "NAME", default_value = "(standard input)")]
    pub label: OsString,
    /// End each file name with a NUL byte
    #[arg(short = 'Z', long)]
    pub null: bool,
    /// Print N lines of context after each selected line
    #[arg(short = 'A', long, value_name = "N")]
    pub after_context: Option<u64>,
    /// Print N lines of context before each selected line
    #[arg(short = 'B', long, value_name = "N")]
    pub before_context: Option<u64>,
    /// Print N lines of context before and after each selected line (also written -NUM)
    #[arg(short = 'C', long, value_name = "N")]
    pub context: Option<u64>,
    #[command(flatten)]
    pub context_digits: ContextDigits,
    /// When to use colours
    #[arg(
        long,
        alias = "colour",
        value_name = "WHEN",
        value_enum,
        default_value_t,
        ignore_case = true,
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "auto",
    )]
    pub color: ColorChoice,
    /// Flush after every output line; by default, output is flushed whenever an input pipe is empty
    #[arg(long)]
    pub line_buffered: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Files")]
pub struct FileArguments {
    /// Treat binary files as text
    #[arg(short = 'a', long, overrides_with = "skip_binary")]
    pub text: bool,
    /// Treat binary files as having no selected line
    #[arg(short = 'I')]
    pub skip_binary: bool,
    /// Decode gzip, zstd, xz, bzip2 and UTF-16 files; implied by --count-by-pattern and --missing,
    /// except with --hex or --needle-file
    #[arg(long)]
    pub decompress: bool,
    /// Search the current directory if there is no PATH and no piped or redirected input;
    /// directories are always searched recursively
    #[arg(short, long)]
    pub recursive: bool,
    /// Like --recursive, but also follow symlinks inside directories
    #[arg(short = 'R', long)]
    pub dereference_recursive: bool,
    /// Suppress errors about unreadable files and warnings about pattern files
    #[arg(short = 's', long)]
    pub no_messages: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum AlgorithmName {
    #[default]
    Auto,
    RabinKarp,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum ColorChoice {
    #[default]
    Auto,
    Always,
    Never,
}
