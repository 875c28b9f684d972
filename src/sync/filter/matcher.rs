//! Matches a path against a list of compiled include and exclude rules.

use super::index::RuleIndex;
use crate::sync::rules::{Pattern, Rule, RuleFlags};

/// The type of object whose path or name is matched.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sync) enum PathKind {
    /// Any file that is not a directory.
    File,
    Directory,
    Xattr,
}

impl PathKind {
    pub(in crate::sync) fn from_is_directory(is_directory: bool) -> Self {
        if is_directory {
            Self::Directory
        } else {
            Self::File
        }
    }
}

/// A path to match.
pub(super) struct Query<'a> {
    /// The absolute path, followed by a slash.
    pub(super) terminated_path: &'a [u8],
    /// The length of the prefix that is the path of the transfer root.
    pub(super) root_len: usize,
    pub(super) kind: PathKind,
    /// Rules that have any of these flags are skipped.
    pub(super) skipped_flags: RuleFlags,
}

/// Include and exclude rules, in order of precedence.
#[derive(Default)]
pub(super) struct CompiledRules {
    rules: Vec<CompiledRule>,
    index: RuleIndex,
}

impl CompiledRules {
    pub(super) fn push(&mut self, rule: &Rule) {
        let rule = CompiledRule::new(rule);
        let is_negated = rule.flags.contains(RuleFlags::NEGATED);
        let rule_index = self.rules.len() as u32;
        self.index.insert(rule_index, &rule.pattern, is_negated);
        self.rules.push(rule);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether any rule has `flag`.
    pub(super) fn has_flag(&self, flag: RuleFlags) -> bool {
        self.rules.iter().any(|rule| rule.flags.contains(flag))
    }

    /// Returns the flags of the first rule that matches `query`. A pattern with a leading slash is
    /// matched against the path after its first `anchor_len` bytes.
    pub(super) fn find_match(&self, query: &Query, anchor_len: usize) -> Option<RuleFlags> {
        let path = &query.terminated_path[..query.terminated_path.len() - 1];
        let is_match = |index: u32| self.rules[index as usize].matches(query, anchor_len);
        let first_index = self.index.find_first(path, is_match)?;
        Some(self.rules[first_index as usize].flags)
    }
}

/// The part of a path that a pattern is matched against.
#[derive(Clone, Copy, PartialEq)]
enum MatchScope {
    /// The pattern starts with a slash, and must match the whole path.
    Anchored,
    /// The pattern must match this many trailing components.
    LastComponents(usize),
    /// The pattern contains `**`, and may match from any component on.
    AnySuffix,
    /// The pattern starts with `**`, and is matched against the path with a leading slash.
    WithLeadingSlash,
}

struct CompiledRule {
    pattern: Pattern,
    flags: RuleFlags,
    scope: MatchScope,
    /// Whether the pattern ends in a slash.
    is_directory_only: bool,
    /// Whether the pattern ends in `***`, and so matches a directory as well as its contents.
    matches_directory_itself: bool,
}

impl CompiledRule {
    fn new(rule: &Rule) -> Self {
        let directory_pattern = rule.text.strip_suffix(b"/").filter(|text| !text.is_empty());
        let text = directory_pattern.unwrap_or(&rule.text);
        let scope = if text.starts_with(b"/") {
            MatchScope::Anchored
        } else if text.starts_with(b"**") {
            MatchScope::WithLeadingSlash
        } else if text.windows(2).any(|window| window == b"**") {
            MatchScope::AnySuffix
        } else {
            MatchScope::LastComponents(text.split(|&byte| byte == b'/').count())
        };
        Self {
            pattern: Pattern::new(text.trim_prefix(b"/")),
            flags: rule.flags,
            scope,
            is_directory_only: directory_pattern.is_some(),
            matches_directory_itself: text.ends_with(b"***"),
        }
    }

    fn matches(&self, query: &Query, anchor_len: usize) -> bool {
        let is_xattr = query.kind == PathKind::Xattr;
        if self.flags.contains(RuleFlags::XATTR) != is_xattr
            || self.flags.intersects(query.skipped_flags)
        {
            return false;
        }
        self.matches_pattern(query, anchor_len) != self.flags.contains(RuleFlags::NEGATED)
    }

    fn matches_pattern(&self, query: &Query, anchor_len: usize) -> bool {
        let is_directory = query.kind == PathKind::Directory;
        if self.is_directory_only && !is_directory {
            return false;
        }
        let start = if self.flags.contains(RuleFlags::ABSOLUTE) {
            1
        } else if self.scope == MatchScope::Anchored {
            anchor_len
        } else {
            query.root_len
        };
        let keeps_final_slash = is_directory && self.matches_directory_itself;
        let end = query.terminated_path.len() - usize::from(!keeps_final_slash);
        let path = &query.terminated_path[start..end];
        // From the last component alone to the whole path.
        let mut suffixes = (0..path.len())
            .rev()
            .filter(|&index| path[index] == b'/')
            .map(|index| &path[index + 1..])
            .chain([path]);
        match self.scope {
            MatchScope::Anchored => self.pattern.matches(path),
            MatchScope::LastComponents(count) => suffixes
                .nth(count - 1)
                .is_some_and(|suffix| self.pattern.matches(suffix)),
            MatchScope::AnySuffix => suffixes.any(|suffix| self.pattern.matches(suffix)),
            MatchScope::WithLeadingSlash => {
                self.pattern.matches(&query.terminated_path[start - 1..end])
            }
        }
    }
}
