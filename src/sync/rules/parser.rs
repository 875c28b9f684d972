//! Parses filter rules, and the files that `merge` rules name.

use std::io::{self, Read};

use super::rule::{CVS_FILE_NAME, FileSyntax, Prefixes, Rule, RuleFlags};
use crate::printable::Printable;
use crate::sync::line_reader::{MAX_PATH_LEN, for_each_line};

const MAX_MERGE_DEPTH: usize = 16;
// These limits apply to the total of all files that one parser reads.
const MAX_LINE_COUNT: usize = 1 << 20;
pub(super) const MAX_RULE_COUNT: usize = 1 << 20;
pub(super) const MAX_BYTE_COUNT: usize = 128 << 20;

/// The bytes that separate a rule's prefix from its pattern.
const PREFIX_SEPARATORS: &[u8] = b" _";

/// An error message gives a line's number and never its text, because the user who sees the
/// message may not be permitted to read the file.
pub(in crate::sync) type ParseResult<T = ()> = Result<T, String>;

/// Opens the file that a `merge` rule names.
type OpenFile<'a> = &'a dyn Fn(&[u8]) -> io::Result<Box<dyn Read>>;

#[derive(Clone, Copy, PartialEq)]
enum RuleKind {
    /// An include or exclude rule, with the flags that its name implies.
    Pattern(RuleFlags),
    Merge,
    DirMerge,
}

/// The long name, the short name and the meaning of each prefix.
const RULE_KINDS: [(&str, u8, RuleKind); 8] = [
    ("exclude", b'-', RuleKind::Pattern(RuleFlags::empty())),
    ("include", b'+', RuleKind::Pattern(RuleFlags::INCLUDE)),
    ("merge", b'.', RuleKind::Merge),
    ("dir-merge", b':', RuleKind::DirMerge),
    ("hide", b'H', RuleKind::Pattern(RuleFlags::SENDER)),
    (
        "show",
        b'S',
        RuleKind::Pattern(RuleFlags::SENDER.union(RuleFlags::INCLUDE)),
    ),
    ("protect", b'P', RuleKind::Pattern(RuleFlags::RECEIVER)),
    (
        "risk",
        b'R',
        RuleKind::Pattern(RuleFlags::RECEIVER.union(RuleFlags::INCLUDE)),
    ),
];

/// The part of a rule before its pattern or file name, such as `dir-merge,n-`.
struct Prefix {
    kind: RuleKind,
    flags: RuleFlags,
    syntax: FileSyntax,
    /// `e`: the file that a merge rule names is excluded from the transfer.
    excludes_file: bool,
}

impl Prefix {
    /// `inherited_flags` are those of the rule that names the file being parsed.
    fn parse(text: &[u8], inherited_flags: RuleFlags) -> ParseResult<Self> {
        let (kind, modifiers) = split_rule_name(text).ok_or(
            "a rule starts with +, -, merge, dir-merge, hide, show, protect, risk or their \
             short forms",
        )?;
        let mut flags = inherited_flags - RuleFlags::INCLUDE - RuleFlags::BOTH_SIDES;
        if let RuleKind::Pattern(implied_flags) = kind {
            flags |= implied_flags;
        }
        let is_merge = matches!(kind, RuleKind::Merge | RuleKind::DirMerge);
        let name_implies_side = flags.intersects(RuleFlags::BOTH_SIDES);
        let mut syntax = FileSyntax::default();
        let mut excludes_file = false;
        for &modifier in modifiers.trim_prefix(b",") {
            match modifier {
                b'/' => flags |= RuleFlags::ABSOLUTE,
                b'p' => flags |= RuleFlags::PERISHABLE,
                b'x' => flags |= RuleFlags::XATTR,
                b'!' if !is_merge => flags |= RuleFlags::NEGATED,
                b's' if !name_implies_side => flags |= RuleFlags::SENDER,
                b'r' if !name_implies_side => flags |= RuleFlags::RECEIVER,
                b'+' | b'-' if is_merge && syntax.prefixes == Prefixes::Required => {
                    syntax.prefixes = Prefixes::None;
                    flags.set(RuleFlags::INCLUDE, modifier == b'+');
                }
                b'e' if is_merge => excludes_file = true,
                b'n' if is_merge => syntax.is_not_inherited = true,
                b'w' if is_merge => syntax.splits_words = true,
                b'C' if !name_implies_side && syntax.prefixes == Prefixes::Required => {
                    syntax = FileSyntax::CVS;
                }
                _ => return Err("invalid rule modifier; a space must precede the pattern".into()),
            }
        }
        let inherited_sides = inherited_flags & RuleFlags::BOTH_SIDES;
        if !inherited_sides.is_empty() && flags.intersects(RuleFlags::BOTH_SIDES) {
            return Err(
                "a rule cannot select the sender or receiver if its file's merge rule does".into(),
            );
        }
        Ok(Self {
            kind,
            flags: flags | inherited_sides,
            syntax,
            excludes_file,
        })
    }
}

/// Splits `prefix` into the rule's kind and its modifiers. A comma must follow a long name.
fn split_rule_name(prefix: &[u8]) -> Option<(RuleKind, &[u8])> {
    for (long_name, _, kind) in RULE_KINDS {
        if let Some(modifiers @ ([] | [b',', ..])) = prefix.strip_prefix(long_name.as_bytes()) {
            return Some((kind, modifiers));
        }
    }
    let (&first_byte, modifiers) = prefix.split_first()?;
    let mut kinds = RULE_KINDS.into_iter();
    let (_, _, kind) = kinds.find(|&(_, short_name, _)| short_name == first_byte)?;
    Some((kind, modifiers))
}

/// Appends the rules that it parses to a list.
pub(in crate::sync) struct RuleParser<'a> {
    rules: &'a mut Vec<Rule>,
    null_separated: bool,
    open_file: OpenFile<'a>,
    merge_depth: usize,
    line_count: usize,
    byte_count: usize,
    rule_count: usize,
    has_cleared: bool,
    has_open_failed: bool,
}

impl<'a> RuleParser<'a> {
    pub(in crate::sync) fn new(
        rules: &'a mut Vec<Rule>,
        null_separated: bool,
        open_file: OpenFile<'a>,
    ) -> Self {
        Self {
            rules,
            null_separated,
            open_file,
            merge_depth: 0,
            line_count: 0,
            byte_count: 0,
            rule_count: 0,
            has_cleared: false,
            has_open_failed: false,
        }
    }

    /// Whether a `!` or `clear` rule has been parsed.
    pub(in crate::sync) fn has_cleared(&self) -> bool {
        self.has_cleared
    }

    /// Whether a file could not be opened.
    pub(super) fn has_open_failed(&self) -> bool {
        self.has_open_failed
    }

    /// Opens and parses the file at `path`.
    pub(super) fn merge_file(
        &mut self,
        path: &[u8],
        flags: RuleFlags,
        syntax: FileSyntax,
    ) -> ParseResult {
        log::debug!("reading filter rules from {}", Printable(path));
        let result = match (self.open_file)(path) {
            Ok(file) => self.parse_file(file, flags, syntax),
            Err(error) => {
                self.has_open_failed = true;
                Err(format!("cannot read the rules: {error}"))
            }
        };
        result.map_err(|message| format!("{}: {message}", Printable(path)))
    }

    /// Parses `file`, whose rules inherit `flags`.
    pub(in crate::sync) fn parse_file(
        &mut self,
        file: impl Read,
        flags: RuleFlags,
        syntax: FileSyntax,
    ) -> ParseResult {
        if self.merge_depth == MAX_MERGE_DEPTH {
            return Err(format!(
                "merge files are nested more than {MAX_MERGE_DEPTH} deep"
            ));
        }
        self.merge_depth += 1;
        let result = for_each_line(file, self.null_separated, |line, line_len| {
            self.count_line(line_len)?;
            match line {
                Some(line) if syntax.splits_words => self.parse_words(line, flags, syntax),
                None | Some([b'#' | b';', ..]) => Ok(()),
                Some(line) => self.parse_rule(line, flags, syntax),
            }
        });
        self.merge_depth -= 1;
        result
    }

    fn count_line(&mut self, line_len: usize) -> ParseResult {
        self.line_count += 1;
        self.byte_count += line_len;
        if self.line_count > MAX_LINE_COUNT || self.byte_count > MAX_BYTE_COUNT {
            return Err(format!(
                "the rule files have more than {MAX_LINE_COUNT} lines or more than {} MiB",
                MAX_BYTE_COUNT >> 20
            ));
        }
        Ok(())
    }

    /// Parses a `line` of rules that are separated by whitespace.
    pub(super) fn parse_words(
        &mut self,
        mut line: &[u8],
        flags: RuleFlags,
        syntax: FileSyntax,
    ) -> ParseResult {
        while let rest @ [_, ..] = line.trim_ascii_start() {
            // The space after a prefix does not end the rule.
            let has_prefix = syntax.prefixes == Prefixes::Required && !rest.starts_with(b"!");
            let separator_index = has_prefix.then(|| find_prefix_separator(rest)).flatten();
            let pattern_start = separator_index.map_or(0, |index| index + 1);
            let pattern_len = rest[pattern_start..]
                .iter()
                .take_while(|byte| !byte.is_ascii_whitespace())
                .count();
            let (rule, remainder) = rest.split_at(pattern_start + pattern_len);
            self.parse_rule(rule, flags, syntax)?;
            line = remainder;
        }
        Ok(())
    }

    /// Parses one rule, which inherits `flags`.
    pub(super) fn parse_rule(
        &mut self,
        text: &[u8],
        mut flags: RuleFlags,
        syntax: FileSyntax,
    ) -> ParseResult {
        match (syntax.prefixes, text) {
            (_, []) => Ok(()),
            (Prefixes::Required | Prefixes::Optional | Prefixes::OnlyClear, b"!")
            | (Prefixes::Required, b"clear") => {
                self.rules.clear();
                self.has_cleared = true;
                Ok(())
            }
            (Prefixes::Required, _) => self.parse_prefixed_rule(text, flags),
            (Prefixes::Optional, [sign @ (b'+' | b'-'), b' ', pattern @ ..]) => {
                flags.set(RuleFlags::INCLUDE, *sign == b'+');
                self.push_rule(pattern, flags, None)
            }
            _ => self.push_rule(text, flags, None),
        }
    }

    fn parse_prefixed_rule(&mut self, text: &[u8], inherited_flags: RuleFlags) -> ParseResult {
        let (prefix, operand) = match find_prefix_separator(text) {
            Some(index) => (&text[..index], &text[index + 1..]),
            None => (text, &[][..]),
        };
        let prefix = Prefix::parse(prefix, inherited_flags)?;
        let is_cvs = prefix.syntax.prefixes == Prefixes::OnlyClear;
        let operand = if is_cvs && operand.is_empty() {
            CVS_FILE_NAME
        } else {
            operand
        };
        if prefix.excludes_file {
            let file_name = operand.rsplit(|&byte| byte == b'/').next();
            self.push_rule(file_name.unwrap_or(operand), RuleFlags::empty(), None)?;
        }
        match prefix.kind {
            RuleKind::Pattern(_) if is_cvs => {
                self.push_counted_rule(Rule::from_pattern(Vec::new(), prefix.flags))
            }
            RuleKind::Pattern(_) => self.push_rule(operand, prefix.flags, None),
            RuleKind::Merge if operand.is_empty() => Err("a merge rule has no file name".into()),
            RuleKind::Merge => self.merge_file(operand, prefix.flags, prefix.syntax),
            RuleKind::DirMerge => self.push_rule(operand, prefix.flags, Some(prefix.syntax)),
        }
    }

    fn push_rule(
        &mut self,
        text: &[u8],
        flags: RuleFlags,
        dir_merge: Option<FileSyntax>,
    ) -> ParseResult {
        if text.is_empty() {
            return Err("a rule has no pattern".into());
        }
        if text.len() > MAX_PATH_LEN {
            return Err(format!("a pattern is longer than {MAX_PATH_LEN} bytes"));
        }
        self.push_counted_rule(Rule {
            text: text.to_vec(),
            flags,
            dir_merge,
        })
    }

    fn push_counted_rule(&mut self, rule: Rule) -> ParseResult {
        // With the modifier `w` a line has many rules, so the line limit does not bound them.
        self.rule_count += 1;
        if self.rule_count > MAX_RULE_COUNT {
            return Err(format!("there are more than {MAX_RULE_COUNT} rules"));
        }
        self.rules.push(rule);
        Ok(())
    }
}

/// The [`OpenFile`] of a parser that must not read any file.
pub(super) fn refuse_file(_path: &[u8]) -> io::Result<Box<dyn Read>> {
    Err(io::Error::other("a merge rule is not permitted here"))
}

fn find_prefix_separator(text: &[u8]) -> Option<usize> {
    text.iter()
        .position(|byte| PREFIX_SEPARATORS.contains(byte))
}
