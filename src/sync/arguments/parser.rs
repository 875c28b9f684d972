//! Parses a command line with clap, from the tables of flags.

use std::ffi::{OsStr, OsString};

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::error::ArgumentError;
use super::flag::{Flag, FlagOccurrence};
use super::flags::{DEBUG, GROUPS, HUMAN_READABLE, INFO, LOG_FILE, VERSION};
use super::output_words::{format_debug_help, format_info_help, has_help_word};
use super::state::State;

const PATHS_ID: &str = "paths";

/// The flags and path operands of an rsync command line, before they are interpreted.
pub struct RsyncArguments {
    /// In command-line order.
    pub(super) flags: Vec<FlagOccurrence>,
    pub(super) paths: Vec<OsString>,
}

impl RsyncArguments {
    /// Parses `words` that are not on this process's command line.
    pub(super) fn parse_words(words: &[OsString]) -> Result<Self, ArgumentError> {
        let command = Command::new("rsync").disable_help_flag(true);
        Self::augment_args(command.no_binary_name(true))
            .try_get_matches_from(words)
            .and_then(|matches| Self::from_arg_matches(&matches))
            .map_err(|error| {
                let text = error.to_string();
                let first_line = text.lines().next().unwrap_or_default();
                ArgumentError::InvalidWords(first_line.trim_prefix("error: ").into())
            })
    }

    /// Applies the flags in order.
    pub(super) fn apply_flags(&self, state: &mut State) -> Result<(), ArgumentError> {
        // An unsupported flag is reported before any other error, and before any file is read.
        let mut occurrences = self.flags.iter();
        let first_unsupported = occurrences.find(|occurrence| !occurrence.flag.is_supported());
        for occurrence in first_unsupported.into_iter().chain(&self.flags) {
            occurrence.apply_to(state)?;
        }
        Ok(())
    }

    /// Whether the only argument is `-h`, for which rsync prints its help.
    pub fn is_help_request(&self) -> bool {
        self.paths.is_empty()
            && matches!(&self.flags[..], [only] if only.is_use_of(&HUMAN_READABLE))
    }

    /// The number of `-V` flags.
    pub fn version_level(&self) -> usize {
        let occurrences = self.flags.iter();
        occurrences.filter(|flag| flag.is_use_of(&VERSION)).count()
    }

    /// Returns the text of the first `--info=help` or `--debug=help`.
    pub fn format_requested_help(&self) -> Option<String> {
        self.flags.iter().find_map(|occurrence| {
            let is_help_of = |flag| {
                occurrence.is_use_of(flag) && has_help_word(&occurrence.value.to_string_lossy())
            };
            (is_help_of(&INFO).then(format_info_help))
                .or_else(|| is_help_of(&DEBUG).then(format_debug_help))
        })
    }

    /// The value of the last `--log-file`. It is available even if other flags are invalid.
    pub fn log_file(&self) -> Option<&OsStr> {
        let mut occurrences = self.flags.iter();
        let last = occurrences.rfind(|occurrence| occurrence.is_use_of(&LOG_FILE))?;
        Some(&last.value)
    }

    /// The files of patterns and paths that are loaded into memory, such as that of `--files-from`.
    pub fn list_files(&self) -> impl Iterator<Item = &OsStr> {
        self.flags
            .iter()
            .filter(|occurrence| occurrence.flag.is_list_file)
            .map(|occurrence| &*occurrence.value)
    }
}

impl Args for RsyncArguments {
    fn augment_args(mut command: Command) -> Command {
        // clap's own `-V` cannot be counted.
        command = command.disable_version_flag(true).arg(
            Arg::new(PATHS_ID)
                .value_name("PATH")
                .num_args(0..)
                .action(ArgAction::Append)
                .value_parser(ValueParser::os_string())
                .help(
                    "The sources, then the destination. Either side may be [USER@]HOST:PATH, \
                     [USER@]HOST::MODULE/PATH or rsync://[USER@]HOST[:PORT]/MODULE/PATH. \
                     SRC/ copies the contents of a directory, and SRC the directory itself. \
                     A single path is listed, not copied",
                ),
        );
        for group in GROUPS {
            for flag in group.flags {
                command = command.arg(build_arg(flag).help_heading(group.heading));
                if flag.is_negatable {
                    command = command.arg(build_negated_arg(flag));
                }
            }
        }
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for RsyncArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut indexed_flags = Vec::new();
        for flag in GROUPS.iter().flat_map(|group| group.flags) {
            let mut collect_occurrences = |id: &str, is_negated| {
                let indices = matches.indices_of(id).into_iter().flatten();
                for (index, value) in indices.zip(get_values(matches, id)) {
                    let occurrence = FlagOccurrence {
                        flag,
                        is_negated,
                        value,
                    };
                    indexed_flags.push((index, occurrence));
                }
            };
            collect_occurrences(flag.name, false);
            if flag.is_negatable {
                collect_occurrences(&format_negated_name(flag), true);
            }
        }
        indexed_flags.sort_by_key(|(index, _)| *index);
        Ok(Self {
            flags: indexed_flags.into_iter().map(|(_, flag)| flag).collect(),
            paths: get_values(matches, PATHS_ID).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn get_values(matches: &ArgMatches, id: &str) -> impl Iterator<Item = OsString> {
    matches.get_many(id).into_iter().flatten().cloned()
}

fn format_negated_name(flag: &Flag) -> String {
    format!("no-{}", flag.name)
}

fn build_arg(flag: &Flag) -> Arg {
    build_repeatable_arg(flag.name.into(), flag.value_name)
        .short(flag.short)
        .visible_aliases(flag.aliases)
        .help(flag.help)
        .hide(flag.help.is_empty())
}

fn build_negated_arg(flag: &Flag) -> Arg {
    build_repeatable_arg(format_negated_name(flag).into(), None)
        .aliases(flag.short.map(|letter| format!("no-{letter}")))
        .aliases(flag.aliases.iter().map(|alias| format!("no-{alias}")))
        .hide(true)
}

/// A switch gets an empty value for each use, because clap records an index only with a value.
fn build_repeatable_arg(name: clap::builder::Str, value_name: Option<&'static str>) -> Arg {
    let arg = Arg::new(name.clone())
        .long(name)
        .action(ArgAction::Append)
        .value_parser(ValueParser::os_string());
    match value_name {
        Some(value_name) => arg.value_name(value_name).allow_hyphen_values(true),
        None => arg.num_args(0).default_missing_value(""),
    }
}
