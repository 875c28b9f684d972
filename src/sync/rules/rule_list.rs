//! The public list of filter rules.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::parser::{MAX_BYTE_COUNT, MAX_RULE_COUNT, ParseResult, RuleParser, refuse_file};
use super::pattern::Pattern;
use super::rule::{FileSyntax, Rule, RuleFlags};
use crate::fs::Blocking;
use crate::printable::Printable;
use crate::sync::error::{Cause, Error};
use crate::sync::line_reader::truncate_for_message;

/// An ordered list of rsync's filter rules. The first rule that matches a path applies.
///
/// ```
/// let mut rules = rollsync::sync::Rules::default();
/// rules.include("*/".as_ref())?;
/// rules.filter("+ *.rs".as_ref())?;
/// rules.exclude("*".as_ref())?;
/// # Ok::<(), rollsync::sync::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub(in crate::sync) list: Vec<Rule>,
    pub(in crate::sync) null_separated: bool,
    /// The total length of the rules that a peer has sent.
    #[serde(skip)]
    pub(in crate::sync) received_byte_count: usize,
}

impl Rules {
    /// `--from0`: sets whether lines end in a null byte in the files that are read after this call.
    pub fn set_null_separated(&mut self, null_separated: bool) {
        self.null_separated = null_separated;
    }

    /// `--filter`: appends `rule`. The file of a `merge` rule is read immediately.
    pub fn filter(&mut self, rule: &OsStr) -> Result<(), Error> {
        let rule = rule.as_bytes();
        self.run_parser(|parser| {
            parser
                .parse_rule(rule, RuleFlags::empty(), FileSyntax::default())
                .map_err(|message| format!("filter rule \"{}\": {message}", Printable(rule)))
        })
    }

    /// `--include`: appends a rule that includes the paths that match `pattern`.
    pub fn include(&mut self, pattern: &OsStr) -> Result<(), Error> {
        self.add_pattern(pattern, RuleFlags::INCLUDE)
    }

    /// `--exclude`: appends a rule that excludes the paths that match `pattern`.
    pub fn exclude(&mut self, pattern: &OsStr) -> Result<(), Error> {
        self.add_pattern(pattern, RuleFlags::empty())
    }

    /// `--include-from`: appends the patterns in the file at `path`, or in standard input for `-`.
    pub fn include_from(&mut self, path: &OsStr) -> Result<(), Error> {
        self.add_pattern_file(path, RuleFlags::INCLUDE)
    }

    /// `--exclude-from`: appends the patterns in the file at `path`, or in standard input for `-`.
    pub fn exclude_from(&mut self, path: &OsStr) -> Result<(), Error> {
        self.add_pattern_file(path, RuleFlags::empty())
    }

    /// Appends a `rule` that an untrusted client sent in rsync's protocol `version`. It reads no
    /// file, so a `merge` rule is rejected.
    pub(in crate::sync) fn add_rsync_rule(
        &mut self,
        rule: &[u8],
        version: u8,
    ) -> Result<(), Error> {
        let reject = |message: &str| {
            Error::protocol(format_args!(
                "filter rule \"{}\" in protocol {version}: {message}",
                Printable(truncate_for_message(rule))
            ))
        };
        self.received_byte_count += rule.len();
        if self.list.len() >= MAX_RULE_COUNT || self.received_byte_count > MAX_BYTE_COUNT {
            return Err(reject(&format!(
                "there are more than {MAX_RULE_COUNT} rules or more than {} MiB",
                MAX_BYTE_COUNT >> 20
            )));
        }
        if rule.contains(&0) {
            return Err(reject("it contains a null byte"));
        }
        RuleParser::new(&mut self.list, false, &refuse_file)
            .parse_rule(rule, RuleFlags::empty(), FileSyntax::default())
            .map_err(|message| reject(&message))
    }

    /// Excludes the directory at `path`, relative to the transfer root, ahead of all other rules.
    pub(crate) fn prepend_directory_exclusion(&mut self, path: &[u8]) {
        self.prepend_path_exclusion(&[path, b"/"].concat());
    }

    /// Inserts a first rule that excludes exactly `path`, which is relative to the transfer root.
    pub(crate) fn prepend_path_exclusion(&mut self, path: &[u8]) {
        // A backslash is an escape only in a pattern that has wildcards.
        let needs_escapes = Pattern::has_wildcards(path);
        let mut pattern = vec![b'/'];
        for &byte in path {
            if needs_escapes && b"*?[\\".contains(&byte) {
                pattern.push(b'\\');
            }
            pattern.push(byte);
        }
        let rule = Rule::from_pattern(pattern, RuleFlags::empty());
        self.list.insert(0, rule);
    }

    fn add_pattern(&mut self, pattern: &OsStr, flags: RuleFlags) -> Result<(), Error> {
        self.run_parser(|parser| parser.parse_rule(pattern.as_bytes(), flags, FileSyntax::PATTERNS))
    }

    fn add_pattern_file(&mut self, path: &OsStr, flags: RuleFlags) -> Result<(), Error> {
        self.run_parser(|parser| parser.merge_file(path.as_bytes(), flags, FileSyntax::PATTERNS))
    }

    fn run_parser(
        &mut self,
        parse: impl FnOnce(&mut RuleParser) -> ParseResult,
    ) -> Result<(), Error> {
        let mut parser = RuleParser::new(&mut self.list, self.null_separated, &open_rule_file);
        parse(&mut parser).map_err(|message| {
            let cause = if parser.has_open_failed() {
                Cause::Storage
            } else {
                Cause::Usage
            };
            Error::new(cause, message)
        })
    }
}

fn open_rule_file(path: &[u8]) -> io::Result<Box<dyn Read>> {
    if path == b"-" {
        Ok(Box::new(Blocking(io::stdin())))
    } else {
        Ok(Box::new(File::open(OsStr::from_bytes(path))?))
    }
}
