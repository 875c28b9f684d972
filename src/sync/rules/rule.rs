//! A parsed filter rule.
//!
//! These types are serialised with the options, so their field order and key names are fixed.

use serde::{Deserialize, Serialize};

pub(super) const CVS_FILE_NAME: &[u8] = b".cvsignore";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::sync) struct Rule {
    /// A pattern, or the file name of a `dir-merge` rule. It is empty in the rule `-C`.
    pub(in crate::sync) text: Vec<u8>,
    #[serde(rename = "traits")]
    pub(in crate::sync) flags: RuleFlags,
    /// For a `dir-merge` rule, the syntax of its files.
    #[serde(rename = "per_directory")]
    pub(in crate::sync) dir_merge: Option<FileSyntax>,
}

impl Rule {
    pub(in crate::sync) fn from_pattern(pattern: Vec<u8>, flags: RuleFlags) -> Self {
        Self {
            text: pattern,
            flags,
            dir_merge: None,
        }
    }

    /// Returns the rules `:C` and `-C`, which the option `-C` appends.
    pub(in crate::sync) fn build_cvs_rules() -> [Self; 2] {
        let dir_merge_rule = Self {
            text: CVS_FILE_NAME.to_vec(),
            flags: RuleFlags::empty(),
            dir_merge: Some(FileSyntax::CVS),
        };
        [
            dir_merge_rule,
            Self::from_pattern(Vec::new(), RuleFlags::empty()),
        ]
    }

    /// Whether this is the rule `-C`, which stands for a host's global CVS patterns.
    pub(in crate::sync) fn is_cvs_list(&self) -> bool {
        self.text.is_empty()
    }

    /// Whether this is a `dir-merge` rule whose files contain only patterns.
    pub(in crate::sync) fn merges_only_patterns(&self) -> bool {
        self.dir_merge
            .is_some_and(|syntax| syntax.prefixes != Prefixes::Required)
    }
}

bitflags::bitflags! {
    /// The action and the modifiers of a rule. The rules of a merged file inherit them.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(from = "SerializedRuleFlags", into = "SerializedRuleFlags")]
    pub(in crate::sync) struct RuleFlags: u8 {
        /// A matching path is included. Without this flag it is excluded.
        const INCLUDE = 1 << 0;
        /// `/`: the pattern is matched against the absolute path.
        const ABSOLUTE = 1 << 1;
        /// `!`: the rule applies if the pattern does not match.
        const NEGATED = 1 << 2;
        /// `p`: the rule is ignored inside a directory that is being deleted.
        const PERISHABLE = 1 << 3;
        /// `x`: the pattern is matched against the names of extended attributes.
        const XATTR = 1 << 4;
        /// `s`: the rule applies on the sender.
        const SENDER = 1 << 5;
        /// `r`: the rule applies on the receiver.
        const RECEIVER = 1 << 6;
    }
}

impl RuleFlags {
    pub(in crate::sync) const BOTH_SIDES: Self = Self::SENDER.union(Self::RECEIVER);
}

/// The serialised form of [`RuleFlags`]: one boolean for each flag.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Traits")]
struct SerializedRuleFlags {
    includes: bool,
    is_absolute: bool,
    is_negated: bool,
    is_perishable: bool,
    is_for_xattrs: bool,
    is_for_sender: bool,
    is_for_receiver: bool,
}

impl From<RuleFlags> for SerializedRuleFlags {
    fn from(flags: RuleFlags) -> Self {
        Self {
            includes: flags.contains(RuleFlags::INCLUDE),
            is_absolute: flags.contains(RuleFlags::ABSOLUTE),
            is_negated: flags.contains(RuleFlags::NEGATED),
            is_perishable: flags.contains(RuleFlags::PERISHABLE),
            is_for_xattrs: flags.contains(RuleFlags::XATTR),
            is_for_sender: flags.contains(RuleFlags::SENDER),
            is_for_receiver: flags.contains(RuleFlags::RECEIVER),
        }
    }
}

impl From<SerializedRuleFlags> for RuleFlags {
    fn from(serialized: SerializedRuleFlags) -> Self {
        let mut flags = Self::empty();
        flags.set(Self::INCLUDE, serialized.includes);
        flags.set(Self::ABSOLUTE, serialized.is_absolute);
        flags.set(Self::NEGATED, serialized.is_negated);
        flags.set(Self::PERISHABLE, serialized.is_perishable);
        flags.set(Self::XATTR, serialized.is_for_xattrs);
        flags.set(Self::SENDER, serialized.is_for_sender);
        flags.set(Self::RECEIVER, serialized.is_for_receiver);
        flags
    }
}

/// The syntax of a file of rules.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(in crate::sync) struct FileSyntax {
    pub(super) prefixes: Prefixes,
    /// `w`: rules are separated by whitespace, and there are no comments.
    pub(super) splits_words: bool,
    /// `n`: subdirectories do not inherit the rules.
    pub(in crate::sync) is_not_inherited: bool,
}

impl FileSyntax {
    /// The syntax of `--include`, `--exclude` and their `-from` forms.
    pub(super) const PATTERNS: Self = Self {
        prefixes: Prefixes::Optional,
        splits_words: false,
        is_not_inherited: false,
    };
    /// The syntax that the modifier `C` selects.
    pub(super) const CVS: Self = Self {
        prefixes: Prefixes::OnlyClear,
        splits_words: true,
        is_not_inherited: true,
    };
}

/// Whether a rule starts with a prefix such as `+ ` or `merge `.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Prefixes {
    #[default]
    Required,
    /// Only `+ ` and `- ` are recognised.
    Optional,
    /// The whole line is the pattern.
    None,
    /// Like `None`, except that `!` clears the list.
    OnlyClear,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flag_is_serialized_as_one_byte() {
        for (index, flag) in RuleFlags::all().iter().enumerate() {
            let mut expected_bytes = [0; 7];
            expected_bytes[index] = 1;
            assert_eq!(postcard::to_vec(&flag).unwrap(), expected_bytes);
            let decoded: RuleFlags = postcard::from_bytes(&expected_bytes).unwrap();
            assert_eq!(decoded, flag);
        }
    }
}
