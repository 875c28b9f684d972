//! The option `-NUM`, which clap parses as a sequence of flags named `0` to `9`.

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Args, Command, FromArgMatches};

/// The id of the argument group of the ten flags.
pub const CONTEXT_DIGITS_GROUP: &str = "-NUM";

/// The number formed by the digit flags in command-line order, or `None` if there are none.
pub struct ContextDigits(pub Option<u64>);

impl Args for ContextDigits {
    fn augment_args(command: Command) -> Command {
        let build_flag = |digit: char| {
            Arg::new(digit.to_string())
                .short(digit)
                .action(ArgAction::Append)
                .num_args(0)
                .default_missing_value("")
                .group(CONTEXT_DIGITS_GROUP)
                .hide(true)
        };
        command
            .group(ArgGroup::new(CONTEXT_DIGITS_GROUP).multiple(true))
            .args(('0'..='9').map(build_flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ContextDigits {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let list_occurrences = |digit: u64| {
            let indices = matches.indices_of(&digit.to_string()).into_iter().flatten();
            indices.map(move |index| (index, digit))
        };
        let mut digits: Vec<_> = (0..10).flat_map(list_occurrences).collect();
        digits.sort();
        let digits = digits.into_iter().map(|(_, digit)| digit);
        Ok(Self(digits.reduce(|number, digit| {
            number.saturating_mul(10).saturating_add(digit)
        })))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|digits| *self = digits)
    }
}
