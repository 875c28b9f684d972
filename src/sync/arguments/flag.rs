//! The type that defines a flag: its names, its help and its effect.

use std::ffi::{OsStr, OsString};

use super::error::{ArgumentError, Result};
use super::state::State;
use super::units::{SizeUnit, parse_size};

pub(super) struct Flag {
    /// The long name, without the dashes.
    pub(super) name: &'static str,
    pub(super) short: Option<char>,
    pub(super) aliases: &'static [&'static str],
    /// The placeholder of the value in the help. `None` if the flag takes no value.
    pub(super) value_name: Option<&'static str>,
    /// Whether `--no-NAME`, `--no-SHORT` and `--no-ALIAS` exist.
    pub(super) is_negatable: bool,
    /// Whether the value is a file of patterns or paths that is loaded into memory.
    pub(super) is_list_file: bool,
    /// Empty if the help omits the flag.
    pub(super) help: &'static str,
    action: Action,
}

enum Action {
    /// The argument is false for the `--no-` form.
    Switch(fn(&mut State, bool)),
    FallibleSwitch(fn(&mut State) -> Result),
    RawValue(fn(&mut State, OsString)),
    ParsedValue(fn(&mut State, FlagValue) -> Result),
    Unsupported {
        reason: &'static str,
    },
}

impl Flag {
    const fn new(name: &'static str, action: Action) -> Self {
        Self {
            name,
            short: None,
            aliases: &[],
            value_name: None,
            is_negatable: false,
            is_list_file: false,
            help: "",
            action,
        }
    }

    /// A flag without a value. `apply` receives false for the `--no-` form.
    pub(super) const fn switch(name: &'static str, apply: fn(&mut State, bool)) -> Self {
        Self::new(name, Action::Switch(apply))
    }

    /// A flag without a value that can be rejected. It must not be negatable.
    pub(super) const fn fallible_switch(
        name: &'static str,
        apply: fn(&mut State) -> Result,
    ) -> Self {
        Self::new(name, Action::FallibleSwitch(apply))
    }

    /// A flag for which every value is valid.
    pub(super) const fn raw_value(
        name: &'static str,
        value_name: &'static str,
        apply: fn(&mut State, OsString),
    ) -> Self {
        Self::new(name, Action::RawValue(apply)).value_name(value_name)
    }

    /// A flag whose value `apply` parses and can reject.
    pub(super) const fn parsed_value(
        name: &'static str,
        value_name: &'static str,
        apply: fn(&mut State, FlagValue) -> Result,
    ) -> Self {
        Self::new(name, Action::ParsedValue(apply)).value_name(value_name)
    }

    /// A flag of rsync that is rejected by name, so that it is not reported as a typing error. The
    /// error message ends with `reason`.
    pub(super) const fn unsupported(name: &'static str, reason: &'static str) -> Self {
        Self::new(name, Action::Unsupported { reason })
    }

    /// An [unsupported](Self::unsupported) flag that takes a value.
    pub(super) const fn unsupported_with_value(name: &'static str, reason: &'static str) -> Self {
        Self::unsupported(name, reason).value_name("")
    }

    const fn value_name(mut self, value_name: &'static str) -> Self {
        self.value_name = Some(value_name);
        self
    }

    pub(super) const fn short(mut self, letter: char) -> Self {
        self.short = Some(letter);
        self
    }

    pub(super) const fn aliases(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    pub(super) const fn negatable(mut self) -> Self {
        assert!(matches!(self.action, Action::Switch(_)));
        self.is_negatable = true;
        self
    }

    pub(super) const fn list_file(mut self) -> Self {
        self.is_list_file = true;
        self
    }

    pub(super) const fn help(mut self, help: &'static str) -> Self {
        self.help = help;
        self
    }

    pub(super) fn is_supported(&self) -> bool {
        !matches!(self.action, Action::Unsupported { .. })
    }
}

/// One use of a flag on the command line.
pub(super) struct FlagOccurrence {
    pub(super) flag: &'static Flag,
    /// Whether the `--no-` form was used.
    pub(super) is_negated: bool,
    /// Empty if the flag takes no value.
    pub(super) value: OsString,
}

impl FlagOccurrence {
    /// Whether this is a use of `flag`, and not of its `--no-` form.
    pub(super) fn is_use_of(&self, flag: &Flag) -> bool {
        self.flag.name == flag.name && !self.is_negated
    }

    pub(super) fn apply_to(&self, state: &mut State) -> Result {
        let Flag { name, short, .. } = *self.flag;
        let raw = &*self.value;
        match self.flag.action {
            Action::Switch(apply) => apply(state, !self.is_negated),
            Action::FallibleSwitch(apply) => apply(state)?,
            Action::RawValue(apply) => apply(state, raw.into()),
            Action::ParsedValue(apply) => apply(state, FlagValue { name, raw })?,
            Action::Unsupported { reason } => {
                return Err(ArgumentError::UnsupportedFlag {
                    name,
                    short,
                    advice: Some(reason),
                });
            }
        }
        Ok(())
    }
}

/// The value of a flag, with the flag's name for error messages.
#[derive(Clone, Copy)]
pub(super) struct FlagValue<'a> {
    name: &'static str,
    pub(super) raw: &'a OsStr,
}

impl<'a> FlagValue<'a> {
    /// Returns the value, or U+FFFD if it is not UTF-8.
    pub(super) fn as_str(self) -> &'a str {
        self.raw.to_str().unwrap_or("\u{fffd}")
    }

    pub(super) fn parse_integer(self) -> Result<i32> {
        let integer = self.as_str().parse();
        integer.map_err(|_| self.build_error("an integer"))
    }

    pub(super) fn parse_size(self, default_unit: SizeUnit) -> Result<u64> {
        parse_size(self.as_str(), default_unit)
            .ok_or_else(|| self.build_error("a size such as 4096, 1.5m, 2GB or 1k-1"))
    }

    /// Returns the error for a value that is not of the `expected` form.
    pub(super) fn build_error(self, expected: &'static str) -> ArgumentError {
        ArgumentError::InvalidValue {
            name: self.name,
            value: self.raw.into(),
            expected,
        }
    }
}

/// Updates the `level` of a repeatable switch: each use increments it, and `--no-` resets it.
pub(super) fn update_level(level: &mut u8, is_enabled: bool) {
    *level = if is_enabled {
        level.saturating_add(1)
    } else {
        0
    };
}
